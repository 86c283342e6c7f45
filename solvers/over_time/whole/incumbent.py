"""The best plan and the lowest bound that any of the searches has found."""

from dataclasses import replace

import numpy as np

from ....base.arrays import Ints
from ....models.over_time.problem import OverTimeAllocation
from ....models.result import OPTIMALITY
from ...certify.over_time import PlanEvaluator
from ...interface import Answer, Outcome, Settings

_GAP = 0.9 * OPTIMALITY  # which leaves room for rounding in the recheck


class Incumbent:
    """Keeps a plan only once the recheck has passed it, and reports each improvement.

    Args:
        problem: The problem.
        settings: Where to report, and whether any feasible plan will do.

    Attributes:
        objective: The best plan's value, or −inf.
        bound: What no plan beats. It is −inf if there is no plan at all.
        schedules: The best plan, as a table of open steps by groups, or None.
        nodes: How many nodes the searches have visited.
    """

    def __init__(self, problem: OverTimeAllocation, settings: Settings) -> None:
        self._evaluator = PlanEvaluator(problem)
        self._problem, self._settings = problem, settings
        self._answer = Answer(None)
        self.objective, self.bound, self.nodes = -np.inf, np.inf, 0
        self.schedules: Ints | None = None

    @property
    def is_enough(self) -> bool:
        """Whether there is no need to search further."""
        if self.schedules is not None and self._settings.any_feasible:
            return True
        return not self.may_be_beaten_by(self.bound)

    @property
    def gap(self) -> float:
        """The best plan's shortfall as a share of the bound. Without both, it is infinite."""
        shortfall = self.bound - self.objective
        return shortfall / abs(self.bound) if np.isfinite(shortfall) and self.bound else np.inf

    def may_be_beaten_by(self, value: float) -> bool:
        """Whether a plan of this value would be better by more than the gap that is allowed."""
        if self.schedules is None or not np.isfinite(value):
            return value > -np.inf
        return value - self.objective > _GAP * abs(value) + self._evaluator.rounding(None, {})

    def offer(self, schedules: Ints) -> None:
        """Take these schedules if they keep every hard row and beat the best so far."""
        problem, lattice = self._problem, self._problem.lattice
        people = np.zeros((lattice.horizon, lattice.groups))
        people[lattice.first_step - 1 :] = schedules
        answer = Answer(lattice.by_rank(people))
        evaluation = self._evaluator.evaluate(answer)
        if not evaluation.broken and (objective := -evaluation.cost) > self.objective:
            auxiliaries = {b.name: evaluation.values[b] for b in problem.program.variables}
            self._answer = replace(answer, auxiliaries=auxiliaries)
            self.objective, self.schedules = objective, schedules
            self._report()

    def tighten(self, bound: float) -> None:
        """Take this bound if it is the lowest so far."""
        if bound < self.bound:
            self.bound = bound
            self._report()

    def answer(self, outcome: Outcome) -> Answer:
        """The best plan and the lowest bound, as the answer of a solve that ended in this way."""
        return replace(self._answer, bound=self._finite_bound, outcome=outcome, nodes=self.nodes)

    @property
    def _finite_bound(self) -> float | None:
        return self.bound if np.isfinite(self.bound) else None

    def _report(self) -> None:
        objective = None if self.schedules is None else self.objective
        self._settings.progress(objective, self._finite_bound)
