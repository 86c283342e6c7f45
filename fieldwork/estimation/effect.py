"""The weighted difference between the arms, and each person's part of its error."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...base.arrays import Flags, Floats, Ints
from .balance import Balance
from .inference import (
    Statistic,
    by_cluster,
    degrees_of_freedom,
    intracluster_correlation,
    unit_variances,
)
from .outcome_model import Predictions
from .overlap import unrepresented_share
from .small_samples import FEW_CLUSTERS, has_usual_value, unseen_event_variance
from .trial import Trial

# A standard error this small, beside what the outcome's spread implies, comes of a slip.
_IMPOSSIBLY_PRECISE = 1e-3


@dataclass(frozen=True, eq=False)
class Arms:
    """The two arms of a trial, or of one subgroup, weighted to stand for the same people.

    Those are everyone in a single draw, and the treated in a trial over time. There each chance was
    fixed before its draw, so re-planning does not bias the comparison.

    Attributes:
        trial: The whole trial.
        balance: What its lottery held fixed.
        inside: Who is compared.
        among: Words for a subgroup in messages, such as " with region 'north'".
    """

    trial: Trial
    balance: Balance
    inside: Flags
    among: str = ""

    @cached_property
    def seen(self) -> Flags:
        """Who is compared, and has an outcome."""
        return self.inside & ~np.isnan(self.trial.outcome)

    @cached_property
    def design_weights(self) -> Floats:
        """How many of those people each person stands for."""
        trial = self.trial
        return (trial.p if trial.terms else 1) / np.where(trial.treated, trial.p, 1 - trial.p)

    @cached_property
    def weights(self) -> Floats:
        """`design_weights` over the chance of being seen, scaled to sum to 1 in each arm."""
        trial, inside, arm = self.trial, self.inside, self._arm
        weights = self.seen * self.design_weights
        if not self.seen[inside].all():
            weights[inside] /= _response_rates(trial.p[inside], arm[inside], self.seen[inside])
        return weights / np.bincount(arm, weights)[arm]

    @property
    def most_freedom(self) -> float:
        """The most degrees of freedom that a difference between its subgroups can have."""
        return degrees_of_freedom(self._signed, np.zeros(len(self.inside)), self.trial.cluster)

    def means(self, values: Floats, predicted: Predictions | None = None) -> tuple[float, ...]:
        """The mean of `values` if none of those people were treated, and if all were."""
        means = np.bincount(self._arm, self.weights * self._errors(values, predicted))
        if predicted is not None:
            shares = self.inside / self.inside.sum()
            if self.trial.terms:
                shares = self.weights * self.trial.treated
            means += [shares @ predicted.untreated, shares @ predicted.treated]
        return tuple(means.tolist())

    def effect_on(self, values: Floats, predicted: Predictions | None = None) -> Statistic:
        """The effect on `values`: AIPW's estimate with predictions, and Hájek's without."""
        untreated, treated = self.means(values, predicted)
        residuals = self._residuals(values, predicted)

        # The people in the trial are a sample too, which matters where predicted effects vary.
        sampling = np.zeros(len(values))
        if predicted is not None:
            effects = (predicted.treated - predicted.untreated)[self.inside]
            sampling[self.inside] = (effects - effects.mean()) / len(effects)

        parameters = 2 + self.balance.extra_means(self._fixed)
        freedom = degrees_of_freedom(self._signed, residuals, self.trial.cluster, parameters)
        return Statistic(treated - untreated, self._scores(residuals, sampling), freedom)

    def effect_on_outcome(self, predicted: Predictions | None) -> Statistic:
        """`effect_on` the outcome, with the variance that its residuals cannot show."""
        trial, inside = self.trial, self.inside
        people = trial.p[inside], trial.treated[inside], self.weights[inside]
        # Over time, people of whom nobody was treated are no part of the effect on the treated.
        arms = (False,) if trial.terms else (True, False)
        unseen = np.array([unrepresented_share(*people, arm, self.among) for arm in arms])

        effect = self.effect_on(trial.outcome, predicted)
        if cause := self._why_no_interval(effect):
            return replace(effect, withheld=cause)
        residuals = self._residuals(trial.outcome, predicted)
        if predicted is not None and not trial.clustered:
            inflation = self._variance_inflation(residuals, predicted)
            effect = effect.widened((inflation - 1) * effect.variance)
        effect = effect.widened(self._hidden_variance(residuals))
        # The effect on those unseen may differ by the outcome's spread, or by the whole effect.
        difference = max(float(np.nanstd(trial.outcome[inside])), abs(effect.value))
        return effect.widened(float(unseen @ unseen) * difference**2)

    def mean_untreated(self, effect: Statistic, predicted: Predictions | None) -> Statistic:
        """The outcome's mean without treatment, with scores widened like the `effect`'s."""
        outcome = self.trial.outcome
        residuals = self._residuals(outcome, predicted)
        plain = float(np.linalg.norm(self._scores(residuals)))
        widening = effect.variance**0.5 / plain if plain else 1.0
        scores = -self._scores(residuals * ~self.trial.treated) * widening
        return replace(effect, value=self.means(outcome, predicted)[0], scores=scores)

    def bounds_with_gaps(self) -> tuple[float, float]:
        """Manski's bounds: Hájek's estimate with every missing outcome at its worst and best."""
        outcome, treated = self.trial.outcome, self.trial.treated
        least, most = np.nanmin(outcome), np.nanmax(outcome)

        def mean(arm: Flags, filler: float) -> float:
            filled = np.nan_to_num(outcome[arm], nan=filler)
            return float(np.average(filled, weights=self.design_weights[arm]))

        lowest = mean(treated, least) - mean(~treated, most)
        return lowest, mean(treated, most) - mean(~treated, least)

    @cached_property
    def _arm(self) -> Ints:
        return self.trial.treated.astype(np.intp)

    @cached_property
    def _signed(self) -> Floats:
        return np.where(self.trial.treated, self.weights, -self.weights)

    @cached_property
    def _fixed(self) -> Floats:
        if not self.balance.fixed.any():
            return self.balance.fixed
        outsiders = by_cluster((~self.inside).astype(float), self.trial.cluster)
        return self.balance.fixed_within(outsiders == 0)

    def _errors(self, values: Floats, predicted: Predictions | None) -> Floats:
        expected = 0.0 if predicted is None else predicted.in_arm(self.trial.treated)
        return np.where(self.seen, values - expected, 0.0)

    def _residuals(self, values: Floats, predicted: Predictions | None) -> Floats:
        errors = self._errors(values, predicted)
        offsets = np.bincount(self._arm, self.weights * errors)
        return np.where(self.seen, errors - offsets[self._arm], 0.0)

    def _scores(self, residuals: Floats, sampling: Floats | None = None) -> Floats:
        """Each unit's score, with the correction for leverage that is known as HC2 or CR2.

        Where the lottery fixed a share of a stratum's variance, that share of the unit's squared
        score comes from its local residual. The two parts are listed one after the other.
        """
        sampling = np.zeros(len(residuals)) if sampling is None else sampling
        cluster, leverage = self.trial.cluster, self.weights
        if cluster is not None:
            cell = 2 * cluster + self._arm
            leverage = np.bincount(cell, self.weights)[cell]
        factors = self._signed / np.sqrt(np.maximum(1 - leverage, 1e-12))
        plain = by_cluster(sampling + factors * residuals, cluster)
        if not self.balance.fixed.any():
            return plain
        local = self.balance.local_residuals(by_cluster(residuals, cluster))
        local = by_cluster(sampling, cluster) + self.trial.units.one_member(factors) * local
        return np.concatenate([np.sqrt(1 - self._fixed) * plain, np.sqrt(self._fixed) * local])

    def _why_no_interval(self, effect: Statistic) -> str | None:
        """The likely cause of an interval that would have no width."""
        trial, name = self.trial, repr(self.trial.outcome_column)
        rows = np.flatnonzero(self.seen)
        outcomes, treated = trial.outcome[rows], trial.treated[rows]
        if not np.ptp(outcomes):
            return f"{name} is the same for everyone{self.among}, who are too few to show an effect"
        first_in_arm = np.where(treated, outcomes[treated.argmax()], outcomes[treated.argmin()])
        if np.array_equal(outcomes, first_in_arm):
            return (
                f"{name} has one value for the treated{self.among} and another for the rest. They"
                " are very few, or it is a copy of the arm"
            )
        usual_variance = outcomes.var() * (self.weights @ self.weights)
        if effect.variance >= _IMPOSSIBLY_PRECISE**2 * usual_variance:
            return None
        used = ", ".join(map(repr, filter(None, (*trial.covariates, trial.cluster_column))))
        return (
            f"{name} is foretold exactly{self.among} by the arm and {used or 'the lottery'}."
            " A column may hold the outcome, or have been recorded after the draw"
        )

    def _variance_inflation(self, residuals: Floats, predicted: Predictions) -> float:
        """How many times larger the variance is than it looks, for an outcome with two values.

        A few people with large weights often all have their likely outcome. That moves the estimate
        and shrinks its standard error at once, but a predicted chance tells their true variance.
        """
        outcome, treated = self.trial.outcome, self.trial.treated
        low, high = np.nanmin(outcome), np.nanmax(outcome)
        if ((outcome > low) & (outcome < high)).any():
            return 1.0
        candidates = [predicted.in_arm(treated)]
        if self.trial.terms:
            # The failures that were really prevented rest on how the treated would have fared
            # without. So they may count with the variance of an untreated outcome.
            if_not, if_treated = (
                self._line(predicted.untreated, arm) for arm in (~treated, treated)
            )
            candidates = [np.where(treated, if_treated, if_not), if_not]
        means = (mean.clip(low, high) for mean in candidates)
        expected = max(self.weights**2 @ ((mean - low) * (high - mean)) for mean in means)
        observed = self.weights**2 @ residuals**2
        return float(expected / observed) if expected > observed > 0 else 1.0

    def _line(self, prediction: Floats, arm: Flags) -> Floats:
        """One arm's line through predictions that were made before the term, for everyone."""
        arm = arm & self.seen
        centred, outcomes = prediction - prediction[arm].mean(), self.trial.outcome[arm]
        own = centred[arm]
        slope = np.clip(own @ outcomes / (own @ own), 0, 2) if np.ptp(own) > 1e-9 else 0.0
        return np.asarray(outcomes.mean() + slope * centred)

    def _hidden_variance(self, residuals: Floats) -> float:
        """What to add for an arm with few events or few clusters."""
        trial, cluster = self.trial, self.trial.cluster
        correlation = intracluster_correlation(residuals, self.seen, cluster)
        hidden = spread = 0.0
        for arm in (self.seen & ~trial.treated, self.seen & trial.treated):
            rows = np.flatnonzero(arm)
            weights, outcomes = self.weights[rows], trial.outcome[rows]
            if not has_usual_value(outcomes):
                continue
            parts = unit_variances(weights, None if cluster is None else cluster[rows], correlation)
            size = 1 / float(parts.sum())  # in independent people of equal weight
            hidden += unseen_event_variance(outcomes, weights, size, trial.outcome, self.seen)
            if cluster is None:
                continue
            # Over time the treated count with the controls' spread if that is larger, as above.
            spread = max(float(weights @ residuals[rows] ** 2), spread if trial.terms else 0.0)
            if np.count_nonzero(parts) < FEW_CLUSTERS:
                # `size` rests on the correlation within both arms' clusters, which is steadier.
                own = self._scores(residuals * arm)
                hidden += max(spread / size - float(own @ own), 0.0)
        return hidden


def _response_rates(p: Floats, arm: Ints, seen: Flags) -> Floats:
    """The chance of having an outcome, by arm and, where there are enough, by fifth of p."""
    cell = 2 * np.searchsorted(np.quantile(p, [0.2, 0.4, 0.6, 0.8]), p) + arm
    if np.bincount(cell, seen)[cell].min() < 5:
        cell = arm
    rates: Floats = np.bincount(cell, seen)[cell] / np.bincount(cell)[cell]
    return rates
