"""A panel reduced to counts, which are all that any of the models needs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...models.arrays import Floats, Ints
from ..fitting.grid import Grid
from ..panel import Panel


@dataclass(frozen=True, eq=False)
class Tally:
    """What became of the people in each state of a grid that remembers the latest signal.

    They `failed`, or were `lost` from view alive, or went on to be `quiet` or `warned`.
    """

    grid: Grid
    failed: Floats
    lost: Floats
    quiet: Floats
    warned: Floats

    @property
    def followed(self) -> Floats:
        """Those whose next signal was seen."""
        return self.quiet + self.warned

    @property
    def present(self) -> Floats:
        """Everyone in the state."""
        return self.failed + self.lost + self.followed

    @property
    def first_warnings(self) -> float:
        """The people who gave a warning at step 1."""
        return float(self.present[self.grid.index(1, 1, 1)])

    @property
    def people(self) -> float:
        """The people at step 1."""
        return float(self.present[self.grid.layer(1)].sum())

    def by_step(self, amounts: Floats) -> Floats:
        """Amounts by state, totalled for each step."""
        return np.add.reduceat(amounts, self.grid.starts[: self.grid.horizon])


@dataclass(frozen=True, eq=False)
class Histories:
    """The distinct histories of one group, and the `people` who had each.

    `events` is a sparse table of histories by the entries of a `Tally`. So a fold or a resample
    of whole people is only another vector of counts, whatever the number of rows.
    """

    grid: Grid
    events: Any
    warned_first: Floats
    people: Ints

    @classmethod
    def of(cls, panel: Panel, group: int) -> Histories:
        """In an order that depends on neither the ids nor the order of the rows."""
        from scipy.sparse import csr_array

        grid = Grid(panel.last_step, memory=True)
        rows = np.flatnonzero(panel.group[panel.person] == group)
        step, signal = panel.step[rows], panel.signal[rows]
        starts, last = np.flatnonzero(step == 1), np.roll(step == 1, -1)
        fate = np.where(last, ~panel.failed[rows], 2 + np.roll(signal, -1))  # in Tally's order
        event = fate * grid.size + grid.index(step, panel.count[rows], signal)
        # Equal histories have equal sums of random 64-bit keys, and others all but never do.
        keys = np.random.default_rng(0).integers(2**64, size=4 * grid.size, dtype=np.uint64)
        sums = np.add.reduceat(keys[event], starts)
        _, examples, people = np.unique(sums, return_index=True, return_counts=True)
        layout = np.ones(len(rows)), event, np.r_[starts, len(rows)]
        events = csr_array(layout, shape=(len(starts), 4 * grid.size))
        return cls(grid, events[examples], signal[starts[examples]].astype(float), people)

    def tally(self, people: Ints) -> Tally:
        """The counts if each history occurred this often."""
        return Tally(self.grid, *(people @ self.events).reshape(4, -1))

    def folds(self, count: int, random: np.random.Generator) -> list[Ints]:
        """The people, dealt at random into parts of nearly equal size."""
        dealt = random.permutation(np.arange(len(self.people)).repeat(self.people))
        return [np.bincount(dealt[at::count], minlength=len(self.people)) for at in range(count)]

    def resample(self, random: np.random.Generator) -> Ints:
        """As many people again, drawn with replacement."""
        total = self.people.sum()
        return random.multinomial(total, self.people / total)
