"""What any fitted model predicts, in the one form in which the models are compared."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...models.arrays import Floats
from ...models.over_time.posterior import HiddenRisk, signals_and_counts
from ...models.over_time.priors import Prior
from ...models.over_time.rates import Rates
from ...models.over_time.signal import Signal
from ..fitting.grid import Grid
from .histories import Histories, Tally

_EDGE = 1e-12  # no fitted model calls anything impossible


@dataclass(frozen=True, eq=False)
class Chances:
    """The chance of a warning at step 1 and, by state, of failing and else of a next warning."""

    grid: Grid
    first_warning: float
    failure: Floats
    warning: Floats

    @classmethod
    def of_prior(cls, prior: Prior, signal: Signal, grid: Grid) -> Chances:
        """The paper's model with the prior at step 1, from the chain that the solvers read."""
        chain = HiddenRisk(prior, signal, 1).posterior(*signals_and_counts(grid.horizon))
        state = Grid(grid.horizon).index(grid.step, grid.count)
        warning = chain.move[1] / np.maximum(chain.move.sum(axis=0), _EDGE)
        first = float(inside(chain.start)[1])
        return cls(grid, first, inside(chain.risk)[state], inside(warning)[state])

    def log_likelihoods(self, histories: Histories) -> Floats:
        """The log of each history's chance, given where it was lost from view."""
        alive = np.log1p(-self.failure)
        quiet, warned = alive + np.log1p(-self.warning), alive + np.log(self.warning)
        first = np.where(histories.warned_first, self.first_warning, 1 - self.first_warning)
        later = histories.events @ np.concatenate([np.log(self.failure), alive, quiet, warned])
        return np.asarray(np.log(first) + later)

    def by_step(self, tally: Tally) -> Floats:
        """Each step's failure and signal rates, as expected of the people who were there."""
        warnings = tally.by_step(tally.followed * self.warning)[:-1]
        failures = tally.by_step(tally.present * self.failure)
        return per_person(tally, failures, np.r_[tally.people * self.first_warning, warnings])

    def followed_by(self, longer: Chances) -> Chances:
        """These chances as far as they go, and then the others."""
        rest = slice(self.grid.size, None)
        failure = np.r_[self.failure, longer.failure[rest]]
        warning = np.r_[self.warning, longer.warning[rest]]
        return Chances(longer.grid, self.first_warning, failure, warning)

    def as_rates(self) -> Rates:
        """The model as a problem takes it."""
        steps = [
            self.grid.index(step, np.arange(step + 1)[:, None], np.array([0, 1]))
            for step in range(1, self.grid.horizon + 1)
        ]
        for states in steps:
            states[0, 1] = states[0, 0]  # k = 0 after a warning cannot occur, and has no state
        tables = ([by[states].tolist() for states in steps] for by in (self.failure, self.warning))
        return Rates(self.first_warning, *tables)


def per_person(tally: Tally, *amounts: Floats) -> Floats:
    """Amounts by step, each over the people at that step. NaN where there was nobody."""
    present = tally.by_step(tally.present)
    return np.array(amounts) / np.where(present > 0, present, np.nan)


def inside(chances: Floats) -> Floats:
    """Chances kept off 0 and 1."""
    return np.clip(chances, _EDGE, 1 - _EDGE)
