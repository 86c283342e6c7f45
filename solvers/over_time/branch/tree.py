"""Branch and bound: the best plan so far, and a tree that bounds all the others."""

import heapq
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ....base.arrays import Flags, Floats
from ....models.result import OPTIMALITY
from .relaxation import Point, Relaxation, Unsolved
from .rounding import Rounding

_GAP = OPTIMALITY / 2  # a node must promise this share more than the best plan to be worth solving
_ROUNDING = 1e-13  # of the objective's unit, which matters where the optimum is 0
_PLUNGE = 0.25  # of the gap: how far below the highest bound a descent may go on
_LEAST_LOSS = 1e-9  # so that a side that costs nothing does not hide what the other costs


class Branch(NamedTuple):
    """One integer held to at least or at most a limit, which is `distance` from its value."""

    integer: int
    is_up: bool
    limit: float
    distance: float

    def narrow(self, limits: Floats) -> None:
        """Write the limit into the integers' least and greatest values."""
        lower, upper = limits
        (lower if self.is_up else upper)[self.integer] = self.limit


class Search:
    """What the trees on one relaxation share. Values are in its scaled units.

    Attributes:
        best: The best point whose integers are whole, or None.
        nodes: How many times the relaxation has been solved.
    """

    def __init__(self, relaxation: Relaxation) -> None:
        self.relaxation, self.rounding = relaxation, Rounding(relaxation)
        self.best: Point | None = None
        self.nodes = 0
        # By direction and integer, the loss for each unit moved, summed over so many branches.
        self._losses, self._trials = np.zeros((2, 2, len(relaxation.integers)))

    @property
    def objective(self) -> float:
        """The best plan's value, or −inf."""
        return -np.inf if self.best is None else self.best.objective

    @property
    def cutoff(self) -> float:
        """The bound at which a node is not worth solving."""
        best = self.objective
        return best if self.best is None else best + _GAP * abs(best) + _ROUNDING

    def solve(self, lower: Floats, upper: Floats) -> Point | None:
        """Solve the relaxation within these limits."""
        self.nodes += 1
        return self.relaxation.solve(lower, upper, self.cutoff)

    def offer(self, whole: Floats) -> None:
        """Keep the best plan with these integers, if it beats the best so far."""
        with suppress(Unsolved):
            point = self.solve(whole, whole)
            if point is not None and point.objective > self.objective:
                self.best = point

    def learn(self, branch: Branch, loss: float) -> None:
        """Note how far a branch brought the bound down."""
        self._losses[int(branch.is_up), branch.integer] += max(loss, 0.0) / branch.distance
        self._trials[int(branch.is_up), branch.integer] += 1

    def branches(self, values: Floats, candidates: Flags) -> list[Branch]:
        """The two sides of the candidate that is likely to lose most on both, the better first.

        The guesses are pseudo-costs: what its earlier branches lost, or else what all did.
        """
        below, chosen = np.floor(values), np.flatnonzero(candidates)
        distances = np.array([values - below, below + 1 - values])
        usual = (self._losses.sum(axis=1) + _LEAST_LOSS) / (self._trials.sum(axis=1) + _LEAST_LOSS)
        trials = self._trials[:, chosen]
        rates = np.where(trials > 0, self._losses[:, chosen] / trials.clip(1), usual[:, None])
        losses = rates * distances[:, chosen] + _LEAST_LOSS
        best = losses.prod(axis=0).argmax()
        at = int(chosen[best])
        sides = [Branch(at, bool(up), below[at] + up, distances[up, at]) for up in (0, 1)]
        return sides if losses[0, best] <= losses[1, best] else sides[::-1]


@dataclass(frozen=True, order=True)
class _Node:
    minus_bound: float
    path: tuple[Branch, ...] = field(default=(), compare=False)


class Tree:
    """Takes the node with the highest bound, and follows its better children while they promise.

    Args:
        search: The relaxation and the best plan.
        lower: The integers' least values at the root.
        upper: Their greatest values.
    """

    def __init__(self, search: Search, lower: Floats, upper: Floats) -> None:
        self._search, self._limits = search, np.array([lower, upper])
        self._open: list[_Node] = []
        self._next: _Node | None = _Node(-np.inf)
        self._highest_leaf = -np.inf

    @property
    def bound(self) -> float:
        """What no plan within the root's limits beats. It is −inf if there is none."""
        return max(self._highest_leaf, self._search.objective, self._highest_waiting)

    @property
    def is_finished(self) -> bool:
        """Whether no node is left that could beat the best plan."""
        return self._highest_waiting <= self._search.cutoff

    @property
    def _highest_waiting(self) -> float:
        candidates = self._next, *self._open[:1]  # the heap keeps its highest bound first
        return max((-node.minus_bound for node in candidates if node), default=-np.inf)

    def grow(self) -> None:
        """Solve one node. If that raises, the node stays open."""
        node = self._next = self._next or heapq.heappop(self._open)
        bound, branches = self._solve(node)
        children = [_Node(-bound, (*node.path, branch)) for branch in branches]
        self._next = children.pop(0) if children and self._is_promising(bound) else None
        for child in children:
            heapq.heappush(self._open, child)
        if not branches:
            self._highest_leaf = max(self._highest_leaf, bound)

    def _is_promising(self, bound: float) -> bool:
        """Whether a node is near enough to the highest for its child to be taken next."""
        highest = -self._open[0].minus_bound if self._open else bound
        return highest - bound <= _PLUNGE * max(highest - self._search.objective, 0.0)

    def _solve(self, node: _Node) -> tuple[float, list[Branch]]:
        """A node's bound, and its branches unless it is a leaf."""
        search, inherited = self._search, -node.minus_bound
        if inherited <= search.cutoff:
            return inherited, []
        limits = self._limits.copy()
        for branch in node.path:
            branch.narrow(limits)
        try:
            point = search.solve(*limits)
        except Unsolved:
            return inherited, []
        if point is None:
            return -np.inf, []
        if node.path:
            search.learn(node.path[-1], inherited - point.bound)
        bound = min(point.bound, inherited)
        if bound <= search.cutoff:
            return bound, []
        whole, candidates = search.rounding.of(point)
        if not candidates.any():
            search.offer(whole)
            if bound > search.cutoff:  # what the rounding let through has a cost after all
                candidates = point.values != whole
        return bound, search.branches(point.values, candidates) if candidates.any() else []
