"""The exact search, for rows that see only each group's total treated and total benefit.

The pairs (total, benefit) that a group can reach are covered by *regions*. A small master program
picks a point from one region of each group, and its optimum is a bound. Beam searches then shrink
or split the regions that it picked, until the points that it picks are those of real schedules.
"""

from typing import Any

import numpy as np
from scipy import sparse

from ...interface import Settings
from .cover import ALIKE, Cover, GroupChoice, Region
from .incumbent import Incumbent
from .rows import ScaledRows, run

_MOST_ROUNDS, _ROUNDS_BETWEEN_PLANS = 400, 2
_ROUGH_GAP, _LEAST_GAP = 5e-4, 1e-7  # the range of gaps to which the master program is solved


def search_totals(
    rows: ScaledRows, covers: list[Cover], incumbent: Incumbent, settings: Settings, is_exact: bool
) -> None:
    """Refine the covers until the best plan meets the bound, or nothing is left to try.

    The master's optimum counts as a bound only if `is_exact`: if every plan is a set of schedules.
    """
    for cover in covers:
        cover.start()
    _combine_schedules(rows, covers, incumbent, settings, _ROUGH_GAP)
    is_rough = True
    for round_number in range(1, _MOST_ROUNDS):
        if incumbent.is_enough:
            return
        # While the gap is wide, a point that is nearly the best is as good a place to search.
        gap = min(incumbent.gap / 4, _ROUGH_GAP) if is_rough else 0.0
        bound, points = _solve_master(rows, covers, [c.regions for c in covers], settings, gap)
        if is_exact:
            incumbent.tighten(bound)
        if not points or not incumbent.may_be_beaten_by(bound):
            return
        picked = list(zip(covers, points, strict=True))
        refined = [cover.refine(point) for cover, point in picked]
        is_reached = not any(refined)
        if is_reached or round_number % _ROUNDS_BETWEEN_PLANS == 0:
            _combine_schedules(rows, covers, incumbent, settings, gap)
        if is_reached and incumbent.may_be_beaten_by(bound):
            approached = [cover.approach(point) for cover, point in picked]
            if any(approached):
                _combine_schedules(rows, covers, incumbent, settings, gap)
            elif not is_rough:
                return
            is_rough = any(approached)  # before giving up, solve the master program exactly


def _combine_schedules(
    rows: ScaledRows, covers: list[Cover], incumbent: Incumbent, settings: Settings, gap: float
) -> None:
    """Offer the best plan that takes one known schedule for each group."""
    regions = [[Region(n, n, 0.0, gain, gain) for n, gain in cover.schedules] for cover in covers]
    value, points = _solve_master(rows, covers, regions, settings, gap / 5)
    if points and value > incumbent.objective:
        picked = zip(covers, points, strict=True)
        incumbent.offer(np.column_stack([c.schedules[p.total, p.region.top] for c, p in picked]))


def _solve_master(
    rows: ScaledRows,
    covers: list[Cover],
    by_group: list[list[Region]],
    settings: Settings,
    gap: float,
) -> tuple[float, list[GroupChoice]]:
    """A bound on the plans with one point in each group's regions, and the best such points.

    Each region has three columns: whether it is picked, its total past the least, and how far its
    benefit is below the top, in units of the group's largest gain.
    """
    regions = [region for own in by_group for region in own]
    count = len(regions)
    group = np.arange(len(covers)).repeat([len(own) for own in by_group])
    gain = np.array([cover.group.largest_gain for cover in covers])[group]
    numbers = [(r.least, r.most - r.least, r.price, r.bottom, r.top) for r in regions]
    least, span, price, bottom, top = np.reshape(numbers, (count, 5)).T
    top = top + price * least
    # What one unit of each column adds to its group's total and benefit.
    totals = np.r_[least, np.ones(count), np.zeros(count)]
    benefits = np.r_[top, price, -gain]
    owner = np.tile(group, 3)
    program = rows.program(
        sparse.csc_array(rows.people[:, owner] * totals + rows.benefit[:, owner] * benefits),
        upper=np.r_[np.ones(count), span, np.maximum(top + price * span - bottom, 0) / gain],
        integer=np.repeat([True, True, False], count),
        options={"mip_rel_gap": max(gap, _LEAST_GAP)},
    )
    one_for_each_group = (np.ones(count), (group, np.arange(count)))
    program.add_rows(sparse.csr_array(one_for_each_group, (len(covers), count)), 1, 1)
    diagonal, one = sparse.diags_array, sparse.eye_array(count)
    at_most_the_span: list[Any] = [diagonal(-span), one, None]
    at_least_the_bottom: list[Any] = [diagonal((bottom - top) / gain), diagonal(-price / gain), one]
    program.add_rows(sparse.block_array([at_most_the_span, at_least_the_bottom]), upper=0.0)
    for number, cover in enumerate(covers):
        # No group does better than with fractional treatments, whichever region it is in.
        scores = (benefits - np.outer(cover.prices, totals)) * (owner == number)
        unit = cover.group.largest_gain
        program.add_rows(scores / unit, upper=cover.tops / unit + ALIKE)

    solution = run(program, settings)
    if solution.values is None or solution.bound is None:
        return (-np.inf if solution.outcome == "infeasible" else np.inf), []
    is_picked, past_least, below_top = solution.values[: 3 * count].reshape(3, count)
    gained = top + price * past_least.round() - gain * below_top
    points = [
        GroupChoice(regions[at], regions[at].least + round(past_least[at]), float(gained[at]))
        for at in np.flatnonzero(is_picked > 0.5)
    ]
    return solution.bound * rows.unit, points
