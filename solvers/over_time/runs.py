"""One trip after another through Pyomo and its solver, on one clock."""

from __future__ import annotations

from dataclasses import replace
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from ...models.arrays import Floats
from ...models.over_time.problem import OverTimeAllocation
from ..audit import FEASIBILITY
from ..interface import Answer, Settings
from .certify import certify
from .formulation import Extent, Formulation, formulate
from .reading import read_policy
from .scope import budget_left

if TYPE_CHECKING:
    from .pyomo_model import PyomoModel


class Runner:
    """Solves parts of one problem's MILP, and turns each solution into a policy."""

    def __init__(self, problem: OverTimeAllocation, settings: Settings) -> None:
        began = perf_counter()
        from . import backends, pyomo_model  # Pyomo takes a while to import: count it as building

        self.problem, self._settings = problem, settings
        self._run, self._build = backends.run, pyomo_model.PyomoModel
        self._building = perf_counter() - began
        self._deadline = perf_counter() + (settings.time_limit or np.inf)
        self.extent = Extent()  # of the latest solve
        self.disordered: frozenset[int] = frozenset()  # cells where the latest solution broke rank

    @property
    def out_of_time(self) -> bool:
        """Whether the time limit has passed."""
        return perf_counter() > self._deadline

    def solve(self, extent: Extent) -> Answer:
        """Solve; then, if there are integers, fix them and solve for prices and clean values."""
        began, self.extent = perf_counter(), extent
        formulation = formulate(self.problem, extent)
        model = self._build(formulation)
        self._building += perf_counter() - began
        program, integer = self.problem.program, model.has_integers

        left = max(self._deadline - perf_counter(), 1e-3)
        first = last = self._run(
            model.model, self._settings, left if left < np.inf else None, integer
        )
        searched = (
            (integer or program.natives) and first.bound is not None and np.isfinite(first.bound)
        )
        answer = Answer(
            None,
            bound=float(first.bound or 0) * model.matrices.unit if searched else None,
            outcome=first.outcome,
            message=first.message,
            build_seconds=self._building,
        )
        if not first.found:
            self.disordered = frozenset()
            return self._simple(answer)
        if integer:
            model.fix_integers()
            last = self._run(model.model, self._settings, None, False)
        values = model.values()
        policy, self.disordered = read_policy(self.problem, formulation, values, integer)
        prices = model.matrices.prices(model.duals(last.duals), program.rows) if last.duals else {}
        return replace(
            answer,
            decision=policy,
            prices=prices,
            auxiliaries={block.name: values[block] for block in program.variables},
            integers_fixed=integer,
            native_violations=self._native_violations(formulation, model, policy),
        )

    def _native_violations(
        self, formulation: Formulation, model: PyomoModel, policy: Floats
    ) -> dict[str, float]:
        """Only Pyomo can evaluate native constraints, so the roll-out is loaded into it."""
        if not self.problem.program.natives:
            return {}
        view, present = self.problem.program.view, self.problem.lattice.present(policy)
        values, untreated = view.values(present * policy), view.values(present * (1 - policy))
        values[formulation.share] = values[view.share_block][formulation.states]
        values[formulation.left] = untreated[view.share_block][formulation.states]
        for block, value in values.items():
            model.set_value(block, value)
        return model.native_violations()

    def _simple(self, answer: Answer) -> Answer:
        """With no plan from the solver, act at once, or else not at all, if that is allowed.

        This serves a time limit, and refutes a verdict of infeasible that rounding has caused.
        """
        problem, people = self.problem, np.zeros(self.problem.costs.shape)
        first = problem.lattice.first_step - 1
        everyone = problem.sizes @ problem.costs[first]
        people[first] = problem.sizes * min(budget_left(problem) / everyone, 1)
        for schedule in () if problem.program.natives else (people, 0 * people):
            simple = replace(answer, decision=problem.lattice.by_rank(schedule))
            if certify(problem, simple, "").violation <= FEASIBILITY:
                return (
                    simple
                    if answer.outcome == "time_limit"
                    else replace(simple, outcome="failed", bound=None)
                )
        return answer
