"""`milp`: the MILP as matrices, straight to HiGHS or another backend.

Most of the model rarely matters, so it is solved in part and grown only where a check demands: rank
binaries where the order breaks, and rare states while the prices leave a gap. For the same model
in full and in Pyomo, see `paper/pyomo_model.py`.
"""

from contextlib import suppress
from dataclasses import replace
from time import perf_counter

import numpy as np

from ....base.deadline import OutOfTime, check_time, giving_up_at
from ....models.over_time.plan import Plan
from ....models.over_time.problem import OverTimeAllocation
from ....models.result import Status
from ...certify.recheck import certify, evaluator_of
from ...features import Feature
from ...interface import Answer, Settings
from ...lp.program import LinearProgram, Solved
from ...method import Method, always
from ..columns.choosing import suits_descent
from ..earlier_plans import best_so_far, integers_of
from ..rare_states import COARSE, FINE, NEGLIGIBLE, ROUGH, worth_a_variable
from ..simple_plans import leaving_time_for_a_plan
from .formulation import formulate
from .restart import Attempt, KeptBasis, prices_by_descent, solve_from_prices

# The gap that is not worth a further solve with rarer states, by the size of the lattice.
_GAP_IF_SMALL, _GAP_IF_LARGE, _LARGE = 1e-10, 1e-7, 5_000
_WORTH_A_ROUGH_SOLVE = 400  # states that it leaves out, if they are also a third of them
_WORTH_A_SOLVE = 1_000  # states, whose pivots take as long as building a program and reading it
_ROOM = 10  # a finer scale is set by a budget this many times what a first plan spends
_LEAST_BUDGET = 1e-9  # of the old scale, where that plan spends nothing


def solve_milp(problem: OverTimeAllocation, settings: Settings) -> Answer:
    """Solve under any constraints, building no more of the model than the proof needs."""
    search = _Search(problem, leaving_time_for_a_plan(problem, settings))
    if problem.program.has_integers:
        return search.in_order()
    answer, plan = search.on_more_and_more_states()
    if plan is None or plan.policy is None or plan.status == Status.OPTIMAL:
        return answer
    return _on_a_finer_scale(plan, search.settings) or answer


def _takes_matrices(backend: str) -> bool:
    from ...lp.backends.dispatch import takes_matrices  # which imports highspy

    return takes_matrices(backend)


MILP = Method(
    "milp",
    OverTimeAllocation,
    solve_milp,
    takes=set(Feature) - {Feature.NATIVE},
    worth_trying=always,
    takes_backend=_takes_matrices,
    substitute="milp-full",
)


class _Search:
    """Solves growing parts of one problem's MILP."""

    def __init__(self, problem: OverTimeAllocation, settings: Settings) -> None:
        self.problem, self.settings = problem, settings
        self._build_seconds, self._nodes = 0.0, 0
        self._enough = _GAP_IF_SMALL if problem.lattice.size < _LARGE else _GAP_IF_LARGE
        self._is_plain = not (settings.backend or settings.options)  # so HiGHS is ours to steer
        self._prices = settings.start.row_prices if isinstance(settings.start, Plan) else {}
        self._part: Attempt | None = None  # the latest linear program, on fewer states
        self._start = integers_of(settings.start, problem)

    def on_more_and_more_states(self) -> tuple[Answer, Plan | None]:
        """Take in rarer states until the prices show that the rest do not matter.

        Returns the answer, and its recheck unless the solve stopped early.
        """
        earlier: Attempt | None = None
        descends = self._is_plain and suits_descent(self.problem)
        if descends and not self._prices:
            with suppress(OutOfTime), giving_up_at(self.settings.deadline):
                self._prices = prices_by_descent(self.problem, self.settings)
        for level in self._levels(may_be_rough=self._is_plain and not descends):
            attempt = self._attempt(level)
            if attempt and self._is_short_of_its_bound(attempt.solved):
                earlier = attempt  # only its prices are needed, unless time runs out
                continue
            answer = self._read(attempt)[0]
            if answer.stopped_early:
                break
            plan, earlier = certify(self.problem, answer), attempt
            if plan.status == Status.OPTIMAL and (plan.gap or 0) <= self._enough:
                return answer, plan
        else:
            answer = self.in_order()
        if answer.stopped_early:
            return best_so_far(
                self.problem, self._read(earlier)[0], answer
            ) if earlier else answer, None
        return answer, certify(self.problem, answer)

    def _levels(self, may_be_rough: bool) -> list[float]:
        """The levels of rarity to try before the last. Each must leave out enough to repay it."""
        rough, coarse, fine = (
            np.count_nonzero(worth_a_variable(self.problem, own)) for own in (ROUGH, COARSE, FINE)
        )
        tries_coarse = fine - coarse > _WORTH_A_SOLVE
        left_out = (coarse if tries_coarse else fine) - rough
        begins_roughly = may_be_rough and left_out > max(_WORTH_A_ROUGH_SOLVE, rough / 2)
        is_worth_it = {ROUGH: begins_roughly, COARSE: tries_coarse, FINE: True}
        return [level for level, is_tried in is_worth_it.items() if is_tried]

    def _is_short_of_its_bound(self, solved: Solved) -> bool:
        """Whether its prices show that the states which were left out matter."""
        prices, scaled = solved.prices(self.problem.program.rows), solved.scaled.objective
        if not prices or scaled is None:
            return False
        evaluator, objective = evaluator_of(self.problem), scaled * solved.program.unit
        bound = -evaluator.least_cost(prices, solved.values or {})
        return bound - objective > max(
            self._enough * abs(objective), evaluator.rounding("search", {})
        )

    def in_order(self) -> Answer:
        """Add rank binaries in the queues where the solution breaks the order, until it holds."""
        ranked: frozenset[int] = frozenset()
        answer, disordered = self._read(self._attempt(NEGLIGIBLE))
        while answer.outcome == "finished" and disordered - ranked:
            plan = certify(self.problem, answer)
            if plan.status == Status.OPTIMAL:  # the disorder was a tie
                break
            ranked |= disordered
            later, disordered = self._read(self._attempt(NEGLIGIBLE, ranked))
            answer = best_so_far(self.problem, replace(answer, bound=plan.bound), later)
        return answer

    def _attempt(self, level: float, ranked: frozenset[int] = frozenset()) -> Attempt | None:
        """Solve without the states that are rare at this level, with binaries in these queues.

        Returns None if time ran out while the model was being built.
        """
        began = perf_counter()
        try:
            with giving_up_at(self.settings.deadline):
                formulation = formulate(self.problem, level, ranked)
                check_time()
                program = LinearProgram(formulation.program)
        except OutOfTime:
            return None
        finally:
            self._build_seconds += perf_counter() - began
        if program.has_integers or not self._is_plain:
            return Attempt(formulation, program.solve(self.settings, self._start))
        solved = solve_from_prices(formulation, program, self._prices, self.settings, self._part)
        self._prices = solved.prices(self.problem.program.rows)
        attempt = Attempt(formulation, solved)
        self._part = attempt if len(formulation.states) else None
        return attempt

    def _read(self, attempt: Attempt | None) -> tuple[Answer, frozenset[int]]:
        """An attempt's answer, put in rank order, and the queues in which it was not."""
        if attempt is None:
            return Answer(None, outcome="time_limit"), frozenset()
        formulation, solved = attempt
        policy, disordered = None, frozenset[int]()
        if solved.values is not None:
            policy, disordered = formulation.policy(solved.values, solved.program.has_integers)
        answer = solved.answer(policy, self.problem.program)
        if self._is_plain and not solved.integers_fixed and answer.outcome == "finished":
            restart = KeptBasis(self.problem, formulation, solved.program, self._enough)
            answer = replace(answer, restart=restart)
        self._nodes += answer.nodes or 0
        nodes = None if answer.nodes is None else self._nodes
        return replace(answer, build_seconds=self._build_seconds, nodes=nodes), disordered


def _on_a_finer_scale(plan: Plan, settings: Settings) -> Answer | None:
    """An optimal answer, if the only trouble with this plan was the scale.

    Where constraints hold spending far below the budget, it is lost in the tolerances. A smaller
    budget sets a finer scale, and the answer is rechecked against the true one.
    """
    problem = plan.problem
    smaller = _ROOM * float(plan.spend.sum()) + _LEAST_BUDGET * float(
        np.max(problem.decision.scale)
    )
    if smaller >= problem.budget:
        return None
    rescaled = problem.with_changes(budget=smaller)
    if problem.scenario_optima is not None:
        rescaled = rescaled.with_scenario_optima(problem.scenario_optima.tolist())
    finer = replace(_Search(rescaled, settings).on_more_and_more_states()[0], bound=None)
    return finer if certify(problem, finer).status == Status.OPTIMAL else None
