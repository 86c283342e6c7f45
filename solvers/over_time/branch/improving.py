"""Good plans for a problem whose tree is too large: a dive through time, then local search."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ....base.arrays import Floats, Ints
from .relaxation import Point, Unsolved
from .tree import Search, Tree

_CHOICES_FOR_AN_INTEGER = 4  # on average, after which a dive is given up
_IN_A_WINDOW = 8  # integers that are set free at once
_NODES_FOR_A_WINDOW = 30
_WORTHWHILE = 0.1  # of the gap: what a pass over the windows must gain to earn another


def dive(search: Search, steps: Ints) -> Iterator[None]:
    """Round the earliest integer that needs it, whichever way loses less, until none is left.

    Later steps can make up for an early choice, and the other way round they cannot. It yields
    after each choice.
    """
    limits = np.array([search.relaxation.lower, search.relaxation.upper])
    point = _solved(search, limits)
    for _ in range(_CHOICES_FOR_AN_INTEGER * len(steps)):
        if point is None or point.bound <= search.cutoff:
            return
        whole, candidates = search.rounding.of(point)
        if not candidates.any():
            search.offer(whole)
            return
        earliest = steps[candidates].min()
        branches = search.branches(point.values, candidates & (steps == earliest))
        sides = []
        for branch in branches:
            side = limits.copy()
            branch.narrow(side)
            if (found := _solved(search, side)) is not None:
                sides.append((found, side))
        point, limits = max(sides, key=lambda own: own[0].bound, default=(None, limits))
        yield


def search_windows(search: Search, steps: Ints, groups: Ints, bound: float) -> Iterator[None]:
    """Free a few neighbouring integers at a time, and search with the others fixed.

    It yields after each node, and ends when a whole pass does little to close the gap to `bound`.
    """
    relaxation, before = search.relaxation, -np.inf
    while search.best:
        gain, gap = search.objective - before, bound - search.objective
        if gap <= 0 or gain <= _WORTHWHILE * gap:
            return
        before = search.objective
        for free in _windows(steps, groups):
            lower, upper = np.tile(search.best.values, (2, 1))
            lower[free], upper[free] = relaxation.lower[free], relaxation.upper[free]
            yield from search_briefly(search, lower, upper)


def search_briefly(search: Search, lower: Floats, upper: Floats) -> Iterator[None]:
    """Grow a small tree within these limits, and yield after each node."""
    tree, last = Tree(search, lower, upper), search.nodes + _NODES_FOR_A_WINDOW
    while not tree.is_finished and search.nodes < last:
        tree.grow()
        yield


def _windows(steps: Ints, groups: Ints) -> Iterator[Ints]:
    """Overlapping runs of integers: through each group's steps, then through each step's groups."""
    by_group, by_step = np.lexsort((steps, groups)), np.lexsort((groups, steps))
    for order in (by_group,) if (by_group == by_step).all() else (by_group, by_step):
        for first in range(0, len(order), _IN_A_WINDOW // 2):
            yield order[first : first + _IN_A_WINDOW]


def _solved(search: Search, limits: Floats) -> Point | None:
    with suppress(Unsolved):
        return search.solve(*limits)
    return None
