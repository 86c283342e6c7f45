"""NumPy's own functions on expressions. Each does what it does to an array, or is refused."""

import operator
from collections.abc import Callable, Iterable, Mapping
from inspect import signature
from typing import Any

import numpy as np

from ...base.errors import InputError

_UFUNCS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "positive": operator.pos,
    "matmul": operator.matmul,
    "power": operator.pow,
    "float_power": operator.pow,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "absolute": abs,
    "fabs": abs,
    "floor": round,
    "ceil": round,
    "rint": round,
    "maximum": lambda x, y: x.clip(min=y),
    "minimum": lambda x, y: x.clip(max=y),
    "sqrt": lambda x: x**0.5,
    "square": lambda x: x**2,
    "reciprocal": lambda x: x**-1,
    "log": lambda x: x.log(),
    "log1p": lambda x: (1 + x).log(),
    "log2": lambda x: x.log() / np.log(2),
    "log10": lambda x: x.log() / np.log(10),
    "exp": lambda x: np.e**x,
    # An array on the left comes here. The decision is turned to the left, where it reads best.
    "less_equal": lambda x, y: x <= y if x.written.terms else y >= x,
    "greater_equal": lambda x, y: x >= y if x.written.terms else y <= x,
    "equal": lambda x, y: x == y if x.written.terms else y == x,
    "less": lambda x, y: x < y if x.written.terms else y > x,
    "greater": lambda x, y: x > y if x.written.terms else y < x,
    "not_equal": lambda x, y: x != y if x.written.terms else y != x,
}
_REDUCTIONS = {"add": "sum", "maximum": "max", "minimum": "min"}

# Functions that are a method of the same name, with the same arguments.
_METHODS = {"sum", "mean", "max", "min", "cumsum", "diff", "clip", "dot", "reshape", "ravel"}
_ALIASES = {"amax": "max", "amin": "min", "a_min": "min", "a_max": "max"}
_ATTRIBUTES = {"shape", "ndim", "size"}
_REARRANGING = {
    *("transpose", "swapaxes", "moveaxis", "squeeze", "expand_dims", "broadcast_to"),
    *("atleast_1d", "atleast_2d", "flip", "roll", "tile", "repeat", "take", "delete", "diagonal"),
    "sliding_window_view",
}


def apply_ufunc(
    x: Any, ufunc: np.ufunc, method: str, inputs: Iterable[Any], options: Mapping[str, Any]
) -> Any:
    """A ufunc's result on expressions, of which `x` is the one that NumPy called."""
    name = ufunc.__name__
    if "out" in options:
        raise InputError(f"{x.brief} cannot be written into an array. For a += x, write a = a + x.")
    if method == "__call__" and name in _UFUNCS and not options:
        return _UFUNCS[name](*inputs)
    if method == "reduce" and name in _REDUCTIONS:
        return _called(getattr(x, _REDUCTIONS[name]), name, (), {"axis": 0, **options})
    if method == "outer" and name in _UFUNCS and not options:
        first, second = inputs
        return _UFUNCS[name](first[(..., *[None] * second.ndim)], second)
    raise _unsupported(x, name if method == "__call__" else f"{name}.{method}")


def apply(
    x: Any, function: Any, args: Any, options: Mapping[str, Any], concatenate: Callable[..., Any]
) -> Any:
    """Any other NumPy function's result. `concatenate` is the one that joins expressions."""
    name = _ALIASES.get(function.__name__, function.__name__)
    if not args:
        raise InputError(f"give np.{name} its array by position, and not by name.")
    if name in _METHODS:
        renamed = {_ALIASES.get(key, key): value for key, value in options.items()}
        return _called(getattr(x.of(args[0]), name), name, args[1:], renamed)
    if name in _ATTRIBUTES and len(args) == 1 and not options:
        return getattr(x, name)
    if name in _REARRANGING:
        return x.of(args[0]).rearranged(lambda places: function(places, *args[1:], **options))

    def stack(arrays: Any, axis: int = 0) -> Any:
        parts = [x.of(part) for part in arrays]
        if all(part.size == 1 and part.ndim <= 1 for part in parts):
            return concatenate(parts)
        return concatenate([np.expand_dims(part, axis) for part in parts], axis)

    def append(arr: Any, values: Any, axis: int | None = None) -> Any:
        parts = [x.of(arr), x.of(values)]
        return concatenate([part.ravel() for part in parts] if axis is None else parts, axis or 0)

    def average(a: Any, axis: int | None = None, weights: Any = None) -> Any:
        if weights is None:
            return a.mean(axis)
        a, weights = x.of(a), x.of(weights)
        if weights.ndim == 1 < a.ndim and axis is not None:
            return np.moveaxis(a, a.layout.number_of(axis), -1) @ weights / weights.sum()
        if weights.size != a.size:
            raise InputError("np.average needs a weight for each entry, or else an axis.")
        return (a * weights).sum(axis) / weights.sum(axis)

    composed: dict[str, Callable[..., Any]] = {
        "concatenate": concatenate,
        "stack": stack,
        "hstack": lambda arrays: concatenate(arrays, int(x.ndim > 1)),
        "vstack": lambda arrays: concatenate([np.atleast_2d(x.of(part)) for part in arrays]),
        "append": append,
        "where": lambda mask, chosen, other: x.of(chosen).where(mask, other),
        "average": average,
        "ptp": lambda a, axis=None: a.max(axis) - a.min(axis),
        "outer": lambda a, b: x.of(a).ravel()[:, None] * x.of(b).ravel(),
    }
    if name not in composed:
        raise _unsupported(x, name)
    return _called(composed[name], name, args, options)


def _called(function: Callable[..., Any], name: str, args: Any, options: Mapping[str, Any]) -> Any:
    try:
        signature(function).bind(*args, **options)
    except TypeError as error:
        raise InputError(f"np.{name} on an expression: {error}.") from None
    return function(*args, **options)


def _unsupported(x: Any, name: str) -> InputError:
    return InputError(
        f"numpy.{name} cannot be applied to {x.brief}. Write it with sums, abs, max, min,"
        " np.maximum, np.minimum, np.log, np.sqrt and powers, or use a native constraint."
    )
