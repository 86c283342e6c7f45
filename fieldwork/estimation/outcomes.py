"""Outcomes, and other columns, that are kept in a table of their own."""

from collections.abc import Iterable

import numpy as np

from ...tables.table import Table
from ..assignment.ids import check_distinct, rows_in


def with_outcomes(
    table: Table, outcomes: Table, key: str, numbers: Iterable[str], traits: Iterable[str] = ()
) -> Table:
    """The table with columns from `outcomes`, matched by the id in the column `key`.

    Other people's rows are ignored, unless they may be the missing ones under a changed id.

    Args:
        table: The people of the trial.
        outcomes: The other table.
        key: The column of ids, which both tables have.
        numbers: Columns of numbers to bring over. They are missing where there is no row.
        traits: Columns of any kind to bring over. Everyone then needs a row.
    """
    check_distinct(outcomes, key)
    rows = rows_in(outcomes, table, key)
    found = rows >= 0
    if not found.all() and (strangers := rows_in(table, outcomes, key) < 0).any():
        lacking = table.texts(key)[found.argmin()]
        reason = f"is not among the people of the draw, while {lacking!r} has no row there"
        raise outcomes.fault(key, int(strangers.argmax()), reason)
    matched = outcomes.take(rows[found])
    for name in traits:
        if not found.all():
            reason = f"has no row among the outcomes, so its {name!r} is unknown"
            raise table.fault(key, int(found.argmin()), reason)
        table = table.with_columns({name: matched.columns[matched.name_of(name)]})
    for name in numbers:
        values = np.full(len(table), np.nan)
        values[found] = matched.numbers(name, gaps=True)
        table = table.with_columns({name: values})
    return table
