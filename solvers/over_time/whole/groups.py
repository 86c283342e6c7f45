"""One group's queues, through which many schedules can be followed at once."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from ....base.arrays import Floats, Ints
from ....base.deadline import check_time
from ....models.over_time.lattice import Lattice
from ..pricing.search import find_price

SLIVER = 1e-9  # of a person, by which a queue may fall short of a whole number through rounding
_SPREAD = np.geomspace(0.002, 1.0, 8)  # the shares by which nearby prices differ


@dataclass(frozen=True, eq=False)
class Queue:
    """One group's states at one step, from the front.

    Attributes:
        states: Their numbers in the group's own lattice.
        gains: The utility of treating one person in each.
        arrivals: The people who enter in each, as a column.
        inflow: The chance of reaching each from each state of the queue before it.
    """

    states: Ints
    gains: Floats
    arrivals: Floats
    inflow: csr_array

    def present(self, left_before: Floats) -> Floats:
        """Who is here, given who was left at the step before. Each column is one schedule."""
        return np.asarray(self.inflow @ left_before + self.arrivals)


class GroupQueues:
    """One group of a problem that has one treatment and no scenarios.

    Args:
        lattice: The problem's states.
        group: The group's number.

    Attributes:
        lattice: The group's own states, in which every treatment costs 1.
        queues: Its queue at each open step. It is empty before anyone enters and after they end.
        entrants: The most people whom it could treat in all.
        largest_gain: The size of the largest gain from one treatment, or 1 if all are 0.
    """

    def __init__(self, lattice: Lattice, group: int) -> None:
        is_own = (lattice.group == group) & (lattice.mass > 0)
        own = lattice.restricted_to(is_own)
        self.lattice = replace(own, costs=np.ones(own.costs.shape))
        self.entrants = int(own.arrivals.sum() + SLIVER)
        self.largest_gain = float(np.abs(own.gain).max(initial=0.0)) or 1.0
        self.queues: list[Queue] = []
        order = np.lexsort((lattice.cell_queues.place[is_own], own.step))
        inflow = csr_array(own.transition[order][:, order].T)
        before = slice(0, 0)
        for step in own.open_steps:
            check_time()
            layer = own.layer(step)
            states = order[layer]
            arrivals = own.arrivals[states, None]
            self.queues.append(Queue(states, own.gain[states], arrivals, inflow[layer, before]))
            before = layer

    def price_at(self, total: float) -> float:
        """The utility of one more treatment after this `total`, if treatments could be split."""
        return find_price(self.lattice, total).price

    def prices_around(self, price: float) -> Floats:
        """This price, and then some above and below it."""
        shares = np.concatenate([[0.0], _SPREAD, -_SPREAD])
        return np.asarray(price + (price or self.largest_gain) * shares)

    def best_scores(self, prices: Floats) -> Floats:
        """At each price, the most benefit − price · total, if treatments could be split."""
        values = self.lattice.best_values(self.lattice.gain - prices[:, None])[0]
        return np.asarray(values @ self.lattice.arrivals)

    def benefits(self, schedules: Ints) -> Floats:
        """The utility that each of these rows gains at each step, or NaN if too few are there."""
        benefits = np.zeros(schedules.shape)
        left = np.zeros((0, len(schedules)))
        for at, queue in enumerate(self.queues):
            check_time()
            present, people = queue.present(left), schedules[:, at]
            left = left_after(present, present.cumsum(axis=0), people)
            benefits[:, at] = queue.gains @ (present - left)
            benefits[(people < 0) | (people > present.sum(axis=0) + SLIVER), at] = np.nan
        return benefits


def left_after(present: Floats, so_far: Floats, people: Ints) -> Floats:
    """Who is left once these `people` are treated. `so_far` is the running total of `present`."""
    left = so_far - people
    return np.minimum(np.maximum(left, 0, out=left), present, out=left)
