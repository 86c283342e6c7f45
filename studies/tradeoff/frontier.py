"""Solve program (1) as its target c varies, and the inverse: the most c for a sample size."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...models import fields
from ...models.errors import require
from ...models.result import Status
from ...models.targeting.design import Design
from ...models.targeting.problem import LearningTargeting
from ...solvers.solving import solve
from ...solvers.targeting.reach import most_utility
from ..jobs import run_jobs
from . import report as names
from .discontinuity import discontinuity_variance
from .power import Analysis
from .report import Frontier, FrontierPoint

MOST_POINTS = 10_000
_MARGIN = 1e-3  # of the curve, left off its end, where the prices grow without limit


def frontier(
    problem: LearningTargeting,
    points: int = 20,
    *,
    effect: float | None = None,
    estimator: str = "aipw",
    significance: float = 0.05,
    power: float = 0.8,
    baseline: str | None = None,
    sample_size: int | None = None,
    solver: str = "auto",
    **settings: Any,
) -> Frontier:
    """The Pareto curve from no utility target to the most that the constraints allow.

    The problem's own target plays no part. `Analysis` explains the options that set the sample
    size. With `sample_size`, the result's `best` is the best targeting that so many people allow.
    """
    require(problem, LearningTargeting, "a frontier")
    count = fields.whole("points", points, least=2, most=MOST_POINTS)
    test = Analysis(
        effect=effect,
        estimator=estimator,
        significance=significance,
        power=power,
        baseline=baseline,
    )
    people = _headcount(problem)
    if sample_size is not None:
        people = fields.whole("sample_size", sample_size, least=1)
    free = replace(problem, utility_share=None, min_utility=None, utility_penalty=None)
    curve = _Curve(free, test, people, {"solver": solver, **settings})
    study = Frontier(points=(), marks={}, analysis=test, effect=test.effect_in(free), people=people)
    if curve.start.probabilities is None:
        return replace(study, message=curve.start.message)
    if curve.most is None:
        return replace(study, message="the solver could not find the most utility allowed.")
    # One worker, since each would need its own copy of a table that may be very large.
    designs = run_jobs(curve.design, np.linspace(*curve.span, count), workers=1, label="designs")
    study = replace(study, points=tuple(map(curve.point, designs)), marks=curve.marks())
    if sample_size is None:
        return study
    best = curve.best(study.points)
    found = {names.BEST: curve.point(best)} if best.succeeded else {}
    return replace(study, best=best, marks={**study.marks, **found}, message=best.message)


def best_targeting(problem: LearningTargeting, sample_size: int, **options: Any) -> Design:
    """The design with the most utility that `sample_size` people can power; see `frontier`."""
    study = frontier(problem, 8, sample_size=sample_size, **options)
    return study.best or Design(
        problem=problem, solver="frontier", status=Status.INFEASIBLE, message=study.message
    )


@dataclass(frozen=True)
class _Curve:
    """A problem with no target, and what is needed to solve and describe it at any."""

    problem: LearningTargeting
    test: Analysis
    people: int
    settings: Mapping[str, Any]

    @cached_property
    def start(self) -> Design:
        return solve(self.problem, **self.settings)

    @cached_property
    def most(self) -> float | None:
        return most_utility(self.problem)

    @cached_property
    def span(self) -> tuple[float, float]:
        """The least target that has a price, and nearly the most that can be met."""
        least, most = self.start.utility or 0.0, self.most or 0.0
        return least, least + (1 - _MARGIN) * max(most - least, 0.0)

    def design(self, target: float) -> Design:
        if target <= self.span[0]:
            return self.start
        return solve(replace(self.problem, min_utility=float(target)), **self.settings)

    def point(self, design: Design) -> FrontierPoint:
        if design.probabilities is None or design.utility is None:
            return self._figures(design.problem.target or 0.0, math.inf, None, design.status)
        variance = self.test.variance(self.problem, design.probabilities)
        return self._figures(design.utility, variance, design.objective, design.status)

    def marks(self) -> dict[str, FrontierPoint]:
        """The designs that the letter's Figure 1 compares."""
        problem, need = self.problem, self.problem.need_based_utility
        uniform = np.full(len(problem.table), problem.budget)
        variance, efficient = (t.variance(problem, uniform) for t in (self.test, Analysis()))
        marks = {names.UNIFORM: self._figures(problem.budget * self._mean, variance, efficient)}
        if need > 0 and self.span[0] <= 0.9 * need <= self.span[1]:
            marks[names.NINETY] = self.point(self.design(0.9 * need))
        marks[names.NEED_BASED] = self._figures(need, math.inf)
        for name, window in ((names.LINEAR_RD, None), (names.LOCAL_RD, names.WINDOW)):
            marks[name] = self._figures(need, discontinuity_variance(problem, window))
        return marks

    def best(self, points: tuple[FrontierPoint, ...]) -> Design:
        """The design at which the curve last crosses the sample size."""
        from scipy.optimize import brentq

        def shortfall(target: float) -> float:
            if (p := self.design(target).probabilities) is None:
                return 1.0
            needed = self.test.people_needed(self.problem, self.test.variance(self.problem, p))
            return needed / self.people - (1 - 1e-7)  # so that rounding up adds nobody

        sizes = [point.sample_size or math.inf for point in points]
        if not (enough := [at for at, size in enumerate(sizes) if size <= self.people]):
            message = (
                f"sample_size {self.people:,} is too small: the least that gives this power is "
                f"{min(sizes):,}. Raise it, or plan for a larger effect."
            )
            status = Status.INFEASIBLE
            return Design(problem=self.problem, solver="frontier", status=status, message=message)
        low, high = (points[min(enough[-1] + step, len(points) - 1)].utility for step in (0, 1))
        if not shortfall(low) < 0 < shortfall(high):
            return self.design(low)
        return self.design(brentq(shortfall, low, high, xtol=1e-10 * (high - low)))

    @cached_property
    def _mean(self) -> float:
        weights = np.broadcast_to(self.problem.weights, len(self.problem.table))
        return float((weights * self.problem.utilities).sum())

    def _figures(
        self,
        utility: float,
        variance: float,
        objective: float | None = None,
        status: Status | None = None,
    ) -> FrontierPoint:
        need, u = self.problem.need_based_utility, self.problem.utilities
        is_risk = np.min(u) >= 0 and 0 < np.max(u) <= 1
        detectable = self.test.detectable_effect(variance, self.people)
        return FrontierPoint(
            utility_share=utility / need if need > 0 else None,
            utility=utility,
            recall=utility / self._mean if is_risk else None,
            objective=objective,
            sample_size=self.test.sample_size(self.problem, variance),
            detectable_effect=detectable if math.isfinite(detectable) else None,
            status=status,
        )


def _headcount(problem: LearningTargeting) -> int:
    """The people that the table stands for. Weights that are mere shares do not say."""
    weighed = problem.table.numbers(problem.weight).sum() if problem.weight else 0.0
    return max(len(problem.table), round(weighed))
