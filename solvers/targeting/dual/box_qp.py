"""The small quadratic program inside each Newton step on the prices."""

import numpy as np

from ....base.arrays import Floats
from ...interface import Settings

_RIDGE = 1e-14  # relative; gives a redundant or contradictory row a direction to move in
_NEGLIGIBLE = 1e-14


def best_step(
    gradient: Floats,
    rows: Floats,
    curvature: Floats,
    lower: Floats,
    upper: Floats,
    settings: Settings,
) -> Floats:
    """Maximise gradient·d − ½ dᵀ(rows · curvature · rowsᵀ)d over lower ≤ d ≤ upper.

    An active-set method that starts from d = 0 and frees one variable at a time. Rows that depend
    on the free ones never enter, so the systems stay small however many pairs a parity rule has.
    """
    weighted = rows @ curvature
    ridge = (weighted * rows).sum(axis=1)
    ridge = _RIDGE * np.where(ridge > 0, ridge, curvature.max() or 1.0)
    step, free = np.zeros(len(gradient)), (lower < 0) & (upper > 0)

    def slope() -> Floats:
        return gradient - weighted @ (step @ rows) - ridge * step

    for _ in range(20 + 10 * len(curvature)):
        if settings.out_of_time:
            break
        if len(places := free.nonzero()[0]):
            system = weighted[places] @ rows[places].T + np.diag(ridge[places])
            move = np.linalg.solve(system, slope()[places])
            bounds = np.where(move > 0, upper[places], lower[places])
            room = bounds - step[places]
            if (blocked := np.abs(move) > np.abs(room)).any():
                reach = np.divide(room, move, out=np.ones(len(move)), where=blocked)
                first = reach.argmin()
                step[places] += reach[first] * move
                step[places[first]], free[places[first]] = bounds[first], False
                continue
            step[places] += move
        slopes = slope()
        gains = np.abs(slopes) * (~free & np.where(slopes > 0, step < upper, step > lower))
        if gains.max() <= _NEGLIGIBLE:
            break
        free[gains.argmax()] = True
    return step
