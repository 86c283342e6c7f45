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
    if 2 * len(cells) < len(sample):
        return False
    is_first, unique = name == sample.names[0], len(set(cells)) == len(cells)
    if is_id_name(name):
        nearly_full = 4 * len(cells) >= 3 * len(sample)
        return is_first or name.casefold() == "id" or (unique and nearly_full)
    serials = list(filter(_SERIAL.fullmatch, cells))
    if not is_first or len(serials) < max(3, len(cells) / 2) or len(set(serials)) < len(serials):
        return False
    if all(re.fullmatch(r"-?(0|[1-9]\d{0,6})", text) for text in serials):  # ages or incomes?
        return bool(np.median(np.diff(list(map(int, serials)))) == 1)
    return True


def _odd_pattern(ids: list[str]) -> str:
    """Return the pattern of an id that does not belong among these."""
    numbered = [text for text in ids if re.search(r"\d", text)]
    serials = list(filter(_SERIAL.fullmatch, numbered))
    if 3 * len(serials) < 2 * len(numbered) or 2 * len(serials) <= len(ids):
        return _BLANK  # names and random codes may well have no digit
    long_prefixes = {word for text in serials for word in re.findall(r"^\D{4,}", text)}
    if len(long_prefixes) > 2:
        return _BLANK  # and so may user names: jsmith, beside jsmith2 and alee7
    return _WORD if 2 * sum(" " in text for text in serials) > len(serials) else _WORD_OR_PHRASE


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
    if len(others) < 2 or label in _cells(others, name):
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
    if np.isnan(value) or np.count_nonzero(others) < 2:
        return 1.0
    digits = np.format_float_positional(value, 9, fractional=False, trim="-")
    last_place = 10.0 ** -len(digits.partition(".")[2])
    if word in _AVERAGES:
        is_near = abs(value - _AVERAGES[word](others)) <= last_place / 2
        return last_place / max(float(np.ptp(others)), last_place) if is_near else 1.0
    total = others.sum()
    is_near = np.isclose(value, total, 1e-3) or abs(value - total) <= last_place / 2 < others.min()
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
        grows = np.nansum(above) > 0 and np.nanmin(above) >= 0
        if np.isnan(last) or not (whole or grows):
            continue
        if not (np.isclose(last, np.nansum(above), 1e-3) if whole else last > np.nansum(above)):
            return
        if np.count_nonzero(np.nan_to_num(above)) > 2:  # or a person could well have that sum
            sums += 1
    has_blank = not all(tail.texts(name)[-1].strip() for name in tail.names)
    if sums > 1 or (sums and ((has_blank and not has_words) or len(tail) > 10)):
        raise InputError(f"{tail.where(len(tail) - 1)} is a summary of the rows above. {_REMEDY}")
