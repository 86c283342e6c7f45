"""A copy of a problem with some fields changed, each named by a path such as `prior.alpha`."""

import dataclasses
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ..base import fields
from ..base.errors import InputError, unknown
from ..models.language.constraint import Constraint
from ..models.over_time.chain import Chain
from ..models.over_time.group import Group
from ..models.over_time.problem import OverTimeAllocation
from ..models.over_time.scenario import Scenario
from ..models.over_time.treatment import Treatment
from ..models.targeting.problem import LearningTargeting
from ..models.trial.problem import OverTimeTrial
from .documents import Instance, field_readers

AnyProblem = TypeVar("AnyProblem", OverTimeAllocation, LearningTargeting, OverTimeTrial)
Route = tuple[Any, ...]  # the field names, keys and places that lead to a value

# The items of these lists may also be named with no prefix. Where names clash, the first wins.
_LISTS = ("constraints", "groups", "treatments", "scenarios")
_SEQUENCES = (tuple, list, np.ndarray)


def variant(problem: AnyProblem, changes: Mapping[str, Any]) -> AnyProblem:
    """Copy a problem with some fields changed, all at once.

    Args:
        problem: The problem to copy.
        changes: New values, by path. A path joins names with dots: `budget`, `prior.alpha`,
            `step-cap.limit`, `north.size`. A constraint, group, treatment or scenario goes by its
            name, as does a chain's state, and an item of any other list by its place from 1. Where
            a name is also a field's, give it in full, as in `groups.size.cost`. A whole object
            may be spelt as in an instance file.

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
    return _changed(problem, dict(zip(routes, values, strict=True)))


def _parts(value: Any, states: Sequence[str] = ()) -> dict[str, Any]:
    """Return the names by which a path can go on from here, each with its field, key or place.

    Within a chain, `states` name the places of a list of numbers.
    """
    if isinstance(value, Mapping):
        return {str(key): key for key in value}
    if isinstance(value, np.ndarray) and value.shape == (len(states),):
        return {name: at for at, name in enumerate(states)}
    if isinstance(value, _SEQUENCES):
        return {_item_name(item, at): at for at, item in enumerate(value)}
    if dataclasses.is_dataclass(value):
        return {f.name: f.name for f in dataclasses.fields(value) if f.init and f.name[0] != "_"}
    return {}


def _item_name(item: object, at: int) -> str:
    if isinstance(item, Constraint):
        return item.title
    return item.name if isinstance(item, Group | Treatment | Scenario) else str(at + 1)


def _inside(value: Any, key: Any) -> Any:
    return value[key] if isinstance(value, (Mapping, *_SEQUENCES)) else getattr(value, key)


def _route(problem: Any, path: str) -> Route:
    start: dict[str, Route] = {name: (name,) for name in _parts(problem) if name != "progress"}
    for field in _LISTS:
        items = _parts(getattr(problem, field, ()))
        start = {name: (field, at) for name, at in items.items()} | start
    route: Route = ()
    states: Sequence[str] = ()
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
        states = value.states if isinstance(value, Chain) else states
        onward = {name: (key,) for name, key in _parts(value, states).items()}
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
    """Copy a value with the changes, whose routes start from it."""
    inner = {}
    for key in dict.fromkeys(route[0] for route in changes):
        if (key,) in changes:
            inner[key] = _as_field(value, key, changes[key,])
        else:
            deeper = {route[1:]: new for route, new in changes.items() if route[0] == key}
            inner[key] = _changed(_inside(value, key), deeper)
    if isinstance(value, Mapping):
        return {**value, **inner}
    if isinstance(value, _SEQUENCES):
        return [inner.get(at, item) for at, item in enumerate(value)]
    if isinstance(value, Constraint) and set(inner) == {"penalty"} and inner["penalty"] is not None:
        return value.soft(inner["penalty"])  # which works on a class with its own __init__ too
    if isinstance(value, OverTimeAllocation | OverTimeTrial):
        return value.with_changes(**inner)  # which keeps the states, if it can
    return dataclasses.replace(value, **inner)


def _as_field(owner: Any, name: Any, value: Any) -> Any:
    """Build a prior, a chain or the like, where it is spelt as in an instance file."""
    first = value[0] if isinstance(value, list) and value else value
    is_owner = isinstance(owner, Instance | Group | Scenario)
    if not (is_owner and isinstance(first, Mapping | str)):
        return value
    problem = LearningTargeting if isinstance(owner, LearningTargeting) else OverTimeAllocation
    reader = field_readers(problem).get(name)
    try:
        return reader(value) if reader else value
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
