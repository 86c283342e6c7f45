"""Bounds on all the sets of dates that begin with the same few.

At any prices, treating one person pays a reward, and the rows can be forgotten. Let each person
also choose their own dates, one at a time, and be seen only then. With r dates, the first at t,

    V₁(t, s) = max(reward, 0),    Vᵣ(t, s) = max(reward, max over u > t of E[Vᵣ₋₁(u, ·) | s at t]).

Nobody can do better on dates that all must share. So V at the last of a node's dates, swept back
through its earlier ones, bounds every set in the node.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ....base.arrays import Flags, Floats
from .jumps import Dates, Jumps
from .rows import DateRows, Multipliers, Payoffs

_IMPOSSIBLE = -1e200  # as good as −inf, but 0 times it is 0
_CLEARLY_BROKEN = 1e-8  # of the objective's unit: what a proof of infeasibility must show
_MOST_KEPT = 1_000_000  # about how many numbers a table keeps; it works out the rest on demand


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


class ValueTable:
    """Vᵣ at one set of prices, for each r up to `depth`. It calls `each_step` as it is built."""

    def __init__(
        self, jumps: Jumps, payoffs: Payoffs, depth: int, each_step: Callable[[], None]
    ) -> None:
        self._jumps, self.depth = jumps, depth
        self._values: dict[int, Floats] = {}  # by step: a table of states by r − 1
        self._ahead: dict[int, Floats] = {}  # by step: states by r − 1 by next date
        lattice = jumps.lattice
        ahead = np.zeros((jumps.width(lattice.horizon), depth, 0))
        for step in reversed(lattice.open_steps):
            each_step()
            values = np.zeros(ahead.shape[:2])
            values[-1, 1:] = _IMPOSSIBLE  # the calendar must find a step for each of its dates
            if ahead.size:
                values[:, 1:] = ahead[:, :-1].max(axis=2)
            np.maximum(values[:-1], payoffs.treating[lattice.layer(step), None], out=values[:-1])
            values[-1] += payoffs.opening[step - 1]
            self._values[step] = values
            ahead = jumps.expected(step - 1, step, np.concatenate([values[..., None], ahead], 2))
            if step % (ahead.size * lattice.horizon // _MOST_KEPT + 1) == 0:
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


class NodeBounds:
    """The lowest bound on a node that any of a pool of multipliers gives."""

    def __init__(self, rows: DateRows, jumps: Jumps) -> None:
        self.rows, self.jumps = rows, jumps
        self.pool: list[Multipliers] = []
        self._payoffs: list[Payoffs] = []
        self._tables: list[ValueTable] = []
        self._depth = 0
        self._pool_priced: _Priced | None = None

    def add(self, multipliers: Multipliers) -> None:
        """Put more multipliers in the pool."""
        self._payoffs.append(self.rows.payoffs(multipliers))
        self.pool.append(multipliers)
        self._pool_priced = None

    def plan_for(self, count: int) -> None:
        """Expect nodes with up to this many dates, so that tables are seldom built again."""
        self._depth = count

    def of_counts(self) -> Floats:
        """A quick bound for each number of dates from 0, with treatment allowed at every step."""
        jumps, counts, pool = self.jumps, self.rows.counts, self._priced
        if len(counts) == 1 and counts[0]:  # there is no choice to make, so the sweep is saved
            return np.full(counts[0] + 1, np.inf)
        no_fees = np.zeros(pool.opening.shape)
        treating = self._sweep_back(tuple(jumps.lattice.open_steps), pool.treating, no_fees)[:, 0]
        best_first = -np.sort(-pool.opening[jumps.origin :], axis=0)
        totals = np.vstack([np.zeros(len(self.pool)), treating + best_first.cumsum(axis=0)])
        return np.asarray(pool.bounds(totals.T).min(axis=0))

    def of_children(
        self, node: Node, each_step: Callable[[], None] = lambda: None
    ) -> dict[int, float]:
        """A bound for each next date that leaves enough steps for the rest.

        `each_step` is called often during any long work, and may stop it by raising.
        """
        last, pool = node.dates[-1] if node.dates else self.jumps.origin, self._priced
        dates = range(last + 1, self.jumps.lattice.horizon - node.remaining + 2)
        tables = self._tables_of_depth(node.remaining, each_step)
        ahead = [table.ahead(last, node.remaining)[:, : len(dates)] for table in tables]
        totals = self._sweep_back(node.dates, pool.treating, pool.opening, np.stack(ahead, 1))
        return dict(zip(dates, pool.bounds(totals).min(axis=0).tolist(), strict=True))

    def of_set(self, dates: Dates, multipliers: Multipliers | None = None) -> float:
        """The bound on exactly these dates, at the pool's multipliers or else at these alone."""
        priced = self._priced if multipliers is None else self._side_by_side([multipliers])
        return float(priced.bounds(self._sweep_back(dates, priced.treating, priced.opening)).min())

    def of_choices(
        self, is_open: Flags, is_closed: Flags, multipliers: Sequence[Multipliers]
    ) -> Floats:
        """The bound on each of several nodes that open some steps and close others.

        The flags are tables of steps by nodes, and each node has its own multipliers.
        """
        lattice, priced = self.jumps.lattice, self._side_by_side(multipliers)
        treating = np.where(is_closed[lattice.step - 1], 0.0, priced.treating)
        opening = np.where(is_open, priced.opening, np.maximum(priced.opening, 0) * ~is_closed)
        return priced.bounds(self._sweep_back(tuple(lattice.open_steps), treating, opening))[:, 0]

    @property
    def _priced(self) -> "_Priced":
        if self._pool_priced is None:
            self._pool_priced = _Priced(self._payoffs, self.pool, self.rows.problem.program.unit)
        return self._pool_priced

    def _side_by_side(self, multipliers: Sequence[Multipliers]) -> "_Priced":
        payoffs = [self.rows.payoffs(own) for own in multipliers]
        return _Priced(payoffs, multipliers, self.rows.problem.program.unit)

    def _sweep_back(
        self, dates: Dates, treating: Floats, opening: Floats, waiting: Floats | None = None
    ) -> Floats:
        """The best totals on these dates, as a table of multipliers by cases.

        `waiting` is the value of waiting at the last date, by state, multipliers and case. By
        default there is one case, in which it is 0.
        """
        jumps, steps = self.jumps, (self.jumps.origin, *dates)
        values = waiting
        if values is None:
            values = np.zeros((jumps.width(steps[-1]), treating.shape[1], 1))
        for earlier, date in reversed(list(pairwise(steps))):
            np.maximum(values[:-1], treating[jumps.lattice.layer(date), :, None], out=values[:-1])
            values[-1] += opening[date - 1, :, None]
            values = jumps.expected(earlier, date, values)
        return np.asarray(values[0])

    def _tables_of_depth(self, depth: int, each_step: Callable[[], None]) -> list[ValueTable]:
        planned = max(depth, min(self._depth, 2 * depth + 4))
        for at, payoffs in enumerate(self._payoffs):
            if at == len(self._tables) or self._tables[at].depth < depth:
                self._tables[at : at + 1] = [ValueTable(self.jumps, payoffs, planned, each_step)]
        return self._tables


class _Priced:
    """The payoffs at several multipliers, with a column for each."""

    def __init__(
        self, payoffs: Sequence[Payoffs], multipliers: Sequence[Multipliers], unit: float
    ) -> None:
        self.treating = np.column_stack([own.treating for own in payoffs])
        self.opening = np.column_stack([own.opening for own in payoffs])
        self._constants = np.array([[own.constant] for own in payoffs])
        self._disproofs = [at for at, own in enumerate(multipliers) if own.of_infeasibility]
        self._unit = unit

    def bounds(self, totals: Floats) -> Floats:
        """The bounds that go with totals by multipliers and case: −inf where it is infeasible."""
        bounds: Floats = totals + self._constants
        bounds[~np.isfinite(bounds)] = np.inf  # prices that overflow prove nothing
        if self._disproofs:
            is_broken = bounds[self._disproofs] < -_CLEARLY_BROKEN * self._unit
            bounds[self._disproofs] = np.where(is_broken, -np.inf, np.inf)
        return bounds
