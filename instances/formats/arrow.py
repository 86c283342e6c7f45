"""Columns on their way to and from Arrow, which does the heavy work for every format.

Arrow imports pandas when it converts Python values, and that outlasts a small solve. So the
common cases are built from buffers.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...models import fields
from ...models.arrays import Ints
from ...models.column import Cells, Column, as_text, column_of, number_array

TEXT = pa.large_string()

_ID = re.compile(r"(.*_)?(id|no|nr|code|zip|postcode|phone)\.?")
_WHOLE = r"^(0|-?[1-9]\d{0,14})?$"  # a spreadsheet keeps 15 digits
_DECIMAL = r"^(-?(0|[1-9]\d{0,14})(\.\d+([eE][-+]?\d\d?)?|[eE]-\d\d?)?)?$"
_NUMERAL = r"(\d+|[1-9]\d{0,2}([. ]\d{3})+)(,\d+([eE][-+]?\d+)?)?"
_DECIMAL_COMMA = rf"^([-+( $€£¥₹]*{_NUMERAL}[) $€£¥₹%]*|[^\d.,]*)$"  # or a word, such as NA


def text_array(texts: Sequence[str]) -> Any:
    """Python strings as an Arrow array."""
    whole = "".join(texts)
    data = whole.encode(errors="replace")
    sized = texts if len(data) == len(whole) else [text.encode(errors="replace") for text in texts]
    ends = np.zeros(len(texts) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, sized), np.int64, len(texts)), out=ends[1:])
    return pa.Array.from_buffers(TEXT, len(texts), [None, pa.py_buffer(ends), pa.py_buffer(data)])


def lengths(text: Any) -> Ints:
    """The size of each cell of Arrow text."""
    return np.asarray(np.from_dlpack(pc.binary_length(text)), np.intp)


def holds(text: Any, characters: bytes) -> bool:
    """Whether any of the characters may be in some Arrow text. It is far quicker than a pattern."""
    data = text.buffers()[2]
    return data is not None and any(map(data.to_pybytes().__contains__, characters))


def to_arrow(name: str, column: Column) -> Any:
    """A column for output, with nulls for gaps and points for decimal commas."""
    if isinstance(column, Cells):
        respell = column.decimal == "," and not _is_id(name)
        return _with_points(column.arrow) if respell else column.arrow
    if column.dtype.kind == "O":
        values = column.tolist()
        if set(map(type, values)) == {str}:
            return text_array(values)
        present = column_of("", [value for value in values if as_text(value)])
        if np.asarray(present).dtype.kind == "O" or not len(present):
            return text_array(list(map(as_text, values)))
        kind = pa.from_numpy_dtype(np.asarray(present).dtype)
        return pa.array([value if as_text(value) else None for value in values], kind)
    if column.dtype.kind not in "biufM" or column.itemsize > 8 or not column.dtype.isnative:
        return text_array(list(map(as_text, column.tolist())))
    if column.dtype.kind in "iuf" and not np.isnan(column).any():
        return number_array(column)
    return pa.array(column, from_pandas=True)


def to_text(array: Any) -> Any:
    """An Arrow array as text, with nothing for a gap."""
    try:
        text = array.cast(TEXT)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, records and bytes
        return text_array(list(map(as_text, array.to_pylist())))
    return text.fill_null("") if text.null_count else text


def natural_type(name: str, column: Column, array: Any) -> Any:
    """The type for a format that has types: plain numbers from a text file become numbers.

    Ids stay text, whether they are known by their name, a leading zero or their length.
    """
    if not (isinstance(column, Cells) and column.untyped) or _is_id(name):
        return array.type
    if _all_match(array, _WHOLE):
        return pa.int64()
    sure = column.decimal == "." or array is not column.arrow  # or else 1.234 may be thousands
    return pa.float64() if sure and _all_match(array, _DECIMAL) else array.type


def converted(array: Any, kind: Any) -> Any:
    """An array in another type, where empty text is a gap."""
    if array.type == TEXT and kind != TEXT:
        array = pc.if_else(pc.equal(array, ""), None, array)
    return array.cast(kind)


def _is_id(name: str) -> bool:
    return bool(_ID.fullmatch(fields.plain(re.sub("(?<=[a-z])(?=[A-Z])", " ", name))))


def _all_match(text: Any, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(text, pattern), min_count=0).as_py())


def _with_points(text: Any) -> Any:
    if holds(text, b",.") and _all_match(text, _DECIMAL_COMMA):
        return pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")
    return text
