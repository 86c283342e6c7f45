"""A family of designs, with one for each amount of benefit to keep, and the searches along it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...models.result import Result, Status
from ...solvers import Settings, solve
from ..jobs import run_jobs
from .power import PlannedTest
from .report import FrontierPoint

MARGIN = 1e-3  # of a curve, left off its end, where the prices grow without limit

_SMALLEST_SHARE = 0.02  # of the most benefit: where the search for the fewest people starts
_FEWEST_PRECISION = 2e-3  # of the most benefit. The people needed are flat around their least.


def solved(
    problem: Any, solver: str, settings: Settings, start: Result | None = None
) -> Result | None:
    """`solve`, or None after the deadline. Ctrl-C ends the whole frontier."""
    if settings.out_of_time:
        return None
    result: Result = solve(
        problem,
        solver,
        time_limit=None if settings.time_limit is None else max(settings.seconds_left, 1e-9),
        backend=settings.backend,
        options=settings.options,
        start=start,
    )
    if result.status is Status.INTERRUPTED:
        raise KeyboardInterrupt
    return result


@dataclass(frozen=True, eq=False)
class Candidate:
    """One design: its `figures`, less those that follow from its `test`."""

    figures: FrontierPoint
    test: PlannedTest

    def point(self, people: int | None) -> FrontierPoint:
        """Its figures, with the people that it needs and what a cohort of `people` can show."""
        needed = self.test.people_needed()
        if math.isinf(needed):
            return self.figures
        size = max(math.ceil(needed), 1)
        if people is None:
            return replace(self.figures, sample_size=size)
        detectable = self.test.detectable_effect(people)
        has_fixed_variance = self.test.variance_seen is None and math.isfinite(detectable)
        return replace(
            self.figures,
            sample_size=size,
            detectable_effect=detectable if has_fixed_variance else None,
            power=self.test.power_with(people),
            terms=math.ceil(size / people),
        )


class Curve:
    """Designs by the benefit that they must keep, their target. Each is solved once.

    Args:
        design: Gives the design for a target, or None if it finds none.
        most: The largest target to try.
        precision: How nearly a search finds a target, as a share of `most`.
    """

    def __init__(
        self, design: Callable[[float], Candidate | None], most: float, precision: float
    ) -> None:
        self._design, self.most, self._precision = design, most, precision
        self._tried: dict[float, Candidate | None] = {}

    def at(self, target: float) -> Candidate | None:
        """The design for this target."""
        if target not in self._tried:
            self._tried[target] = self._design(target)
        return self._tried[target]

    def spaced(self, least: float, count: int, crowding: float = 1) -> list[Candidate]:
        """The designs that exist at `count` targets, from `least` to the most.

        With `crowding` above 1 they lie closer together toward the end, where the curve is steep.
        """
        way = 1 - np.linspace(1, 0, count) ** crowding
        targets = (least + (self.most - least) * way).tolist()
        # One worker, since each would need its own copy of a table that may be very large.
        return list(filter(None, run_jobs(self.at, targets, workers=1, label="designs")))

    def target_of_fewest(self) -> float:
        """The target whose design needs the fewest people."""
        from scipy.optimize import minimize_scalar

        found = minimize_scalar(
            lambda target: math.log1p(self._needed(target)),
            bounds=(_SMALLEST_SHARE * self.most, self.most),
            options={"xatol": _FEWEST_PRECISION * self.most},
        )
        return float(found.x)

    def best_target_for(self, people: int) -> float | None:
        """The largest target that this many `people` can power, searching from those tried."""
        from scipy.optimize import brentq

        def largest_within_reach() -> float | None:
            return max((t for t in self._tried if self._needed(t) <= people), default=None)

        low = largest_within_reach()
        if low is not None and (beyond := [target for target in self._tried if target > low]):
            tolerance = self._precision * abs(self.most)
            brentq(lambda t: people / max(self._needed(t), 1) - 1, low, min(beyond), xtol=tolerance)
        return largest_within_reach()  # the search has tried targets just to either side

    def _needed(self, target: float) -> float:
        design = self.at(target)
        return min(design.test.people_needed() if design else math.inf, 1e300)
