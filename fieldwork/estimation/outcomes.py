"""Outcomes, and other columns, that are kept in a table of their own."""

from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np

from ...base.arrays import Floats, Ints
from ...base.errors import InputError
from ...tables.spelling import label_key
from ...tables.table import Table
from ..assignment.draw import column_names
from ..assignment.ids import ID, check_distinct, rows_in
from .options import AnalysisPlan, TrialLayout


@dataclass(frozen=True)
class Wanted:
    """The columns that an estimate reads.

    Attributes:
        numbers: The outcome, and then any take-up. They may have gaps.
        traits: Covariates, clusters and subgroups, which everyone needs.
    """

    numbers: tuple[str, ...]
    traits: tuple[str, ...]

    @classmethod
    def by(cls, outcome: str, layout: TrialLayout, plan: AnalysisPlan) -> Self:
        """Those that this `layout` and `plan` name."""
        traits = (*column_names("covariates", plan.covariates), layout.cluster, plan.subgroups)
        numbers = (outcome,) if plan.take_up is None else (outcome, plan.take_up)
        return cls(numbers, tuple(dict.fromkeys(name for name in traits if name is not None)))


def with_outcomes(
    people: Table, outcomes: Table, wanted: Wanted, layout: TrialLayout, last_step: int = 0
) -> Table:
    """The `people` of a trial with their outcome, and with the other columns that they lack.

    Other people's rows are ignored, unless they may be the missing ones under a changed id.

    Args:
        people: A row for each.
        outcomes: A row for each, or records by step.
        wanted: The columns to bring over.
        layout: It names the columns of `outcomes`.
        last_step: The last step at which the trial ran, which records must reach.
    """
    key = layout.id or ID
    try:
        outcomes.name_of(key)
    except InputError as error:
        raise InputError(f"{error} Name the column of ids as id (--id).") from None
    outcome, *take_up = wanted.numbers
    numbers = [outcome, *(name for name in take_up if name not in people)]
    if _is_by_step(outcomes, key, layout.step, last_step):
        records, group = _in_own_groups(outcomes, people, key, layout.group)
        if last_step:
            _check_records_reach(records, group, people, layout, last_step)
        outcomes = _by_person(records, group, layout, numbers)
    advice = "If these are records by step, name their column of steps as step (--step)."
    check_distinct(outcomes, key, advice)

    rows = rows_in(outcomes, people, key)
    found = rows >= 0
    if not found.all() and (strangers := rows_in(people, outcomes, key) < 0).any():
        lacking = people.texts(key)[found.argmin()]
        reason = f"is not among the people of the draw, while {lacking!r} has no row there"
        raise outcomes.fault(key, int(strangers.argmax()), reason)
    matched = outcomes.take(rows[found])
    for name in (name for name in wanted.traits if name not in people and name in outcomes):
        if not found.all():
            reason = f"has no row among the outcomes, so its {name!r} is unknown"
            raise people.fault(key, int(found.argmin()), reason)
        people = people.with_columns({name: matched.columns[matched.name_of(name)]})
    for name in numbers:
        values = np.full(len(people), np.nan)
        values[found] = matched.numbers(name, gaps=True)
        people = people.with_columns({name: values})
    return people


def _is_by_step(table: Table, key: str, step: str, last_step: int) -> bool:
    """Whether anyone has several rows, or everyone has just the first of several steps."""
    if step not in table or not len(table):
        return False
    has_repeats = (rows_in(table, table, key) != np.arange(len(table))).any()
    return bool(has_repeats) or (last_step > 1 and set(table.texts(step)) == {"1"})


def _in_own_groups(
    records: Table, people: Table, key: str, column: str | None
) -> tuple[Table, Ints]:
    """The records, less the rows of the trial's people in other groups; and each row's group.

    If the records have no column of groups, a person's group is the one that they were drawn in.
    """
    ids = [id.strip() for id in records.texts(key)]
    groups = people.texts("group") if "group" in people else [""] * len(people)
    drawn_in = {id.strip(): label_key(g) for id, g in zip(people.texts(key), groups, strict=True)}
    if column is None and "group" not in records:
        return records, np.unique([drawn_in.get(id, "") for id in ids], return_inverse=True)[1]
    codes, labels = records.groups(column or "group")
    keys = [label_key(label) for label in labels]
    is_own = np.array([drawn_in.get(id) == keys[at] for id, at in zip(ids, codes, strict=True)])
    has_own = set(compress(ids, is_own))
    kept = is_own | np.array([id not in has_own for id in ids])
    if has_own:  # the others only show how long each group's course is, so one group will do
        in_first_group = codes == codes[rows_in(records, records, key)]
        kept &= in_first_group | np.array([id in drawn_in for id in ids])
    return records.take(kept), codes[kept]


def _last_steps(step: Floats, group: Ints) -> Floats:
    """For each row, the last step that its group has."""
    last = np.zeros(group.max() + 1)
    np.maximum.at(last, group, step)
    return last[group]


def _check_records_reach(
    records: Table, group: Ints, people: Table, layout: TrialLayout, last_step: int
) -> None:
    """Refuse records that were exported before the trial ended, in all groups or in one."""
    ends = _last_steps(records.numbers(layout.step), group)
    person = rows_in(people, records, layout.id or ID)
    drawn_at = np.where(person >= 0, people.numbers("step")[person], 0)
    if ends.max() < last_step:
        whose, end, ran = "the records", ends.max(), last_step
    elif (late := drawn_at > ends).any():
        whose, end, ran = "one group's records", ends[late][0], drawn_at[late][0]
    else:
        return
    raise InputError(
        f"{whose} end at step {end:g}, but the ledger ran to step {ran:g}, so later failures would"
        " be missed. Give the records as they stood at the end of the term."
    )


def _by_person(records: Table, group: Ints, layout: TrialLayout, numbers: list[str]) -> Table:
    """Each person's first row, with 1 in each of `numbers` in which any of their rows has a 1.

    An outcome of 0 is known only if they were followed to their group's last step, or left safely.
    """
    key, step = layout.id or ID, records.numbers(layout.step)
    first_row = rows_in(records, records, key)
    by_step = np.lexsort((step, first_row))
    same_person = np.diff(first_row[by_step]) == 0
    if (twice := same_person & (np.diff(step[by_step]) == 0)).any():
        reason = "has two rows at one step. If they are in two groups, name that column as group"
        raise records.fault(key, int(by_step[twice.argmax() + 1]), reason)
    starts = np.flatnonzero(np.r_[True, ~same_person])
    last_rows = by_step[np.r_[starts[1:], len(by_step)] - 1]
    is_lost = (step < _last_steps(step, group))[last_rows]
    if layout.exited or "exited" in records:
        is_lost &= records.numbers(layout.exited or "exited", gaps=True)[last_rows] != 1
    ever = {}
    for name in numbers:
        values = records.numbers(name, gaps=True)
        if (other := (values != 0) & (values != 1) & ~np.isnan(values)).any():
            reason = "is not 1 or 0, so it needs a table with one row for each person"
            raise records.fault(name, int(other.argmax()), reason)
        highest = np.fmax.reduceat(values[by_step], starts)
        is_unknown = np.isnan(values[last_rows]) | (is_lost & (name == numbers[0]))
        ever[records.name_of(name)] = np.where(is_unknown & (highest != 1), np.nan, highest)
    return records.take(by_step[starts]).with_columns(ever)
