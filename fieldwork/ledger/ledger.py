"""`Ledger`: who was offered a treatment at which step, and what came of it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import TYPE_CHECKING, Any

from ...base import fields
from ...base.errors import InputError
from ...tables.column import as_text
from ...tables.table import Table
from . import layout
from .checks import check_entries
from .entry import (
    CROSSOVER,
    DECLINED,
    GAVE_UP_PLACE,
    INELIGIBLE,
    OF_A_STEP,
    RUN,
    SKIPPED,
    TREATED,
    UNREACHABLE,
    WAITING,
    LedgerEntry,
)

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Ledger:
    """The record of one term: a row for each run of `roster`, and one for each offer.

    `Ledger()` starts a term. It is an immutable value: `roster(..., ledger=ledger).ledger` is the
    ledger after that run. `forestall.instances.open_ledger` keeps one in a file.

    Attributes:
        entries: Its rows.
        latest: Whether no later copy of it can exist. If so, a step that it lacks was skipped.
            If not, that step's offers may be in the later copy, and `roster` stops.

    Example:
        >>> ledger = Ledger().mark("ineligible", ["s17", "s18"])
        >>> sorted(ledger.ruled_out(step=1))
        ['s17', 's18']
    """

    entries: tuple[LedgerEntry, ...] = ()
    latest: bool = field(default=True, compare=False)

    @classmethod
    def of(cls, table: Any) -> Ledger:
        """Read a ledger from a table or frame, which may have been sorted or edited.

        Args:
            table: What `columns` or `to_frame` gave, or a ledger, which is returned as it is.

        Raises:
            InputError: If it is not a ledger, a cell cannot be read, someone is treated twice, or
                rows were deleted. The message names the row.
        """
        if isinstance(table, Ledger):
            return table
        if isinstance(table, str | PathLike):
            raise InputError(
                f"a ledger is a value, not a file name such as {str(table)!r}. Use"
                " forestall.instances.open_ledger to keep one in a file, or read_ledger."
            )
        table = Table.of(table)
        entries = layout.from_table(table)
        check_entries(entries, table)
        return cls(tuple(entries), latest=False)

    @staticmethod
    def recognises(table: Table) -> bool:
        """Whether a table is a ledger, sound or not."""
        return layout.VERSION_COLUMN in table

    @property
    def steps(self) -> set[int]:
        """The steps that were run, or recorded as skipped."""
        return {entry.step or 0 for entry in self.entries if entry.status in OF_A_STEP}

    @property
    def runs(self) -> int:
        """How many runs have written to it."""
        return max((entry.run or 0 for entry in self.entries), default=0)

    @property
    def enrolled(self) -> tuple[LedgerEntry, ...]:
        """The rows of those whom a trial randomized, in either arm."""
        return tuple(entry for entry in self.entries if entry.randomized)

    def treated_at(self) -> dict[str, int]:
        """The step of each treatment, by id. An offer counts unless it was marked otherwise."""
        return {entry.id: entry.step or 0 for entry in self.entries if entry.had_treatment}

    def ruled_out(self, step: int) -> set[str]:
        """The ids that may not be listed at a step.

        Someone who was unreachable may be listed at a later step, except in a trial, where each
        person is randomized once.
        """
        return {
            entry.id
            for entry in self.entries
            if entry.had_treatment
            or entry.randomized
            or entry.status in (DECLINED, INELIGIBLE)
            or (entry.status == UNREACHABLE and (entry.step or step) >= step)
        }

    def mark(self, status: str, ids: Iterable[object]) -> Ledger:
        """Record what came of some offers.

        Args:
            status: "treated", "declined", "unreachable" or "ineligible". A trial's control who is
                marked as treated becomes a "crossover".
            ids: The people. Each one's latest row changes. Someone with no row can only be
                declined or ineligible, and gets a row that keeps them off every roster.

        Returns:
            A copy with the changes.

        Raises:
            InputError: If an id has no offer that the status could describe, or is known to have
                had the treatment.
        """
        status = fields.choice("status", status, (TREATED, *GAVE_UP_PLACE))
        if not (ids := fields.items("ids", ids)):
            return self
        entries = list(self.entries)
        by_age = sorted(range(len(entries)), key=lambda row: _precedence(entries[row]))
        latest_row = {entries[row].id: row for row in by_age if entries[row].id}
        for person in dict.fromkeys(as_text(id).strip() for id in ids):
            if person in latest_row:
                entries[latest_row[person]] = _marked(entries[latest_row[person]], status)
            elif status in (DECLINED, INELIGIBLE):
                entries.append(LedgerEntry(status, id=fields.text("an id", person)))
            else:
                raise InputError(f"id {person!r} has no offer in the ledger to mark as {status}.")
        return replace(self, entries=tuple(entries))

    def with_skipped(self, steps: Iterable[int]) -> Ledger:
        """A copy that records these steps as having had no roster."""
        new = sorted(set(steps) - self.steps)
        rows = (LedgerEntry(SKIPPED, step, reason="no roster was made") for step in new)
        return replace(self, entries=(*self.entries, *rows))

    def with_run(
        self,
        step: int,
        rows: Sequence[LedgerEntry],
        waiting: Sequence[LedgerEntry] = (),
        seed: str = "",
    ) -> Ledger:
        """A copy with one more run.

        Args:
            step: The step that was run.
            rows: Its offers and controls. If there are none and the step is on record already,
                only the waiting list changes.
            waiting: The waiting list, which replaces the last one.
            seed: Of the run's lotteries.
        """
        # A row of the old waiting list stays only if the user wrote something in it.
        old = {entry.id: entry for entry in self.entries if entry.status == WAITING}
        entries = [entry for entry in self.entries if entry.status != WAITING]

        def with_notes(entry: LedgerEntry) -> LedgerEntry:
            return entry._replace(others=old.pop(entry.id).others) if entry.id in old else entry

        if rows or step not in self.steps:
            number = self.runs + 1
            entries.append(LedgerEntry(RUN, step, run=number, rows=len(rows), seed=seed))
            entries += (with_notes(entry._replace(run=number)) for entry in rows)
        entries += map(with_notes, waiting)
        entries += (e._replace(place=None) for e in old.values() if any(e.others.values()))
        return Ledger(tuple(entries))

    def columns(self) -> dict[str, list[Any]]:
        """The table that a ledger's file holds."""
        return layout.to_columns(self.entries)

    def to_frame(self) -> pd.DataFrame:
        """The same table, for pandas."""
        import pandas as pd

        return pd.DataFrame(self.columns())

    def __repr__(self) -> str:
        return f"Ledger({len(self.steps)} steps, {len(self.treated_at()):,} people treated)"


def _precedence(entry: LedgerEntry) -> tuple[bool, int]:
    """Sorts last the row of a person that a mark should change."""
    return entry.had_treatment or entry.randomized, entry.step or 0


def _marked(entry: LedgerEntry, status: str) -> LedgerEntry:
    if entry.status == TREATED and status != TREATED:
        raise InputError(
            f"id {entry.id!r} had the treatment at step {entry.step}, so their place cannot be"
            f" given up as {status}. They are never listed again. If they did not have it, correct"
            " their row in the ledger."
        )
    if not entry.in_control_arm:
        if status == TREATED and entry.step is None:
            raise InputError(f"id {entry.id!r} has no offer in the ledger to mark as {status}.")
        return entry._replace(status=status)
    if status != TREATED:
        raise InputError(f"id {entry.id!r} is a control, and had no offer to mark as {status}.")
    return entry._replace(status=CROSSOVER)
