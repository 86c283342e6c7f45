"""One column as typed: a read-only NumPy array, or Arrow cells where NumPy has no good type."""

from __future__ import annotations

import reprlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import fields
from .arrays import Floats, Ints, frozen
from .errors import InputError


@dataclass(frozen=True, eq=False)
class Cells(Sequence[Any]):
    """An Arrow array that reads as a sequence, so a million cells need no million objects.

    `untyped` text comes from a file that has no types, where "0.5" may well be a number.
    `decimal` is the decimal mark that the file is known to use, if it is known, and `thousands`
    says whether the other mark can then be trusted to part thousands.
    """

    arrow: Any
    untyped: bool = False
    decimal: str | None = "."
    thousands: bool = False

    def __len__(self) -> int:
        return len(self.arrow)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, int | np.integer):
            return self.arrow[rows].as_py()
        return replace(self, arrow=self.arrow.take(number_array(np.arange(len(self))[rows])))

    def __iter__(self) -> Iterator[Any]:
        yield from self.arrow.to_pylist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.fromiter(self, object, len(self)).astype(dtype or object, copy=False)

    def plain_numbers(self) -> Floats | None:
        """The cells as numbers at Arrow's speed, or None if any needs a closer look."""
        import pyarrow as pa
        import pyarrow.compute as pc

        text = self.arrow
        if text.type != pa.large_string() or text.null_count or not self.decimal:
            return None
        if self.decimal == ",":
            if pc.any(pc.match_substring(text, ".")).as_py():
                return None
            text = pc.replace_substring(text, ",", ".")
        try:
            return np.asarray(
                np.from_dlpack(pc.utf8_trim_whitespace(text).cast(pa.float64())), float
            )
        except pa.ArrowInvalid:
            return None


Column = NDArray[Any] | Cells


def column_of(name: str, values: Any) -> Column:
    """A list, array or series as a column that later changes to it cannot reach."""
    if isinstance(values, Cells):
        return values
    if not fields.is_list(values) or getattr(values, "ndim", 1) != 1:
        raise InputError(
            f"column {name!r} must hold one value for each row, not {reprlib.repr(values)}."
        )
    if hasattr(values, "__arrow_c_stream__"):
        return _from_series(values)
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    if isinstance(values, np.ndarray):
        return frozen(np.array(values))
    listed = list(values)
    kinds = set(map(type, listed))
    flags = kinds <= {bool, np.bool_}
    if flags or all(kind in (int, float) or issubclass(kind, np.number) for kind in kinds):
        array = np.array(listed)
        if array.dtype.kind != "f" or int not in kinds or not (np.abs(array) >= 2**53).any():
            return frozen(array)  # unless a long id would be rounded
    return _objects(listed)  # each value keeps its own type


def from_arrow(array: Any) -> Column:
    """A chunked Arrow array: in NumPy if it holds numbers or flags with no gaps."""
    import pyarrow as pa

    kind = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
    if (
        pa.types.is_nested(kind)
        or isinstance(kind, pa.BaseExtensionType)
        or kind == pa.binary_view()
    ):
        return _objects(array.to_pylist())
    kind = pa.large_string() if kind in (pa.string(), pa.string_view()) else kind
    if pa.types.is_dictionary(array.type):
        array = array.cast(pa.dictionary(pa.int64(), kind))
    array = array.cast(kind)
    whole = pa.types.is_integer(kind) or pa.types.is_boolean(kind)
    if pa.types.is_floating(kind) or (whole and not array.null_count):
        return frozen(np.array(array.to_numpy()))
    return Cells(array.combine_chunks())


def number_array(numbers: NDArray[Any]) -> Any:
    """NumPy numbers as an Arrow array. `pyarrow.array` would take the time to import pandas."""
    import pyarrow as pa

    buffers = [None, pa.py_buffer(np.ascontiguousarray(numbers))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)


def _from_series(series: Any) -> Column:
    """A pandas, Polars or Arrow column. Periods, intervals and the like stay Python objects."""
    if isinstance(dtype := getattr(series, "dtype", None), np.dtype):
        return frozen(np.array(series))
    import pyarrow as pa

    with suppress(pa.ArrowException):
        array = pa.chunked_array(series)
        if "extension" not in str(array.type) and str(dtype) != "Object":
            return from_arrow(array)
    return _objects(list(series))


def _objects(values: list[Any]) -> Column:
    return frozen(np.fromiter(values, object, len(values)))


def joined(parts: Sequence[Column]) -> Column:
    """One column from its parts, which have one type but for gaps in some."""
    cells = [part for part in parts if isinstance(part, Cells)]
    if not cells:
        return frozen(np.concatenate(parts))
    import pyarrow as pa

    arrays = [part.arrow if isinstance(part, Cells) else pa.array(part) for part in parts]
    return replace(cells[0], arrow=pa.concat_arrays(arrays))


def as_text(value: object) -> str:
    """One value in words: nothing for a gap, and 7 for 7.0."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating):
        return "" if value != value else str(value + 0).removesuffix(".0")
    return "" if value is None or str(value) in ("<NA>", "NaT") else str(value)


def distinct(column: Column) -> tuple[Ints, list[str]]:
    """Each row's place among the column's distinct values, and those values in words."""
    if isinstance(column, Cells):
        encoded = column.arrow.dictionary_encode(null_encoding="encode")
        codes, values = np.from_dlpack(encoded.indices), encoded.dictionary.to_pylist()
    elif column.dtype.kind in "biufM":
        values = np.unique(column)
        codes = np.searchsorted(values, column)
    else:
        listed = column.tolist()
        if set(map(type, listed)) != {str}:
            listed = list(map(as_text, listed))
        values = {value: place for place, value in enumerate(dict.fromkeys(listed))}
        codes = np.fromiter(map(values.__getitem__, listed), np.intp, len(listed))
    return codes.astype(np.intp, copy=False), list(map(as_text, values))


def same(one: Column, other: Column) -> bool:
    """Whether two columns hold the same values, with gaps in the same places."""
    if isinstance(one, Cells) and isinstance(other, Cells) and one.arrow.equals(other.arrow):
        return True
    if all(isinstance(c, np.ndarray) and c.dtype.kind in "biuf" for c in (one, other)):
        return np.array_equal(one, other, equal_nan=True)
    return list(map(as_text, one)) == list(map(as_text, other))
