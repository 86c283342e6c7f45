"""Solve program (1) as its target c varies, and the inverse: the most c for a sample size."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, overload

import numpy as np

from ...base import fields
from ...base.arrays import Floats, FrozenMapping
from ...base.errors import InputError, require
from ...models.result import Status
from ...models.targeting.design import Design
from ...models.targeting.problem import LearningTargeting
from ...models.trial.problem import OverTimeTrial
from ...solvers.interface import Settings
from ...solvers.solving import solve_with
from ...solvers.targeting.reach import most_utility
from ..jobs import run_jobs
from ..trial_frontier.frontier import trial_frontier
from ..trial_frontier.report import TrialFrontier
from . import report as names
from .discontinuity import discontinuity_variance
from .power import Analysis
from .report import Frontier, FrontierPoint

MOST_POINTS = 10_000
_MARGIN = 1e-3  # of the curve, left off its end, where the prices grow without limit
_OUT_OF_TIME = "time ran out before the curve was complete."


@overload
def frontier(problem: LearningTargeting, points: int = ..., **options: Any) -> Frontier: ...
@overload
def frontier(problem: OverTimeTrial, points: int = ..., **options: Any) -> TrialFrontier: ...
def frontier(  # type: ignore[misc]
    problem: LearningTargeting | OverTimeTrial,
    points: int = 20,
    *,
    effect: float | None = None,
    estimator: str = "aipw",
    significance: float = 0.05,
    power: float = 0.8,
    baseline: str | None = None,
    sample_size: int | None = None,
    cluster: str | None = None,
    icc: float | None = None,
    cluster_size: float | None = None,
    budget_people: float | None = None,
    solver: str = "auto",
    time_limit: float | None = None,
    backend: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Frontier | TrialFrontier:
    """Trace the people needed against the utility kept, from no target to the most allowed.

    Args:
        problem: The problem, with all its constraints. Its own target plays no part.
        points: How many designs to solve, at evenly spaced targets: from 2 to 10,000.
        effect: The average effect to detect. This and the next four are as in `Analysis`.
        estimator: "aipw" or "hajek".
        significance: Of the two-sided test.
        power: The chance of detecting `effect`.
        baseline: For "hajek", a column that predicts the outcome without treatment.
        sample_size: Also find the design with the most utility that this many people can power.
        cluster: A column of clusters that are randomized whole, in place of the problem's own.
        icc: Their intracluster correlation, in place of the problem's own.
        cluster_size: For a trial over time, the people in a cluster, in place of `cluster`.
        budget_people: For a trial over time, how many of one cohort can be treated, in place of
            its budget.
        solver: As in `solve`.
        time_limit: Seconds for the whole curve. Default: no limit.
        backend: As in `solve`.
        options: As in `solve`.

    Returns:
        The curve's `points`, the familiar designs as `marks`, and for a `sample_size` the `best`
        design. If the problem is infeasible there are no points, and `message` says why. For an
        `OverTimeTrial` it is a `TrialFrontier`, whose effect follows from the efficacy.

    Raises:
        InputError: An argument is out of range.
        Refusal: The problem is neither a `LearningTargeting` nor an `OverTimeTrial`.

    Example:
        >>> from forestall.instances import load
        >>> frontier(load("outreach"), 5, effect=0.05).marks["uniform trial"].sample_size
        3738
    """
    settings = Settings(time_limit, backend, options or {})
    count = fields.whole("points", points, least=2, most=MOST_POINTS)
    test = Analysis(
        effect=effect,
        estimator=estimator,
        significance=significance,
        power=power,
        baseline=baseline,
    )
    over_time = {"cluster_size": cluster_size, "budget_people": budget_people}
    if isinstance(problem, OverTimeTrial):
        if cluster is not None:
            raise InputError("a trial over time has no column of clusters. Give cluster_size.")
        return trial_frontier(
            problem,
            count,
            test,
            sample_size=sample_size,
            icc=icc,
            **over_time,
            solver=solver,
            settings=settings,
        )
    require(problem, LearningTargeting, "a frontier", "Or give it a trial over time.")
    if given := [name for name, value in over_time.items() if value is not None]:
        raise InputError(f"{given[0]} is for a trial over time.")
    # Weights that are mere shares do not say how many people there are.
    people = max(len(problem.table), round(problem.headcount))
    if sample_size is not None:
        people = fields.whole("sample_size", sample_size, least=1)
    problem = replace(
        problem,
        utility_share=None,
        min_utility=None,
        utility_penalty=None,
        cluster=problem.cluster if cluster is None else cluster,
        icc=problem.icc if icc is None else icc,
    )
    curve = _Curve(problem, test, people, solver, settings)
    study = Frontier(
        points=(),
        marks=FrozenMapping(),
        analysis=test,
        effect=test.effect_in(problem),
        people=people,
        cluster=problem.cluster,
        icc=problem.icc,
    )
    if curve.start.probabilities is None:
        return replace(study, message=curve.start.message or _OUT_OF_TIME)
    if curve.most is None:
        failed = "the solver could not find the most utility allowed."
        return replace(study, message=_OUT_OF_TIME if settings.out_of_time else failed)
    # One worker, since each would need its own copy of a table that may be very large.
    designs = run_jobs(curve.design, np.linspace(*curve.span, count), workers=1, label="designs")
    study = replace(study, points=tuple(map(curve.point, designs)))
    marks = curve.marks()
    if sample_size is not None:
        best = curve.best(study.points)
        marks |= {names.BEST: curve.point(best)} if best.succeeded else {}
        study = replace(study, best=best, message=best.message)
    if any(point.status is Status.TIME_LIMIT for point in study.points):
        study = replace(study, message=_OUT_OF_TIME)
    return replace(study, marks=FrozenMapping(marks))


def best_targeting(problem: LearningTargeting, sample_size: int, **options: Any) -> Design:
    """Find the design with the most utility that a trial of a given size can power.

    Args:
        problem: The problem. Its own target plays no part.
        sample_size: The number of people in the trial.
        **options: Any other keyword of `frontier`, such as `effect`.

    Returns:
        The design. If no design has the power, its status is `infeasible`, and its message gives
        the fewest people that would do.

    Raises:
        InputError: An argument is out of range.
    """
    study = frontier(problem, 8, sample_size=sample_size, **options)
    status = Status.TIME_LIMIT if study.message == _OUT_OF_TIME else Status.INFEASIBLE
    return study.best or Design(
        problem=problem, solver="frontier", status=status, message=study.message
    )


@dataclass(frozen=True)
class _Curve:
    """A problem with no target, and what is needed to solve and describe it at any."""

    problem: LearningTargeting
    test: Analysis
    people: int
    solver: str
    settings: Settings

    @cached_property
    def start(self) -> Design:
        """The design with no target."""
        return solve_with(self.problem, self.solver, self.settings)

    @cached_property
    def most(self) -> float | None:
        """The most utility that the constraints allow."""
        return most_utility(self.problem, self.settings)

    @cached_property
    def span(self) -> tuple[float, float]:
        """The least target that has a price, and nearly the most that can be met."""
        least, most = self.start.utility or 0.0, self.most or 0.0
        return least, least + (1 - _MARGIN) * max(most - least, 0.0)

    def design(self, target: float) -> Design:
        """The design at this target."""
        if target <= self.span[0]:
            return self.start
        problem = replace(self.problem, min_utility=float(target))
        if self.settings.out_of_time:
            return Design(problem=problem, solver=self.solver, status=Status.TIME_LIMIT)
        return solve_with(problem, self.solver, self.settings)

    def point(self, design: Design) -> FrontierPoint:
        """A design's figures."""
        if design.probabilities is None or design.utility is None:
            return replace(self._figures(design.problem.target or 0.0), status=design.status)
        figures = self._figures(design.utility, *self._precision(design.probabilities))
        return replace(figures, objective=design.objective, status=design.status)

    def marks(self) -> dict[str, FrontierPoint]:
        """The designs that Wilder and Welle's Figure 1 compares."""
        problem, need = self.problem, self.problem.need_based_utility
        uniform = np.full(len(problem.table), problem.budget_share)
        figures = self._figures(problem.budget_share * self._mean, *self._precision(uniform))
        objective = Analysis().variance(problem, uniform) if problem.objective is None else None
        marks = {names.UNIFORM: replace(figures, objective=objective)}
        if need > 0 and self.span[0] <= 0.9 * need <= self.span[1]:
            marks[names.NINETY] = self.point(self.design(0.9 * need))
        marks[names.NEED_BASED] = self._figures(need)
        if problem.cluster is None:  # a cut-off in the score treats people one by one
            for name, window in ((names.LINEAR_RD, None), (names.LOCAL_RD, names.WINDOW)):
                marks[name] = self._figures(need, discontinuity_variance(problem, window))
        return marks

    def best(self, points: tuple[FrontierPoint, ...]) -> Design:
        """The design at which the curve last crosses the sample size."""
        from scipy.optimize import brentq

        def shortfall(target: float) -> float:
            if (p := self.design(target).probabilities) is None:
                return 1.0
            needed = self.test.people_needed(self.problem, *self._precision(p))
            return needed / self.people - (1 - 1e-7)  # so that rounding up adds nobody

        sizes = [point.sample_size or math.inf for point in points]
        message = (
            f"sample_size {self.people:,} is too small: the least that gives this power is "
            f"{min(sizes):,}. Raise it, or plan for a larger effect."
        )
        best = Design(
            problem=self.problem, solver="frontier", status=Status.INFEASIBLE, message=message
        )
        if enough := [at for at, size in enumerate(sizes) if size <= self.people]:
            low = points[enough[-1]].utility
            high = points[min(enough[-1] + 1, len(points) - 1)].utility
            if shortfall(low) < 0 < shortfall(high):
                low = brentq(shortfall, low, high, xtol=1e-10 * (high - low))
            best = self.design(low)
        if self.settings.out_of_time:
            return Design(
                problem=self.problem,
                solver="frontier",
                status=Status.TIME_LIMIT,
                message=_OUT_OF_TIME,
            )
        return best

    @cached_property
    def _mean(self) -> float:
        """E[u]."""
        weights = np.broadcast_to(self.problem.weights, len(self.problem.table))
        return float((weights * self.problem.utilities).sum())

    def _precision(self, p: Floats) -> tuple[float, float]:
        return self.test.variance(self.problem, p), self.test.freedom(self.problem, p)

    def _figures(
        self, utility: float, variance: float = math.inf, freedom: float = math.inf
    ) -> FrontierPoint:
        problem, need, u = self.problem, self.problem.need_based_utility, self.problem.utilities
        is_risk = np.min(u) >= 0 and 0 < np.max(u) <= 1
        detectable = self.test.detectable_effect(variance, self.people, freedom)
        sample_size, clusters = self.test.sample_size(problem, variance, freedom), None
        if sample_size is not None and problem.clusters is not None:
            in_table = int(problem.clusters.codes.max()) + 1
            clusters = math.ceil(sample_size * in_table / problem.headcount)
        return FrontierPoint(
            utility_share=utility / need if need > 0 else None,
            utility=utility,
            recall=utility / self._mean if is_risk else None,
            objective=None,
            sample_size=sample_size,
            detectable_effect=detectable if math.isfinite(detectable) else None,
            clusters=clusters,
        )
