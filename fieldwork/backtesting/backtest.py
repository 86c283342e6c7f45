"""`backtest`: fit on past cohorts, and replay each policy on the records of another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...base import fields
from ...base.arrays import Ints
from ...base.errors import InputError, require
from ...models.over_time.problem import OverTimeAllocation
from ...models.trial.problem import OverTimeTrial
from ..fitting.fit import fit
from ..fitting.outcomes import with_outcomes
from ..fitting.posing import group_horizons
from ..fitting.report import Fit
from ..locating import group_numbers, panel_for
from ..panel import NEVER, Panel
from ..replanning.checks import in_shares, over_time
from .report import Backtest
from .term import PastTerm

BUDGETS = (0.05, 0.1, 0.25)
MOST_BUDGETS = 100
MOST_LABELS = 200  # in a column to report on
_SHARED_COLUMNS = ("id", "step", "signal", "failed", "exited", "group")  # by both cohorts
_MOST_PAPER_STATES = 100_000  # past this, a score's backtest leaves out the paper's policies


def backtest(
    train: Any,
    test: Any,
    budget: float | Sequence[float] | None = None,
    *,
    constraints: Sequence[Any] = (),
    horizon: int | None = None,
    by: str | Sequence[str] = (),
    caution: float | None = None,
    early_stops: str | None = None,
    seed: int = 0,
    **learning: Any,
) -> Backtest:
    """Count the failures that each policy would have reached in time, in a past cohort.

    A failure counts as prevented if the person was treated before it. That assumes that treatment
    always works, and that nobody in the records had any. At each step a policy sees only the
    records up to that step.

    Args:
        train: What to learn from, as `fit` takes it; or a `Fit`; or an `OverTimeAllocation`, which
            is replayed as it stands, with its own costs, constraints and timing.
        test: The cohort to replay on: a `Panel`, or a table with the same columns.
        budget: One or more shares of the test cohort that can be treated. By default an
            instance's own budget, or else 0.05, 0.1 and 0.25.
        constraints: Constraints for every policy to keep, with amounts as shares of the cohort,
            or in an instance's own units.
        horizon: The last step plus one. By default, each group's as in the test cohort.
        by: Columns of labels to show the reach by, besides any groups. No model reads them.
        caution: The share by which re-planning marks later benefits down, as in `roster`.
        early_stops: "exited" or "censored", as in `fit`, for both cohorts. By default, the answer
            that a `Fit` was given.
        seed: Fixes the fit's folds, and any lottery that is drawn.
        **learning: The other arguments of `fit`: `covariates`, `score`, `model`, `ledger`, and the
            names of the tables' columns, such as `exited`.

    Returns:
        What each policy prevented and promised, with intervals and the reach by group.

    Raises:
        InputError: If anyone in the test cohort was treated or has no outcome, nobody there
            failed, it is also in `train`, many histories stop early with no cause, or the records
            lack a column that the model reads.

    Example:
        >>> from forestall.instances import synthetic_marks
        >>> past, later = synthetic_marks(seed=1), synthetic_marks(seed=2)
        >>> prevented = backtest(past, later, 0.1, covariates=["mark"]).prevented
        >>> prevented["default"] > 2 * prevented["random"]
        True
    """
    shares, seed = _shares(budget), fields.whole("seed", seed)
    caution = None if caution is None else fields.share("caution", caution)
    constraints = fields.items("constraints", constraints)
    columns = {role: name for role, name in learning.items() if role in _SHARED_COLUMNS}
    if isinstance(train, Fit | OverTimeAllocation):
        for name, given in learning.items():
            if name not in columns and given is not None and np.size(given):
                raise InputError(f"train is fitted already, so leave out {name}.")
    if isinstance(train, OverTimeTrial):
        require(train, OverTimeAllocation, "a backtest", "Give it the trial's `allocation`.")
    paper = None
    if isinstance(train, OverTimeAllocation):
        if horizon not in (None, train.horizon):
            raise InputError(f"the instance has its own horizon, {train.horizon}. Leave it out.")
        instance = replace(over_time("train", train), constraints=[*train.rules, *constraints])
        test = _judgeable(panel_for(instance, test, **columns), early_stops)
        problems, model = _at_shares(instance, test, shares), "the instance"
    else:
        fitted = train
        if not isinstance(fitted, Fit):
            fitted = fit(train, **learning, bootstrap=0, early_stops=early_stops, seed=seed)
        if not isinstance(test, Panel):
            test = panel_for(fitted.problem(budget=0, timing="replan"), test, **columns)
        test = _judgeable(test, early_stops or fitted.early_stops)
        if fitted is not train and test.tables[0] in fitted.panel.tables:
            raise InputError(
                "the test cohort is among those to train on, so the model would know who fails."
                " Leave it out of train. To replay a model on its own records, fit it first."
            )
        given = {"constraints": constraints, **_as_in_test(fitted, test, horizon)}
        problems = {share: fitted.problem(budget=share, **given) for share in shares or BUDGETS}
        model = fitted.model
        if of_signals := _signal_fit(fitted, test):
            paper = of_signals.problem(budget=0, model="prior", timing="replan", **given)

    first = next(iter(problems.values()))
    labels, term = _labels(test, by), PastTerm(first, paper, test, caution, seed)
    replays = [run for share, problem in problems.items() for run in term.replays(share, problem)]
    return Backtest(
        model=model,
        outcomes=term.outcomes,
        horizon=first.horizon,
        replays=tuple(replays),
        timings={share: problem.timing for share, problem in problems.items()},
        constraints=tuple(rule.title for rule in first.rules),
        labels=labels,
        warnings=term.warnings,
    )


def _shares(budget: float | Sequence[float] | None) -> list[float]:
    if budget is None:
        return []
    given = fields.items("budget", budget) if fields.is_list(budget) else [budget]
    shares = sorted({fields.share("budget", share) for share in given})
    if not 1 <= len(shares) <= MOST_BUDGETS:
        raise InputError(f"budget must hold 1 to {MOST_BUDGETS} shares, not {len(shares)}.")
    return shares


def _judgeable(test: Panel, early_stops: str | None) -> Panel:
    """The test cohort, once it is known to show what became of everyone with no help."""
    if test.cohort.any():
        raise InputError("the test records hold several cohorts. Replay one at a time.")
    if (treated := test.treated_at < NEVER).any():
        name = test.names.get("treated", "treated")
        raise InputError(
            f"the column {name!r} marks a treatment of id {test.ids[treated.argmax()]!r}, so the"
            " records do not show who would have failed. Replay on a cohort in which nobody was"
            " treated, or remove the column to accept that."
        )
    return with_outcomes(test, early_stops)


def _at_shares(
    instance: OverTimeAllocation, test: Panel, shares: Sequence[float]
) -> dict[float, OverTimeAllocation]:
    """By share of the test cohort, the instance with the budget that treats so many at step 1."""
    costs = instance.treatment_costs[0].min(axis=1)[group_numbers(instance, test)]
    everyone = costs.mean() * (1 if in_shares(instance) else test.individuals)
    if not shares and not instance.has_budget:
        raise InputError("a backtest needs a budget, and the instance has none. Give one.")
    if not shares:
        return {float(instance.budget / everyone): instance}
    return {share: instance.with_changes(budget=round(share * everyone, 9)) for share in shares}


def _as_in_test(fitted: Fit, test: Panel, horizon: int | None) -> dict[str, Any]:
    """The arguments of `Fit.problem` for the test's groups and their lengths, in shares."""
    if not fitted.grouped:
        return {"horizon": int(group_horizons(["all"], np.array([test.last_step]), horizon)[0])}
    everyone = fitted.problem(budget=0, timing="replan")
    numbers = group_numbers(everyone, test)
    present, first = np.unique(numbers, return_index=True)
    names = [everyone.groups[number].name for number in present]
    horizons = group_horizons(names, test.course_length[first], horizon).tolist()
    sizes = (np.bincount(numbers)[present] / len(numbers)).tolist()
    return {
        "size": dict(zip(names, sizes, strict=True)),
        "horizon": dict(zip(names, horizons, strict=True)),
    }


def _signal_fit(fitted: Fit, test: Panel) -> Fit | None:
    """The models of warnings alone, if both cohorts have warnings. A prior has no exits."""
    if fitted.outcomes.exits:
        return None
    if fitted.groups:
        return fitted
    steps = fitted.last_step
    fits = len(fitted.panel.groups) * steps * steps <= _MOST_PAPER_STATES
    if fits and fitted.panel.signal_seen.any() and test.signal_seen.any():
        return fit(fitted.panel, bootstrap=0, early_stops="censored", seed=fitted.seed)
    return None


def _labels(test: Panel, by: str | Sequence[str]) -> Mapping[str, tuple[Ints, Sequence[str]]]:
    """By column, each person's label at their first row."""
    names = [by] if isinstance(by, str) else list(fields.items("by", by))
    found = {}
    for name in [test.names["group"], *names] if test.grouped else names:
        codes, labels = test.labels(name)
        if len(labels) > MOST_LABELS:
            raise InputError(
                f"by names {name!r}, which has {len(labels):,} values. The most is {MOST_LABELS}:"
                " put them in bands first."
            )
        found[test.tables[0].name_of(name)] = codes[test.first_row], labels
    return found
