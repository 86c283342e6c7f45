"""The rows of a panel, sorted by person and step, and what follows from them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..base.arrays import Flags, Floats, Ints, frozen
from ..base.errors import InputError
from ..tables.column import distinct
from ..tables.spelling import false_labels, merged
from ..tables.table import Table

NEVER = np.iinfo(np.intp).max  # the step of treatment of someone who has had none


@dataclass(frozen=True, eq=False, repr=False)
class PanelRows:
    """Histories, with the rows sorted by person and step.

    A person is an id within a group and a cohort. Their history may start late and skip steps.
    It ends at a failure, at a safe exit, or with neither if they were followed no further.

    Attributes:
        tables: The records as they were given.
        row: By row, its place in `tables`, counted through them in turn.
        person: By row, its person's place in `ids`.
        step: By row, its step, from 1.
        signal: By row, whether a warning was given. False where the signal is blank.
        signal_seen: By row, whether the signal is not blank.
        failed: By row, whether the person failed before the next step.
        exited: By row, whether they left out of danger before the next step, without failing.
        ids: By person, their id.
        group: By person, their place in `groups`.
        groups: The groups' names, or ("all",) if no column was named.
        cohort: By person, the number of their cohort, from 0.
        individual: By person, a number that one id shares across the groups of a cohort, as when
            a student takes two courses.
        treated_at: By person, the step at which that individual was treated, or `NEVER`.
        names: The column that plays each role: id, step, signal, failed, and any others named.
    """

    tables: tuple[Table, ...]
    row: Ints
    person: Ints
    step: Ints
    signal: Flags
    signal_seen: Flags
    failed: Flags
    exited: Flags
    ids: tuple[str, ...]
    group: Ints
    groups: tuple[str, ...]
    cohort: Ints
    individual: Ints
    treated_at: Ints
    names: Mapping[str, str]

    @property
    def table(self) -> Table:
        """The records of a panel that was made from one table."""
        if len(self.tables) > 1:
            raise InputError("this needs one cohort's records in one table, not several tables.")
        return self.tables[0]

    @property
    def grouped(self) -> bool:
        """Whether a column was named as the group."""
        return "group" in self.names

    @cached_property
    def individuals(self) -> int:
        """How many people there are, if someone who is in several groups counts once."""
        return int(self.individual.max() + 1)

    @cached_property
    def first_row(self) -> Ints:
        """By person, where their history starts in the sorted rows."""
        return frozen(np.flatnonzero(np.diff(self.person, prepend=-1)))

    @cached_property
    def last_row(self) -> Ints:
        """By person, where their history ends in the sorted rows."""
        next_first: Ints = np.append(self.first_row[1:], len(self.person))
        return frozen(np.asarray(next_first - 1, np.intp))

    @cached_property
    def entry(self) -> Ints:
        """By person, their first step."""
        return frozen(self.step[self.first_row])

    @cached_property
    def last_step(self) -> int:
        """The latest step that anyone reached."""
        return int(self.step.max())

    @cached_property
    def course(self) -> Ints:
        """By person, a number from 0 that the people of one cohort and group share."""
        return frozen(
            np.unique(self.cohort * len(self.groups) + self.group, return_inverse=True)[1]
        )

    @cached_property
    def course_length(self) -> Ints:
        """By person, the latest step that anyone reached in their group and cohort."""
        lengths = np.zeros(self.course.max() + 1, np.intp)
        np.maximum.at(lengths, self.course, self.step[self.last_row])
        return frozen(lengths.take(self.course))

    @cached_property
    def untreated(self) -> Flags:
        """By row, whether its outcome came before any treatment of that person."""
        return frozen(self.step < self.treated_at[self.person])

    @cached_property
    def ended(self) -> Flags:
        """By row, whether the person failed or exited before the next step."""
        return frozen(self.failed | self.exited)

    @cached_property
    def stops_early(self) -> Flags:
        """By person, whether their rows stop before their course does, with no cause on record."""
        ends = self.last_row
        explained = self.ended[ends] | ~self.untreated[ends]
        return frozen((self.step[ends] < self.course_length) & ~explained)

    @cached_property
    def count(self) -> Ints:
        """By row, the warnings that its person has given so far, this row's included."""
        return frozen(self.running_total(self.signal))

    @cached_property
    def signals_seen(self) -> Ints:
        """By row, how many of its person's signals so far are not blank."""
        return frozen(self.running_total(self.signal_seen))

    @cached_property
    def latest(self) -> Flags:
        """By row, its person's latest signal that is not blank. False if there is none yet."""
        seen_at = np.maximum.accumulate(np.where(self.signal_seen, np.arange(len(self.row)), 0))
        return frozen(self.signal[seen_at] & (self.signals_seen > 0))

    def individuals_among(self, people: Flags) -> int:
        """How many there are of some people, counting once someone who is in several groups."""
        return int(np.count_nonzero(np.bincount(self.individual[people])))

    def likely_count(self, rows: Ints | slice, steps: Ints) -> Ints:
        """The warnings to expect if each of these rows' people had given `steps` signals.

        Signals that were not seen are filled in at the person's own rate, k / (n + 1) after k
        warnings in n signals. The 1 keeps a single warning from filling every blank.
        """
        count, seen = self.count[rows], self.signals_seen[rows]
        return np.asarray(count + (2 * (steps - seen) * count + seen) // (2 * (seen + 1)))

    def running_total(self, values: Flags | Ints) -> Ints:
        """By row, the sum of a value over its person's rows up to and including it."""
        total = values.cumsum()
        return np.asarray(total - (total - values)[self.first_row][self.person])

    def rows_at(self, steps: Ints | int) -> Ints:
        """By person, their latest row at or before a step, or -1 if they had not yet entered.

        Args:
            steps: One step, or one for each person.
        """
        reached = self.step <= (steps[self.person] if isinstance(steps, np.ndarray) else steps)
        rows = np.add.reduceat(reached, self.first_row, dtype=np.intp)
        return np.where(rows > 0, self.first_row + rows - 1, -1)

    def numbers(self, name: str, rows: Ints | slice = slice(None)) -> Floats:
        """By row, or at some `rows`, a column as numbers, with NaN for a blank."""
        parts = [table.numbers(name, gaps=True) for table in self.tables]
        return (parts[0] if len(parts) == 1 else np.concatenate(parts))[self.row[rows]]

    def labels(self, name: str) -> tuple[Ints, tuple[str, ...]]:
        """By row, the place of its value among a column's labels; and the labels.

        " Male" and "male" are one label, and every spelling of a blank is the label "".
        """
        parts = [distinct(table.columns[table.name_of(name)]) for table in self.tables]
        codes, labels = united([(codes, _blanked(texts)) for codes, texts in parts], exact=False)
        return codes[self.row], labels

    def cells(self, name: str, rows: Ints) -> list[Any]:
        """A column's values at some rows, as they were typed."""
        if len(self.tables) == 1:
            return list(self.table.columns[self.table.name_of(name)][self.row[rows]].tolist())
        sources = map(self._source, rows.tolist())
        return [table.columns[table.name_of(name)][place] for table, place in sources]

    def where(self, row: int) -> str:
        """Words that locate one of the sorted rows in the user's file or frame."""
        table, place = self._source(row)
        return table.where(place)

    def fault(self, name: str, row: int, reason: str) -> InputError:
        """The error for one cell of the sorted rows. `reason` continues "holds 'x', which"."""
        table, place = self._source(row)
        return table.fault(name, place, reason)

    def with_treatments(self, steps: Ints) -> Self:
        """The panel with more treatments on record.

        Args:
            steps: By person, the step of their treatment, or `NEVER`. The earliest that is known
                of an individual counts for all of their histories.
        """
        earliest = np.full(self.individuals, NEVER)
        np.minimum.at(earliest, self.individual, np.minimum(steps, self.treated_at))
        return replace(self, treated_at=frozen(earliest[self.individual]))

    def require_outcomes(self) -> None:
        """Refuse records that do not say what became of everyone while they were untreated."""
        name = self.names["failed"]
        at_risk = self.untreated & ~self.exited
        unknown = np.isnan(self.numbers(name, self.last_row)) & at_risk[self.last_row]
        if unknown.any():
            raise self.fault(name, self.last_row[unknown.argmax()], "does not say 1 or 0")

    def require_signals(self) -> None:
        """Refuse records with no signal, for a model that reads nothing else."""
        for table in self.tables:
            table.name_of(self.names["signal"])
        if not self.signal_seen.any():
            raise InputError(f"the column {self.names['signal']!r} is blank in every row.")

    def __repr__(self) -> str:
        return f"Panel({len(self.ids):,} people over {self.last_step} steps)"

    def _source(self, row: int) -> tuple[Table, int]:
        """The table that a sorted row came from, and its place there."""
        place = int(self.row[row])
        for table in self.tables:
            if place < len(table):
                break
            place -= len(table)
        return table, place


def united(
    parts: Sequence[tuple[Ints, Sequence[str]]], exact: bool
) -> tuple[Ints, tuple[str, ...]]:
    """One numbering of the labels that several tables have each numbered their own way."""
    if len(parts) == 1 and exact:
        return parts[0][0], tuple(parts[0][1])
    starts = np.cumsum([0, *(len(labels) for _, labels in parts)])
    codes = np.concatenate([own + start for (own, _), start in zip(parts, starts, strict=False)])
    texts = [text for _, labels in parts for text in labels]
    places, labels = merged(texts, np.bincount(codes, minlength=len(texts)), exact)
    return places[codes], labels


def _blanked(texts: Sequence[str]) -> list[str]:
    labels = [text.strip() for text in texts]
    missing = false_labels(labels)
    return ["" if label in missing else label for label in labels]
