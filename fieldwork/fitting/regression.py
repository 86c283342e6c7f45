"""The risk score's weights: a ridge logistic regression of failure by the horizon.

For a censored person, the regression's own prediction stands for the outcome that was not seen, and
it is refitted. Each target also takes a part from the next step's prediction, to lower the noise. A
very large panel is fitted on a weighted sample of its rows, without that part.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from scipy.special import expit

from ...base.arrays import Flags, Floats, Ints
from ...models.over_time.scored import Term
from ..summaries import Summaries
from .covariates import Basis
from .outcomes import Outcomes

_PENALTIES = (3000, 1000, 300, 100, 30, 10, 3, 1)
_BLEND = 0.4  # see Outcomes.targets
_EARLY = 0.5  # rows weigh their step to minus this power, since most places go early
_REFITS = 2  # to the targets that the fit before predicts
_MOST_CELLS = 20_000_000  # rows times features; a larger panel's rows are sampled
_TREND_SCALE, _TIME_SCALE, _GROUP_SCALE = 0.4, 30.0, 10.0  # larger scales are shrunk less


@dataclass(frozen=True, eq=False)
class Regression:
    """A fitted score.

    Attributes:
        terms: Its parts.
        baseline: By group and steps left, from 1, the log-odds of an average person.
        trend_weight: By steps left, from 1, the weight of the terms' trends.
        penalty: The ridge penalty that predicted held-out people best.
        spread: By column, the standard deviation of what it adds to the log-odds.
        fold: By person, the fold in which they were held out.
        held_out: By row, the log-odds from the fit that left its person out.
    """

    terms: tuple[Term, ...]
    baseline: Floats
    trend_weight: Floats
    penalty: float
    spread: Mapping[str, float]
    fold: Ints
    held_out: Floats

    @classmethod
    def of(cls, bases: Sequence[Basis], outcomes: Outcomes, seed: int) -> Regression:
        """Choose the penalty by cross-validation over people, and fit with it."""
        panel, random = outcomes.panel, np.random.default_rng(seed)
        design = _Design(bases, outcomes, random)
        folds = 3 if design.sampled else 5
        fold = random.permutation(panel.individuals)[panel.individual] % folds
        row_fold = fold[panel.person]
        # One fit leaves out each fold, and the last leaves out nobody.
        training = [row_fold[design.rows] != left_out for left_out in range(folds + 1)]
        known = outcomes.known[design.rows]
        penalty, models = _best_penalty(design, known, training[: 1 if design.sampled else folds])
        models += design.fits(models[0], training[len(models) :], known, penalty)

        log_odds = design.predict(models)
        blend = 0.0 if design.sampled else _BLEND  # with many rows, the outcomes' noise is harmless
        for _ in range(_REFITS if blend or outcomes.censored.any() else 0):
            for model, rows, own in zip(models, training, log_odds, strict=True):
                design.fit(model, rows, outcomes.targets(expit(own), blend)[design.rows], penalty)
            log_odds = design.predict(models)
        terms, baseline = design.as_terms(models[-1])
        held_out = log_odds[row_fold, np.arange(len(row_fold))]
        spread = design.spread(models[-1])
        return cls(terms, baseline, design.trend_weight, penalty, spread, fold, held_out)


def logistic_model() -> Any:
    """An unfitted ridge logistic regression, which starts each fit from its last."""
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(solver="newton-cholesky", tol=1e-6, warm_start=True)


def fit_shares(
    model: Any, features: Floats, shares: Floats, weights: Floats, penalty: float = 1
) -> None:
    """Fit to targets from 0 to 1, each of which counts partly as a failure and partly not.

    Half a failure and half a survivor of average features keep the fit finite on any records.
    The penalty divides the weights, since scikit-learn's own parameter for it differs by release.
    """
    failing, surviving = np.flatnonzero(shares > 0), np.flatnonzero(shares < 1)
    stacked = np.zeros((len(failing) + len(surviving) + 2, features.shape[1]))
    features.take(np.r_[failing, surviving], axis=0, out=stacked[2:], mode="clip")
    failed = np.r_[0, 1, np.ones(len(failing)), np.zeros(len(surviving))]
    parts = (weights * shares)[failing], (weights * (1 - shares))[surviving]
    with warnings.catch_warnings():  # a line search that starts at the optimum cannot improve on it
        warnings.filterwarnings("ignore", "Line search of Newton solver")
        model.fit(stacked, failed, sample_weight=np.r_[0.5, 0.5, *parts] / penalty)


def _best_penalty(
    design: _Design, known: Floats, training: Sequence[Flags]
) -> tuple[float, list[Any]]:
    """Weaken the penalty until the held-out likelihood stops rising. Return it and its fits."""
    best_likelihood, best = -np.inf, (0.0, [logistic_model()])
    for penalty in _PENALTIES:
        models, log_likelihood = design.fits(best[1][0], training, known, penalty), 0.0
        for model, rows in zip(models, training, strict=True):
            log_odds = design.matrix @ model.coef_[0] + model.intercept_[0]
            by_row = design.weights * (known * log_odds - np.logaddexp(0, log_odds))
            log_likelihood += np.nansum(by_row[~rows])
        if log_likelihood <= best_likelihood:
            break
        best_likelihood, best = log_likelihood, (penalty, models)
    return best


class _Design:
    """The regression's rows and features.

    The columns are the bases' features, then their trends, then those of time and of groups.
    Features are centred, so that each fitted term is zero for an average person.
    """

    def __init__(
        self, bases: Sequence[Basis], outcomes: Outcomes, random: np.random.Generator
    ) -> None:
        panel = outcomes.panel
        self._bases, self._panel = bases, panel
        self._group, self._left = panel.group[panel.person], outcomes.steps_left - 1
        self._starts = np.cumsum([0, *(len(basis.shapes) for basis in bases)])
        self._trending = self._starts[:-1][[basis.has_trend for basis in bases]]
        groups, features = len(panel.groups), int(self._starts[-1])

        width = features + len(self._trending) + 2 + groups
        chance = _sampling_chances(outcomes, _MOST_CELLS // width)
        self.rows = np.flatnonzero(random.random(len(chance)) < chance)
        self.sampled = len(self.rows) < panel.untreated.sum()
        early = panel.step[self.rows] ** -_EARLY
        self.weights = early / chance[self.rows]
        self.weights /= self.weights.mean()

        left = np.arange(1, panel.last_step + 1)
        time = np.column_stack([np.log(left), left / panel.last_step])
        time -= np.average(time[self._left[self.rows]], axis=0, weights=self.weights)
        self.trend_weight = (_TREND_SCALE * time[:, 0]).round(6)
        self._time = _TIME_SCALE * time

        self.matrix = np.empty((len(self.rows), width))
        for column, values in enumerate(self._features(self.rows)):
            self.matrix[:, column] = values
        self._centres = self.weights @ self.matrix[:, :features] / self.weights.sum()
        self.matrix[:, :features] -= self._centres
        steps = self._left[self.rows]
        self.matrix[:, features:] = np.column_stack(
            [
                self.matrix[:, self._trending] * self.trend_weight[steps, None],
                self._time[steps],
                _GROUP_SCALE * (groups > 1) * np.eye(groups)[self._group[self.rows]],
            ]
        )

    def fit(self, model: Any, rows: Flags, targets: Floats, penalty: float) -> None:
        """Fit a model to some of the rows. Those with a target of NaN are left out."""
        fit_shares(model, self.matrix, np.where(rows, targets, np.nan), self.weights, penalty)

    def fits(
        self, start: Any, training: Sequence[Flags], targets: Floats, penalty: float
    ) -> list[Any]:
        """A fit to each set of rows. Each starts from the one before, which halves its work."""
        models = [start]
        for rows in training:
            models.append(deepcopy(models[-1]))
            self.fit(models[-1], rows, targets, penalty)
        return models[1:]

    def predict(self, models: Sequence[Any]) -> Floats:
        """By model, the log-odds at every row of the panel, a few features at a time."""
        parts = [self._split(model) for model in models]
        weights = np.array([own for own, _, _ in parts] + [trends for _, trends, _ in parts])
        sums = np.zeros((len(weights), len(self._left))) - (weights @ self._centres)[:, None]
        features = self._features(np.arange(len(self._left)))
        for start in range(0, weights.shape[1], 16):
            sums += weights[:, start : start + 16] @ np.array(list(islice(features, 16)))
        level, trend = np.split(sums, 2)
        baseline = np.array([table[self._group, self._left] for _, _, table in parts])
        return np.asarray(baseline + level + self.trend_weight[self._left] * trend)

    def as_terms(self, model: Any) -> tuple[tuple[Term, ...], Floats]:
        """A model as terms, and its baseline by group and steps left."""
        weights, trends, baseline = self._split(model)
        terms = tuple(
            basis.fitted(weights[start:end], self._centres[start:end], trends[start])
            for basis, start, end in zip(self._bases, self._starts, self._starts[1:], strict=False)
        )
        return terms, baseline.round(6)

    def spread(self, model: Any) -> dict[str, float]:
        """By column, the standard deviation of what it adds at an average number of steps left."""
        added: dict[str, Floats] = {}
        for basis, start, end in zip(self._bases, self._starts, self._starts[1:], strict=False):
            own = self.matrix[:, start:end] @ model.coef_[0, start:end]
            added[basis.term.column] = added.get(basis.term.column, 0) + own
        shares = self.weights / self.weights.sum()
        return {column: float(np.sqrt(shares @ own**2)) for column, own in added.items()}

    def _split(self, model: Any) -> tuple[Floats, Floats, Floats]:
        """By feature, a model's weights and trends; and its baseline by group and steps left."""
        sizes = np.cumsum([self._starts[-1], len(self._trending), 2])
        weights, trending, time, groups = np.split(model.coef_[0], sizes)
        trends = np.zeros(len(weights))
        trends[self._trending] = trending
        baseline = model.intercept_[0] + self._time @ time + _GROUP_SCALE * groups[:, None]
        return weights, trends, baseline

    def _features(self, rows: Ints) -> Iterator[Floats]:
        summaries = Summaries(self._panel, rows).of(basis.term for basis in self._bases)
        for basis, values in zip(self._bases, summaries, strict=True):
            yield from basis.features(values)


def _sampling_chances(outcomes: Outcomes, most: int) -> Floats:
    """By row, its chance of being among at most about `most` rows that are fitted.

    Failures are rarer and say more, so up to half of the sample goes to those who failed.
    """
    usable = outcomes.panel.untreated
    failing = usable & (outcomes.known == 1)
    others = usable & ~failing
    for_failing = min(failing.sum(), max(most / 2, most - others.sum()))
    for_others = min(others.sum(), most - for_failing)
    chances = for_failing / max(failing.sum(), 1), for_others / max(others.sum(), 1)
    return np.asarray(failing * chances[0] + others * chances[1])
