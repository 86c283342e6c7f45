"""The small quadratic program inside each Newton step on the prices."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ....base.arrays import Floats
from ...interface import Settings

_RIDGE = 1e-14  # relative; gives a redundant or contradictory row a direction to move in
_NEGLIGIBLE = 1e-14


def best_step(
    gradient: Floats,
    rows: Floats,
    sparse_rows: csr_array | None,
    curvature: Floats,
    lower: Floats,
    upper: Floats,
    settings: Settings,
) -> Floats:
    """Maximise gradient·d − ½ dᵀ(rows · curvature · rowsᵀ)d over lower ≤ d ≤ upper.

    An active-set method that starts from d = 0 and frees one variable at a time. Rows that depend
    on the free ones never enter, so the systems stay small however many pairs a parity rule has.
    `sparse_rows` is a copy of `rows` for the products with all of them, if they are many.
    """
    all_rows: Any = rows if sparse_rows is None else sparse_rows
    ridge, transposed = all_rows**2 @ curvature.diagonal(), all_rows.T
    ridge = _RIDGE * np.where(ridge > 0, ridge, curvature.max() or 1.0)
    step, free = np.zeros(len(gradient)), (lower < 0) & (upper > 0)

    def slope() -> Floats:
        return np.asarray(gradient - all_rows @ (curvature @ (transposed @ step)) - ridge * step)

    for _ in range(20 + 10 * len(curvature)):
        if settings.out_of_time:
            break
        if len(places := free.nonzero()[0]):
            system = rows[places] @ curvature @ rows[places].T + np.diag(ridge[places])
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
