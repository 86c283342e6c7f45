"""From fitted populations to a problem for the next cohort: its groups, sizes and horizons."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...base import fields
from ...base.arrays import Ints
from ...base.errors import InputError, unknown
from ...models.over_time.group import Group
from ...models.over_time.problem import COLUMN_ROLES, MOST_STEPS, OverTimeAllocation
from ..panel import Panel

Horizon = int | Mapping[str, int] | None
Size = float | Mapping[str, float] | None


def pose(
    panel: Panel,
    populations: Sequence[dict[str, Any]],
    horizons: Sequence[int],
    size: Size,
    **others: Any,
) -> OverTimeAllocation:
    """The problem for people who enter as they did in the records.

    Args:
        panel: The records.
        populations: By group, the fields of a `Group` that describe its people.
        horizons: By group, its horizon.
        size: As in `Fit.problem`.
        **others: The budget, and any other fields of the problem.
    """
    sizes = _sizes(panel, size)
    people = {
        at: populations[at] | _entrants(panel, at, own, horizons[at]) for at, own in sizes.items()
    }
    longest = max(horizons[at] for at in sizes)
    groups = [
        Group(panel.groups[at], horizon=horizons[at] if horizons[at] < longest else None, **own)
        for at, own in people.items()
    ]
    names = {role: panel.names.get(role, role) for role in COLUMN_ROLES}
    usual: dict[str, Any] = {
        **({"groups": groups} if panel.grouped else people[0]),
        "prior_step": 1,
        "ranked": "prior" in populations[0],
        "columns": {role: name for role, name in names.items() if name != role},
    }
    return OverTimeAllocation(horizon=longest, **usual | others)


def group_horizons(groups: Sequence[str], lengths: Ints, horizon: Horizon) -> Ints:
    """By group, its horizon: one past its length, unless `horizon` says otherwise."""
    if horizon is None:
        return lengths + 1
    if not isinstance(horizon, Mapping):
        end = fields.whole("horizon", horizon, least=1, most=MOST_STEPS)
        return np.where(lengths == lengths.max(), end, np.minimum(lengths + 1, end))
    _check_names(horizon, groups)
    ends = (horizon.get(name, length + 1) for name, length in zip(groups, lengths, strict=True))
    return np.array([fields.whole("horizon", end, least=1, most=MOST_STEPS) for end in ends])


def _sizes(panel: Panel, size: Size) -> dict[int, float]:
    """By number, the people of each group that is planned for."""
    if not isinstance(size, Mapping):
        total = 1 if size is None else fields.number("size", size, above=0)
        return dict(enumerate((total * np.bincount(panel.group) / len(panel.ids)).tolist()))
    _check_names(size, panel.groups)
    if not size:
        raise InputError("size names no group. Give a number, or each group's people.")
    named = ((at, name) for at, name in enumerate(panel.groups) if name in size)
    return {at: fields.number("size", size[name], above=0) for at, name in named}


def _entrants(panel: Panel, group: int, size: float, horizon: int) -> dict[str, Any]:
    """A group's size or, if some entered late in the records, its arrivals at each step."""
    entry = panel.entry[(panel.group == group) & (panel.entry < horizon)]
    if not (entry > 1).any():
        return {"size": size}
    return {"arrivals": (size * np.bincount(entry - 1, minlength=horizon) / len(entry)).tolist()}


def _check_names(given: Mapping[str, object], groups: Sequence[str]) -> None:
    for name in given:
        if name not in groups:
            raise unknown("group", name, groups)
