"""Telling people apart by ids that spreadsheets and exports respell.

On opening a CSV file, a spreadsheet turns 007 into 7, a long id into 1.23457E+17 and 3-12 into a
date, and on saving it may turn Łukasz into ?ukasz. So beside such an id the ledger keeps an exact
copy in ASCII, behind a "#" that makes it text.
"""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ...base import fields
from ...base.arrays import Ints
from ...base.errors import InputError
from ...tables import spelling
from ...tables.column import as_text, text_array

_MARK = "#"
_SHORT_INTEGER = re.compile(r"[1-9]\d{0,10}")  # shown and saved as it is
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CONVERTED = re.compile(rf"({_MONTH}|[\d\s.,/:()+\-e%$€£]|[ap]m)+|true|false", re.IGNORECASE)


def id_texts(field: str, ids: Iterable[object]) -> list[str]:
    """A list of ids as the records spell them. A frame or a mask would name the wrong people."""
    listed = fields.items(field, ids)
    is_frame = len(getattr(ids, "shape", ())) > 1
    if is_frame or any(isinstance(id, bool | np.bool_) or fields.is_list(id) for id in listed):
        raise InputError(
            f"{field} must be a list of ids, not a table or a mask. Give one column, such as"
            ' frame.loc[mask, "id"].'
        )
    return [as_text(id).strip() for id in listed]


def loose_array(ids: Any) -> Any:
    """An Arrow array of ids without what exports change: case, spaces, leading zeros and ".0"."""
    import pyarrow.compute as pc

    if pc.all(pc.string_is_ascii(ids)).as_py():
        ids = pc.ascii_lower(pc.ascii_trim_whitespace(ids))
    else:
        ids = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(ids, "NFKD")))
    if pc.any(pc.ends_with(ids, ".0")).as_py():
        ids = pc.replace_substring_regex(ids, r"^(\d+)\.0$", r"\1")
    return pc.ascii_ltrim(ids, "0")


def loose_ids(ids: Iterable[str]) -> list[str]:
    """As `loose_array`, for Python's strings."""
    return list(loose_array(text_array(list(ids))).to_pylist())


def loose_numbers(ids: Sequence[str]) -> Ints:
    """For each id, a number from 0 that it shares with its other spellings."""
    encoded = loose_array(text_array(ids)).dictionary_encode()
    return np.from_dlpack(encoded.indices).astype(np.intp)


def exact_copy(text: str) -> str:
    """The copy to keep of an id or label, or "" if a spreadsheet would leave it alone."""
    if not text.isascii():
        return _MARK + text.encode("unicode_escape").decode()
    at_risk = not _SHORT_INTEGER.fullmatch(text) and _CONVERTED.fullmatch(text)
    return _MARK + text if at_risk else ""


def restored(shown: str, copy: str) -> str | None:
    """The original text, or None if what is shown is no spreadsheet's version of the copy."""
    escaped = copy.removeprefix(_MARK).encode("raw_unicode_escape")
    original = escaped.decode("unicode_escape", "replace")
    if not original:  # pandas writes 7 as 7.0 in a column with blanks. A real "7.0" has a copy.
        whole = shown.removesuffix(".0")
        return whole if _SHORT_INTEGER.fullmatch(whole) else shown
    if shown == original:
        return shown
    if not (original.isascii() or _CONVERTED.fullmatch(original)):
        return original if _is_recoded(shown, original) else None
    if not any(character.isdigit() for character in original):  # true or false, in any language
        return original
    before = spelling.number(original)
    readings = [spelling.number(shown, mark) for mark in ".,"]
    after = [reading for reading in readings if reading is not None]
    if before is None:  # it became a date or a time, whose spelling depends on the country
        return original if not shown or any(c.isdigit() for c in shown) else None
    # Scientific notation keeps three digits at the least, and any other number keeps fifteen.
    rounding = 5e-3 if "e" in shown.casefold() else 1e-14
    if any(math.isclose(before, value, rel_tol=rounding) for value in after):
        return original
    return original if not after and _CONVERTED.fullmatch(shown) else None


def _is_recoded(shown: str, original: str) -> bool:
    """Whether only the letters outside ASCII differ, as after a save in another encoding."""
    rest = iter(shown)
    return all(letter in rest for letter in original if letter.isascii()) and (
        not shown.isascii() or len(shown) == len(original)
    )
