"""Numbers, flags and labels as people and spreadsheets spell them."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from .arrays import Floats, Ints

FLAGS = {
    **dict.fromkeys(("yes", "y", "true", "t"), 1.0),
    **dict.fromkeys(("no", "n", "false", "f"), 0.0),
}
GAPS = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "."))
NO_LABEL = frozenset(("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"))

_LOOKALIKES = str.maketrans("‘’“”–—−", "''\"\"---", "\u200b\ufeff\u00ad")
_GROUPING = {".": ",' ", ",": ".' "}  # what may part the thousands, by decimal mark
_NUMERALS = {
    mark: re.compile(
        rf"(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}(?P<by>[{others}])(\d\d,)*\d{{3}}((?P=by)\d{{3}})*)"
        rf"([{mark}]\d*)?(e[+-]?\d+)?",
        re.ASCII,
    )
    for mark, others in _GROUPING.items()
}
_DRESSED = re.compile(r"([+-]?) ?[$€£¥₹]? ?([+-]?)(.*?) ?([$€£¥₹%]?)", re.DOTALL)


class Misspelt(Exception):
    """The text at `place` in a list is not what was wanted, for the given reason."""

    def __init__(self, place: int, reason: str) -> None:
        self.place, self.reason = place, reason


def label_key(text: str) -> str:
    """A label without the differences that people do not mean: case, spaces, a full stop."""
    folded = unicodedata.normalize("NFKC", text).translate(_LOOKALIKES).casefold()
    key = " ".join(folded.split()).removesuffix(".")
    return key[:-2] if key.endswith(".0") and key[:-2].removeprefix("-").isdigit() else key


def number(text: str, mark: str = ".") -> float | None:
    """The number that a text spells with this decimal mark: NaN for a gap, None if it is neither.

    Thousands may be parted, and a percent sign, a currency sign or accountants' brackets added.
    """
    word = " ".join(text.casefold().translate(_LOOKALIKES).split())
    if word in GAPS:
        return math.nan
    if word.startswith("(") and word.endswith(")"):
        word = "-" + word[1:-1]
    before, after, numeral, unit = _DRESSED.fullmatch(word).groups()  # type: ignore[union-attr]
    if (before and after) or not (match := _NUMERALS[mark].fullmatch(numeral)):
        return None
    digits, _, power = numeral.replace(match["by"] or " ", "").replace(mark, ".").partition("e")
    if len(power) > 5:
        return None
    return float(f"{before}{after}{digits}e{int(power or 0) - 2 * (unit == '%')}")


def is_number(text: str) -> bool:
    """Whether a text spells a number, with either decimal mark."""
    return any(not math.isnan(x) for mark in ".," if (x := number(text, mark)) is not None)


def decimal_mark(texts: Iterable[str], usual: str | None) -> str | None:
    """The decimal mark that a sample of a file shows, or None if it leaves 1,234 in doubt.

    `usual` is the mark that goes without saying in such a file.
    """
    shown, doubted = set(), set()
    for text in texts:
        point, comma = number(text, "."), number(text, ",")
        if (point is None) != (comma is None):
            shown.add("." if comma is None else ",")
        elif point is not None and comma is not None and abs(point - comma) > 0:
            doubted.add("." if "." in text else ",")
    if shown:
        return shown.pop() if len(shown) == 1 else None
    return usual if doubted <= {usual} else None


def numbers(texts: Sequence[str], decimal: str | None, thousands: bool = False) -> Floats:
    """One column's texts as numbers, with NaN for gaps. Yes and no count as 1 and 0.

    A column has one decimal mark. Where both fit and they disagree, as on 1,234, `decimal`
    settles it, though the other mark is taken to part `thousands` only if that is allowed.
    """
    if any(text.strip().casefold() in FLAGS for text in texts[:50]):
        return _flags(texts)
    point = [number(text, ".") for text in texts]
    if None not in point and decimal == "." and not any("," in text for text in texts):
        return np.array(point, float)
    comma = [number(text, ",") for text in texts]
    if None in point and None in comma:
        raise _first_fault(point, comma)
    readings = {".": np.array(point, float), ",": np.array(comma, float)}
    if None in point or None in comma:
        return readings["," if None in point else "."]
    differ = np.abs(readings["."] - readings[","]) > 0
    place = int(differ.argmax())
    if not differ.any() or (decimal and (thousands or decimal in texts[place])):
        return readings[decimal or "."]
    raise Misspelt(
        place,
        f"could mean {point[place]:g} or {comma[place]:g}. Save the column with no thousands "
        "separator, or with a number of decimals other than three",
    )


def _flags(texts: Sequence[str]) -> Floats:
    values = [FLAGS.get(text.strip().casefold(), number(text)) for text in texts]
    for place, value in enumerate(values):
        if value is None or not (value in (0, 1) or math.isnan(value)):
            first = next(at for at, text in enumerate(texts) if text.strip().casefold() in FLAGS)
            if value is None:
                raise Misspelt(place, "is not a number, yes or no")
            raise Misspelt(first, "is not a number")
    return np.array(values, float)


def _first_fault(point: list[float | None], comma: list[float | None]) -> Misspelt:
    for place, readings in enumerate(zip(point, comma, strict=True)):
        if readings == (None, None):
            return Misspelt(place, "is not a number")
    rarer = min(point, comma, key=lambda values: values.count(None))
    return Misspelt(rarer.index(None), "has another decimal mark than the rest of the column")


def merged(texts: list[str], counts: Ints, exact: bool) -> tuple[Ints, tuple[str, ...]]:
    """Each text's place among the labels that they spell, and those labels in order."""
    keys = np.array(texts if exact else list(map(label_key, texts)), np.dtypes.StringDType())
    order = np.argsort(-counts, kind="stable")  # each label's commonest spelling comes first
    order = order[np.argsort(keys[order], kind="stable")]
    with (
        suppress(ValueError),
        np.errstate(all="ignore"),
    ):  # 2 comes before 10 where every label is a number
        order = order[np.argsort(keys.astype(float)[order], kind="stable")]
    first = np.ones(len(keys), bool)
    first[1:] = keys[order[1:]] != keys[order[:-1]]
    places = np.empty(len(keys), np.intp)
    places[order] = np.cumsum(first) - 1
    return places, tuple(np.array(texts, object)[order[first]])
