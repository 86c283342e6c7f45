"""Program (1) as written, through CVXPY. It takes any convex constraint, and integer variables."""

from time import perf_counter
from typing import Any

import numpy as np

from ...models.targeting.problem import LearningTargeting
from ..interface import Answer, Settings


def solve_cvxpy(
    problem: LearningTargeting, settings: Settings, *, variance_counts: bool = True
) -> Answer:
    """Solve with a conic solver. Without `variance_counts`, only the penalties are minimised."""
    import cvxpy as cp

    from .backend import run
    from .branching import search
    from .convex_model import ConvexModel

    started = perf_counter()
    deadline = started + (settings.time_limit or np.inf)
    model = ConvexModel(problem, variance_counts=variance_counts)
    objective = cp.Minimize(model.objective / model.unit)
    integers = [own.native for block, own in model.auxiliaries.items() if block.integer]
    built = perf_counter()
    if integers:
        ended = search(objective, model.constraints, cp.hstack(integers), settings, deadline)
    else:
        ended = run(cp.Problem(objective, model.constraints), settings, deadline)
    seconds = built - started + ended.compile_seconds
    if not ended.solved:
        return Answer(None, outcome=ended.outcome, message=ended.message, build_seconds=seconds)
    return Answer(
        model.decision(),
        prices=model.prices(),
        auxiliaries={
            block.name: own.native.value * own.unit
            for block, own in model.auxiliaries.items()
            if own.native.value is not None
        },
        bound=ended.bound * model.unit if np.isfinite(ended.bound) else None,
        outcome=ended.outcome,
        integers_fixed=bool(integers),
        build_seconds=seconds,
    )


def to_cvxpy(problem: LearningTargeting) -> Any:
    """The problem as a `cvxpy.Problem` with the same optimal value.

    `var_dict["p"]` holds the probability of each person in the trial, and each constraint's
    `label` is its name. Rows are scaled to a total over people.
    """
    import cvxpy as cp

    from .convex_model import ConvexModel

    model = ConvexModel(problem, merge=False, integers=True)
    return cp.Problem(cp.Minimize(model.objective), model.constraints)
