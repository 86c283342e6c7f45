"""Array types, and the read-only containers that keep problems and results immutable."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Flags = NDArray[np.bool_]

_Array = TypeVar("_Array", bound=NDArray[Any])
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


def frozen(array: _Array) -> _Array:
    """Mark an array read-only, so that the value that holds it stays immutable."""
    array.setflags(write=False)
    return array


def frozen_matrix(matrix: "csr_array") -> "csr_array":
    """Mark a sparse matrix read-only. It is sorted first, since SciPy would do that in place."""
    matrix.sum_duplicates()
    for array in (matrix.data, matrix.indices, matrix.indptr):
        array.setflags(write=False)
    return matrix


class FrozenMapping(Mapping[_Key, _Value]):
    """A read-only copy of a mapping. Unlike `MappingProxyType`, it can be pickled and hashed."""

    def __init__(self, items: Mapping[_Key, _Value] | Iterable[tuple[_Key, _Value]] = ()) -> None:
        self._items = dict(items)

    def __getitem__(self, key: _Key) -> _Value:
        return self._items[key]

    def __contains__(self, key: object) -> bool:
        return key in self._items

    def __iter__(self) -> Iterator[_Key]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items.items()))

    def __repr__(self) -> str:
        return repr(self._items)
