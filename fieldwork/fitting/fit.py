"""From past records to a model of the next cohort."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ...base import fields
from ...base.errors import InputError
from ...models.over_time.problem import MOST_GROUPS
from ...models.over_time.states import MOST_STATES
from ..ledger import Ledger
from ..panel import NEVER, Panel
from .bands import BANDS, Bands
from .candidates import RATES, Candidates, choose, compare
from .count_states import CountStates
from .covariates import checked_columns, covariate_bases, score_bases
from .estimates import GroupFit
from .families import FAMILIES
from .histories import Histories, Tally
from .outcomes import Outcomes
from .regression import Regression
from .report import Fit
from .score_report import SCORE, ScoreFit
from .signal_report import DESCRIPTIONS, SignalFit

MODELS = ("auto", "prior", *DESCRIPTIONS)
MOST_FITTED_STEPS = 730  # the most whose rates fit in an instance file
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
    seed: int = 0,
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
        seed: Fixes the folds and the resamples.

    Returns:
        The fitted model. Its `problem` method gives an instance to solve, save or run.

    Raises:
        InputError: If the records cannot be read, a group has no failure or only one person, a
            covariate is the outcome, or the panel is past the limits on steps and groups.

    Example:
        >>> from forestall.instances import synthetic_marks
        >>> fitted = fit(synthetic_marks(500), covariates=["mark", "entry_route"])
        >>> fitted.model, fitted.problem(budget=0.1).horizon
        ('score', 7)
    """
    model, seed = fields.choice("model", model, MODELS), fields.whole("seed", seed)
    bootstrap, panel = _resamples(bootstrap), Panel.of(panel)
    if ledger is not None:
        panel = _with_ledgers(panel, ledger if isinstance(ledger, list | tuple) else [ledger])
    columns = checked_columns(panel, covariates, "covariates")
    if score is not None and columns:
        raise InputError(
            "give covariates or a score, not both. To improve on a score, name it as a covariate."
        )
    scored = bool(columns) or score is not None
    if scored and model != "auto":
        raise InputError(f"the model {model!r} reads only warnings. Leave it out to fit a score.")
    _check_fittable(panel, scored)
    if scored:
        return _fit_score(Outcomes(panel), columns, score, seed)
    with threadpool_limits(1):  # on thousands of small products, threads only wait for each other
        return _fit_signals(Outcomes(panel), model, bootstrap, seed)


def _fit_score(outcomes: Outcomes, columns: list[str], score: str | None, seed: int) -> ScoreFit:
    import sklearn.linear_model  # noqa: F401 (its threads can be limited only once it is loaded)

    panel = outcomes.panel
    if score is not None:
        columns = checked_columns(panel, score, "score")
        bases = score_bases(panel, columns[0], outcomes.known)
    else:
        if panel.signal_seen.any():
            columns = checked_columns(panel, [*columns, panel.names["signal"]], "covariates")
        bases = covariate_bases(panel, columns)
    with threadpool_limits(1):  # sums in one order, so that a seed gives one model
        regression = Regression.of(bases, outcomes, seed)
        bands = Bands.of(outcomes, regression.held_out, np.ones(len(panel.ids), bool))
    return ScoreFit(
        outcomes=outcomes,
        model=SCORE,
        seed=seed,
        covariates=tuple(columns),
        own_score=score is not None,
        regression=regression,
        bands=bands,
    )


def _fit_signals(outcomes: Outcomes, model: str, bootstrap: int, seed: int) -> SignalFit:
    panel, random = outcomes.panel, np.random.default_rng(seed)
    panel.require_signals()
    parts = [Candidates.of(Histories.of(outcomes, at), random) for at in range(len(panel.groups))]

    held_out = {name: np.concatenate([p.held_out(name) for p in parts]) for name in FAMILIES}
    paper_model = choose(held_out)
    held_out[RATES] = np.concatenate([part.held_out(RATES, paper_model) for part in parts])
    model = {"auto": choose(held_out), "prior": paper_model}.get(model, model)

    groups = []
    for name, part in zip(panel.groups, parts, strict=True):
        tally = part.histories.tally(part.histories.people)
        group = GroupFit(name, tally, part.priors, model, paper_model)
        groups.append(group.bootstrapped(_resampled(part.histories, bootstrap, random)))
    return SignalFit(
        outcomes=outcomes,
        model=model,
        seed=seed,
        groups=tuple(groups),
        scores=compare(held_out),
        bootstrap=bootstrap,
        candidates=parts,
    )


def _resampled(histories: Histories, count: int, random: np.random.Generator) -> Iterator[Tally]:
    from tqdm import trange

    for _ in trange(count, desc="bootstrap", delay=1, leave=False, disable=None):
        yield histories.tally(histories.resample(random))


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


def _check_fittable(panel: Panel, scored: bool) -> None:
    panel.require_outcomes()
    steps = panel.last_step
    if steps > MOST_FITTED_STEPS:
        raise InputError(
            f"the panel has {steps:,} steps, and the most that can be fitted is"
            f" {MOST_FITTED_STEPS:,}. Use longer steps."
        )
    by_size = (
        MOST_MOVES // (steps * BANDS**2) if scored else MOST_STATES // CountStates(steps + 1).size
    )
    if len(panel.groups) > (most := min(MOST_GROUPS, by_size)):
        raise InputError(
            f"the panel has {len(panel.groups):,} groups, and the most for {steps:,} steps is"
            f" {most}. Merge those that are alike."
        )
    groups = len(panel.groups)
    people = np.bincount(panel.group, panel.untreated[panel.first_row], groups)
    failures = np.bincount(panel.group, (panel.failed & panel.untreated)[panel.last_row], groups)
    for name, size, failed in zip(panel.groups, people, failures, strict=True):
        if size < 2 or not failed:
            whose, remedy = "the panel", "Check the column that marks failures, or add records."
            if panel.grouped:
                whose, remedy = f"group {name!r}", "Merge it with another, or fit without groups."
            lack = "only one person" if failed else "no failures"
            lack += " left untreated" * (not panel.untreated.all())
            raise InputError(f"{whose} has {lack}, so its risks cannot be estimated. {remedy}")
