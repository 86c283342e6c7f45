"""The weighted difference between the arms, and each person's part of its error."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...base.arrays import Flags, Floats, Ints
from ...base.errors import InputError
from .balance import Balance
from .inference import Statistic, by_cluster, degrees_of_freedom
from .outcome_model import Predictions
from .overlap import Band, check_overlap, unseen_bands, unseen_variance
from .trial import Trial


@dataclass(frozen=True, eq=False)
class Arms:
    """The two arms of a trial, or of one subgroup, weighted to stand for the same people.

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
        """One over the chance of being in one's arm."""
        return 1 / np.where(self.trial.treated, self.trial.p, 1 - self.trial.p)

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

    def means(self, values: Floats, predicted: Predictions | None = None) -> tuple[float, float]:
        """The mean of `values` if nobody were treated, and if everyone were."""
        offsets = np.bincount(self._arm, self.weights * self._errors(values, predicted))
        if predicted is not None:
            offsets += [
                predicted.untreated[self.inside].mean(),
                predicted.treated[self.inside].mean(),
            ]
        return float(offsets[0]), float(offsets[1])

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
        effect = Statistic(treated - untreated, self._scores(residuals, sampling), freedom)
        if predicted is not None and not self.trial.clustered:
            inflation = self._variance_inflation(values, residuals, predicted)
            effect = effect.widened((inflation - 1) * effect.variance)
        return self._allowing_for_unseen_bands(effect, values)

    @cached_property
    def _arm(self) -> Ints:
        return self.trial.treated.astype(np.intp)

    @cached_property
    def _signed(self) -> Floats:
        return np.where(self.trial.treated, self.weights, -self.weights)

    @cached_property
    def _fixed(self) -> Floats:
        outsiders = by_cluster((~self.inside).astype(float), self.trial.cluster)
        return self.balance.fixed_within(outsiders == 0)

    def _errors(self, values: Floats, predicted: Predictions | None) -> Floats:
        expected = 0.0 if predicted is None else predicted.in_arm(self.trial.treated)
        return np.where(self.seen, values - expected, 0.0)

    def _residuals(self, values: Floats, predicted: Predictions | None) -> Floats:
        errors = self._errors(values, predicted)
        offsets = np.bincount(self._arm, self.weights * errors)
        return np.where(self.seen, errors - offsets[self._arm], 0.0)

    def _scores(self, residuals: Floats, sampling: Floats) -> Floats:
        """Each unit's score, with the correction for leverage that is known as HC2 or CR2.

        Where the lottery fixed a share of a stratum's variance, that share of the unit's squared
        score comes from its local residual. The two parts are listed one after the other.
        """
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

    def _variance_inflation(
        self, values: Floats, residuals: Floats, predicted: Predictions
    ) -> float:
        """How many times larger the variance is than it looks, for an outcome with two values.

        A few people with large weights often all have their likely outcome. That moves the estimate
        and shrinks its standard error at once, but a predicted chance tells their true variance.
        """
        low, high = np.nanmin(values), np.nanmax(values)
        if ((values > low) & (values < high)).any():
            return 1.0
        mean = predicted.in_arm(self.trial.treated).clip(low, high)
        expected = self.weights**2 @ ((mean - low) * (high - mean))
        observed = self.weights**2 @ residuals**2
        return float(expected / observed) if expected > observed > 0 else 1.0

    def _unseen_bands(self) -> list[Band]:
        trial, inside = self.trial, self.inside
        return unseen_bands(trial.p[inside], trial.treated[inside], self.weights[inside])

    def _allowing_for_unseen_bands(self, effect: Statistic, values: Floats) -> Statistic:
        bands = self._unseen_bands()
        check_overlap(bands, self.among)
        return effect.widened(unseen_variance(bands, effect.value, values[self.inside]))


def check_arms(trial: Trial, inside: Flags, among: str = "") -> None:
    """Refuse a comparison in which an arm's variance cannot be estimated."""
    seen, unit = inside & ~np.isnan(trial.outcome), trial.units.of_person
    treated = np.count_nonzero(np.bincount(unit[seen & trial.treated]))
    untreated = np.count_nonzero(np.bincount(unit[seen & ~trial.treated]))
    if min(treated, untreated) < 2:
        raise InputError(
            "an estimate needs two treated and two untreated "
            f"{'clusters' if trial.clustered else 'people'} with an outcome and a probability "
            f"between 0 and 1, but{among} there are {treated:,} and {untreated:,}."
        )


def bounds_with_gaps(whole: Arms) -> tuple[float, float]:
    """Manski's bounds: Hájek's estimate with every missing outcome at its worst, and its best."""
    trial = whole.trial
    least, most = np.nanmin(trial.outcome), np.nanmax(trial.outcome)

    def mean(arm: Flags, filler: float) -> float:
        filled = np.nan_to_num(trial.outcome[arm], nan=filler)
        return float(np.average(filled, weights=whole.design_weights[arm]))

    treated, untreated = trial.treated, ~trial.treated
    return (
        mean(treated, least) - mean(untreated, most),
        mean(treated, most) - mean(untreated, least),
    )


def _response_rates(p: Floats, arm: Ints, seen: Flags) -> Floats:
    """The chance of having an outcome, by arm and, where there are enough, by fifth of p."""
    cell = 2 * np.searchsorted(np.quantile(p, [0.2, 0.4, 0.6, 0.8]), p) + arm
    if np.bincount(cell, seen)[cell].min() < 5:
        cell = arm
    rates: Floats = np.bincount(cell, seen)[cell] / np.bincount(cell)[cell]
    return rates
