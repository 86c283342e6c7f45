"""The power of a trial's test: from its variance to the people that it needs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

_MEANS_FITTED = 2  # each arm's mean takes a degree of freedom
_AS_GOOD_AS_NORMAL = 100  # degrees of freedom: beyond, Student's t moves the power by under 0.01
_ROUNDS = 4  # the shortfall and the standard error at it settle at once


@dataclass(frozen=True, kw_only=True)
class PlannedTest:
    """The two-sided test that `estimate` will make on a design, for any number of people.

    It is Student's, and has few degrees of freedom where a few people or clusters carry large
    weights. With many, the people needed are (z_level + z_power)² · variance / effect².

    Attributes:
        effect: The size of the true effect.
        variance: The estimate's variance, times the number of people.
        freedom: The degrees of freedom that each person brings, by Satterthwaite's rule.
        significance: The chance of reporting an effect where there is none.
        power: The chance of detecting the effect that is asked for.
        variance_seen: For an outcome whose variance moves with its mean. From how far luck leaves
            the estimate short, and the number of people, it gives the variance that `estimate`
            then finds. By default that is `variance`.
    """

    effect: float
    variance: float
    freedom: float
    significance: float
    power: float
    variance_seen: Callable[[float, float], float] | None = None

    def power_with(self, people: float) -> float:
        """The chance that this many `people` show the effect."""
        if not self.variance:
            return float(self.effect > 0)
        if (degrees := self._degrees(people)) < 1:
            return 0.0
        critical = _quantile(degrees, 1 - self.significance / 2)
        # The test just passes where the estimate falls short of the effect by this much.
        shortfall = self.effect - critical * math.sqrt(self.variance / people)
        if self.variance_seen is not None:
            for _ in range(_ROUNDS):
                seen = self.variance_seen(max(shortfall, 0.0), people)
                shortfall = self.effect - critical * math.sqrt(seen / people)
        return _chance_below(degrees, shortfall / math.sqrt(self.variance / people))

    def people_needed(self) -> float:
        """The people who give the power asked for, before rounding up. Infinite if none do."""
        if self.effect <= 1e-50 or math.isinf(self.variance):
            return math.inf
        normal = self.variance * (self._standard_errors(math.inf) / self.effect) ** 2
        if not normal or (self.variance_seen is None and math.isinf(self._degrees(normal))):
            return normal
        from scipy.optimize import brentq

        too_few = enough = normal
        while self.power_with(too_few) >= self.power:
            too_few /= 2
        while self.power_with(enough) < self.power:
            enough *= 2
        return float(brentq(lambda people: self.power_with(people) - self.power, too_few, enough))

    def detectable_effect(self, people: float) -> float:
        """The smallest effect that this many `people` detect, at the same variance."""
        if (degrees := self._degrees(people)) < 1:
            return math.inf
        return self._standard_errors(degrees) * math.sqrt(self.variance / people)

    def _degrees(self, people: float) -> float:
        degrees = people * self.freedom - _MEANS_FITTED
        return degrees if degrees < _AS_GOOD_AS_NORMAL else math.inf

    def _standard_errors(self, degrees: float) -> float:
        """How many standard errors an effect must be from 0 to be detected."""
        return _quantile(degrees, 1 - self.significance / 2) + _quantile(degrees, self.power)


def _quantile(degrees: float, chance: float) -> float:
    if math.isinf(degrees):
        return NormalDist().inv_cdf(chance)
    from scipy.special import stdtrit

    return float(stdtrit(degrees, chance))


def _chance_below(degrees: float, value: float) -> float:
    if math.isinf(degrees):
        return NormalDist().cdf(value)
    from scipy.special import stdtr

    return float(stdtr(degrees, value))
