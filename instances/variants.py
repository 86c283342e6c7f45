"""A copy of a problem with some fields changed, each named by a path such as `prior.alpha`."""

import dataclasses
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from ..models import fields
from ..models.constraint import Constraint
from ..models.errors import InputError, unknown
from ..models.over_time.group import Group
from ..models.over_time.problem import OverTimeAllocation
from ..models.targeting.problem import LearningTargeting
from .documents import from_document, to_document

AnyProblem = TypeVar("AnyProblem", OverTimeAllocation, LearningTargeting)
Route = tuple[Any, ...]  # the field names, keys and places that lead to a value

_LISTS = ("constraints", "groups")  # whose items may also be named with no prefix
_OBJECTS = ("prior", "signal", "rates", "variance", *_LISTS)


def variant(problem: AnyProblem, changes: Mapping[str, Any]) -> AnyProblem:
    """Copy a problem with some fields changed, all at once.

    Args:
        problem: The problem to copy.
        changes: New values, by path. A path joins names with dots: `budget`, `prior.alpha`,
            `step-cap.limit`, `north.size`. A constraint, group, treatment or scenario goes by its
            name, and an item of any other list by its place from 1. A whole object may be spelt
            as in an instance file.

    Raises:
        InputError: If a path leads nowhere, two paths overlap, or the new problem is not valid.

    Example:
        >>> from forestall.instances import load
        >>> variant(load("dropout"), {"horizon": 5, "prior.alpha": 0.1}).prior.alpha
        0.1
    """
    routes = routes_of(problem, list(changes))
    changed: AnyProblem = changed_along(problem, routes, list(changes.values()))
    return changed


def routes_of(problem: object, paths: Sequence[str]) -> list[Route]:
    """Look up paths. Two that lead to the same value, or one into another, are refused."""
    routes = [_route(problem, fields.text("a field's name", path)) for path in paths]
    for at, route in enumerate(routes):
        for before, other in enumerate(routes[:at]):
            if route[: len(other)] == other[: len(route)]:
                raise InputError(f"{paths[before]} and {paths[at]} overlap. Keep one of them.")
    return routes


def changed_along(problem: Any, routes: Sequence[Route], values: Sequence[Any]) -> Any:
    """Make a `variant` from paths that were looked up before."""
    changes = {
        route: _as_field(problem, route[0], value) if len(route) == 1 else value
        for route, value in zip(routes, values, strict=True)
    }
    return _changed(problem, changes)


def _parts(value: Any) -> dict[str, Any]:
    """Return the names by which a path can go on from here, each with its field, key or place."""
    if isinstance(value, Mapping):
        return {str(key): key for key in value}
    if isinstance(value, tuple | list):
        return {_item_name(item, at): at for at, item in enumerate(value)}
    if dataclasses.is_dataclass(value):
        return {f.name: f.name for f in dataclasses.fields(value) if f.init and f.name[0] != "_"}
    return {}


def _item_name(item: object, at: int) -> str:
    if isinstance(item, Constraint):
        return item.title
    return item.name if isinstance(item, Group) else str(at + 1)


def _inside(value: Any, key: Any) -> Any:
    return value[key] if isinstance(value, Mapping | tuple | list) else getattr(value, key)


def _route(problem: Any, path: str) -> Route:
    start: dict[str, Route] = {name: (name,) for name in _parts(problem) if name != "progress"}
    for field in _LISTS:
        items = _parts(getattr(problem, field, ()))
        start = {name: (field, at) for name, at in items.items()} | start
    route: Route = ()
    value, rest, onward = problem, path.split("."), start
    while rest:
        if not onward:
            raise InputError(
                f"{path} leads nowhere: {path.rsplit('.', len(rest))[0]} is "
                f"{'not set' if value is None else reprlib.repr(value)} in this instance."
            )
        name, rest = _next_name(rest, list(onward))
        for key in onward[name]:
            route, value = (*route, key), _inside(value, key)
        onward = {name: (key,) for name, key in _parts(value).items()}
    return route


def _next_name(words: list[str], names: list[str]) -> tuple[str, list[str]]:
    """Split off the longest name that the words start with, since a name may hold a dot."""
    for count in range(len(words), 0, -1):
        typed = ".".join(words[:count])
        matches = [name for name in names if fields.plain(name) == fields.plain(typed)]
        if matches:
            return typed if typed in matches else matches[0], words[count:]
    raise unknown("field", words[0], names)


def _changed(value: Any, changes: Mapping[Route, Any]) -> Any:
    if () in changes:
        return changes[()]
    inner = {
        key: _changed(_inside(value, key), {r[1:]: v for r, v in changes.items() if r[0] == key})
        for key in dict.fromkeys(route[0] for route in changes)
    }
    if isinstance(value, Mapping):
        return {**value, **inner}
    if isinstance(value, tuple | list):
        return [inner.get(at, item) for at, item in enumerate(value)]
    if isinstance(value, Constraint) and set(inner) == {"penalty"} and inner["penalty"] is not None:
        return value.soft(inner["penalty"])  # which works on a class with its own __init__ too
    return dataclasses.replace(value, **inner)


def _as_field(problem: Any, name: str, value: Any) -> Any:
    """A whole prior, utility or list of constraints may be spelt as in an instance file."""
    first = value[0] if isinstance(value, list) and value else value
    holds_object = name in _OBJECTS or (name == "utility" and hasattr(problem, "horizon"))
    if not holds_object or not isinstance(first, Mapping | str):
        return value
    data = "data" if isinstance(problem, LearningTargeting) else None
    document = to_document(dataclasses.replace(problem, constraints=()), data)
    return getattr(from_document({**document, name: value}, lambda _: problem.data), name)
