"""The probabilities that integer variables leave open to each person.

If a person's p can only be 0.1, 0.3 or 0.6, the chords between those levels bound their variance
from below. That is far tighter than tangents, which let a relaxation sit between two levels at no
cost, and it is what makes such a problem as easy as a linear one.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from ...models.arrays import Floats
from .standard_form import StandardForm

_MOST_INTEGERS = 128  # in the rows of one person
_MOST_COMBINATIONS = 1024
_ROUNDING = 1e-9


def allowed_ranges(form: StandardForm) -> Iterator[tuple[int, Floats]]:
    """For each person whose p is tied to a few integers, the ranges that it can lie in.

    The ranges are rows of (least, most), apart and in rising order. They come from the hard rows
    that hold only that p and integers, and from those that hold only the same integers.
    """
    people, matrix = form.people.size, form.matrix
    pattern = csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape)
    entries, integers = np.diff(matrix.indptr), pattern @ form.integer
    on_p = csr_array(pattern[:, people : 2 * people])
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

    known: dict[tuple[bytes, ...], Floats | None] = {}  # most people's rows are the same
    for person, rows in rows_of_person.items():
        own = {column for row in rows for column in columns(row)}
        if len(own) > _MOST_INTEGERS:
            continue
        linked = (row for column in own for row in rows_from_integer.get(column, ()))
        rows = rows + sorted(row for row in linked if own.issuperset(columns(row)))
        order = [*sorted(own - {people + person}), people + person]
        system = (*_inequalities(form, rows, order), form.lower[order], form.upper[order])
        key = tuple(part.tobytes() for part in system)
        if key not in known:
            known[key] = _ranges_of_last(*system)
        if (ranges := known[key]) is not None:
            yield person, ranges


def _inequalities(form: StandardForm, rows: list[int], order: list[int]) -> tuple[Floats, Floats]:
    """These rows as a dense `matrix @ x + constant <= 0`, on the columns in this order."""
    place = {column: at for at, column in enumerate(order)}
    dense = np.zeros((len(rows), len(order)))
    for at, row in enumerate(rows):
        span = slice(form.matrix.indptr[row], form.matrix.indptr[row + 1])
        dense[at, [place[column] for column in form.matrix.indices[span]]] = form.matrix.data[span]
    constant, equality = form.constant[rows], form.least_price[rows] < 0
    return np.vstack([dense, -dense[equality]]), np.concatenate([constant, -constant[equality]])


def _ranges_of_last(
    matrix: Floats, constant: Floats, lower: Floats, upper: Floats
) -> Floats | None:
    """Where the last variable can lie, as the others go through their whole values.

    None if there are too many combinations, or none.
    """
    with np.errstate(invalid="ignore"):
        least_terms = np.where(matrix == 0, 0.0, np.minimum(matrix * lower, matrix * upper))
    totals = constant[None, :]  # of each row, for each combination of the variables so far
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

    ranges = np.sort(np.column_stack([least, most])[least <= most + _ROUNDING], axis=1)
    if not len(ranges):
        return None
    starts, ends = ranges[ranges[:, 0].argsort()].clip(lower[-1], upper[-1]).T
    ends = np.maximum.accumulate(ends)
    gaps = starts[1:] > ends[:-1] + _ROUNDING
    return np.column_stack([starts[np.r_[True, gaps]], ends[np.r_[gaps, True]]])
