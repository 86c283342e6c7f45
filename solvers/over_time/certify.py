"""The recheck of an over-time answer: roll it out, evaluate every row, and bound the optimum."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...models.affine import Block
from ...models.arrays import Floats, frozen
from ...models.errors import InputError
from ...models.over_time.lattice import ORDER_TOLERANCE
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.quadrature import accuracy_note
from ...models.program import Row
from ...models.result import OPTIMALITY, Status
from ..audit import Audit, price_rows, verdict, without_decision
from ..interface import Answer
from .pricing import find_price
from .scope import budget_left

# How far a bound can be from the objective through rounding alone, as a share of `view.unit`.
ROUNDING = 1e-12
_NOISE = {"prices": ROUNDING, "search": 1e-9}

Prices = Mapping[str, Floats]


def certify(problem: OverTimeAllocation, answer: Answer, solver: str) -> Plan:
    """Turn a solver's claim into a result, trusting nothing that can be recomputed."""
    if answer.decision is None:
        status = without_decision(answer)
        return Plan(problem=problem, solver=solver, status=status, message=answer.message)
    lattice, view = problem.lattice, problem.program.view
    policy = np.array(answer.decision, dtype=float)
    if policy.shape != (problem.grid.size,) or not 0 <= policy.min() <= policy.max() <= 1:
        raise InputError(f"a policy must hold {problem.grid.size} fractions, one for each state.")
    present = lattice.present(policy)
    audit = _audit(problem, present * policy, answer)
    objective = float(view.objective.value(audit.values)[0]) - audit.penalty

    def closes(bound: float) -> bool:
        return bound - objective <= OPTIMALITY * abs(bound) + ROUNDING * view.unit

    bound = _bound(problem, answer.prices, audit.values) if answer.prices else np.inf
    if not (answer.prices and closes(bound)):
        prices = _with_best_budget_price(problem, answer.prices, audit.values)
        bound = min(bound, repriced := _bound(problem, prices, audit.values))
        if closes(repriced) and not audit.broken:
            audit = Audit.of(problem.program, audit.values, replace(answer, prices=prices))
    searched = answer.bound is not None and answer.bound < bound and not closes(bound)
    proof = "search" if searched else "prices"
    if problem.ranked and (passing := lattice.disorder(policy, present)) > ORDER_TOLERANCE:
        audit = replace(audit, violations={**audit.violations, "ranked": max(passing, 1e-6)})

    plan = Plan(
        problem=problem,
        solver=solver,
        status=Status.FEASIBLE,
        objective=objective,
        bound=answer.bound if searched else bound,
        proof=proof,
        policy=frozen(policy),
        present=frozen(present),
        fees=float(view.fees.value(audit.values)[0]),
    )
    plan = verdict(plan, audit, answer, _NOISE[proof] * view.unit)
    if plan.succeeded and (doubt := accuracy_note(lattice.error)):
        return replace(plan, status=Status.INACCURATE, message=doubt)
    return plan


def _audit(problem: OverTimeAllocation, treated: Floats, answer: Answer) -> Audit:
    """Every row at this plan, with no round counted at which nobody is treated, if that holds."""
    program, view = problem.program, problem.program.view
    values = view.values(treated)
    audit = Audit.of(program, values, answer)
    if view.round_block is not None and not program.natives:
        held = problem.lattice.by_cell(treated).any(axis=1).astype(float)
        if (held != audit.values[view.round_block]).any():
            values[view.round_block] = held
            tidy = Audit.of(program, values, replace(answer, auxiliaries={}))
            return audit if tidy.broken or tidy.penalty > audit.penalty else tidy
    return audit


def _with_best_budget_price(
    problem: OverTimeAllocation, prices: Prices, values: Mapping[Block, Floats]
) -> Prices:
    """The other prices as they are, and the budget's that gives the lowest bound with them."""
    others = {name: price for name, price in prices.items() if name != "budget"}
    if problem.objective == "max-min":
        others.setdefault("max-min", np.full(problem.grid.groups, 1 / problem.grid.groups))
    lattice = replace(problem.lattice, gain=_priced(problem, others, values)[1])
    return {**others, "budget": np.array([find_price(lattice, budget_left(problem)).price])}


def _bound(problem: OverTimeAllocation, prices: Prices, values: Mapping[Block, Floats]) -> float:
    """The Lagrangian bound at these prices, by one sweep of the whole lattice."""
    constant, reward = _priced(problem, prices, values)
    return constant + problem.lattice.best_total(reward)


def _priced(
    problem: OverTimeAllocation, prices: Prices, values: Mapping[Block, Floats]
) -> tuple[float, Floats]:
    """The objective less the priced rows: a constant, and a reward for a person in each state."""
    program, grid, view = problem.program, problem.grid, problem.program.view
    with_goal = replace(program, rows=(*program.rows, Row("", "", -view.objective)))
    constant, charges = price_rows(with_goal, {**prices, "": np.ones(1)}, values)
    reward = np.zeros(grid.size)
    for block, charge in charges.items():
        if block in view.tallies:
            reward -= grid.spread(charge) * view.tallies[block]
        else:
            reward -= charge / np.where(problem.lattice.mass > 0, problem.lattice.mass, np.inf)
    return -constant, reward
