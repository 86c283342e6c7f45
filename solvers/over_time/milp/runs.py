"""Solving one submodel after another through Pyomo, against one deadline."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from ....base.arrays import Floats
from ....base.deadline import OutOfTime, check_time, giving_up_at
from ....models.over_time.constraints import WholeTreatments
from ....models.over_time.problem import OverTimeAllocation
from ...interface import GRACE, Answer, Settings
from ..certify import audit_answer
from ..pricing.scope import budget_left
from .formulation import Formulation, Submodel, formulate
from .reading import read_policy

if TYPE_CHECKING:
    from .pyomo_model import PyomoModel

SECONDS_TO_CLEAN_UP = 1.0  # allowed past the deadline, for the solve with the integers fixed
_SECONDS_TO_ROLL_OUT_A_STATE = 2e-7


def leaving_time_for_a_plan(problem: OverTimeAllocation, settings: Settings) -> Settings:
    """Settings for a search that ends in time to roll out its answer, or else a simple plan."""
    reserve = _SECONDS_TO_ROLL_OUT_A_STATE * problem.lattice.gains.size
    return replace(settings, deadline=settings.deadline - reserve)


class Runner:
    """Solves parts of one problem's MILP, and turns each solution into a policy.

    Args:
        problem: The problem.
        settings: The backend and the deadline.
        start: A feasible plan, whose auxiliary variables each solve is offered as a first solution.

    Attributes:
        submodel: That of the latest solve.
        disordered: The queues in which the latest solution broke the rank order.
    """

    def __init__(
        self, problem: OverTimeAllocation, settings: Settings, start: Answer | None = None
    ) -> None:
        self.problem, self._deadline = problem, settings.deadline
        self.settings = leaving_time_for_a_plan(problem, settings)
        self._start = start.auxiliaries if start else {}
        self.submodel = Submodel()
        self.disordered: frozenset[int] = frozenset()
        self._build_seconds, self._nodes = 0.0, 0

    def solve(self, submodel: Submodel) -> Answer:
        """Solve; then, if there are integers, fix them and solve for prices and clean values."""
        self.submodel, self.disordered = submodel, frozenset()
        try:
            with giving_up_at(self.settings.deadline):
                formulation, model = self._build(submodel)
        except TimeoutError:
            return self.with_a_simple_plan(Answer(None, outcome="time_limit"))
        from ...lp.backends import run

        program, settings = self.problem.program, self.settings
        integer, unit = model.has_integers, model.matrices.unit

        def progress(objective: float | None, bound: float | None) -> None:
            settings.progress(objective and objective * unit, bound and bound * unit)

        for block in program.variables if self._start else ():
            model.set_value(block, self._start[block.name])
        seconds, has_start = settings.seconds_left, bool(self._start)
        first = run(model.model, settings, seconds, integer, start=has_start, progress=progress)
        last = first
        self._nodes += first.nodes
        bound = first.bound if integer or program.natives else None  # else prices give the bound
        answer = Answer(
            None,
            bound=bound * unit if bound is not None and np.isfinite(bound) else None,
            outcome=first.outcome,
            message=first.message,
            build_seconds=self._build_seconds,
            nodes=self._nodes if integer else None,
        )
        if not first.found:
            return self.with_a_simple_plan(answer)
        if integer:
            model.fix_integers()
            seconds = max(settings.seconds_left, SECONDS_TO_CLEAN_UP)
            last = run(model.model, replace(settings, any_feasible=False), seconds, False)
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

    def _build(self, submodel: Submodel) -> tuple[Formulation, PyomoModel]:
        began = perf_counter()
        try:
            check_time()
            formulation = formulate(self.problem, submodel)
            check_time()
            from .pyomo_model import PyomoModel  # Pyomo takes a while to import

            return formulation, PyomoModel(formulation)
        finally:
            self._build_seconds += perf_counter() - began

    def _native_violations(
        self, formulation: Formulation, model: PyomoModel, policy: Floats
    ) -> dict[str, float]:
        """Only Pyomo can evaluate native constraints, so the roll-out is loaded into it."""
        if not self.problem.program.natives:
            return {}
        lattice, decision = self.problem.lattice, self.problem.decision
        blocks = [*decision.tallies, decision.share, decision.left]
        values = decision.values(policy, lattice.present(policy), blocks)
        shares = values[decision.share].reshape(lattice.gains.shape)
        values[formulation.share] = shares[:, formulation.states].ravel()
        values[formulation.left] = values[decision.left][formulation.states]
        for block, value in values.items():
            model.set_value(block, value)
        return model.native_violations()

    def with_a_simple_plan(self, answer: Answer) -> Answer:
        """With no plan from the solver, the first of a few simple ones that is feasible, if any.

        A solve that ran out of time then still has a plan. If the solver said "infeasible", a
        feasible plan shows that rounding misled it, and the outcome becomes "failed".
        """
        if self.problem.program.natives or answer.outcome == "unbounded":
            return answer
        lattice = self.problem.lattice
        late = max(self._deadline + GRACE, perf_counter() + GRACE / 2)  # a backend may overrun
        with suppress(OutOfTime), giving_up_at(late):
            for policy in _simple_policies(self.problem):
                # Which rounds to open is plain here, and a search for them can take long.
                is_open = lattice.by_cell(policy).any(axis=1)
                rounds = {self.problem.decision.rounds.name: is_open.astype(float)}
                simple = replace(answer, decision=policy, auxiliaries=rounds)
                audit = audit_answer(self.problem, simple)[2]
                if not audit.broken:
                    chosen = {b.name: audit.values[b] for b in self.problem.program.variables}
                    simple = replace(simple, auxiliaries=chosen)
                    failed = replace(simple, outcome="failed", bound=None)
                    return simple if answer.stopped_early else failed
        return answer


def _simple_policies(problem: OverTimeAllocation) -> Iterator[Floats]:
    """Spend the budget evenly over the steps, or all at once, or not at all.

    Each group gets the first treatment for the same share of its people.
    """
    lattice = problem.lattice
    for steps in lattice.open_steps, lattice.open_steps[:1]:
        at = np.array(steps) - 1
        share = budget_left(problem) / (problem.treatment_costs[at, :, 0] @ problem.sizes).sum()
        people = np.zeros(problem.treatment_costs.shape)
        people[at, :, 0] = problem.sizes * min(share, 1 / len(at))
        if any(isinstance(rule, WholeTreatments) for rule in problem.rules):
            people = np.diff(np.floor(people.cumsum(axis=0) + 1e-9), axis=0, prepend=0)
        yield lattice.by_rank(np.tile(people, (1, lattice.scenarios, 1)))
    yield np.zeros(lattice.gain.shape)
