"""Bringing a ledger up to date: with earlier rosters, treatments in the records, and skipped steps.

A run with no ledger makes one of these in memory, so that there is one way to read the past.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from ...base.arrays import Ints
from ...base.errors import InputError
from ...tables.table import Table
from ..ledger import Ledger, LedgerEntry
from ..ledger.entry import GAVE_UP_PLACE, OFFERED, TREATED
from ..panel import Panel
from .history import Directory
from .report import Roster, column_names


@dataclass(frozen=True)
class EarlierList:
    """An earlier roster, or a plain table of those treated.

    Attributes:
        table: As it was given.
        entries: Its people, as rows for the ledger.
        steps: The steps that it accounts for. An empty roster's file does not say which.
    """

    table: Table
    entries: list[LedgerEntry]
    steps: set[int]

    @property
    def is_roster(self) -> bool:
        """Whether `roster` wrote it, so that every step should have one."""
        return "treated_before" in self.table or not len(self.table)


def read_earlier(
    earlier: Any, panel: Panel, directory: Directory, needs_steps: bool
) -> list[EarlierList]:
    """Read one or several rosters, tables or frames.

    Without `needs_steps`, a table may lack the steps, and each person's first is taken.
    """
    lists = []
    for part in earlier if isinstance(earlier, list | tuple) else [earlier]:
        table = Table.of(part.columns() if isinstance(part, Roster) else part)
        if Ledger.recognises(table):
            raise InputError("one of the earlier rosters is a ledger. Give it as the ledger.")
        steps = {part.step} if isinstance(part, Roster) else set()
        entries: list[LedgerEntry] = []
        if len(table):
            listed = table.take(table.flags("treated")) if "treated" in table else table
            entries = _entries(listed, panel, directory, needs_steps) if len(listed) else []
            steps |= {entry.step or 0 for entry in entries}
        if len(table) and not entries and "treated_before" in table:  # nobody on it came
            steps |= set(_steps(table, column_names(panel)["step"], panel).tolist())
        lists.append(EarlierList(table, entries, steps))
    return lists


def updated(
    ledger: Ledger, lists: Sequence[EarlierList], panel: Panel, now: int, skipped: Collection[int]
) -> Ledger:
    """The ledger with every treatment known up to `now`, and every step before it accounted for.

    Raises:
        InputError: If a step's roster may be missing.
    """
    found = [entry for given in lists for entry in given.entries]
    found = _not_yet_in(ledger, [entry for entry in found if (entry.step or 0) <= now])
    covered = ledger.steps.union(skipped, *(given.steps for given in lists))
    with_lists = _with_entries(_with_take_up(ledger, panel, now), found)
    marked = _marked_in_records(panel, with_lists, now)
    covered |= {entry.step or 0 for entry in marked}
    complete = _with_entries(with_lists, marked)
    unnumbered = sum(given.is_roster and not given.steps for given in lists)
    if not ledger.steps:
        _check_counts(lists, complete, covered, unnumbered)
    if (not ledger.latest) if ledger.steps else any(given.is_roster for given in lists):
        _check_latest_steps(covered, unnumbered, now, from_ledger=bool(ledger.steps))
    return complete.with_skipped(range(1, now))


def check_not_overlooked(table: Table, made: Roster, steps: Collection[int]) -> None:
    """Stop if a roster or a ledger that the run was not given shows offers at one of `steps`.

    It is passed over if it is for other people, or if the run knew of them in some other way.
    """
    panel = made.situation.panel
    try:
        if Ledger.recognises(table):
            offers = [entry for entry in Ledger.of(table).entries if entry.had_treatment]
        else:
            offers = read_earlier(table, panel, Directory(panel), needs_steps=True)[0].entries
    except InputError:
        return
    offers = [entry for entry in offers if entry.step in steps]
    ids = {entry.id for entry in offers}
    known = {e.id for e in made.ledger.entries if e.had_treatment and (e.step or 0) < made.step}
    if ids and ids <= set(panel.ids) and ids.isdisjoint(known):
        option = "--ledger" if Ledger.recognises(table) else "--earlier"
        raise InputError(
            f"{table.source} lists {len(ids):,} of these people from step {offers[0].step}, and"
            f" this run was not given it, so they could be treated twice. Give it with {option}."
            f" If it was never acted on, give --skipped {' '.join(map(str, sorted(steps)))}."
        )


def _entries(
    table: Table, panel: Panel, directory: Directory, needs_steps: bool
) -> list[LedgerEntry]:
    names = column_names(panel)
    codes, labels = table.groups(names["id"], exact=True)
    ids = [labels[code] for code in codes.tolist()]
    for row, id in enumerate(ids):
        if id not in directory:
            reason = "is not in the records. Keep those who were treated there, with the same ids"
            raise table.fault(names["id"], row, reason)
    groups, treatments = (
        table.texts(name).tolist() if name in table else [""] * len(ids)
        for name in (names["group"], "treatment")
    )
    people = list(map(directory.find, ids, groups))
    dated = needs_steps or names["step"] in table
    steps = _steps(table, names["step"], panel) if dated else panel.entry[people]
    reason = "on an earlier roster" if dated else "on an earlier list, which gave no step"
    return [
        LedgerEntry(OFFERED, step, id, _group_of(panel, person), treatment.strip(), reason=reason)
        for step, id, person, treatment in zip(steps.tolist(), ids, people, treatments, strict=True)
    ]


def _steps(table: Table, name: str, panel: Panel) -> Ints:
    steps = table.numbers(name)
    if (bad := ~np.isin(steps, np.arange(1, panel.last_step + 1))).any():
        reason = f"is not a step of the records, which run from 1 to {panel.last_step}"
        raise table.fault(name, int(bad.argmax()), reason)
    return steps.astype(np.intp)


def _group_of(panel: Panel, person: int) -> str:
    return panel.groups[panel.group[person]] if panel.grouped else ""


def _not_yet_in(ledger: Ledger, entries: list[LedgerEntry]) -> list[LedgerEntry]:
    """Each person's first entry, unless the ledger has them treated or says what came of it."""
    if not entries:
        return []
    known = {(e.id, e.group) for e in ledger.entries if e.had_treatment or e.randomized}
    given_up = {(e.id, e.step) for e in ledger.entries if e.status in GAVE_UP_PLACE}
    new = []
    for entry in sorted(entries, key=lambda entry: entry.step or 0):
        treated = (entry.id, entry.group) in known or (entry.id, "") in known
        if not treated and (entry.id, entry.step) not in given_up:
            known.add((entry.id, entry.group))
            new.append(entry)
    return new


def _with_take_up(ledger: Ledger, panel: Panel, now: int) -> Ledger:
    """The ledger, with those of a trial's controls and decliners whom the records mark treated."""
    marked = {panel.ids[person] for person in np.flatnonzero(panel.treated_at <= now)}
    untreated = {entry.id for entry in ledger.enrolled if not entry.had_treatment}
    return ledger.mark(TREATED, sorted(marked & untreated))


def _marked_in_records(panel: Panel, ledger: Ledger, now: int) -> list[LedgerEntry]:
    """Those whom the panel's own column marks as treated, and the ledger does not."""
    people = np.flatnonzero(panel.treated_at <= now)
    if not len(people):
        return []
    known = {entry.id for entry in ledger.entries if entry.had_treatment or entry.randomized}
    rows = panel.rows_at(panel.treated_at)
    present = people[rows[people] >= 0]
    if (column := panel.names.get("treated", "treated")) in panel.table:
        # Someone in two groups is put in the one whose row has the mark, by taking that last.
        has_mark = panel.numbers(column)[rows[present]] == 1
        present = present[np.argsort(has_mark, kind="stable")]
    entries = {}
    for person in present.tolist():
        if (id := panel.ids[person]) not in known:
            step, group = int(panel.treated_at[person]), _group_of(panel, person)
            entries[id] = LedgerEntry(TREATED, step, id, group, reason="marked in the records")
    return list(entries.values())


def _with_entries(ledger: Ledger, entries: list[LedgerEntry]) -> Ledger:
    in_order = sorted(entries, key=lambda entry: entry.step or 0)
    for step, rows in groupby(in_order, key=lambda entry: entry.step or 0):
        ledger = ledger.with_run(step, list(rows))
    return ledger


def _check_counts(
    lists: Sequence[EarlierList], ledger: Ledger, covered: set[int], unnumbered: int
) -> None:
    """Each roster counts those treated before it, which shows that one before it is missing.

    Fewer may be on record because some never came, but then no step is without a roster.
    """
    steps = np.array([entry.step for entry in ledger.entries if entry.had_treatment])
    for given in lists:
        if "treated_before" not in given.table or not given.entries:
            continue
        step = min(given.steps)
        on_record = np.count_nonzero(steps <= step) - len(given.entries)
        uncovered = len(set(range(1, step)) - covered) > unnumbered
        if uncovered and (given.table.numbers("treated_before", gaps=True) > on_record).all():
            reason = (
                "counts people whom no roster given here lists, so they could be treated twice."
                " Give every roster so far. If they were never treated, remove the column"
            )
            raise given.table.fault("treated_before", 0, reason)


def _check_latest_steps(covered: set[int], unnumbered: int, now: int, from_ledger: bool) -> None:
    """Stop if the last steps before `now` have no roster, since nothing else would show it."""
    last = max((step for step in covered if step <= now), default=0)
    gaps_before = len(set(range(1, last)) - covered)
    if now - 1 - last <= max(unnumbered - gaps_before, 0):
        return
    missing = " ".join(str(step) for step in range(1, now) if step not in covered)
    remedy = "Use the latest copy of the ledger" if from_ledger else "Give every roster so far"
    raise InputError(
        f"nothing says who was listed at step {now - 1}, so they could be treated twice."
        f" {remedy}, with the empty steps too. For steps that had no roster, give --skipped"
        f" (here, some of: {missing})."
    )
