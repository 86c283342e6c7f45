"""`solve`: choose a method, run it, recheck its answer, and explain a problem that has none."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, overload

from ..base.errors import InputError
from ..models.over_time.plan import Plan
from ..models.over_time.problem import OverTimeAllocation
from ..models.problem import Problem
from ..models.result import Result, Status
from ..models.targeting.design import Design
from ..models.targeting.problem import LearningTargeting
from ..models.trial.design import TrialDesign
from ..models.trial.problem import OverTimeTrial
from .certify.recheck import evaluator_of
from .choosing import solve_once
from .conflicts import with_conflict
from .interface import ProgressCallback, Settings, Solver
from .over_time.following import as_followed
from .own_solver import name_of
from .progress import progress_lines, someone_is_watching
from .running import Interrupted
from .ties import with_most_benefit


@overload
def solve(problem: OverTimeAllocation, solver: str | Solver = ..., **settings: Any) -> Plan: ...
@overload
def solve(problem: LearningTargeting, solver: str | Solver = ..., **settings: Any) -> Design: ...
@overload
def solve(problem: OverTimeTrial, solver: str | Solver = ..., **settings: Any) -> TrialDesign: ...
@overload
def solve(problem: Problem, solver: str | Solver = ..., **settings: Any) -> Result: ...
def solve(  # type: ignore[misc]
    problem: Problem,
    solver: str | Solver = "auto",
    *,
    time_limit: float | None = None,
    backend: str | None = None,
    options: Mapping[str, Any] | None = None,
    progress: ProgressCallback | None = None,
    start: Result | None = None,
) -> Result:
    """Solve a problem, and recheck the answer from the problem's own data.

    Ctrl-C stops a long search and returns its best decision, with the status `interrupted`.

    Args:
        problem: The problem to solve.
        solver: A solver's name, or your own function from `(problem, settings)` to an `Answer`.
            The default, "auto", takes the fastest that can honour the whole problem.
        time_limit: Seconds for the whole call, with building, rechecking and explaining. By
            default there is no limit.
        backend: The solver behind `milp` and `milp-full`, or the CVXPY solver behind `cvxpy`.
        options: The backend's own options, such as `{"mip_rel_gap": 0.001}` for HiGHS.
        progress: A function of `(objective, bound)`, called as a search improves either. By
            default a line goes to a terminal or notebook every few seconds.
        start: An earlier result, for a warm start. It helps most where only limits have changed,
            such as the budget or a cap. One that is of no use is ignored.

    Returns:
        A `Plan` for an over-time allocation, a `Design` for learning and targeting, or a
        `TrialDesign` for a trial over time. Whatever its status, it holds a decision only if that
        keeps every hard constraint.

    Raises:
        Refusal: The solver cannot honour part of the problem, which the message names.
        InputError: A setting or a constraint is malformed.

    Example:
        >>> from forestall.models import BetaPrior, OverTimeAllocation
        >>> plan = solve(OverTimeAllocation(prior=BetaPrior(1, 1), horizon=5, budget=0.1))
        >>> print(plan.status, round(plan.objective, 6))
        optimal 0.085714
    """
    if start is not None and not isinstance(start, Result):
        raise InputError(f"start must be a result of solve, not a {type(start).__name__}.")
    settings = Settings(time_limit, backend, options or {}, start=start)
    shows_lines = progress is None and someone_is_watching()
    with progress_lines() if shows_lines else nullcontext(progress or settings.progress) as report:
        try:
            return _solve_and_explain(problem, solver, replace(settings, progress=report))
        except Interrupted as stop:
            return stop.result


@overload
def solve_with(problem: OverTimeAllocation, solver: str | Solver, settings: Settings) -> Plan: ...
@overload
def solve_with(problem: LearningTargeting, solver: str | Solver, settings: Settings) -> Design: ...
@overload
def solve_with(problem: OverTimeTrial, solver: str | Solver, settings: Settings) -> TrialDesign: ...
@overload
def solve_with(problem: Problem, solver: str | Solver, settings: Settings) -> Result: ...
def solve_with(problem: Problem, solver: str | Solver, settings: Settings) -> Result:
    """`solve`, as one part of a longer job: it shares a deadline, and Ctrl-C ends the whole job."""
    if settings.out_of_time:  # earlier solves have used it all, and even building takes a while
        message = "time ran out before this solve began."
        unsolved = evaluator_of(problem).result
        return unsolved(solver=name_of(solver), status=Status.TIME_LIMIT, message=message)
    return _solve_and_explain(problem, solver, settings)


class Series:
    """`solve_with` for similar problems, each from the latest result that holds a decision."""

    def __init__(self) -> None:
        self._latest: Result | None = None

    @overload
    def solve(
        self, problem: OverTimeAllocation, solver: str | Solver, settings: Settings
    ) -> Plan: ...
    @overload
    def solve(self, problem: Problem, solver: str | Solver, settings: Settings) -> Result: ...
    def solve(self, problem: Problem, solver: str | Solver, settings: Settings) -> Result:
        """The next problem's result."""
        result = solve_with(problem, solver, replace(settings, start=self._latest))
        if result.objective is not None:
            self._latest = result
        return result


def _solve_and_explain(problem: Problem, solver: str | Solver, settings: Settings) -> Result:
    try:
        result = solve_once(problem, solver, settings)
    except Interrupted as stop:
        stopped = stop.result
        raise Interrupted(as_followed(stopped) if isinstance(stopped, Plan) else stopped) from None
    if isinstance(result, Plan):
        result = _followed(result, settings)
        if not callable(solver):  # a user's own is judged on its own decision
            result = _with_ties_broken(result, settings)
    if result.status != Status.INFEASIBLE:
        return result
    if isinstance(result, TrialDesign):
        problem = result.problem  # which knows the benefit to keep, if there is any plan
    try:
        return with_conflict(problem, result, settings)
    except KeyboardInterrupt:
        raise Interrupted(result) from None  # the verdict stands, without its explanation


def _with_ties_broken(plan: Plan, settings: Settings) -> Plan:
    """Under "max-min" or "worst-share", the plan with what is left of the budget put to use."""

    def solve_again(variant: OverTimeAllocation, own: Settings) -> Plan:
        return _followed(solve_once(variant, "auto", own), own)

    try:
        return with_most_benefit(plan, solve_again, settings)
    except KeyboardInterrupt:
        raise Interrupted(plan) from None


def _followed(plan: Plan, settings: Settings) -> Plan:
    """With scenarios, the plan as one rule that can be followed in each."""

    def solve_again(variant: OverTimeAllocation) -> Plan:
        return solve_once(variant, "auto", Settings(deadline=settings.deadline, start=plan))

    try:
        return as_followed(plan, solve_again)
    except Interrupted:
        raise Interrupted(as_followed(replace(plan, status=Status.INTERRUPTED))) from None
