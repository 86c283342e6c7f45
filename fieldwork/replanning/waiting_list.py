"""The order in which one step's states are served, and ways of giving out places in that order.

`waiting` is always a table of cohorts by states, and `treated` one of cohorts by treatments by
states. States are counted from the first of the step.
"""

from functools import cached_property

import numpy as np

from ...base.arrays import Flags, Floats, Ints
from ...models.over_time.lattice import Lattice
from ...models.over_time.queues import Queues
from .snapshot import cost_of

SLIVER = 1e-9  # of a person: 0.29 of 100 people is 29, though the product falls just short


class WaitingList:
    """One step's states, by benefit for the money.

    Args:
        lattice: The states.
        step: The step.
        ranked: By group, whether higher ranks must go first whatever their benefit.
        whole: Whether people are whole.

    Attributes:
        order: The states, best first.
        gains: By treatment and state, the benefit of treating one person.
        costs: By treatment and state, what that costs.
        group: Each state's group.
    """

    def __init__(self, lattice: Lattice, step: int, ranked: Flags, whole: bool) -> None:
        layer = lattice.layer(step)
        self.gains, self.costs = lattice.gains[:, layer], lattice.costs[:, layer]
        self.group, self._whole = lattice.group[layer], whole
        self._queue = np.unique(lattice.queues.queue[layer], return_inverse=True)[1]
        self._place = lattice.queues.place[layer] * ranked[self.group]

        by_rank = np.argsort(-lattice.rank[layer], kind="stable")  # settles ties in benefit
        self.order: Ints = by_rank
        if len(by_rank):
            value_for_money = (self.gains / self.costs).max(axis=0)[by_rank]
            queues = Queues(self._queue[by_rank], self._place.max() - self._place[by_rank])
            merged = queues.merged(np.zeros_like(by_rank), value_for_money)
            self.order = by_rank[np.argsort(merged.place)]

    def nobody(self, cohorts: int) -> Floats:
        """A `treated` of zeros."""
        return np.zeros((cohorts, *self.gains.shape))

    def fill(self, waiting: Floats, places: Floats, line: Ints | None = None) -> Floats:
        """Give out `places[cohort, treatment, line]`, each line's from its front.

        `line` says which line each state stands in, by default that of its group. The treatment
        that does most goes first.
        """
        line = self.group if line is None else line
        ahead, treated = self._ahead(waiting, line), self.nobody(len(waiting))
        given = np.zeros_like(places[:, 0])
        served = np.zeros_like(waiting)
        for treatment in self._strongest_first:
            given = given + places[:, treatment]
            before, served = served, np.clip(given[:, line] - ahead, 0, waiting)
            treated[:, treatment] = served - before
        return treated

    def in_rank_order(self, waiting: Floats, treated: Floats) -> Floats:
        """As many of each treatment in each queue, with nobody passing someone of higher rank."""
        if not self._place.any() or not treated.any():
            return treated
        refilled = self.fill(waiting, totals_by(self._queue, treated), self._queue)
        if np.array_equal(refilled, treated):
            return treated
        # Among states of equal rank, any choice keeps the order.
        level = self._queue * (self._place.max() + 1) + self._place
        levels, level = np.unique(level, return_inverse=True)
        moved = np.abs(totals_by(level, (refilled - treated).sum(axis=1))) > 1e-7
        out_of_order = totals_by(levels // (self._place.max() + 1), moved.astype(float)) > 0
        return np.where(out_of_order[:, None, self._queue], refilled, treated)

    def rounded(self, wanted: Floats) -> Floats:
        """Whole people: the nearest whole total, with the odd ones spread along the list."""
        whole = np.floor(wanted + SLIVER)
        fractions = self._lined_up(np.maximum(wanted - whole, 0))
        odd_ones = np.diff(np.floor(fractions.cumsum(axis=1) + 0.5), axis=1, prepend=0)
        return whole + self._put_back(odd_ones)

    def within(self, money: Floats, wanted: Floats) -> Floats:
        """As many of those `wanted` as each cohort's `money` pays for, from the front."""
        treated = wanted.astype(float)
        if len(short := np.flatnonzero(cost_of(wanted, self.costs) > money)):
            treated[short] = self._put_back(
                self._served(money[short], self._lined_up(treated[short]))
            )
        return treated

    def _served(self, money: Floats, unserved: Floats) -> Floats:
        """`within`, on people who are lined up already."""
        cost, left = self._lined_up(self.costs[None]), np.maximum(money, 0)[:, None]
        treated = np.zeros_like(unserved)
        while True:
            if self._whole:  # change too small for one person may still pay for a cheaper one
                unserved = unserved * (cost <= left + SLIVER * cost)
            if not unserved.any():
                return treated
            bill = unserved * cost
            places = (left - (bill.cumsum(axis=1) - bill)) / cost
            served = np.clip(np.floor(places + SLIVER) if self._whole else places, 0, unserved)
            treated += served
            if not (self._whole and served.any()):
                return treated
            unserved = unserved - served
            left = left - (served * cost).sum(axis=1, keepdims=True)

    @cached_property
    def _strongest_first(self) -> Ints:
        return np.argsort(-self.gains.sum(axis=1), kind="stable")

    def _ahead(self, waiting: Floats, line: Ints) -> Floats:
        """For each state, the people in front of it in its own line."""
        states = self.order[np.argsort(line[self.order], kind="stable")]
        lined_up = waiting[:, states]
        in_front = lined_up.cumsum(axis=1) - lined_up
        ahead = np.empty_like(waiting)
        ahead[:, states] = in_front - in_front[:, np.searchsorted(line[states], line[states])]
        return ahead

    @cached_property
    def _options(self) -> Ints:
        """Every state's treatments, in the order of the list, as places in a flattened table."""
        return (self.order[:, None] + len(self.order) * self._strongest_first).ravel()

    def _lined_up(self, table: Floats) -> Floats:
        return table.reshape(len(table), self.gains.size).take(self._options, axis=1)

    def _put_back(self, lined_up: Floats) -> Floats:
        table = lined_up.take(np.argsort(self._options), axis=1)
        return table.reshape(len(table), *self.gains.shape)


def totals_by(kind: Ints, amounts: Floats, kinds: int = 0) -> Floats:
    """Add up the last axis of `amounts` by each entry's `kind`, a number from 0."""
    totals = np.zeros((*amounts.shape[:-1], max(kind.max(initial=-1) + 1, kinds)))
    if len(kind):
        order = np.argsort(kind, kind="stable")
        present, starts = np.unique(kind[order], return_index=True)
        totals[..., present] = np.add.reduceat(amounts[..., order], starts, axis=-1)
    return totals
