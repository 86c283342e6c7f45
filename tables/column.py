"""One column of a table, stored as an Arrow array.

Arrow is imported on use. Its own conversions import pandas, which takes longer than a small
solve, so arrays of numbers and of text go to and from Arrow through their buffers.
"""

from __future__ import annotations

import datetime
import reprlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..base import fields
from ..base.arrays import Floats, Ints
from ..base.errors import InputError
from . import spelling

IN_FULL_BELOW = 1e16  # a whole float is written with every digit, up to where it has lost some


@dataclass(frozen=True, eq=False, repr=False)
class ArrowColumn(Sequence[Any]):
    """An Arrow array that reads as a sequence, so a million cells need no million objects.

    Attributes:
        arrow: The values. Text is always `large_string`.
        untyped: Whether it is text from a file that has no types, where "0.5" may be a number.
        decimal: The decimal mark that its file uses, or None if the file leaves that in doubt.
        thousands: Whether the other mark can be trusted to separate thousands.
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
        return self.take(np.arange(len(self))[rows])

    def __iter__(self) -> Iterator[Any]:
        yield from self.tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.fromiter(self, object, len(self)).astype(dtype or object, copy=False)

    def __repr__(self) -> str:
        first = ", ".join(map(repr, self.arrow[:5].to_pylist()))
        return f"ArrowColumn([{first}{', ...' if len(self) > 5 else ''}])"

    def tolist(self) -> list[Any]:
        """Return the values as Python objects, with None for a missing one."""
        return list(self.arrow.to_pylist())

    def take(self, places: Ints) -> ArrowColumn:
        """Return the cells at these places."""
        return replace(self, arrow=self.arrow.take(number_array(places)))

    def values(self) -> Column:
        """Return numbers and booleans as a read-only NumPy array, and anything else as it is."""
        import pyarrow as pa

        array = self.arrow
        if array.null_count or not (is_numeric(array) or array.type == pa.bool_()):
            return self
        if array.type == pa.bool_():
            return immutable(np.from_dlpack(array.cast(pa.uint8())).view(bool))
        return immutable(np.from_dlpack(array))

    def plain_numbers(self) -> Floats | None:
        """Return the cells as floats at Arrow's speed, or None if any needs a closer look."""
        import pyarrow as pa
        import pyarrow.compute as pc

        if isinstance(values := self.values(), np.ndarray):
            return values.astype(float, copy=False)
        text = self.arrow
        if text.type != pa.large_string() or text.null_count or not self.decimal:
            return None
        if self.decimal == ",":
            if pc.any(pc.match_substring(text, ".")).as_py():
                return None
            text = pc.replace_substring(text, ",", ".")
        text, (blank, missing) = pc.utf8_trim_whitespace(text), text_array(["", "nan"])
        try:
            floats = pc.if_else(pc.equal(text, blank), missing, text).cast(pa.float64())
        except pa.ArrowInvalid:
            return None
        return np.asarray(np.from_dlpack(floats), float)


Column = NDArray[Any] | ArrowColumn


def column_of(name: str, values: Any) -> ArrowColumn:
    """Copy a list, an array or a series, so that later changes to it cannot reach the column."""
    if isinstance(values, ArrowColumn):
        return values
    if not fields.is_list(values) or getattr(values, "ndim", 1) != 1:
        raise InputError(
            f"column {name!r} must hold one value for each row, not {reprlib.repr(values)}."
        )
    dtype = getattr(values, "dtype", None)
    if isinstance(values, np.ma.MaskedArray):
        return ArrowColumn(_from_objects(values.tolist()))
    if isinstance(dtype, np.dtype):
        return ArrowColumn(_from_numpy(np.array(values)))
    is_array = hasattr(values, "__arrow_c_array__")
    if (is_array or hasattr(values, "__arrow_c_stream__")) and str(dtype) != "Object":
        import pyarrow as pa

        with suppress(pa.ArrowException):
            chunks = pa.chunked_array([values] if is_array else values)
            # pandas' periods and intervals, like Polars' objects above, read better from Python.
            if "extension" not in str(chunks.type):
                return from_arrow(pa.concat_arrays(chunks.chunks))
    return ArrowColumn(_from_objects(list(values)))


def from_arrow(array: Any) -> ArrowColumn:
    """Wrap an Arrow array. Categories are decoded, and lists and records become text."""
    import pyarrow as pa

    kind = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
    unusual = isinstance(kind, pa.BaseExtensionType) or kind in (pa.binary_view(), pa.float16())
    if unusual or pa.types.is_nested(kind):
        return ArrowColumn(_from_objects(array.to_pylist()))
    if kind in (pa.string(), pa.string_view(), pa.null()):
        kind = pa.large_string()
    if pa.types.is_dictionary(array.type):
        array = array.cast(pa.dictionary(pa.int64(), kind))
    array = array.cast(kind)
    if pa.types.is_floating(kind) and array.null_count:
        array = array.fill_null(np.nan)
    return ArrowColumn(array)


def is_numeric(array: Any) -> bool:
    """Whether an Arrow array holds integers or floats."""
    import pyarrow as pa

    return bool(pa.types.is_integer(array.type) or pa.types.is_floating(array.type))


def number_array(numbers: NDArray[Any]) -> Any:
    """Return NumPy numbers as an Arrow array that shares their memory."""
    import pyarrow as pa

    buffers = [None, pa.py_buffer(np.ascontiguousarray(numbers))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)


def text_array(texts: Sequence[str]) -> Any:
    """Return Python strings as an Arrow array."""
    import pyarrow as pa

    whole = "".join(texts)
    data = whole.encode(errors="replace")
    sized = texts if whole.isascii() else [text.encode(errors="replace") for text in texts]
    ends = np.zeros(len(texts) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, sized), np.int64, len(texts)), out=ends[1:])
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)


def immutable(array: NDArray[Any]) -> NDArray[Any]:
    """Return a read-only view of an array of numbers, which `setflags` cannot make writable."""
    return np.frombuffer(np.ascontiguousarray(array).data.toreadonly(), array.dtype)


def as_text(value: object) -> str:
    """Return one value in words: "" for a missing one, "7" for 7.0, and no time at midnight."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating):
        if value.is_integer() and abs(float(value)) < IN_FULL_BELOW:
            return str(int(value))
        return "" if value != value else str(value)
    text = "" if value is None or str(value) in ("<NA>", "NaT") else str(value)
    return text.removesuffix(" 00:00:00") if isinstance(value, datetime.datetime) else text


def distinct(column: Column) -> tuple[Ints, list[str]]:
    """Return each row's place among the column's distinct values, and those values in words."""
    encoded = column_of("", column).arrow.dictionary_encode(null_encoding="encode")
    codes = np.from_dlpack(encoded.indices).astype(np.intp)
    return codes, list(map(as_text, ArrowColumn(encoded.dictionary).values()))


def parse_numbers(column: ArrowColumn) -> Floats:
    """Return a column as floats, with NaN for a missing value.

    Raises:
        spelling.Misspelt: With the first row that spells no number.
    """
    if (values := column.plain_numbers()) is not None:
        return values
    codes, texts = distinct(column)
    try:
        return spelling.numbers(texts, column.decimal, column.thousands)[codes]
    except spelling.Misspelt as fault:
        raise spelling.Misspelt(int((codes == fault.place).argmax()), fault.reason) from None


def same_values(one: ArrowColumn, other: ArrowColumn) -> bool:
    """Whether two columns hold the same values, whatever their types."""
    if one is other or one.arrow.equals(other.arrow):
        return True
    first, second = one.values(), other.values()
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.array_equal(first, second, equal_nan=True)
    return list(map(as_text, first)) == list(map(as_text, second))


def _from_numpy(array: NDArray[Any]) -> Any:
    import pyarrow as pa

    kind = array.dtype.kind
    if kind == "b":
        return number_array(array.view(np.uint8)).cast(pa.bool_())
    if kind == "f" and array.itemsize not in (4, 8):
        return number_array(array.astype(float))
    if kind in "iuf":
        return number_array(array.astype(array.dtype.newbyteorder("="), copy=False))
    if kind == "M":
        is_days = array.dtype == "datetime64[D]"
        return pa.array(array if is_days else array.astype("datetime64[us]"), from_pandas=True)
    return _from_objects(list(array) if kind == "m" else array.tolist())


def _from_objects(values: list[Any]) -> Any:
    """Return values in the Arrow type that they share, or else as text."""
    import pyarrow as pa

    if set(map(type, values)) == {str}:
        return text_array(values)
    if (numbers := _exact_numbers(values)) is not None:
        return _from_numpy(numbers)
    texts = list(map(as_text, values))
    present = [value for value, text in zip(values, texts, strict=True) if text]
    kinds = set(map(type, present))
    if len(kinds) == 1 and issubclass(kinds.pop(), datetime.date):
        with suppress(pa.ArrowException, OverflowError):
            return _with_blanks(from_arrow(pa.array(present)).arrow, texts)
    numbers = _exact_numbers(present) if present else None
    filled = text_array(list(filter(None, texts))) if numbers is None else _from_numpy(numbers)
    return _with_blanks(filled, texts)


def _with_blanks(filled: Any, texts: list[str]) -> Any:
    """Spread the filled cells over a column, with a null wherever its text is empty.

    `pyarrow.array` would do this too, but it imports pandas, which slows every command.
    """
    import pyarrow as pa

    is_filled = np.fromiter(map(bool, texts), bool, len(texts))
    places = np.where(is_filled, is_filled.cumsum(), 0)
    return pa.concat_arrays([pa.nulls(1, filled.type), filled]).take(number_array(places))


def _exact_numbers(values: list[Any]) -> NDArray[Any] | None:
    """Return numbers or booleans as a NumPy array, unless that would round a long id."""
    kinds = set(map(type, values))
    numeric = all(kind in (int, float) or issubclass(kind, np.number) for kind in kinds)
    if not (numeric or kinds <= {bool, np.bool_}):
        return None
    array = np.array(values)
    rounded = array.dtype.kind == "f" and int in kinds and (np.abs(array) >= 2**53).any()
    return array if array.dtype.kind in "biuf" and not rounded else None
