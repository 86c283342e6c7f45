"""Values that come with labels, such as a pandas Series, are matched by label and not by place."""

import reprlib
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .errors import InputError

Names = Iterable[object] | None


def aligned(field: str, value: Any, rows: Names, columns: Names = None) -> Any:
    """The entries of a Series, DataFrame or dict as an array, in the order of the given labels.

    Labels are compared as text, so step 1 matches "1". An axis keeps its own order where either
    side has no labels, and pandas' default index 0, 1, 2… counts as none. Any other value comes
    back as it is.

    Args:
        field: What an error calls the value.
        value: What the user gave.
        rows: The labels of the first axis, or None if it has none.
        columns: The same for a DataFrame's columns.
    """
    if isinstance(value, Mapping) and rows is not None:
        entries = list(value.values())
        return np.array([entries[place] for place in places(field, value, rows)])
    if not is_pandas(value):
        return value
    array = value.to_numpy()
    for axis, (index, wanted) in enumerate(zip(value.axes, (rows, columns), strict=False)):
        if wanted is None:
            continue
        names = [str(label) for label in wanted]
        if not _counts_from_zero(index) or set(names) == set(map(str, index)):
            array = np.take(array, places(field, index, names), axis)
    return array


def places(field: str, given: Iterable[object], wanted: Iterable[object]) -> list[int]:
    """Where each wanted label stands among the given ones, which must be the same labels."""
    have, need = [str(label) for label in given], [str(label) for label in wanted]
    place_of, needed = {label: place for place, label in enumerate(have)}, set(need)
    if have == need:
        return list(range(len(have)))
    faults = {
        "lacks": [label for label in need if label not in place_of],
        "has the unknown": [label for label in place_of if label not in needed],
        "repeats": [label for label, count in Counter(have).items() if count > 1],
    }
    if found := [f"{verb} {reprlib.repr(labels)}" for verb, labels in faults.items() if labels]:
        raise InputError(
            f"{field} is matched by label, but it {' and '.join(found)}. Give it the labels "
            f"{reprlib.repr(need)}, or give a plain list to match by position."
        )
    return [place_of[label] for label in need]


class Labelled(np.ndarray[Any, Any]):
    """A plain vector that knows its labels, so that arithmetic with a Series matches them."""

    __pandas_priority__ = __array_priority__ = 4500  # so that `series * vector` comes here
    labels: Names = None  # which a slice or a copy does not inherit

    @classmethod
    def of(cls, vector: Any, labels: Names) -> Any:
        """The vector under these labels, or as it is if there are none."""
        if labels is None or vector.ndim != 1:
            return vector
        labelled = vector.view(cls)
        labelled.labels = labels
        return labelled

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        def plain(value: Any) -> Any:
            if isinstance(value, Labelled):
                return value.view(np.ndarray)
            is_series = is_pandas(value) and value.ndim == 1
            return aligned("a Series", value, self.labels) if is_series else value

        if "out" in options:
            options["out"] = tuple(map(plain, options["out"]))
        result = getattr(ufunc, method)(*map(plain, inputs), **options)
        is_alike = isinstance(result, np.ndarray) and result.shape == self.shape
        return Labelled.of(result, self.labels) if is_alike else result


def labels_of(value: Any, axis: int = 0) -> tuple[str, ...] | None:
    """The labels of a Series or DataFrame along an axis, as text. None if it has none."""
    if not is_pandas(value) or _counts_from_zero(value.axes[axis]):
        return None
    return tuple(str(label) for label in value.axes[axis])


def is_pandas(value: object) -> bool:
    """Whether it is a Series or a DataFrame. It does not import pandas, which is slow."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.Series | pandas.DataFrame)


def _counts_from_zero(index: Any) -> bool:
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))
