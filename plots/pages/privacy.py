"""Keeping individuals from being recognised in a table by group.

A small group is not named, a small count is not shown, and other counts are rounded, so that a
hidden one cannot be worked out exactly from a total.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ...base.arrays import Floats
from ...base.words import percent

SMALLEST = 10
ROUNDING = 5
HIDDEN = "withheld"
NOTE = (
    f"So that nobody can be recognised, counts by group are rounded to the nearest {ROUNDING}."
    f" Groups of fewer than {SMALLEST} people are put together or left out, and a figure that would"
    f" single out fewer than {SMALLEST} people is withheld."
)


def merge_small_groups(
    names: Sequence[str], sizes: ArrayLike, *counts: ArrayLike
) -> tuple[list[str], Floats]:
    """The groups that may be shown, and a table whose rows are their sizes and then each count."""
    table = np.array([sizes, *counts], float)
    large = table[0] >= SMALLEST
    shown = [name for name, keep in zip(names, large, strict=True) if keep]
    rest = table[:, ~large].sum(axis=1, keepdims=True)
    if rest[0, 0] < SMALLEST:
        return shown, table[:, large]
    return [*shown, "Smaller groups together"], np.hstack([table[:, large], rest])


def can_show(part: float, whole: float) -> bool:
    """Whether neither the part nor the rest of the whole is a handful of people."""
    return min(part, whole - part) >= SMALLEST


def rounded(size: float) -> str:
    """The size of a group, rounded."""
    return f"{ROUNDING * round(size / ROUNDING):,}" if size >= SMALLEST else HIDDEN


def part_of(part: float, whole: float) -> str:
    """A count within a group with its share, from the rounded counts."""
    if not can_show(part, whole):
        return HIDDEN
    return f"{rounded(part)} ({percent(round(part / ROUNDING) / round(whole / ROUNDING))})"
