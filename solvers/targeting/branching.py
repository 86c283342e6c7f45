"""Branch and bound over a model's integer variables, which no free conic solver takes."""

from dataclasses import replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from ...models.arrays import Floats
from ..interface import Settings
from .backend import Run, run

_WHOLE = 1e-6
_GAP = 1e-7


class _Node(NamedTuple):
    bound: float
    lower: Floats
    upper: Floats


def search(
    objective: Any, constraints: list[Any], integers: Any, settings: Settings, deadline: float
) -> Run:
    """Dive for some whole values, then go best bound first. The best are left in the model."""

    def solve(lower: Floats, upper: Floats, until: float = deadline) -> Run:
        model = cp.Problem(objective, constraints + _box(integers, lower, upper))
        return run(model, settings, until)

    unbounded = np.full(integers.size, np.inf)
    nodes = [_Node(-np.inf, -unbounded, unbounded)]
    best, chosen, closed = np.inf, None, np.inf  # `closed` is the least bound of any closed node
    stopped: Run | None = None
    while nodes and not stopped:
        if chosen is not None:
            nodes.sort(key=lambda node: -node.bound)
            if nodes[-1].bound >= best * (1 - _GAP):
                break
        node = nodes.pop()
        relaxed = solve(node.lower, node.upper)
        if relaxed.outcome == "infeasible":
            continue
        node = node._replace(bound=max(relaxed.bound, node.bound))
        if relaxed.outcome != "finished":
            closed, stopped = min(closed, node.bound), relaxed
            continue
        values = np.clip(integers.value, node.lower, node.upper)
        off = np.abs(values - (whole := values.round()))
        # Solving again with them fixed stops the tolerance leaking through a big coefficient.
        promising = off.max() <= _WHOLE or chosen is None
        if promising and solve(whole, whole).outcome == "finished" and objective.value < best:
            best, chosen = objective.value, whole
        if node.bound >= best * (1 - _GAP) or not off.any():
            closed = min(closed, node.bound)
        else:
            nodes += _children(node, values, int(off.argmax()))

    bound = min([closed, *(node.bound for node in nodes)])
    if chosen is None:
        ended = stopped or Run("infeasible" if bound == np.inf else "failed")
        return replace(ended, solved=False, bound=bound)
    final = solve(chosen, chosen, np.inf)
    return replace(final, bound=bound, outcome=stopped.outcome if stopped else final.outcome)


def _children(node: _Node, values: Floats, place: int) -> list[_Node]:
    """The two halves, with the one that rounds up last: a dive that opens things stays feasible."""
    branched = np.arange(len(values)) == place
    return [
        node._replace(upper=np.where(branched, np.floor(values), node.upper)),
        node._replace(lower=np.where(branched, np.ceil(values), node.lower)),
    ]


def _box(integers: Any, lower: Floats, upper: Floats) -> list[Any]:
    fixed = lower == upper
    below, above = np.isfinite(lower) & ~fixed, np.isfinite(upper) & ~fixed
    made = [integers[fixed] == lower[fixed]] if fixed.any() else []
    made += [integers[below] >= lower[below]] if below.any() else []
    return made + ([integers[above] <= upper[above]] if above.any() else [])
