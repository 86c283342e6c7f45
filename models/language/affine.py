"""Vectors of affine expressions: the one language in which constraints are written.

An `Affine` behaves like a one-dimensional NumPy array whose entries are not yet known. Comparing
two gives a `Relation`, which any solver can turn into its own rows and the checker into numbers.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, vstack

from ...base.arrays import Flags, Floats, FrozenMapping, frozen, frozen_matrix
from ...base.errors import InputError, unknown

Labels = tuple[str, ...] | None

_ROUNDING = 2e-15


@dataclass(frozen=True, eq=False)
class Block:
    """A named vector of decision variables. `scale` is their typical size, where known."""

    name: str
    size: int
    lower: float = -np.inf
    upper: float = np.inf
    integer: bool = False
    scale: float | Floats | None = None
    labels: Labels = None

    def __post_init__(self) -> None:
        if isinstance(self.scale, np.ndarray):
            frozen(self.scale)


@dataclass(frozen=True, eq=False)
class Affine:
    """A vector of affine expressions in the decision: Σ matrix · block + constant.

    It has `+` and `-`, `*` and `/` by numbers, `weights @ x`, slices and masks, and `<=`, `>=` and
    `==`, which give a `Relation`. A single expression is a vector of length 1, and broadcasts.
    Expressions come from a view, and never change once they are made.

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
            places = np.arange(value.size + 1)
            identity = csr_array((np.ones(value.size), places[:-1], places), (value.size,) * 2)
            return Affine({value: identity}, np.zeros(value.size), value.labels)
        return Affine({}, as_vector(value))

    def value(self, values: Mapping[Block, Floats]) -> Floats:
        """The entries, given the value of each block."""
        parts = (matrix @ values[block] for block, matrix in self.terms.items())
        return sum(parts, self.constant)

    def holds_variables(self) -> Flags:
        """Which entries any variable can change."""
        reach = sum((abs(m).sum(axis=1) for m in self.terms.values()), np.zeros(len(self)))
        return np.asarray(reach > 0)

    def transform(self, matrix: Any, labels: Labels = None) -> Affine:
        """`matrix @ self`, for a dense or sparse matrix."""
        left = csr_array(matrix)
        if left.shape[1] != len(self):
            raise InputError(f"cannot combine {left.shape[1]} weights with {len(self)} entries.")
        weights = abs(left)
        terms = {
            block: _net_terms(left @ right, weights @ abs(right))
            if min(left.data.min(initial=0), right.data.min(initial=0)) < 0
            else csr_array(left @ right)
            for block, right in self.terms.items()
        }
        return Affine(terms, net(left @ self.constant, weights @ np.abs(self.constant)), labels)

    def labelled(self, labels: Iterable[object]) -> Affine:
        """The same entries, under the names that reports and exports will show."""
        return replace(self, labels=tuple(map(str, labels)))

    def at(self, *labels: object) -> Affine:
        """The entries with these labels: step numbers from 1, or group names."""
        places = {label: place for place, label in enumerate(self.labels or ())}
        for label in labels:
            if str(label) not in places:
                raise unknown("step or group", label, places)
        return self[[places[str(label)] for label in labels]]

    def sum(self) -> Affine:
        """The total of the entries."""
        terms = {}
        for block, matrix in self.terms.items():
            columns, place = np.unique(matrix.indices, return_inverse=True)
            totals = net(np.bincount(place, matrix.data), np.bincount(place, np.abs(matrix.data)))
            terms[block] = csr_array((totals, columns, [0, len(columns)]), (1, block.size))
        return Affine(terms, net(self.constant.sum(keepdims=True), np.abs(self.constant).sum()))

    def mean(self) -> Affine:
        """The average of the entries."""
        return self.sum() / len(self)

    def diff(self) -> Affine:
        """Each entry less the one before."""
        return self[1:] - self[:-1]

    def cumsum(self) -> Affine:
        """The running totals."""
        lower_triangle = csr_array(np.tri(len(self), dtype=bool), dtype=float)
        return self.transform(lower_triangle, self.labels)

    def differences(self) -> Affine:
        """Every entry less every other, labelled "a - b": what a parity rule bounds."""
        first, second = np.nonzero(~np.eye(len(self), dtype=bool))
        unlabelled = replace(self, labels=None)
        pairs = pair_labels(self.labels, len(self))
        return replace(unlabelled[first] - unlabelled[second], labels=pairs)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        name = function.__name__
        if name in ("sum", "mean", "diff", "cumsum") and len(args) == 1 and not kwargs:
            return getattr(self, name)()
        if name == "dot":
            return args[0] @ args[1]
        if name in ("concatenate", "hstack"):
            return concatenate(args[0])
        raise InputError(f"numpy.{name} is not an affine function of the decision.")

    def __abs__(self) -> Affine:
        raise InputError("abs(x) is not affine. For abs(x) <= a, yield x <= a and x >= -a.")

    def __len__(self) -> int:
        return len(self.constant)

    def __iter__(self) -> Iterator[Affine]:
        return (self[place] for place in range(len(self)))

    def __getitem__(self, index: Any) -> Affine:
        places = np.atleast_1d(np.arange(len(self))[index])
        terms = {block: matrix[places] for block, matrix in self.terms.items()}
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
        given = as_vector(other)
        base = self._stretched(len(given))
        factor = np.broadcast_to(given, len(base))
        terms = {block: matrix.copy() for block, matrix in base.terms.items()}
        for matrix in terms.values():
            matrix.data *= factor.repeat(np.diff(matrix.indptr))
        return Affine(terms, base.constant * factor, base.labels)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Affine:
        return self * -1.0

    def __sub__(self, other: Affine | ArrayLike) -> Affine:
        return self + -Affine.of(other)

    def __rsub__(self, other: ArrayLike) -> Affine:
        return -self + other

    def __truediv__(self, other: ArrayLike) -> Affine:
        divisor = as_vector(other)
        if not divisor.all():
            raise InputError("an expression is divided by zero.")
        return self * (1 / divisor)

    def __matmul__(self, weights: ArrayLike) -> Affine:
        return self.__rmatmul__(np.transpose(weights))

    def __rmatmul__(self, weights: ArrayLike) -> Affine:
        return self.transform(np.atleast_2d(np.asarray(weights, dtype=float)))

    def __le__(self, other: Affine | ArrayLike) -> Relation:
        return Relation(self - other)

    def __ge__(self, other: Affine | ArrayLike) -> Relation:
        return Relation(-self + other)

    def __eq__(self, other: Affine | ArrayLike) -> Relation:  # type: ignore[override]
        return Relation(self - other, equality=True)

    def __lt__(self, other: object) -> Relation:
        raise InputError("a solver cannot honour < or >. Write <= or >=.")

    __gt__ = __lt__

    def _stretched(self, length: int) -> Affine:
        if len(self) == length or (length == 1 and len(self) != 1):
            return self
        if len(self) != 1:
            raise InputError(f"cannot combine {len(self)} entries with {length}.")
        return replace(self, labels=None)[np.zeros(length, dtype=np.intp)]


@dataclass(frozen=True, eq=False)
class Relation:
    """What comparing two expressions gives: `excess <= 0`, or `excess == 0`, entry by entry.

    Args:
        excess: By how much the smaller side exceeds the larger.
        equality: Whether the two sides must be equal.
        name: See `named`.
        defining: See `as_definition`.
    """

    excess: Affine
    equality: bool = False
    name: str = ""
    defining: bool = False

    def named(self, name: str) -> Relation:
        """Tell this relation from the others that its constraint yields."""
        return replace(self, name=name)

    def as_definition(self) -> Relation:
        """Mark it as giving an auxiliary variable its meaning: never softened, never reported."""
        return replace(self, defining=True)

    def __bool__(self) -> bool:
        raise InputError("a relation is neither true nor false. Yield a <= x and x <= b apart.")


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


@lru_cache(maxsize=4)
def pair_labels(labels: Labels, size: int) -> tuple[str, ...]:
    """ "a - b" for every two different entries, in the order of `Affine.differences`."""
    return tuple(f"{a} - {b}" for a, b in permutations(labels or range(1, size + 1), 2))


def net(total: Any, gross: Any) -> Floats:
    """A sum, with 0 where its parts cancel but for rounding. `gross` is the sum of their sizes.

    Rows are scaled by their largest term, which would make such a residue count in full.
    """
    return np.where((np.abs(total) <= _ROUNDING * gross) & np.isfinite(total), 0.0, total)


def _net_terms(total: Any, gross: Any) -> csr_array:
    """`net`, for sparse matrices."""
    smallest, largest = np.abs(total.data).min(initial=np.inf), gross.data.max(initial=0)
    if smallest <= _ROUNDING * largest < np.inf:
        total = total.multiply(abs(total) > _ROUNDING * gross)
    return csr_array(total)


def as_vector(value: object) -> Floats:
    """A copy of plain numbers as a one-dimensional array."""
    if isinstance(value, Affine):
        raise InputError("a product of two decisions is not affine. Use a native constraint.")
    vector = np.array(value, dtype=float, ndmin=1)
    if vector.ndim > 1:
        raise InputError("expressions are one-dimensional. Apply a matrix with `matrix @ x`.")
    return vector


def _coefficients(expression: Affine, block: Block) -> csr_array:
    if block in expression.terms:
        return expression.terms[block]
    return csr_array((len(expression), block.size))
