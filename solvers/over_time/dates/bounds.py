"""Bounds on all the sets of dates that begin with the same few.

At any prices, treating one person pays a reward, and the rows can be forgotten. Let each person
also choose their own dates, one at a time, and be seen only then. With r dates, the first at t,

    V₁(t, s) = max(reward, 0),    Vᵣ(t, s) = max(reward, max over u > t of E[Vᵣ₋₁(u, ·) | s at t]).

Nobody can do better on dates that all must share. So V at the last of a node's dates, swept back
through its earlier ones, bounds every set in the node.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....models.arrays import Floats
from .jumps import Dates, Jumps
from .rows import DateRows, Multipliers, Payoffs

_IMPOSSIBLE = -1e200  # as good as −inf, but 0 times it is 0
_CLEARLY_BROKEN = 1e-8  # of the objective's unit: what a proof of infeasibility must show
_MOST_KEPT = 1_500_000  # the numbers that one table keeps, beyond its values


class Node(NamedTuple):
    """Every set of exactly `count` dates that begins with `dates`."""

    count: int  # type: ignore[assignment]
    dates: Dates = ()

    @property
    def remaining(self) -> int:
        """How many dates are still to be chosen."""
        return self.count - len(self.dates)

    def then(self, date: int) -> "Node":
        """The child with this next date."""
        return Node(self.count, (*self.dates, date))


class Table:
    """Vᵣ at one set of prices, for each r up to `depth`."""

    def __init__(self, jumps: Jumps, payoffs: Payoffs, depth: int) -> None:
        self._jumps, self.depth = jumps, depth
        self._values: dict[int, Floats] = {}  # by step: a table of states by r − 1
        self._ahead: dict[int, Floats] = {}  # by step: states by r − 1 by next date
        lattice = jumps.lattice
        ahead = np.zeros((jumps.width(lattice.horizon), depth, 0))
        for step in reversed(lattice.open_steps):
            values = np.zeros(ahead.shape[:2])
            values[-1, 1:] = _IMPOSSIBLE  # the calendar must find a step for each of its dates
            if ahead.size:
                values[:, 1:] = ahead[:, :-1].max(axis=2)
            np.maximum(values[:-1], payoffs.treating[lattice.layer(step), None], out=values[:-1])
            values[-1] += payoffs.opening[step - 1]
            self._values[step] = values
            ahead = jumps.expected(step - 1, step, np.concatenate([values[..., None], ahead], 2))
            if ahead.size * lattice.horizon <= _MOST_KEPT:
                self._ahead[step - 1] = ahead

    def ahead(self, step: int, dates: int) -> Floats:
        """E[V(u, ·) | s at this step] with so many `dates`, as a table of states by later steps."""
        jumps, horizon = self._jumps, self._jumps.lattice.horizon
        known = next((later for later in range(step, horizon) if later in self._ahead), horizon)
        ahead = np.zeros((jumps.width(horizon), 0))
        if known < horizon:
            ahead = self._ahead[known][:, dates - 1]
        for later in range(known, step, -1):
            ahead = np.hstack([self._values[later][:, dates - 1, None], ahead])
            ahead = jumps.expected(later - 1, later, ahead)
        return ahead


class Bounds:
    """The lowest bound on a node that any of a pool of multipliers gives."""

    def __init__(self, rows: DateRows, jumps: Jumps) -> None:
        self.rows, self.jumps = rows, jumps
        self.pool: list[Multipliers] = []
        self._payoffs: list[Payoffs] = []
        self._tables: list[Table] = []
        self._depth = 0
        self._unlimited: list[float] = []  # the best total of `treating` with every step open
        self._treating = np.zeros((jumps.lattice.size, 0))  # each has a column for each of the pool
        self._opening = np.zeros((jumps.lattice.horizon, 0))

    def add(self, multipliers: Multipliers) -> None:
        """Put more multipliers in the pool."""
        payoffs = self.rows.payoffs(multipliers)
        self._payoffs.append(payoffs)
        self._treating = np.column_stack([self._treating, payoffs.treating])
        self._opening = np.column_stack([self._opening, payoffs.opening])
        self.pool.append(multipliers)

    def plan_for(self, count: int) -> None:
        """Expect nodes with up to this many dates, so that each table is built only once."""
        self._depth = count

    def of_counts(self) -> Floats:
        """A quick bound for each number of dates from 0, with treatment allowed at every step."""
        lattice, counts = self.jumps.lattice, self.rows.counts
        if len(counts) == 1 and counts[0]:  # there is no choice to make, so the passes are saved
            return np.full(counts[0] + 1, np.inf)
        new = self._payoffs[len(self._unlimited) :]
        self._unlimited += [lattice.best_total(payoffs.treating) for payoffs in new]
        treating = np.array(self._unlimited)
        best_first = -np.sort(-self._opening[self.jumps.origin :], axis=0)
        totals = np.vstack([np.zeros(len(self.pool)), treating + best_first.cumsum(axis=0)])
        return self._lowest(totals.T, self.pool, self._payoffs)

    def of_children(self, node: Node) -> dict[int, float]:
        """A bound for each next date that leaves enough steps for the rest."""
        last = node.dates[-1] if node.dates else self.jumps.origin
        dates = range(last + 1, self.jumps.lattice.horizon - node.remaining + 2)
        tables = self._tables_of_depth(node.remaining)
        ahead = [table.ahead(last, node.remaining)[:, : len(dates)] for table in tables]
        totals = self._sweep_back(node.dates, np.stack(ahead, 1), self._treating, self._opening)
        lowest = self._lowest(totals, self.pool, self._payoffs)
        return dict(zip(dates, lowest.tolist(), strict=True))

    def of_pooled_set(self, dates: Dates) -> float:
        """The bound on exactly these dates."""
        nothing = np.zeros((self.jumps.width(dates[-1]) if dates else 1, len(self.pool), 1))
        totals = self._sweep_back(dates, nothing, self._treating, self._opening)
        return float(self._lowest(totals, self.pool, self._payoffs)[0])

    def of_set(self, dates: Dates, multipliers: Multipliers) -> float:
        """The bound on exactly these dates, at multipliers that need not be in the pool."""
        payoffs = self.rows.payoffs(multipliers)
        nothing = np.zeros((self.jumps.width(dates[-1]) if dates else 1, 1, 1))
        total = self._sweep_back(
            dates, nothing, payoffs.treating[:, None], payoffs.opening[:, None]
        )
        return float(self._lowest(total, [multipliers], [payoffs])[0])

    def _sweep_back(
        self, dates: Dates, values: Floats, treating: Floats, opening: Floats
    ) -> Floats:
        """The totals, by multipliers and case, given the values of waiting at the last date."""
        jumps = self.jumps
        for date, earlier in zip(dates[::-1], (jumps.origin, *dates)[-2::-1], strict=True):
            np.maximum(values[:-1], treating[jumps.lattice.layer(date), :, None], out=values[:-1])
            values[-1] += opening[date - 1, :, None]
            values = jumps.expected(earlier, date, values)
        return np.asarray(values[0])

    def _lowest(
        self, totals: Floats, pool: Sequence[Multipliers], payoffs: Sequence[Payoffs]
    ) -> Floats:
        """Each case's bound, from the totals by multipliers and case. It is −inf if infeasible."""
        bounds = totals + np.array([own.constant for own in payoffs])[:, None]
        bounds[~np.isfinite(bounds)] = np.inf  # prices that overflow prove nothing
        if proofs := [at for at, own in enumerate(pool) if own.of_infeasibility]:
            is_broken = bounds[proofs] < -_CLEARLY_BROKEN * self.rows.problem.program.unit
            bounds[proofs] = np.where(is_broken, -np.inf, np.inf)
        return np.asarray(bounds.min(axis=0, initial=np.inf))

    def _tables_of_depth(self, depth: int) -> list[Table]:
        for at, payoffs in enumerate(self._payoffs):
            if at == len(self._tables) or self._tables[at].depth < depth:
                self._tables[at : at + 1] = [Table(self.jumps, payoffs, max(depth, self._depth))]
        return self._tables
