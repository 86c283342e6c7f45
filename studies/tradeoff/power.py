"""From a design's variance to the people that a trial needs, or the effect that it can detect."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ...models import fields
from ...models.arrays import Floats
from ...models.errors import InputError
from ...models.targeting import columns
from ...models.targeting.population import dot, pick
from ...models.targeting.problem import LearningTargeting
from ...models.targeting.response import variance
from ...models.targeting.variance import BaselineRisk

ESTIMATORS = {"aipw": "an efficient estimator (AIPW)", "hajek": "Hájek weighting"}


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """The two-sided test that the trial is planned for.

    `effect` is in the outcome's units; by default it is a tenth of the standard deviation that a0
    and a1 imply. `baseline` is a column that predicts the outcome without treatment. Only `hajek`
    needs it, since that estimator also pays for the variation that the column explains.
    """

    effect: float | None = None
    estimator: str = "aipw"
    significance: float = 0.05
    power: float = 0.8
    baseline: str | None = None

    def __post_init__(self) -> None:
        significance = fields.number(
            "significance", fields.share("significance", self.significance), least=1e-12, below=1
        )
        power = fields.number(
            "power", fields.share("power", self.power), above=significance, below=1
        )
        estimator = fields.choice("estimator", self.estimator, ESTIMATORS)
        fields.settle(self, significance=significance, power=power, estimator=estimator)
        if self.effect is not None:
            size = abs(fields.number("effect", self.effect))
            fields.settle(self, effect=fields.number("the size of effect", size, least=1e-50))
        if self.baseline is not None and estimator != "hajek":
            raise InputError(f"{estimator} makes no use of baseline. Drop it, or choose hajek.")

    def effect_in(self, problem: LearningTargeting) -> float:
        """The effect to detect."""
        typical = problem.program.view.trial.typical_variance
        spread = math.sqrt(typical / 2)
        if self.effect and self.effect > 4 * spread:
            raise InputError(
                f"effect {self.effect:g} is over four times the outcome's standard deviation,"
                f" {spread:.3g}. For 12 points of a yes-or-no outcome, write 0.12; for an outcome"
                " in other units, set a0 and a1."
            )
        return self.effect or 0.1 * spread

    def variance(self, problem: LearningTargeting, p: Floats) -> float:
        """n times the estimate's variance, where n also counts those who are not randomized."""
        rows = (p > 0) & (p < 1)
        weights = np.broadcast_to(problem.weights, len(p))[rows]
        if not (share := float(weights.sum())):
            return math.inf
        a0, a1 = (pick(bound, rows) for bound in problem.variances)
        if self.estimator == "hajek":
            baseline = pick(columns.read(problem.table, self._baseline(problem)), rows)
            explained = (baseline - dot(weights, baseline) / share) ** 2
            a0, a1 = a0 + explained, a1 + explained
        return dot(weights, variance(a0, a1, p[rows])) / share**2

    def people_needed(self, problem: LearningTargeting, variance: float) -> float:
        """n = (z_level + z_power)² · variance / effect², before rounding up."""
        return variance * (self._distance / self.effect_in(problem)) ** 2

    def sample_size(self, problem: LearningTargeting, variance: float) -> int | None:
        """The fewest people that give this power, or None if no number does."""
        needed = self.people_needed(problem, variance)
        return math.ceil(needed) if math.isfinite(needed) else None

    def detectable_effect(self, variance: float, people: float) -> float:
        """The smallest effect that this many people detect with this power."""
        return self._distance * math.sqrt(variance / people)

    @property
    def _distance(self) -> float:
        return NormalDist().inv_cdf(1 - self.significance / 2) + NormalDist().inv_cdf(self.power)

    def _baseline(self, problem: LearningTargeting) -> str:
        if self.baseline is not None:
            return self.baseline
        if isinstance(problem.variance, BaselineRisk):
            return problem.variance.column
        raise InputError(
            "hajek's variance depends on how the outcome varies between people. "
            "Give baseline: a column that predicts the outcome without treatment."
        )
