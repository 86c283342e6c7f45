"""Records of people over time: a row for each person and step."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..base.arrays import Flags, Floats, Ints, frozen
from ..base.errors import InputError
from ..models.over_time.problem import MOST_STEPS
from ..tables.column import distinct
from ..tables.spelling import false_labels, merged
from ..tables.table import Table
from .panel_checks import check_histories, check_no_other_failures, check_outcomes, check_roles

NEVER = np.iinfo(np.intp).max  # the step of treatment of someone who has had none


@dataclass(frozen=True, eq=False, repr=False)
class Panel:
    """Checked histories, with the rows sorted by person and step. Make one with `Panel.of`.

    A person is an id within a group and a cohort. Their history may start late and skip steps.
    It ends at a failure, or with none if they were followed no further.

    Attributes:
        tables: The records as they were given.
        row: By row, its place in `tables`, counted through them in turn.
        person: By row, its person's place in `ids`.
        step: By row, its step, from 1.
        signal: By row, whether a warning was given. False where the signal is blank.
        signal_seen: By row, whether the signal is not blank.
        failed: By row, whether the person failed before the next step.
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
    ids: tuple[str, ...]
    group: Ints
    groups: tuple[str, ...]
    cohort: Ints
    individual: Ints
    treated_at: Ints
    names: Mapping[str, str]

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
        cohort: str | None = None,
        treated: str | None = None,
    ) -> Panel:
        """Check records whose rows come in any order.

        Args:
            table: A table, a pandas or Polars frame or a mapping of arrays; or a list of them,
                each a cohort of its own. A `Panel` is returned as it is.
            id: The column that names the person.
            step: The column that numbers the steps from 1.
            signal: The column that is 1 for a warning. It may have blanks, and records for a
                risk score may lack it.
            failed: The column that is 1 if the person failed before the next step. A cohort in
                progress may lack it, or leave it blank at the latest step.
            group: A column of groups, such as courses, each with its own model and length.
            cohort: A column that tells stacked cohorts apart. The same id in two cohorts is two
                people.
            treated: The column that is 1 from the step of a person's treatment. By default, one
                named "treated" if there is one.

        Returns:
            The panel.

        Raises:
            InputError: If a cell cannot be read, a person has two rows for a step or a row after
                a failure, or a cohort has no step 1. The message names the row.

        Example:
            >>> Panel.of({"id": [7, 7, 8], "step": [1, 2, 2], "signal": [0, 1, None]})
            Panel(2 people over 2 steps)
        """
        if isinstance(table, Panel):
            return table
        names = {"id": id, "step": step, "signal": signal, "failed": failed}
        optional = {"group": group, "cohort": cohort, "treated": treated}
        names |= {role: name for role, name in optional.items() if name is not None}
        parts = list(table) if isinstance(table, list | tuple) else [table]
        if parts and all(isinstance(part, Panel) for part in parts):
            return _joined(parts)
        return _read(tuple(map(Table.of, parts)), names)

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
    def course_length(self) -> Ints:
        """By person, the latest step that anyone reached in their group and cohort."""
        course = self.cohort * len(self.groups) + self.group
        lengths = np.zeros(course.max() + 1, np.intp)
        np.maximum.at(lengths, course, self.step[self.last_row])
        return frozen(lengths.take(course))

    @cached_property
    def untreated(self) -> Flags:
        """By row, whether its outcome came before any treatment of that person."""
        return frozen(self.step < self.treated_at[self.person])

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

    def likely_count(self, rows: Ints, steps: Ints) -> Ints:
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
        codes, labels = _united([(codes, _blanked(texts)) for codes, texts in parts], exact=False)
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

    def with_treatments(self, steps: Ints) -> Panel:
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
        unknown = np.isnan(self.numbers(name))[self.last_row] & self.untreated[self.last_row]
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


def _read(tables: tuple[Table, ...], names: Mapping[str, str]) -> Panel:
    if not tables or not all(map(len, tables)):
        raise InputError("the panel has no rows. It needs one for each person and step.")
    for table in tables:
        check_roles(table, names)
    id_number, ids = _united([table.groups(names["id"], exact=True) for table in tables], True)
    group, groups = np.zeros_like(id_number), tuple[str, ...](["all"])
    if "group" in names:
        group, groups = _united([table.groups(names["group"]) for table in tables], exact=False)
    cohort = _cohorts(tables, names.get("cohort"))
    steps = np.concatenate([_steps(table, names["step"]) for table in tables])

    history = (cohort * len(groups) + group) * len(ids) + id_number
    row = np.argsort(history * (MOST_STEPS + 1) + steps, kind="stable")
    starts_history = np.diff(history[row], prepend=-1) > 0
    first = row[starts_history]
    _, individual = np.unique(cohort[first] * len(ids) + id_number[first], return_inverse=True)
    signal, failed = (_marks(tables, names[role], role)[row] for role in ("signal", "failed"))
    panel = Panel(
        tables=tables,
        row=frozen(row),
        person=frozen(starts_history.cumsum() - 1),
        step=frozen(steps[row]),
        signal=frozen(signal == 1),
        signal_seen=frozen(~np.isnan(signal)),
        failed=frozen(failed == 1),
        ids=tuple(np.array(ids, object)[id_number[first]]),
        group=frozen(group[first]),
        groups=groups,
        cohort=frozen(cohort[first]),
        individual=frozen(individual),
        treated_at=np.full(len(first), NEVER),
        names=names,
    )
    check_histories(panel)
    panel = panel.with_treatments(_first_treatments(panel))
    if all(names["failed"] in table for table in tables):
        check_outcomes(panel, blank=np.isnan(failed))
    elif len(tables) == 1:
        check_no_other_failures(panel)
    return panel


def _joined(panels: Sequence[Panel]) -> Panel:
    """Several panels as one, in which each keeps its cohorts and its treatments."""
    if any(panel.names != panels[0].names for panel in panels):
        raise InputError("panels that are used together must name the same columns.")

    def stacked(name: str) -> Any:
        return frozen(np.concatenate([getattr(panel, name) for panel in panels]))

    def renumbered(name: str) -> Ints:
        parts = [getattr(panel, name) for panel in panels]
        starts = np.cumsum([0, *(part.max() + 1 for part in parts[:-1])])
        return frozen(np.concatenate([part + at for part, at in zip(parts, starts, strict=True)]))

    group, groups = _united([(panel.group, panel.groups) for panel in panels], exact=False)
    arrays: dict[str, Any] = {n: renumbered(n) for n in ("row", "person", "cohort", "individual")}
    arrays |= {n: stacked(n) for n in ("step", "signal", "signal_seen", "failed", "treated_at")}
    return replace(
        panels[0],
        tables=tuple(table for panel in panels for table in panel.tables),
        ids=tuple(id for panel in panels for id in panel.ids),
        group=frozen(group),
        groups=groups,
        **arrays,
    )


def _united(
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


def _cohorts(tables: Sequence[Table], column: str | None) -> Ints:
    """By row, the number of its cohort. Each table starts a new one."""
    parts, start = [], 0
    for table in tables:
        own = np.zeros(len(table), np.intp) if column is None else table.groups(column)[0]
        parts.append(start + own)
        start += own.max() + 1
    return np.concatenate(parts)


def _steps(table: Table, name: str) -> Ints:
    remedy = "number the steps 1, 2, 3 and so on, not from 0 or by date or year"
    try:
        steps = table.numbers(name)
    except InputError as error:
        if name not in table:
            raise
        raise InputError(f"{error} In a panel, {remedy}.") from error
    if (bad := (steps < 1) | (steps != np.floor(steps))).any():
        raise table.fault(name, int(bad.argmax()), f"is not a step: {remedy}")
    if (bad := steps >= MOST_STEPS).any():
        limit = f"is past the limit of {MOST_STEPS - 1:,} steps: {remedy}"
        raise table.fault(name, int(bad.argmax()), limit)
    return steps.astype(np.intp)


def _marks(tables: Sequence[Table], name: str, role: str) -> Floats:
    """A column of 1, 0 and NaN for a blank. Under its default name, it may be absent."""
    parts = []
    for table in tables:
        absent = name == role and name not in table
        values = np.full(len(table), np.nan) if absent else table.numbers(name, gaps=True)
        if (bad := (values != 0) & (values != 1) & ~np.isnan(values)).any():
            raise table.fault(name, int(bad.argmax()), "is not 1 or 0, yes or no, true or false")
        parts.append(values)
    return np.concatenate(parts)


def _first_treatments(panel: Panel) -> Ints:
    """By person, the first step at which the column of treatments marks them."""
    name, when = panel.names.get("treated", "treated"), np.full(len(panel.ids), NEVER)
    marks = _marks(panel.tables, name, "" if "treated" in panel.names else name)[panel.row]
    has_column = np.concatenate([np.full(len(table), name in table) for table in panel.tables])
    decided = has_column[panel.row] & (panel.step < panel.course_length[panel.person])
    if (blank := np.isnan(marks) & decided).any():
        raise panel.fault(name, int(blank.argmax()), "does not say 1 or 0")
    np.minimum.at(when, panel.person[marks == 1], panel.step[marks == 1])
    return when
