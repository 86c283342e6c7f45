"""What any fitted model predicts, in the one form in which the models are compared."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...base.arrays import Floats
from ...models.over_time.posterior import HiddenRisk, signals_and_counts
from ...models.over_time.priors import Prior
from ...models.over_time.rates import CountStates, Rates
from ...models.over_time.signal import Signal
from .histories import Histories, Tally

_EDGE = 1e-12  # no fitted model calls anything impossible


@dataclass(frozen=True, eq=False)
class Chances:
    """What becomes of people in each state.

    Attributes:
        states: The numbering of the states.
        first_warning: The chance of a warning at step 1.
        failure: By state, the chance of failing.
        warning: By state, that of a warning at the next step, for those who stay.
        exit: By state, that of leaving out of danger, for those who do not fail. None for nobody.
    """

    states: CountStates
    first_warning: float
    failure: Floats
    warning: Floats
    exit: Floats | None = None

    @classmethod
    def of_prior(cls, prior: Prior, signal: Signal, states: CountStates) -> Chances:
        """The paper's model with the prior at step 1, from the posterior that the solvers read."""
        posterior = HiddenRisk(prior, signal, 1).posterior(*signals_and_counts(states.steps))
        same = states.step * (states.step + 1) // 2 - 1 + states.count  # the state (t, k)
        warning = posterior.move[1] / np.maximum(posterior.move.sum(axis=0), _EDGE)
        first = float(clipped(posterior.start)[1])
        return cls(states, first, clipped(posterior.risk)[same], clipped(warning)[same])

    def log_likelihoods(self, histories: Histories) -> Floats:
        """The log of each history's chance, given where it exited or was lost from view."""
        alive = np.log1p(-self.failure)
        quiet, warned = alive + np.log1p(-self.warning), alive + np.log(self.warning)
        first = np.log([1 - self.first_warning, self.first_warning])
        by_event = np.concatenate([np.log(self.failure), alive, alive, quiet, warned, first])
        return np.asarray(histories.events @ by_event)

    def by_step(self, tally: Tally) -> Floats:
        """Each step's failure and signal rates, as expected of the people who were there."""
        failures, warnings = tally.present * self.failure, tally.followed * self.warning
        return tally.rates_by_step(failures, tally.first.sum() * self.first_warning, warnings)

    def failing_by(self, last_step: int) -> Floats:
        """By state, the chance of failing at that step or a later one, up to `last_step`."""
        states, chance = self.states, np.zeros(CountStates(self.states.steps + 1).size)
        staying = (1 - self.failure) * (1 if self.exit is None else 1 - self.exit)
        for layer in map(states.layer, range(last_step, 0, -1)):
            quiet, warning = states.after_quiet[layer], self.warning[layer]
            later = (1 - warning) * chance[quiet] + warning * chance[quiet + 1]
            chance[layer] = self.failure[layer] + staying[layer] * later
        return chance[: states.size]

    def followed_by(self, longer: Chances) -> Chances:
        """These chances as far as they go, and then the others, with no more exits."""
        rest = slice(self.states.size, None)
        failure = np.r_[self.failure, longer.failure[rest]]
        warning = np.r_[self.warning, longer.warning[rest]]
        exit = None if self.exit is None else np.pad(self.exit, (0, len(longer.failure[rest])))
        return Chances(longer.states, self.first_warning, failure, warning, exit)

    def as_rates(self) -> Rates:
        """The model as a problem takes it."""
        steps = [
            self.states.index(step, np.arange(step + 1)[:, None], np.array([0, 1]))
            for step in range(1, self.states.steps + 1)
        ]
        for states in steps:
            states[0, 1] = states[0, 0]  # k = 0 after a warning cannot occur, and has no state
        given = [by for by in (self.failure, self.warning, self.exit) if by is not None]
        tables = ([by[states].tolist() for states in steps] for by in given)
        return Rates(self.first_warning, *tables)


def clipped(chances: Floats) -> Floats:
    """Chances kept off 0 and 1."""
    return np.clip(chances, _EDGE, 1 - _EDGE)
