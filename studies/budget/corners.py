"""The budget curve's corners under the budget alone, found by pricing the budget.

The best plan at a price is a corner, and the price is a tangent there. At the slope of the chord
between two corners, either a new corner rises above the chord or the chord is part of the curve.
"""

import numpy as np

from ...models.arrays import Floats
from ...models.errors import InputError
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.utilities import Prevention
from ...solvers.over_time.order import in_order
from ...solvers.over_time.pricing import Sweeper

_BATCH = 2**15  # states of a step times prices swept together, few enough to stay in cache
_MOST_WORK = 1e11  # states times breakpoints, as far as they can be told beforehand


class NotConcave(Exception):
    """Tangents and chords do not trace this problem's curve. The message says why."""


def find_corners(problem: OverTimeAllocation, up_to: float, tolerance: float) -> Floats:
    """Rows of (budget, utility), as far as `up_to` or beyond.

    Corners that are within the tolerance of a chord, relative to its upper end, are left out.
    """
    from tqdm import tqdm

    _check_work(problem.grid.size, tolerance)
    lattice, past = problem.lattice, problem.program.view.past
    done = np.array([past @ lattice.cost, past @ lattice.gain])
    left = np.array([[0, 0, (lattice.gain / lattice.cost).max()]])
    right = _best_at(problem, np.zeros(1))
    found = [left, right]
    with tqdm(desc="breakpoints", unit="", disable=None, leave=False, delay=0.5) as bar:
        while True:
            width, rise = (right - left)[:, :2].T
            slope = np.divide(rise, width, out=np.zeros_like(rise), where=width > 0)
            allowed = tolerance * right[:, 1]
            # The curve is under both tangents, which often settles a chord with no sweep.
            room = width * np.minimum(left[:, 2] - slope, slope - right[:, 2])
            ask = (room > allowed) & (done[0] + left[:, 0] < up_to)
            if not ask.any():
                break
            left, right, best = left[ask], right[ask], _best_at(problem, slope[ask])
            along, above = (best - left)[:, :2].T
            new = (above - slope[ask] * along > allowed[ask]) & (along > 0) & (along < width[ask])
            found.append(best[new])
            left, right = np.r_[left[new], best[new]], np.r_[best[new], right[new]]
            bar.update(new.sum())
    return only_corners(np.concatenate(found)[:, :2], 1e-14) + done


def only_corners(points: Floats, rounding: float) -> Floats:
    """The points in order, without those in the middle of a segment or along a flat end."""
    kept: list[list[float]] = []
    top = points[:, 1].max()
    for x, y in np.unique(points, axis=0).tolist():
        while len(kept) > 1:
            (x0, y0), (x1, y1) = kept[-2:]
            if y1 - y0 - (y - y0) * (x1 - x0) / (x - x0) > rounding * abs(y1):
                break
            kept.pop()
        kept.append([x, y])
        if y >= top - rounding * abs(top):
            break
    return np.array(kept)


def _check_work(states: int, tolerance: float) -> None:
    if states * min(states, 3 / tolerance**0.5) > _MOST_WORK:
        enough = 10 ** np.ceil(np.log10((3 * states / _MOST_WORK) ** 2))
        raise InputError(
            f"{states:,} states have too many breakpoints to find at a tolerance of {tolerance:g}."
            f" Give a tolerance of {enough:g} or more."
        )


def _best_at(problem: OverTimeAllocation, prices: Floats) -> Floats:
    """Rows of (spend, utility, price), by the backward sweep of `dp` for many prices at once."""
    widest = problem.grid.size - problem.grid.starts[-3]
    parts = np.array_split(prices, min(len(prices), -(-len(prices) * widest // _BATCH)))
    return np.concatenate([_sweep(problem, part) for part in parts])


def _sweep(problem: OverTimeAllocation, prices: Floats) -> Floats:
    lattice, grid = problem.lattice, problem.grid
    later = np.zeros((2, grid.starts[-1] - grid.size, len(prices)))  # value and spend, by state
    disordered = np.zeros(len(prices), dtype=bool)
    watched = problem.ranked and not _keeps_order(problem)
    for step in range(grid.horizon, lattice.first_step - 1, -1):
        layer = grid.layer(step)
        width, cost = layer.stop - layer.start, lattice.cost[layer, None]
        totals = lattice.move[0, layer, None] * later[:, :width]
        for branch in range(1, grid.branches):
            totals += (
                lattice.move[branch, layer, None] * later[:, branch * grid.groups :][:, :width]
            )
        reward = lattice.gain[layer, None] - cost * prices
        treat = reward > totals[0]
        np.maximum(totals[0], reward, out=totals[0])
        np.copyto(totals[1], cost, where=treat)
        later = totals
        if watched:
            queue = treat[grid.by_rank(step) - layer.start]
            disordered |= (queue[1:] > queue[:-1]).any(axis=(0, 1))
    for price in prices[disordered]:  # often only through a tie, or in states that nobody reaches
        if in_order(lattice, Sweeper(lattice)(price).treat.astype(float)) is None:
            raise NotConcave("treating higher counts first costs utility")
    value, spend = lattice.arrivals @ later
    return np.stack([spend, value + prices * spend, prices], axis=1)


def _keeps_order(problem: OverTimeAllocation) -> bool:
    """Whether Theorem 5.1 is known to apply in each group, so that the order needs no check."""
    plain = problem.utility == Prevention() and not problem.grid.memory
    return plain and not np.ptp(problem.costs, axis=0).any()
