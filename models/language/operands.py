"""The plain values that an expression can be combined with: numbers, arrays, dicts and pandas."""

import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...base.arrays import Floats
from ...base.errors import InputError
from ...base.labels import is_pandas, labels_of
from .layout import Axis, Layout


def numbers_and_layout(value: Any) -> tuple[Floats, Layout]:
    """A copy of a value's numbers, in its shape, and the labels that it came with."""
    if isinstance(value, Mapping):
        axis = Axis(tuple(map(str, value)), of_data=True, needs_labels=True)
        numbers = _numbers(list(value.values()))
        return numbers, Layout(numbers.shape, (axis, *[None] * (numbers.ndim - 1)))
    if not is_pandas(value):
        numbers = _numbers(value)
        return numbers, Layout.plain(*numbers.shape)
    if value.ndim == 1 and value.index.nlevels == 2:  # as from a groupby on two columns
        value = value.unstack()
    numbers = _numbers(value)
    return numbers, Layout(numbers.shape, tuple(_axis(value, n) for n in range(value.ndim)))


def _axis(value: Any, number: int) -> Axis | None:
    labels, index = labels_of(value, number), value.axes[number]
    counts_upwards = index.dtype.kind in "iu" and index.is_monotonic_increasing
    return Axis(labels, of_data=True, needs_labels=not counts_upwards) if labels else None


def _numbers(value: Any) -> Floats:
    try:
        if value is None or isinstance(value, str | bytes) or np.iscomplexobj(value):
            raise TypeError
        return np.array(np.ma.filled(value, np.nan) if np.ma.isMA(value) else value, dtype=float)
    except InputError:
        raise
    except (TypeError, ValueError):
        hint = " Pick an amount, such as .spend." * hasattr(value, "by")
        raise InputError(
            f"an expression goes with numbers and arrays, not {reprlib.repr(value)}.{hint}"
        ) from None
