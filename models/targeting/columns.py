"""The columns that a design and a draw add, and fields that hold a number or a column's name."""

import numpy as np

from ...base import fields
from ...base.arrays import Floats
from ...tables.records import DRAW_MARK, holds_a_draw
from ...tables.table import Table
from .response import Values

PROBABILITY, TREATED, RECORD = "probability", "treated", DRAW_MARK


def with_probabilities(table: Table, p: Floats) -> Table:
    """The table with new probabilities. A draw's columns no longer fit, so they are renamed."""
    voided = (TREATED, RECORD) if holds_a_draw(table) else ()
    return table.with_columns(dict.fromkeys((PROBABILITY, *voided), p)).without(*voided)


def number_or_column(field: str, value: object, **limits: float) -> float | str:
    """The field's checked value: a column's name, or a number within the limits."""
    if isinstance(value, str):
        return fields.text(field, value)
    number = fields.number(field, value, **limits)
    fields.amount(f"the size of {field}", abs(number))
    return number


def read(
    table: Table,
    source: float | str,
    *,
    least: float = -fields.LARGEST,
    most: float = fields.LARGEST,
) -> Values:
    """The number itself, or the column's numbers, each of which must lie within the limits."""
    if not isinstance(source, str):
        return source
    values = table.numbers(source)
    if not len(values):
        return values
    lowest, highest = values.min(), values.max()
    if not least <= lowest <= highest <= most:
        row = int(np.argmax((values < least) | (values > most)))
        side = f"at least {least:g}" if values[row] < least else f"at most {most:g}"
        side = "above 0" if values[row] <= 0 < least else side
        raise table.fault(source, row, f"must be {side}")
    fields.amount(f"the largest size in the column {source!r}", max(-lowest, highest))
    return values
