"""The precision of a trial over time, whose outcome is a failure."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from ...base.arrays import Floats
from ...models.trial.variance import ArmOutcomes
from .analysis import Analysis
from .power import PlannedTest


@dataclass(frozen=True, eq=False, kw_only=True)
class Enrolment:
    """A design's two arms, as shares of the cohort, by the states in which anyone is enrolled.

    Attributes:
        treated: Those treated.
        controls: Those drawn as controls.
        outcomes: How their outcomes are distributed.
        cluster_size: The people in a cluster, or None if people are drawn one by one.
        icc: The correlation between two members' outcomes, less their predictions.
    """

    treated: Floats
    controls: Floats
    outcomes: ArmOutcomes
    cluster_size: float | None
    icc: float

    def test(self, analysis: Analysis) -> PlannedTest:
        """The test that failures were prevented."""
        variance = self._design_effect * self._variance
        test = analysis.planned(self._prevented, variance, self._freedom)
        return replace(test, variance_seen=self._variance_seen)

    @property
    def efficacy(self) -> float | None:
        """The share of the treated people's failures that is prevented, if they have any."""
        failures = float(self.treated @ self.outcomes.failure)
        return self._prevented / failures if failures else None

    def _variance_seen(self, shortfall: float, people: float) -> float:
        """The variance that `estimate` finds, where luck leaves its estimate short by this much.

        Each person's part of that luck is in proportion to their part of the variance.
        """
        outcomes, luck = self.outcomes, shortfall / self._variance
        untreated = outcomes.failure - luck * self._odds * outcomes.control_variance
        treated = outcomes.failure - outcomes.effect + luck * outcomes.treated_variance
        a0, a1 = (np.maximum(rate * (1 - rate), 0) for rate in (untreated, treated))
        observed = float(self.treated @ a1 + self.controls @ (self._odds**2 * a0))
        if self.cluster_size is not None:
            return self._design_effect * observed
        # `estimate` takes the larger of the observed variance, which is noisy, and a predicted one
        # in which the treated may count as untreated.
        predicted = observed + max(float(self.treated @ (a0 - a1)), 0.0)
        treated_noise = self.treated @ (a1 * (1 - 4 * a1))
        control_noise = self.controls @ (self._odds**4 * a0 * (1 - 4 * a0))
        deviation = math.sqrt(max(treated_noise + control_noise, 0.0) / people)
        return _mean_of_larger(predicted, observed, deviation)

    @cached_property
    def _odds(self) -> Floats:
        """How many treated people a control stands for."""
        return self.treated / self.controls

    @cached_property
    def _prevented(self) -> float:
        return float(self.treated @ self.outcomes.effect)

    @cached_property
    def _variance(self) -> float:
        enrolled = self.treated + self.controls
        return float(enrolled @ self.outcomes.variance(self.treated / enrolled))

    @cached_property
    def _enrolled(self) -> float:
        return float(self.treated.sum() + self.controls.sum())

    @cached_property
    def _design_effect(self) -> float:
        """Only those who are enrolled make a cluster's members alike in the estimate."""
        return 1 + ((self.cluster_size or 1) - 1) * self._enrolled * self.icc

    @property
    def _freedom(self) -> float:
        """By Satterthwaite's rule: a few controls with large weights leave few degrees."""
        if not self._enrolled:
            return 0.0
        squares, fourths = (self.treated.sum() + self.controls @ self._odds**n for n in (2, 4))
        size = self.cluster_size or 1
        clusters = (1 - max(1 - self._enrolled, 0) ** size) / size  # those with anyone enrolled
        return float(squares**2 / fourths * clusters / self._enrolled)


def _mean_of_larger(fixed: float, mean: float, deviation: float) -> float:
    """The mean of the larger of a `fixed` number and a normal one."""
    if not deviation:
        return max(fixed, mean)
    z = (fixed - mean) / deviation
    return mean + deviation * (z * NormalDist().cdf(z) + NormalDist().pdf(z))
