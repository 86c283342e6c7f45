"""The recheck of an over-time answer: roll it out, evaluate every row, and bound the optimum."""

from dataclasses import replace

import numpy as np

from ...base.arrays import Floats, frozen
from ...base.errors import InputError
from ...models.language.affine import Block
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.quadrature import accuracy_note
from ...models.over_time.queues import ORDER_TOLERANCE
from ...models.result import OPTIMALITY, Status
from ..certify.audit import Audit, verdict, without_decision
from ..interface import Answer
from .bound import bound_at, with_best_budget_price
from .dates.proof import bound_of_tree

# How far a bound can be from the objective through rounding alone, as a share of `program.unit`.
ROUNDING = 1e-12
_ROUNDING_BY_PROOF = {"prices": ROUNDING, "tree": ROUNDING, "search": 1e-9}
# Once time has run out, a large lattice gets only a short search. Any price gives a true bound.
_MANY_MOVES, _SECONDS_TO_REPRICE = 1_000_000, 0.2


def certify(problem: OverTimeAllocation, answer: Answer, solver: str) -> Plan:
    """Turn a solver's claim into a result, trusting nothing that can be recomputed."""
    if answer.decision is None:
        return _without_plan(problem, answer, solver)
    program, decision = problem.program, problem.decision
    policy, present, audit = audit_answer(problem, answer)
    objective = objective_of(problem, audit)

    def closes(bound: float) -> bool:
        allowed = OPTIMALITY * abs(bound) + ROUNDING * program.unit
        return bound < np.inf and bound - objective <= allowed

    # Each kind of proof is tried only while the gap is open.
    bounds = {"prices": np.inf}
    if answer.tree is not None:
        bounds["tree"] = bound_of_tree(problem, answer.tree, audit.values)
    if answer.prices and not closes(min(bounds.values())):
        bounds["prices"] = bound_at(problem, answer.prices, audit.values)
    will_do = answer.stopped_early and bounds["prices"] < np.inf
    if not (will_do or closes(min(bounds.values()))) and _budget_price_can_bound(problem, answer):
        is_hurried = answer.stopped_early and problem.lattice.transition.nnz > _MANY_MOVES
        seconds = _SECONDS_TO_REPRICE if is_hurried else np.inf
        prices = with_best_budget_price(problem, answer.prices, audit.values, seconds)
        repriced = bound_at(problem, prices, audit.values)
        bounds["prices"] = min(bounds["prices"], repriced)
        if closes(repriced) and not audit.broken:
            audit = audit.with_prices(program, prices)
    if answer.bound is not None and not closes(min(bounds.values())):
        bounds["search"] = answer.bound
    proof, bound = min(bounds.items(), key=lambda item: item[1])

    schedule = audit.values.get(decision.schedule) if problem.scenarios else None
    plan = Plan(
        problem=problem,
        solver=solver,
        status=Status.FEASIBLE,
        objective=objective,
        bound=bound if bound < np.inf else None,
        proof=proof if bound < np.inf else None,
        policy=frozen(policy),
        present=frozen(present),
        schedule=None if schedule is None else frozen(schedule.reshape(decision.costs.shape) + 0.0),
        fees=float(program.fees.value(audit.values).max()),
    )
    plan = verdict(plan, audit, answer, _ROUNDING_BY_PROOF[proof] * program.unit)
    if plan.succeeded and (doubt := accuracy_note(problem.lattice.error)):
        return replace(plan, status=Status.INACCURATE, message=doubt)
    return plan


def audit_answer(problem: OverTimeAllocation, answer: Answer) -> tuple[Floats, Floats, Audit]:
    """An answer's policy, the people who reach each state under it, and every row there."""
    lattice, program = problem.lattice, problem.program
    policy = np.array(answer.decision, dtype=float)
    fits = policy.shape == lattice.gain.shape
    if not (fits and policy.min() >= 0 and np.atleast_2d(policy).sum(axis=0).max() <= 1 + 1e-12):
        each = " for each treatment, summing to at most 1" * (lattice.treatments > 1)
        raise InputError(f"a policy must hold {lattice.size} fractions, one for each state{each}.")
    present = lattice.present(policy)
    values = problem.decision.values(policy, present, program.blocks_read)
    values |= _worst_of(problem, values)

    # A solver may leave a round open at which nobody is treated, or set aside money that no
    # scenario spends. The plan is reported without them if that does as well.
    least = _least_rounds_and_schedule(problem, policy * present)
    audit = Audit.of(program, values, answer)
    if not program.natives and any((audit.values[b] != v).any() for b, v in least.items()):
        for auxiliaries in (answer.auxiliaries, {}):
            tidy = Audit.of(program, values | least, replace(answer, auxiliaries=auxiliaries))
            loss = objective_of(problem, audit) - objective_of(problem, tidy)
            if not tidy.broken and (audit.broken or loss <= ROUNDING * program.unit):
                audit = tidy
                break
    if problem.ranked and (passing := lattice.disorder(policy, present)) > ORDER_TOLERANCE:
        audit = replace(audit, violations={**audit.violations, "ranked": max(passing, 1e-6)})
    return policy, present, audit


def objective_of(problem: OverTimeAllocation, audit: Audit) -> float:
    """The objective at an audited plan, less its penalties."""
    assert problem.program.objective is not None
    return float(problem.program.objective.value(audit.values)[0]) - audit.penalty


def feasible_objective(problem: OverTimeAllocation, answer: Answer) -> float:
    """An answer's objective, or −inf if it has no plan or breaks a hard constraint."""
    if answer.decision is None:
        return -np.inf
    audit = audit_answer(problem, answer)[2]
    return -np.inf if audit.broken else objective_of(problem, audit)


def _without_plan(problem: OverTimeAllocation, answer: Answer, solver: str) -> Plan:
    plan = Plan(
        problem=problem, solver=solver, status=without_decision(answer), message=answer.message
    )
    if answer.tree is not None:
        bound = bound_of_tree(problem, answer.tree)
        if plan.status == Status.INFEASIBLE and bound > -np.inf:
            message = "the solver found no plan, but its tree does not prove that there is none."
            return replace(plan, status=Status.INACCURATE, message=message)
        if np.isfinite(bound):
            return replace(plan, bound=bound, proof="tree")
    if answer.stopped_early and answer.bound is not None:
        return replace(plan, bound=answer.bound, proof="search")
    if plan.status == Status.INFEASIBLE:
        # The verdict rests on the rows, so they are compared with plain numbers at some point.
        program, random = problem.program, np.random.default_rng(0)
        blocks = dict.fromkeys([*program.blocks_read, *program.variables])
        point = {b: random.random(b.size) * program.scales.get(b, 1.0) for b in blocks}
        if (audit := Audit.of(program, point, answer)).miswritten:
            return replace(plan, status=Status.INACCURATE, message=audit.complaint)
    return plan


def _budget_price_can_bound(problem: OverTimeAllocation, answer: Answer) -> bool:
    """An objective in the user's own variables is unbounded until its rows have prices."""
    program = problem.program
    assert program.objective is not None
    return bool(answer.prices) or not program.objective.terms.keys() & set(program.own_variables)


def _worst_of(problem: OverTimeAllocation, values: dict[Block, Floats]) -> dict[Block, Floats]:
    """The value of the variable that stands for the worst-off group or scenario."""
    program = problem.program
    for row in program.rows:
        if row.owner in ("max-min", "worst-share") and program.objective is not None:
            (worst,) = program.objective.terms
            return {worst: -row.excess.value({**values, worst: np.zeros(1)}).max(keepdims=True)}
    return {}


def _least_rounds_and_schedule(problem: OverTimeAllocation, treated: Floats) -> dict[Block, Floats]:
    """The smallest values of the shared auxiliaries that these treatments allow."""
    lattice, decision, least = problem.lattice, problem.decision, {}
    if decision.rounds in problem.program.variables:
        least[decision.rounds] = lattice.by_cell(treated).any(axis=1).astype(float)
    if problem.scenarios:
        spend = decision.tally(np.atleast_2d(treated), decision.spend)
        spend = spend.reshape(lattice.horizon, lattice.scenarios, -1)
        least[decision.schedule] = spend.max(axis=1).ravel()
    return least
