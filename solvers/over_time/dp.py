"""`dp`: find the budget's price, then spend the budget exactly along the ties at that price."""

from bisect import bisect_left
from functools import cache

import numpy as np

from ...models.arrays import Flags, Floats
from ...models.errors import Refusal
from ...models.over_time.lattice import Lattice
from ...models.over_time.problem import OverTimeAllocation
from ..interface import Answer, Settings
from .order import in_order
from .pricing import Bracket, find_price
from .scope import budget_left, require_budget_only


def solve_dp(problem: OverTimeAllocation, settings: Settings) -> Answer:
    """Any groups, costs and utility, under the budget alone."""
    settings.require_no_backend("dp")
    require_budget_only("dp", problem)
    lattice, budget = problem.lattice, budget_left(problem)
    bracket = find_price(lattice, budget)
    policy = _spend_exactly(lattice, bracket, budget)
    if problem.ranked:
        ordered = in_order(lattice, policy)
        if ordered is None:
            raise Refusal(
                "dp cannot honour 'ranked': its optimum treats lower counts before higher ones."
                " Use milp, or set ranked to false."
            )
        policy = ordered
    return Answer(policy, {"budget": np.array([bracket.price])})


def _spend_exactly(lattice: Lattice, bracket: Bracket, budget: float) -> Floats:
    under, over = bracket.under, bracket.over
    if over is None or not budget:
        return under.treat.astype(float)
    walked = _walk(lattice, bracket.sure, bracket.tied, budget)
    if walked is not None:
        return walked
    # Where later steps are cheaper, treating more states can cost less, and the walk may not
    # cross the budget. Following each of the two policies for part of the cohort always does.
    share = (budget - under.spend) / (over.spend - under.spend)
    parts = [(1 - share, under.treat), (share, over.treat)]
    flows = [(weight * lattice.present(treat.astype(float)), treat) for weight, treat in parts]
    present, treated = sum(flow for flow, _ in flows), sum(flow * treat for flow, treat in flows)
    return np.divide(treated, present, out=np.zeros(len(under.treat)), where=present > 0)


def _walk(lattice: Lattice, sure: Flags, tied: Flags, budget: float) -> Floats | None:
    """Add tied states until the budget is spent, and split the last.

    The highest counts and earliest steps go first, which keeps Theorem 5.1's form.
    """
    grid, states = lattice.grid, np.flatnonzero(tied)
    states = states[np.lexsort((grid.step[states], -grid.count[states]))]

    def adding(count: int) -> Floats:
        policy = sure.astype(float)
        policy[states[:count]] = 1
        return policy

    @cache
    def spend(count: int) -> float:
        policy = adding(count)
        return float((lattice.present(policy) * policy * lattice.cost).sum())

    least, most = budget * (1 - 1e-13), budget * (1 + 1e-13)
    if spend(0) > most or spend(len(states)) < least:
        return None
    count = bisect_left(range(len(states) + 1), least, key=spend)
    policy = adding(count)
    if spend(count) > most:
        policy[states[count - 1]] = (budget - spend(count - 1)) / (spend(count) - spend(count - 1))
    return policy
