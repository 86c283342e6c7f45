"""The budget curve's corners under the budget alone, found by pricing the budget.

The best plan at a price is a corner, and the price is a tangent there. At the slope of the chord
between two corners, either a new corner rises above the chord or the chord is part of the curve.

In a large model, states that are lost in rounding are left out. So the tolerance does not hold at
budgets that are vanishingly small beside the problem's own.
"""

from typing import NamedTuple

import numpy as np

from ...base import fields
from ...base.arrays import Floats
from ...base.errors import InputError
from ...models.over_time.passes import expect_passes
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.theorem import outside_theorem
from ...solvers import Settings
from ...solvers.parts import (
    LOST_IN_ROUNDING,
    Cohort,
    PricedPolicy,
    best_at,
    in_order_at_no_loss,
    narrow,
    treating_nobody,
    without_rare_states,
)

_MOST_WORK = 1e11  # states times breakpoints, as far as they can be told beforehand


class NotConcave(Exception):
    """Tangents and chords do not trace this problem's curve. The message says why."""


class _Corner(NamedTuple):
    spend: float
    utility: float
    policy: PricedPolicy


def find_corners(
    problem: OverTimeAllocation, up_to: float, tolerance: float, settings: Settings
) -> Floats:
    """Rows of (budget, utility), as far as `up_to` or beyond.

    Corners that are within the tolerance of a chord, relative to its upper end, are left out. So
    are the states that hold too few people to matter at the problem's own budget or at `up_to`.
    """
    from tqdm import tqdm

    lattice, past = problem.lattice, problem.decision.past
    _check_work(lattice.size, tolerance)
    done = np.zeros(2)
    if past is not None:
        done = np.array([(past * lattice.costs).sum(), (past * lattice.gains).sum()])
    least_of_interest = min(up_to, problem.budget or fields.LARGEST)
    smallest = problem.with_changes(budget=least_of_interest)
    lattice = without_rare_states(smallest, tolerance * LOST_IN_ROUNDING)[0]
    expect_passes(min(lattice.size / 2, 12 / tolerance**0.5), problem.horizon)
    cohort, may_break_order = Cohort.entering(lattice), problem.ranked and outside_theorem(problem)

    def corner(policy: PricedPolicy) -> _Corner:
        if may_break_order and in_order_at_no_loss(lattice, policy.treat.astype(float)) is None:
            raise NotConcave("treating higher ranks first costs utility")
        return _Corner(cohort.spend(policy), cohort.utility(policy), policy)

    ends = corner(treating_nobody(lattice)), corner(best_at(lattice, 0.0))
    found, chords = [end[:2] for end in ends], [ends]
    with tqdm(desc="breakpoints", unit="", disable=None, leave=False, delay=0.5) as bar:
        while chords:
            left, right = chords.pop()
            width, allowed = right.spend - left.spend, tolerance * right.utility
            if width <= 0 or done[0] + left.spend >= up_to:
                continue
            # The curve is under both tangents, which often settles a chord with no sweep.
            slope = (right.utility - left.utility) / width
            if width * min(left.policy.price - slope, slope - right.policy.price) <= allowed:
                continue
            if settings.out_of_time:
                raise NotConcave("time ran out before every breakpoint was found")
            policy, is_between = narrow(lattice, cohort, left.policy, right.policy)
            middle = corner(policy)
            above_chord = middle.utility - left.utility - slope * (middle.spend - left.spend)
            if is_between and above_chord > allowed:
                found.append(middle[:2])
                chords += [(middle, right), (left, middle)]
                bar.update()
    return only_corners(np.array(found), 1e-14) + done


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
