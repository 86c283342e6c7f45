"""Arrow text and types, as every format needs them."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...base import fields
from ...base.arrays import Flags, Ints
from ..column import IN_FULL_BELOW, ArrowColumn, as_text, text_array

TEXT = pa.large_string()

_ARROW_EXPONENT = 1e10  # Arrow writes a float of this size or more with an exponent
_ID_NAME = re.compile(r"(.*_)?id|id_.*")
_CODE_NAME = re.compile(r"(.*_)?(no|nr|code|zip|postcode|phone)\.?")
_WHOLE = r"^(0|-?[1-9]\d{0,14})?$"  # a spreadsheet keeps 15 digits
_DECIMAL = r"^(-?(0|[1-9]\d{0,14})(\.\d+([eE][-+]?\d\d?)?|[eE]-\d\d?)?)?$"
_NUMERAL = r"(\d+|[1-9]\d{0,2}([. ]\d{3})+)(,\d+([eE][-+]?\d+)?)?"
_DECIMAL_COMMA = rf"^([-+( $€£¥₹]*{_NUMERAL}[) $€£¥₹%]*|[^\d.,]*)$"  # or a word, such as NA
_DAY = r"(19|2\d)\d\d-\d\d-\d\d"  # a spreadsheet's dates start in 1900
_DATE_TYPES = {
    rf"^({_DAY})?$": pa.date32(),
    rf"^({_DAY}( \d\d:\d\d:\d\d(\.\d{{1,6}})?)?)?$": pa.timestamp("us"),
}


def lengths(text: Any) -> Ints:
    """Return the size of each cell of Arrow text, in bytes."""
    return np.asarray(np.from_dlpack(pc.binary_length(text)), np.intp)


def matching(text: Any, pattern: str) -> Flags:
    """Return whether each cell of Arrow text matches a regular expression."""
    found = pc.match_substring_regex(text, pattern)
    return np.asarray(np.from_dlpack(found.cast(pa.uint8())), bool)


def may_hold(text: Any, characters: bytes) -> bool:
    """Whether any of the characters may be in some Arrow text. It is far quicker than a pattern."""
    data = text.buffers()[2]
    return data is not None and any(map(data.to_pybytes().__contains__, characters))


def is_id_name(name: str) -> bool:
    """Whether a column is named as an id is: id, student_id, StudentID or id_number."""
    return bool(_ID_NAME.fullmatch(_words(name)))


def for_output(name: str, column: ArrowColumn) -> Any:
    """Return a column's array with nulls for NaN, and with points for decimal commas."""
    array = column.arrow
    if pa.types.is_floating(array.type) and pc.any(missing := pc.is_nan(array)).as_py():
        return pc.if_else(missing, pa.nulls(len(array), array.type), array)
    commas = column.decimal == "," and not _is_code(name) and may_hold(array, b",.")
    if commas and matching(array, _DECIMAL_COMMA).all():
        return pc.replace_substring(pc.replace_substring(array, ".", ""), ",", ".")
    return array


def in_full(array: Any) -> Any:
    """Return floats as text if Arrow would give a whole one, which may be an id, an exponent."""
    if not pa.types.is_floating(array.type):
        return array
    sizes = np.abs(np.from_dlpack(pc.drop_null(array)))
    if not ((sizes >= _ARROW_EXPONENT) & (sizes < IN_FULL_BELOW)).any():
        return array
    return text_array(list(map(as_text, array.to_pylist())))


def to_text(array: Any) -> Any:
    """Return an Arrow array as text, with "" for a missing value."""
    if not pa.types.is_timestamp(array.type):  # whose text would end in zeros
        with suppress(pa.ArrowNotImplementedError, pa.ArrowInvalid):  # as for bytes
            text = in_full(array).cast(TEXT)
            return text.fill_null("") if text.null_count else text
    return text_array(list(map(as_text, array.to_pylist())))


def natural_type(name: str, column: ArrowColumn, array: Any) -> Any:
    """Return the type in which xlsx or Parquet stores `array`, which is `for_output`'s.

    Plain numbers and dates from a file with no types become numbers and dates. Ids and codes stay
    text, whether they are known by their name, a leading zero or their length.
    """
    if not column.untyped or _is_code(name):
        return array.type
    if matching(array, _WHOLE).all():
        return pa.int64()
    points_are_decimal = column.decimal == "." or array is not column.arrow  # it was respelt
    if points_are_decimal and matching(array, _DECIMAL).all():
        return pa.float64()
    for pattern, kind in _DATE_TYPES.items():
        if matching(array, pattern).all():
            with suppress(pa.ArrowInvalid):  # the 31st of June
                return converted(array, kind).type
    return TEXT


def converted(array: Any, kind: Any) -> Any:
    """Cast an array to another type, in which empty text is a missing value."""
    if array.type == TEXT and kind != TEXT:
        array = pc.if_else(pc.equal(array, ""), None, array)
    return (in_full(array) if kind == TEXT else array).cast(kind)


def _words(name: str) -> str:
    return fields.plain(re.sub("(?<=[a-z])(?=[A-Z])", " ", name))


def _is_code(name: str) -> bool:
    """Whether a column's digits must stay as typed: 1.10 and 1.1 may be two people."""
    return is_id_name(name) or bool(_CODE_NAME.fullmatch(_words(name)))
