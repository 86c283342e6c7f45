"""From the problem as written to the one that is re-planned."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...base.arrays import Floats, Ints
from ...base.errors import InputError, Refusal
from ...models.over_time.constraints import WholeTreatments
from ...models.over_time.group import Group
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.view import OverTimeView
from ...solvers import Settings
from ...solvers.parts import solve_with
from .checks import check_constraints, in_shares
from .last_step import rules_up_to_last_step


def expected_entrants(problem: OverTimeAllocation) -> Floats:
    """Those whom the problem expects to enter, as a table of steps by groups."""
    return np.array([group.entrants(problem.horizon) for group in problem.all_groups]).T


def for_cohort(problem: OverTimeAllocation, entered: Ints, scale: float) -> OverTimeAllocation:
    """The problem with `entered[step − 1, group]` people, in units of `scale`, as its entrants."""
    entrants = expected_entrants(problem) * (0.0 if in_shares(problem) else scale)
    entrants[: len(entered)] = entered[: problem.horizon]
    for own, group in zip(entrants.T, problem.all_groups, strict=True):
        own[group.horizon :] = 0
    check_constraints(problem, entrants.sum(axis=0))
    # People are whole here anyway, and the problem's own units may not be people.
    rules = [rule for rule in problem.rules if not isinstance(rule, WholeTreatments)]
    if not problem.groups:
        return replace(problem, constraints=rules, **_entry_fields(entrants[:, 0] / scale))
    groups: list[Group] = [
        replace(group, **_entry_fields(own / scale))
        for group, own in zip(problem.groups, entrants.T, strict=True)
    ]
    return replace(problem, constraints=rules, groups=groups)


def for_records(problem: OverTimeAllocation, entered: Ints, scale: float) -> OverTimeAllocation:
    """As `for_cohort`, for a real cohort, whose floors and ramps end with its last step."""
    problem = for_cohort(problem, entered, scale)
    if not problem.rules:
        return problem
    rules = rules_up_to_last_step(problem.rules, problem, OverTimeView(problem.decision))
    return problem.with_changes(constraints=rules)


def _entry_fields(entrants: Floats) -> dict[str, Any]:
    """`size` and `arrivals`. A group with nobody keeps its states, with next to nobody in them."""
    if entrants[1:].any():
        return {"size": None, "arrivals": entrants.tolist()}
    return {"size": max(float(entrants[0]), 1e-9), "arrivals": None}


def shared_schedule(problem: OverTimeAllocation) -> Floats:
    """The money for each step that serves a problem's scenarios best."""
    plan = solve_with(problem, "auto", Settings())
    if plan.policy is None:
        raise InputError(f"the scenarios have no schedule to follow: {plan.message}")
    return plan.spend


def weightiest_scenario(problem: OverTimeAllocation) -> OverTimeAllocation:
    """The scenario with the most weight, or the first of those, as a problem of its own."""
    if problem.objective not in ("total", "worst-share"):
        raise Refusal(
            "re-planning can follow the schedule of scenarios only with the objective 'total' or"
            " 'worst-share'."
        )
    weightiest = problem.in_scenario(max(problem.scenarios, key=lambda own: own.weight).name)
    try:
        weightiest.program  # noqa: B018 (only to see that the constraints can be written)
    except InputError as error:
        raise Refusal(f"re-planning cannot honour a rule that names scenarios. {error}") from error
    return weightiest
