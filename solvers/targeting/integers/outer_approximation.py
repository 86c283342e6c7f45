"""Integer variables, by Duran and Grossmann's outer approximation.

The variance is convex, so its tangents give a mixed-integer linear relaxation, which HiGHS solves.
That is a bound, and it proposes integers. A continuous solve with those fixed gives a design, and
new tangents at it. The two take turns until they meet.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....base.arrays import Floats
from ....base.deadline import grace
from ....models.targeting.problem import LearningTargeting
from ...certify.targeting import DesignEvaluator
from ...interface import Answer, Outcome, Settings
from ...lp.highs import Solution
from .master import CutRelaxation
from .master_by_group import MasterByGroup
from .master_by_person import MasterByPerson

_GAP = 2e-7  # relative; the search ends here, well inside what counts as optimal
_FIRST_GAP = 1e-3  # the first cuts are rough, so a closer solve of them would be wasted
_MOST_REPEATS = 8

ContinuousSolver = Callable[[Mapping[str, Floats], Settings], Answer]
"""Solves with the named variables fixed, and with any other integers free to be fractions."""


def choose_integers(
    problem: LearningTargeting,
    solve_continuous: ContinuousSolver,
    settings: Settings,
    *,
    by_group: bool = True,
    options: Mapping[str, Any] | None = None,
) -> Answer:
    """Search for the best integers, and return the best design with a bound.

    Args:
        problem: A problem with integer variables.
        solve_continuous: The method for everything else.
        settings: The deadline, and where to report progress.
        by_group: Whether whole groups may be cut at once. `solve_continuous` must then give
            accurate prices, and where it finds no design they must be the proof.
        options: HiGHS's own options.
    """
    relaxed = solve_continuous({}, settings)
    if relaxed.decision is None or relaxed.stopped_early:
        return Answer(None, relaxed.prices, outcome=relaxed.outcome, message=relaxed.message)
    options = options or {}
    master: CutRelaxation | None = MasterByGroup.of(problem.program, options) if by_group else None
    master = master or MasterByPerson(problem.program, options)
    master.learn(relaxed, None)
    search = _Search(problem, master, solve_continuous, settings, "mip_rel_gap" in options)
    search.raise_bound(DesignEvaluator(problem).least_cost(relaxed.prices, {}))
    outcome = search.run()
    return Answer(
        search.best.decision,
        search.best.prices,
        search.best.auxiliaries,
        bound=search.bound,
        outcome=outcome,
        integers_fixed=True,
        message=search.message,
        nodes=search.nodes,
    )


@dataclass
class _Search:
    """The best design and the best bound so far."""

    problem: LearningTargeting
    master: CutRelaxation
    solve_continuous: ContinuousSolver
    settings: Settings
    gap_is_given: bool  # by the user, in HiGHS's options
    best: Answer = Answer(None)  # noqa: RUF009 (it is immutable)
    objective: float = np.inf
    bound: float | None = None
    nodes: int = 0
    message: str = ""

    def run(self) -> Outcome:
        """Alternate between HiGHS and the continuous solver until the gap is closed."""
        tried: dict[bytes, Outcome] = {}
        gap, repeats = _GAP / 2 if self.master.is_exact else _FIRST_GAP, 0
        while not self._is_done():
            solution = self._solve_master(gap)
            if solution.values is None:
                return self._outcome_without_integers(solution)
            integers = self._integers(solution.values)
            key = np.concatenate(list(integers.values())).tobytes()
            if key not in tried:
                with grace():  # integers are no design until this is done
                    answer = self.solve_continuous(integers, self.settings)
                objective = self._consider(answer)
                if answer.stopped_early:
                    return answer.outcome
                tried[key] = answer.outcome
                self.master.learn(answer, solution.values)
                # There is no use in solving the cuts more closely than they fit the variance.
                misfit = 1 - (solution.objective or 0.0) * self.master.unit / (objective or np.inf)
                gap = float(np.clip(0.1 * abs(misfit), _GAP / 2, _FIRST_GAP))
            elif not (tried[key] == "infeasible" and self.master.exclude(solution.values)):
                # Only a loose gap, or rounding in the last cuts, brings the same integers back.
                gap, repeats = _GAP / 2, repeats + 1
                if repeats > _MOST_REPEATS or self.gap_is_given:
                    return "failed" if self.best.decision is None else "finished"
                self.master.learn(Answer(None), solution.values)
            if solution.outcome != "finished":
                self.message = solution.message
                return "finished" if solution.outcome == "failed" else solution.outcome
        return "finished"

    def raise_bound(self, bound: float | None) -> None:
        """Keep this bound if it is the best yet."""
        if bound is not None and np.isfinite(bound):
            self.bound = bound if self.bound is None else max(self.bound, bound)

    def _is_done(self) -> bool:
        if self.best.decision is None or self.bound is None:
            return False
        noise = 1e-10 * self.master.form.unit
        closed = self.objective - self.bound <= _GAP * abs(self.objective) + noise
        return closed or self.settings.any_feasible

    def _solve_master(self, gap: float) -> Solution:
        master, unit = self.master, self.master.unit

        def report(_values: Floats, objective: float, bound: float | None) -> None:
            self.raise_bound(None if bound is None else bound * unit)
            self._report(min(self.objective, objective * unit if master.is_exact else np.inf))

        if not self.gap_is_given:
            master.highs.set_options({"mip_rel_gap": 1.0 if self.settings.any_feasible else gap})
        if self.best.decision is not None:
            start = np.zeros(len(master.form.cost))
            for name, (span, units) in master.form.variables.items():
                start[span] = self.best.auxiliaries[name] / units
            columns = np.flatnonzero(master.form.integer)
            master.highs.start_from(start[columns].round(), columns)
        solution = master.highs.run(0.95 * self.settings.seconds_left, report)
        self.nodes += solution.nodes
        self.raise_bound(None if solution.bound is None else solution.bound * unit)
        return solution

    def _outcome_without_integers(self, solution: Solution) -> Outcome:
        self.message = solution.message
        if solution.outcome == "infeasible" and self.best.decision is not None:
            self.message = "HiGHS called a feasible program infeasible."
            return "failed"
        if solution.outcome == "infeasible":
            self.bound = None
        return solution.outcome

    def _integers(self, values: Floats) -> dict[str, Floats]:
        variables = self.master.form.named_variables(values)
        blocks = self.problem.program.variables
        return {b.name: variables[b.name].round() + 0.0 for b in blocks if b.integer}

    def _consider(self, answer: Answer) -> float:
        """Keep this design if it is feasible and the best yet, and return its objective."""
        if answer.decision is None:
            return np.inf
        evaluation = DesignEvaluator(self.problem).evaluate(answer)
        if evaluation.broken:
            return np.inf
        if evaluation.cost < self.objective:
            self.best, self.objective = answer, evaluation.cost
        self._report(self.objective)
        return evaluation.cost

    def _report(self, objective: float) -> None:
        self.settings.progress(objective if np.isfinite(objective) else None, self.bound)
