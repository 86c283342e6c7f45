"""Whole values for the integers that leave a relaxation's policy as it is.

A binary such as `on` in `treated <= M * on` is a fraction in nearly every relaxation, and can most
often be rounded up at no cost. Branching on it would only double the tree.
"""

import numpy as np
from scipy import sparse

from ....base.arrays import Flags, Floats
from .relaxation import Point, Relaxation

_TOLERANCE = 1e-9  # in an integer, and in a scaled row


class Rounding:
    """The integers' terms in each row, both ways in an equality, and then in the objective."""

    def __init__(self, relaxation: Relaxation) -> None:
        program = relaxation.program
        terms = program.matrix[:, relaxation.integers]
        self._rows = np.flatnonzero(np.diff(terms.indptr))
        equalities = self._rows[program.is_equality[self._rows]]
        cost = -program.objective[:, relaxation.integers]
        self._terms = sparse.vstack([terms[self._rows], -terms[equalities], cost], format="csr")
        entries = self._terms.tocoo()
        self._row, self._column, self._weight = entries.row, entries.col, entries.data
        self._is_alone = np.diff(self._terms.indptr)[self._row] == 1

    def of(self, point: Point) -> tuple[Floats, Flags]:
        """The integers rounded, and those that are to blame if that breaks a row or loses value."""
        values, room = point.values, np.full(self._terms.shape[0], _TOLERANCE)
        room[: len(self._rows)] += point.slack[self._rows].clip(0)
        whole = np.floor(values + _TOLERANCE)
        is_fraction = values - whole > _TOLERANCE

        def breaks_a_row_alone(change: Floats) -> Flags:
            is_broken = self._weight * change[self._column] > room[self._row]
            return is_fraction & self._holding(is_broken & self._is_alone)

        must_rise = breaks_a_row_alone(whole - values)
        must_fall = breaks_a_row_alone(whole + 1 - values)
        if (must_rise & must_fall).any():
            return whole, must_rise & must_fall

        # The rest stay down, until a row needs them up.
        rising, may_rise = must_rise, is_fraction & ~must_fall
        while True:
            whole, may_rise = whole + rising, may_rise & ~rising
            is_broken = (self._terms @ (whole - values) > room)[self._row]
            rising = may_rise & self._holding(is_broken & (self._weight < 0))
            if not rising.any():
                break
        to_blame = is_fraction & self._holding(is_broken)
        forced = to_blame & (must_rise | must_fall)
        return whole, forced if forced.any() else to_blame

    def _holding(self, terms: Flags) -> Flags:
        """Which integers have any of these terms."""
        return np.bincount(self._column[terms], minlength=self._terms.shape[1]) > 0
