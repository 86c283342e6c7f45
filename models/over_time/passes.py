"""The two passes over a lattice: people flow forward, and value flows back."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats
from .grid import Grid


class Backward:
    """value = combine(reward, expected value at the next step), for one reward after another.

    Values are for one person, so they never underflow as masses do. The slices are cut once,
    since at ordinary sizes cutting them costs as much as the arithmetic.
    """

    def __init__(self, grid: Grid, move: NDArray[Any]) -> None:
        self._padded = np.zeros(grid.starts[-1], move.dtype)
        self.value = self._padded[: grid.size]
        self.waiting = np.zeros_like(self.value)  # the expected value of passing this step by
        self._layers = []
        for step in range(grid.horizon, 0, -1):
            layer = grid.layer(step)
            first, *others = (
                (move[branch, layer], self._padded[grid.successors(step, branch)])
                for branch in range(grid.branches)
            )
            self._layers.append((self.value[layer], self.waiting[layer], first, others))

    def __call__(self, reward: NDArray[Any], combine: np.ufunc = np.maximum) -> NDArray[Any]:
        """Every state's value. The next call overwrites it."""
        self.value[:] = reward
        for value, waiting, (chance, later), others in self._layers:
            np.multiply(chance, later, out=waiting)
            for chance, later in others:
                waiting += chance * later
            combine(value, waiting, out=value)
        return self.value


def forward(
    grid: Grid,
    move: Floats,
    first_step: int,
    arrivals: Floats,
    left: Callable[[int, slice, Floats], Floats],
) -> Floats:
    """Who is present in each state, where `left(step, layer, present)` says who goes untreated."""
    present = np.zeros(grid.starts[-1])
    present[grid.layer(first_step)] = arrivals
    for step in range(first_step, grid.horizon + 1):
        layer = grid.layer(step)
        staying = left(step, layer, present[layer])
        for branch in range(grid.branches):
            present[grid.successors(step, branch)] += move[branch, layer] * staying
    return present[: grid.size]
