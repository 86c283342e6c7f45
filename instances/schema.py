"""Frozen dataclasses as the plain tables of a file, and back.

A table's keys are the fields of one class, which its place in the file or its `kind` names. So a
file can build only the classes that its reader lists, or that an installed package registers.
"""

import reprlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, Field, fields, is_dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..base.errors import InputError, unknown
from ..base.fields import choice, is_list, items, plain, whole
from ..models.language.constraint import Constraint
from ..models.over_time.chain import Chain
from ..models.over_time.priors import ScipyPrior

_PYTHON_ONLY = {"function", "progress"}
_MOST_STATES_IN_FULL = 1_000  # a treatment has no names for the states, so its matrix goes in full

Reader = Callable[[Any], Any]


def build(cls: Any, given: object, readers: Mapping[str, Reader]) -> Any:
    """A dataclass from a table of its fields. `readers` handle those that are tables too."""
    table = keyed(given)
    known = {plain(f.name): f for f in fields(cls) if f.init and f.name not in _PYTHON_ONLY}
    for key in table:
        if key not in known:
            raise unknown("key", key, known)
    for key, field in known.items():
        if key not in table and _default(field) is MISSING:
            raise InputError(f"{key} is missing.")
    values = {
        known[key].name: _within(key, readers[key], value) if key in readers else value
        for key, value in table.items()
    }
    return cls(**values)


def _within(place: str, reader: Reader, value: object) -> Any:
    try:
        return reader(value)
    except InputError as error:
        raise InputError(f"{place}: {error}") from error


def keyed(given: object) -> dict[str, Any]:
    """A table with its keys in one spelling."""
    if not isinstance(given, Mapping):
        raise InputError(f"expected a table such as {{ key = value }}, not {reprlib.repr(given)}.")
    table = {plain(key): value for key, value in given.items()}
    if len(table) < len(given):
        keys = [plain(key) for key in given]
        raise InputError(f"{max(keys, key=keys.count)} is given twice, in different spellings.")
    return table


def each(reader: Reader) -> Reader:
    """A reader of a list, from the reader of one item."""

    def read(given: object) -> list[Any]:
        listed = [given] if isinstance(given, Mapping) else items("it", given)
        return [_within(f"item {at}", reader, item) for at, item in enumerate(listed, 1)]

    return read


def _kind_and_rest(given: object) -> tuple[object, dict[str, Any]]:
    table = keyed({"kind": given} if isinstance(given, str) else given)
    if "kind" not in table:
        raise InputError("kind is missing.")
    return table.pop("kind"), table


def of_kind(classes: Iterable[Any], base: type | None = None, entry_point: str = "") -> Reader:
    """A reader of whichever class a table's `kind` names.

    Besides these `classes`, it may be a subclass of `base` that an installed package registers in
    the group `entry_point`.
    """
    kinds = {cls.kind: cls for cls in classes}

    def read(given: object) -> Any:
        kind, table = _kind_and_rest(given)
        if base is None or plain(str(kind)) in map(plain, kinds):
            return build(kinds[choice("kind", kind, kinds)], table, {"components": each(read)})
        from importlib.metadata import entry_points

        plugins = entry_points(group=entry_point)
        cls = plugins[choice("kind", kind, [*kinds, *plugins.names])].load()
        if not (isinstance(cls, type) and issubclass(cls, base) and is_dataclass(cls)):
            raise InputError(
                f"the plug-in for {kind!r} is not a subclass of {base.__name__} and a dataclass."
            )
        return build(cls, table, {})

    return read


def of_constraint(built_in: Iterable[Any]) -> Reader:
    """A reader of these constraints, and of any that an installed package registers."""
    return of_kind(built_in, Constraint, "forestall.constraints")


def _default(field: "Field[Any]") -> object:
    return field.default if field.default_factory is MISSING else field.default_factory()


def _is_default(field: "Field[Any]", value: Any) -> bool:
    default = _default(field)
    return value is None or (default is not None and default is not MISSING and value == default)


def fields_of(value: Any, skip: str = "") -> dict[str, Any]:
    """A dataclass's fields, without those that are at their defaults."""
    given = ((f, getattr(value, f.name)) for f in fields(value) if f.init and f.name != skip)
    changed = [(f.name, item) for f, item in given if not _is_default(f, item)]
    for name, _ in changed:
        if name in _PYTHON_ONLY:
            raise InputError(f"an instance file is data, and cannot hold a Python {name}.")
    return {name: _within(name, _written, item) for name, item in changed}


def _written(value: Any) -> Any:
    if isinstance(value, ScipyPrior) and not isinstance(value.distribution, str):
        raise InputError("give it by name to save it: ScipyPrior('triang', {'c': 0.2}).")
    if isinstance(value, Chain):
        return value.as_table()
    if isinstance(value, csr_array) and value.shape[0] > _MOST_STATES_IN_FULL:
        raise InputError("to save so large a matrix, give it as a table that names its moves.")
    if isinstance(value, csr_array | np.ndarray):
        return (value.toarray() if isinstance(value, csr_array) else value).tolist()
    if is_dataclass(value):
        table = fields_of(value)
        if getattr(value, "kind", None) == "":
            raise InputError(f"{type(value).__name__} needs a `kind` to go in an instance file.")
        return {"kind": value.kind, **table} if hasattr(value, "kind") else table
    if isinstance(value, Mapping):
        return {str(key): _written(item) for key, item in value.items()}
    if is_list(value):
        return [_written(item) for item in value]
    if callable(value):
        raise InputError("an instance file is data, and cannot hold a Python function.")
    if not isinstance(value, str | int | float):
        raise InputError(f"an instance file cannot hold {reprlib.repr(value)}.")
    return value


def check_version(given: object, latest: int) -> None:
    """Refuse a file from a later release."""
    if whole("version", given, least=1) > latest:
        raise InputError(f"this release reads versions up to {latest}. Upgrade forestall.")
