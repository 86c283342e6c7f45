"""Calling a user's function of p on a whole array, whether or not it was written for one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...base.arrays import Floats
from ...base.errors import InputError

PROBE = np.unique(np.r_[np.linspace(0, 1, 1001), np.geomspace(1e-9, 1e-3, 50)])


def over_risks(field: str, function: Callable[[Any], Any], p: Floats) -> Floats:
    """The function's finite value at each risk."""
    try:
        values = function(p)
    except (TypeError, ValueError):  # written with `math` or `if`, for one number at a time
        values = [function(float(risk)) for risk in p]
    values = np.broadcast_to(np.asarray(values, dtype=float), p.shape)
    if not np.isfinite(values).all():
        raise InputError(f"{field} is not finite at p = {p[~np.isfinite(values)][0]:g}.")
    return np.asarray(values)
