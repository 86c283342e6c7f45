"""The best plan for each single step, where every solve starts from the last one's basis."""

from dataclasses import replace

import numpy as np

from ...base import fields
from ...base.arrays import Flags
from ...models.over_time.constraints import Blackout
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ...models.result import Status
from ..certify.recheck import certify
from ..choosing import prepared
from ..interface import Answer, Settings
from ..lp.program import LinearProgram
from ..solving import solve_with
from .milp.formulation import Formulation, formulate
from .reading import read_policy

_CLOSED = "the other steps"
_SMALL_GAP = 1e-9  # a gap that solving afresh would not improve on
_MOST_PIVOTS = 1500  # from the last basis; past that, presolve and a new start are quicker
_OPTIONS = {
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
    "simplex_dual_edge_weight_strategy": 1,  # Devex, which starts sooner from a given basis
}


class SingleSteps:
    """`solve`, with nothing spent at any step but one.

    Nobody was treated before that step, so each state holds its `mass` and the flows are left out.
    """

    def __init__(self, problem: OverTimeAllocation) -> None:
        self._problem, self._linear = prepared(problem, Settings()), None
        if self._problem.program.is_linear:
            whole = formulate(self._problem)
            rows = whole.program.rows
            if (
                problem.lattice.treatments == 1
                and problem.decision.left not in self._problem.program.blocks
            ):
                rows = tuple(row for row in rows if row.name != "_flow")
            self._linear = _LinearProgram(replace(whole, program=replace(whole.program, rows=rows)))

    def solve(self, step: int) -> Plan:
        """The best plan that treats only at this step."""
        others = [t for t in range(1, self._problem.horizon + 1) if t != step]
        closed = [Blackout(others, name=_CLOSED)] if others else []
        problem = self._problem.with_changes(constraints=(*self._problem.rules, *closed))
        if (optima := self._problem.scenario_optima) is not None:
            problem = problem.with_scenario_optima(optima.tolist())
        if self._linear:
            self._linear.allow(problem.lattice.step == step)
            answer = self._linear.answer(problem, Settings())
            prices = {**answer.prices, _CLOSED: np.full(len(others), fields.LARGEST)}
            plan = certify(problem, replace(answer, prices=prices), "milp")
            if _is_proved(plan) or plan.status == Status.INFEASIBLE:
                return plan
        return solve_with(problem, "auto", Settings())


class _LinearProgram:
    """A formulation's matrices, held in HiGHS."""

    def __init__(self, formulation: Formulation) -> None:
        self._formulation = formulation
        self._program, self._options = LinearProgram(formulation.program), _OPTIONS

    def allow(self, states: Flags) -> None:
        """Let only these states of the lattice be treated."""
        share, allowed = self._formulation.share, states[self._formulation.states]
        self._program.set_bounds(share, 0.0, np.resize(allowed, share.size))

    def answer(self, problem: OverTimeAllocation, settings: Settings) -> Answer:
        """Solve, and read the answer as one for this problem."""
        formulation = self._formulation
        solved = self._program.solve_relaxation(
            replace(settings, backend=None, options=self._options)
        )
        self._options = {"simplex_iteration_limit": _MOST_PIVOTS}  # from now on
        if solved.values is None or solved.outcome != "finished":
            return Answer(
                None, outcome="infeasible" if solved.outcome == "infeasible" else "failed"
            )
        shares = solved.values[formulation.share]
        left = solved.values.get(formulation.left, 1 - shares)
        policy, _ = read_policy(problem, formulation.states, shares, left)
        return replace(
            solved.answer(policy, formulation.program), prices=solved.prices(problem.program.rows)
        )


def _is_proved(plan: Plan) -> bool:
    return plan.status == Status.OPTIMAL and (plan.gap or 0) <= _SMALL_GAP
