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
        layers, successors = grid.slices
        chances = [list(map(row.__getitem__, layers)) for row in move]
        later = [list(map(self._padded.__getitem__, branch)) for branch in successors]
        moves = [zip(*branch, strict=True) for branch in zip(chances, later, strict=True)]
        here = (map(array.__getitem__, layers) for array in (self.value, self.waiting))
        self._layers = list(zip(*here, moves[0], zip(*moves[1:], strict=True), strict=True))[::-1]

    def __call__(self, reward: NDArray[Any], combine: np.ufunc = np.maximum) -> NDArray[Any]:
        """Every state's value. The next call overwrites it."""
        self.value[:] = reward
        multiply = np.multiply
        for value, waiting, (chance, later), others in self._layers:
            multiply(chance, later, waiting)
            for chance, later in others:
                waiting += chance * later
            combine(value, waiting, out=value)
        return self.value


def forward(
    grid: Grid,
    move: Floats,
    first_step: int,
    arrivals: Floats,
    left: Callable[[int, Floats], Floats] | None = None,
) -> Floats:
    """Who is present in each state. `left(step, present)` says who goes on, if not everyone."""
    present = np.zeros(grid.starts[-1])
    present[grid.layer(first_step)] = arrivals
    layers, successors = grid.slices
    branches = list(zip(move, successors, strict=True))
    for place in range(first_step - 1, grid.horizon):
        layer = layers[place]
        staying = present[layer] if left is None else left(place + 1, present[layer])
        for chance, reached in branches:
            later = present[reached[place]]
            later += chance[layer] * staying
    return present[: grid.size]
