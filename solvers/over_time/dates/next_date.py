"""The main search, which chooses the number of dates and then each date in turn."""

from math import ceil
from time import perf_counter

import numpy as np

from ...interface import Settings
from .bounds import Node, NodeBounds
from .fixed import FixedDates, Stop
from .jumps import Dates
from .proof import NextDateTree
from .rows import Multipliers
from .search import Search

_LARGEST_POOL = 24
# Running totals give each pattern of dates prices of its own, so the pool may grow to this many,
# as long as it has at most so many states times steps in all.
_LARGEST_POOL_ACROSS_STEPS, _ROOM_FOR_A_POOL = 200, 15_000_000
_SPLITS_BETWEEN_DIVES = 20


class NextDateSearch(Search[Node]):
    """Splits a node by its next date. Each whole set of dates that it solves adds to its prices."""

    def __init__(self, bounds: NodeBounds, fixed: FixedDates, settings: Settings) -> None:
        super().__init__(bounds.rows.problem, settings)
        self._bounds, self._fixed = bounds, fixed
        self._branches: list[Node] = []
        self._own: dict[Dates, Multipliers] = {}
        self._next_dive, self._largest_pool = 0, _LARGEST_POOL
        if bounds.rows.limits_across_steps:
            lattice = bounds.jumps.lattice
            fitting = _ROOM_FOR_A_POOL // (lattice.size * lattice.horizon)
            self._largest_pool = min(max(fitting, _LARGEST_POOL), _LARGEST_POOL_ACROSS_STEPS)

    def tree(self, share: float = 1.0) -> NextDateTree:
        branches = self._branches[: ceil(share * len(self._branches))]
        return NextDateTree(tuple(self._bounds.pool), branches, dict(self._own))

    def _start(self) -> None:
        self._add_to_pool(self._fixed.first_multipliers())
        for count in self._bounds.rows.counts:
            self._add(Node(count), float(self._by_count[count]))
        if any(self._bounds.rows.counts):  # acting at once is a plan to fall back on
            at_once = self._fixed.solve((self._bounds.jumps.origin + 1,), self._cutoff)
            self._offer(at_once)

    def _explore(self, node: Node, bound: float) -> None:
        """Now and then it dives: it follows the best children to a plan and to fresh prices."""
        if self._by_count[node.count] <= self._cutoff:
            return
        dives = self.nodes >= self._next_dive
        while node.remaining:
            children = self._split(node)
            best = max(children, key=children.__getitem__) if dives and children else None
            for date, own in children.items():
                if date != best:
                    self._add(node.then(date), min(own, bound))
            if best is None:
                return
            node = node.then(best)
        if dives:
            self._next_dive = self.nodes + max(_SPLITS_BETWEEN_DIVES, self.nodes // 4)
        if self._bounds.of_set(node.dates) > self._cutoff:  # the pool may have grown meanwhile
            self._solve(node.dates)

    def _split(self, node: Node) -> dict[int, float]:
        """The bounds of the children that may beat the best plan, by their last date."""
        began, cutoff = perf_counter(), self._cutoff

        def stop_if_late() -> None:
            if self._settings.seconds_left <= self.seconds_to_recheck + perf_counter() - began:
                raise Stop("time_limit")

        children = self._bounds.of_children(node, stop_if_late)
        self._branches.append(node)
        self.nodes += 1
        self.seconds_to_recheck += perf_counter() - began
        return {date: bound for date, bound in children.items() if bound > cutoff}

    def _solve(self, dates: Dates) -> None:
        solved = self._fixed.solve(dates, self._cutoff)
        self.nodes += 1
        self._offer(solved)
        self._own[dates] = solved.multipliers
        if solved.outcome not in ("finished", "infeasible"):
            raise Stop(solved.outcome)
        if len(self._bounds.pool) < self._largest_pool:
            self._add_to_pool(solved.multipliers)

    def _add_to_pool(self, multipliers: Multipliers) -> None:
        self._bounds.add(multipliers)
        self._by_count = self._bounds.of_counts()
        if self.plans:
            counts = self._bounds.rows.counts
            promising = np.flatnonzero(self._by_count[: counts.stop] > self._cutoff)
            self._bounds.plan_for(int(promising.max(initial=0)))
