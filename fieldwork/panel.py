"""Records of people over time: a row for each person and step."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..models.arrays import Flags, Ints, frozen
from ..models.column import distinct
from ..models.errors import InputError
from ..models.over_time.problem import MOST_STEPS
from ..models.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class Panel:
    """Checked histories, with the rows sorted by person and step. Make one with `Panel.of`.

    Each history runs from step 1 with no gap. It ends at a failure, or with none if the person
    was followed no further. A person is an id within a group, so ids may repeat between groups.
    """

    table: Table
    row: Ints  # each row's place in `table`
    person: Ints  # each row's place in `ids`
    step: Ints
    signal: Flags
    failed: Flags  # before the next step
    ids: tuple[str, ...]
    group: Ints  # each person's place in `groups`
    groups: tuple[str, ...]  # ("all",) if no column was named
    names: Mapping[str, str]  # of the columns for the id, step, signal, failed and any group

    @classmethod
    def of(
        cls,
        table: Any,
        *,
        id: str = "id",
        step: str = "step",
        signal: str = "signal",
        failed: str = "failed",
        group: str | None = None,
    ) -> Panel:
        """The panel in a table or frame whose rows come in any order. The rest name its columns.

        A cohort in progress may lack the column "failed", or leave it blank at the latest step.
        """
        if isinstance(table, Panel):
            return table
        table = Table.of(table)
        if not len(table):
            raise InputError("the panel has no rows. It needs one for each person and step.")
        roles = {"id": id, "step": step, "signal": signal, "failed": failed}
        roles |= {} if group is None else {"group": group}
        _check_roles(table, roles)
        who, names = table.groups(id, exact=True)
        where, groups = (np.zeros_like(who), ("all",)) if group is None else table.groups(group)
        steps = _steps(table, step)
        key = where * len(names) + who
        row = np.argsort(key * (MOST_STEPS + 1) + steps, kind="stable")
        first = np.diff(key[row], prepend=-1) > 0
        panel = cls(
            table,
            frozen(row),
            frozen(first.cumsum() - 1),
            frozen(steps[row]),
            frozen(table.flags(signal)[row]),
            frozen(_failures(table, failed, steps)[row]),
            tuple(np.array(names, object)[who[row[first]]]),
            frozen(where[row[first]]),
            groups,
            roles,
        )
        panel._check_histories(first, {table.name_of(n) for n in roles.values() if n in table})
        if failed not in table:
            panel._check_no_other_failures()
        return panel

    @property
    def grouped(self) -> bool:
        """Whether a column was named as the group."""
        return "group" in self.names

    @cached_property
    def count(self) -> Ints:
        """The warnings that each row's person has given so far, this row's included."""
        total = self.signal.cumsum()
        return frozen(np.asarray(total - (total - self.signal)[self.step == 1][self.person]))

    @cached_property
    def last_row(self) -> Ints:
        """Where each person's history ends, in the sorted rows."""
        return frozen(np.flatnonzero(np.roll(self.step == 1, -1)))

    @cached_property
    def last_step(self) -> int:
        """The latest step that anyone reached."""
        return int(self.step.max())

    def require_outcomes(self) -> None:
        """Refuse records that do not say what became of everyone when left untreated."""
        self.table.flags(self.names["failed"])
        if (
            "treated" in self.table
            and (given := self.table.numbers("treated", gaps=True) > 0).any()
        ):
            reason = (
                "marks a treatment, so risks would look lower than they are. Use a cohort in which"
                " nobody was treated, or remove the column to accept that"
            )
            raise self.table.fault("treated", int(given.argmax()), reason)

    def __repr__(self) -> str:
        return f"Panel({len(self.ids):,} people over {self.last_step} steps)"

    def _check_no_other_failures(self) -> None:
        """With no column of failures, one under another name would be ignored."""
        ended = np.zeros(len(self.row), bool)
        ended[self.last_row] = True
        used = {self.table.name_of(n) for n in (*self.names.values(), "treated") if n in self.table}
        for name in (name for name in self.table.names if name not in used):
            try:
                marked = self.table.numbers(name, gaps=True)[self.row] == 1
            except InputError:
                continue
            if not (marked & ~ended).any() and (marked & (self.step < self.last_step)).any():
                raise InputError(
                    f"there is no column 'failed', and {name!r} is 1 just where histories end."
                    f" Name it with --failed, or else add an empty column 'failed'."
                )

    def _check_histories(self, first: Flags, used: set[str]) -> None:
        before = np.where(first, 0, np.roll(self.step, 1))
        if (repeated := self.step == before).any():
            at = int(repeated.argmax())
            raise InputError(
                f"{self._name(at)} has two rows for step {self.step[at]}: {self._where(at - 1)}"
                f" and {self._where(at)}. {self._remedy_for_repeats(repeated, used)}"
            )
        if (skipped := self.step > before + 1).any():
            at = int(skipped.argmax())
            found = f"goes from step {before[at]} to" if before[at] else "starts at"
            moved = self.ids.count(self.ids[self.person[at]]) > 1
            raise InputError(
                f"{self._name(at)} {found} step {self.step[at]}, in {self._where(at)}. Give each"
                " person a row for every step from 1 to their last"
                + (", all in the same group." if moved else ".")
            )
        if (late := ~first & np.roll(self.failed, 1)).any():
            at = int(late.argmax())
            raise InputError(
                f"{self._name(at)} failed at step {before[at]}, but has a later row:"
                f" {self._where(at)}. End each history at its failure, and mark only that row."
            )

    def _remedy_for_repeats(self, repeated: Flags, used: set[str]) -> str:
        """Look for a column that tells the repeats apart, as a cohort's name would."""
        slot = np.cumsum(~repeated)
        for name in self.table.names:
            if name in used or not (repeated & (self.step == 1)).any():
                continue
            codes, labels = distinct(self.table.columns[name])
            pairs = slot * len(labels) + codes[self.row]
            if len(labels) ** 2 <= len(pairs) and len(np.unique(pairs)) == len(pairs):
                return (
                    f"Several cohorts seem to be stacked, told apart by the column {name!r}. Keep"
                    f" one, make the ids differ between them, or take {name!r} as the group."
                )
        return "Keep one. If several cohorts are stacked, make the ids differ between them."

    def _name(self, at: int) -> str:
        person = self.person[at]
        within = f" of group {self.groups[self.group[person]]!r}" if self.grouped else ""
        return f"id {self.ids[person]!r}{within}"

    def _where(self, at: int) -> str:
        return self.table.where(int(self.row[at]))


def _check_roles(table: Table, roles: Mapping[str, str]) -> None:
    taken: dict[str, str] = {}
    for role, name in roles.items():
        if name in table and (other := taken.setdefault(table.name_of(name), role)) != role:
            raise InputError(
                f"{other} and {role} both name the column {name!r}. Give each its own."
            )


def _steps(table: Table, name: str) -> Ints:
    steps = table.numbers(name)
    if (bad := (steps < 1) | (steps != np.floor(steps))).any():
        raise table.fault(name, int(bad.argmax()), "is not a step: number them 1, 2, 3 and so on")
    if (bad := steps >= MOST_STEPS).any():
        limit = f"is past the limit of {MOST_STEPS - 1:,} steps: number them from 1"
        raise table.fault(name, int(bad.argmax()), limit)
    return steps.astype(np.intp)


def _failures(table: Table, name: str, steps: Ints) -> Flags:
    """Who failed, as far as is known."""
    failed = np.zeros(len(table), bool)
    if name == "failed" and name not in table:
        return failed
    known = ~np.isnan(table.numbers(name, gaps=True)) | (steps < steps.max())
    failed[known] = (table if known.all() else table.take(known)).flags(name)
    return failed
