"""Where each real person stands in a problem's states, from their records up to a step."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..models.arrays import Flags, Floats, Ints
from ..models.errors import InputError, unknown
from ..models.over_time.problem import OverTimeAllocation
from ..models.spelling import label_key
from ..models.table import Table
from .panel import Panel


@dataclass(frozen=True, eq=False)
class Location:
    """Each person's place at a step. Every array goes by the panel's people.

    Attributes:
        step: The step at which each person was located.
        state: Their state in `problem.lattice`, or -1 before they enter or after their course.
        active: Whether they have a row at that step of a course that is still running.
        completed: Whether their course ended before that step, and they stayed to its end.
        score: What orders people within a state, highest first. With a fitted score it is the
            chance of failing by the horizon, and otherwise 0.
        reasons: A function from some people to why each is in their state, in plain words.
    """

    step: Ints
    state: Ints
    active: Flags
    completed: Flags
    score: Floats
    reasons: Callable[[Ints], list[str]]

    def order(self, seed: int) -> Ints:
        """Everyone by falling score, with ties settled by lottery.

        Tickets go in order of id to those who have a state, so neither the order of the rows nor
        anyone who enters later changes the draw.
        """
        tickets, placed = np.ones(len(self.state)), self.state >= 0
        tickets[placed] = np.random.default_rng([seed, int(self.step.max())]).random(placed.sum())
        return np.lexsort((tickets, -self.score))


def panel_for(problem: OverTimeAllocation, records: Any, **columns: str | None) -> Panel:
    """Read records as a problem expects them.

    Args:
        problem: Its `columns`, which `fit` stores, name the columns that are not named here. If
            it has groups, a column named "group" holds them by default.
        records: A table or frame, or a `Panel`, which is returned as it is.
        **columns: Those of `Panel.of`. None stands for the default.
    """
    if isinstance(records, Panel):
        return records
    table = Table.of(records)
    usual = {"group": "group"} if problem.groups else {}
    names = {role: name for role, name in usual.items() if name in table}
    for role, name in columns.items():
        if name is not None and (name != role or role not in names):
            names[role] = name
    return Panel.of(table, **names)


def group_numbers(problem: OverTimeAllocation, panel: Panel) -> Ints:
    """By person, their place among the problem's groups."""
    names = [group.name for group in problem.groups]
    if not names or (len(names) == 1 and not panel.grouped):
        return np.zeros_like(panel.group)
    if not panel.grouped:
        raise InputError(f"the model has the groups {names}. Name their column, as the group.")
    places = {label_key(name): place for place, name in enumerate(names)}
    for label in panel.groups:
        if label_key(label) not in places:
            raise unknown("group", label, names)
    return np.array([places[label_key(label)] for label in panel.groups])[panel.group]


def locate(problem: OverTimeAllocation, panel: Panel, step: int | Ints) -> Location:
    """Find each person's state at a step, from their rows up to that step and no later.

    Args:
        problem: The problem whose states are meant.
        panel: The records.
        step: One step, or one for each person.
    """
    panel.require_signals()
    steps = np.broadcast_to(step, len(panel.ids))
    rows, groups = panel.rows_at(steps), group_numbers(problem, panel)
    placed = (rows >= 0) & (steps <= problem.horizon)
    state = np.full(len(rows), -1)
    at, now = rows[placed], steps[placed]
    count = panel.likely_count(at, now)
    state[placed] = problem.grid.index(now, count, panel.latest[at], groups[placed])

    def reasons(people: Ints) -> list[str]:
        counts, seen = panel.count[rows[people]], panel.signals_seen[rows[people]]
        return [f"warned at {k} of {n} steps" for k, n in zip(counts, seen, strict=True)]

    active = placed & (panel.step[rows] == steps)
    return Location(steps, state, active, np.zeros_like(active), np.zeros(len(rows)), reasons)
