"""Every model fitted to one group, with its score on people that it was not fitted to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...models.arrays import Floats, Ints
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
    folds: list[Ints]

    @classmethod
    def of(cls, histories: Histories, random: np.random.Generator) -> Candidates:
        """Fit the paper's model with each family of priors."""
        tally = histories.tally(histories.people)
        priors: dict[str, PriorFit] = {}
        for name, family in FAMILIES.items():
            priors[name] = PriorFit.search(family, tally, priors.get("beta"))
        return cls(histories, priors, histories.folds(FOLDS, random))

    def held_out(self, model: str, paper_model: str = "") -> Floats:
        """Each person's log-likelihood, under the model as fitted without their fold.

        The rates are shrunk toward `paper_model`.
        """
        chances = self._fold_chances[paper_model if model == RATES else model]
        if model == RATES:
            pairs = zip(self._training, chances, strict=True)
            chances = [RatesFit.of(tally, paper).chances for tally, paper in pairs]
        scores = (fitted.log_likelihoods(self.histories) for fitted in chances)
        return np.concatenate(list(map(np.repeat, scores, self.folds)))

    @cached_property
    def _training(self) -> list[Tally]:
        return [self.histories.tally(self.histories.people - fold) for fold in self.folds]

    @cached_property
    def _fold_chances(self) -> dict[str, list[Chances]]:
        return {
            name: [whole.refit(tally).chances(tally.grid) for tally in self._training]
            for name, whole in self.priors.items()
        }


@dataclass(frozen=True)
class Score:
    """A model's held-out log-likelihood, how far behind the best it is, and that gap's error."""

    held_out: float
    behind: float
    standard_error: float


def compare(by_person: Mapping[str, Floats]) -> dict[str, Score]:
    """Every model is scored on the same people, so the error is that of a paired difference."""
    best = max(by_person.values(), key=np.sum)
    return {
        name: Score(
            float(own.sum()), float(np.sum(best - own)), float(np.std(best - own) * len(own) ** 0.5)
        )
        for name, own in by_person.items()
    }


def choose(by_person: Mapping[str, Floats]) -> str:
    """The first model, so the simplest, that is within one standard error of the best."""
    scores = compare(by_person).items()
    return next(name for name, score in scores if score.behind <= max(score.standard_error, _TIE))
