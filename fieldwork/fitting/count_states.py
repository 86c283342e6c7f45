"""A numbering of the states that the models of warnings are fitted on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ...base.arrays import Floats, Ints, frozen


@dataclass(frozen=True)
class CountStates:
    """A state is a step t, a count k of warnings so far, and the latest signal.

    Step t has 2t + 1 states, at the positions 2k less the latest signal, from t² − 1 on. The last
    of them, with t warnings and a quiet latest step, cannot occur.
    """

    steps: int

    @property
    def size(self) -> int:
        """The number of states."""
        return (self.steps + 1) ** 2 - 1

    def index(self, step: ArrayLike, count: ArrayLike, latest: ArrayLike) -> Ints:
        """The state with this step, count and latest signal."""
        return np.asarray(np.square(step) - 1 + 2 * np.asarray(count) - latest)

    @cached_property
    def step(self) -> Ints:
        """Each state's step, from 1."""
        steps = np.arange(1, self.steps + 1)
        return frozen(steps.repeat(2 * steps + 1))

    @cached_property
    def count(self) -> Ints:
        """Each state's number of warnings."""
        return frozen((self._position + 1) // 2)

    @cached_property
    def latest(self) -> Ints:
        """Each state's latest signal."""
        return frozen(self._position % 2)

    def by_step(self, amounts: Floats) -> Floats:
        """Amounts by state, totalled for each step."""
        return np.add.reduceat(amounts, np.arange(1, self.steps + 1) ** 2 - 1)

    @cached_property
    def _position(self) -> Ints:
        return np.asarray(np.arange(self.size) - (self.step**2 - 1))
