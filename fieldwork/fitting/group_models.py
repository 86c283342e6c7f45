"""The models of warnings, fitted to one group: to all of it, without each fold, and resampled."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...base.arrays import Floats, Ints
from ...models.over_time.rates import CountStates
from .chances import Chances
from .families import FAMILIES
from .histories import Histories, Tally
from .likelihood import PriorFit
from .shrinking import RatesFit

RATES = "rates"
FOLDS = 5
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
    model: str = "beta"
    paper_model: str = "beta"
    intervals: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    rate_intervals: Floats | None = None

    @classmethod
    def of(cls, name: str, tally: Tally) -> GroupFit:
        """Fit the paper's model with each family of priors."""
        priors: dict[str, PriorFit] = {}
        for kind, family in FAMILIES.items():
            priors[kind] = PriorFit.search(family, tally, priors.get("beta"))
        return cls(name, tally, priors)

    def refitted(self, tally: Tally, families: Iterable[str]) -> GroupFit:
        """Some of the families, fitted again to similar counts."""
        priors = {kind: self.priors[kind].refit(tally) for kind in families}
        return replace(self, tally=tally, priors=priors)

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

    def bootstrapped(
        self, histories: Histories, count: int, random: np.random.Generator
    ) -> GroupFit:
        """With percentile intervals, from refitting the chosen model to resamples of people."""
        from tqdm import trange

        figures, curves = [], []
        for _ in trange(count, desc="bootstrap", delay=1, leave=False, disable=None):
            again = self.refitted(histories.tally(histories.resample(random)), [self._family])
            figures.append(list(again.parameters.values()))
            curves.append(again.chances(self.model).by_step(self.tally))
        if not count:
            return self
        pairs = map(tuple, _interval(figures).T.tolist())
        intervals = dict(zip(self.parameters, pairs, strict=True))
        return replace(self, intervals=intervals, rate_intervals=_interval(curves))

    @property
    def _family(self) -> str:
        return self.paper_model if self.model == RATES else self.model


class Folds:
    """A group's people dealt into folds, with each model as fitted without each fold.

    Attributes:
        histories: The group's histories.
        fold: By member of `histories`, their fold.
        chances: By model and fold, what it predicts. `add_rates` adds the last model.
    """

    def __init__(self, histories: Histories, whole: GroupFit, random: np.random.Generator) -> None:
        self.histories = histories
        self.fold: Ints = random.permutation(len(histories.members)) % FOLDS
        self._left_out = [histories.count(self.fold == fold) for fold in range(FOLDS)]
        self._training = [histories.tally(histories.people - own) for own in self._left_out]
        fits = [whole.refitted(tally, FAMILIES) for tally in self._training]
        self.chances = {model: [own.chances(model) for own in fits] for model in FAMILIES}

    def add_rates(self, paper_model: str) -> None:
        """Fit the rates too, shrunk toward this prior."""
        pairs = zip(self._training, self.chances[paper_model], strict=True)
        self.chances[RATES] = [RatesFit.of(tally, paper).chances for tally, paper in pairs]

    def log_likelihoods(self, model: str) -> Floats:
        """Each person's log-likelihood, under the model as fitted without their fold."""
        pairs = zip(self.chances[model], self._left_out, strict=True)
        return np.concatenate([own.log_likelihoods(self.histories).repeat(n) for own, n in pairs])


def _interval(draws: ArrayLike) -> Floats:
    """The ends at ranks (n + 1)q, since NumPy's usual ranks give too narrow an interval."""
    ends = [(1 - LEVEL) / 2, (1 + LEVEL) / 2]
    return np.quantile(np.asarray(draws, float), ends, axis=0, method="weibull")
