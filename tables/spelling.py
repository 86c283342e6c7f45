"""Numbers, flags and labels as people and spreadsheets spell them.

A column has one decimal mark. Its other values settle what 1,234 means, or else the other numbers
in the first rows do. Failing that, a comma is decimal in a file with semicolons, and a point in any
other. "NA" is a missing value, except among other short codes in capitals, such as "EU".
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from ..base.arrays import Floats, Ints

# Spreadsheets save TRUE and FALSE in the user's language.
_YES = "yes y true t ja wahr waar oui vrai sí si sì verdadero vero sim verdadeiro tak prawda"
_NO = "no n false f nein falsch nee onwaar nej nei non faux falso não nie fałsz"
FLAGS = {
    **dict.fromkeys((*_YES.split(), "да", "истина", "是", "はい"), 1.0),
    **dict.fromkeys((*_NO.split(), "нет", "ложь", "否", "いいえ"), 0.0),
}
GAPS = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "."))
NO_LABEL = frozenset(("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"))

_FORMULA_ERROR = re.compile(r"#[^\W\d]+(/0)?[!?]|#NV|#{3,}")  # #REF!, #DIV/0!, #NAME?
_DATE = re.compile(r"\s*(\d{4}-\d\d-\d\d|\d\d?([./-])\d\d?\2\d{4}|\d\d?/\d\d?/\d\d)\b")
_BRACKETED = re.compile(r"([$€£¥₹]?) ?\((.*)\) ?([$€£¥₹%]?)", re.DOTALL)  # accountants' minus
_ACCOUNTANTS_ZERO = frozenset(("$ -", "$-", "£ -", "£-", "€ -", "- €"))
_LOOKALIKES = str.maketrans("‘’“”–—−", "''\"\"---", "\u200b\ufeff\u00ad")
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．，＋－％￥", "0123456789.,+-%¥")
_GROUPING = {".": ",' ", ",": ".' "}  # what may separate thousands, by decimal mark
_NUMERALS = {
    mark: re.compile(
        rf"(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}(?P<by>[{others}])(\d\d,)*\d{{3}}((?P=by)\d{{3}})*)"
        rf"([{mark}]\d*)?(e[+-]?\d+)?",
        re.ASCII,
    )
    for mark, others in _GROUPING.items()
}
_SIGNS_AND_UNITS = re.compile(r"([+-]?) ?[$€£¥₹]? ?([+-]?)(.*?) ?([$€£¥₹%]?)", re.DOTALL)


class Misspelt(Exception):
    """The text at `place` in a list is not what was wanted, for the given reason."""

    def __init__(self, place: int, reason: str) -> None:
        self.place, self.reason = place, reason


def label_key(text: str) -> str:
    """Return a label without the differences that people do not mean: case, spaces, a full stop."""
    folded = unicodedata.normalize("NFKC", text).translate(_LOOKALIKES).casefold()
    key = " ".join(folded.split()).removesuffix(".")
    return key[:-2] if key.endswith(".0") and key[:-2].removeprefix("-").isdigit() else key


def number(text: str, mark: str = ".") -> float | None:
    """Read a number with this decimal mark. Return NaN if it is missing, and None if it is words.

    Thousands may be separated, and a percent sign, a currency sign or accountants' brackets added.
    """
    word = " ".join(text.casefold().translate(_LOOKALIKES).translate(_FULL_WIDTH).split())
    if word in GAPS:
        return math.nan
    if word in _ACCOUNTANTS_ZERO:
        return 0.0
    if bracketed := _BRACKETED.fullmatch(word):
        word = "-" + "".join(bracketed.groups())
    parts = _SIGNS_AND_UNITS.fullmatch(word)
    assert parts  # every part is optional
    before, after, numeral, unit = parts.groups()
    if (before and after) or not (match := _NUMERALS[mark].fullmatch(numeral)):
        return None
    digits, _, power = numeral.replace(match["by"] or " ", "").replace(mark, ".").partition("e")
    if len(power) > 5:
        return None
    return float(f"{before}{after}{digits}e{int(power or 0) - 2 * (unit == '%')}")


def is_number(text: str) -> bool:
    """Whether a text spells a number, with either decimal mark."""
    return any(not math.isnan(x) for mark in ".," if (x := number(text, mark)) is not None)


def is_number_or_missing(text: str) -> bool:
    """Whether a text could stand in a column of numbers."""
    return any(number(text, mark) is not None for mark in ".,")


def flag(text: str) -> float:
    """Return 1 or 0 for a text that spells yes or no, true or false, or 1 or 0; and else NaN."""
    spelt = (FLAGS.get(text.strip().casefold()), number(text, "."), number(text, ","))
    value = next((value for value in spelt if value is not None), math.nan)
    return value if value in (0, 1) else math.nan


def false_labels(labels: Sequence[str]) -> dict[str, str]:
    """Return those of a column's distinct labels that name no group, each with the reason.

    NA is a label among other codes in capitals, such as the regions EU and APAC.
    """
    missing = set(NO_LABEL.intersection(labels))
    if "NA" in missing:
        others = set(labels) - missing
        codes = all(re.fullmatch("[A-Z]{2,5}", label) for label in others)
        if codes and not all(label.casefold() in FLAGS for label in others):
            missing.remove("NA")
    reason = "marks a missing value. Fill it in or, if it is a real label, spell it out"
    errors = filter(_FORMULA_ERROR.fullmatch, labels) if "#" in "".join(labels) else ()
    return dict.fromkeys(missing, reason) | {label: _why_no_number(label) for label in errors}


def decimal_mark(texts: Iterable[str], usual: str | None) -> str | None:
    """Return the decimal mark that a sample of a file shows, or None if it leaves 1,234 in doubt.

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
    """Read one column's texts as numbers, with NaN for gaps. Yes and no count as 1 and 0.

    A column has one decimal mark. Where both fit and they disagree, as on 1,234, `decimal`
    settles it, though the other mark is taken to separate `thousands` only if that is allowed.
    """
    if any(text.strip().casefold() in FLAGS for text in texts[:50]):
        return _flags_as_numbers(texts)
    point = [number(text, ".") for text in texts]
    if None not in point and decimal == "." and not any("," in text for text in texts):
        return np.array(point, float)
    comma = [number(text, ",") for text in texts]
    if None in point and None in comma:
        raise _first_fault(texts, point, comma)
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


def _flags_as_numbers(texts: Sequence[str]) -> Floats:
    values = [FLAGS.get(text.strip().casefold(), number(text)) for text in texts]
    for place, value in enumerate(values):
        if value is None:
            raise Misspelt(place, "is not a number, yes or no")
        if not (value in (0, 1) or math.isnan(value)):  # so it is the word that is out of place
            word = next(at for at, text in enumerate(texts) if text.strip().casefold() in FLAGS)
            raise Misspelt(word, "is not a number")
    return np.array(values, float)


def _first_fault(
    texts: Sequence[str], point: list[float | None], comma: list[float | None]
) -> Misspelt:
    """Explain why neither decimal mark reads every text, given each text's two readings."""
    for place, readings in enumerate(zip(point, comma, strict=True)):
        if readings == (None, None):
            return Misspelt(place, _why_no_number(texts[place]))
    commoner = min(point, comma, key=lambda values: values.count(None))
    return Misspelt(commoner.index(None), "has another decimal mark than the rest of the column")


def _why_no_number(text: str) -> str:
    if _FORMULA_ERROR.fullmatch(text.strip()):
        return "is a spreadsheet's error. Mend the formula, and save the file again"
    return "is a date, not a number" if _DATE.match(text) else "is not a number"


def merged(texts: list[str], counts: Ints, exact: bool) -> tuple[Ints, tuple[str, ...]]:
    """Return each text's place among the labels that the texts spell, and those labels in order.

    A label takes the spelling with the highest count. With `exact`, no two texts are merged.
    """
    keys = np.array(texts if exact else list(map(label_key, texts)), np.dtypes.StringDType())
    order = np.argsort(-counts, kind="stable")  # each label's commonest spelling comes first
    order = order[np.argsort(keys[order], kind="stable")]
    # 2 comes before 10 where every label is a number.
    with suppress(ValueError), np.errstate(all="ignore"):
        order = order[np.argsort(keys.astype(float)[order], kind="stable")]
    first = np.ones(len(keys), bool)
    first[1:] = keys[order[1:]] != keys[order[:-1]]
    places = np.empty(len(keys), np.intp)
    places[order] = np.cumsum(first) - 1
    return places, tuple(np.array(texts, object)[order[first]])
