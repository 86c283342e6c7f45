"""A model given by its rates rather than by a prior, whose state remembers the latest signal."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from ...base import fields
from ...base.arrays import Floats, Ints, frozen
from ...base.errors import InputError
from .population import Population
from .states import States, chance_of_failing
from .utilities import Utility

ByState = Sequence[Sequence[Sequence[float]]]


@dataclass(frozen=True)
class Rates:
    """A chain whose state is the count of warnings so far and the latest signal.

    The tables cover the steps before the horizon. The entries of states that cannot occur, such
    as k = 0 after a warning, are not used.

    Args:
        first_warning: The chance of a warning at a person's first step.
        failure: `failure[t − 1][k][latest]` is the chance of failing after step t, from that state.
        warning: Indexed alike, the chance of a warning at the next step for those who stay.
        exit: Indexed alike, the chance that someone who does not fail leaves out of danger before
            the next step. By default nobody does.
    """

    first_warning: float
    failure: ByState
    warning: ByState
    exit: ByState = ()

    def __post_init__(self) -> None:
        fields.store(
            self,
            first_warning=fields.share("first_warning", self.first_warning),
            failure=_checked("failure", self.failure),
            warning=_checked("warning", self.warning),
            exit=_checked("exit", self.exit),
        )
        if len(self.failure) != len(self.warning) or len(self.exit) not in (0, len(self.failure)):
            raise InputError("failure, warning and any exit must cover the same steps.")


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
        rates, states = self.rates, CountStates(horizon)
        step, count, latest = states.step, states.count, states.latest

        def by_state(table: ByState) -> Floats:
            chances = np.zeros(states.size)
            for at, pairs in enumerate(table[:horizon], 1):
                layer = states.layer(at)
                chances[layer] = np.array(pairs)[count[layer], latest[layer]]
            return chances

        risk, warning, exiting = map(by_state, (rates.failure, rates.warning, rates.exit))
        moving = np.flatnonzero(step < horizon)
        quiet, staying = states.after_quiet[moving], ((1 - risk) * (1 - exiting))[moving]
        chances = staying * np.array([1 - warning[moving], warning[moving]])
        ends = np.tile(moving, 2), np.r_[quiet, quiet + 1]
        transition = csr_array((chances.ravel(), ends), (states.size,) * 2)
        first_signal = np.where(latest, rates.first_warning, 1 - rates.first_warning)
        return States(
            step=step,
            transition=transition,
            risk=risk,
            start=first_signal * (count == latest),
            utility=chance_of_failing(step, transition, risk),
            rank=np.maximum(2 * count + latest - 1, 0),
            labels={"count": count, "latest": latest},
        )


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

    def layer(self, step: int) -> slice:
        """The states of one step."""
        return slice(step**2 - 1, (step + 1) ** 2 - 1)

    @cached_property
    def after_quiet(self) -> Ints:
        """Each state's successor after a quiet signal. That after a warning is the next one."""
        return frozen(self.index(self.step + 1, self.count, 0))

    def by_step(self, amounts: Floats) -> Floats:
        """Amounts by state, totalled for each step."""
        return np.add.reduceat(amounts, np.arange(1, self.steps + 1) ** 2 - 1)

    @cached_property
    def _position(self) -> Ints:
        return np.asarray(np.arange(self.size) - (self.step**2 - 1))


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
