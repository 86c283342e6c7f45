"""Nearly the best prices, by a quasi-Newton descent on the Lagrangian bound.

A step costs two passes and no master program. The bound has a kink wherever a state changes its
treatment, so the descent never ends at the optimum. But where people spread over many states the
kinks are slight, and it comes so near that an exact method has little left to do.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ....base.arrays import Floats
from .master import Master
from .subproblem import Policies

# Past these, a further pass saves the simplex method less than it costs.
_STATES_FOR_A_PASS, _MOST_PASSES = 80, 300
_LEAST_FALL = 1e-7  # of the scaled bound in one step
_MEMORY = 20  # steps, from which L-BFGS estimates the curvature


def descend(
    master: Master, best_at: Callable[[Floats], Policies], norms: Floats, states: int
) -> Floats:
    """Prices on the master's rows, whose lengths are `norms`, in a problem of so many `states`."""
    from scipy.optimize import Bounds, minimize

    def bound_and_slope(weighted: Floats) -> tuple[float, Floats]:
        prices = weighted / norms
        bound, excess = master.smoothed_bound(best_at(prices), prices)
        return bound, -excess / norms

    passes = min(states // _STATES_FOR_A_PASS, _MOST_PASSES)
    options: Any = {"maxfun": passes, "ftol": _LEAST_FALL, "gtol": 0.0, "maxcor": _MEMORY}
    found = minimize(
        bound_and_slope,
        np.zeros(len(norms)),
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(np.where(master.is_equality, -np.inf, 0.0)),
        options=options,
    )
    return np.asarray(found.x / norms)
