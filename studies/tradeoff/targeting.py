"""The frontier of program (1) as its target varies, beside Wilder and Welle's other designs."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...base.arrays import Floats, FrozenMapping
from ...models.result import Result, Status
from ...models.targeting.design import Design
from ...models.targeting.need import need_based
from ...models.targeting.people import dot
from ...models.targeting.problem import LearningTargeting
from ...solvers import Settings
from ...solvers.parts import most_utility
from . import report as names
from .analysis import Analysis
from .curve import MARGIN, Candidate, Curve, solved
from .discontinuity import discontinuity_variance
from .report import Frontier, FrontierPoint

_PRECISION = 1e-11  # of the most utility: finer than one more person in a sample of millions


@dataclass(frozen=True, eq=False)
class TargetingDesigns:
    """A problem with no target, and what is needed to solve and describe it at any."""

    problem: LearningTargeting
    analysis: Analysis
    people: int
    solver: str
    settings: Settings

    def trace(self, count: int, find_best: bool) -> Frontier:
        """The frontier at `count` targets. `find_best` keeps the people's best design whole."""
        problem, start = self.problem, self._start
        study = Frontier(
            analysis=self.analysis,
            effect=self._effect,
            people=self.people,
            cluster=problem.cluster,
            icc=problem.icc,
        )
        if not isinstance(start, Design) or start.utility is None:
            return replace(study, message=start.message if start else "")
        if (most := most_utility(problem, self.settings)) is None:
            return replace(study, message="the solver could not find the most utility allowed.")
        least = start.utility
        curve = Curve(self._candidate_at, least + (1 - MARGIN) * max(most - least, 0), _PRECISION)
        points = tuple(map(self._point, curve.spaced(least, count)))
        study = replace(study, points=points)
        if len(points) < count:
            study = replace(study, message=f"{count - len(points)} designs could not be solved.")

        marks = {names.UNIFORM: self._uniform()}
        ninety = 0.9 * problem.need_based_utility
        if ninety > 0 and least <= ninety <= curve.most and (found := curve.at(ninety)):
            marks[names.NINETY] = self._point(found)
        marks |= self._need_based()
        best_target = curve.best_target_for(self.people)  # the verdict quotes it
        if best_target is not None and (found := curve.at(best_target)):
            marks[names.BEST_FOR_SAMPLE] = self._point(found)
        if find_best:
            best = self._best(best_target, points)
            study = replace(study, best=best, message=best.message or study.message)
        return replace(study, marks=FrozenMapping(marks))

    @cached_property
    def _start(self) -> Result | None:
        return solved(self.problem, self.solver, self.settings)

    @cached_property
    def _effect(self) -> float:
        return self.analysis.effect_in(self.problem)

    @cached_property
    def _most_in_need(self) -> Floats:
        """The people in each row whom need-based targeting treats, as a share of everyone."""
        problem = self.problem
        treated = need_based(
            len(problem.table),
            problem.weights,
            problem.utilities,
            problem.costs,
            problem.budget_share,
        )
        return treated * problem.weights

    @cached_property
    def _mean_utility(self) -> float:
        weights = np.broadcast_to(self.problem.weights, len(self.problem.table))
        return float((weights * self.problem.utilities).sum())

    def _design_at(self, target: float) -> Result | None:
        if isinstance(self._start, Design) and target <= (self._start.utility or 0.0):
            return self._start
        return solved(replace(self.problem, min_utility=target), self.solver, self.settings)

    def _candidate_at(self, target: float) -> Candidate | None:
        return self._described(self._design_at(target))

    def _best(self, target: float | None, points: tuple[FrontierPoint, ...]) -> Design:
        if target is not None and isinstance(design := self._design_at(target), Design):
            return design
        fewest = min((point.sample_size or math.inf for point in points), default=math.inf)
        message = (
            f"sample_size {self.people:,} is too small: the least that gives this power is "
            f"{fewest:,}. Raise it, or plan for a larger effect."
        )
        return Design(
            problem=self.problem, solver="frontier", status=Status.INFEASIBLE, message=message
        )

    def _uniform(self) -> FrontierPoint:
        problem = self.problem
        p = np.full(len(problem.table), problem.budget_share)
        point = self._point(self._lottery(p, problem.budget_share * self._mean_utility))
        objective = Analysis().variance(problem, p) if problem.objective is None else None
        return replace(point, objective=objective)

    def _need_based(self) -> dict[str, FrontierPoint]:
        """Need-based targeting, and what a regression discontinuity can learn from it."""
        figures = self._figures(self.problem.need_based_utility)
        marks = {names.NEED_BASED: figures}
        if self.problem.cluster is None:  # a cut-off in the score treats people one by one
            for name, window in ((names.LINEAR_RD, None), (names.LOCAL_RD, names.WINDOW)):
                variance = discontinuity_variance(self.problem, window)
                test = self.analysis.planned(self._effect, variance, math.inf)
                marks[name] = self._point(Candidate(figures, test))
        return marks

    def _described(self, design: Result | None) -> Candidate | None:
        if not isinstance(design, Design) or design.probabilities is None:
            return None
        found = self._lottery(design.probabilities, design.utility or 0.0)
        figures = replace(found.figures, objective=design.objective, status=design.status)
        return replace(found, figures=figures)

    def _lottery(self, p: Floats, utility: float) -> Candidate:
        problem, analysis = self.problem, self.analysis
        passed_over = dot(self._most_in_need, 1 - p) * self.people
        return Candidate(
            replace(self._figures(utility), go_without=passed_over),
            analysis.planned(
                self._effect, analysis.variance(problem, p), analysis.freedom(problem, p)
            ),
        )

    def _figures(self, utility: float) -> FrontierPoint:
        need, u = self.problem.need_based_utility, self.problem.utilities
        is_risk = np.min(u) >= 0 and 0 < np.max(u) <= 1
        return FrontierPoint(
            utility_share=utility / need if need > 0 else None,
            utility=utility,
            recall=utility / self._mean_utility if is_risk else None,
        )

    def _point(self, design: Candidate) -> FrontierPoint:
        point, clusters = design.point(self.people), self.problem.clusters
        if point.sample_size is None or clusters is None:
            return point
        mean_size = self.problem.headcount / (int(clusters.codes.max()) + 1)
        return replace(point, clusters=math.ceil(point.sample_size / mean_size))
