"""A beam search over one group's schedules, which also bounds those that it does not reach.

A *node* is the start of a schedule. At a price λ on each treatment, whatever follows it gains at
most λ · (treatments still to give) + Σ (people left · value of waiting). The lowest of these bounds
over several prices is close to what fractional treatments could gain. A schedule that the search
does not reach passes through a node that it dropped, so the highest bound that it dropped holds
for all of them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ....base.arrays import Floats, Ints
from ....base.deadline import check_time
from .groups import SLIVER, GroupQueues, left_after

_BATCH = 8192  # nodes that are worked on at once, which limits memory
_NEAREST = 1e-9  # of the largest distance from a target; nodes nearer than this count as alike

_Children = tuple[Ints, Ints, Floats]  # for each: its parent, the people treated, and its bound


@dataclass(frozen=True, eq=False)
class _Nodes:
    """Nodes at one step. `left` is a table of states by nodes, and the rest go by node."""

    left: Floats
    score: Floats
    treated: Ints

    def __getitem__(self, chosen: slice) -> "_Nodes":
        return _Nodes(self.left[:, chosen], self.score[chosen], self.treated[chosen])


@dataclass(frozen=True, eq=False)
class Reached:
    """The schedules that one search reached.

    Attributes:
        scores: Each one's score.
        highest_dropped: The highest bound of a node that there was no room for, or −inf.
        history: For each step, each node's parent and the people whom it treats.
    """

    scores: Floats
    highest_dropped: float
    history: list[tuple[Ints, Ints]]

    @property
    def nodes(self) -> int:
        """How many nodes the search kept."""
        return sum(len(parent) for parent, _ in self.history)

    def schedule(self, node: int) -> Ints:
        """The schedule that has `scores[node]`."""
        schedule = np.zeros(len(self.history), np.intp)
        for at, (parent, people) in reversed(list(enumerate(self.history))):
            schedule[at], node = people[node], parent[node]
        return schedule


class Beam:
    """Searches the schedules that treat from `least` to `most` people in all.

    A schedule's *score* is its benefit, less `price` for each person whom it treats.
    """

    def __init__(self, group: GroupQueues, least: int, most: int, price: float) -> None:
        self._queues, self._least, self._most, self._price = group.queues, least, most, price
        self._changes = (group.prices_around(price) - price)[:, None]
        lattice = group.lattice
        values, self._waiting = lattice.best_values(lattice.gain - price - self._changes)
        entering = [values[:, queue.states] @ queue.arrivals for queue in self._queues]
        self._later_entrants = np.cumsum(entering[::-1], axis=0)[::-1] - entering

    def search(self, floor: float, width: int, target: float | None = None) -> Reached:
        """Look for schedules that score more than the `floor`.

        Args:
            floor: A node whose bound is no higher than this is of no interest.
            width: The most nodes to keep at each step.
            target: The score to get close to. By default the highest is sought.

        Raises:
            OutOfTime: The deadline of the enclosing `giving_up_at` passed.
        """
        nodes = _Nodes(np.zeros((0, 1)), np.zeros(1), np.zeros(1, np.intp))
        history: list[tuple[Ints, Ints]] = []
        highest_dropped = -np.inf
        for at in range(len(self._queues)):
            parent, people, bounds = np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0)
            for new_parent, new_people, new_bounds in self._children(at, nodes, floor):
                check_time()
                parent = np.concatenate([parent, new_parent])
                people = np.concatenate([people, new_people])
                bounds = np.concatenate([bounds, new_bounds])
                if len(bounds) > width:
                    kept = _select(bounds, width, target)
                    highest_dropped = np.delete(bounds, kept).max(initial=highest_dropped)
                    parent, people, bounds = parent[kept], people[kept], bounds[kept]
            if not len(parent):
                return Reached(np.zeros(0), highest_dropped, history)
            history.append((parent, people))
            nodes = self._advance(at, nodes, parent, people)
        return Reached(nodes.score, highest_dropped, history)

    def _children(self, at: int, nodes: _Nodes, floor: float) -> Iterator[_Children]:
        """The children whose bounds beat the floor, a batch at a time."""
        for first in range(0, len(nodes.score), _BATCH):
            batch = nodes[first : first + _BATCH]
            for parent, people, bounds in self._children_of_batch(at, batch, floor):
                yield first + parent, people, bounds

    def _children_of_batch(self, at: int, nodes: _Nodes, floor: float) -> Iterator[_Children]:
        queue = self._queues[at]
        present, waiting = queue.present(nodes.left), self._waiting[:, queue.states]
        so_far = present.cumsum(axis=0)
        # By price: each node's score if it treats nobody now, and what treating one person adds.
        idle = waiting @ present + self._later_entrants[at] + nodes.score
        advantage = queue.gains - self._price - self._changes - waiting

        fewest, most = _promising(present, so_far, advantage[0], floor - idle[0])
        most = np.minimum(most, present.sum(axis=0))
        most = np.minimum(np.floor(most + SLIVER), self._most - nodes.treated).astype(np.intp)
        fewest = np.maximum(np.ceil(fewest - SLIVER), 0).astype(np.intp)
        if queue is self._queues[-1]:
            fewest = np.maximum(fewest, self._least - nodes.treated)
        ends = np.maximum(most - fewest + 1, 0).cumsum()  # of each node's run of children
        front = 1 + np.count_nonzero((so_far < most).any(axis=1))  # nobody behind it is treated
        # A higher price is paid back on the most who may still be treated, a lower on the fewest.
        limit = np.where(self._changes > 0, self._most, self._least)
        for first in range(0, ends[-1], _BATCH):
            child = np.arange(first, min(first + _BATCH, ends[-1]))
            parent = ends.searchsorted(child, side="right")
            people = most[parent] - (ends[parent] - 1 - child)
            in_front = present[:front, parent]
            treated = in_front - left_after(in_front, so_far[:front, parent], people)
            bounds = idle[:, parent] + advantage[:, :front] @ treated
            bounds += self._changes * np.maximum(limit - nodes.treated[parent], people)
            lowest = bounds.min(axis=0)
            useful = lowest > floor
            yield parent[useful], people[useful], lowest[useful]

    def _advance(self, at: int, nodes: _Nodes, parent: Ints, people: Ints) -> _Nodes:
        queue = self._queues[at]
        present = queue.present(nodes.left.take(parent, axis=1))
        left = left_after(present, present.cumsum(axis=0), people)
        score = nodes.score[parent] + queue.gains @ (present - left) - self._price * people
        return _Nodes(left, score, nodes.treated[parent] + people)


def _select(bounds: Floats, width: int, target: float | None) -> Ints:
    """The nodes to keep: the highest, or else a spread of them that is densest near the target.

    Every schedule falls somewhat short of its early bounds, so the nearest alone would all miss.
    """
    if target is None:
        return np.argpartition(-bounds, width)[:width]
    distance = bounds - target
    position = np.arcsinh(distance / (_NEAREST * np.abs(distance).max() or 1.0))
    bands = (position - position.min()) / (np.ptp(position) or 1.0) * (width - 1)
    return np.unique(bands.astype(np.intp), return_index=True)[1]


def _promising(
    present: Floats, so_far: Floats, advantage: Floats, needed: Floats
) -> tuple[Floats, Floats]:
    """For each node, the fewest and the most people whose advantages may add up to `needed`.

    The sum is linear within each state, so it is solved for each state in which it gets that high.
    """
    if not len(present):
        return np.zeros(len(needed)), np.zeros(len(needed))
    added = advantage[:, None] * present
    at_back = added.cumsum(axis=0) - needed
    reaches = np.maximum(at_back, at_back - added) >= 0
    nodes = np.arange(len(needed))
    ends = []
    for state in reaches.argmax(axis=0), len(present) - 1 - reaches[::-1].argmax(axis=0):
        with np.errstate(divide="ignore", invalid="ignore"):
            behind = at_back[state, nodes] / advantage[state]  # people behind the crossing
        ends.append((so_far[state, nodes], present[state, nodes], behind, advantage[state]))
    back, size, behind, slope = ends[0]
    least = back - np.where(slope > 0, np.clip(behind, 0, size), size)
    back, size, behind, slope = ends[1]
    most = back - np.where(slope < 0, np.clip(behind, 0, size), 0)
    return least, np.where(reaches.any(axis=0), most, -1.0)
