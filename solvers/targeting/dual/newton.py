"""Projected Newton ascent on the prices of program (2)."""

import numpy as np

from ....base.arrays import Floats
from ...interface import Outcome, Settings
from .box_qp import best_step
from .lagrangian import Lagrangian, Point

EXACT = 1e-12  # rows are met to this much of their size
_CLOSE = 1e-9  # or to this much at the very edge of feasibility, where prices have no limit
_PATIENCE = 3  # this many steps that do not help have met the limit of the arithmetic
_GROWTH = 30.0  # where everyone is at a bound, how much the prices may grow in one step
_MOST_STEPS = 300
_MOST_TRIALS = 60


def ascend(
    dual: Lagrangian, point: Point, settings: Settings, tolerance: float = EXACT
) -> tuple[Point, Outcome]:
    """Raise the dual function from a point until every row is met, or cannot be."""
    best, least_error, highest, idle = point, np.inf, -np.inf, 0
    for _ in range(_MOST_STEPS):
        error = _error(dual, point)
        if error <= tolerance:
            return point, "finished"
        diverging = dual.hard_prices(point.prices) @ point.excess > point.variance
        if diverging and dual.proves_infeasible(point):
            return point, "infeasible"
        if settings.out_of_time:
            return point, "time_limit"
        rising = point.value > highest + _noise(point) and least_error > _CLOSE
        idle = 0 if rising or error < least_error else idle + 1
        highest = max(highest, point.value)
        if error < least_error:
            best, least_error = point, error
        if idle == _PATIENCE:
            break
        point = _line_search(dual, point, _direction(dual, point, settings), tolerance, settings)
    proven = least_error > _CLOSE and dual.proves_infeasible(point)
    return best, "infeasible" if proven else "finished"


def _noise(point: Point) -> float:
    """The rounding in the dual function's value."""
    return 1e-13 * (point.variance + float(np.abs(point.prices).sum()))


def _error(dual: Lagrangian, point: Point) -> float:
    """The worst row's residual, or a thousandth of the relative gap where prices are that steep."""
    residual = dual.residual(point)
    return float(max(residual.max(), 1e-3 * (residual @ np.abs(point.prices)) / point.variance))


def _direction(dual: Lagrangian, point: Point, settings: Settings) -> Floats:
    # People at a bound add no curvature. The damping stands in for it, and fades with the residual.
    size = dual.people.outcome_variance + np.abs(point.prices @ dual.matrix * dual.scales).max()
    damping = min(dual.residual(point).max(), 1.0) / (_GROWTH * size) * dual.scales**2
    curvature = dual.curvature(point) + np.diag(damping)
    down, up = dual.least - point.prices, dual.most - point.prices
    return best_step(point.excess, dual.matrix, dual.sparse_matrix, curvature, down, up, settings)


def _line_search(
    dual: Lagrangian, start: Point, direction: Floats, tolerance: float, settings: Settings
) -> Point:
    """The whole step if it serves, or else a point near the top of the dual function along it."""
    rise = float(start.excess @ direction)
    low, high, length, best, trial = 0.0, 1.0, 1.0, start, start
    for _ in range(_MOST_TRIALS):
        trial = dual.at(_moved(dual, start.prices, length * direction), trial.p)
        slope = float(trial.excess @ direction)
        level = abs(slope) <= 0.7 * rise and trial.value >= start.value - _noise(start)
        if level or (slope > 0 and length == 1) or _error(dual, trial) <= tolerance:
            return trial
        if settings.out_of_time:
            break
        if slope > 0:
            low, best = length, trial
        else:
            high = length
        length = (low + high) / 2 if low else high / 4
    return best


def _moved(dual: Lagrangian, prices: Floats, step: Floats) -> Floats:
    """A step that reaches a bound lands on it exactly, whatever the rounding."""
    moved = np.where(step >= dual.most - prices, dual.most, prices + step)
    return np.where(step <= dual.least - prices, dual.least, moved)
