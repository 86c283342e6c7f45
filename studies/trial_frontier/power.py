"""The power of the test that `estimate` makes on the ledger of a trial over time.

That test is Student's, with a standard error that comes from the outcomes. Luck that shrinks the
estimate also moves the standard error, so what counts is its size in a term that only just passes.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from ...base.arrays import Floats
from ...models.trial.variance import ArmOutcomes

_MEANS_FITTED = 2  # each arm's mean takes a degree of freedom
_ROUNDS = 4  # the shortfall and the standard error at it settle at once


@dataclass(frozen=True, eq=False, kw_only=True)
class PlannedTest:
    """A design's two-sided test. Arrays go by the states in which anyone is enrolled.

    Every amount is for one person in the cohort.

    Attributes:
        treated: Those treated.
        controls: Those drawn as controls.
        outcomes: How their outcomes are distributed.
        significance: The chance of reporting an effect where there is none.
        cluster_size: The people in a cluster, or None if people are drawn one by one.
        icc: The correlation between two members' outcomes, less their predictions.
    """

    treated: Floats
    controls: Floats
    outcomes: ArmOutcomes
    significance: float
    cluster_size: float | None
    icc: float

    def power(self, people: float) -> float:
        """The chance that a cohort of this many `people` shows that failures were prevented."""
        from scipy.special import stdtr, stdtrit

        if not self._variance:
            return float(self._prevented > 0)
        if (degrees := people * self._freedom - _MEANS_FITTED) < 1:
            return 0.0
        critical, shortfall = float(stdtrit(degrees, 1 - self.significance / 2)), 0.0
        scale = self._design_effect / people
        for _ in range(_ROUNDS):
            error = math.sqrt(scale * self._estimated_variance(max(shortfall, 0.0), people))
            shortfall = self._prevented - critical * error
        return float(stdtr(degrees, shortfall / math.sqrt(scale * self._variance)))

    def people_needed(self, power: float) -> float:
        """The cohort that has this `power`, before rounding up."""
        from scipy.optimize import brentq

        if self._prevented <= 1e-50:
            return math.inf
        if not self._variance:
            return 0.0
        enough = 1 / self._freedom
        while self.power(enough) < power:
            enough *= 4
        return float(brentq(lambda people: self.power(people) - power, enough / 4, enough))

    def _estimated_variance(self, shortfall: float, people: float) -> float:
        """The variance that `estimate` finds, where luck leaves its estimate short by this much.

        Each person's part of that luck is in proportion to their part of the variance.
        """
        outcomes, luck = self.outcomes, shortfall / self._variance
        untreated = outcomes.failure - luck * self._odds * outcomes.control_variance
        treated = outcomes.failure - outcomes.effect + luck * outcomes.treated_variance
        a0, a1 = (np.maximum(rate * (1 - rate), 0) for rate in (untreated, treated))
        observed = float(self.treated @ a1 + self.controls @ (self._odds**2 * a0))
        if self.cluster_size is not None:
            return observed
        # `AmongTheTreated` takes the larger of the observed variance, which is noisy, and a
        # predicted one in which the treated may count as untreated.
        predicted = observed + max(float(self.treated @ (a0 - a1)), 0.0)
        noise = self.treated @ (a1 * (1 - 4 * a1)) + self.controls @ (
            self._odds**4 * a0 * (1 - 4 * a0)
        )
        return _mean_of_larger(predicted, observed, math.sqrt(max(noise, 0.0) / people))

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

    @cached_property
    def _freedom(self) -> float:
        """By Satterthwaite's rule: a few controls with large weights leave few degrees."""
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
