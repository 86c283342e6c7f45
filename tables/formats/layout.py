"""Where the table lies in a grid of text, such as a CSV file or a sheet.

The header is the first row that has the most cells filled. A thinner row above it is a title,
unless it looks like a header with a name missing. So a title as wide as the table needs an empty
row under it.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from statistics import median_low
from typing import Any, Self

import numpy as np
import pyarrow.compute as pc

from ...base.arrays import Flags
from ...base.errors import InputError
from .. import spelling
from ..column import ArrowColumn, text_array
from ..table import Table
from .arrow import lengths

HEAD_ROWS = 200  # the header is looked for among these
MOST_COLUMNS = 5_000

TextRow = Sequence[str]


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
class FileLayout:
    """The header's row number, the name of the column at each place, and how numbers look."""

    source: Path
    header: int
    names: dict[int, str]
    decimal: str | None
    thousands: bool

    @classmethod
    def of(
        cls, source: Path, head: Sequence[TextRow], decimal: str | None, thousands: bool
    ) -> Self:
        """Find the layout from a file's first rows."""
        at = _find_header(source, head)
        titles = [cell.strip() for cell in head[at]]
        used = {place for row in head[at:] for place in filled(row) if place < len(titles)}
        names = {place: titles[place] or f"column {place + 1}" for place in sorted(used)}
        check_names(source, list(names.values()))
        return cls(source, at + 1, names, decimal, thousands)

    @property
    def width(self) -> int:
        """The number of cells in a row, up to the last named one."""
        return max(self.names) + 1

    def transposed(self, rows: Sequence[TextRow]) -> list[Any]:
        """Turn rows of any length into columns of Arrow text, at least `width` of them."""
        columns = list(map(text_array, zip_longest(*rows, fillvalue="")))
        return columns + [text_array([""] * len(rows))] * (self.width - len(columns))

    def table(self, columns: Sequence[Any], first: int) -> Table:
        """Name columns of Arrow text that start at row `first` of the file. Drop empty rows."""
        for place, column in enumerate(columns):
            if place not in self.names and not (blank := _blank(column)).all():
                row = int(blank.argmin())
                raise InputError(
                    f"row {first + row} of {self.source.name} has {column[row].as_py()!r} in "
                    f"column {place + 1}, which has no name in the header (row {self.header}). "
                    "Name the column, or put quotes around a value that holds the separator."
                )
        named = {
            name: ArrowColumn(columns[place], True, self.decimal, self.thousands)
            for place, name in self.names.items()
        }
        table = Table(named, self.source, first + np.arange(len(columns[0])))
        empty = _empty_rows([columns[place] for place in self.names])
        return table.take(~empty) if empty.any() else table


def without_lost_values(parts: Iterable[Table]) -> Iterator[Table]:
    """Yield a file's parts. With one column, an empty row between values is a missing value."""
    expected = None
    for part in filter(len, parts):
        numbers = part.row_numbers
        unbroken = (expected or numbers[0]) + np.arange(len(part))
        if len(part.names) == 1 and (skipped := unbroken[numbers != unbroken]).size:
            raise InputError(
                f"row {skipped[0]} of {part.source and part.source.name}, column "
                f"{part.names[0]!r}, has no value."
            )
        expected = numbers[-1] + 1
        yield part


def filled(row: TextRow) -> list[int]:
    """List the places of the cells that hold something."""
    return [place for place, cell in enumerate(row) if cell.strip()]


def _find_header(source: Path, head: Sequence[TextRow]) -> int:
    """Return the header's place: the first row that has the most cells filled, but for two cases.

    A thinner row above it may be a header that leaves a column unnamed. And a title that holds
    the separator may be as full as the header, which then follows an empty row.
    """
    counts = [len(filled(row)) for row in head]
    if not any(counts):
        raise InputError(f"{source} is empty. It needs a header with rows under it.")
    at = counts.index(max(counts))
    if any(counts[:at]):
        above = max(range(at), key=lambda row: (counts[row], filled(head[row])[-1:]))
        at = at if _is_title(head, above, at) else above
    following = next((row for row in range(at + 1, len(head)) if counts[row]), at)
    if following > at + 1 and _heads_numbers(head, following):
        at = following
    if all(spelling.is_number(head[at][place]) for place in filled(head[at])):
        raise InputError(f"{source} has no header: row {at + 1} holds numbers. Name each column.")
    return at


def _is_title(head: Sequence[TextRow], above: int, fullest: int) -> bool:
    """Whether the row `above` is a title or a note, and not a header with a name missing."""
    cells, most = filled(head[above]), filled(head[fullest])
    if cells == most[1:]:  # pandas and R leave the first column unnamed
        return False
    if len(cells) == 1 or 2 * len(cells) < len(most):
        return True
    data = [len(filled(row)) for row in head[fullest + 1 :] if filled(row)]
    thinner_than_data = len(cells) < median_low(data or [0])
    if not filled(head[fullest - 1]):
        return thinner_than_data or _reads_as_names(head, fullest)
    return thinner_than_data and _heads_numbers(head, fullest)


def _reads_as_names(head: Sequence[TextRow], at: int) -> bool:
    """Whether a row holds only words, each unlike every cell beneath it."""
    return not any(
        spelling.is_number_or_missing(head[at][place])
        or _shape(head[at][place]) in map(_shape, _beneath(head, at, place))
        for place in filled(head[at])
    )


def _heads_numbers(head: Sequence[TextRow], at: int) -> bool:
    """Whether a row reads as names, of which one has only numbers beneath it."""
    columns = (_beneath(head, at, place) for place in filled(head[at]))
    return _reads_as_names(head, at) and any(
        any(map(spelling.is_number, cells)) and all(map(spelling.is_number_or_missing, cells))
        for cells in columns
    )


def _beneath(head: Sequence[TextRow], at: int, place: int) -> list[str]:
    return [row[place] for row in head[at + 1 :] if place < len(row)]


def _shape(cell: str) -> str:
    """Return a cell with its numbers blotted out, so that the ids s1 and s20 look alike."""
    return re.sub(r"\d+", "0", cell.strip())


def _blank(column: Any) -> Flags:
    return np.equal(lengths(pc.utf8_trim_whitespace(column)), 0)


def _empty_rows(columns: Sequence[Any]) -> Flags:
    empty = _blank(columns[0])
    for column in columns[1:]:
        if empty.any():
            empty &= _blank(column)
    return empty
