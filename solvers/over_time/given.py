"""A researcher's own schedule or thresholds, as a policy."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...models import fields
from ...models.arrays import Floats
from ...models.errors import InputError
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation


def from_spend(problem: OverTimeAllocation, spend: ArrayLike) -> Floats:
    """Spend this much at each step, highest counts first, as far as there are people to treat."""
    return problem.lattice.by_rank(_by_step_and_group("spend", spend, problem) / problem.costs)


def unspent(plan: Plan, spend: ArrayLike) -> str:
    """Words for any part of a schedule that found nobody left to treat."""
    asked = _by_step_and_group("spend", spend, plan.problem).sum(axis=1)
    short = np.flatnonzero(plan.spend < asked * (1 - 1e-9))
    if not len(short):
        return ""
    return (
        f"{(asked - plan.spend).sum():.7g} of the schedule is left out, since too few people"
        f" remain to be treated, first at step {short[0] + 1}."
    )


def from_thresholds(
    problem: OverTimeAllocation, thresholds: ArrayLike, split_step: int | None, rho: float | None
) -> Floats:
    """Treat counts from q(t) up, but leave a fraction ρ of those at q(t̂) untreated."""
    grid = problem.grid
    threshold = _by_step_and_group("thresholds", thresholds, problem).ravel()[grid.cell]
    policy = (grid.count >= threshold).astype(float)
    if (split_step is None) != (rho is None):
        raise InputError("split_step and rho go together: give both or neither.")
    if split_step is not None:
        step = fields.whole("split_step", split_step, least=1, most=problem.horizon)
        policy[(grid.step == step) & (grid.count == threshold)] = 1 - fields.share("rho", rho)
    return policy


def _by_step_and_group(field: str, given: Any, problem: OverTimeAllocation) -> Floats:
    steps, groups = problem.costs.shape
    if isinstance(given, Mapping):  # by group name, as a plan gives its thresholds
        names = [group.name for group in problem.population]
        if set(given) != set(names):
            raise InputError(f"{field} must have a list for each of the groups {names}.")
        given = list(zip_longest(*(fields.items(field, given[name]) for name in names)))
    rows = [fields.one_or_more(field, row, least=0) for row in fields.items(field, given)]
    if len(rows) != steps or any(np.size(row) != groups for row in rows):
        each = "a number" if groups == 1 else f"a list of {groups} numbers, one for each group,"
        raise InputError(f"{field} must hold {each} for each of {steps} steps.")
    return np.reshape(rows, (steps, groups))
