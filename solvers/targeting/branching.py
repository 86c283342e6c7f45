"""Branch and bound over a model's integer variables, which no free conic solver takes."""

from dataclasses import replace
from heapq import heappop, heappush
from itertools import count
from typing import Any

import cvxpy as cp
import numpy as np

from ...models.arrays import Floats
from ..interface import Settings
from .backend import Run, run

_WHOLE = 1e-6
_GAP = 1e-7


def search(
    objective: Any, constraints: list[Any], integers: Any, settings: Settings, deadline: float
) -> Run:
    """Find the best whole values, best bound first. The model is left solved with them fixed."""

    def solve(lower: Floats, upper: Floats, until: float = deadline) -> Run:
        return run(
            cp.Problem(objective, constraints + _box(integers, lower, upper)), settings, until
        )

    order, unbounded = count(), np.full(integers.size, np.inf)
    nodes = [(-np.inf, next(order), -unbounded, unbounded)]
    best, chosen, floor = np.inf, None, np.inf  # `floor` is the least bound of any closed node
    stopped: Run | None = None
    while nodes and not stopped and nodes[0][0] < best * (1 - _GAP):
        inherited, _, lower, upper = heappop(nodes)
        relaxed = solve(lower, upper)
        bound = max(relaxed.bound, inherited)
        if relaxed.outcome == "infeasible":
            continue
        if relaxed.outcome != "finished":
            floor, stopped = min(floor, bound), relaxed
            continue
        values = np.clip(integers.value, lower, upper)
        off = np.abs(values - (whole := values.round()))
        # Solving again with them fixed stops the tolerance leaking through a big coefficient.
        promising = off.max() <= _WHOLE or chosen is None
        if promising and solve(whole, whole).solved and objective.value < best:
            best, chosen = objective.value, whole
        if bound >= best * (1 - _GAP) or not off.any():
            floor = min(floor, bound)
            continue
        branched = np.arange(len(off)) == off.argmax()
        heappush(nodes, (bound, next(order), lower, np.where(branched, np.floor(values), upper)))
        heappush(nodes, (bound, next(order), np.where(branched, np.ceil(values), lower), upper))

    floor = min([floor, *(node[0] for node in nodes)])
    if chosen is None:
        return replace(stopped, solved=False) if stopped else Run("infeasible")
    final = solve(chosen, chosen, np.inf)
    return replace(final, bound=floor, outcome=stopped.outcome if stopped else final.outcome)


def _box(integers: Any, lower: Floats, upper: Floats) -> list[Any]:
    fixed = lower == upper
    below, above = np.isfinite(lower) & ~fixed, np.isfinite(upper) & ~fixed
    made = [integers[fixed] == lower[fixed]] if fixed.any() else []
    made += [integers[below] >= lower[below]] if below.any() else []
    return made + ([integers[above] <= upper[above]] if above.any() else [])
