"""From a comparison of two arms to everything that an estimate reports."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from ...base.arrays import Floats
from ...base.errors import InputError
from . import breakdown
from .checks import check_count
from .effect import Arms, bounds_with_gaps, check_arms
from .inference import Statistic, equality_p_value
from .outcome_model import Predictions
from .report import Estimate, Subgroup, TakeUp
from .trial import Trial


def check_trial(trial: Trial, outcome: str, treated: str, missing: str) -> None:
    """Refuse a trial that cannot be analysed. The other arguments are those of `estimate`."""
    gaps = np.isnan(trial.outcome)
    if missing == "refuse" and gaps.any():
        raise InputError(
            f"{outcome!r} is missing for {gaps.sum():,} of {len(gaps):,} people, first at "
            f"{trial.people.where(int(gaps.argmax()))}. Fill it in, or set missing to at-random "
            "to let similar people stand in for them."
        )
    check_arms(trial, np.ones(len(gaps), bool))
    check_count(trial.p, trial.treated, trial.cluster, treated)


@dataclass(frozen=True, eq=False)
class EstimationPlan:
    """What is asked of the whole trial and of each subgroup alike."""

    predicted: Predictions | None
    takers: Floats | None
    confidence: float

    def estimate(
        self,
        whole: Arms,
        outcome: str,
        subgroups: str | None,
        estimator: str,
        covariates: tuple[str, ...],
    ) -> Estimate:
        """Everything that is reported, given the names of the columns and the estimator."""
        trial, gaps = whole.trial, np.isnan(whole.trial.outcome)
        effect = whole.effect_on(trial.outcome, self.predicted)
        mean_untreated, mean_treated = whole.means(trial.outcome, self.predicted)
        by_label, p_value = self.subgroups(whole, subgroups) if subgroups else ({}, None)
        return Estimate(
            outcome=trial.people.name_of(outcome),
            estimator=estimator,
            **asdict(breakdown.summary(effect, self.confidence)),
            confidence=self.confidence,
            degrees_of_freedom=effect.freedom,
            mean_untreated=mean_untreated,
            mean_treated=mean_treated,
            lottery="; ".join(dict.fromkeys(map(str, trial.draws))),
            covariates=covariates,
            people=len(gaps),
            treated=int(trial.treated.sum()),
            never_treated=trial.never,
            always_treated=trial.always,
            below_min_probability=trial.too_certain,
            missing=int(gaps.sum()),
            missing_bounds=bounds_with_gaps(whole) if gaps.any() else None,
            cluster=trial.cluster_column,
            clusters=len(trial.units.sizes) if trial.clustered else None,
            take_up=self.take_up(whole, effect),
            subgroup_column=trial.people.name_of(subgroups) if subgroups else None,
            subgroups=by_label,
            subgroup_p_value=p_value,
        )

    def take_up(self, comparison: Arms, effect: Statistic) -> TakeUp | None:
        """The effect on those who take up the offer, given that of the offer."""
        if self.takers is None:
            return None
        rate_if_not, _ = comparison.means(self.takers)
        on_take_up = comparison.effect_on(self.takers)
        return breakdown.take_up_effect(effect, on_take_up, rate_if_not, self.confidence)

    def subgroups(self, whole: Arms, column: str) -> tuple[dict[str, Subgroup], float]:
        """Each subgroup's result, and the p-value for the same effect in all."""
        trial = whole.trial
        codes, labels = breakdown.subgroups_of(trial.people, column)
        effects, results = {}, {}
        for code, label in enumerate(labels):
            part = replace(whole, inside=codes == code, among=f" with {column} {label!r}")
            check_arms(trial, part.inside, part.among)
            effects[label] = part.effect_on(trial.outcome, self.predicted)
            results[label] = Subgroup(
                **asdict(breakdown.summary(effects[label], self.confidence)),
                people=int(part.inside.sum()),
                treated=int(trial.treated[part.inside].sum()),
                take_up=self.take_up(part, effects[label]),
            )
        most_freedom = whole.most_freedom
        differences = breakdown.differences_from_first(effects, most_freedom, self.confidence)
        for label, found in differences.items():
            results[label] = replace(results[label], difference=found)
        return results, equality_p_value(list(effects.values()), most_freedom)
