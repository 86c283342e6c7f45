"""The budget's price for many cohorts at once.

A state's value at a given price does not depend on who is in it. So one sweep serves every cohort,
and sorts them into those that would overspend at that price and those that would not. The search
ends for a set of cohorts once the prices on either side agree about today.
"""

from dataclasses import dataclass

import numpy as np

from ...models.arrays import Flags, Floats
from ...models.over_time.lattice import Lattice
from ...solvers.over_time.pricing import best_at


@dataclass(frozen=True, eq=False)
class _AtPrice:
    """The best policy at a price, for one person in each state of a step."""

    price: float
    treat: Flags
    utility: Floats
    spend: Floats  # expected, now or later


class PricePolicies:
    """Re-planning under the budget alone."""

    def __init__(self, lattice: Lattice) -> None:
        self.lattice = lattice
        self._top = float((lattice.gain / lattice.cost).max())
        # Unless waiting can cost more, a state that is treated at one price is at every lower one.
        costs = lattice.by_cell(lattice.cost) / lattice.by_cell(np.ones(lattice.size))
        self._nested = bool((costs[1:] <= costs[:-1] * (1 + 1e-12)).all())

    def treated(self, step: int, waiting: Floats, budget: Floats) -> Floats:
        """How many of `waiting[cohort, state]` each cohort's best plan treats at this step."""
        free, nothing = self._at(0.0, step), np.zeros(waiting.shape[1])
        treated = waiting * free.treat * (budget > 0)[:, None]
        short = np.flatnonzero((waiting @ free.spend > budget) & (budget > 0))
        brackets = [(short, _AtPrice(self._top, nothing > 0, nothing, nothing), free)]
        while brackets:
            cohorts, under, over = brackets.pop()
            if not len(cohorts):
                continue
            people, money = waiting[cohorts], budget[cohorts]
            if between := self._between(step, people.sum(axis=0), under, over):
                overspent = people @ between.spend > money
                brackets.append((cohorts[overspent], under, between))
                brackets.append((cohorts[~overspent], between, over))
            else:
                least, most = people @ under.spend, people @ over.spend
                share = np.clip((money - least) / np.maximum(most - least, 1e-300), 0, 1)
                change = np.subtract(over.treat, under.treat, dtype=float)
                treated[cohorts] = people * (under.treat + share[:, None] * change)
        return treated

    def _between(
        self, step: int, people: Floats, under: _AtPrice, over: _AtPrice
    ) -> _AtPrice | None:
        """The policy where the two lines cross, if it is a third and could matter today."""
        least, most = people @ under.spend, people @ over.spend
        if most <= least or (self._nested and not people @ (under.treat != over.treat)):
            return None
        price = float(people @ (over.utility - under.utility) / (most - least))
        if not over.price < price < under.price:
            return None
        best = self._at(price, step)
        return best if least < people @ best.spend < most else None

    def _at(self, price: float, step: int) -> _AtPrice:
        layer = self.lattice.layer(step)
        best = best_at(self.lattice, price)
        return _AtPrice(price, best.treat[0, layer], best.utility[layer], best.spend[layer])
