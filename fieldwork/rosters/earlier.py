"""Bringing into a ledger what is on record elsewhere: earlier lists, and marks in the records.

A run with no ledger makes one in memory, so that there is one way to read the past.
"""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

import numpy as np

from ...base.errors import InputError
from ...models.over_time.problem import OverTimeAllocation
from ...models.trial.problem import OverTimeTrial
from ...tables.records import ROSTER_MARK
from ...tables.table import Table
from ..assignment.recording import Draws
from ..assignment.report import tables_of
from ..ledger import Ledger, LedgerEntry
from ..ledger.entry import BY_TRIAL, GAVE_UP_PLACE, OFFERED, SKIPPED, TREATED
from ..panel import Panel
from .history import Directory
from .report import Roster, column_names


def whole_past(
    given: Ledger,
    earlier: Any,
    skipped: Iterable[int],
    instance: OverTimeAllocation | OverTimeTrial,
    directory: Directory,
    step: int,
) -> Ledger:
    """One ledger with every treatment on record by `step`, and every step before it.

    A roster accounts for its own step. A register of those treated, whether a table or a column
    of the records, accounts for the steps that it names, or for all if it is the only record.
    It names no controls, so in a trial it accounts for none.

    `given`, `earlier` and `skipped` are what `roster` was told.

    Raises:
        InputError: If nothing accounts for an earlier step.
    """
    panel = directory.panel
    problem = instance.allocation if isinstance(instance, OverTimeTrial) else instance
    parts = list(earlier) if isinstance(earlier, list | tuple) else [earlier]
    draws, lists = Draws.imported(given, tables_of(earlier), panel.names["id"])
    ledger = draws.ledger
    rosters = [table for table in lists if ROSTER_MARK in table and len(table)]
    listed = [entry for table in lists for entry in _listed(table, problem, directory)]
    new = _not_yet_in(ledger, [entry for entry in listed if _step_of(entry) <= step])
    complete = _with_marks(_with_entries(ledger, new), directory, step)

    of_rosters = [_steps_of_roster(table, panel, ledger) for table in rosters]
    known = ledger.steps.union(skipped, *of_rosters)
    if not (isinstance(instance, OverTimeTrial) or ledger.enrolled):
        made_here = [part for part in parts if isinstance(part, Roster)]
        known = known.union(complete.steps, *map(_steps_seen, made_here))
        lacking = [] if ledger.steps else [own for own in range(1, step) if own not in known]
        has_register = complete.steps or any(map(len, lists))
        # The file of an empty roster does not say which step it was for.
        empty_files = sum(not len(t) for t in lists) - sum(not r.offers for r in made_here)
        known.update(lacking if has_register and not rosters else lacking[:empty_files])
    ledger.check_history(step, known)
    return complete.with_skipped(range(1, step))


def _steps_seen(roster: Roster) -> set[int]:
    """Its own step, and those before it at which nobody was listed. A trial's has controls too."""
    skipped = {entry.step or 0 for entry in roster.ledger.entries if entry.status == SKIPPED}
    return skipped if roster.controls else {roster.step, *skipped}


def _steps_of_roster(table: Table, panel: Panel, ledger: Ledger) -> set[int]:
    steps = set(_steps(table, panel))
    was_drawn = "reason" in table and any(BY_TRIAL in text for text in table.texts("reason"))
    if was_drawn and not steps <= {entry.step for entry in ledger.enrolled}:
        raise InputError(
            f"{table.source or 'an earlier roster'} lists the winners of a trial's lottery but not"
            " its controls, who could then be offered a place. A trial needs its ledger: give the"
            f" copy that has step {min(steps)}."
        )
    return steps


def _listed(table: Table, problem: OverTimeAllocation, directory: Directory) -> list[LedgerEntry]:
    """The people on an earlier roster or register, as rows for the ledger."""
    if len(table) and "treated" in table:
        table = table.take(table.flags("treated"))
    elif _holds_records(table, directory.panel):
        raise InputError(
            f"{table.source or 'an earlier table'} holds the cohort's records, so everyone would"
            " count as treated. Give only rosters, draws, ledgers or lists of those treated."
        )
    if not len(table):
        return []
    panel, names = directory.panel, column_names(directory.panel)
    ids = [id.strip() for id in table.texts(names["id"])]
    for row, id in enumerate(ids):
        if id not in directory:
            raise table.fault(names["id"], row, f"is not in the records. {directory.advice(id)}")
    groups, treatments = (
        table.texts(name).tolist() if name in table else [""] * len(ids)
        for name in (names["group"], "treatment")
    )
    people = list(map(directory.find, ids, groups))
    dated = names["step"] in table or _steps_matter(problem)
    steps = _steps(table, panel) if dated else panel.entry[people].tolist()
    reason = "on an earlier roster" if dated else "on an earlier list, which gave no step"
    return [
        LedgerEntry(OFFERED, step, id, directory.group_of(person), kind.strip(), reason=reason)
        for step, id, person, kind in zip(steps, ids, people, treatments, strict=True)
    ]


def _holds_records(table: Table, panel: Panel) -> bool:
    """Whether it has signals or failures, and a row for everyone who was there at step 1."""
    names = panel.names
    if names["id"] not in table or not (names["signal"] in table or names["failed"] in table):
        return False
    at_start = (panel.ids[person] for person in np.flatnonzero(panel.entry == 1).tolist())
    return {id.strip() for id in table.texts(names["id"])}.issuperset(at_start)


def _steps_matter(problem: OverTimeAllocation) -> bool:
    """Whether the plan depends on when people were treated, and not only on who was."""
    costs_vary = np.ptp(problem.costs, axis=0).any()
    return bool(costs_vary or problem.rules or problem.scenarios or problem.objective != "total")


def _steps(table: Table, panel: Panel) -> list[int]:
    steps = table.numbers(name := column_names(panel)["step"])
    if (bad := ~np.isin(steps, np.arange(1, panel.last_step + 1))).any():
        reason = f"is not a step of the records, which run from 1 to {panel.last_step}"
        raise table.fault(name, int(bad.argmax()), reason)
    return [int(step) for step in steps.tolist()]


def _not_yet_in(ledger: Ledger, entries: list[LedgerEntry]) -> list[LedgerEntry]:
    """Each person's first entry, unless the ledger has them treated or says what came of it."""
    known = {(e.id, e.group) for e in ledger.entries if e.had_treatment or e.randomized}
    given_up = {(e.id, e.step) for e in ledger.entries if e.status in GAVE_UP_PLACE}
    new = []
    for entry in sorted(entries, key=_step_of):
        treated = (entry.id, entry.group) in known or (entry.id, "") in known
        if not treated and (entry.id, entry.step) not in given_up:
            known.add((entry.id, entry.group))
            new.append(entry)
    return new


def _with_marks(ledger: Ledger, directory: Directory, step: int) -> Ledger:
    """The ledger with those whom the records' own column marks as treated by `step`."""
    panel = directory.panel
    if not (is_marked := panel.treated_at <= step).any():
        return ledger
    rows = panel.rows_at(panel.treated_at)
    people = np.flatnonzero(is_marked & (rows >= 0))
    if (column := panel.names.get("treated", "treated")) in panel.table:
        # Someone in two groups is put in the one whose row has the mark, by taking that last.
        people = people[np.argsort(panel.numbers(column)[rows[people]] == 1, kind="stable")]
    marked = {panel.ids[person]: person for person in people.tolist()}
    crossovers = [e.id for e in ledger.enrolled if e.id in marked and not e.had_treatment]
    known = {entry.id for entry in ledger.entries if entry.had_treatment or entry.randomized}
    steps, reason = panel.treated_at.tolist(), "marked in the records"
    entries = [
        LedgerEntry(TREATED, steps[person], id, directory.group_of(person), reason=reason)
        for id, person in marked.items()
        if id not in known
    ]
    return _with_entries(ledger.mark(TREATED, crossovers), entries)


def _with_entries(ledger: Ledger, entries: list[LedgerEntry]) -> Ledger:
    for step, rows in groupby(sorted(entries, key=_step_of), key=_step_of):
        ledger = ledger.with_run(step, list(rows))
    return ledger


def _step_of(entry: LedgerEntry) -> int:
    return entry.step or 0
