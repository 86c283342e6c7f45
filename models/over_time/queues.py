"""Lining people up by rank, and giving out places from the front."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...base.arrays import Floats, Ints, frozen
from ...base.deadline import check_time

ORDER_TOLERANCE = 1e-9  # the share of those treated who may be out of order, through rounding


@dataclass(frozen=True, eq=False)
class Queues:
    """Each state's queue, and its rank there. Higher ranks go first, and states may share one.

    Queues are numbered step by step.
    """

    queue: Ints
    rank: Ints

    @cached_property
    def place(self) -> Ints:
        """How many ranks each state is behind the front of its queue."""
        top = np.zeros(self.queue.max() + 1, np.intp)
        np.maximum.at(top, self.queue, self.rank)
        return frozen(top[self.queue] - self.rank)

    def merged(self, into: Ints, worth: Floats) -> "Queues":
        """Longer queues with no shared places: by `worth`, but never against the order here."""
        check_time()
        states = np.lexsort((-worth, self.place, self.queue))
        # Each state counts as worth no more than any ahead of it. The offset restarts the running
        # minimum at each queue.
        check_time()
        offset = self.queue[states] * len(states)
        grade = np.unique(worth, return_inverse=True)[1][states]
        grade = np.minimum.accumulate(grade - offset) + offset
        check_time()
        states = states[np.lexsort((-grade, into[states]))]
        place = np.empty_like(states)
        place[states] = np.arange(len(states)) - np.searchsorted(into[states], into[states])
        return Queues(into, place.max() - place)

    def table(self, states: slice, people: Floats) -> tuple[Floats, tuple[Ints, Ints]]:
        """One step's `people` as a table of places by queues, and each state's entry in it."""
        entries = self.place[states], self.queue[states] - self.queue[states].min()
        table = np.zeros((entries[0].max() + 1, entries[1].max() + 1))
        np.add.at(table, entries, people)
        return table, entries

    def fractions(self, states: slice, present: Floats, places: Floats) -> Floats:
        """The fraction of each of one step's states that is served, with `places[queue]`."""
        table, entries = self.table(states, present)
        first = self.queue[states].min()
        return np.asarray(fill(table, places[first : first + table.shape[1]])[entries])

    def out_of_order(self, treated: Floats, left: Floats) -> Floats:
        """In each state, how many are treated while as many ahead of them are left."""
        served, waiting = np.flatnonzero(treated > 0), np.flatnonzero(left > 0)
        highest_left = np.full(self.queue.max() + 1, -1)
        np.maximum.at(highest_left, self.queue[waiting], self.rank[waiting])
        behind = served[self.rank[served] < highest_left[self.queue[served]]]
        passing = np.zeros(len(treated))
        if len(behind):
            suspect, column = np.unique(self.queue[behind], return_inverse=True)
            waiting = waiting[np.isin(self.queue[waiting], suspect)]
            ahead = np.zeros((self.place.max() + 2, len(suspect)))
            entries = self.place[waiting] + 1, suspect.searchsorted(self.queue[waiting])
            np.add.at(ahead, entries, left[waiting])
            passed = ahead.cumsum(axis=0)[self.place[behind], column]
            passing[behind] = np.minimum(passed, treated[behind])
        return passing


def fill(queue: Floats, places: Floats) -> Floats:
    """The fraction of each row of the queue that the places cover, from the top, column by column.

    Slivers are rounded away, so that a solver's last digits do not split a state.
    """
    room = places - (queue.cumsum(axis=0) - queue)
    sliver = 1e-10 * places
    taken = np.where(room <= sliver, 0.0, np.where(room >= queue - sliver, queue, room))
    return np.divide(taken, queue, out=np.zeros_like(taken), where=queue > 0)
