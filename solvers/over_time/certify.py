"""The recheck of an over-time answer: roll it out, evaluate every row, and bound the optimum."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...models.affine import Block
from ...models.arrays import Floats, frozen
from ...models.errors import InputError
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.quadrature import TRUSTED_ERROR
from ...models.program import Row
from ...models.result import Status
from ..audit import OPTIMALITY, Audit, price_rows, verdict, without_decision
from ..interface import Answer
from .order import ORDER_TOLERANCE, disorder
from .pricing import find_price
from .scope import budget_left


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
    if problem.ranked and (passing := disorder(lattice, policy, present)) > ORDER_TOLERANCE:
        audit = replace(audit, violations={**audit.violations, "ranked": max(passing, 1e-6)})

    if problem.objective == "total":
        objective = float(view.objective.value(audit.values)[0])
    else:
        objective = float((view.by_group.benefit.value(audit.values) / view.sizes).min())
    objective -= audit.penalty
    prices = answer.prices or _budget_price(problem)
    bound, noise = _bound(problem, prices, audit.values)
    proof = "prices"
    closed = bound - objective <= OPTIMALITY * abs(bound) + noise
    if closed and not answer.prices and not audit.broken:
        audit = Audit.of(problem.program, audit.values, replace(answer, prices=prices))
    elif not closed and answer.bound is not None and _is_combinatorial(problem):
        bound, proof = min(bound, answer.bound), "search"

    plan = Plan(
        problem=problem,
        solver=solver,
        status=Status.FEASIBLE,
        objective=objective,
        bound=bound,
        proof=proof,
        policy=frozen(policy),
        present=frozen(present),
        fees=float(view.fees.value(audit.values)[0]),
    )
    plan = verdict(plan, audit, answer, noise)
    if plan.succeeded and not lattice.error <= TRUSTED_ERROR:
        message = (
            f"the posterior integrals are good to only {lattice.error:.0e}. Declare as breakpoints"
            " the risks at which the prior, signal or utility jumps."
        )
        return replace(plan, status=Status.INACCURATE, message=message)
    return plan


def _audit(problem: OverTimeAllocation, treated: Floats, answer: Answer) -> Audit:
    """Every row at this plan, with no round counted at which nobody is treated, if that holds."""
    program, view = problem.program, problem.program.view
    values = view.values(treated)
    audit = Audit.of(program, values, answer)
    if view.round_block is not None and not program.natives:
        held = problem.lattice.by_cell(treated).any(axis=1).astype(float)
        if (held != audit.values[view.round_block]).any():
            tidy = Audit.of(
                program, {**values, view.round_block: held}, replace(answer, auxiliaries={})
            )
            return audit if tidy.broken or tidy.penalty > audit.penalty else tidy
    return audit


def _is_combinatorial(problem: OverTimeAllocation) -> bool:
    """Whether a gap can remain at the best prices, so that only a search can close it."""
    program = problem.program
    return problem.ranked or bool(program.natives) or any(b.integer for b in program.variables)


def _budget_price(problem: OverTimeAllocation) -> dict[str, Floats]:
    """Prices for an answer that came without any: those of the problem under its budget alone."""
    if problem.objective != "total":
        shares = np.full(problem.grid.groups, 1 / problem.grid.groups)
        return {"max-min": shares}
    return {"budget": np.array([find_price(problem.lattice, budget_left(problem)).price])}


def _bound(
    problem: OverTimeAllocation, prices: Mapping[str, Floats], values: Mapping[Block, Floats]
) -> tuple[float, float]:
    """The Lagrangian bound at these prices, by one sweep, and the size of its rounding."""
    program, lattice, view = problem.program, problem.lattice, problem.program.view
    goal = Row("", "", -view.objective)
    constant, charges = price_rows(
        replace(program, rows=(*program.rows, goal)), {**prices, "": np.ones(1)}, values
    )
    widths = np.diff(problem.grid.starts[:-1]) // problem.grid.groups
    reward = np.zeros(problem.grid.size)
    for block, charge in charges.items():
        if block in view.tallies:
            by_state = charge.reshape(problem.horizon, -1).repeat(widths, axis=0).ravel()
            reward -= by_state * view.tallies[block]
        else:
            reward -= np.divide(
                charge, lattice.mass, out=np.zeros_like(charge), where=lattice.mass > 0
            )
    total = lattice.best_total(reward)
    largest = float(np.abs(lattice.gain).max() * view.typical.max())
    return total - constant, 1e-13 * (abs(total) + abs(constant) + largest)
