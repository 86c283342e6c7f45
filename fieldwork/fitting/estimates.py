"""One group's fitted models, and the bootstrap's intervals for the chosen one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...base.arrays import Floats
from .candidates import RATES
from .chances import Chances
from .count_states import CountStates
from .histories import Tally
from .likelihood import PriorFit
from .shrinking import RatesFit

LEVEL = 0.95


@dataclass(frozen=True, eq=False)
class GroupFit:
    """The models of warnings for one group.

    Attributes:
        name: The group's name.
        tally: The counts that they were fitted to.
        priors: The paper's model, fitted with each family of priors.
        model: The chosen model.
        paper_model: The best of `priors`, toward which the rates are shrunk.
        intervals: For each of `parameters`, its 95% interval.
        rate_intervals: The low and the high end of `expected(model)`.
    """

    name: str
    tally: Tally
    priors: Mapping[str, PriorFit]
    model: str
    paper_model: str
    intervals: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    rate_intervals: Floats | None = None

    @cached_property
    def rates(self) -> RatesFit:
        """The latest-signal model."""
        return RatesFit.of(self.tally, self.chances(self.paper_model))

    @property
    def parameters(self) -> dict[str, float]:
        """The chosen model's figures. For rates, those of the paper's model come first."""
        own = self.rates.parameters if self.model == RATES else {}
        return self.priors[self._family].parameters() | own

    @property
    def observed(self) -> Floats:
        """The failure rate and the signal rate at each step."""
        return self.tally.rates_by_step(self.tally.failed, self.tally.first[1], self.tally.warned)

    def expected(self, model: str) -> Floats:
        """What a model expects of `observed`, given the histories before each step."""
        return self.chances(model).by_step(self.tally)

    def chances(self, model: str) -> Chances:
        """What a model predicts in each state of the observed steps."""
        if model == RATES:
            return self.rates.chances
        return self.priors[model].chances(self.tally.states)

    def population(self, model: str, horizon: int) -> dict[str, Any]:
        """The fields that describe the people. Past the last step seen, rates follow the prior."""
        if model != RATES:
            return {"prior": self.priors[model].prior, "signal": self.priors[model].signal}
        chances = self.rates.chances
        if horizon - 1 > chances.states.steps:
            longer = self.priors[self.paper_model].chances(CountStates(horizon - 1))
            chances = chances.followed_by(longer)
        return {"rates": chances.as_rates()}

    def bootstrapped(self, resamples: Iterable[Tally]) -> GroupFit:
        """With percentile intervals, from refitting the chosen model to each resample."""
        figures, curves = [], []
        for tally in resamples:
            refitted = {self._family: self.priors[self._family].refit(tally)}
            again = replace(self, tally=tally, priors=refitted)
            figures.append(list(again.parameters.values()))
            curves.append(again.chances(self.model).by_step(self.tally))
        if not figures:
            return self
        pairs = map(tuple, _interval(figures).T.tolist())
        intervals = dict(zip(self.parameters, pairs, strict=True))
        return replace(self, intervals=intervals, rate_intervals=_interval(curves))

    @property
    def _family(self) -> str:
        return self.paper_model if self.model == RATES else self.model


def _interval(draws: ArrayLike) -> Floats:
    """The ends at ranks (n + 1)q, since NumPy's usual ranks give too narrow an interval."""
    ends = [(1 - LEVEL) / 2, (1 + LEVEL) / 2]
    return np.quantile(np.asarray(draws, float), ends, axis=0, method="weibull")
