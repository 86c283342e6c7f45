"""How the states of a lattice are numbered."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...models.arrays import Floats, Ints, frozen


@dataclass(frozen=True)
class Grid:
    """States run step by step; within a step, by position; within a position, by group.

    The position is the count k of warnings so far or, with `memory` of the latest signal, 2k less
    that signal. Either way a person moves up by 0 to `branches` − 1 positions at each step, so a
    pass over the lattice is a few shifted slices for each step.
    """

    horizon: int
    groups: int = 1
    memory: bool = False

    @property
    def branches(self) -> int:
        """How many positions can follow one."""
        return 3 if self.memory else 2

    @cached_property
    def starts(self) -> list[int]:
        """`starts[t − 1]` is step t's first state. One step past the horizon is counted too."""
        widths = ((self.branches - 1) * np.arange(1, self.horizon + 2) + 1) * self.groups
        return [0, *widths.cumsum().tolist()]

    @property
    def size(self) -> int:
        """The number of states."""
        return self.starts[self.horizon]

    def layer(self, step: int) -> slice:
        """The states of one step."""
        return slice(self.starts[step - 1], self.starts[step])

    @cached_property
    def slices(self) -> tuple[list[slice], list[list[slice]]]:
        """Every step's states and, for each branch, where they lead, in the same order."""
        firsts, ends = np.array(self.starts[:-2]), np.array(self.starts[1:-1])

        def shifted(by: Any) -> list[slice]:
            return list(map(slice, (firsts + by).tolist(), (ends + by).tolist()))

        return shifted(0), [shifted(ends - firsts + b * self.groups) for b in range(self.branches)]

    def index(self, step: ArrayLike, count: ArrayLike, latest: Any = 0, group: Any = 0) -> Ints:
        """The state with this step, count, latest signal and group number."""
        position = 2 * np.asarray(count) - latest if self.memory else np.asarray(count)
        return np.asarray(
            np.take(self.starts, np.subtract(step, 1)) + position * self.groups + group
        )

    @cached_property
    def step(self) -> Ints:
        """Each state's step, from 1."""
        return frozen(np.arange(1, self.horizon + 1).repeat(np.diff(self.starts[:-1])))

    @cached_property
    def group(self) -> Ints:
        """Each state's group number."""
        return frozen(np.tile(np.arange(self.groups), self.size // self.groups))

    @cached_property
    def cell(self) -> Ints:
        """Each state's place in a flattened table of steps by groups."""
        return frozen((self.step - 1) * self.groups + self.group)

    @cached_property
    def count(self) -> Ints:
        """Each state's number of warnings, k."""
        return frozen((self._position + 1) // 2 if self.memory else self._position)

    @cached_property
    def latest(self) -> Ints:
        """Each state's latest signal, or 0 where the grid does not remember it."""
        return frozen(self._position % 2 * self.memory)

    def spread(self, by_cell: Floats) -> Floats:
        """Give each state the entry of its step and group."""
        widths = np.diff(self.starts[:-1]) // self.groups
        return by_cell.reshape(self.horizon, -1).repeat(widths, axis=0).ravel()

    def by_rank(self, step: int) -> Ints:
        """One step's states as a table of ranks by groups, the first to be treated on top."""
        states = np.arange(self.starts[step - 1], self.starts[step]).reshape(-1, self.groups)
        return states[np.argsort(-2 * self.count[states[:, 0]] - self.latest[states[:, 0]])]

    @cached_property
    def _position(self) -> Ints:
        within = np.arange(self.size) - np.repeat(self.starts[:-2], np.diff(self.starts[:-1]))
        return np.asarray(within // self.groups if self.groups > 1 else within)
