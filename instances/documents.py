"""Problems as the plain tables of an instance file, and back.

A table's keys are the fields of one frozen dataclass, which its place in the file or its `kind`
names. So a file can build only the classes listed here or registered by an installed package.
"""

import reprlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, Field, fields, is_dataclass
from typing import Any

from ..models.constraint import Constraint
from ..models.errors import InputError, unknown
from ..models.fields import choice, is_list, items, plain, whole
from ..models.over_time import constraints as over_time
from ..models.over_time.group import Group
from ..models.over_time.priors import PRIORS, ScipyPrior
from ..models.over_time.problem import OverTimeAllocation
from ..models.over_time.rates import Rates
from ..models.over_time.signal import Signal
from ..models.over_time.utilities import UTILITIES
from ..models.targeting import constraints as targeting
from ..models.targeting.problem import LearningTargeting
from ..models.targeting.variance import VARIANCE_BOUNDS

FORMAT_VERSION = 1
ENTRY_POINTS = "forestall.constraints"

Problem = OverTimeAllocation | LearningTargeting
Reader = Callable[[Any], Any]

_PROBLEMS: dict[str, type[Problem]] = {
    "over-time": OverTimeAllocation,
    "learning-targeting": LearningTargeting,
}
_PYTHON_ONLY = {"function", "progress"}


def from_document(document: Mapping[str, Any], read_data: Reader) -> Problem:
    """The problem that a parsed file describes. `read_data` turns its `data` into a table."""
    table = _keyed(document)
    if whole("version", table.pop("version", FORMAT_VERSION), least=1) > FORMAT_VERSION:
        raise InputError(f"this release reads versions up to {FORMAT_VERSION}. Upgrade forestall.")
    if "problem" not in table:
        raise InputError('problem is missing. Add problem = "over-time" or "learning-targeting".')
    cls = _PROBLEMS[choice("problem", table.pop("problem"), _PROBLEMS)]
    if cls is OverTimeAllocation:
        built_in: Iterable[type] = over_time.BUILT_IN
        readers = {"utility": _of_kind(UTILITIES), "groups": _each(_read_group), **_GROUP_READERS}
    else:
        built_in = targeting.BUILT_IN
        readers = {"data": read_data, "variance": _of_kind(VARIANCE_BOUNDS)}
    problem: Problem = _build(
        cls, table, {**readers, "constraints": _each(_of_constraint(built_in))}
    )
    return problem


def to_document(problem: Problem, data: str | None = None) -> dict[str, Any]:
    """The table to write for a problem, with `data` as the name of its data file."""
    (name,) = (name for name, cls in _PROBLEMS.items() if isinstance(problem, cls))
    written = _fields_of(problem, skip="data")
    if isinstance(problem, OverTimeAllocation) and problem.rates is None:
        written["prior_step"] = problem.prior_step  # it can double the answer, so it is always said
    return {
        "version": FORMAT_VERSION,
        "problem": name,
        **({"data": data} if data else {}),
        **written,
    }


def _build(cls: Any, given: object, readers: Mapping[str, Reader]) -> Any:
    table = _keyed(given)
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


def _keyed(given: object) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise InputError(f"expected a table such as {{ key = value }}, not {reprlib.repr(given)}.")
    table = {plain(key): value for key, value in given.items()}
    if len(table) < len(given):
        keys = [plain(key) for key in given]
        raise InputError(f"{max(keys, key=keys.count)} is given twice, in different spellings.")
    return table


def _each(reader: Reader) -> Reader:
    def read(given: object) -> list[Any]:
        listed = [given] if isinstance(given, Mapping) else items("it", given)
        return [_within(f"item {at}", reader, item) for at, item in enumerate(listed, 1)]

    return read


def _kind_and_rest(given: object) -> tuple[object, dict[str, Any]]:
    table = _keyed({"kind": given} if isinstance(given, str) else given)
    if "kind" not in table:
        raise InputError("kind is missing.")
    return table.pop("kind"), table


def _of_kind(classes: Iterable[Any]) -> Reader:
    kinds = {cls.kind: cls for cls in classes}

    def read(given: object) -> Any:
        kind, table = _kind_and_rest(given)
        return _build(kinds[choice("kind", kind, kinds)], table, {"components": _each(read)})

    return read


def _of_constraint(built_in: Iterable[Any]) -> Reader:
    kinds = {cls.kind: cls for cls in built_in}

    def read(given: object) -> Any:
        kind, table = _kind_and_rest(given)
        if plain(str(kind)) in map(plain, kinds):
            return _build(kinds[choice("kind", kind, kinds)], table, {})
        from importlib.metadata import entry_points

        plugins = entry_points(group=ENTRY_POINTS)
        cls = plugins[choice("kind", kind, [*kinds, *plugins.names])].load()
        if not (isinstance(cls, type) and issubclass(cls, Constraint)):
            raise InputError(f"the plug-in for {kind!r} is not a subclass of Constraint.")
        return _build(cls, table, {})

    return read


def _read_group(given: object) -> Any:
    return _build(Group, given, _GROUP_READERS)


_GROUP_READERS: dict[str, Reader] = {
    "prior": _of_kind(PRIORS),
    "signal": lambda given: _build(Signal, given, {}),
    "rates": lambda given: _build(Rates, given, {}),
}


def _default(field: "Field[Any]") -> object:
    return field.default if field.default_factory is MISSING else field.default_factory()


def _fields_of(value: Any, skip: str = "") -> dict[str, Any]:
    """A dataclass's fields, without those that are at their defaults."""
    given = ((f, getattr(value, f.name)) for f in fields(value) if f.init and f.name != skip)
    changed = [(f.name, item) for f, item in given if item is not None and item != _default(f)]
    for name, _ in changed:
        if name in _PYTHON_ONLY:
            raise InputError(f"an instance file is data, and cannot hold a Python {name}.")
    return {name: _within(name, _written, item) for name, item in changed}


def _written(value: Any) -> Any:
    if isinstance(value, ScipyPrior) and not isinstance(value.distribution, str):
        raise InputError("give it by name to save it: ScipyPrior('triang', {'c': 0.2}).")
    if is_dataclass(value):
        table = _fields_of(value)
        if getattr(value, "kind", None) == "":
            raise InputError(f"{type(value).__name__} needs a `kind` to go in an instance file.")
        return {"kind": value.kind, **table} if hasattr(value, "kind") else table
    if isinstance(value, Mapping):
        return {str(key): _written(item) for key, item in value.items()}
    if is_list(value):
        return [_written(item) for item in value]
    if not isinstance(value, str | int | float):
        raise InputError(f"an instance file cannot hold {reprlib.repr(value)}.")
    return value
