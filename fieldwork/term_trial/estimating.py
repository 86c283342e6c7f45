"""The effect among the treated, from the ledgers of a trial over time.

A control who had the chance p stands for p / (1 − p) treated people. Each p was fixed before its
draw, so re-planning does not bias the comparison.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...base.arrays import Floats
from ...base.errors import InputError
from ...models.targeting.columns import PROBABILITY, TREATED
from ..assignment.ids import ID
from ..estimation import breakdown
from ..estimation.analysis import EstimationPlan, check_trial
from ..estimation.balance import Balance
from ..estimation.effect import Arms
from ..estimation.inference import Statistic, ratio_interval
from ..estimation.outcome_model import Predictions
from ..estimation.overlap import Band
from ..estimation.report import Interval
from ..estimation.trial import Layout, Trial
from ..ledger import Ledger
from .reading import DRAWN_CLUSTER, PREDICTION, TOOK_UP, enrolled_people
from .report import TermEstimate

_SURELY_REVERSED = 4.0  # standard errors by which an outcome falls as the predicted risk rises


def estimate_terms(
    ledgers: Sequence[Ledger],
    outcome: str,
    outcomes: Any,
    *,
    id: str | None,
    step: str,
    group: str | None,
    adjust: bool,
    cluster: str | None,
    take_up: str | None,
    subgroups: str | None,
    missing: str,
    min_probability: float,
    confidence: float,
) -> TermEstimate:
    """`estimate`, for ledgers. `adjust` says whether to subtract the recorded predictions."""
    if any(entry.cluster for ledger in ledgers for entry in ledger.enrolled):
        cluster = None  # the ledger's own record of it is read below
    numbers = [name for name in (outcome, take_up) if name is not None]
    traits = [name for name in (cluster, subgroups) if name is not None]
    if set(numbers) & set(traits):
        raise InputError("the outcome and take-up can be no cluster or subgroup.")
    people = enrolled_people(ledgers, outcomes, id, step, group, numbers, traits)
    if any(drawn := people.texts(DRAWN_CLUSTER)):
        # In a term that drew people one by one, each is a cluster of one.
        clusters = [own or f"id {id}" for own, id in zip(drawn, people.texts(ID), strict=True)]
        people, cluster = people.with_columns({"cluster": clusters}), "cluster"
    layout = Layout(
        outcome=outcome, treated=TREATED, probability=PROBABILITY, id=ID, cluster=cluster
    )
    trial = Trial.of(people, layout, None, min_probability)
    _check_outcomes_known(trial, outcome, missing)
    check_trial(trial, outcome, "status", missing)

    seen = ~np.isnan(trial.outcome)
    is_failure = bool(np.isin(trial.outcome[seen], (0, 1)).all())
    prediction, predicted = trial.people.numbers(PREDICTION, gaps=True), None
    if is_failure and not np.isnan(prediction).any():
        _check_not_reversed(trial, prediction, outcome)
        predicted = Predictions(prediction, prediction) if adjust else None
    takers: Floats | None = trial.people.numbers(TOOK_UP)
    if take_up is not None:
        takers = breakdown.take_up_flags(trial.people, take_up, trial.treated, seen)
    elif np.array_equal(trial.people.numbers(TOOK_UP), trial.treated):
        takers = None

    # A ledger's draws count as independent, so this takes no credit and uses no randomness.
    balance = Balance.of(trial, np.random.default_rng(0))
    whole = AmongTheTreated(trial, balance, np.ones(len(seen), bool))
    estimator = "aipw" if predicted else "hajek"
    analysis = EstimationPlan(predicted, takers, confidence)
    found = analysis.estimate(whole, outcome, subgroups, estimator, covariates=())
    low, high = found.interval
    efficacy, efficacy_interval = _efficacy(whole, predicted, confidence)
    of_failures: dict[str, Any] = {
        "prevented": -found.effect * found.treated,
        "prevented_interval": (-high * found.treated, -low * found.treated),
        "efficacy": efficacy,
        "efficacy_interval": efficacy_interval,
    }
    return TermEstimate(
        **vars(replace(found, lottery="at each step, as the ledger records")),
        **(of_failures if is_failure else dict.fromkeys(of_failures)),
        terms=len(ledgers),
    )


@dataclass(frozen=True, eq=False)
class AmongTheTreated(Arms):
    """The two arms, weighted to stand for the people who were treated."""

    @cached_property
    def design_weights(self) -> Floats:
        """1 for the treated, and the odds of treatment for a control."""
        return np.where(self.trial.treated, 1.0, self.trial.p / (1 - self.trial.p))

    def means(self, values: Floats, predicted: Predictions | None = None) -> tuple[float, float]:
        """The mean of `values` among the treated: had they gone without, and as it was."""
        offsets: Any = np.bincount(self._arm, self.weights * self._errors(values, predicted))
        if predicted is not None:
            offsets = offsets + (self.weights * self.trial.treated) @ predicted.untreated
        return float(offsets[0]), float(offsets[1])

    def mean_untreated(self, values: Floats, predicted: Predictions | None) -> Statistic:
        """The first of `means`, with scores that match those of `effect_on`."""
        effect, residuals = self.effect_on(values, predicted), self._residuals(values, predicted)
        none = np.zeros(len(values))
        plain = np.linalg.norm(self._scores(residuals, none))
        widening = effect.standard_error / plain if plain else 1.0
        scores = -self._scores(residuals * ~self.trial.treated, none) * widening
        return Statistic(self.means(values, predicted)[0], scores, effect.freedom)

    def _variance_inflation(
        self, values: Floats, residuals: Floats, predicted: Predictions
    ) -> float:
        """The predictions were made before the term, so each arm first fits a line to them.

        The failures that were really prevented rest on how the treated would have fared without.
        So they count with the variance of an untreated outcome, if that is the larger.
        """
        fitted = []
        for arm in (~self.trial.treated, self.trial.treated):
            x, y = predicted.untreated, values[arm & self.seen]
            centred = x - x[arm & self.seen].mean()
            own = centred[arm & self.seen]
            slope = np.clip(own @ y / (own @ own), 0, 2) if np.ptp(own) > 1e-9 else 0.0
            fitted.append(y.mean() + slope * centred)
        inflation = super()._variance_inflation
        untreated, treated = fitted
        return max(
            inflation(values, residuals, Predictions(untreated, treated)),
            inflation(values, residuals, Predictions(untreated, untreated)),
        )

    def _unseen_bands(self) -> list[Band]:
        """People of whom nobody was treated are no part of the effect among the treated."""
        return [band for band in super()._unseen_bands() if not band.treated]


def _efficacy(
    whole: AmongTheTreated, predicted: Predictions | None, confidence: float
) -> tuple[float, Interval]:
    """The failures prevented, over those that the treated would have had."""
    outcome = whole.trial.outcome
    effect, without = whole.effect_on(outcome, predicted), whole.mean_untreated(outcome, predicted)
    if without.value <= 0:
        return math.nan, (-math.inf, 1.0)
    prevented = Statistic(-effect.value, -effect.scores, effect.freedom)
    low, high = ratio_interval(prevented, without, confidence)
    return prevented.value / without.value, (low, min(high, 1.0))


def _check_outcomes_known(trial: Trial, outcome: str, missing: str) -> None:
    if missing == "refuse" and (gaps := np.isnan(trial.outcome)).any():
        raise InputError(
            f"{outcome!r} is missing for {gaps.sum():,} of the {len(gaps):,} people enrolled, such"
            f" as id {trial.people.texts(ID)[gaps.argmax()]}. Both arms must be followed to the"
            " end. Fill it in, or set missing to at-random to let similar people stand in."
        )


def _check_not_reversed(trial: Trial, prediction: Floats, outcome: str) -> None:
    """Refuse an outcome such as "graduated", with which every sign would be wrong."""
    seen = ~np.isnan(trial.outcome)
    x, y = prediction[seen], trial.outcome[seen]
    if np.ptp(x) > 1e-9 and np.corrcoef(x, y)[0, 1] * math.sqrt(len(x)) < -_SURELY_REVERSED:
        raise InputError(
            f"{outcome!r} is 1 less often where the predicted risk was higher, so it seems to mark"
            " success. Give a column that is 1 for those who failed."
        )
