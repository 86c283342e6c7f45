"""Every model fitted to one group, with its score on people that it was not fitted to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...base.arrays import Floats, Ints
from .chances import Chances
from .families import FAMILIES
from .histories import Histories, Tally
from .likelihood import PriorFit
from .shrinking import RatesFit

FOLDS = 5
RATES = "rates"
_TIE = 1.0  # a gap in log-likelihood that is no evidence, however small its standard error


@dataclass(frozen=True, eq=False)
class Candidates:
    """Each family's fit to a whole group, and the folds that are held out in turn."""

    histories: Histories
    priors: Mapping[str, PriorFit]
    fold: Ints  # of each of the histories' members

    @classmethod
    def of(cls, histories: Histories, random: np.random.Generator) -> Candidates:
        """Fit the paper's model with each family of priors, and deal the people into folds."""
        tally = histories.tally(histories.people)
        priors: dict[str, PriorFit] = {}
        for name, family in FAMILIES.items():
            priors[name] = PriorFit.search(family, tally, priors.get("beta"))
        return cls(histories, priors, random.permutation(len(histories.members)) % FOLDS)

    def chances(self, model: str, paper_model: str = "") -> list[Chances]:
        """By fold, a model as fitted without it. The rates are shrunk toward `paper_model`."""
        if model != RATES:
            return self._prior_chances[model]
        pairs = zip(self._training, self._prior_chances[paper_model], strict=True)
        return [RatesFit.of(tally, paper).chances for tally, paper in pairs]

    def held_out(self, model: str, paper_model: str = "") -> Floats:
        """Each person's log-likelihood, under the model as fitted without their fold."""
        pairs = zip(self.chances(model, paper_model), self._left_out, strict=True)
        by_fold = [
            fitted.log_likelihoods(self.histories).repeat(people) for fitted, people in pairs
        ]
        return np.concatenate(by_fold)

    @cached_property
    def _left_out(self) -> list[Ints]:
        return [self.histories.count(self.fold == fold) for fold in range(FOLDS)]

    @cached_property
    def _training(self) -> list[Tally]:
        return [self.histories.tally(self.histories.people - fold) for fold in self._left_out]

    @cached_property
    def _prior_chances(self) -> dict[str, list[Chances]]:
        return {
            name: [whole.refit(tally).chances(tally.states) for tally in self._training]
            for name, whole in self.priors.items()
        }


@dataclass(frozen=True)
class HeldOutLikelihood:
    """A model's held-out log-likelihood, how far behind the best it is, and that gap's error."""

    held_out: float
    behind: float
    standard_error: float


def compare(by_person: Mapping[str, Floats]) -> dict[str, HeldOutLikelihood]:
    """Every model is scored on the same people, so the error is that of a paired difference."""
    best = max(by_person.values(), key=np.sum)
    return {
        name: HeldOutLikelihood(
            float(own.sum()), float(np.sum(best - own)), float(np.std(best - own) * len(own) ** 0.5)
        )
        for name, own in by_person.items()
    }


def choose(by_person: Mapping[str, Floats]) -> str:
    """The first model, so the simplest, that is within one standard error of the best."""
    scores = compare(by_person).items()
    return next(name for name, score in scores if score.behind <= max(score.standard_error, _TIE))
