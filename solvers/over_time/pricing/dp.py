"""`dp`: find the budget's price, then spend the budget exactly along the ties at that price."""

from bisect import bisect_left
from functools import cache

import numpy as np

from ....base.arrays import Floats
from ....base.deadline import GRACE, check_time, seconds_left
from ....base.errors import Refusal
from ....models.over_time.lattice import Lattice
from ....models.over_time.problem import OverTimeAllocation
from ....models.over_time.theorem import outside_theorem
from ...features import Feature
from ...interface import Answer, Settings
from ...method import Method, always
from ..order import in_order, in_order_at_no_loss
from ..rare_states import NEGLIGIBLE, common_states, without_rare_states
from .scope import budget_left
from .search import Bracket, Cohort, best_policy, find_price

_TIE = 1e-12  # an advantage this small, as a share of the state's gain, is rounding
_WIDEST_TIE = 1e-7  # past this, an advantage is real even if the price is a little off
_EXACTLY = 1e-13  # of the budget: spending this close to it needs no state to be split


def solve_dp(problem: OverTimeAllocation, settings: Settings) -> Answer:
    """Any population, groups, arrivals and treatments, under the budget alone."""
    lattice, budget = problem.lattice, budget_left(problem)
    with settings.giving_up_late():
        kept, is_kept = without_rare_states(problem)
        check_time()
    deadline = settings.deadline + GRACE / 2  # most searches take far less, and end optimal
    bracket = find_price(kept, budget, deadline)
    is_cut_short = not seconds_left(deadline)
    policy = spend_exactly(kept, bracket, budget)
    if problem.imposes_order:
        policy = _in_rank_order(kept, policy, is_cut_short)
    if is_kept is not None:
        # The rare states follow the price. So do the rarest of the kept ones, where waiting looked
        # worse than it is because it led out of the graph.
        rewards = lattice.gains - bracket.price * lattice.costs
        everywhere = best_policy(lattice, rewards)[0].astype(float)
        is_common = common_states(problem.decision, NEGLIGIBLE)
        everywhere[:, np.flatnonzero(is_common)] = policy[..., is_common[is_kept]]
        policy = lattice.as_policy(everywhere)
        if problem.imposes_order and outside_theorem(problem):
            policy = _in_rank_order(lattice, policy, is_cut_short)
    prices = {"budget": np.array([bracket.price])}
    return Answer(policy, prices, outcome="time_limit" if is_cut_short else "finished")


DP = Method(
    "dp",
    OverTimeAllocation,
    solve_dp,
    takes={Feature.SEVERAL_TREATMENTS, Feature.PEOPLE_STAY},
    worth_trying=always,
)


def _in_rank_order(lattice: Lattice, policy: Floats, at_any_loss: bool) -> Floats:
    if at_any_loss:
        return in_order(lattice, lattice.present(policy) * policy)
    ordered = in_order_at_no_loss(lattice, policy)
    if ordered is None:
        raise Refusal(
            "dp cannot honour 'ranked': its optimum treats lower ranks before higher ones."
            " Use milp, or set ranked to false."
        )
    return ordered


def spend_exactly(lattice: Lattice, bracket: Bracket, budget: float) -> Floats:
    """A policy that is best at the bracket's price and spends the whole budget, if it can."""
    under, over = bracket.under, bracket.over
    if over is None or not budget:
        return lattice.as_policy(under.treat.astype(float))
    if (
        lattice.treatments == 1
        and (policy := _split_one_state(lattice, bracket, budget)) is not None
    ):
        return policy
    # With several treatments, or where later steps are cheaper, adding states one by one may not
    # cross the budget. Following each of the two policies for part of the people always does.
    cohort = Cohort.entering(lattice)
    share = (budget - cohort.spend(under)) / (cohort.spend(over) - cohort.spend(under))
    following_under = (1 - share) * lattice.present(under.treat.astype(float))
    following_over = share * lattice.present(over.treat.astype(float))
    present = following_under + following_over
    treated = following_under * under.treat + following_over * over.treat
    return lattice.as_policy(
        np.divide(treated, present, np.zeros(treated.shape), where=present > 0)
    )


def _split_one_state(lattice: Lattice, bracket: Bracket, budget: float) -> Floats | None:
    """Add tied states until the budget is spent, and treat the last in part. None if that fails.

    The highest ranks and earliest steps go first, which keeps Theorem 5.1's form.
    """
    assert bracket.over is not None
    # The two policies tie at this price, so some state on which they differ has no advantage. If
    # the price is a little off, that state's small advantage shows how wide a tie must be.
    margin = np.abs(bracket.best.advantage)
    closest = margin[bracket.under.treat[0] != bracket.over.treat[0]].min(initial=np.inf)
    is_tied = margin <= np.maximum(
        _TIE * np.abs(lattice.gain), closest if closest < _WIDEST_TIE else 0
    )
    sure = bracket.best.treat[0] & ~is_tied
    tied = np.flatnonzero(is_tied & (lattice.gain > 0))
    tied = tied[np.lexsort((lattice.step[tied], -lattice.rank[tied]))]

    def with_ties(count: int) -> Floats:
        policy: Floats = sure.astype(float)
        policy[tied[:count]] = 1
        return policy

    @cache
    def spend(count: int) -> float:
        policy = with_ties(count)
        return float((lattice.present(policy) * policy) @ lattice.cost)

    least, most = budget * (1 - _EXACTLY), budget * (1 + _EXACTLY)
    if spend(0) > most or spend(len(tied)) < least:
        return None
    count = bisect_left(range(len(tied) + 1), least, key=spend)
    policy = with_ties(count)
    if spend(count) > most:
        policy[tied[count - 1]] = (budget - spend(count - 1)) / (spend(count) - spend(count - 1))
    return policy
