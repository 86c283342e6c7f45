"""The plain numbers of a finished decision, behind the interface of an expression.

The recheck runs every constraint a second time on these. Their arithmetic is NumPy's, and shares
nothing with the sparse algebra that built the solver's rows, so a fault there shows up as a
disagreement.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...base.arrays import Floats
from .affine import Affine, Labels, Relation, as_vector, net, pair_labels


@dataclass(frozen=True, eq=False)
class Numbers(Affine):
    """An expression with no variables. `constant` holds its entries."""

    @staticmethod
    def holding(entries: ArrayLike, labels: Labels = None) -> Numbers:
        """These entries, under these labels if there is one for each."""
        vector = as_vector(entries)
        return Numbers({}, vector, labels if labels and len(labels) == len(vector) else None)

    def transform(self, matrix: Any, labels: Labels = None) -> Numbers:
        matrix = matrix if hasattr(matrix, "shape") else np.asarray(matrix, dtype=float)
        return Numbers.holding(
            net(matrix @ self.constant, abs(matrix) @ abs(self.constant)), labels
        )

    def sum(self) -> Numbers:
        return Numbers.holding(net(self.constant.sum(), abs(self.constant).sum()))

    def mean(self) -> Numbers:
        return self.sum() / len(self)

    def diff(self) -> Numbers:
        return Numbers.holding(np.diff(self.constant), self.labels and self.labels[1:])

    def cumsum(self) -> Numbers:
        return Numbers.holding(self.constant.cumsum(), self.labels)

    def differences(self) -> Numbers:
        table = np.subtract.outer(self.constant, self.constant)
        off_diagonal = table[~np.eye(len(self), dtype=bool)]
        return Numbers.holding(off_diagonal, pair_labels(self.labels, len(self)))

    def __getitem__(self, index: Any) -> Numbers:
        labels = self.labels and tuple(np.array(np.array(self.labels, object)[index], ndmin=1))
        return Numbers.holding(self.constant[index], labels)

    def __add__(self, other: Affine | ArrayLike) -> Numbers:
        return self._sum(self.constant, _entries(other), other)

    def __sub__(self, other: Affine | ArrayLike) -> Numbers:
        return self._sum(self.constant, -_entries(other), other)

    def __rsub__(self, other: Affine | ArrayLike) -> Numbers:
        return self._sum(_entries(other), -self.constant, other)

    def __mul__(self, other: ArrayLike) -> Numbers:
        return self._result(self.constant * _entries(other), other)

    def __truediv__(self, other: ArrayLike) -> Numbers:
        return self._result(self.constant / _entries(other), other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Numbers:
        return Numbers.holding(-self.constant, self.labels)

    def __matmul__(self, weights: ArrayLike) -> Numbers:
        return self.__rmatmul__(np.transpose(weights))

    def __rmatmul__(self, weights: ArrayLike) -> Numbers:
        return self.transform(np.atleast_2d(np.asarray(weights, dtype=float)))

    def __le__(self, other: Affine | ArrayLike) -> Relation:
        return Relation(self - other)

    def __ge__(self, other: Affine | ArrayLike) -> Relation:
        return Relation(self.__rsub__(other))

    def __eq__(self, other: Affine | ArrayLike) -> Relation:  # type: ignore[override]
        return Relation(self - other, equality=True)

    def _sum(self, first: Floats, second: Floats, other: object) -> Numbers:
        return self._result(net(first + second, abs(first) + abs(second)), other)

    def _result(self, entries: ArrayLike, other: object) -> Numbers:
        own = self.labels if len(self) == np.size(entries) else None
        return Numbers.holding(
            entries, own or (other.labels if isinstance(other, Affine) else None)
        )


def _entries(value: Affine | ArrayLike) -> Any:
    return value.constant if isinstance(value, Affine) else np.asarray(value, dtype=float)
