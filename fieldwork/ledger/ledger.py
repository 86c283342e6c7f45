"""`Ledger`: who was offered a treatment at which step, and what came of it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from os import PathLike
from typing import TYPE_CHECKING, Any

from ...base import fields
from ...base.errors import InputError
from ...base.report import Columns
from ...tables.table import Table
from . import layout
from .checks import check_entries
from .entry import (
    CONTROL,
    CROSSOVER,
    DECLINED,
    GAVE_UP_PLACE,
    INELIGIBLE,
    OF_A_STEP,
    RUN,
    SKIPPED,
    TREATED,
    TREATMENT,
    UNREACHABLE,
    WAITING,
    LedgerEntry,
)
from .ids import id_texts

if TYPE_CHECKING:
    import pandas as pd

# Of two statuses for one row, the higher stands. An offer or a control, as drawn, is 0.
_FINALITY = {WAITING: -1, UNREACHABLE: 1, DECLINED: 2, INELIGIBLE: 2, TREATED: 3, CROSSOVER: 3}


@dataclass(frozen=True, repr=False)
class Ledger:
    """A programme's record of one term: a row for each run, and for each person listed or drawn.

    `Ledger()` starts a term. It is an immutable value: `roster(..., ledger=ledger).ledger` is the
    ledger after that run, and so for `assign`. `forestall.instances.open_ledger` keeps one in a
    file.

    Attributes:
        entries: Its rows.

    Example:
        >>> ledger = Ledger().mark("ineligible", ["s17", "s18"])
        >>> sorted(ledger.ruled_out(step=1))
        ['s17', 's18']
    """

    entries: tuple[LedgerEntry, ...] = ()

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
        if isinstance(getattr(table, "ledger", None), Ledger):
            raise InputError(f"this {type(table).__name__} is not a ledger. Give its .ledger.")
        table = Table.of(table)
        entries = layout.from_table(table)
        check_entries(entries, table)
        return cls(tuple(entries))

    @property
    def steps(self) -> set[int]:
        """The steps that were run, or recorded as skipped."""
        return {entry.step for entry in self.entries if entry.step and entry.status in OF_A_STEP}

    @property
    def runs(self) -> int:
        """How many runs have written to it."""
        return max((entry.run or 0 for entry in self.entries), default=0)

    @property
    def enrolled(self) -> tuple[LedgerEntry, ...]:
        """The rows of those whom a trial randomized, in either arm."""
        return tuple(entry for entry in self.entries if entry.randomized)

    @property
    def last_budget(self) -> LedgerEntry | None:
        """The row of the latest run that set the term's budget, if any did."""
        setting = (entry for entry in self.entries if entry.budget is not None)
        return max(setting, key=lambda entry: (entry.step or 0, entry.run or 0), default=None)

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
            A copy with the changes. They count as a run, with no step, so that a copy of the ledger
            from before them is known to be older.

        Raises:
            InputError: If an id has no offer that the status could describe, or is known to have
                had the treatment.
        """
        status = fields.choice("status", status, (TREATED, *GAVE_UP_PLACE))
        if not (ids := id_texts("ids", ids)):
            return self
        entries = list(self.entries)
        by_age = sorted(range(len(entries)), key=lambda row: _precedence(entries[row]))
        latest_row = {entries[row].id: row for row in by_age if entries[row].id}
        for person in dict.fromkeys(ids):
            if person in latest_row:
                entries[latest_row[person]] = _marked(entries[latest_row[person]], status)
            elif status in (DECLINED, INELIGIBLE):
                entries.append(LedgerEntry(status, id=fields.text("an id", person)))
            else:
                raise InputError(f"id {person!r} has no offer in the ledger to mark as {status}.")
        if tuple(entries) == self.entries:
            return self
        own = LedgerEntry(RUN, run=self.runs + 1, rows=0, reason=f"marked people as {status}")
        return Ledger((*entries, own))

    def check_history(self, step: int, accounted_for: Iterable[int]) -> None:
        """Refuse to go on to `step` while the ledger lacks an earlier one.

        Its offers and controls could be in another copy. Steps that are `accounted_for` in some
        other way may be lacking.
        """
        if unknown := sorted(set(range(1, step)).difference(self.steps, accounted_for)):
            steps = " ".join(map(str, unknown))
            raise InputError(
                f"nothing says who was listed at step{'s' * (len(unknown) > 1)} {steps}, so people"
                " could be treated twice. Give the latest copy of the term's ledger (--ledger), or"
                " every list so far (--earlier). Only if nobody was listed or drawn then, say so"
                f" with --skipped {steps}, or in Python skipped={unknown}."
            )

    def with_skipped(self, steps: Iterable[int]) -> Ledger:
        """A copy that records those of these `steps` that it lacks as having had no list."""
        new = sorted(set(steps) - self.steps)
        rows = (LedgerEntry(SKIPPED, step, reason="nobody was listed") for step in new)
        return Ledger((*self.entries, *rows))

    def with_run(
        self,
        step: int,
        rows: Sequence[LedgerEntry],
        waiting: Sequence[LedgerEntry] = (),
        **facts: Any,
    ) -> Ledger:
        """A copy with one more run.

        Args:
            step: The step that was run.
            rows: Its offers and controls. A run that adds no row, step or budget changes only the
                waiting list.
            waiting: The waiting list, which replaces the last one.
            **facts: For the run's own row: `seed`, `draw`, `budget` and `instance_budget`.

        Raises:
            InputError: If it would mix draws with a trial over time.
        """
        if any(entry.chance is not None for entry in rows):
            self._check_same_lottery(is_a_draw="draw" in facts)
        # A row of the old waiting list stays only if the user wrote something in it.
        old = {entry.id: entry for entry in self.entries if entry.status == WAITING}
        entries = [entry for entry in self.entries if entry.status != WAITING]

        def with_notes(entry: LedgerEntry) -> LedgerEntry:
            return entry._replace(others=old.pop(entry.id).others) if entry.id in old else entry

        if rows or step not in self.steps or "budget" in facts:
            run = self.runs + 1
            rows = [with_notes(_as_drawn(entry, run)) for entry in rows]
            arms = [entry.arm for entry in rows]
            controls = arms.count(CONTROL) if any(arms) else None
            own = LedgerEntry(RUN, step, run=run, rows=len(rows), controls=controls, **facts)
            entries += (own, *rows)
        entries += map(with_notes, waiting)
        entries += (e._replace(place=None) for e in old.values() if any(e.others.values()))
        return Ledger(tuple(entries))

    def _check_same_lottery(self, is_a_draw: bool) -> None:
        if is_a_draw != any(entry.draw for entry in self.entries) and self.enrolled:
            raise InputError(
                "one ledger cannot hold both draws of `assign` and a trial over time, since it"
                " could not be estimated. Give each a ledger of its own, and mark in it as"
                " ineligible those whom the other drew."
            )

    def merged(self, other: Ledger) -> Ledger:
        """This ledger with all that another copy of it adds: runs, people, statuses and notes.

        Args:
            other: An earlier or a later copy. Where two statuses differ, the more final stands: a
                treatment first, and then a refusal.

        Raises:
            InputError: If the two together have someone treated twice.
        """
        own_runs = {content: run for run, content in self._content_of_runs().items()}
        new_numbers = count(self.runs + 1)
        numbers = {
            run: own_runs.get(content) or next(new_numbers)
            for run, content in other._content_of_runs().items()
        }
        entries = list(self.entries)
        row_of = {(e.id, e.group, e.step, e.run): row for row, e in enumerate(entries)}
        for entry in other.entries:
            run = numbers.get(entry.run or 0)
            if (row := row_of.get((entry.id, entry.group, entry.step, run))) is None:
                entries.append(entry._replace(run=run))
                continue
            own = entries[row]
            status = max(own.status, entry.status, key=lambda word: _FINALITY.get(word, 0))
            notes = {**entry.others, **{name: text for name, text in own.others.items() if text}}
            entries[row] = own._replace(status=status, others=notes)
        return Ledger.of(layout.to_columns(entries)) if self.entries else other

    def _content_of_runs(self) -> dict[int, frozenset[object]]:
        """What tells each run from any other, whatever its number."""
        parts: dict[int, list[object]] = {run: [] for run in range(1, self.runs + 1)}
        for entry in self.entries:
            if entry.run:
                parts[entry.run].append((entry.step, entry.id, entry.seed, entry.budget is None))
        return {run: frozenset(own) for run, own in parts.items()}

    def columns(self) -> Columns:
        """The table that a ledger's file holds."""
        return layout.to_columns(self.entries)

    def to_frame(self) -> pd.DataFrame:
        """The same table, for pandas."""
        import pandas as pd

        return pd.DataFrame(dict(self.columns()))

    def __repr__(self) -> str:
        return f"Ledger({len(self.steps)} steps, {len(self.treated_at()):,} people treated)"


def skipped_steps(given: Iterable[int], step: int) -> list[int]:
    """The argument `skipped` of a run at this `step`, checked."""
    steps = fields.items("skipped", given)
    return [fields.whole("a skipped step", own, least=1, most=step - 1) for own in steps]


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
    if status == TREATED and entry.step is None:
        raise InputError(f"id {entry.id!r} has no offer in the ledger to mark as {status}.")
    if entry.in_control_arm and status != TREATED:
        raise InputError(f"id {entry.id!r} is a control, and had no offer to mark as {status}.")
    return entry._replace(status=CROSSOVER if entry.in_control_arm else status)


def _as_drawn(entry: LedgerEntry, run: int) -> LedgerEntry:
    """A new row as its run records it. A lottery's result becomes its arm, once and for all."""
    if entry.chance is None:
        return entry._replace(run=run)
    return entry._replace(run=run, arm=CONTROL if entry.status == CONTROL else TREATMENT)
