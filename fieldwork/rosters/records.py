"""What the records say of each person at the step being planned."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ...models.arrays import Ints
from ...models.errors import InputError, unknown
from ...models.over_time.problem import OverTimeAllocation
from ...models.spelling import label_key
from ...models.table import Table
from ..fitting.grid import Grid
from ..panel import Panel

NEVER = np.iinfo(np.intp).max  # the step of treatment of someone who has had none


def group_numbers(problem: OverTimeAllocation, panel: Panel) -> Ints:
    """Each person's place among the problem's groups."""
    names = [group.name for group in problem.groups]
    if not names or (len(names) == 1 and not panel.grouped):
        return np.zeros_like(panel.group)
    if not panel.grouped:
        raise InputError(f"the model has the groups {names}. Name their column, as the group.")
    return _places("group", panel.groups, names)[panel.group]


def rows_at(panel: Panel, steps: Ints | int) -> Ints:
    """Each person's row at a step, or their last if the history ends before it."""
    return np.asarray(panel.last_row - np.maximum(panel.step[panel.last_row] - steps, 0))


def states_at(grid: Grid, panel: Panel, groups: Ints, steps: Ints | int) -> Ints:
    """Each person's state at a step, from their signals up to it and no later."""
    rows = rows_at(panel, steps)
    return grid.index(steps, panel.count[rows], panel.signal[rows], groups)


def treatments(
    panel: Panel,
    column: str | None,
    earlier: Sequence[Table],
    names: Mapping[str, str],
    needs_steps: bool,
) -> Ints:
    """The step at which the panel's column or an earlier roster has each person treated."""
    marked = _marked(panel, column)
    listed = [_listed(panel, table, names, needs_steps) for table in earlier]
    when: Ints = np.min([marked, *listed], axis=0)
    # Each roster counts those treated before it. Fewer may be listed because some never came, but
    # not if that leaves a step with no roster at all.
    empty = sum(not len(table) for table in earlier)
    for table, own in zip(earlier, listed, strict=True):
        if "treated_before" in table and (step := own.min()) < NEVER:
            before = when[(when <= step) & (when < own)]
            uncovered = step - 1 - len(np.unique(before[before < step])) > empty
            if uncovered and (table.numbers("treated_before", gaps=True) > len(before)).all():
                reason = (
                    "counts people whom no roster given here lists, so they could be treated twice."
                    " Give every roster so far. If they were never treated, remove the column"
                )
                raise table.fault("treated_before", 0, reason)
    return when


def steps_unaccounted(earlier: Sequence[Table], when: Ints, now: int) -> int:
    """How many of the latest steps have no roster, if the history is kept in rosters."""
    if not any("treated_before" in table for table in earlier):
        return 0
    empty = sum(not len(table) for table in earlier)
    return max(now - 1 - int(when[when <= now].max(initial=0)) - empty, 0)


def _marked(panel: Panel, column: str | None) -> Ints:
    """The first step at which a column of the panel marks each person as treated."""
    when, table = np.full(len(panel.ids), NEVER), panel.table
    if column is None and "treated" not in table:
        return when
    column = column or "treated"
    undecided = np.isnan(table.numbers(column, gaps=True))[panel.row]
    rows = np.flatnonzero(~undecided | (panel.step < panel.last_step))
    rows = rows[table.take(panel.row[rows]).flags(column)]
    np.minimum.at(when, panel.person[rows], panel.step[rows])
    return when


def _listed(panel: Panel, earlier: Table, names: Mapping[str, str], needs_steps: bool) -> Ints:
    """The step at which an earlier roster, or a plain list of ids, has each person treated."""
    when = np.full(len(panel.ids), NEVER)
    if "treated" in earlier:  # a register of everyone, or a roster with those who came ticked
        earlier = earlier.take(earlier.flags("treated"))
    if not len(earlier):
        return when
    codes, ids = earlier.groups(names["id"], exact=True)
    keys: list[object] = np.array(ids, object)[codes].tolist()
    known: Iterable[object] = panel.ids
    if len(set(panel.ids)) < len(panel.ids):  # the same id in two groups
        where, labels = earlier.groups(names["group"])
        keys = list(zip(keys, _places("group", labels, panel.groups)[where].tolist(), strict=True))
        known = zip(panel.ids, panel.group.tolist(), strict=True)
    places = {key: place for place, key in enumerate(known)}
    people = np.array([places.get(key, -1) for key in keys])
    if people.min() < 0:
        reason = "is not in the records. Keep those who were treated there, with the same ids"
        raise earlier.fault(names["id"], int(people.argmin()), reason)
    np.minimum.at(when, people, _steps(panel, earlier, names["step"], needs_steps))
    return when


def _steps(panel: Panel, earlier: Table, name: str, needed: bool) -> Ints:
    if name not in earlier and not needed:
        return np.ones(len(earlier), np.intp)
    steps = earlier.numbers(name)
    if (bad := ~np.isin(steps, np.arange(1, panel.last_step + 1))).any():
        reason = f"is not a step of the records, which run from 1 to {panel.last_step}"
        raise earlier.fault(name, int(bad.argmax()), reason)
    return steps.astype(np.intp)


def _places(what: str, labels: Iterable[str], known: Iterable[str]) -> Ints:
    names = list(known)
    places = {label_key(name): place for place, name in enumerate(names)}
    for label in labels:
        if label_key(label) not in places:
            raise unknown(what, label, names)
    return np.array([places[label_key(label)] for label in labels])
