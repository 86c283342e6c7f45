"""A researcher's own schedule or thresholds, as a policy."""

import numpy as np
from numpy.typing import ArrayLike

from ...models import fields
from ...models.arrays import Floats
from ...models.errors import InputError
from ...models.over_time.problem import OverTimeAllocation


def from_spend(problem: OverTimeAllocation, spend: ArrayLike) -> Floats:
    """Spend this much at each step, highest counts first, as far as there are people to treat."""
    return problem.lattice.by_rank(_by_step_and_group("spend", spend, problem) / problem.costs)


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


def _by_step_and_group(field: str, given: ArrayLike, problem: OverTimeAllocation) -> Floats:
    steps, groups = problem.costs.shape
    rows = [fields.one_or_more(field, row, least=0) for row in fields.items(field, given)]
    if len(rows) != steps or any(np.size(row) != groups for row in rows):
        each = "a number" if groups == 1 else f"a list of {groups} numbers, one for each group,"
        raise InputError(f"{field} must hold {each} for each of {steps} steps.")
    return np.reshape(rows, (steps, groups))
