"""A digest of a problem or a solver that changes when it does, and not from process to process."""

import dataclasses
import hashlib
import re
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ...models.column import Cells
from ...models.table import Table

_PLAIN = (str, bytes, int, float, complex, type(None))


def fingerprint(*values: object) -> str:
    """Sixteen hexadecimal digits. A user's function counts by its code and the values it uses."""
    digest = hashlib.sha256()
    for piece in _pieces(values, {}):
        digest.update(b"%d:" % len(piece) + piece)
    return digest.hexdigest()[:16]


def _pieces(value: Any, within: dict[int, object]) -> Iterator[bytes]:
    if isinstance(value, _PLAIN):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield f"{value.dtype}{value.shape}".encode() + value.tobytes()
    elif id(value) not in within:  # or else it holds itself, as a recursive function does
        within[id(value)] = value
        parts = _parts(value)
        yield f"{type(value).__name__} of {len(parts)}".encode()
        for part in parts:
            yield from _pieces(part, within)
        del within[id(value)]


def _parts(value: Any) -> list[Any]:
    if isinstance(value, Table):
        return list(value.columns.items())
    if isinstance(value, Cells | np.ndarray):
        return [repr(list(value))]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, FunctionType | type | ModuleType) and _is_installed(value):
        return [getattr(value, "__module__", ""), value.__name__]
    return _code_parts(value) or _object_parts(value)


def _code_parts(value: Any) -> list[Any]:
    if isinstance(value, FunctionType):
        used = [value.__globals__[n] for n in _names(value.__code__) if n in value.__globals__]
        held = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, held, used]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, type | ModuleType):
        own = {n: m for n, m in vars(value).items() if isinstance(m, (FunctionType, *_PLAIN))}
        code = {n: m for n, m in own.items() if n not in ("__doc__", "__file__")}
        return [value.__name__, code, getattr(value, "__bases__", ())]
    return []


def _object_parts(value: Any) -> list[Any]:
    if dataclasses.is_dataclass(value) and _is_installed(type(value)):  # without what it caches
        return [type(value), [getattr(value, f.name) for f in dataclasses.fields(value)]]
    if hasattr(value, "dist") and hasattr(value, "kwds"):  # a frozen SciPy distribution
        return [type(value.dist), value.args, value.kwds]
    if hasattr(value, "__dict__") and not _is_installed(type(value)):
        return [type(value), vars(value)]
    if hasattr(value, "__array__"):
        return [np.asarray(value)]
    return [re.sub(r" at 0x\w+", "", repr(value)), getattr(value, "__wrapped__", None)]


def _names(code: CodeType) -> list[str]:
    inner = (name for part in code.co_consts if isinstance(part, CodeType) for name in _names(part))
    return [*code.co_names, *inner]


def _is_installed(value: Any) -> bool:
    """Whether it belongs to a library, which counts by its name and is not looked into."""
    name = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
    package = name.partition(".")[0]
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return package in ("forestall", *sys.stdlib_module_names) or "-packages" in file
