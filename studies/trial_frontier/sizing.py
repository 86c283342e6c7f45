"""From a design's variance to the people that it needs, and the power of one cohort."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

from ...models.over_time_trial.decision import Arms
from ...models.over_time_trial.problem import OverTimeTrial
from ..tradeoff.power import Analysis
from .report import TrialPoint


class _GivenEffect(Analysis):
    """A test of an effect that the design itself implies."""

    def effect_in(self, problem: Any) -> float:
        return self.effect or 0.0


@dataclass(frozen=True, eq=False)
class Sizing:
    """Turns designs into points of a frontier. The fields are as in `TrialFrontier`."""

    trial: OverTimeTrial
    analysis: Analysis
    people: int | None
    cluster_size: float | None
    icc: float | None

    def people_needed(self, arms: Arms | None) -> float:
        """The cohort that gives these `arms` the power asked for, before rounding up."""
        if arms is None or (prevented := self._prevented(arms)) <= 1e-50:
            return math.inf
        test = _GivenEffect(
            effect=prevented, significance=self.analysis.significance, power=self.analysis.power
        )
        return test.people_needed(self.trial, *self._variance_and_freedom(arms))  # type: ignore[arg-type]

    def point(self, arms: Arms) -> TrialPoint:
        """The point of the design with these `arms`."""
        trial, people, needed = self.trial, self.people, self.people_needed(arms)
        best, size = trial.best_benefit or 0.0, float(trial.sizes.sum())
        benefit = float(arms.treated @ trial.lattice.gain)
        sample_size = max(math.ceil(needed), 1) if math.isfinite(needed) else None
        return TrialPoint(
            utility_share=benefit / best,
            sample_size=sample_size,
            treated_share=float(arms.treated.sum()) / size,
            control_share=float(arms.controls.sum()) / size,
            power=self._power(arms, people) if people else None,
            terms=math.ceil(sample_size / people) if people and sample_size else None,
            benefit_lost=(best - benefit) / size * people if people else None,
        )

    def _prevented(self, arms: Arms) -> float:
        """The failures prevented, for each person in the cohort."""
        return float(arms.treated @ self.trial.decision.outcomes.effect / self.trial.sizes.sum())

    def _variance_and_freedom(self, arms: Arms) -> tuple[float, float]:
        """The variance and the degrees of freedom, for each person in the cohort."""
        decision, size = self.trial.decision, float(self.trial.sizes.sum())
        variance = float(decision.trial_values(arms, [decision.variance])[decision.variance].sum())
        if self.cluster_size is None or not variance:
            return variance / size, math.inf
        # Only those who are enrolled make a cluster's members alike in the estimate.
        treated, controls = float(arms.treated.sum()), float(arms.controls.sum())
        enrolled_share, chance = (treated + controls) / size, treated / (treated + controls)
        design_effect = 1 + (self.cluster_size - 1) * enrolled_share * (self.icc or 0.0)
        clusters = (1 - max(1 - enrolled_share, 0) ** self.cluster_size) / self.cluster_size
        # Satterthwaite's rule: the few control clusters carry most of the variance.
        of_treated = float(arms.treated @ decision.outcomes.treated_variance) / variance
        freedom = clusters / (of_treated**2 / chance + (1 - of_treated) ** 2 / (1 - chance))
        return variance / size * design_effect, freedom

    def _power(self, arms: Arms, people: int) -> float:
        variance, freedom = self._variance_and_freedom(arms)
        if not variance:
            return float(self._prevented(arms) > 0)
        shift = self._prevented(arms) * math.sqrt(people / variance)  # in standard errors
        level = 1 - self.analysis.significance / 2
        if math.isinf(freedom):
            return NormalDist().cdf(shift - NormalDist().inv_cdf(level))
        from scipy.special import stdtr, stdtrit

        degrees = people * freedom - 2
        return (
            float(stdtr(degrees, shift - float(stdtrit(degrees, level)))) if degrees >= 1 else 0.0
        )
