"""Running one method on one problem, and rechecking its answer."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from ..base.arrays import FrozenMapping
from ..base.deadline import OutOfTime, catching_ctrl_c, giving_up_at, grace
from ..base.errors import InputError
from ..models.over_time.problem import OverTimeAllocation
from ..models.problem import Problem
from ..models.result import FEASIBILITY, Result, Status
from .certify.recheck import certify, evaluator_of
from .interface import Answer, Settings, Solver
from .over_time.simple_plans import simple_plan
from .tangents import solve_by_tangents

OUT_OF_TIME = "time ran out while the model was being built."


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a solve. `result` is the best that it had found."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result


class Unbounded(InputError):
    """The problem is feasible, and its objective has no limit."""


def run_solver(solve: Solver, problem: Problem, settings: Settings) -> Answer:
    """A built-in solver's answer. Ctrl-C ends its search, and is noted in the outcome."""
    with catching_ctrl_c() as ctrl_c:
        try:
            if problem.program.envelopes:
                solve = partial(solve_by_tangents, solve)
            answer = _with_a_price_for_each_entry(solve(problem, settings), problem)
        except OutOfTime:
            answer = Answer(None, outcome="time_limit", message=OUT_OF_TIME)
    return replace(answer, outcome="interrupted", message="") if ctrl_c.pressed else answer


def rechecked(problem: Problem, answer: Answer, solver: str, began: float) -> Result:
    """The result of an answer, from a solve that `began` at this moment of `perf_counter`.

    It holds no decision that breaks a hard constraint, so that nobody acts on one.

    Raises:
        Unbounded: The objective has no limit.
    """
    if answer.outcome == "unbounded":
        if callable(getattr(problem, "objective", None)):
            raise Unbounded(
                "the objective has no limit. Give its variables a lower or upper bound."
            )
        answer = replace(answer, outcome="failed")  # every built-in objective has a limit
    result = certify(problem, answer, solver)
    if not result.violation <= FEASIBILITY:
        result = replace(result, **_without_its_decision(problem, answer))
    return replace(
        result,
        nodes=answer.nodes,
        restart=answer.restart,
        build_seconds=answer.build_seconds,
        solve_seconds=perf_counter() - began - answer.build_seconds,
    )


def or_a_simple_plan(
    problem: Problem, answer: Answer, result: Result, settings: Settings
) -> Answer:
    """The answer itself, unless it left no plan and no proof, and a simple plan is feasible.

    A solve that ran out of time then still has a plan, and a false "infeasible" is found out.
    """
    is_unproved = result.status == Status.INFEASIBLE and result.proof == "search"
    has_no_plan = result.objective is None and (answer.stopped_early or is_unproved)
    if has_no_plan and isinstance(problem, OverTimeAllocation):
        deadline = perf_counter() if answer.outcome == "interrupted" else settings.deadline
        with suppress(OutOfTime), giving_up_at(deadline), grace():
            if (plan := simple_plan(problem)) is not None:
                if is_unproved:
                    return replace(plan, outcome="failed")
                return replace(
                    answer, decision=plan.decision, auxiliaries=plan.auxiliaries, message=""
                )
    return answer


def _with_a_price_for_each_entry(answer: Answer, problem: Problem) -> Answer:
    """One number stands for every entry of its row, as it does for a user's own solver."""
    spread = {
        row.name: np.full(len(row.excess), answer.prices[row.name])
        for row in problem.program.rows
        if np.isscalar(answer.prices.get(row.name))
    }
    return replace(answer, prices={**answer.prices, **spread})


def _without_its_decision(problem: Problem, answer: Answer) -> Mapping[str, Any]:
    blank: dict[str, Any] = dict.fromkeys(evaluator_of(problem).decision_fields)
    blank |= {"objective": None, "penalty": 0.0, "constraints": (), "variables": FrozenMapping()}
    if answer.stopped_early:
        blank["status"] = Status(answer.outcome)
        blank["message"] = "the solve stopped before it found a feasible decision."
    return blank
