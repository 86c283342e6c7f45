"""Regions that hold every pair (total treated, total benefit) that one group can reach."""

from dataclasses import dataclass, replace

import numpy as np

from ....base.arrays import Floats, Ints
from .beam import Beam
from .groups import GroupQueues

ALIKE = 1e-8  # of a group's largest gain; benefits that differ by less count as the same
_FIRST_WIDTH, _WIDENING = 256, 8
_WIDTH_BEFORE_SPLITTING = 2048  # a region of many totals is split before it is searched more widely
_MOST_NUMBERS = 20_000_000  # a beam's width times its steps or its states, which limits memory


@dataclass(frozen=True, eq=False)
class Region:
    """The points with least ≤ total ≤ most, and bottom ≤ benefit ≤ top + price · total.

    `width` is that of the widest search for its top, which `is_tight` once a schedule reaches it.
    """

    least: int
    most: int
    price: float
    bottom: float
    top: float
    width: int = 0
    is_tight: bool = False


@dataclass(frozen=True, eq=False)
class GroupChoice:
    """What the master program picked for one group."""

    region: Region
    total: int
    benefit: float


class Cover:
    """Regions that hold all of one group's schedules, and the schedules that have been found.

    Args:
        group: The group.
        most: The most people whom it could be given.
        centre: The total that it would be given if treatments could be split.

    Attributes:
        regions: The regions.
        prices: Prices around that of `centre`.
        tops: At each of `prices`, what benefit − price · total cannot exceed in any region.
        schedules: The schedules, by their total and benefit.
        nodes: How many nodes its beams have kept.
    """

    def __init__(self, group: GroupQueues, most: int, centre: float) -> None:
        self.group, self._most, self._centre = group, most, centre
        self.prices = group.prices_around(self._price_for(0, most))
        self.tops = group.best_scores(self.prices)
        self.regions: list[Region] = []
        self.schedules: dict[tuple[int, float], Ints] = {}
        self.nodes = 0
        self._alike = ALIKE * group.largest_gain
        self._bottom = float(group.lattice.gain.min(initial=0.0)) * most
        longest = max(len(group.queues), *(len(queue.states) for queue in group.queues))
        self._most_width = _MOST_NUMBERS // longest
        self._widths_near: dict[int, int] = {}  # by total, the width for `approach` to use

    def start(self) -> None:
        """Begin with a region on each side of the total that fractional treatments would have."""
        below = min(int(self._centre + 1e-6), self._most)
        for least, most in (0, below), (below + 1, self._most):
            if least <= most:
                price = self._price_for(least, most)
                self._lower_the_top(Region(least, most, price, self._bottom, np.inf))

    def refine(self, point: GroupChoice) -> bool:
        """Search for a schedule that gains as much as this point. False if there is no need to."""
        region, total = point.region, point.total
        if self._known(total).max(initial=-np.inf) >= point.benefit - self._alike:
            return False
        is_promising = region.least == region.most or total == self._best_in(region)[1]
        most_width = self._most_width if is_promising else _WIDTH_BEFORE_SPLITTING
        if region.is_tight or region.width * _WIDENING > most_width:
            return self._isolate(point)
        self.regions.remove(region)
        self._lower_the_top(region)
        return True

    def approach(self, point: GroupChoice) -> bool:
        """Search for the schedules on either side of a point that is below the best for its total.

        A rule such as parity can call for that. If the search misses nothing, the space between
        them is cut out of the region. Returns False if there is nothing more to try.
        """
        region, total, target = point.region, point.total, point.benefit
        known = self._known(total)
        if np.abs(known - target).min(initial=np.inf) <= self._alike:
            return False
        if self._isolate(point):
            return True
        width = self._widths_near.get(total, _FIRST_WIDTH)
        if width > self._most_width:
            return False
        below = known[known < target].max(initial=-np.inf)
        charge, beam = region.price * total, Beam(self.group, total, total, region.price)
        reached = beam.search(below - charge, width, target - charge)
        self.nodes += reached.nodes
        benefits = reached.scores + charge
        for is_on_side in benefits < target, benefits >= target:
            if is_on_side.any():
                node = int(np.where(is_on_side, np.abs(benefits - target), np.inf).argmin())
                self._record(reached.schedule(node), benefits[node])
        if reached.highest_dropped > -np.inf:
            self._widths_near[total] = width * _WIDENING
        else:
            self._cut_out(point)
        return True

    def _cut_out(self, point: GroupChoice) -> None:
        """Remove from a region of one total the space between the schedules around a point."""
        region, target, known = point.region, point.benefit, self._known(point.total)
        charge = region.price * point.total
        below = known[known < target].max(initial=-np.inf)
        above = known[known >= target].min(initial=np.inf)
        self.regions.remove(region)
        for part in replace(region, top=below - charge), replace(region, bottom=above):
            if part.bottom <= part.top + charge + self._alike:
                self.regions.append(replace(part, bottom=min(part.bottom, part.top + charge)))

    def _isolate(self, point: GroupChoice) -> bool:
        """Give the point's total a region of its own. False if it has one."""
        region, total = point.region, point.total
        if region.least == region.most:
            return False
        self.regions.remove(region)
        for least, most in (region.least, total - 1), (total, total), (total + 1, region.most):
            if least <= most:
                price = self._price_for(least, most)
                # At the new price, the old top is highest at one of the two ends.
                top = region.top + max((region.price - price) * end for end in (least, most))
                part = Region(least, most, price, region.bottom, top)
                if least == total or price != region.price:
                    self._lower_the_top(part)
                else:
                    self.regions.append(part)
        return True

    def _price_for(self, least: int, most: int) -> float:
        """The price within these totals, nearest to the centre. It may jump at either end."""
        nearest = min(max(self._centre, least + 0.5), most - 0.5)
        return self.group.price_at(max(nearest, 0.5))

    def _lower_the_top(self, region: Region) -> None:
        """Search a region more widely than before, and keep it unless it proves empty."""
        beam, top = Beam(self.group, region.least, region.most, region.price), region.top
        score = self._best_in(region)[0]
        widest = max(region.width * _WIDENING, _FIRST_WIDTH)
        for width in [widest] if score > -np.inf else [1, widest]:  # any schedule prunes the search
            reached = beam.search(score, width)
            self.nodes += reached.nodes
            if len(reached.scores):
                node = int(reached.scores.argmax())
                schedule, score = reached.schedule(node), float(reached.scores[node])
                self._record(schedule, score + region.price * schedule.sum())
            top = min(top, max(score, reached.highest_dropped))
        if top > -np.inf:
            is_tight = top <= score + self._alike
            self.regions.append(replace(region, top=top, width=widest, is_tight=is_tight))

    def _best_in(self, region: Region) -> tuple[float, int]:
        """The highest benefit − price · total among a region's known schedules, and its total."""
        scores = (
            (benefit - region.price * total, total)
            for total, benefit in self.schedules
            if region.least <= total <= region.most
        )
        return max(scores, default=(-np.inf, 0))

    def _known(self, total: int) -> Floats:
        """The benefits of the schedules with this total that have been found."""
        return np.array([benefit for own, benefit in self.schedules if own == total])

    def _record(self, schedule: Ints, benefit: float) -> None:
        self.schedules[int(schedule.sum()), float(benefit)] = schedule
