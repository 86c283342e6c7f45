"""Standard errors, intervals, ratios and tests, for any estimate that is a sum over people.

A person's *score* is their part of the estimate's error. Scores of different clusters are
independent, so the variance is the sum of the clusters' squared scores, and the covariance of two
estimates is the sum of the products. Nothing here knows how the trial was drawn.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...base.arrays import Flags, Floats, Ints

UNBOUNDED = (-math.inf, math.inf)


@dataclass(frozen=True, eq=False)
class Statistic:
    """An estimate, with what is needed to judge it and to combine it with others.

    Attributes:
        value: The estimate.
        scores: Independent parts of its error: see `by_cluster`. Statistics that are combined
            must list the same people or clusters in the same order, with 0 for those left out.
        freedom: The degrees of freedom of its variance: see `degrees_of_freedom`.
        withheld: Why its scores cannot be trusted, if they cannot. It then has no interval.
    """

    value: float
    scores: Floats
    freedom: float
    withheld: str | None = None

    @property
    def variance(self) -> float:
        """The estimated variance."""
        return float(self.scores @ self.scores)

    @property
    def standard_error(self) -> float:
        """The square root of the variance."""
        return math.nan if self.withheld else math.sqrt(self.variance)

    @property
    def p_value(self) -> float:
        """The two-sided p-value for a true value of 0, by Student's t."""
        from scipy.special import stdtr

        if self.withheld or not self.variance:
            return math.nan
        return float(2 * stdtr(self.freedom, -abs(self.value) / self.standard_error))

    def interval(self, confidence: float) -> tuple[float, float]:
        """Student's interval."""
        if self.withheld:
            return UNBOUNDED
        margin = _critical_value(self.freedom, confidence) * self.standard_error
        return self.value - margin, self.value + margin

    def widened(self, variance: float) -> Self:
        """The statistic with this much more variance, and the same correlations."""
        if not (variance and self.variance):
            return self
        return replace(self, scores=self.scores * math.sqrt(1 + variance / self.variance))


def by_cluster(scores: Floats, cluster: Ints | None) -> Floats:
    """Each cluster's score, from its members'. With no clusters, the scores themselves."""
    return scores if cluster is None else np.asarray(np.bincount(cluster, scores), float)


def degrees_of_freedom(
    weights: Floats, residuals: Floats, cluster: Ints | None = None, parameters: int = 2
) -> float:
    """Satterthwaite's degrees of freedom for the variance of Σ weights × residuals.

    They are few where a few people or clusters carry most of the weight. Within a cluster,
    residuals are taken to have one common correlation, which is estimated from them.

    Args:
        weights: Each person's weight: negative for controls, and 0 for those left out.
        residuals: Each person's outcome less its prediction.
        cluster: Each person's cluster, numbered from 0, or None if people are independent.
        parameters: How many means were taken out of the residuals.
    """
    correlation = intracluster_correlation(residuals, weights != 0, cluster)
    variances = unit_variances(weights, cluster, correlation)
    count = np.count_nonzero(by_cluster(np.abs(weights), cluster))
    effective_count = variances.sum() ** 2 / (variances @ variances)
    return max(float(effective_count * (1 - parameters / count)), 1.0)


def unit_variances(weights: Floats, cluster: Ints | None, correlation: float) -> Floats:
    """Each person's or cluster's part of the variance of Σ weights × residuals of variance 1."""
    if cluster is None:
        return weights**2
    apart, together = by_cluster(weights**2, cluster), by_cluster(weights, cluster) ** 2
    return (1 - correlation) * apart + correlation * together


def ratio(top: Statistic, bottom: Statistic) -> Statistic:
    """One estimate over another, which must not be 0, with the delta method's scores."""
    value = top.value / bottom.value
    return replace(top, value=value, scores=(top.scores - value * bottom.scores) / bottom.value)


def ratio_interval(top: Statistic, bottom: Statistic, confidence: float) -> tuple[float, float]:
    """Fieller's interval for a ratio: every r at which top − r × bottom could be 0.

    Unlike the delta method's, it holds when the denominator is uncertain. It is unbounded if the
    denominator could be 0.
    """
    t_squared = _critical_value(top.freedom, confidence) ** 2
    # The ends solve a r² − 2 b r + c = 0.
    a = bottom.value**2 - t_squared * bottom.variance
    b = top.value * bottom.value - t_squared * float(top.scores @ bottom.scores)
    c = top.value**2 - t_squared * top.variance
    if a <= 0 or top.withheld:
        return UNBOUNDED
    root = math.sqrt(max(b * b - a * c, 0.0))
    return (b - root) / a, (b + root) / a


def difference(one: Statistic, other: Statistic, most_freedom: float = math.inf) -> Statistic:
    """One subgroup's estimate less another's.

    Where clusters span subgroups, give as `most_freedom` the whole trial's degrees of freedom
    for uncorrelated residuals, since what a cluster's members share cancels.
    """
    freedom = min(_welch_freedom([one, other]), most_freedom)
    withheld = one.withheld or other.withheld
    return Statistic(one.value - other.value, one.scores - other.scores, freedom, withheld)


def equality_p_value(subgroups: Sequence[Statistic], most_freedom: float = math.inf) -> float:
    """The p-value for the same true value in every subgroup, or NaN if the data are too few.

    Wald's statistic is read as Hotelling's T². For two subgroups it is the t-test of `difference`.
    """
    from scipy.special import fdtrc

    if len(subgroups) < 2:
        return math.nan
    first, *others = subgroups
    contrasts = [difference(other, first) for other in others]
    values = np.array([contrast.value for contrast in contrasts])
    scores = np.array([contrast.scores for contrast in contrasts])
    covariance, count = scores @ scores.T, len(contrasts)
    freedom = min(_welch_freedom(subgroups), most_freedom)
    spare = freedom - count + 1
    if spare <= 0 or np.linalg.matrix_rank(covariance) < count:
        return math.nan
    wald = values @ np.linalg.solve(covariance, values)
    return float(fdtrc(count, spare, wald * spare / (freedom * count)))


def _welch_freedom(parts: Sequence[Statistic]) -> float:
    """The degrees of freedom of a sum of independent variances."""
    uncertainty = sum(part.variance**2 / part.freedom for part in parts)
    return sum(part.variance for part in parts) ** 2 / uncertainty if uncertainty else 1.0


def intracluster_correlation(residuals: Floats, counted: Flags, cluster: Ints | None) -> float:
    """The mean product of two `counted` members' residuals, over the mean square, from 0 to 1."""
    if cluster is None:
        return 0.0
    residuals, cluster = residuals[counted], cluster[counted]
    sizes, totals = np.bincount(cluster), np.bincount(cluster, residuals)
    pairs, squares = sizes @ (sizes - 1), residuals @ residuals
    if not (pairs and squares):
        return 0.0
    return float(np.clip((totals @ totals - squares) / pairs * len(residuals) / squares, 0, 1))


def _critical_value(freedom: float, confidence: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + confidence) / 2))
