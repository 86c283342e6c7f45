"""The sparse linear system in each step of the interior-point method."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csc_array, csr_array

from ....base.arrays import Flags, Floats

# Without pivoting, a factorization survives rounding only if, for each entry a of J, the product of
# its two diagonal entries is at least a few times a² times the machine's precision.
_PRODUCT_FLOOR = 1e-15
_COLUMN_FLOOR = 1e-7  # of a variable's natural curvature; the rows make up the rest of the product
_LEAST_ON_X, _LEAST_ON_Y = 1e-20, 1e-30  # so that no pivot is exactly 0
_REFINEMENTS, _REFINED = 4, 1e-8  # at most so many, until one changes this share of the step


class NewtonSystem:
    """Solves D·w + (Jᵀ·y, −J·x) = right side, for w = (x, y) and a diagonal D that is not negative.

    J is the rows' Jacobian: `linear`, plus each of `sloped` times a slope for each column. With
    the sign of its second half flipped the system is symmetric and, after a small ridge, it has an
    LDLᵀ factorization in any order. Iterative refinement then removes the ridge's effect.
    """

    def __init__(self, linear: csr_array, sloped: list[csr_array], free: Flags) -> None:
        rows, self._columns = linear.shape
        self._free = free
        self._signs = np.repeat([1.0, -1.0], [self._columns, rows])
        parts = [linear, *sloped]
        both = csr_array(sum(map(abs, parts[1:]), abs(linear)))
        both.sort_indices()
        row_of = np.arange(rows).repeat(np.diff(both.indptr))
        kept = free[self._columns + row_of] & free[both.indices]
        self._linear, *self._curved = (_laid_over(both, part) * kept for part in parts)
        self._jacobian = csr_array((self._linear, both.indices, both.indptr), both.shape)

        # The upper triangle, by column: each row's entries come just before its diagonal entry.
        top: Any = [sparse.eye_array(self._columns), abs(both).T]
        bottom: Any = [None, sparse.eye_array(rows)]
        self._upper: Any = csc_array(sparse.block_array([top, bottom]))
        self._upper.sort_indices()
        self._on_diagonal = self._upper.indptr[1:] - 1
        self._off_diagonal = np.delete(np.arange(self._upper.nnz), self._on_diagonal)
        self._factors: Any = None
        self._diagonal = np.ones(len(free))

    def factor(self, diagonal: Floats, slopes: list[Floats], natural: Floats) -> None:
        """Factor the system for this D, and these slopes for each of the `sloped` matrices.

        `natural` is each variable's charge over its size, which is the scale of its entry in D.
        """
        import qdldl

        jacobian = self._jacobian
        jacobian.data = self._linear
        for curved, own in zip(self._curved, slopes, strict=True):
            if curved.any():
                jacobian.data = jacobian.data + curved * own.take(jacobian.indices, mode="clip")
        self._diagonal = np.where(self._free, diagonal, 1.0)
        on_x, on_y = np.split(self._diagonal, [self._columns])
        on_x = on_x + _COLUMN_FLOOR * natural + _LEAST_ON_X
        on_y = on_y + _PRODUCT_FLOOR * (jacobian.power(2) @ (1 / on_x)) + _LEAST_ON_Y
        self._upper.data[self._off_diagonal] = jacobian.data
        self._upper.data[self._on_diagonal] = np.concatenate([on_x, -on_y])
        try:
            if self._factors is None:
                self._factors = qdldl.Solver(self._upper, upper=True)
            else:
                self._factors.update(self._upper, upper=True)
        except RuntimeError as error:
            raise FloatingPointError("a pivot is zero") from error

    def solve(self, right_side: Floats, *, refine: bool) -> Floats:
        """The solution, which is refined against the system with no ridge if asked."""
        w = self._approximate(right_side)
        last = np.abs(w).max()
        for _ in range(_REFINEMENTS * refine):
            correction = self._approximate(right_side - self._times(w))
            size = np.abs(correction).max()
            if not size < last:
                break
            w, last = w + correction, size
            if size < _REFINED * np.abs(w).max():
                break
        if not np.isfinite(last):
            raise FloatingPointError("the step is not finite")
        return w

    def _approximate(self, right_side: Floats) -> Floats:
        return np.asarray(self._factors.solve(self._signs * right_side))

    def _times(self, w: Floats) -> Floats:
        x, y = np.split(w, [self._columns])
        off_diagonal: Floats = np.concatenate([y @ self._jacobian, -(self._jacobian @ x)])
        return self._diagonal * w + off_diagonal


def _laid_over(pattern: csr_array, part: csr_array) -> Floats:
    """A matrix's entries at each place of a pattern that covers them, in the pattern's order."""
    both = csr_array(part + 1j * pattern)
    both.sort_indices()
    return np.asarray(both.data.real)
