"""The average effect in a finished trial, with an interval that fits the lottery that was used."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...base import fields
from ...base.errors import InputError
from ...models.targeting.columns import PROBABILITY, TREATED
from ...tables.records import holds_a_draw
from ...tables.table import Table
from ..assignment.draw import Draw, column_names, recorded_draws
from ..assignment.ids import ID, check_distinct
from ..ledger import Ledger
from ..term_trial.estimating import estimate_terms
from ..term_trial.reading import ledgers_in
from . import breakdown
from .analysis import EstimationPlan, check_trial
from .balance import Balance
from .effect import Arms
from .outcome_model import features, predictions
from .outcomes import with_outcomes
from .report import Estimate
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
    step: str = "step",
    group: str | None = None,
    missing: str = "refuse",
    min_probability: float = 0.0,
    draw: Draw | None = None,
    confidence: float = 0.95,
    seed: int = 0,
) -> Estimate:
    """Estimate the average effect of treatment in a randomized trial.

    Args:
        data: The table that `assign` made, or any with known probabilities, with a row for each
            person. Several draws may be stacked. Or the `Ledger` of a trial over time, or a list
            of several terms' ledgers.
        outcome: The outcome's column: numbers, or yes and no.
        treated: The column that says who was assigned to treatment (default `"treated"`).
        probability: The column of each person's chance (default `"probability"`), one number
            for everyone, or `"equal"` for the share treated.
        estimator: `"aipw"` (the default) predicts the outcome and weights the residuals.
            `"hajek"` only weights.
        covariates: More columns for AIPW to adjust for. They must predate the draw.
        cluster: The column of classes, households or the like, within which outcomes may be
            correlated. By default, the one that the draw recorded. A ledger's own always holds.
        take_up: A column that says who got the treatment, in either arm. It adds the effect on
            those who take up the offer.
        subgroups: A column of labels that predate the draw. It adds the effect in each subgroup,
            and a test of their difference.
        outcomes: A second table, matched by id, that holds the outcome and any other column
            that `data` lacks. For ledgers it may be a list with a table for each, and a table may
            be the term's records, in which anyone who ever failed has the outcome 1.
        id: The column that tells people apart. By default the draw's, or `"id"` if there is one.
        step: The column of steps (default `"step"`), if a ledger's outcomes are the term's records.
        group: Their column of groups, if people are in several. By default `"group"`, if any.
        missing: `"refuse"` (the default) stops at a missing outcome. With `"at-random"`, people
            of the same arm and a like probability stand in.
        min_probability: Leave out people whose chance of either arm is below this (default 0).
        draw: How the lottery was run, in place of the table's record of it.
        confidence: The level of the intervals (default 0.95).
        seed: Sets AIPW's folds (default 0).

    Returns:
        An `Estimate`, with the `effect`, its `standard_error` and its `interval`. For ledgers it
        is a `TermEstimate`: the effect is among the treated, with `prevented` and `efficacy`.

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

    data = data if isinstance(data, Ledger | list | tuple) else Table.of(data)
    if ledgers := ledgers_in(data):
        unused = {
            "covariates": named,
            "draw": draw,
            "treated": treated != TREATED,
            "probability": probability != PROBABILITY,
        }
        if given := [name for name, is_given in unused.items() if is_given]:
            raise InputError(
                f"a ledger records its own lottery and predictions, so leave out {given[0]}."
            )
        return estimate_terms(
            ledgers,
            outcome,
            outcomes,
            id=id,
            step=step,
            group=group,
            adjust=estimator == "aipw",
            cluster=cluster,
            take_up=take_up,
            subgroups=subgroups,
            missing=missing,
            min_probability=min_probability,
            confidence=confidence,
        )

    if isinstance(outcomes, list | tuple):
        raise InputError("only ledgers take several tables of outcomes. Stack them into one.")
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
    check_trial(trial, outcome, treated, missing)
    predicted = None
    if estimator == "aipw":
        named = _covariates(trial, named, barred=results)
        x = features(trial.people, trial.p, named)
        predicted = predictions(x, trial.treated, trial.outcome, trial.cluster, rng)
    takers, seen = None, ~np.isnan(trial.outcome)
    if take_up is not None:
        takers = breakdown.take_up_flags(trial.people, take_up, trial.treated, seen)
    whole = Arms(trial, Balance.of(trial, rng), np.ones(len(seen), bool))
    return EstimationPlan(predicted, takers, confidence).estimate(
        whole, outcome, subgroups, estimator, named
    )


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
