"""Rows of totals and averages, which must not be taken for people.

In any language, such a row has no id, or has a word where the other ids are serial numbers. Only
a table with no such ids is judged by its numbers: a word alone is never enough.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from ...base.arrays import Floats
from ...base.errors import InputError
from ..table import Table
from .arrow import for_output, is_id_name, lengths, matching, may_hold, to_text

_SAMPLE_ROWS = 200
_SERIAL = re.compile(r"[^\W\d]*[-/ ]?\d[-/\d]*[^\W\d]?")  # 17, 007, s17, AB-2024-17, 17b
_AMOUNT = re.compile(r"-?(0|[1-9]\d{0,6})")  # could be an age or an income, unless they count up
_LONG_PREFIX = re.compile(r"^\D{4,}")  # a word, and not a few initials
_BLANK = r"^\s*$"
_WORD = r"^\PN*$"  # no digit in it
_WORD_OR_PHRASE = rf"{_WORD}|^\s*\pL{{3,}}:? "  # also "Total 2024" and "Mean (n = 50)"
_TOTAL = re.compile(r"(grand |sub)?totals?|summe|gesamt")
_AVERAGES: dict[str, Callable[[Floats], Any]] = {
    "average": np.mean,
    "mean": np.mean,
    "median": np.median,
}
_HARDLY_CHANCE = 0.1  # a match that a person's row would have less often than this is evidence

# A column of ids may hold a few totals and notes, so each test of one asks only for a share.
_MOST = 1 / 2
_NEARLY_FULL = 3 / 4  # a sparser column such as advisor_id is optional, and identifies nobody
_MOSTLY_SERIAL = 2 / 3  # of the ids with a digit; random codes look serial less often than this
_FEWEST_SERIALS = 3  # to see that they count up
_MOST_PREFIXES = 2  # words before serial numbers, as in pupil7 and staff2; more are user names

_FEWEST_SUMMED = 2  # rows, for a row labelled as their total or average to be one
_FEWEST_SUMMED_UNLABELLED = 3  # with no label; a person could well have the sum of two
_TOO_MANY_FOR_CHANCE = 10  # rows; past this, one column's sum is evidence enough
_MOST_DIGITS = 9  # that are read as typed; later ones are a float's noise
_ROUNDING = 1e-3  # of a sum whose terms were rounded when they were saved
_REMEDY = "Delete that row. If it is a person, add a column of ids such as 1, 2, 3."


def without_summaries(parts: Iterable[Table]) -> Iterator[Table]:
    """Yield the parts of a file, and raise an `InputError` at a row that is not a person."""
    parts = iter(parts)
    if (first := next(parts, None)) is None:
        return
    head = first.take(slice(_SAMPLE_ROWS))
    name = next((name for name in head.names if _holds_ids(head, name)), None)
    odd = _odd_pattern(_cells(head, name)) if name else _BLANK
    has_serial_ids = odd != _BLANK
    if not has_serial_ids:
        _check_label(first, 0)
    tail, last_rows, part = head.take([]), slice(-_SAMPLE_ROWS, None), first
    for part in chain([first], parts):
        if name:
            _check_ids(part, name, odd)
        tail = Table.stacked([tail, part.take(last_rows)]).take(last_rows)
        yield part
    if not has_serial_ids:
        ending = max(part, tail, key=len)
        _check_label(ending, len(ending) - 1)
        _check_sums(tail, whole=tail.row_numbers[0] == head.row_numbers[0])


def _cells(table: Table, name: str) -> list[str]:
    return [text.strip() for text in table.texts(name) if text.strip()]


def _holds_ids(sample: Table, name: str) -> bool:
    """Whether a column identifies people, by its name or as a first column of serial numbers."""
    cells = _cells(sample, name)
    if len(cells) < _MOST * len(sample):
        return False
    is_first, unique = name == sample.names[0], len(set(cells)) == len(cells)
    if is_id_name(name):
        nearly_full = len(cells) >= _NEARLY_FULL * len(sample)
        return is_first or name.casefold() == "id" or (unique and nearly_full)
    serials = list(filter(_SERIAL.fullmatch, cells))
    are_enough = len(serials) >= max(_FEWEST_SERIALS, _MOST * len(cells))
    if not (is_first and are_enough) or len(set(serials)) < len(serials):
        return False
    if all(map(_AMOUNT.fullmatch, serials)):
        return bool(np.median(np.diff(list(map(int, serials)))) == 1)
    return True


def _odd_pattern(ids: list[str]) -> str:
    """Return the pattern of an id that does not belong among these."""
    numbered = [text for text in ids if re.search(r"\d", text)]
    serials = list(filter(_SERIAL.fullmatch, numbered))
    if len(serials) < _MOSTLY_SERIAL * len(numbered) or len(serials) <= _MOST * len(ids):
        return _BLANK  # names and random codes may well have no digit
    long_prefixes = {word for text in serials for word in _LONG_PREFIX.findall(text)}
    if len(long_prefixes) > _MOST_PREFIXES:
        return _BLANK  # and so may user names: jsmith, beside jsmith2 and alee7
    have_spaces = sum(" " in text for text in serials) > _MOST * len(serials)
    return _WORD if have_spaces else _WORD_OR_PHRASE


def _check_ids(part: Table, name: str, odd: str) -> None:
    ids = part.stored[name].arrow
    if pa.types.is_integer(ids.type) and not ids.null_count:
        return
    text = to_text(for_output(name, part.stored[name]))
    if _all_end_in_digits(text) and not may_hold(text, b" "):  # far quicker than the pattern
        return
    if (rows := np.flatnonzero(matching(text, odd))).size:
        found = part.texts(name)[rows[0]].strip()
        what = f"has {found!r} where the others have a number" if found else "has no id"
        raise InputError(
            f"{part.where(rows[0])}, column {name!r}, {what}, as a summary would. If it is a "
            "total or a note, delete the row. If it is a person, give them an id like the others."
        )


def _all_end_in_digits(text: Any) -> bool:
    if not lengths(text).all():
        return False
    _, offsets, data = text.buffers()
    ends = np.frombuffer(offsets, np.int64)[text.offset + 1 :][: len(text)]
    last = np.frombuffer(data, np.uint8)[ends - 1]
    return bool(((last >= ord("0")) & (last <= ord("9"))).all())


def _check_label(rows: Table, row: int) -> None:
    """Refuse the only row that starts with a word such as Total, if its other cells bear it out."""
    cells = {name: rows.take([row]).texts(name)[0].strip() for name in rows.names}
    name, label = next(((name, cell) for name, cell in cells.items() if cell), ("", ""))
    word = label.strip(" :").casefold()
    if not (_TOTAL.fullmatch(word) or word in _AVERAGES):
        return
    others = rows.take(np.arange(len(rows)) != row)
    if len(others) < _FEWEST_SUMMED or label in _cells(others, name):
        return
    has_odd_blank = any(not cell and all(others.texts(name)) for name, cell in cells.items())
    chance = 1.0
    for name in rows.names:
        with suppress(InputError):  # a column of words
            numbers = rows.numbers(name, gaps=True)
            chance *= _chance_of_match(word, float(numbers[row]), np.delete(numbers, row))
    if has_odd_blank or chance < _HARDLY_CHANCE:
        raise InputError(f"{rows.where(row)} is a summary ({label!r}). {_REMEDY}")


def _chance_of_match(word: str, value: float, others: Floats) -> float:
    """How often a person's value would be as near as this to the total or average of the others."""
    others = others[~np.isnan(others)]
    if np.isnan(value) or np.count_nonzero(others) < _FEWEST_SUMMED:
        return 1.0
    digits = np.format_float_positional(value, _MOST_DIGITS, fractional=False, trim="-")
    last_place = 10.0 ** -len(digits.partition(".")[2])
    if word in _AVERAGES:
        is_near = abs(value - _AVERAGES[word](others)) <= last_place / 2
        return last_place / max(float(np.ptp(others)), last_place) if is_near else 1.0
    total = others.sum()
    is_rounded = abs(value - total) <= last_place / 2 < others.min()
    is_near = is_rounded or np.isclose(value, total, _ROUNDING)
    covers_more_rows = value > total and others.min() >= 0
    return 0.0 if is_near or covers_more_rows else 1.0


def _check_sums(tail: Table, whole: bool) -> None:
    """Refuse a last row whose numbers are all sums of their columns, if that is hardly chance.

    Where `tail` is not the `whole` table, a sum is known by being more than all the rest of it.
    """
    columns, has_words = [], False
    for name in tail.names:
        try:
            columns.append(tail.numbers(name, gaps=True))
        except InputError:
            has_words |= bool(tail.texts(name)[-1].strip())
    sums = 0
    for *above, last in columns:
        total = np.nansum(above)
        grows = total > 0 and np.nanmin(above) >= 0
        if np.isnan(last) or not (whole or grows):
            continue
        if not (np.isclose(last, total, _ROUNDING) if whole else last > total):
            return
        if np.count_nonzero(np.nan_to_num(above)) >= _FEWEST_SUMMED_UNLABELLED:
            sums += 1
    has_blank = not all(tail.texts(name)[-1].strip() for name in tail.names)
    one_will_do = (has_blank and not has_words) or len(tail) > _TOO_MANY_FOR_CHANCE
    if sums > 1 or (sums and one_will_do):
        raise InputError(f"{tail.where(len(tail) - 1)} is a summary of the rows above. {_REMEDY}")
