"""A model given by its rates rather than by a prior, whose state remembers the latest signal."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .. import fields
from ..errors import InputError
from .chain import Chain
from .grid import Grid

ByState = Sequence[Sequence[Sequence[float]]]


@dataclass(frozen=True)
class Rates:
    """`failure[t − 1][k][latest]` is the chance of failing after step t, from that state.

    `warning`, indexed alike, is the chance of a warning at the next step for those who are still
    there, and `first_warning` is that chance at step 1. Both tables cover the steps before the
    horizon. The entries of states that cannot occur, such as k = 0 after a warning, are not used.
    """

    first_warning: float
    failure: ByState
    warning: ByState

    def __post_init__(self) -> None:
        fields.settle(
            self,
            first_warning=fields.share("first_warning", self.first_warning),
            failure=_checked("failure", self.failure),
            warning=_checked("warning", self.warning),
        )
        if len(self.failure) != len(self.warning):
            raise InputError("failure and warning must cover the same steps.")

    def chain(self, horizon: int) -> Chain:
        """The moves on a grid with memory."""
        if horizon > len(self.failure) + 1:
            raise InputError(
                f"these rates reach a horizon of {len(self.failure) + 1}, not {horizon}."
            )
        grid = Grid(horizon, memory=True)
        risk, warning = np.zeros((2, grid.size))
        for step, (failing, warned) in enumerate(
            zip(self.failure[:horizon], self.warning, strict=False), 1
        ):
            layer = grid.layer(step)
            states = grid.count[layer], grid.latest[layer]
            risk[layer], warning[layer] = np.array(failing)[states], np.array(warned)[states]
        move, states_, latest = np.zeros((3, grid.size)), np.arange(grid.size), grid.latest
        move[latest, states_] = (1 - risk) * (1 - warning)
        move[latest + 1, states_] = (1 - risk) * warning
        arrivals = np.array([1 - self.first_warning, self.first_warning, 0])
        return Chain.of_prevention(grid, arrivals, move, risk)


def _checked(field: str, table: object) -> ByState:
    steps = []
    for step, counts in enumerate(fields.items(field, table), 1):
        where = f"{field} at step {step}"
        pairs = tuple(
            fields.numbers(where, pair, least=0, most=1) for pair in fields.items(where, counts)
        )
        if len(pairs) != step + 1 or any(len(pair) != 2 for pair in pairs):
            raise InputError(f"{where} must hold {step + 1} pairs, one for each count from 0.")
        steps.append(pairs)
    return tuple(steps)
