"""An immutable table of people, whose columns become numbers, flags or groups on request."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..base import fields
from ..base.arrays import Flags, Floats, Ints, frozen
from ..base.errors import InputError, unknown
from ..base.labels import is_pandas, places
from . import spelling
from .column import (
    ArrowColumn,
    Column,
    as_text,
    column_of,
    distinct,
    immutable,
    parse_numbers,
    same_values,
)


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Named columns of equal length, kept as typed. Make one with `Table.of` or `read_table`.

    Names match whatever their case and spaces. A value that cannot be read raises an `InputError`
    that names its row and column, and is never dropped or guessed. A table cannot be changed, nor
    can the arrays that it returns.

    Attributes:
        stored: Each column's Arrow array, for the code that reads and writes files.
        source: The file that it was read from, if any.

    Example:
        >>> table = Table.of({"Risk Score": ["0.5", "25%"], "sex": ["F", "f "]})
        >>> table.numbers("risk_score").tolist()
        [0.5, 0.25]
        >>> table.groups("sex")[1]
        ('F',)
    """

    stored: Mapping[str, ArrowColumn]
    source: Path | None = None
    _rows: Ints | None = None  # each row's number in the file, or its place in the user's frame
    _cache: dict[tuple[str, str], Any] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "stored", MappingProxyType(dict(self.stored)))

    @classmethod
    def of(cls, data: Any) -> Table:
        """Copy a frame into a table.

        Args:
            data: A pandas, Polars or Arrow frame, or a mapping from names to lists or arrays. A
                pandas index becomes a column if it has a name or holds text. A column that mixes
                types becomes text. Series in a mapping are matched by label.

        Raises:
            InputError: If it is none of these, a name repeats, or the columns differ in length or
                in their labels.
        """
        if isinstance(data, Table):
            return data
        columns = {str(name): column_of(str(name), values) for name, values in _named_columns(data)}
        if len(lengths := {len(column): name for name, column in columns.items()}) > 1:
            listed = ", ".join(f"{name!r} has {count:,}" for count, name in lengths.items())
            raise InputError(f"every column must have the same number of rows, but {listed}.")
        return cls(columns)

    @classmethod
    def stacked(cls, parts: Sequence[Table]) -> Table:
        """Join the parts of one file, as `read_batches` gives them, into one table."""
        import pyarrow as pa

        columns = {
            name: replace(column, arrow=pa.concat_arrays([p.stored[name].arrow for p in parts]))
            for name, column in parts[0].stored.items()
        }
        return cls(columns, parts[0].source, np.concatenate([part.row_numbers for part in parts]))

    @property
    def names(self) -> tuple[str, ...]:
        """The columns' names, in order."""
        return tuple(self.stored)

    @cached_property
    def columns(self) -> Mapping[str, Column]:
        """The values as typed: NumPy arrays of numbers or booleans, and sequences of the rest."""
        return MappingProxyType({name: column.values() for name, column in self.stored.items()})

    @property
    def row_numbers(self) -> Ints:
        """Each row's number in the user's file, or its place in their frame."""
        return immutable(np.arange(len(self)) if self._rows is None else self._rows)

    def name_of(self, name: str) -> str:
        """Return the table's own spelling of a column's name.

        Raises:
            InputError: If no column has that name, or several could.
        """
        matches = self._matches(fields.text("a column's name", name))
        if len(matches) > 1:
            raise InputError(f"column {name!r} could be any of {matches}. Rename all but one.")
        if not matches:
            error = unknown("column", name, self.stored)
            raise InputError(f"{self.source.name}: {error}") if self.source else error
        return matches[0]

    def where(self, row: int) -> str:
        """Return words that locate a row, counted from 0 here, in the user's file or frame."""
        number = row if self._rows is None else self._rows[row]
        place = f"of {self.source.name}" if self.source else "(counting from 0)"
        return f"row {number} {place}"

    def fault(self, name: str, row: int, reason: str) -> InputError:
        """Return the error for one cell. `reason` continues "... holds 'x', which"."""
        name = self.name_of(name)
        typed = as_text(self.columns[name][row])
        what = f"holds {reprlib.repr(typed)}, which {reason}" if typed.strip() else "has no value"
        return InputError(f"{self.where(row)}, column {name!r}, {what}.")

    def numbers(self, name: str, *, gaps: bool = False) -> Floats:
        """Return a column as finite floats. Yes and no count as 1 and 0.

        Args:
            name: The column.
            gaps: Whether a missing value is NaN. By default it is an error.

        Raises:
            InputError: If a cell is not a number, or could be two, as 1,234 can.
        """
        key = ("numbers", name := self.name_of(name))
        if key not in self._cache:
            try:
                parsed = immutable(parse_numbers(self.stored[name]))
            except spelling.Misspelt as fault:
                raise self.fault(name, fault.place, fault.reason) from None
            self._cache[key] = parsed, bool(np.isfinite(parsed).all())
        known: tuple[Floats, bool] = self._cache[key]
        values, finite = known
        if not finite and (bad := np.isinf(values) if gaps else ~np.isfinite(values)).any():
            raise self.fault(name, int(bad.argmax()), "is not a finite number")
        return values

    def flags(self, name: str) -> Flags:
        """Return a column of 1 and 0, yes and no, or true and false, as booleans.

        Raises:
            InputError: If a cell holds anything else, or nothing.
        """
        codes, texts = distinct(self.stored[self.name_of(name)])
        values = np.array(list(map(spelling.flag, texts)), float)
        if (bad := np.isnan(values)).any():
            row = int(bad[codes].argmax())
            raise self.fault(name, row, "is not 1 or 0, yes or no, true or false")
        return immutable(values.astype(bool)[codes])

    def groups(self, name: str, *, exact: bool = False) -> tuple[Ints, tuple[str, ...]]:
        """Return each row's place among a column's labels, and the labels in order.

        Args:
            name: The column. " Male" and "male" are one group, under the commoner spelling.
            exact: Whether only the spaces around a label are ignored, as for ids.

        Raises:
            InputError: If a label is missing, or is a spreadsheet's error such as #REF!.
        """
        key = ("ids" if exact else "groups", name := self.name_of(name))
        if key not in self._cache:
            codes, texts = distinct(self.stored[name])
            texts = [text.strip() for text in texts]
            if faults := spelling.false_labels(texts):
                row = int(np.array([text in faults for text in texts])[codes].argmax())
                raise self.fault(name, row, faults[texts[codes[row]]])
            merged, labels = spelling.merged(texts, np.bincount(codes), exact)
            self._cache[key] = immutable(merged[codes]), labels
        return self._cache[key]  # type: ignore[no-any-return]

    def texts(self, name: str) -> NDArray[np.object_]:
        """Return a column in words, as typed, with "" for a missing value."""
        codes, texts = distinct(self.stored[self.name_of(name)])
        return frozen(np.array(texts, object)[codes])

    def take(self, rows: ArrayLike | slice) -> Table:
        """Return some rows, chosen by places, a mask or a slice. They keep their row numbers."""
        chosen: Any = rows if isinstance(rows, slice) else np.asarray(rows)
        kept = np.arange(len(self))[chosen if np.size(chosen) else slice(0)]
        columns = {name: column.take(kept) for name, column in self.stored.items()}
        return Table(columns, self.source, self.row_numbers[kept])

    def with_columns(self, columns: Mapping[str, Any]) -> Table:
        """Return the table with more columns. One that was called `x` already becomes `x_input`.

        Raises:
            InputError: If a new column has another number of rows, or other labels.
        """
        added = Table.of(_by_label(columns, self.stored))
        if self.names and added.names and len(self) != len(added):
            raise InputError(f"a new column must have {len(self):,} rows, not {len(added):,}.")
        new_keys = set(map(_key, added.names))
        taken = new_keys | set(map(_key, self.names))
        kept = {}
        for name, column in self.stored.items():
            if _key(name) in new_keys:
                while _key(name) in taken:
                    name += "_input"
                taken.add(_key(name))
            kept[name] = column
        return Table({**kept, **added.stored}, self.source, self._rows)

    def without(self, *names: str) -> Table:
        """Return the table without these columns."""
        dropped = set(map(self.name_of, names))
        kept = {name: column for name, column in self.stored.items() if name not in dropped}
        return Table(kept, self.source, self._rows)

    def __len__(self) -> int:
        return len(next(iter(self.stored.values()), ()))

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and bool(self._matches(name))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Table):
            return NotImplemented
        same_columns = map(same_values, self.stored.values(), other.stored.values())
        return self.names == other.names and all(same_columns)

    def __hash__(self) -> int:
        return hash((self.names, len(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (dict(self.stored), self.source, self._rows)

    def __repr__(self) -> str:
        return f"Table({len(self):,} rows of {list(self.names)})"

    def _matches(self, name: str) -> list[str]:
        if name in self.stored:
            return [name]
        return [own for own in self.stored if _key(own) == _key(name)]


def _key(name: str) -> str:
    return spelling.label_key(fields.plain(name)).replace("_", "")


def _by_label(columns: Mapping[str, Any], beside: Mapping[str, Any]) -> Mapping[str, Any]:
    """Put every pandas Series in one order: that of the ids beside it, or else of the first one."""
    series = {name: values for name, values in columns.items() if is_pandas(values)}
    if not series or is_pandas(columns):
        return columns
    index = next(iter(series.values())).index
    ids = _ids_for(index, beside)
    ordered = dict(columns)
    for name, values in series.items():
        if ids or not values.index.equals(index):
            labels = map(as_text, values.index)
            order = places(f"column {name!r}", labels, ids or map(as_text, index))
            ordered[name] = values.iloc[order].reset_index(drop=True)
        else:
            ordered[name] = values.reset_index(drop=True)
    return ordered


def _ids_for(index: Any, columns: Mapping[str, Any]) -> list[str] | None:
    """The column that a pandas index refers to: one of its name, or one that holds its words."""
    for name, values in columns.items():
        if not is_pandas(values) and (name == index.name or index.inferred_type == "string"):
            texts = list(map(as_text, column_of(str(name), values)))
            if name == index.name or set(texts) == set(index):
                return texts
    return None


def _named_columns(data: Any) -> list[tuple[Any, Any]]:
    """List a frame's columns with their names. A pandas index that may be the id is one of them."""
    if hasattr(data, "reset_index") and hasattr(data, "columns"):  # pandas
        if data.index.names == [None] and data.index.inferred_type == "string":
            data = data.rename_axis("index")
        levels = [name for name in data.index.names if name is not None and name not in data]
        pairs = [(name, data.index.get_level_values(name).to_series()) for name in levels]
        pairs += data.items()
    elif isinstance(data, Mapping):
        pairs = list(_by_label(data, data).items())
    elif hasattr(data, "get_columns"):  # Polars
        pairs = [(series.name, series) for series in data.get_columns()]
    elif hasattr(data, "column_names"):  # Arrow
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
