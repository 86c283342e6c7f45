"""What a panel refuses, in words that name the row and the remedy."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from ..base.arrays import Flags, Ints
from ..base.errors import InputError
from ..tables.column import distinct
from ..tables.table import Table
from .panel_rows import PanelRows

_ENOUGH_TO_TELL = 10  # people with one row each, to know that for the table's layout


def check_roles(table: Table, names: Mapping[str, str]) -> None:
    """Refuse one column for two roles."""
    taken: dict[str, str] = {}
    for role, name in names.items():
        if name not in table or role == "cohort":  # each cohort may also be a group
            continue
        if (other := taken.setdefault(table.name_of(name), role)) != role:
            raise InputError(
                f"{other} and {role} both name the column {name!r}. Give each its own."
            )


def check_not_one_row_each(table: Table, step: str, history: Ints) -> None:
    """Refuse a table of durations and events, as survival analysis lays them out.

    Args:
        table: The first cohort's records.
        step: The column of steps.
        history: By row of all the records, a number that each person's rows share.
    """
    rows = len(history)
    if not _ENOUGH_TO_TELL <= rows <= history.max() + 1 or len(np.unique(history)) < rows:
        return
    if step not in table:
        found = f"there is no column {step!r}"
    elif len(distinct(table.columns[table.name_of(step)])[1]) > 1:
        found = f"{step!r} seems to hold how long each was followed"
    else:
        return
    raise InputError(
        f"the records have one row for each person, and {found}. A panel needs a row for each"
        " person and step. Repeat each person's row for the steps 1, 2 and so on up to their"
        " last, and mark a failure only in that last row."
    )


def check_spellings(panel: PanelRows, lookalike: Ints) -> None:
    """Refuse one id under two spellings, which would make a newcomer of someone with a past.

    Ids that look alike are two people only if they have rows at the same step.

    Args:
        panel: The records.
        lookalike: By person, a number that all spellings of an id share.
    """
    in_cohort = panel.cohort * (lookalike.max() + 1) + lookalike
    of_individual = np.empty(panel.individual.max() + 1, np.intp)
    of_individual[panel.individual] = in_cohort
    shared = np.flatnonzero(np.bincount(of_individual) > 1)
    rows_by_spelling: dict[int, dict[str, list[int]]] = {}
    for person in np.flatnonzero(np.isin(in_cohort, shared)).tolist():
        rows = rows_by_spelling.setdefault(in_cohort[person], {}).setdefault(panel.ids[person], [])
        rows += range(panel.first_row[person], panel.last_row[person] + 1)
    for spellings in rows_by_spelling.values():
        for one, other in combinations(spellings.values(), 2):
            if not np.isin(panel.step[one], panel.step[other]).any():
                first, second = (
                    f"{_who(panel, row)} at step {panel.step[row]} ({panel.where(row)})"
                    for row in sorted((one[0], other[0]), key=lambda row: panel.step[row])
                )
                raise InputError(
                    f"the records have {first} and {second}. If that is one person, spell each id"
                    " the same at every step, or they could be treated twice. If they are two, make"
                    " their ids differ by more than case or zeros."
                )


def check_histories(panel: PanelRows) -> None:
    """Refuse a repeated step, a row after a failure or an exit, and a cohort with no step 1."""
    continues = np.diff(panel.person, prepend=-1) == 0
    step_before = np.roll(panel.step, 1)
    if (repeated := continues & (panel.step == step_before)).any():
        at = int(repeated.argmax())
        raise InputError(
            f"{_who(panel, at)} has two rows for step {panel.step[at]}: {panel.where(at - 1)}"
            f" and {panel.where(at)}. Keep one. If past cohorts are stacked, name their column"
            " as the cohort. If people take several courses, name that column as the group."
        )
    if (late := continues & np.roll(panel.ended, 1)).any():
        at = int(late.argmax())
        ended, end = ("failed", "failure") if panel.failed[at - 1] else ("exited", "exit")
        raise InputError(
            f"{_who(panel, at)} {ended} at step {step_before[at]}, but has a later row:"
            f" {panel.where(at)}. End each history at its {end}, and mark only that row."
        )
    starts_late = ~np.isin(panel.cohort, panel.cohort[panel.entry == 1])
    if starts_late.any():
        at = panel.first_row[np.where(starts_late, panel.entry, np.inf).argmin()]
        raise panel.fault(
            panel.names["step"],
            at,
            "is the first step of its cohort. Number the steps from 1, not by date or year, and"
            " keep every step of a cohort in one table",
        )


def check_outcomes(panel: PanelRows, blank: Flags) -> None:
    """Refuse a history that stops early without saying whether it ended in failure."""
    ends = panel.last_row
    unclear = blank[ends] & panel.stops_early
    if unclear.any():
        raise panel.fault(panel.names["failed"], ends[unclear.argmax()], "does not say 1 or 0")


def check_no_other_failures(panel: PanelRows) -> None:
    """With no column of failures, one under another name would be ignored."""
    ended = np.zeros(len(panel.row), bool)
    ended[panel.last_row] = True
    early = panel.step < panel.course_length[panel.person]
    table, roles = panel.table, (*panel.names.values(), "treated", "exited")
    used = {table.name_of(name) for name in roles if name in table}
    for name in (name for name in table.names if name not in used):
        try:
            marked = panel.numbers(name) == 1
        except InputError:
            continue
        if not (marked & ~ended).any() and (marked & early).any():
            raise InputError(
                f"there is no column 'failed', and {name!r} is 1 just where histories end."
                f" Name it with --failed, or else add an empty column 'failed'."
            )


def _who(panel: PanelRows, row: int) -> str:
    person = panel.person[row]
    within = f" of group {panel.groups[panel.group[person]]!r}" if panel.grouped else ""
    return f"id {panel.ids[person]!r}{within}"
