"""Program (1) as written, through CVXPY. It takes any convex constraint, and integer variables."""

from __future__ import annotations

from dataclasses import replace
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from ...models.arrays import Floats
from ...models.errors import Refusal, require
from ...models.result import Status
from ...models.targeting.problem import LearningTargeting
from ..interface import Answer, Settings
from .recheck import recheck

if TYPE_CHECKING:
    from .convex_model import ConvexModel

MOST_INTEGERS = 100  # without a time limit
_RETRIES = 2


def solve_cvxpy(problem: LearningTargeting, settings: Settings) -> Answer:
    """Solve with a conic solver; and again, more tightly, around an answer that is not accurate."""
    from .backend import tuned
    from .convex_model import ConvexModel

    _refuse_an_endless_search(problem, settings)
    deadline = perf_counter() + (settings.time_limit or np.inf)
    near, building = None, 0.0
    for retries_left in range(_RETRIES, -1, -1):
        started = perf_counter()
        model = ConvexModel(problem, near=near)
        objective = model.objective() / model.unit
        building += perf_counter() - started
        answer = _minimise(objective, model, tuned(settings, tight=near is not None), deadline)
        building += answer.build_seconds
        if not retries_left or recheck(problem, answer, "cvxpy").status is not Status.INACCURATE:
            break
        near = np.full(model.people.size, 0.1) if answer.decision is None else model.solution()
    return replace(answer, build_seconds=building)


def least_penalty(problem: LearningTargeting) -> Floats | None:
    """Probabilities that break the soft constraints least, whatever their variance."""
    from .backend import tuned
    from .convex_model import ConvexModel

    model = ConvexModel(problem)
    rows = problem.program.rows
    dearest = max((row.penalty or 0.0) * np.max(model.rows[row.name].unit) for row in rows)
    return _minimise(model.penalty / dearest, model, tuned(Settings(), tight=True), np.inf).decision


def to_cvxpy(problem: LearningTargeting) -> Any:
    """The problem as a `cvxpy.Problem` with the same optimal value.

    `var_dict["p"]` holds the probability of each person in the trial, and each constraint's
    `label` is its name. Rows are scaled so that each person's part in them is of order 1.
    """
    require(problem, LearningTargeting, "program (1)", "For the MILP, use to_pyomo.")
    import cvxpy as cp

    from .convex_model import ConvexModel

    model = ConvexModel(problem, merge=False, integers=True)
    return cp.Problem(cp.Minimize(model.objective()), model.constraints)


def _refuse_an_endless_search(problem: LearningTargeting, settings: Settings) -> None:
    integers = {block.name: block.size for block in problem.program.variables if block.integer}
    if settings.time_limit is None and (count := sum(integers.values())) > MOST_INTEGERS:
        raise Refusal(
            f"cvxpy searches at most {MOST_INTEGERS} integer variables to the end, and there are "
            f"{count:,} in {', '.join(map(repr, integers))}. Give a time_limit, or use fewer."
        )


def _minimise(objective: Any, model: ConvexModel, settings: Settings, deadline: float) -> Answer:
    import cvxpy as cp

    from .backend import run
    from .branching import search

    goal = cp.Minimize(objective)
    integers = [own.native for block, own in model.auxiliaries.items() if block.integer]
    if integers:
        ended = search(goal, model.constraints, cp.hstack(integers), settings, deadline)
    else:
        ended = run(cp.Problem(goal, model.constraints), settings, deadline)
    answer = Answer(
        None,
        bound=ended.bound * model.unit if np.isfinite(ended.bound) else None,
        outcome=ended.outcome,
        message=ended.message,
        build_seconds=ended.compile_seconds,
    )
    if not ended.solved:
        return answer
    return replace(
        answer,
        decision=model.decision(),
        prices=model.prices(),
        auxiliaries={
            block.name: own.native.value * own.unit
            for block, own in model.auxiliaries.items()
            if own.native.value is not None
        },
        integers_fixed=bool(integers),
    )
