"""Where the table lies in a grid of text, such as a CSV file or a sheet, and what surrounds it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow.compute as pc

from ...models import spelling
from ...models.arrays import Flags
from ...models.column import Cells, Column
from ...models.errors import InputError
from ...models.table import Table
from .arrow import lengths, text_array

HEAD_ROWS = 200  # the header is looked for among these
MOST_COLUMNS = 5_000

Row = Sequence[str]

_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


def check_rows(source: Path, count: int, most: int | None) -> None:
    """Refuse a file that has too many rows to hold."""
    if most is not None and count > most:
        raise InputError(
            f"{source} has over {most:,} rows, the most that are held at once. Work on a sample; "
            "`forestall apply` takes a saved policy to a file of any size."
        )


def check_names(source: Path, names: Sequence[str]) -> None:
    """Refuse a header that is too wide, or that has a name twice."""
    if len(names) > MOST_COLUMNS:
        raise InputError(f"{source} has over {MOST_COLUMNS:,} columns. Keep those that you need.")
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{source} has {count} columns named {name!r}. Rename all but one.")


@dataclass(frozen=True)
class Layout:
    """The header's row number, the name of the column at each place, and how numbers look."""

    source: Path
    header: int
    names: dict[int, str]
    decimal: str | None
    thousands: bool

    @classmethod
    def of(cls, source: Path, head: Sequence[Row], decimal: str | None, thousands: bool) -> Self:
        """The layout that a file's first rows show."""
        at = _header(source, head)
        titles = [cell.strip() for cell in head[at]]
        used = {place for row in head[at:] for place in _filled(row) if place < len(titles)}
        names = {place: titles[place] or f"column {place + 1}" for place in sorted(used)}
        check_names(source, list(names.values()))
        return cls(source, at + 1, names, decimal, thousands)

    def transposed(self, rows: Sequence[Row]) -> list[Any]:
        """Rows of any length as Arrow text, with a column for each name at least."""
        columns = list(map(text_array, zip_longest(*rows, fillvalue="")))
        return columns + [text_array([""] * len(rows))] * (max(self.names) + 1 - len(columns))

    def from_columns(self, columns: Sequence[Any], first: int) -> Table:
        """Arrow text that starts at row `first` of the file, as a table without empty rows."""
        for place, column in enumerate(columns):
            if place not in self.names and not (blank := _blank(column)).all():
                row = int(blank.argmin())
                raise InputError(
                    f"row {first + row} of {self.source.name} has {column[row].as_py()!r} in "
                    f"column {place + 1}, which has no name in the header (row {self.header}). "
                    "Name the column, or put quotes around a value that holds the separator."
                )
        named: dict[str, Column] = {
            name: Cells(
                columns[place], untyped=True, decimal=self.decimal, thousands=self.thousands
            )
            for place, name in self.names.items()
        }
        table = Table(named, self.source, first + np.arange(len(columns[0])))
        empty = _empty_rows([columns[place] for place in self.names])
        return table.take(~empty) if empty.any() else table


def checked_end(tables: Iterable[Table]) -> Iterable[Table]:
    """A file's parts, refused at the end if the last rows hold a total and not a person."""
    last = None
    for table in filter(len, tables):
        if len(table.names) == 1:
            _check_unbroken(
                table, table.row_numbers[0] if last is None else last.row_numbers[-1] + 1
            )
        yield (last := table)
    if last is None:
        return
    for row in range(max(len(last) - 3, 0), len(last)):
        cells = [column[row].strip() for column in last.columns.values()]
        label = next(filter(None, cells), "")
        name = last.names[cells.index(label)]
        if _TOTAL.fullmatch(label) and (last.texts(name) == last.columns[name][row]).sum() == 1:
            raise InputError(f"{last.where(row)} is a summary ({label!r}). Delete that row.")
    if _ends_in_sums(last):
        raise InputError(f"{last.where(len(last) - 1)} is a summary of the rows above. Delete it.")


def _ends_in_sums(table: Table) -> bool:
    """Whether the last row has a gap where the one before has none, and holds a column's sum."""
    ends = [(column[len(table) - 2], column[len(table) - 1]) for column in table.columns.values()]
    if len(table) < 4 or not any(above.strip() and not cell.strip() for above, cell in ends):
        return False
    whole = table.row_numbers[0] <= HEAD_ROWS  # or else a sum covers earlier parts too
    for name in table.names:
        with suppress(InputError):
            numbers = table.numbers(name, gaps=True)
            total, above = numbers[-1], np.nansum(numbers[:-1])
            adds_up = np.isclose(total, above, 1e-3) if whole else total > above > 0
            if adds_up and above and np.count_nonzero(numbers[:-1]) > 2:
                return True
    return False


def _check_unbroken(table: Table, first: int) -> None:
    """With one column, an empty row between values cannot be told from a missing value."""
    if (skipped := table.row_numbers != first + np.arange(len(table))).any():
        raise InputError(
            f"row {first + skipped.argmax()} of {table.source and table.source.name}, column "
            f"{table.names[0]!r}, has no value."
        )


def _filled(row: Row) -> set[int]:
    return {place for place, cell in enumerate(row) if cell.strip()}


def has_number(row: Row) -> bool:
    """Whether any cell spells a number."""
    return any(map(spelling.is_number, row))


def _header(source: Path, head: Sequence[Row]) -> int:
    """The first row that is about as full as the data. Titles and notes above it are thinner."""
    rows = [at for at, row in enumerate(head) if _filled(row)]
    if not rows:
        raise InputError(f"{source} is empty. It needs a header with rows under it.")
    counts = Counter(len(_filled(head[at])) for at in rows)
    usual = max(counts, key=lambda count: (counts[count], count))
    full = [at for at in rows if len(_filled(head[at])) >= usual]
    above = [at for at in rows if at < full[0] and 2 * len(_filled(head[at])) >= usual]
    wordy = [at for at in full if not has_number(head[at])]
    if above and full[0] not in wordy:  # a column has no name, as a pandas index has none
        return above[-1]
    data = next((at for at in full if at not in wordy), 0)
    for at, below in pairwise(wordy):  # a title as wide as the table
        if below < data and (below > at + 1 or len(_filled(head[below])) > len(_filled(head[at]))):
            return below
    if all(spelling.is_number(cell) for cell in head[full[0]] if cell.strip()):
        raise InputError(
            f"{source} has no header: row {full[0] + 1} holds numbers. Name each column."
        )
    return full[0]


def _blank(column: Any) -> Flags:
    return np.equal(lengths(pc.utf8_trim_whitespace(column)), 0)


def _empty_rows(columns: Sequence[Any]) -> Flags:
    empty = _blank(columns[0])
    for column in columns[1:]:
        if empty.any():
            empty &= _blank(column)
    return empty
