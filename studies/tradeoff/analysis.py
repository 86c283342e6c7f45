"""The analysis that a trial is planned for, and the precision of a targeting design under it."""

import math
from dataclasses import dataclass

import numpy as np

from ...base import fields
from ...base.arrays import Flags, Floats
from ...base.errors import InputError
from ...models.targeting import columns
from ...models.targeting.people import dot, pick
from ...models.targeting.problem import LearningTargeting
from ...models.targeting.response import Values, variance
from ...models.targeting.variance import BaselineRisk
from .power import PlannedTest

ESTIMATORS = {"aipw": "an efficient estimator (AIPW)", "hajek": "Hájek weighting"}


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """The two-sided test that a trial is planned for.

    Args:
        effect: The average effect to detect, in the outcome's units. Default: a tenth of the
            standard deviation that a0 and a1 imply.
        estimator: "aipw" (the default) or "hajek".
        significance: The chance of reporting an effect where there is none. Default: 0.05.
        power: The chance of detecting `effect`. Default: 0.8.
        baseline: A column that predicts the outcome without treatment. Only "hajek" needs it, since
            that estimator also pays for the variation that the column explains. Default: the
            column of a `BaselineRisk`.

    Raises:
        InputError: An argument is out of range.
    """

    effect: float | None = None
    estimator: str = "aipw"
    significance: float = 0.05
    power: float = 0.8
    baseline: str | None = None

    def __post_init__(self) -> None:
        for name in ("significance", "power"):
            fields.share(name, getattr(self, name))  # points out a percentage
        significance = fields.number("significance", self.significance, least=1e-12, below=1)
        power = fields.number("power", self.power, above=significance, below=1)
        estimator = fields.choice("estimator", self.estimator, ESTIMATORS)
        fields.store(self, significance=significance, power=power, estimator=estimator)
        if self.effect is not None:
            size = abs(fields.number("effect", self.effect))
            fields.store(self, effect=fields.number("the size of effect", size, least=1e-50))
        if self.baseline is not None and estimator != "hajek":
            raise InputError(f"{estimator} makes no use of baseline. Drop it, or choose hajek.")

    def effect_in(self, problem: LearningTargeting) -> float:
        """The effect to detect in this problem."""
        view = problem.program.view
        a0, a1 = (view.trial.mean(pick(a, view.interval.rows)) for a in problem.variances)
        deviation = math.sqrt((a0 + a1) / 2)
        if self.effect and self.effect > 4 * deviation:
            raise InputError(
                f"effect {self.effect:g} is over four times the outcome's standard deviation,"
                f" {deviation:.3g}. For 12 points of a yes-or-no outcome, write 0.12; for an"
                " outcome in other units, set a0 and a1."
            )
        return self.effect or 0.1 * deviation

    def variance(self, problem: LearningTargeting, p: Floats) -> float:
        """n times the estimate's variance, where n also counts those who are not randomized."""
        in_trial = (p > 0) & (p < 1)
        weights = np.broadcast_to(problem.weights, len(p))[in_trial]
        if not (share := float(weights.sum())):
            return math.inf
        a0, a1 = (pick(a, in_trial) for a in self._arm_variances(problem, in_trial))
        return dot(weights, variance(a0, a1, p[in_trial])) / share**2

    def freedom(self, problem: LearningTargeting, p: Floats) -> float:
        """The degrees of freedom that each person brings to the test.

        By Satterthwaite's rule, people or equal clusters at a chance of one half bring one each.
        Unequal sizes or chances bring fewer, since a few then carry most of the variance.
        """
        clusters, in_trial = problem.clusters, (p > 0) & (p < 1)
        if not in_trial.any():
            return math.inf
        p = np.where(in_trial, p, 0.5)
        counts: Values = np.where(in_trial, problem.counts, 0.0)
        total = squares = 0.0
        for a, chance in zip(self._arm_variances(problem, in_trial), (1 - p, p), strict=True):
            own = a / chance  # a person's part of the variance
            total += dot(counts, own)
            if clusters is None:
                squares += dot(counts, own * own / chance)
            else:
                squares += dot(
                    clusters.total(own, in_trial), clusters.total(own / chance, in_trial)
                )
        return total**2 / squares / problem.headcount if squares else math.inf

    def people_needed(
        self, problem: LearningTargeting, variance: float, freedom: float = math.inf
    ) -> float:
        """The people with whom `effect` is just detectable, before rounding up.

        `variance` and `freedom` are as the methods of those names give them for the `problem`.
        """
        return self.planned(self.effect_in(problem), variance, freedom).people_needed()

    def sample_size(
        self, problem: LearningTargeting, variance: float, freedom: float = math.inf
    ) -> int | None:
        """`people_needed`, rounded up, or None if no number of people is enough."""
        needed = self.people_needed(problem, variance, freedom)
        return math.ceil(needed) if math.isfinite(needed) else None

    def detectable_effect(self, variance: float, people: float, freedom: float = math.inf) -> float:
        """The smallest effect that this many `people` detect, at this `variance` and `freedom`."""
        return self.planned(0.0, variance, freedom).detectable_effect(people)

    def planned(self, effect: float, variance: float, freedom: float) -> PlannedTest:
        """The test of this `effect`, on a design with this `variance` and `freedom`."""
        return PlannedTest(
            effect=effect,
            variance=variance,
            freedom=freedom,
            significance=self.significance,
            power=self.power,
        )

    def _arm_variances(self, problem: LearningTargeting, in_trial: Flags) -> tuple[Values, Values]:
        """a0 and a1 with any clustering, and for Hájek with what the baseline would explain."""
        a0, a1 = problem.trial_variances(in_trial)
        if self.estimator != "hajek":
            return a0, a1
        weights = np.where(in_trial, problem.weights, 0.0)
        baseline = columns.read(problem.table, self._baseline(problem))
        deviations = baseline - dot(baseline, weights) / weights.sum()
        explained = deviations**2
        if (clusters := problem.clusters) is not None:  # only a cluster's total deviation counts
            sizes = clusters.total(1.0, in_trial).clip(1.0)
            explained = (clusters.total(deviations, in_trial) ** 2 / sizes)[clusters.codes]
        return a0 + explained, a1 + explained

    def _baseline(self, problem: LearningTargeting) -> str:
        if self.baseline is not None:
            return self.baseline
        if isinstance(problem.variance, BaselineRisk):
            return problem.variance.column
        raise InputError(
            "hajek's variance depends on how the outcome varies between people. "
            "Give baseline: a column that predicts the outcome without treatment."
        )
