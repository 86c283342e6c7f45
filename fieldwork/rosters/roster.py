"""`roster`: whom to treat now, from the records and the ledger so far."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from ...base import fields
from ...base.errors import InputError, Refusal
from ...models.over_time.problem import OverTimeAllocation
from ...models.trial.problem import OverTimeTrial
from ..assignment.draw import fresh_seed
from ..ledger import Ledger, LedgerEntry
from ..ledger.entry import DECLINED, INELIGIBLE
from ..ledger.ids import id_texts
from ..ledger.ledger import skipped_steps
from ..locating import panel_for
from ..panel import Panel
from ..replanning.checks import check_share, over_time
from .choosing import list_by_benefit
from .earlier import whole_past
from .history import Directory, History
from .report import Roster, TrialRoster
from .situation import Situation, treatment_names
from .trial.enrolling import check_clusters, in_control_clusters, list_by_lottery

_LEAST_PRESENT, _FEW_ABSENT = 0.2, 20  # a share and a number of people, at the latest step


def roster(
    problem: OverTimeAllocation | OverTimeTrial,
    panel: Any,
    *,
    ledger: Any = None,
    earlier: Any = (),
    skipped: Iterable[int] = (),
    leave_out: Iterable[object] = (),
    budget_left: float | None = None,
    at: int | None = None,
    caution: float | None = None,
    seed: int | None = None,
    cluster: str | None = None,
    **columns: str | None,
) -> Roster:
    """Re-plan from the records, and list the people to treat at their latest step.

    Nobody is listed twice. One id in two groups is one person, listed where a treatment does most
    for its cost. Someone with no row at the latest step is not listed. Running a step again with
    its ledger lists only those who take the places that others gave up.

    Under the budget alone, re-planning is one search for its shadow price. Linear constraints take
    a linear program, with today's counts made whole to within 0.1% of the best. Integers, native
    rules and rules on single states take a MILP, which stops after a fixed number of nodes.

    Parity uses the real group sizes. Benefit parity is kept after every step, since those who would
    even it out later may never come. A cap that is already exceeded is exceeded no further, and a
    `Ramp` from the previous step is dropped if it cannot be met.

    With an `OverTimeTrial`, those listed won a lottery. The ledger also records the controls, who
    are never listed later, so every step after the first needs it.

    Args:
        problem: The instance. If its size is 1, its budget and constraints are shares of everyone
            on record so far. Otherwise they stay as written, whatever the cohort's size.
        panel: The cohort's records, with a row for each person and step: a table, a frame or a
            `Panel`. Keep those who failed or were treated in it.
        ledger: The term's `Ledger`, or a table of one. It is not changed: the result has the
            ledger after this run.
        earlier: What to bring into the ledger: rosters, draws, other copies of the ledger, or
            tables of the ids treated and their steps.
        skipped: Earlier steps at which nobody was listed. Every earlier step must be here, in the
            ledger or in `earlier`.
        leave_out: Ids not to list in this run. The ledger does not record them.
        budget_left: What can still be spent, in people or money, in place of the instance's
            budget. With a ledger, it is what was left before this step's first run, and later runs
            keep to it.
        at: Plan as things stood just after this step's signals, ignoring all that followed. By
            default, the latest step.
        caution: The share by which later steps' benefits are marked down. By default 0.05
            with `rates`, and otherwise 0.
        seed: Of the lottery among people who are tied, 0 by default. A trial's is by default drawn
            afresh and recorded, so that nobody can foresee the draw.
        cluster: In a trial, the records' column of classes or households to draw whole. Any
            later roster on its ledger needs it too, and lists nobody from a control cluster.
        **columns: The names of the panel's columns, as for `Panel.of`: `id`, `step`, `signal`,
            `failed`, `exited`, `group` and `treated`. By default, those that `fit` stored in the
            instance.

    Returns:
        The people to treat, the waiting list and the new ledger. If the constraints cannot be
        met, nobody is listed and `obstacle` says why.

    Raises:
        InputError: If an earlier step has no history, an id has two spellings such as 007 and 7,
            every id changes at one step, someone treated is not in the records, the ledger has
            later steps than the records, or the records do not suit the instance. Also if `at` is
            not given, and under a fifth of the cohort has a row at the latest step.

    Example:
        >>> from forestall.models import BetaPrior
        >>> problem = OverTimeAllocation(prior=BetaPrior(1, 3), horizon=2, size=3, budget=1)
        >>> records = {"id": ["ann", "bo", "cy"], "step": [1, 1, 1], "signal": [0, 1, 0]}
        >>> today = roster(problem, records, ledger=Ledger())
        >>> list(today.ids)
        ['bo']
        >>> list(roster(problem, records, ledger=today.ledger).ids)
        []
    """
    trial = problem if isinstance(problem, OverTimeTrial) else None
    problem = over_time("problem", trial.allocation if trial else problem)
    seed = fields.whole("seed", (fresh_seed() if trial else 0) if seed is None else seed)
    panel = panel_for(problem, panel, **columns)
    now = _step(problem, panel, at)
    if trial and caution:
        raise Refusal("a trial over time cannot honour 'caution'.")

    directory = Directory(panel)
    given = Ledger() if ledger is None else Ledger.of(ledger)
    skipped = skipped_steps(skipped, now)
    past = whole_past(given, earlier, skipped, trial or problem, directory, now)
    _check_not_past(past, now)
    check_clusters(past, cluster, in_trial=bool(trial))
    left_out = id_texts("leave_out", leave_out)
    left_out += [] if trial or cluster is None else in_control_clusters(panel, now, past, cluster)
    history = History.of(past, directory, now, treatment_names(problem))
    history = history.without(left_out, directory)

    situation = Situation.of(problem, panel, now, history, caution=caution, wound_back=bool(at))
    _check_ids_continue(situation)
    if at is None:
        _check_step_is_recorded(situation)
    notes, new_budget = list(_notes(given, past, directory, now)), {}
    today, spent_before = situation.treated[:, situation.layer], situation.spent()
    if budget_left is not None:
        amount = fields.number("budget_left", budget_left, least=0)
        budget = amount + (spent_before if ledger is None else situation.spent(0 * today))
        new_budget = {"budget": budget, "instance_budget": problem.budget}
        situation = situation.with_budget(budget)
    elif setting := past.last_budget:
        situation = situation.with_budget(_remembered(setting, problem, situation))
        notes.append(f"the budget was set at step {setting.step}. --budget-left changes it")
    else:
        check_share(problem, "the budget", problem.budget)

    chooser = partial(list_by_lottery, trial, past, cluster) if trial else list_by_benefit
    listing = chooser(situation, seed)
    make = Roster if listing.design is None else partial(TrialRoster, design=listing.design)
    return make(
        situation=situation,
        spent_before=spent_before,
        spent_now=situation.spent(today + listing.decision.counts) - spent_before,
        obstacle=listing.decision.obstacle,
        listed=listing.people,
        offers=tuple(entry for entry in listing.rows if not entry.in_control_arm),
        controls=tuple(entry for entry in listing.rows if entry.in_control_arm),
        waiting_list=listing.waiting_list,
        ledger=past.with_run(now, listing.rows, listing.waiting_list, seed=str(seed), **new_budget),
        seed=seed,
        planned_for=float(problem.sizes.sum() * situation.planner.scale),
        notes=(*notes, *listing.notes),
    )


def _remembered(setting: LedgerEntry, problem: OverTimeAllocation, situation: Situation) -> float:
    """The budget that an earlier run set, or the instance's if it has since been cut below that."""
    budget, scale = setting.budget or 0.0, situation.planner.scale
    was_cut = problem.budget < (setting.instance_budget or 0.0) * (1 - 1e-9)
    return min(budget, problem.budget * scale) if was_cut else budget


def _step(problem: OverTimeAllocation, panel: Panel, at: int | None) -> int:
    if panel.cohort.any():
        raise InputError("a roster is for one cohort. Give the records of the current one alone.")
    now = panel.last_step if at is None else fields.whole("at", at, least=1, most=panel.last_step)
    if now > problem.horizon:
        raise InputError(
            f"step {now} is past the horizon, {problem.horizon}. Set it to this cohort's last step"
            " plus one: for a fitted model, fit again with --horizon."
        )
    return now


def _check_not_past(ledger: Ledger, now: int) -> None:
    if (last := max(ledger.steps, default=0)) > now:
        raise InputError(
            f"the ledger has reached step {last}, so step {now} cannot be run again. Give the"
            " latest records, or start a new ledger for a new term."
        )
    for entry in (e for e in ledger.entries if e.had_treatment and (e.step or 0) > now):
        raise InputError(
            f"the ledger has id {entry.id!r} as {entry.status} at step {entry.step}, and this is"
            f" step {now}. Correct that step, or give the latest records."
        )


def _check_ids_continue(situation: Situation) -> None:
    """An export with another kind of id would make newcomers of everyone, controls included."""
    panel, step = situation.panel, situation.step
    present = panel.person[panel.step == step]
    last_seen = panel.step[situation.location.row]
    gone = np.flatnonzero(situation.unseen & (last_seen == step - 1))
    if min(len(gone), len(present)) >= _FEW_ABSENT and (panel.entry[present] == step).all():
        raise InputError(
            f"every id at step {step} is new, such as {panel.ids[present[0]]!r}, and none goes on"
            f" from step {step - 1}, such as {panel.ids[gone[0]]!r}, so people could be treated"
            " twice. Use the same ids at every step. If they all did leave, mark them as failed or"
            " exited."
        )


def _check_step_is_recorded(situation: Situation) -> None:
    """A stray row or half an export must not spend the budget, or move the ledger on for good."""
    panel, step = situation.panel, situation.step
    present, absent = int(np.count_nonzero(panel.step == step)), int(situation.unseen.sum())
    if absent >= _FEW_ABSENT and present < _LEAST_PRESENT * (present + absent):
        first = panel.ids[int(np.argmax(panel.rows_at(np.full(len(panel.ids), step)) >= 0))]
        raise InputError(
            f"the records end at step {step}, where {absent:,} people have no row and only"
            f" {present:,} have one, such as id {first!r}. Is a step mistyped, or the export"
            " unfinished? Correct the records, or name the step to plan with --at."
        )


def _notes(given: Ledger, past: Ledger, directory: Directory, now: int) -> Iterable[str]:
    """What the user should know about the past that this run took as true."""
    if already := sum(entry.had_treatment and entry.step == now for entry in given.entries):
        yield f"the ledger has {already:,} listed at this step already. --reprint lists them"
    treated = past.treated_at()
    added = (e for e in past.entries if e.status in (DECLINED, INELIGIBLE) and not e.run)
    if both := [e.id for e in added if e.id in treated]:
        yield (
            f"the ledger has both an offer and a refusal for {len(both):,}, such as {both[0]!r}."
            " To free a place, change the status of the offer itself"
        )
    strangers = [e.id for e in past.entries if e.id and e.id not in directory]
    if strangers:
        yield f"the records lack {len(strangers):,} of the ledger's ids, such as {strangers[0]!r}"
