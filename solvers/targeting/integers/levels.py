"""The probabilities that integer variables leave open to each person.

If a person's p can only be 0.1, 0.3 or 0.6, their variance is linear in the choice of level. If it
must skip a range, the chord across that range bounds their variance from below. Both are far
tighter than tangents, which let a relaxation sit between two levels at no cost.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ....base.arrays import Floats
from ..standard_form import StandardForm

_MOST_INTEGERS = 128  # in the rows of one person
_MOST_COMBINATIONS = 1024
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Choices:
    """Every combination of one person's integers, with the range that it leaves their p."""

    combinations: Floats  # a row for each
    least: Floats
    most: Floats

    @cached_property
    def ranges(self) -> Floats:
        """Where p can lie, as rows of (least, most) that are apart and in rising order."""
        order = self.least.argsort()
        starts, ends = self.least[order], np.maximum.accumulate(self.most[order])
        gaps = starts[1:] > ends[:-1] + _ROUNDING
        return np.column_stack([starts[np.r_[True, gaps]], ends[np.r_[gaps, True]]])

    @cached_property
    def are_levels(self) -> bool:
        """Whether p can take only a few separate values."""
        return bool(np.ptp(self.ranges, axis=1).max() <= 1e-12)

    @cached_property
    def linear_forms(self) -> Floats | None:
        """For levels, p, 1/p and 1/(1 − p) as rows of coefficients on the integers and a constant.

        None if no linear function of the integers gives them exactly.
        """
        points = np.column_stack([self.combinations, np.ones(len(self.least))])
        wanted = np.column_stack([self.least, 1 / self.least, 1 / (1 - self.least)])
        # One binary for each level can do without the constant, and HiGHS does best that way.
        for used in (slice(-1), slice(None)):
            fit = np.zeros((points.shape[1], 3))
            fit[used] = np.linalg.lstsq(points[:, used], wanted)[0]
            if np.allclose(points @ fit, wanted, rtol=1e-11, atol=0):
                return fit.T
        return None


def choices_by_person(form: StandardForm) -> Iterator[tuple[int, list[int], Choices]]:
    """Each person whose p is tied to a few integers, with those integers' columns and choices.

    These come from the hard rows that hold only that p and integers, and from those that hold only
    the same integers.
    """
    people, first, matrix = form.people.size, form.cells.curved, form.matrix
    pattern = csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape)
    entries, integers = np.diff(matrix.indptr), pattern @ form.integer
    on_p = csr_array(pattern[:, first : first + people])
    usable = np.isinf(form.most_price) & (integers > 0) & (integers <= _MOST_INTEGERS)
    personal = usable & (np.diff(on_p.indptr) == 1) & (entries == integers + 1)

    def columns(row: int) -> list[int]:
        return matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]].tolist()  # type: ignore[no-any-return]

    rows_of_person: dict[int, list[int]] = {}
    for row in np.flatnonzero(personal).tolist():
        rows_of_person.setdefault(int(on_p.indices[on_p.indptr[row]]), []).append(row)
    rows_from_integer: dict[int, list[int]] = {}
    for row in np.flatnonzero(usable & (entries == integers)).tolist():
        rows_from_integer.setdefault(min(columns(row)), []).append(row)

    known: dict[tuple[bytes, ...], Choices | None] = {}  # most people's rows are the same
    for person, rows in rows_of_person.items():
        own = {column for row in rows for column in columns(row)}
        if len(own) > _MOST_INTEGERS:
            continue
        linked = (row for column in own for row in rows_from_integer.get(column, ()))
        rows = rows + sorted(row for row in linked if own.issuperset(columns(row)))
        order = [*sorted(own - {first + person}), first + person]
        system = (*_inequalities(form, rows, order), form.lower[order], form.upper[order])
        key = tuple(part.tobytes() for part in system)
        if key not in known:
            known[key] = _enumerate(*system)
        if (choices := known[key]) is not None:
            yield person, order[:-1], choices


def _inequalities(form: StandardForm, rows: list[int], order: list[int]) -> tuple[Floats, Floats]:
    """These rows as a dense `matrix @ x + constant <= 0`, on the columns in this order."""
    place = {column: at for at, column in enumerate(order)}
    dense = np.zeros((len(rows), len(order)))
    for at, row in enumerate(rows):
        span = slice(form.matrix.indptr[row], form.matrix.indptr[row + 1])
        dense[at, [place[column] for column in form.matrix.indices[span]]] = form.matrix.data[span]
    constant, equality = form.constant[rows], form.least_price[rows] < 0
    return np.vstack([dense, -dense[equality]]), np.concatenate([constant, -constant[equality]])


def _enumerate(matrix: Floats, constant: Floats, lower: Floats, upper: Floats) -> Choices | None:
    """Where the last variable can lie, as the others go through their whole values.

    None if there are too many combinations, or none.
    """
    with np.errstate(invalid="ignore"):
        least_terms = np.where(matrix == 0, 0.0, np.minimum(matrix * lower, matrix * upper))
    totals = constant[None, :]  # of each row, for each combination of the variables so far
    combinations = np.zeros((1, 0))
    for place, column in enumerate(matrix.T):
        room = -(totals + least_terms[:, place + 1 :].sum(axis=1))
        limits = room / np.where(column == 0, 1.0, column)
        least = limits[:, column < 0].max(axis=1, initial=lower[place])
        most = limits[:, column > 0].min(axis=1, initial=upper[place])
        if place == len(lower) - 1:
            break
        least, most = np.ceil(least - _ROUNDING), np.floor(most + _ROUNDING)
        counts = np.maximum(most - least + 1, 0)
        if not 0 < counts.sum() <= _MOST_COMBINATIONS:
            return None
        parents = np.arange(len(counts)).repeat(counts.astype(int))
        values = least[parents] + np.arange(len(parents)) - parents.searchsorted(parents)
        totals = totals[parents] + values[:, None] * column
        combinations = np.column_stack([combinations[parents], values])

    if not (possible := least <= most + _ROUNDING).any():
        return None
    ends = np.sort([least[possible], most[possible]], axis=0).clip(lower[-1], upper[-1])
    return Choices(combinations[possible], *ends)
