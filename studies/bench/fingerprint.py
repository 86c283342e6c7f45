"""A digest of a problem or a solver that changes when it does, and not from process to process."""

import dataclasses
import dis
import pickle
import secrets
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

from joblib.hashing import NumpyHasher

from ...tables.table import Table


def fingerprint(*values: object) -> str:
    """Return sixteen hexadecimal digits. A user's function counts by its code and what it uses.

    A value that cannot be pickled, such as an open file, gets new digits each time.
    """
    try:
        return str(_Hasher().hash(values))[:16]
    except (pickle.PicklingError, TypeError, ValueError, RecursionError):
        return secrets.token_hex(8)


@cache
def own_code() -> str:
    """Return a digest of forestall's models and solvers, which in a clone change at any time."""
    root = Path(__file__).parents[2]
    folders = (root / name for name in ("models", "solvers", "instances"))
    files = sorted(path for folder in folders for path in folder.rglob("*.py"))
    return fingerprint([path.read_bytes() for path in files])


class _Hasher(NumpyHasher):  # type: ignore[misc]
    """joblib's hash, which knows a function by its name alone, made to look into users' code."""

    def reducer_override(self, value: Any) -> Any:
        parts = _parts(value)
        return NotImplemented if parts is None else (list, (), None, iter(parts))


def _parts(value: Any) -> list[Any] | None:
    """Return what identifies a value, or None if its pickle does."""
    if isinstance(value, FunctionType | type | ModuleType):
        if _is_users(value):
            return _function_parts(value) if isinstance(value, FunctionType) else _members(value)
        return None if value is list else [getattr(value, "__module__", ""), value.__name__]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, property | staticmethod | classmethod):
        return [value.fget if isinstance(value, property) else value.__func__]
    if isinstance(value, frozenset):  # whose order differs between processes
        return sorted(map(repr, value))
    if isinstance(value, MappingProxyType):
        return list(value.items())
    if isinstance(value, Table):  # without its file's name, or how Arrow has laid it out
        return [(name, repr(column.tolist())) for name, column in value.stored.items()]
    if dataclasses.is_dataclass(value) and not _is_users(type(value)):  # without what it caches
        return [type(value), *(getattr(value, f.name) for f in dataclasses.fields(value))]
    if hasattr(value, "dist") and hasattr(value, "kwds"):  # SciPy's, without its random state
        return [type(value.dist), value.args, value.kwds]
    return None


def _function_parts(function: FunctionType) -> list[Any]:
    blocks = _with_nested(function.__code__)
    names = [name for code in blocks for name in code.co_names if name in function.__globals__]
    return [
        function.__code__,
        function.__defaults__,
        function.__kwdefaults__,
        [cell.cell_contents for cell in function.__closure__ or ()],
        [function.__globals__[name] for name in names],
        [module for code in blocks for module in _imports(code)],
    ]


def _members(owner: type | ModuleType) -> list[Any]:
    own = {
        name: member
        for name, member in vars(owner).items()
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
    }
    return [owner.__name__, own, getattr(owner, "__bases__", ())]


def _with_nested(code: CodeType) -> list[CodeType]:
    inner = (part for part in code.co_consts if isinstance(part, CodeType))
    return [code, *(block for part in inner for block in _with_nested(part))]


def _imports(code: CodeType) -> list[ModuleType]:
    """Import and return the user's own modules that this code imports as it runs."""
    found = []
    for name in (
        step.argval for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME"
    ):
        with suppress(Exception):  # if it cannot be imported, the run will say so
            spec = find_spec(name.partition(".")[0])
            if spec and not _is_library(name, spec.origin):
                found.append(import_module(name))
    return found


def _is_users(value: Any) -> bool:
    name = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
    return not _is_library(name, getattr(sys.modules.get(name), "__file__", None))


def _is_library(module: str, file: str | None) -> bool:
    package = module.partition(".")[0]
    return package in ("forestall", *sys.stdlib_module_names) or "-packages" in (file or "")
