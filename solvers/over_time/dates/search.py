"""What both searches share: take the node with the highest bound, until none can beat the best."""

import heapq
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

import numpy as np

from ....models.over_time.problem import OverTimeAllocation
from ...interface import Outcome, Settings
from .fixed import Solved, Stop
from .proof import Tree

AnyNode = TypeVar("AnyNode", bound=tuple[object, ...])

_GAP = 1e-7  # a node must promise this share more than the best plan to be worth splitting


class Search(ABC, Generic[AnyNode]):
    """Best-first branch and bound.

    Attributes:
        plans: Each solution that was the best when it was found.
        nodes: How many nodes have been split or solved.
        seconds_to_recheck: About how long the recheck of the tree would take.
    """

    def __init__(self, problem: OverTimeAllocation, settings: Settings) -> None:
        self._settings, self._rounding = settings, 1e-13 * problem.program.unit
        self.plans: list[Solved] = []
        self.nodes, self.seconds_to_recheck = 0, 0.0
        self._open: list[tuple[float, AnyNode]] = []  # a heap of (−bound, node)
        self._bound_in_hand = np.inf  # of the node that is being worked on

    @abstractmethod
    def tree(self, share: float = 1.0) -> Tree:
        """The proof of `bound`, or a weaker one with only this share of its branches, the first."""

    @property
    def objective(self) -> float:
        """The best plan's value, or −inf."""
        return self.plans[-1].objective if self.plans else -np.inf

    @property
    def bound(self) -> float | None:
        """What no plan can beat, if that is known."""
        highest_open = -self._open[0][0] if self._open else -np.inf
        bound = max(highest_open, self._bound_in_hand, self._cutoff)
        return bound if np.isfinite(bound) else None

    def run(self) -> Outcome:
        """Search until the gap closes or time runs out."""
        try:
            self._start()
            while self._open and -self._open[0][0] > self._cutoff:
                if self.plans and self._settings.any_feasible:
                    break
                if self.nodes and self._settings.seconds_left <= self.seconds_to_recheck:
                    return "time_limit"
                self._bound_in_hand = -self._open[0][0]
                self._explore(heapq.heappop(self._open)[1], self._bound_in_hand)
                self._bound_in_hand = -np.inf
                self._settings.progress(self.objective if self.plans else None, self.bound)
        except Stop as stop:
            return stop.outcome
        return "finished" if self.plans else "infeasible"

    @abstractmethod
    def _start(self) -> None:
        """Add the roots."""

    @abstractmethod
    def _explore(self, node: AnyNode, bound: float) -> None:
        """Solve a node, or add those of its children that may beat the best plan."""

    @property
    def _cutoff(self) -> float:
        best = self.objective
        return best + _GAP * abs(best) + self._rounding if self.plans else -np.inf

    def _add(self, node: AnyNode, bound: float) -> None:
        heapq.heappush(self._open, (-bound, node))

    def _offer(self, solved: Solved) -> None:
        if solved.objective > self.objective:
            self.plans.append(solved)
