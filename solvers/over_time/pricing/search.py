"""The budget's price, by Lagrangian duality.

At a price λ the problem is optimal stopping for one person, V = max(gain − λ·cost, E[next V]),
which one backward pass solves. Each policy is a line in λ, utility + λ·(budget − spend), and the
lowest point of their upper envelope is the optimum under the budget alone.
"""

from dataclasses import dataclass

import numpy as np

from ....base.arrays import Flags, Floats, Ints
from ....base.deadline import seconds_left
from ....models.over_time.lattice import Lattice


@dataclass(frozen=True, eq=False)
class PricedPolicy:
    """The best policy at one price. It treats all or none of each state.

    Attributes:
        price: The price of a unit of budget.
        treat: By treatment and state, whether the treatment is given there.
        advantage: In each state, how much better the best treatment is than waiting.
        utility: What one person in each state is expected to gain, now or later.
        spend: What that person is expected to cost.
    """

    price: float
    treat: Flags
    advantage: Floats
    utility: Floats
    spend: Floats


@dataclass(frozen=True, eq=False)
class Cohort:
    """The people in some of the states."""

    states: Ints | slice
    people: Floats

    @classmethod
    def entering(cls, lattice: Lattice) -> "Cohort":
        """Everyone who enters the lattice."""
        states = np.flatnonzero(lattice.arrivals > 0)
        return cls(states, lattice.arrivals[states])

    def spend(self, policy: PricedPolicy) -> float:
        """What a policy spends on these people."""
        return float(self.people @ policy.spend[self.states])

    def utility(self, policy: PricedPolicy) -> float:
        """What a policy gains for these people."""
        return float(self.people @ policy.utility[self.states])


@dataclass(frozen=True, eq=False)
class Bracket:
    """Two policies that are both as good as `best` at its price, which is the budget's.

    `under` keeps within the budget. `over` overspends, or is None if the budget is ample.
    """

    best: PricedPolicy
    under: PricedPolicy
    over: PricedPolicy | None

    @property
    def price(self) -> float:
        """The budget's price."""
        return self.best.price


def best_policy(lattice: Lattice, rewards: Floats) -> tuple[Flags, Floats, Floats]:
    """What is best for one person, where `rewards` pays for a person by treatment and state.

    Returns whether each treatment is given in each state, each state's value, and by how much its
    best treatment beats waiting. A tie goes to waiting.
    """
    value, advantages = lattice.advantages(rewards)
    advantage = advantages[0] if len(rewards) == 1 else advantages.max(axis=0)
    treat = (advantage > 0)[None]
    if len(rewards) > 1:
        treat = treat & (np.arange(len(rewards))[:, None] == advantages.argmax(axis=0))
    return treat, value, advantage


def best_at(lattice: Lattice, price: float) -> PricedPolicy:
    """The best policy if a unit of budget costs this `price`."""
    treat, value, advantage = best_policy(lattice, lattice.gains - price * lattice.costs)
    spend = lattice.collected(treat.astype(float), lattice.costs)
    return PricedPolicy(price, treat, advantage, value + price * spend, spend)


def treating_nobody(lattice: Lattice) -> PricedPolicy:
    """The best policy at the lowest price that no treatment is worth."""
    price, zeros = float((lattice.gains / lattice.costs).max(initial=0.0)), np.zeros(lattice.size)
    return PricedPolicy(price, np.zeros(lattice.gains.shape, bool), zeros, zeros, zeros)


def narrow(
    lattice: Lattice, cohort: Cohort, under: PricedPolicy, over: PricedPolicy
) -> tuple[PricedPolicy, bool]:
    """One step of every price search: the best policy at the price where two policies tie.

    Also says whether it lies strictly between them. If not, they are neighbours on the envelope.
    """
    least, most = cohort.spend(under), cohort.spend(over)
    if most <= least:
        return under, False
    tie = (cohort.utility(over) - cohort.utility(under)) / (most - least)
    best = best_at(lattice, min(max(tie, over.price), under.price))
    return best, over.price < tie < under.price and least < cohort.spend(best) < most


def find_price(lattice: Lattice, budget: float, deadline: float | None = None) -> Bracket:
    """Narrow an overspending and an underspending policy until no third lies between them.

    At the `deadline` it returns the two that it has, and a price that lies between theirs.
    """
    cohort, over = Cohort.entering(lattice), best_at(lattice, 0.0)
    if cohort.spend(over) <= budget:
        return Bracket(over, over, None)
    under = treating_nobody(lattice)
    while True:
        best, is_between = narrow(lattice, cohort, under, over)
        if not is_between or (deadline is not None and not seconds_left(deadline)):
            return Bracket(best, under, over)
        if cohort.spend(best) > budget:
            over = best
        else:
            under = best
