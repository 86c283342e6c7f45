"""The average effect in a finished trial, with an interval that fits the lottery that was used."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ...models import fields
from ...models.arrays import Floats
from ...models.errors import InputError
from ...models.table import Table
from ...models.targeting.columns import PROBABILITY, TREATED, holds_a_draw
from ..assignment.draw import Draw, column_names, recorded_draws
from ..assignment.ids import ID, check_distinct
from . import breakdown
from .balance import Balance
from .checks import check_count
from .effect import Comparison, bounds_with_gaps, check_arms
from .inference import Statistic, equality_p_value
from .outcome_model import Predictions, features, predictions
from .outcomes import with_outcomes
from .report import Estimate, Subgroup, TakeUp
from .trial import Layout, Trial, recorded_id

ESTIMATORS = ("aipw", "hajek")
MISSING = ("refuse", "at-random")

_MOST_STRATUM_LABELS = 20  # of a column that AIPW adjusts for unasked
_CLUSTERS_PER_LABEL = 20  # with fewer, the strata's means would only add noise


def estimate(
    data: Any,
    outcome: str,
    *,
    treated: str = TREATED,
    probability: str | float = PROBABILITY,
    estimator: str = "aipw",
    covariates: str | Iterable[str] | None = None,
    cluster: str | None = None,
    take_up: str | None = None,
    subgroups: str | None = None,
    outcomes: Any = None,
    id: str | None = None,
    missing: str = "refuse",
    min_probability: float = 0.0,
    draw: Draw | None = None,
    confidence: float = 0.95,
    seed: int = 0,
) -> Estimate:
    """Estimate the average effect of treatment in a randomized trial.

    Args:
        data: The table that `assign` made, or any with known probabilities, with a row for each
            person. Several draws may be stacked.
        outcome: The outcome's column: numbers, or yes and no.
        treated: The column that says who was assigned to treatment (default `"treated"`).
        probability: The column of each person's chance (default `"probability"`), one number
            for everyone, or `"equal"` for the share treated.
        estimator: `"aipw"` (the default) predicts the outcome and weights the residuals.
            `"hajek"` only weights.
        covariates: More columns for AIPW to adjust for. They must predate the draw.
        cluster: The column of classes, households or the like, within which outcomes may be
            correlated. By default, the one that the draw recorded.
        take_up: A column that says who got the treatment, in either arm. It adds the effect on
            those who take up the offer.
        subgroups: A column of labels that predate the draw. It adds the effect in each subgroup,
            and a test of their difference.
        outcomes: A second table, matched by id, that holds the outcome and any other column
            that `data` lacks.
        id: The column that tells people apart. By default the draw's, or `"id"` if there is one.
        missing: `"refuse"` (the default) stops at a missing outcome. With `"at-random"`, people
            of the same arm and a like probability stand in.
        min_probability: Leave out people whose chance of either arm is below this (default 0).
        draw: How the lottery was run, in place of the table's record of it.
        confidence: The level of the intervals (default 0.95).
        seed: Sets AIPW's folds (default 0).

    Returns:
        An `Estimate`, with the `effect`, its `standard_error` and its `interval`.

    Raises:
        InputError: The table contradicts its record or its probabilities, an id is repeated, an
            outcome is missing, an arm has fewer than two people or clusters, or a large band of
            people has nobody in one arm.

    Example:
        >>> trial = {"treated": [1, 1, 1, 0, 0, 0], "score": [7, 8, 9, 4, 5, 6]}
        >>> round(estimate(trial, "score", probability=0.5).effect, 6)
        3.0
    """
    estimator = fields.choice("estimator", estimator, ESTIMATORS)
    missing = fields.choice("missing", missing, MISSING)
    confidence = fields.share("confidence", confidence)
    confidence = fields.number("confidence", confidence, above=0, below=1)
    min_probability = fields.number("min_probability", min_probability, least=0, most=0.5)
    rng = np.random.default_rng(fields.whole("seed", seed))
    named = column_names("covariates", covariates)
    if named and estimator == "hajek":
        raise InputError("hajek takes no covariates. Use aipw.")

    table = Table.of(data)
    layout = Layout(
        outcome=outcome, treated=treated, probability=probability, id=id, cluster=cluster
    )
    traits = [name for name in (*named, cluster, subgroups) if name is not None]
    if outcomes is not None:
        table = _joined(table, Table.of(outcomes), layout, take_up, traits)
    _check_present(table, traits)
    results = {table.name_of(name) for name in (outcome, treated, take_up) if name is not None}
    if clash := results.intersection(map(table.name_of, traits)):
        raise InputError(
            f"{clash.pop()!r} is the outcome or treatment, so it is no covariate, cluster or "
            "subgroup."
        )

    trial = Trial.of(table, layout, draw, min_probability)
    gaps = np.isnan(trial.outcome)
    if missing == "refuse" and gaps.any():
        raise InputError(
            f"{outcome!r} is missing for {gaps.sum():,} of {len(gaps):,} people, first at "
            f"{trial.people.where(int(gaps.argmax()))}. Fill it in, or set missing to at-random "
            "to let similar people stand in for them."
        )
    everyone = np.ones(len(gaps), bool)
    check_arms(trial, everyone)
    check_count(trial.p, trial.treated, trial.cluster, treated)

    predicted = None
    if estimator == "aipw":
        named = _covariates(trial, named, barred=results)
        x = features(trial.people, trial.p, named)
        predicted = predictions(x, trial.treated, trial.outcome, trial.cluster, rng)
    takers = None
    if take_up is not None:
        takers = breakdown.take_up_flags(trial.people, take_up, trial.treated, ~gaps)
    analysis = _Analysis(predicted, takers, confidence)
    whole = Comparison(trial, Balance.of(trial, rng), everyone)
    effect = whole.effect_on(trial.outcome, predicted)
    mean_untreated, mean_treated = whole.means(trial.outcome, predicted)
    by_label, p_value = analysis.subgroups(whole, subgroups) if subgroups else ({}, None)
    return Estimate(
        outcome=table.name_of(outcome),
        estimator=estimator,
        **asdict(breakdown.summary(effect, confidence)),
        confidence=confidence,
        degrees_of_freedom=effect.freedom,
        mean_untreated=mean_untreated,
        mean_treated=mean_treated,
        lottery="; ".join(dict.fromkeys(map(str, trial.draws))),
        covariates=named,
        people=len(gaps),
        treated=int(trial.treated.sum()),
        never_treated=trial.never,
        always_treated=trial.always,
        below_min_probability=trial.too_certain,
        missing=int(gaps.sum()),
        missing_bounds=bounds_with_gaps(trial) if gaps.any() else None,
        cluster=trial.cluster_column,
        clusters=len(trial.units.sizes) if trial.clustered else None,
        take_up=analysis.take_up(whole, effect),
        subgroup_column=table.name_of(subgroups) if subgroups else None,
        subgroups=by_label,
        subgroup_p_value=p_value,
    )


@dataclass(frozen=True, eq=False)
class _Analysis:
    """What is asked of the whole trial and of each subgroup alike."""

    predicted: Predictions | None
    takers: Floats | None
    confidence: float

    def take_up(self, comparison: Comparison, effect: Statistic) -> TakeUp | None:
        if self.takers is None:
            return None
        rate_if_not, _ = comparison.means(self.takers)
        on_take_up = comparison.effect_on(self.takers)
        return breakdown.take_up_effect(effect, on_take_up, rate_if_not, self.confidence)

    def subgroups(self, whole: Comparison, column: str) -> tuple[dict[str, Subgroup], float]:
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


def _joined(
    table: Table, outcomes: Table, layout: Layout, take_up: str | None, traits: list[str]
) -> Table:
    """The table with the outcome, and with the other columns that only `outcomes` has."""
    recorded = recorded_draws(table)[0] if holds_a_draw(table) else ()
    key = layout.id or recorded_id(table, recorded) or ID
    numbers = [layout.outcome]
    if take_up is not None and take_up not in table:
        numbers.append(take_up)
    lacking = [name for name in dict.fromkeys(traits) if name not in table and name in outcomes]
    check_distinct(table, key, "Outcomes are matched by id, so each person needs one row.")
    return with_outcomes(table, outcomes, key, numbers, lacking)


def _check_present(table: Table, names: list[str]) -> None:
    for name in names:
        try:
            table.name_of(name)
        except InputError as error:
            if not holds_a_draw(table):
                raise
            advice = "If the draw left that column out, put it in the table of outcomes."
            raise InputError(f"{error} {advice}") from None


def _covariates(trial: Trial, named: tuple[str, ...], barred: set[str]) -> tuple[str, ...]:
    """Those named, and the columns that the draw itself used: no other is known to predate it."""
    people = trial.people
    chosen = [people.name_of(name) for name in named]
    most_labels = _MOST_STRATUM_LABELS
    if trial.clustered:
        most_labels = min(most_labels, len(trial.units.sizes) // _CLUSTERS_PER_LABEL)
    for draw in (*trial.recorded, *trial.draws):
        scores = [name for name in (draw.risk, draw.order) if name and name in people]
        strata = [name for name in draw.strata if name in people]
        strata = [name for name in strata if len(people.groups(name)[1]) <= most_labels]
        chosen += [name for name in map(people.name_of, scores + strata) if name not in barred]
    return tuple(dict.fromkeys(chosen))
