"""The search: split the node with the highest bound, until none can beat the best plan."""

import heapq
from time import perf_counter

import numpy as np

from ...interface import Outcome, Settings
from .bounds import Bounds, Node
from .fixed import FixedDates, Solved, Stop
from .jumps import Dates
from .proof import Tree
from .rows import Multipliers

_GAP = 1e-7  # a node must promise this share more than the best plan to be worth splitting
_LARGEST_POOL = 24
_SPLITS_BETWEEN_DIVES = 20


class Search:
    """Best-first branch and bound. Each whole set of dates that it solves adds to its prices.

    Attributes:
        plans: Each solution that was the best when it was found.
        nodes: How many nodes have been split or solved.
        seconds_to_recheck: The time spent on work that the recheck of the tree will repeat.
    """

    def __init__(self, bounds: Bounds, fixed: FixedDates, settings: Settings) -> None:
        self._bounds, self._fixed, self._settings = bounds, fixed, settings
        self.plans: list[Solved] = []
        self.nodes, self.seconds_to_recheck = 0, 0.0
        self._open: list[tuple[float, Node]] = []  # a heap of (−bound, node)
        self._branches: set[Node] = set()
        self._own: dict[Dates, Multipliers] = {}
        self._bound_in_hand = np.inf  # of the node that is being worked on
        self._rounding = 1e-13 * bounds.rows.problem.program.unit

    @property
    def objective(self) -> float:
        """The best plan's value, or −inf."""
        return self.plans[-1].objective if self.plans else -np.inf

    @property
    def bound(self) -> float:
        """What no plan can beat."""
        highest_open = -self._open[0][0] if self._open else -np.inf
        return max(highest_open, self._bound_in_hand, self._cutoff)

    @property
    def tree(self) -> Tree:
        """The proof of `bound`."""
        return Tree(tuple(self._bounds.pool), frozenset(self._branches), dict(self._own))

    def run(self) -> Outcome:
        """Search until the gap closes, time runs out or Ctrl-C is pressed."""
        try:
            self._search()
        except KeyboardInterrupt:
            return "interrupted"
        except Stop as stop:
            return stop.outcome
        return "finished" if self.plans else "infeasible"

    def _search(self) -> None:
        bounds, settings = self._bounds, self._settings
        bounds.add(self._fixed.first_multipliers())
        self._by_count = bounds.of_counts()
        for count in bounds.rows.counts:
            heapq.heappush(self._open, (-float(self._by_count[count]), Node(count)))
        next_dive = 0
        while self._open and -self._open[0][0] > self._cutoff:
            if self.plans and settings.any_feasible:
                break
            if self.nodes and settings.seconds_left <= self.seconds_to_recheck:
                raise Stop("time_limit")
            self._bound_in_hand = -self._open[0][0]
            node = heapq.heappop(self._open)[1]
            dives = self.nodes >= next_dive
            self._explore(node, self._bound_in_hand, dives)
            if dives:
                next_dive = self.nodes + max(_SPLITS_BETWEEN_DIVES, self.nodes // 4)
            self._bound_in_hand = -np.inf
            self._report()
        self._bound_in_hand = -np.inf

    @property
    def _cutoff(self) -> float:
        best = self.objective
        return best + _GAP * abs(best) + self._rounding if self.plans else -np.inf

    def _explore(self, node: Node, bound: float, dives: bool) -> None:
        """Split a node, or solve it if it is one set of dates. A dive follows the best child."""
        if min(bound, self._by_count[node.count]) <= self._cutoff:
            return
        while node.remaining:
            children = self._split(node)
            if not children:
                return
            date = max(children, key=children.__getitem__) if dives else None
            for other, own in children.items():
                if other != date:
                    heapq.heappush(self._open, (-min(own, bound), node.then(other)))
            if date is None:
                return
            node = node.then(date)
        self._solve(node.dates)

    def _split(self, node: Node) -> dict[int, float]:
        """The bounds of the children that may beat the best plan, by their last date."""
        began, cutoff = perf_counter(), self._cutoff
        children = self._bounds.of_children(node)
        self._branches.add(node)
        self.nodes += 1
        self.seconds_to_recheck += perf_counter() - began
        return {date: bound for date, bound in children.items() if bound > cutoff}

    def _solve(self, dates: Dates) -> None:
        bounds = self._bounds
        if bounds.of_pooled_set(dates) <= self._cutoff:  # the pool has grown since it was bounded
            return
        solved = self._fixed.solve(dates, self._cutoff)
        self.nodes += 1
        if solved.objective > self.objective:
            self.plans.append(solved)
        self._own[dates] = solved.multipliers
        if solved.outcome not in ("finished", "infeasible"):
            raise Stop(solved.outcome)
        if len(bounds.pool) < _LARGEST_POOL:
            bounds.add(solved.multipliers)
            self._by_count = bounds.of_counts()
            counts = np.flatnonzero(self._by_count[: bounds.rows.counts.stop] > self._cutoff)
            bounds.plan_for(int(counts.max(initial=0)))

    def _report(self) -> None:
        bound = self.bound
        self._settings.progress(
            self.objective if self.plans else None, bound if np.isfinite(bound) else None
        )
