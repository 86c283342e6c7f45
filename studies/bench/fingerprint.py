"""A digest of a problem or a solver that changes when it does, and not from process to process."""

import dataclasses
import dis
import hashlib
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ...models.column import ArrowColumn
from ...models.table import Table

_PLAIN = (str, bytes, int, float, complex, type(None))


def fingerprint(*values: object) -> str:
    """Sixteen hexadecimal digits. A user's function counts by its code and the values it uses."""
    digest = hashlib.sha256()
    for piece in _pieces(values, {}):
        digest.update(b"%d:" % len(piece) + piece)
    return digest.hexdigest()[:16]


@cache
def own_code() -> str:
    """A digest of forestall's models and solvers. In a clone they change under one version."""
    root = Path(__file__).parents[2]
    files = (
        path for part in ("models", "solvers", "instances") for path in (root / part).rglob("*.py")
    )
    return fingerprint([path.read_bytes() for path in sorted(files)])


def _pieces(value: Any, seen: dict[int, object]) -> Iterator[bytes]:
    if isinstance(value, _PLAIN):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield f"{value.dtype}{value.shape}".encode() + value.tobytes()
    elif id(value) in seen:  # it holds itself, as a recursive function does, or is code met before
        yield getattr(value, "__name__", "").encode()
    else:
        seen[id(value)] = value
        parts = _parts(value)
        yield f"{type(value).__name__} of {len(parts)}".encode()
        for part in parts:
            yield from _pieces(part, seen)
        if not isinstance(value, type | ModuleType):
            del seen[id(value)]


def _parts(value: Any) -> list[Any]:
    if isinstance(value, Table):
        return list(value.columns.items())
    if isinstance(value, ArrowColumn | np.ndarray):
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
        return [
            value.__code__,
            value.__defaults__,
            value.__kwdefaults__,
            held,
            used,
            _imports(value.__code__),
        ]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, type | ModuleType):
        members = vars(value).items()
        own = {n: m for n, m in members if not n.startswith("__") or isinstance(m, FunctionType)}
        return [value.__name__, own, getattr(value, "__bases__", ())]
    if isinstance(value, property | staticmethod | classmethod):
        return [value.fget if isinstance(value, property) else value.__func__]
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


def _imports(code: CodeType) -> list[ModuleType]:
    """The user's own modules that this code imports as it runs."""
    names = (step.argval for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME")
    found = []
    for name in names:
        with suppress(Exception):  # if it cannot be imported, the run will say so
            spec = find_spec(name.partition(".")[0])
            if spec and _is_users(name, spec.origin or ""):
                found.append(import_module(name))
    inner = (part for part in code.co_consts if isinstance(part, CodeType))
    return found + [module for part in inner for module in _imports(part)]


def _is_installed(value: Any) -> bool:
    """Whether it belongs to a library, which counts by its name and is not looked into."""
    name = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
    return not _is_users(name, getattr(sys.modules.get(name), "__file__", None) or "")


def _is_users(module: str, file: str) -> bool:
    ours = module.partition(".")[0] in ("forestall", *sys.stdlib_module_names)
    return not ours and "-packages" not in file
