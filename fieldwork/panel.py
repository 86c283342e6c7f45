"""Records of people over time, read from tables with a row for each person and step."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..base.arrays import Floats, Ints, frozen
from ..base.errors import InputError
from ..models.over_time.problem import MOST_STEPS
from ..tables.table import Table
from . import panel_checks as checks
from .ledger.ids import loose_numbers
from .panel_rows import NEVER, PanelRows, united

__all__ = ["NEVER", "Panel"]


class Panel(PanelRows):
    """Checked histories, with the rows sorted by person and step. Make one with `Panel.of`."""

    @classmethod
    def of(
        cls,
        table: Any,
        *,
        id: str = "id",
        step: str = "step",
        signal: str = "signal",
        failed: str = "failed",
        exited: str | None = None,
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
            exited: The column that is 1 in the last row of someone who left out of danger, as by
                graduating. If that row also marks a failure, the failure counts. By default, one
                named "exited" if there is one.
            group: A column of groups, such as courses, each with its own model and length.
            cohort: A column that tells stacked cohorts apart. The same id in two cohorts is two
                people.
            treated: The column that is 1 from the step of a person's treatment. By default, one
                named "treated" if there is one.

        Returns:
            The panel.

        Raises:
            InputError: If a cell cannot be read, a person has two rows for a step or a row after
                a failure or an exit, or a cohort has no step 1. The message names the row.

        Example:
            >>> Panel.of({"id": [7, 7, 8], "step": [1, 2, 2], "signal": [0, 1, None]})
            Panel(2 people over 2 steps)
        """
        if isinstance(table, Panel):
            return table
        names = {"id": id, "step": step, "signal": signal, "failed": failed}
        optional = {"exited": exited, "group": group, "cohort": cohort, "treated": treated}
        names |= {role: name for role, name in optional.items() if name is not None}
        parts = list(table) if isinstance(table, list | tuple) else [table]
        if parts and all(isinstance(part, Panel) for part in parts):
            return _joined(parts)
        return _read(tuple(map(Table.of, parts)), names)


def _read(tables: tuple[Table, ...], names: Mapping[str, str]) -> Panel:
    if not tables or not all(map(len, tables)):
        raise InputError("the panel has no rows. It needs one for each person and step.")
    for table in tables:
        checks.check_roles(table, names)
    id_number, ids = united([table.groups(names["id"], exact=True) for table in tables], True)
    group, groups = np.zeros_like(id_number), tuple[str, ...](["all"])
    if "group" in names:
        group, groups = united([table.groups(names["group"]) for table in tables], exact=False)
    cohort = _cohorts(tables, names.get("cohort"))
    course, lookalike = cohort * len(groups) + group, loose_numbers(ids)
    history = course * len(ids) + id_number
    checks.check_not_one_row_each(
        tables[0], names["step"], course * len(ids) + lookalike[id_number]
    )
    steps = np.concatenate([_steps(table, names["step"]) for table in tables])

    row = np.argsort(history * (MOST_STEPS + 1) + steps, kind="stable")
    starts_history = np.diff(history[row], prepend=-1) > 0
    first = row[starts_history]
    _, individual = np.unique(cohort[first] * len(ids) + id_number[first], return_inverse=True)
    signal, failed, exited = (
        _marks(tables, names, role)[row] for role in ("signal", "failed", "exited")
    )
    panel = Panel(
        tables=tables,
        row=frozen(row),
        person=frozen(starts_history.cumsum() - 1),
        step=frozen(steps[row]),
        signal=frozen(signal == 1),
        signal_seen=frozen(~np.isnan(signal)),
        failed=frozen(failed == 1),
        exited=frozen((exited == 1) & (failed != 1)),
        ids=tuple(np.array(ids, object)[id_number[first]]),
        group=frozen(group[first]),
        groups=groups,
        cohort=frozen(cohort[first]),
        individual=frozen(individual),
        treated_at=np.full(len(first), NEVER),
        names=names,
    )
    checks.check_spellings(panel, lookalike[id_number[first]])
    checks.check_histories(panel)
    panel = panel.with_treatments(_first_treatments(panel))
    if all(names["failed"] in table for table in tables):
        checks.check_outcomes(panel, blank=np.isnan(failed))
    elif len(tables) == 1:
        checks.check_no_other_failures(panel)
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

    group, groups = united([(panel.group, panel.groups) for panel in panels], exact=False)
    arrays: dict[str, Any] = {n: renumbered(n) for n in ("row", "person", "cohort", "individual")}
    as_they_are = ("step", "signal", "signal_seen", "failed", "exited", "treated_at")
    arrays |= {name: stacked(name) for name in as_they_are}
    return replace(
        panels[0],
        tables=tuple(table for panel in panels for table in panel.tables),
        ids=tuple(id for panel in panels for id in panel.ids),
        group=frozen(group),
        groups=groups,
        **arrays,
    )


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


def _marks(tables: Sequence[Table], names: Mapping[str, str], role: str) -> Floats:
    """A column of 1, 0 and NaN for a blank. Unless the user named it, it may be absent."""
    name, parts = names.get(role, role), []
    is_named = name != role or (role in names and role not in ("signal", "failed"))
    for table in tables:
        if not is_named and name not in table:
            parts.append(np.full(len(table), np.nan))
            continue
        values = table.numbers(name, gaps=True)
        if (bad := (values != 0) & (values != 1) & ~np.isnan(values)).any():
            raise table.fault(name, int(bad.argmax()), "is not 1 or 0, yes or no, true or false")
        parts.append(values)
    return np.concatenate(parts)


def _first_treatments(panel: Panel) -> Ints:
    """By person, the first step at which the column of treatments marks them."""
    name, when = panel.names.get("treated", "treated"), np.full(len(panel.ids), NEVER)
    marks = _marks(panel.tables, panel.names, "treated")[panel.row]
    has_column = np.concatenate([np.full(len(table), name in table) for table in panel.tables])
    decided = has_column[panel.row] & (panel.step < panel.course_length[panel.person])
    if (blank := np.isnan(marks) & decided).any():
        raise panel.fault(name, int(blank.argmax()), "does not say 1 or 0")
    np.minimum.at(when, panel.person[marks == 1], panel.step[marks == 1])
    return when
