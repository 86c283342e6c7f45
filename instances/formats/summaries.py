"""Rows of totals and averages, which must not be taken for people.

In any language, such a row has no id, or has a word where the other ids are serial numbers. Only
a table with no such ids is judged by its labels and sums.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from ...models import spelling
from ...models.errors import InputError
from ...models.table import Table
from .arrow import is_id_name, matching, to_text

_SAMPLE_ROWS = 200
_SERIAL = re.compile(r"[^\W\d]*[-/ ]?\d[-/\d]*[^\W\d]?")  # 17, 007, s17, AB-2024-17, 17b
_BLANK = r"^\s*$"
_WORD = r"^\PN*$"  # no digit in it
_WORD_OR_PHRASE = rf"{_WORD}|^\s*\pL{{3,}}:? "  # also "Total 2024" and "Mean (n = 50)"
_LABEL = re.compile(r"(grand |sub)?totals?|summe|gesamt|average|median", re.IGNORECASE)


def without_summaries(parts: Iterable[Table]) -> Iterator[Table]:
    """Yield the parts of a file, and raise an `InputError` at a row that is not a person."""
    parts = iter(parts)
    if (first := next(parts, None)) is None:
        return
    sample = first.take(slice(_SAMPLE_ROWS))
    name = next((name for name in sample.names if _holds_ids(sample, name)), None)
    odd = _odd_pattern(_cells(sample, name)) if name else _BLANK
    if odd == _BLANK:
        _check_label(first, 0)
    sums = np.zeros(len(first.names))
    part: Table | None = first
    while part is not None:
        following = next(parts, None)
        if name:
            _check_ids(part, name, odd)
        elif following is not None:
            sums += [np.nansum(column) for column in _as_numbers(part)]
        else:
            _check_sums(part, sums)
        if following is None and odd == _BLANK:
            _check_label(part, len(part) - 1)
        yield part
        part = following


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
    return _WORD if 2 * sum(" " in text for text in serials) > len(serials) else _WORD_OR_PHRASE


def _check_ids(part: Table, name: str, odd: str) -> None:
    if (rows := np.flatnonzero(matching(to_text(part.stored[name].arrow), odd))).size:
        found = part.texts(name)[rows[0]].strip()
        what = f"has {found!r} where the others have a number" if found else "has no id"
        raise InputError(
            f"{part.where(rows[0])}, column {name!r}, {what}, as a summary would. If it is a "
            "total or a note, delete the row. If it is a person, give them an id like the others."
        )


def _check_label(part: Table, row: int) -> None:
    """Refuse a row that starts with a word such as Total, unless other rows have it too."""
    only = part.take([row])
    for name in part.names:
        if label := only.texts(name)[0]:
            if _LABEL.fullmatch(label.strip(" :")) and (part.texts(name) == label).sum() == 1:
                raise InputError(f"{part.where(row)} is a summary ({label!r}). Delete that row.")
            return


def _as_numbers(part: Table) -> Iterator[np.ndarray]:
    """Yield each column as numbers, or as one NaN if it holds words."""
    for name in part.names:
        values = np.array([np.nan])
        with suppress(InputError):
            part.take(slice(_SAMPLE_ROWS)).numbers(name, gaps=True)  # words fail here, and soon
            values = part.numbers(name, gaps=True)
        yield values


def _check_sums(last: Table, earlier_sums: np.ndarray) -> None:
    """Refuse a last row that has a blank, and holds nothing but the sums of its columns."""
    cells = [last.take([-1]).texts(name)[0].strip() for name in last.names]
    if all(cells) or not all(map(spelling.is_number_or_missing, cells)):
        return
    if len(last) < 4 and not earlier_sums.any():
        return
    columns = list(_as_numbers(last))
    totals = np.array([column[-1] for column in columns])
    sums = earlier_sums + [np.nansum(column[:-1]) for column in columns]
    given = ~np.isnan(totals)
    # A person could have the only value that is not zero, or share it with one other.
    telling = earlier_sums.any() or any(np.count_nonzero(c[:-1]) > 2 and c[-1] > 0 for c in columns)
    if given.any() and telling and np.allclose(totals[given], sums[given], rtol=1e-3):
        raise InputError(f"{last.where(len(last) - 1)} is a summary of the rows above. Delete it.")
