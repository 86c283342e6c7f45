"""A model given by its rates rather than by a prior, whose state remembers the latest signal."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ...base import fields
from ...base.errors import InputError
from .population import Population
from .states import States, chance_of_failing
from .utilities import Utility

ByState = Sequence[Sequence[Sequence[float]]]


@dataclass(frozen=True)
class Rates:
    """A chain whose state is the count of warnings so far and the latest signal.

    Both tables cover the steps before the horizon. The entries of states that cannot occur, such
    as k = 0 after a warning, are not used.

    Args:
        first_warning: The chance of a warning at a person's first step.
        failure: `failure[t − 1][k][latest]` is the chance of failing after step t, from that state.
        warning: Indexed alike, the chance of a warning at the next step for those who survive.
    """

    first_warning: float
    failure: ByState
    warning: ByState

    def __post_init__(self) -> None:
        fields.store(
            self,
            first_warning=fields.share("first_warning", self.first_warning),
            failure=_checked("failure", self.failure),
            warning=_checked("warning", self.warning),
        )
        if len(self.failure) != len(self.warning):
            raise InputError("failure and warning must cover the same steps.")


@dataclass(frozen=True)
class RatesPopulation(Population):
    """The chain that `Rates` describe. Someone who enters late has had no warnings before."""

    rates: Rates

    def count_states(self, horizon: int, entry_steps: Sequence[int]) -> tuple[int, int]:
        if horizon > len(self.rates.failure) + 1:
            raise InputError(
                f"these rates reach a horizon of {len(self.rates.failure) + 1}, not {horizon}."
            )
        return horizon * (horizon + 2), 2 * (horizon**2 - 1)

    def states(self, horizon: int, entry_steps: Sequence[int], utility: Utility) -> States:
        """Step t has 2t + 1 states, at the place 2k − latest."""
        widths = 2 * np.arange(1, horizon + 1) + 1
        step = np.arange(1, horizon + 1).repeat(widths)
        firsts = np.r_[0, widths.cumsum()]
        place = np.arange(len(step)) - firsts[step - 1]
        count, latest = (place + 1) // 2, place % 2

        risk, warning = np.zeros((2, len(step)))
        for at, tables in enumerate(
            zip(self.rates.failure[:horizon], self.rates.warning, strict=False)
        ):
            layer = slice(firsts[at], firsts[at + 1])
            risk[layer], warning[layer] = np.array(tables)[:, count[layer], latest[layer]]
        moving = np.flatnonzero(step < horizon)
        quiet = firsts[step[moving]] + 2 * count[moving]
        chances = (1 - risk[moving]) * np.array([1 - warning[moving], warning[moving]])
        ends = np.tile(moving, 2), np.r_[quiet, quiet + 1]
        transition = csr_array((chances.ravel(), ends), (len(step),) * 2)
        return States(
            step=step,
            transition=transition,
            risk=risk,
            start=np.select(
                [place == 0, place == 1], [1 - self.rates.first_warning, self.rates.first_warning]
            ),
            utility=chance_of_failing(step, transition, risk),
            rank=np.maximum(2 * count + latest - 1, 0),
            labels={"count": count, "latest": latest},
        )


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
