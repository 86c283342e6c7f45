"""An immutable table of people, whose columns become numbers, flags or groups on request."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import fields, spelling
from .arrays import Flags, Floats, Ints, frozen
from .column import Cells, Column, as_text, column_of, distinct, joined, same
from .errors import InputError, unknown


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Named columns of equal length, kept as typed. Make one with `Table.of` or `read_table`.

    Names match whatever their case and spaces. A value that cannot be read names its row and
    column, and is never dropped or guessed.
    """

    _columns: dict[str, Column]
    source: Path | None = None
    _rows: Ints | None = None  # each row's number in the file, or its place in the user's frame
    _cache: dict[tuple[str, str], Any] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, data: Any) -> Table:
        """A copy of a pandas, Polars or Arrow frame, or of a mapping from names to arrays."""
        if isinstance(data, Table):
            return data
        columns = {str(name): column_of(str(name), values) for name, values in _pairs(data)}
        if len(lengths := {len(column): name for name, column in columns.items()}) > 1:
            listed = ", ".join(f"{name!r} has {count:,}" for count, name in lengths.items())
            raise InputError(f"every column must have the same number of rows, but {listed}.")
        return cls(columns)

    @classmethod
    def stacked(cls, parts: Sequence[Table]) -> Table:
        """The parts of one file, as one table."""
        first = parts[0]
        columns = {name: joined([part._columns[name] for part in parts]) for name in first.names}
        return cls(columns, first.source, np.concatenate([part.row_numbers for part in parts]))

    @property
    def names(self) -> tuple[str, ...]:
        """The columns' names, in order."""
        return tuple(self._columns)

    @property
    def columns(self) -> Mapping[str, Column]:
        """The values as typed, for output and for pandas."""
        return MappingProxyType(self._columns)

    @property
    def row_numbers(self) -> Ints:
        """Each row's number in the user's file, or its place in their frame."""
        return frozen(np.arange(len(self)) if self._rows is None else self._rows)

    def name_of(self, name: str) -> str:
        """The table's own spelling of a column's name."""
        matches = self._matches(fields.text("a column's name", name))
        if len(matches) > 1:
            raise InputError(f"column {name!r} could be any of {matches}. Rename all but one.")
        if not matches:
            error = unknown("column", name, self._columns)
            raise InputError(f"{self.source.name}: {error}") if self.source else error
        return matches[0]

    def where(self, row: int) -> str:
        """Words that locate a row in the user's file or frame."""
        number = row if self._rows is None else self._rows[row]
        place = f"of {self.source.name}" if self.source else "(counting from 0)"
        return f"row {number} {place}"

    def fault(self, name: str, row: int, reason: str) -> InputError:
        """The error for one cell, where `reason` continues "... holds 'x', which"."""
        name = self.name_of(name)
        typed = as_text(self._columns[name][row])
        what = f"holds {reprlib.repr(typed)}, which {reason}" if typed.strip() else "has no value"
        return InputError(f"{self.where(row)}, column {name!r}, {what}.")

    def numbers(self, name: str, *, gaps: bool = False) -> Floats:
        """A column as finite numbers. With `gaps`, a missing value is NaN and not an error."""
        name = self.name_of(name)
        if ("numbers", name) not in self._cache:
            values = frozen(self._parse(name))
            self._cache["numbers", name] = values, bool(np.isfinite(values).all())
        known: tuple[Floats, bool] = self._cache["numbers", name]
        values, finite = known
        if not finite and (bad := np.isinf(values) if gaps else ~np.isfinite(values)).any():
            raise self.fault(name, int(bad.argmax()), "is not a finite number")
        return values

    def flags(self, name: str) -> Flags:
        """A column of 1 and 0, yes and no, or true and false."""
        values = self.numbers(name)
        if (bad := (values != 0) & (values != 1)).any():
            raise self.fault(name, int(bad.argmax()), "is not 1 or 0, yes or no, true or false")
        return frozen(values.astype(bool))

    def groups(self, name: str, *, exact: bool = False) -> tuple[Ints, tuple[str, ...]]:
        """Each row's place among the labels, and the labels in order.

        " Male" and "male" are one group, under the commoner spelling. With `exact`, which is for
        ids, only the spaces around a label are ignored.
        """
        key = ("ids" if exact else "groups", name := self.name_of(name))
        if key not in self._cache:
            codes, texts = distinct(self._columns[name])
            texts = [text.strip() for text in texts]
            if not spelling.NO_LABEL.isdisjoint(texts):
                blank = np.array([text in spelling.NO_LABEL for text in texts])
                reason = "marks a missing value. If it is a real label, spell it out"
                raise self.fault(name, int(blank[codes].argmax()), reason)
            places, labels = spelling.merged(texts, np.bincount(codes), exact)
            self._cache[key] = frozen(places[codes]), labels
        return self._cache[key]  # type: ignore[no-any-return]

    def texts(self, name: str) -> NDArray[np.object_]:
        """A column in words, as typed, with "" for a missing value."""
        codes, texts = distinct(self._columns[self.name_of(name)])
        return frozen(np.array(texts, object)[codes])

    def take(self, rows: ArrayLike | slice) -> Table:
        """Some of the rows, by place or by mask. They keep their numbers in the user's file."""
        chosen: Any = rows if isinstance(rows, slice) else np.asarray(rows)
        places = np.arange(len(self))[chosen if np.size(chosen) else slice(0)]
        columns = {name: _sealed(column[places]) for name, column in self._columns.items()}
        return Table(columns, self.source, self.row_numbers[places])

    def with_columns(self, columns: Mapping[str, Any]) -> Table:
        """The table with more columns. One that was called `x` already becomes `x_input`."""
        added = Table.of(columns)._columns
        taken, kept = {_key(name) for name in (*self._columns, *added)}, {}
        for name, column in self._columns.items():
            if _key(name) in map(_key, added):
                while _key(name) in taken:
                    name += "_input"
                taken.add(_key(name))
            kept[name] = column
        if kept and added and len(self) != (count := len(next(iter(added.values())))):
            raise InputError(f"a new column must have {len(self):,} rows, not {count:,}.")
        return Table(kept | added, self.source, self._rows)

    def without(self, *names: str) -> Table:
        """The table with fewer columns."""
        dropped = set(map(self.name_of, names))
        kept = {name: column for name, column in self._columns.items() if name not in dropped}
        return Table(kept, self.source, self._rows)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values()), ()))

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and bool(self._matches(name))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Table):
            return NotImplemented
        pairs = zip(self._columns.values(), other._columns.values(), strict=False)
        return self.names == other.names and all(a is b or same(a, b) for a, b in pairs)

    def __hash__(self) -> int:
        return hash((self.names, len(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self._columns, self.source, self._rows)

    def __repr__(self) -> str:
        return f"Table({len(self):,} rows of {list(self.names)})"

    def _matches(self, name: str) -> list[str]:
        if name in self._columns:
            return [name]
        return [own for own in self._columns if _key(own) == _key(name)]

    def _parse(self, name: str) -> Floats:
        column = self._columns[name]
        if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
            return column.astype(float, copy=False)
        if isinstance(column, Cells) and (values := column.plain_numbers()) is not None:
            return values
        codes, texts = distinct(column)
        try:
            if isinstance(column, Cells):
                return spelling.numbers(texts, column.decimal, column.thousands)[codes]
            return spelling.numbers(texts, ".")[codes]
        except spelling.Misspelt as fault:
            raise self.fault(name, int((codes == fault.place).argmax()), fault.reason) from None


def _key(name: str) -> str:
    return spelling.label_key(fields.plain(name)).replace("_", "")


def _sealed(column: Column) -> Column:
    return frozen(column) if isinstance(column, np.ndarray) else column


def _restored(columns: dict[str, Column], source: Path | None, rows: Ints | None) -> Table:
    return Table({name: _sealed(column) for name, column in columns.items()}, source, rows)


def _pairs(data: Any) -> list[tuple[Any, Any]]:
    """A frame's columns with their names. A pandas index that may be the id is one of them."""
    if hasattr(data, "reset_index") and hasattr(data, "columns"):
        if data.index.names == [None] and data.index.inferred_type == "string":
            data = data.rename_axis("index")
        levels = [name for name in data.index.names if name is not None and name not in data]
        pairs = [*((name, data.index.get_level_values(name).to_series()) for name in levels)]
        pairs += data.items()
    elif isinstance(data, Mapping):
        pairs = list(data.items())
    elif hasattr(data, "get_columns"):
        pairs = [(series.name, series) for series in data.get_columns()]
    elif hasattr(data, "column_names"):
        pairs = list(zip(data.column_names, data.columns, strict=True))
    else:
        raise InputError(
            "a table must be a pandas or Polars frame or a mapping from names to arrays, not "
            f"{reprlib.repr(data)}. To read a file, use forestall.instances.read_table."
        )
    names = [str(name) for name, _ in pairs]
    if len(set(names)) < len(names):
        raise InputError(f"two columns are named {max(names, key=names.count)!r}. Rename one.")
    return pairs
