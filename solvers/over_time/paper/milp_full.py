"""`milp-full`: the whole MILP in Pyomo, solved through Pyomo's own interface.

It shares no formulation code with `milp`, so the two check each other. The rank binaries are
switched on only if the plan without them is out of order, since they make the solve far slower.
"""

from __future__ import annotations

from dataclasses import replace
from time import perf_counter
from typing import TYPE_CHECKING

from ....base.arrays import Floats
from ....base.deadline import giving_up_at, grace
from ....models.over_time.problem import OverTimeAllocation
from ....models.result import Status
from ...certify.recheck import certify
from ...features import Feature
from ...interface import Answer, Settings
from ...method import Method, always
from ..reading import read_policy
from ..simple_plans import leaving_time_for_a_plan

if TYPE_CHECKING:
    from .pyomo_rows import PyomoProblem
    from .pyomo_scaling import ScaledModel

# The most states at which `check` runs it: it then takes a second or two.
_FEW_STATES, _FEW_STATES_WITH_INTEGERS = 3_000, 200
_LEAST_SIZE = 1e-3  # of a scaled native row, so that `x <= 0` can pass


def solve_full_milp(problem: OverTimeAllocation, settings: Settings) -> Answer:
    """Solve under any constraints, native ones included, on any of Pyomo's solvers."""
    settings = leaving_time_for_a_plan(problem, settings)
    answer, is_in_order = _solve(problem, settings, ranked=False)
    if is_in_order or answer.outcome != "finished":
        return answer
    plan = certify(problem, answer)
    if plan.status == Status.OPTIMAL:  # the disorder was a tie
        return answer
    in_order = _solve(problem, settings, ranked=True)[0]
    if in_order.stopped_early and in_order.decision is None:
        return replace(answer, outcome=in_order.outcome)
    return replace(in_order, build_seconds=answer.build_seconds + in_order.build_seconds)


def _is_quick(problem: OverTimeAllocation) -> bool:
    most = _FEW_STATES_WITH_INTEGERS if problem.program.has_integers else _FEW_STATES
    return problem.lattice.size <= most or bool(problem.program.natives)


MILP_FULL = Method(
    "milp-full",
    OverTimeAllocation,
    solve_full_milp,
    takes=set(Feature) - {Feature.LARGE_INTEGERS},
    worth_checking=_is_quick,
    takes_backend=always,
)


def _solve(problem: OverTimeAllocation, settings: Settings, ranked: bool) -> tuple[Answer, bool]:
    """The answer, put in rank order, and whether the solver's own plan was in order already."""
    from ...lp.through_pyomo import fix_integers, run_through_pyomo  # Pyomo is slow to import
    from .pyomo_rows import PyomoProblem
    from .pyomo_scaling import ScaledModel

    began, program, decision = perf_counter(), problem.program, problem.decision
    with giving_up_at(settings.deadline):
        written = PyomoProblem(problem, ranked)
        scaled = ScaledModel(written)
    building = perf_counter() - began
    first = last = run_through_pyomo(written.model, settings)
    needs_its_bound = bool(program.natives) or not first.duals  # or else the prices give one
    answer = Answer(
        None,
        bound=first.bound * scaled.unit if needs_its_bound and first.bound is not None else None,
        outcome=first.outcome,
        integers_fixed=first.integer,
        message=first.message,
        build_seconds=building,
    )
    if not first.found:
        return answer, True
    if first.integer:  # solve again for prices and clean values
        fix_integers(written.model)
        with grace():
            last = run_through_pyomo(written.model, settings)
    shares, left = scaled.values(decision.share), scaled.values(decision.left)
    policy, disordered = read_policy(problem, written.data.numbers, shares, left, first.integer)
    answer = replace(
        answer,
        decision=policy,
        prices=scaled.prices(last.duals) if last.duals else {},
        auxiliaries={block.name: scaled.values(block) for block in program.variables},
    )
    violations = _native_violations(written, scaled, policy)
    return replace(answer, native_violations=violations), not disordered


def _native_violations(
    written: PyomoProblem, scaled: ScaledModel, policy: Floats
) -> dict[str, float]:
    """Only Pyomo can evaluate a native constraint, so the policy's roll-out is loaded into it."""
    problem, worst = written.problem, dict[str, float]()
    if written.natives:
        present = problem.lattice.present(policy)
        for block, values in problem.decision.values(policy, present, written.variables).items():
            scaled.set_values(block, values)
    for title, row in written.natives:
        size = max(abs(row()), abs(row.lb or 0), abs(row.ub or 0), _LEAST_SIZE)
        worst[title] = max(worst.get(title, 0.0), -row.slack() / size)
    return worst
