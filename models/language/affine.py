"""Flat vectors of affine expressions over blocks of variables: what solvers and rows are made of.

Constraints are written in `Expression`s, which add shapes and functions on top of these.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, vstack

from ...base.arrays import Flags, Floats, FrozenMapping, Ints, frozen, frozen_matrix
from ...base.errors import InputError
from .layout import Labels as Labels
from .layout import Layout

_ROUNDING = 2e-15
_SMALL = 128  # identity matrices up to this size are made once and shared, since none can change


@dataclass(frozen=True, eq=False)
class Block:
    """A named vector of decision variables. `scale` is their typical size, where known.

    `layout` is the shape in which a user made them, if they did.
    """

    name: str
    size: int
    lower: float = -np.inf
    upper: float = np.inf
    integer: bool = False
    scale: float | Floats | None = None
    labels: Labels = None
    layout: Layout | None = None

    def __post_init__(self) -> None:
        if isinstance(self.scale, np.ndarray):
            frozen(self.scale)

    @property
    def is_binary(self) -> bool:
        """Whether each is 0 or 1."""
        return self.integer and (self.lower, self.upper) == (0, 1)


@dataclass(frozen=True, eq=False)
class Affine:
    """A vector of affine expressions in the decision: Σ matrix · block + constant.

    It is what each of `problem.program.rows` holds, for solvers to read. It has `+` and `-`, `*`
    and `/` by numbers, slices and masks. A vector of length 1 broadcasts. It never changes.

    Args:
        terms: For each block of variables, its coefficients in each entry.
        constant: The part of each entry that no variable changes.
        labels: A name for each entry, for reports and exports.
    """

    terms: Mapping[Block, csr_array]
    constant: Floats
    labels: Labels = None

    __array_ufunc__ = None  # so that `array * affine` comes here instead of looping

    def __post_init__(self) -> None:
        terms = {block: frozen_matrix(matrix) for block, matrix in self.terms.items()}
        object.__setattr__(self, "terms", FrozenMapping(terms))
        frozen(self.constant)

    @staticmethod
    def of(value: Block | Affine | ArrayLike) -> Affine:
        """A block of variables, or plain numbers, as an expression."""
        if isinstance(value, Affine):
            return value
        if isinstance(value, Block):
            identity = (_identity if value.size > _SMALL else _small_identity)(value.size)
            return Affine({value: identity}, np.zeros(value.size), value.labels)
        return Affine({}, _vector(value))

    def value(self, values: Mapping[Block, Floats]) -> Floats:
        """The entries, given the value of each block."""
        parts = (matrix @ values[block] for block, matrix in self.terms.items())
        return sum(parts, self.constant)

    def holds_variables(self) -> Flags:
        """Which entries any variable can change."""
        holds = np.zeros(len(self), bool)
        for matrix in self.terms.values():
            holds[entry_of(matrix)[matrix.data != 0]] = True
        return holds

    def transform(self, matrix: Any, labels: Labels = None) -> Affine:
        """`matrix @ self`, for a dense or sparse matrix."""
        left = matrix if isinstance(matrix, csr_array) else csr_array(matrix)
        if left.shape[1] != len(self):
            raise InputError(f"cannot combine {left.shape[1]} weights with {len(self)} entries.")
        terms = {block: _times(left, right) for block, right in self.terms.items()}
        if not self.constant.any():
            return Affine(terms, np.zeros(left.shape[0]), labels)
        return Affine(terms, net(left @ self.constant, abs(left) @ np.abs(self.constant)), labels)

    def labelled(self, labels: Iterable[object]) -> Affine:
        """The same entries, under the names that reports and exports will show."""
        return replace(self, labels=tuple(map(str, labels)))

    def spread(self, chosen: Flags) -> Affine:
        """A longer vector with these entries where `chosen`, and 0 elsewhere."""
        if chosen.all():
            return self
        ends = np.r_[0, chosen.cumsum()]
        placing = csr_array(
            (np.ones(len(self)), np.arange(len(self)), ends), (len(chosen), len(self))
        )
        return self.transform(placing)

    def sum(self) -> Affine:
        """The total of the entries."""
        terms = {}
        for block, matrix in self.terms.items():
            columns, place = np.unique(matrix.indices, return_inverse=True)
            totals = net(np.bincount(place, matrix.data), np.bincount(place, np.abs(matrix.data)))
            terms[block] = csr_array((totals, columns, [0, len(columns)]), (1, block.size))
        return Affine(terms, net(self.constant.sum(keepdims=True), np.abs(self.constant).sum()))

    def __len__(self) -> int:
        return len(self.constant)

    def __getitem__(self, index: Any) -> Affine:
        everything = np.arange(len(self))
        places = np.atleast_1d(everything[index])
        if np.array_equal(places, everything):
            return self
        terms = {block: _rows_of(matrix, places) for block, matrix in self.terms.items()}
        labels = self.labels and tuple(self.labels[place] for place in places)
        return Affine(terms, self.constant[places], labels)

    def __add__(self, other: Affine | ArrayLike) -> Affine:
        addend = Affine.of(other)
        left, right = self._stretched(len(addend)), addend._stretched(len(self))
        terms = dict(left.terms)
        for block, matrix in right.terms.items():
            own = terms.get(block)
            terms[block] = (
                matrix if own is None else _net_terms(own + matrix, abs(own) + abs(matrix))
            )
        constant = net(
            left.constant + right.constant, np.abs(left.constant) + np.abs(right.constant)
        )
        return Affine(terms, constant, left.labels or right.labels)

    def __mul__(self, other: ArrayLike) -> Affine:
        given = _vector(other)
        base = self._stretched(len(given))
        terms = {
            block: scaled(matrix, given if len(given) == 1 else given[entry_of(matrix)])
            for block, matrix in base.terms.items()
        }
        return Affine(terms, base.constant * given, base.labels)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Affine:
        return self * -1.0

    def __sub__(self, other: Affine | ArrayLike) -> Affine:
        return self + (-other if isinstance(other, Affine) else -_vector(other))

    def __rsub__(self, other: ArrayLike) -> Affine:
        return -self + other

    def __truediv__(self, other: ArrayLike) -> Affine:
        return self * (1 / _vector(other))

    def _stretched(self, length: int) -> Affine:
        if len(self) == length or (length == 1 and len(self) != 1):
            return self
        if len(self) != 1:
            raise InputError(f"cannot combine {len(self)} entries with {length}.")
        return replace(self, labels=None)[np.zeros(length, dtype=np.intp)]


def concatenate(parts: Iterable[Affine]) -> Affine:
    """One vector from the expressions in `parts`, end to end."""
    listed = list(map(Affine.of, parts))
    blocks = dict.fromkeys(block for part in listed for block in part.terms)
    terms = {
        block: csr_array(vstack([_coefficients(part, block) for part in listed]))
        for block in blocks
    }
    labels = tuple(label for part in listed for label in part.labels or ())
    constant = np.concatenate([part.constant for part in listed])
    return Affine(terms, constant, labels if len(labels) == len(constant) else None)


def side_by_side(parts: Sequence[Affine]) -> Affine:
    """The first entry of each of some vectors of one length, then their second, and so on."""
    places = np.arange(len(parts) * len(parts[0])).reshape(len(parts), len(parts[0]))
    return concatenate(parts)[places.T.ravel()]


def net(total: Any, gross: Any) -> Floats:
    """A sum, with 0 where its parts cancel but for rounding. `gross` is the sum of their sizes.

    Rows are scaled by their largest term, which would make such a residue count in full.
    """
    return np.where((np.abs(total) <= _ROUNDING * gross) & np.isfinite(total), 0.0, total)


def entry_of(matrix: csr_array) -> Ints:
    """The row of each stored coefficient."""
    return np.arange(matrix.shape[0]).repeat(matrix.indptr[1:] - matrix.indptr[:-1])


def scaled(matrix: csr_array, factors: Floats) -> csr_array:
    """A matrix with a factor for each stored coefficient. It shares the frozen indices."""
    twin = copy(matrix)
    twin.data = matrix.data * factors
    return twin


def _rows_of(matrix: csr_array, places: Ints) -> csr_array:
    """`matrix[places]`, which takes SciPy several times as long on a small matrix."""
    starts = matrix.indptr[places]
    lengths = matrix.indptr[places + 1] - starts
    ends = np.concatenate([[0], lengths.cumsum()])
    kept = np.arange(ends[-1]) + (starts - ends[:-1]).repeat(lengths)
    return csr_array(
        (matrix.data[kept], matrix.indices[kept], ends), (len(places), matrix.shape[1])
    )


def _identity(size: int) -> csr_array:
    places = np.arange(size + 1)
    return csr_array((np.ones(size), places[:-1], places), (size, size))


_small_identity = cache(_identity)


def _times(left: csr_array, right: csr_array) -> csr_array:
    """`left @ right`, net of rounding."""
    has_one_in_each_row = right.nnz == right.shape[0] and np.diff(right.indptr).all()
    if has_one_in_each_row and (np.diff(right.indices) > 0).all():  # so no two terms meet
        parts = (
            left.data * right.data[left.indices],
            right.indices[left.indices],
            left.indptr.copy(),
        )
        return csr_array(parts, (left.shape[0], right.shape[1]))
    if min(left.data.min(initial=0), right.data.min(initial=0)) < 0:
        return _net_terms(left @ right, abs(left) @ abs(right))
    product: csr_array = left @ right
    return product


def _net_terms(total: Any, gross: Any) -> csr_array:
    """`net`, for sparse matrices."""
    smallest, largest = np.abs(total.data).min(initial=np.inf), gross.data.max(initial=0)
    if smallest <= _ROUNDING * largest < np.inf:
        total = total.multiply(abs(total) > _ROUNDING * gross)
    return csr_array(total)


def _vector(numbers: ArrayLike) -> Floats:
    return np.array(numbers, dtype=float).ravel()


def _coefficients(expression: Affine, block: Block) -> csr_array:
    if block in expression.terms:
        return expression.terms[block]
    return csr_array((len(expression), block.size))
