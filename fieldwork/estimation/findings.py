"""From a comparison of two arms to everything that an estimate reports."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...base.errors import InputError
from .effect import Arms
from .inference import Statistic, difference, equality_p_value, ratio, ratio_interval
from .options import AnalysisPlan
from .outcome_model import Predictions
from .report import Effect, Estimate, Subgroup, TakeUp, TermEstimate

MOST_SUBGROUPS = 30

_NO_RISE = 1e-12  # in take-up


@dataclass(frozen=True, eq=False)
class Findings:
    """The answers for the people whom `arms` compares: everyone, or one subgroup."""

    arms: Arms
    predicted: Predictions | None

    @property
    def plan(self) -> AnalysisPlan:
        """What is asked."""
        return self.arms.trial.plan

    @cached_property
    def effect(self) -> Statistic:
        """The effect of the offer on the outcome."""
        return self.arms.effect_on_outcome(self.predicted)

    def report(self) -> Estimate:
        """The whole trial's report."""
        trial, plan = self.arms.trial, self.plan
        gaps = int(np.isnan(trial.outcome).sum())
        means = self.arms.means(trial.outcome, self.predicted)
        if trial.is_yes_or_no:  # adjustment can take the share of a rare outcome below 0
            means = tuple(mean if -1e-9 <= mean <= 1 + 1e-9 else math.nan for mean in means)
        subgroups, p_value = self._subgroups(plan.subgroups) if plan.subgroups else ({}, None)
        figures: dict[str, Any] = {
            **vars(self._summary(self.effect)),
            "outcome": trial.outcome_column,
            "yes_or_no": trial.is_yes_or_no,
            "better": plan.better,
            "estimator": plan.estimator,
            "confidence": plan.confidence,
            "degrees_of_freedom": self.effect.freedom,
            "mean_untreated": means[0],
            "mean_treated": means[1],
            "lottery": "; ".join(dict.fromkeys(map(str, trial.draws))),
            "covariates": trial.covariates,
            "people": len(trial.p),
            "treated": int(trial.treated.sum()),
            "never_treated": trial.never,
            "always_treated": trial.always,
            "below_min_probability": trial.too_certain,
            "missing": gaps,
            "missing_bounds": self.arms.bounds_with_gaps() if gaps else None,
            "cluster": trial.cluster_column,
            "clusters": len(trial.units.sizes) if trial.clustered else None,
            "take_up": self._take_up(),
            "subgroup_column": plan.subgroups and trial.people.name_of(plan.subgroups),
            "subgroups": subgroups,
            "subgroup_p_value": p_value,
        }
        if not trial.terms:
            return Estimate(**figures)
        figures["lottery"] = "at each step, as the ledger records"
        figures["estimator"] = "aipw" if self.predicted else "hajek"
        if trial.is_yes_or_no:
            figures |= self._failures_prevented()
        return TermEstimate(**figures, terms=trial.terms)

    def _summary(self, statistic: Statistic, reach: float = 1.0) -> Effect:
        """A statistic as it is reported. On a yes-or-no outcome it lies within ± `reach`."""
        limit = reach if self.arms.trial.is_yes_or_no else math.inf
        if abs(statistic.value) > limit + 1e-9 and not statistic.withheld:
            beyond = "it is more than a yes-or-no outcome can change, so there are too few people"
            statistic = replace(statistic, withheld=beyond)
        low, high = statistic.interval(self.plan.confidence)
        return Effect(
            effect=statistic.value,
            standard_error=statistic.standard_error,
            interval=(low, high) if math.isinf(low) else (max(low, -limit), min(high, limit)),
            p_value=statistic.p_value,
            withheld=statistic.withheld,
        )

    def _take_up(self) -> TakeUp | None:
        """Wald's estimate: the offer's effect on the outcome, over its effect on take-up."""
        if (takers := self.arms.trial.takers) is None:
            return None
        rate_if_not, rate_if_offered = self.arms.means(takers)
        rise = self.arms.effect_on(takers)
        if abs(rise.value) > _NO_RISE:
            found = self._summary(ratio(self.effect, rise))
        else:
            unknown = Statistic(math.nan, rise.scores, 1, "the offer did not change take-up")
            found = self._summary(unknown)
        if not found.withheld:
            interval = ratio_interval(self.effect, rise, self.plan.confidence)
            # The ratio is 0 just when the effect of the offer is.
            found = replace(found, interval=interval, p_value=self.effect.p_value)
        return TakeUp(**vars(found), rate_if_offered=rate_if_offered, rate_if_not=rate_if_not)

    def _subgroups(self, column: str) -> tuple[dict[str, Subgroup], float]:
        """Each subgroup's result, and the p-value for the same effect in those with intervals."""
        trial, most_freedom = self.arms.trial, self.arms.most_freedom
        codes, labels = trial.people.groups(column)
        if not 2 <= len(labels) <= MOST_SUBGROUPS:
            raise InputError(
                f"subgroups need from 2 to {MOST_SUBGROUPS} labels, but {column!r} has"
                f" {len(labels):,}."
            )
        trial.check_count(codes)
        effects: list[Statistic] = []
        results = {}
        for code, label in enumerate(labels):
            arms = replace(self.arms, inside=codes == code, among=f" with {column} {label!r}")
            trial.check_arms(arms.inside, arms.among)
            part = replace(self, arms=arms)
            contrast = difference(part.effect, effects[0], most_freedom) if effects else None
            effects.append(part.effect)
            results[label] = Subgroup(
                **vars(self._summary(part.effect)),
                people=int(arms.inside.sum()),
                treated=int(trial.treated[arms.inside].sum()),
                difference=self._summary(contrast, reach=2) if contrast else None,
                take_up=part._take_up(),
            )
        return results, equality_p_value([e for e in effects if not e.withheld], most_freedom)

    def _failures_prevented(self) -> dict[str, Any]:
        """The failures prevented, as a number and as a share of those that the treated risked."""
        effect, treated = self.effect, int(self.arms.trial.treated.sum())
        low, high = self._summary(effect).interval
        without = self.arms.mean_untreated(effect, self.predicted)
        efficacy, least, most = math.nan, -math.inf, 1.0
        if without.value > 0:
            prevented = replace(effect, value=-effect.value, scores=-effect.scores)
            efficacy = prevented.value / without.value
            least, most = ratio_interval(prevented, without, self.plan.confidence)
        return {
            "better": self.plan.better or "lower",
            "prevented": -effect.value * treated,
            "prevented_interval": (-high * treated, -low * treated),
            "efficacy": efficacy,
            "efficacy_interval": (least, min(most, 1.0)),
        }
