"""The people whom some terms' ledgers enrolled, with their outcomes, as one table."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from ...base.arrays import Ints
from ...base.errors import InputError
from ...base.fields import plain
from ...models.targeting.columns import PROBABILITY, TREATED
from ...tables.spelling import label_key
from ...tables.table import Table
from ..assignment.ids import ID, check_distinct, rows_in
from ..estimation.outcomes import with_outcomes
from ..ledger import Ledger

PREDICTION, TOOK_UP, TERM = "prediction", "took up the offer", "term"
DRAWN_CLUSTER = "drawn cluster"


def ledgers_in(data: Any) -> list[Ledger]:
    """The ledgers that `estimate` was given. There are none if it was given some other table."""
    is_several = isinstance(data, list | tuple)
    parts = [p if isinstance(p, Ledger) else Table.of(p) for p in (data if is_several else [data])]
    ledgers = [Ledger.of(p) for p in parts if isinstance(p, Ledger) or Ledger.recognises(p)]
    if is_several and len(ledgers) < len(parts):
        raise InputError("only ledgers can be given as several tables. Stack draws into one.")
    return ledgers


def enrolled_people(
    ledgers: Sequence[Ledger],
    outcomes: Any,
    id: str | None,
    step: str,
    group: str | None,
    numbers: Sequence[str],
    traits: Sequence[str],
) -> Table:
    """A row for each person in each term, with their arm, chance and prediction.

    Args:
        ledgers: One for each term.
        outcomes: None, one table for all the terms, or a list with one for each.
        id: The column of ids in `outcomes`. By default "id".
        step: The column of steps, if `outcomes` has a row for each.
        group: Its column of groups. By default "group", if it has one.
        numbers: The outcome's column, and any other that may have gaps.
        traits: Columns of labels. Each may be in the ledgers or in `outcomes`.
    """
    _check_terms_differ(ledgers)
    for name in numbers:
        if plain(name) in (TREATED, PROBABILITY, PREDICTION, TERM, "step"):
            raise InputError(f"{name!r} has its own meaning for a ledger. Rename that column.")
    tables = _one_for_each(ledgers, outcomes)
    columns: dict[str, list[Any]] = {}
    for term, (ledger, table) in enumerate(zip(ledgers, tables, strict=True), 1):
        key = id or ID
        people = _enrolled(ledger, term if len(ledgers) > 1 else None, key)
        if table is not None:
            wanted = [name for name in numbers if name == numbers[0] or name not in people]
            lacking = [name for name in traits if name not in people]
            people = with_outcomes(
                people,
                _by_person(*_own_rows(table, ledger, key, group), key, step, wanted),
                key,
                wanted,
                lacking,
            )
        elif numbers[0] not in people:
            raise InputError(
                f"the ledger has no column {numbers[0]!r}. Give the table that has it as outcomes."
            )
        own: dict[str, Any] = {
            name: people.numbers(name, gaps=True) for name in (*numbers, PREDICTION)
        }
        own |= {name: people.numbers(name) for name in (TREATED, PROBABILITY, TOOK_UP)}
        own |= {name: people.texts(name) for name in (*traits, DRAWN_CLUSTER)}
        own[ID] = [f"{id}{f' in term {term}' * (len(ledgers) > 1)}" for id in people.texts(key)]
        for name, values in own.items():
            columns.setdefault(name, []).extend(values)
    return Table.of(columns)


def _check_terms_differ(ledgers: Sequence[Ledger]) -> None:
    """A copy of a ledger, even an older one, would count its people twice."""
    seen: dict[frozenset[object], int] = {}
    for term, ledger in enumerate(ledgers, 1):
        if not (enrolled := ledger.enrolled):
            raise InputError(
                f"{f'ledger {term}' if len(ledgers) > 1 else 'the ledger'} records no lottery, so"
                " it has no controls to compare with. For next term, give `roster` an instance"
                ' with problem = "over-time-trial".'
            )
        first_run = min(entry.run or 0 for entry in enrolled)
        drawn = frozenset((e.id, e.in_control_arm) for e in enrolled if (e.run or 0) == first_run)
        seeds = frozenset(e.seed for e in ledger.entries if e.run == first_run)
        if (earlier := seen.setdefault(drawn | seeds, term)) != term:
            raise InputError(f"ledgers {earlier} and {term} record the same lottery. Give it once.")


def _one_for_each(ledgers: Sequence[Ledger], outcomes: Any) -> list[Table | None]:
    if outcomes is None:
        return [None] * len(ledgers)
    if isinstance(outcomes, list | tuple):
        if len(outcomes) != len(ledgers):
            raise InputError(
                f"there are {len(outcomes)} tables of outcomes for {len(ledgers)} ledgers. Give one"
                " for each, in the same order, or one for all."
            )
        return [Table.of(table) for table in outcomes]
    terms: dict[str, int] = {}
    for term, ledger in enumerate(ledgers):
        for entry in ledger.enrolled:
            if terms.setdefault(entry.id, term) != term:
                raise InputError(
                    f"id {entry.id!r} was enrolled in two terms, so one table cannot hold both of"
                    " its outcomes. Give a table of outcomes for each ledger, in the same order."
                )
    return [Table.of(outcomes)] * len(ledgers)


def _enrolled(ledger: Ledger, term: int | None, key: str) -> Table:
    """One term's people, with the ledger's own columns. Its clusters are no other term's."""
    entries = ledger.enrolled
    suffix = f" in term {term}" * bool(term)
    added = dict.fromkeys(name for entry in entries for name in entry.others)
    return Table.of(
        {name: [entry.others.get(name, "") for entry in entries] for name in added}
        | {
            key: [entry.id for entry in entries],
            TERM: [term or 1] * len(entries),
            "step": [entry.step for entry in entries],
            **({"group": [entry.group for entry in entries]} if entries[0].group else {}),
            DRAWN_CLUSTER: [entry.cluster and entry.cluster + suffix for entry in entries],
            TREATED: np.array([not entry.in_control_arm for entry in entries], np.intp),
            TOOK_UP: np.array([entry.had_treatment for entry in entries], np.intp),
            PROBABILITY: np.array([entry.chance for entry in entries], float),
            PREDICTION: np.array([entry.prediction for entry in entries], float),
        }
    )


def _own_rows(table: Table, ledger: Ledger, key: str, column: str | None) -> tuple[Table, Ints]:
    """The outcomes, less the enrolled people's rows in other groups; and each row's group.

    If the outcomes have no column of groups, a person's group is the ledger's.
    """
    try:
        ids = [id.strip() for id in table.texts(key)]
    except InputError as error:
        raise InputError(f"{error} Name the column of ids as id (--id).") from None
    enrolled_in = {entry.id: label_key(entry.group) for entry in ledger.enrolled}
    if column is None and "group" not in table:
        return table, np.unique([enrolled_in.get(id, "") for id in ids], return_inverse=True)[1]
    codes, labels = table.groups(column or "group")
    keys = [label_key(label) for label in labels]
    is_own = np.array(
        [enrolled_in.get(id) == keys[at] for id, at in zip(ids, codes, strict=True)], bool
    )
    has_own = set(compress(ids, is_own))
    kept = is_own | np.array([id not in has_own for id in ids], bool)
    others = np.array([id not in enrolled_in for id in ids], bool)
    if has_own:  # the others only show how long each group's course is, so one group will do
        first_group = codes[rows_in(table, table, key)]
        kept &= ~others | (codes == first_group)
    return table.take(kept), codes[kept]


def _by_person(
    table: Table, group: Ints, key: str, step_column: str, numbers: Sequence[str]
) -> Table:
    """Records with a row for each step, as each person's first row, with 1 for any that has a 1.

    Someone else's 0 is known only if they were followed to their group's last step.
    """
    first_row = rows_in(table, table, key)
    if step_column not in table:
        advice = "If these are records by step, name their column of steps as step (--step)."
        check_distinct(table, key, advice)
    if (first_row == np.arange(len(table))).all():
        return table
    step = table.numbers(step_column)
    by_step = np.lexsort((step, first_row))
    person = first_row[by_step]
    same_person = person[1:] == person[:-1]
    if (twice := same_person & (np.diff(step[by_step]) == 0)).any():
        reason = "has two rows at one step. If they are in two groups, name that column as group"
        raise table.fault(key, int(by_step[twice.argmax() + 1]), reason)
    starts = np.flatnonzero(np.r_[True, ~same_person])
    last_rows = by_step[np.r_[starts[1:], len(by_step)] - 1]
    last_steps = np.zeros(group.max() + 1)
    np.maximum.at(last_steps, group, step)
    stopped_early = step[last_rows] < last_steps[group[last_rows]]
    ever = {}
    for name in numbers:
        values = table.numbers(name, gaps=True)
        if (other := (values != 0) & (values != 1) & ~np.isnan(values)).any():
            reason = "is not 1 or 0, so it needs a table with one row for each person"
            raise table.fault(name, int(other.argmax()), reason)
        highest = np.fmax.reduceat(values[by_step], starts)
        is_unknown = stopped_early & (name == numbers[0]) | np.isnan(values[last_rows])
        ever[table.name_of(name)] = np.where(is_unknown & (highest != 1), np.nan, highest)
    return table.take(by_step[starts]).with_columns(ever)
