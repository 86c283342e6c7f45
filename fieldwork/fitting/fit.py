"""From past records to a model of the next cohort."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ...base import fields
from ...base.errors import InputError
from ...models.over_time.rates import CountStates
from ...models.over_time.states import MOST_STATES
from ..ledger import Ledger
from ..panel import NEVER, Panel
from .accuracy import Accuracy
from .bands import BANDS
from .covariates import checked_columns
from .outcomes import Outcomes, with_outcomes
from .report import Fit
from .score import RiskScore
from .warning_models import DESCRIPTIONS, WarningModels

MODELS = ("auto", "prior", *DESCRIPTIONS)
MOST_FITTED_STEPS = 730  # the most whose rates fit in an instance file
MOST_FITTED_GROUPS = 200  # each has its own models, or its own feature in a score
MOST_MOVES = 2_000_000  # between the bands of a score: the most that fit in an instance file
FEWEST_RESAMPLES, MOST_RESAMPLES = 40, 100_000


def fit(
    panel: Any,
    *,
    covariates: Sequence[str] = (),
    score: str | None = None,
    ledger: Any = None,
    model: str = "auto",
    bootstrap: int = 200,
    early_stops: str | None = None,
    seed: int = 0,
    **columns: str,
) -> Fit:
    """Learn from past records who fails, and how risk changes from step to step.

    With `covariates` or a `score`, the model is a risk score. With neither, it is the best of
    several models of the warnings alone. People who were treated are censored from then on.

    Args:
        panel: A `Panel`, or a table with a panel's usual columns; or a list of them, one for each
            past cohort.
        covariates: Columns of numbers or labels, known at their row's step, to learn a score from.
            The panel's signal is used too, if it has one. No other column is.
        score: A column with an office's own score at each step, to calibrate and use as it is.
        ledger: The `Ledger` of the cohort, or its table, which says who was treated when; or a
            list with one for each cohort, in order. A trial's controls count as untreated.
        model: For warnings alone: "beta", "mixture", "nonparametric" or "rates". "auto" takes the
            simplest whose held-out likelihood is within one standard error of the best, and
            "prior" does so among the first three, which are the paper's.
        bootstrap: For warnings alone, the resamples of people behind the intervals, or 0 for none.
        early_stops: What became of those whose rows stop early with no failure, exit or
            treatment: "exited" if they left out of danger, or "censored" if they could still have
            failed. It is needed if there are more than a few, and no column of exits.
        seed: Fixes the folds and the resamples.
        **columns: The names of a table's columns, as for `Panel.of`, such as `exited="graduated"`.

    Returns:
        The fitted model. Its `problem` method gives an instance to solve, save or run.

    Raises:
        InputError: If the records cannot be read, a group has no failure or only one person, a
            column holds the outcome, many histories stop early with no cause, or the panel is past
            the limits on steps and groups.

    Example:
        >>> from forestall.instances import synthetic_marks
        >>> fitted = fit(synthetic_marks(500), covariates=["mark", "entry_route"])
        >>> fitted.model, fitted.problem(budget=0.1).horizon
        ('score', 7)
    """
    model, seed = fields.choice("model", model, MODELS), fields.whole("seed", seed)
    bootstrap = _resamples(bootstrap)
    if isinstance(panel, Panel) and columns:
        raise InputError(f"a Panel is read already. Give {', '.join(columns)} to Panel.of.")
    panel = Panel.of(panel, **columns)
    if ledger is not None:
        panel = _with_ledgers(panel, ledger if isinstance(ledger, list | tuple) else [ledger])
    read = checked_columns(panel, covariates, "covariates")
    if score is not None:
        if read:
            raise InputError(
                "give covariates or a score, not both. To improve on a score, name it as a"
                " covariate."
            )
        read = checked_columns(panel, score, "score")
    if read and model != "auto":
        raise InputError(f"the model {model!r} reads only warnings. Leave it out to fit a score.")
    outcomes = Outcomes(with_outcomes(panel, early_stops))
    _check_fittable(outcomes, scored=bool(read))

    learned: RiskScore | WarningModels
    if read:
        learned = RiskScore.of(outcomes, read, score is not None, seed)
        strongest_first = list(learned.influence())
    else:
        with threadpool_limits(1):  # on thousands of small products, threads only wait
            learned = WarningModels.of(outcomes, model, bootstrap, seed)
        strongest_first = list(learned.columns)
    accuracy = Accuracy(outcomes, learned.held_out, learned.fold)
    accuracy.check_not_given_away(strongest_first)
    return Fit(
        outcomes=outcomes, learned=learned, accuracy=accuracy, seed=seed, early_stops=early_stops
    )


def _resamples(bootstrap: object) -> int:
    count = fields.whole("bootstrap", bootstrap, most=MOST_RESAMPLES)
    if 0 < count < FEWEST_RESAMPLES:
        raise InputError(
            f"bootstrap of {count} is too few for an interval. Give {FEWEST_RESAMPLES} or more"
            " resamples, or 0 for none."
        )
    return count


def _with_ledgers(panel: Panel, ledgers: Sequence[Any]) -> Panel:
    """The panel with the treatments in its cohorts' ledgers. None stands for a cohort with none."""
    if len(ledgers) != (cohorts := panel.cohort.max() + 1):
        raise InputError(
            f"the ledgers number {len(ledgers)} and the cohorts {cohorts}. Give one ledger for each"
            " cohort, in order, with none in the place of a cohort in which nobody was treated."
        )
    treated = [{} if ledger is None else Ledger.of(ledger).treated_at() for ledger in ledgers]
    people = list(zip(panel.cohort.tolist(), panel.ids, strict=True))
    listed = {(cohort, id) for cohort, steps in enumerate(treated) for id in steps}
    if strangers := listed.difference(people):
        cohort, id = min(strangers)
        raise InputError(
            f"ledger {cohort + 1} has id {id!r} as treated, but its cohort's records have no such"
            " id. Check the order of the ledgers, and that ids are spelt the same in both."
        )
    return panel.with_treatments(np.array([treated[at].get(id, NEVER) for at, id in people]))


def _check_fittable(outcomes: Outcomes, scored: bool) -> None:
    panel, steps = outcomes.panel, outcomes.panel.last_step
    if steps > MOST_FITTED_STEPS:
        raise InputError(
            f"the panel has {steps:,} steps, and the most that can be fitted is"
            f" {MOST_FITTED_STEPS:,}. Use longer steps."
        )
    by_size = (
        MOST_MOVES // (steps * BANDS**2) if scored else MOST_STATES // CountStates(steps + 1).size
    )
    if len(panel.groups) > (most := min(MOST_FITTED_GROUPS, by_size)):
        raise InputError(
            f"the panel has {len(panel.groups):,} groups, and the most for {steps:,} steps is"
            f" {most}. Merge those that are alike."
        )
    groups = len(panel.groups)
    people = np.bincount(panel.group, panel.untreated[panel.first_row], groups)
    failures = np.bincount(panel.group, outcomes.failed, groups)
    for name, size, failed in zip(panel.groups, people, failures, strict=True):
        if size < 2 or not failed:
            whose, remedy = "the panel", "Check the column that marks failures, or add records."
            if panel.grouped:
                whose, remedy = f"group {name!r}", "Merge it with another, or fit without groups."
            lack = "only one person" if failed else "no failures"
            lack += " left untreated" * (not panel.untreated.all())
            raise InputError(f"{whose} has {lack}, so its risks cannot be estimated. {remedy}")
