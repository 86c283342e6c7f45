"""Numbers and lists as they are written in a sentence."""

import math
from collections.abc import Sequence

import numpy as np


def count(value: float) -> str:
    """The nearest whole number."""
    return f"{round(value):,}".replace("-", "−")


def people(value: float) -> str:
    """A count with its noun."""
    return f"{count(value)} {'person' if round(value) == 1 else 'people'}"


def amount(value: float) -> str:
    """Three significant digits, or every digit before the point, and never an exponent."""
    if abs(value) >= 100:
        return count(value)
    digits = np.format_float_positional(value + 0.0, precision=3, fractional=False, trim="-")
    return digits.replace("-", "−")


def to_precision(value: float, standard_error: float) -> str:
    """An estimate to the decimal place of its standard error's second digit."""
    known = 0 < standard_error < math.inf
    decimals = max(1 - math.floor(math.log10(standard_error)), 0) if known else 3
    return f"{value:z,.{min(decimals, 12)}f}".replace("-", "−")


def percent(share: float) -> str:
    """A share as a percentage, with a decimal below 10% and above 99%."""
    digits = 0 if 0.1 <= abs(share) <= 0.99 else 1
    return f"{100 * share:z.{digits}f}".removesuffix(".0").replace("-", "−") + "%"


def listed(items: Sequence[str]) -> str:
    """Items joined by commas and a last "and"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def sentence(text: str) -> str:
    """A message from elsewhere, with a capital and a full stop."""
    return text[:1].upper() + text[1:] + "." * (text[-1:] not in ".?")
