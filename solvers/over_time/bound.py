"""The Lagrangian bound on an over-time allocation: charge for the rows, and sweep the lattice.

With every row replaced by a charge, each person's problem is optimal stopping, which one backward
pass solves. Whatever the prices are, no feasible plan does better than that.
"""

from collections.abc import Mapping
from dataclasses import replace
from time import perf_counter

import numpy as np

from ...base.arrays import Floats
from ...models.language.affine import Block
from ...models.language.program import Row
from ...models.over_time.problem import OverTimeAllocation
from ..certify.audit import price_rows
from .pricing.scope import budget_left, negligible_mass
from .pricing.search import find_price, without_rare_states

Prices = Mapping[str, Floats]


def bound_at(problem: OverTimeAllocation, prices: Prices, values: Mapping[Block, Floats]) -> float:
    """The bound at these prices. `values` tells how large the unbounded auxiliaries may be."""
    constant, reward = priced_objective(problem, prices, values)
    return constant + problem.lattice.best_total(reward)


def priced_objective(
    problem: OverTimeAllocation, prices: Prices, values: Mapping[Block, Floats]
) -> tuple[float, Floats]:
    """The objective less the priced rows: a constant, and a reward by treatment and state."""
    program = problem.program
    assert program.objective is not None
    with_objective = (*program.rows, Row("", "", -program.objective))
    charged, charges = price_rows(program, {**prices, "": np.ones(1)}, values, with_objective)
    constant, reward = problem.decision.rewards(charges)
    return constant - charged, reward


def with_best_budget_price(
    problem: OverTimeAllocation, prices: Prices, values: Mapping[Block, Floats], seconds: float
) -> Prices:
    """The other prices as they are, and the budget's that gives the lowest bound with them.

    After so many `seconds`, the budget's is the latest that was tried.
    """
    deadline = perf_counter() + seconds
    lattice, weights = problem.lattice, problem.decision.weights
    others = {name: price for name, price in prices.items() if name != "budget"}
    others.pop("schedule.definition", None)
    rows = {row.name: len(row.excess) for row in problem.program.rows}
    for name in rows.keys() & {"max-min", "worst-share"}:
        others.setdefault(name, np.full(rows[name], 1 / rows[name]))
    gains = priced_objective(problem, others, values)[1]
    # With scenarios, each pays the price on its own weighted share of the schedule.
    costs = lattice.costs * weights[lattice.scenario] if problem.scenarios else lattice.costs
    kept, is_kept = without_rare_states(lattice, negligible_mass(problem))
    if is_kept is not None:
        gains, costs = gains[:, is_kept], costs[:, is_kept]
    priced = replace(kept, gains=gains, costs=costs)
    price = find_price(priced, budget_left(problem), deadline).price
    entries = rows.get("budget", 1)
    others["budget"] = np.full(entries, price / entries)
    if problem.scenarios:
        others["schedule.definition"] = price * weights.repeat(problem.treatment_costs.size)
    return others
