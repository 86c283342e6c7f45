"""Re-planning under the budget alone: the budget's price, for many cohorts at once.

A state's value at a given price does not depend on who is in it. So one sweep serves every cohort,
and sorts them into those that would overspend at that price and those that would not. The search
ends for a set of cohorts once the prices on either side agree about today.
"""

from bisect import bisect_left, bisect_right, insort
from dataclasses import replace
from functools import cached_property
from operator import attrgetter

import numpy as np

from ...base.arrays import Floats
from ...models.over_time.lattice import Lattice
from ...models.over_time.problem import OverTimeAllocation
from ...solvers.parts import Cohort, PricedPolicy, best_at, narrow, treating_nobody
from .snapshot import Snapshot
from .waiting_list import totals_by

_MOST_REMEMBERED = 3_000_000  # policies times states, at about 25 bytes each
_price = attrgetter("price")


class PriceSearch:
    """Finds each cohort's price, starting from the policies that earlier searches found.

    Args:
        problem: The problem. Its constraints and ranks are ignored.
        scale: The people in one unit of its size.
        caution: The share by which the benefit of later steps is marked down.
    """

    def __init__(self, problem: OverTimeAllocation, scale: float, caution: float) -> None:
        self._problem, self._scale, self._caution = problem, scale, caution
        self._latest: tuple[int, _KnownPolicies] | None = None

    def treated(self, snapshot: Snapshot, money: Floats) -> Floats:
        """The first step of each cohort's best plan, by cohort, treatment and state.

        Each cohort has its own `money` left, and also expects the problem's later arrivals.
        """
        if self._caution == 1 and self._problem.lattice.treatments == 1:
            return self._best_today(snapshot, money)
        known, waiting = self._policies_for(snapshot.step), snapshot.waiting
        lattice = known.lattice
        today = lattice.layer(snapshot.step)
        entering = today.stop + np.flatnonzero(lattice.arrivals[today.stop :])
        entrants = Cohort(entering, lattice.arrivals[entering] * self._scale)
        everyone = np.r_[today, entering]
        # Unless waiting can cost more, a state that waits at two prices waits at all between them.
        costs = self._problem.treatment_costs[snapshot.step - 1 :]
        costs_never_rise = (costs[1:].max(axis=2) <= costs[:-1].min(axis=2) * (1 + 1e-12)).all()

        def spend(people: Floats, policy: PricedPolicy) -> Floats:
            return np.asarray(people @ policy.spend[today] + entrants.spend(policy))

        def between(people: Floats, under: PricedPolicy, over: PricedPolicy) -> PricedPolicy | None:
            """A third policy between these two, if there is one and it could matter today."""
            differ = (under.treat[:, today] != over.treat[:, today]).any(axis=0)
            if costs_never_rise and not people[:, differ].any():
                return None
            return known.between(under, over) or known.search_between(
                Cohort(everyone, np.concatenate([people.mean(axis=0), entrants.people])),
                under,
                over,
            )

        treated = waiting[:, None] * known.free.treat[:, today] * (money > 0)[:, None, None]
        short_of_money = np.flatnonzero((spend(waiting, known.free) > money) & (money > 0))
        brackets = [(short_of_money, known.idle, known.free)]
        while brackets:
            cohorts, under, over = brackets.pop()
            if not len(cohorts):
                continue
            people = waiting[cohorts]
            if middle := between(people, under, over):
                overspent = spend(people, middle) > money[cohorts]
                brackets.append((cohorts[overspent], under, middle))
                brackets.append((cohorts[~overspent], middle, over))
            else:  # follow each of the two policies in the proportion that spends the money
                least, most = spend(people, under), spend(people, over)
                share = np.clip((money[cohorts] - least) / np.maximum(most - least, 1e-300), 0, 1)
                change = np.subtract(over.treat[:, today], under.treat[:, today], dtype=float)
                fractions = under.treat[:, today] + share[:, None, None] * change
                treated[cohorts] = people[:, None] * fractions
        return np.asarray(treated)

    def _best_today(self, snapshot: Snapshot, money: Floats) -> Floats:
        """With no later benefit to weigh, the best value goes first, and equal values share."""
        lattice, today = self._problem.lattice, self._problem.lattice.layer(snapshot.step)
        gain, cost = lattice.gain[today], lattice.cost[today]
        level = np.unique(-gain / cost, return_inverse=True)[1]
        wanted = snapshot.waiting * (gain > 0)
        bills = totals_by(level, wanted * cost)
        left = money[:, None] - (bills.cumsum(axis=1) - bills)
        paid_for = np.divide(left.clip(0, bills), bills, np.zeros_like(bills), where=bills > 0)
        return np.asarray(wanted * paid_for[:, level])[:, None]

    def _policies_for(self, step: int) -> "_KnownPolicies":
        """Without caution, the best policy at a price is the same seen from any step."""
        if not self._caution:
            return self._for_every_step
        if self._latest is None or self._latest[0] != step:
            lattice = self._problem.lattice
            gains = lattice.gains * (1 - self._caution * (lattice.step > step))
            self._latest = step, _KnownPolicies(replace(lattice, gains=gains, first_step=step))
        return self._latest[1]

    @cached_property
    def _for_every_step(self) -> "_KnownPolicies":
        return _KnownPolicies(self._problem.lattice)


class _KnownPolicies:
    """The best policies on one lattice at the prices tried so far."""

    def __init__(self, lattice: Lattice) -> None:
        self.lattice = lattice
        self.free, self.idle = best_at(lattice, 0.0), treating_nobody(lattice)
        self._by_price: list[PricedPolicy] = []

    def between(self, under: PricedPolicy, over: PricedPolicy) -> PricedPolicy | None:
        """The middle one of those known whose prices lie strictly between these two."""
        first = bisect_right(self._by_price, over.price, key=_price)
        end = bisect_left(self._by_price, under.price, key=_price)
        return self._by_price[(first + end) // 2] if first < end else None

    def search_between(
        self, cohort: Cohort, under: PricedPolicy, over: PricedPolicy
    ) -> PricedPolicy | None:
        """A new policy that spends between these two on the cohort, if there is one."""
        best, is_between = narrow(self.lattice, cohort, under, over)
        if not is_between:
            return None
        if len(self._by_price) * self.lattice.size > _MOST_REMEMBERED:
            del self._by_price[::2]
        insort(self._by_price, best, key=_price)
        return best
