"""The average effect in a finished trial, with an interval that fits the lottery that was used."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...models import fields
from ...models.arrays import Flags, Floats
from ...models.errors import InputError
from ...models.table import Table
from ...models.targeting.columns import PROBABILITY, TREATED
from ..assignment.draw import Draw, column_names
from .outcome_model import features, predictions
from .report import Estimate
from .trial import Trial, with_outcomes
from .variance import luck, standard_error, student

ESTIMATORS = ("aipw", "hajek")
MISSING = ("refuse", "at-random")


def estimate(
    data: Any,
    outcome: str,
    *,
    treated: str = TREATED,
    probability: str | float = PROBABILITY,
    estimator: str = "aipw",
    covariates: str | Iterable[str] | None = None,
    outcomes: Any = None,
    id: str = "id",
    missing: str = "refuse",
    draw: Draw | None = None,
    confidence: float = 0.95,
    seed: int = 0,
) -> Estimate:
    """Estimate the effect from the table that `assign` made, or any with known probabilities.

    `outcomes` is a second table that holds the outcome by `id`. `covariates` must predate the
    treatment. `draw` describes a lottery of which the table has no record. `seed` sets the folds.
    """
    estimator = fields.choice("estimator", estimator, ESTIMATORS)
    confidence = fields.number(
        "confidence", fields.share("confidence", confidence), above=0, below=1
    )
    rng = np.random.default_rng(fields.whole("seed", seed))
    table = Table.of(data)
    if outcomes is not None:
        table = with_outcomes(table, Table.of(outcomes), id, outcome)
    trial = Trial.of(table, outcome, treated, probability, draw)
    gaps = np.isnan(trial.outcome)
    if fields.choice("missing", missing, MISSING) == "refuse" and gaps.any():
        raise InputError(
            f"{outcome!r} is missing for {gaps.sum():,} of {len(gaps):,} people, first at "
            f"{trial.people.where(int(gaps.argmax()))}. Fill it in, or set missing to at-random "
            "to let similar people stand in for them."
        )
    named = column_names("covariates", covariates)
    if estimator == "aipw":
        named = _covariates(trial, named, {table.name_of(outcome), table.name_of(treated)})
        x = features(trial.people, trial.p, named)
        fitted = predictions(x, trial.treated, trial.outcome, rng)
    elif named:
        raise InputError("hajek takes no covariates. Use aipw.")
    else:
        fitted = np.zeros(len(gaps)), np.zeros(len(gaps))
    weight = _weights(trial, gaps)
    mean_untreated, mean_treated, residual = _means(trial, trial.outcome, weight, fitted)
    error, freedom = standard_error(trial, residual, weight, fitted[1] - fitted[0], rng)
    if estimator == "aipw":
        error *= luck(trial, residual, weight, fitted)
    effect = mean_treated - mean_untreated
    margin, p_value = student(effect, error, freedom, confidence)
    return Estimate(
        outcome=table.name_of(outcome),
        estimator=estimator,
        effect=effect,
        standard_error=error,
        interval=(effect - margin, effect + margin),
        confidence=confidence,
        p_value=p_value,
        mean_untreated=mean_untreated,
        mean_treated=mean_treated,
        lottery="; ".join(dict.fromkeys(map(str, trial.draws))),
        covariates=named,
        people=len(gaps),
        treated=int(trial.treated.sum()),
        never_treated=trial.never,
        always_treated=trial.always,
        missing=int(gaps.sum()),
        missing_bounds=_bounds(trial) if gaps.any() else None,
    )


def _covariates(trial: Trial, named: tuple[str, ...], barred: set[str]) -> tuple[str, ...]:
    """Those named, and the columns that the draw itself used: no other is known to predate it."""
    people = trial.people
    chosen = [people.name_of(name) for name in named]
    if clash := barred.intersection(chosen):
        raise InputError(f"{clash.pop()!r} is the outcome or treatment, so it is no covariate.")
    for draw in trial.draws:
        scores = [name for name in (draw.risk, draw.order) if name and name in people]
        groups = [name for name in draw.strata if len(people.groups(name)[1]) <= 20]
        chosen += [name for name in map(people.name_of, scores + groups) if name not in barred]
    return tuple(dict.fromkeys(chosen))


def _weights(trial: Trial, gaps: Flags) -> Floats:
    """One over the chance of being seen in one's arm, scaled to sum to 1 in each arm.

    The chance of having an outcome is taken by arm and, where there are enough, by fifth of p.
    """
    arm = trial.treated.astype(np.intp)
    weight = ~gaps / np.where(trial.treated, trial.p, 1 - trial.p)
    if gaps.any():
        cell = 2 * np.searchsorted(np.quantile(trial.p, [0.2, 0.4, 0.6, 0.8]), trial.p) + arm
        cell = cell if np.bincount(cell, ~gaps)[cell].min() >= 5 else arm
        weight *= np.bincount(cell)[cell] / np.bincount(cell, ~gaps)[cell]
    return weight / np.bincount(arm, weight)[arm]


def _means(
    trial: Trial, outcome: Floats, weight: Floats, fitted: tuple[Floats, Floats]
) -> tuple[float, float, Floats]:
    """Each arm's mean, as the model's plus the weighted residuals', and the centred residuals."""
    arm = trial.treated.astype(np.intp)
    residual = np.nan_to_num(outcome - np.choose(arm, fitted))
    offset = np.bincount(arm, weight * residual)
    untreated, treated = (float(fitted[side].mean() + offset[side]) for side in (0, 1))
    return untreated, treated, residual - offset[arm]


def _bounds(trial: Trial) -> tuple[float, float]:
    """Manski's bounds: Hájek's estimate with every gap at its worst, and at its best."""
    gaps, zero = np.isnan(trial.outcome), np.zeros(len(trial.p))
    weight = _weights(trial, np.zeros_like(gaps))
    least, most = np.nanmin(trial.outcome), np.nanmax(trial.outcome)

    def effect(if_treated: float, if_not: float) -> float:
        filled = np.where(gaps, np.where(trial.treated, if_treated, if_not), trial.outcome)
        untreated, treated, _ = _means(trial, filled, weight, (zero, zero))
        return treated - untreated

    return effect(least, most), effect(most, least)
