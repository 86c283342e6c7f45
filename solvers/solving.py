"""`solve`: choose a method, run it, recheck its answer, and explain a problem that has none."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from time import perf_counter
from typing import Any, TypeVar, cast, overload

import numpy as np

from ..base import fields
from ..base.arrays import Floats, FrozenMapping
from ..base.deadline import OutOfTime
from ..base.errors import InputError, Refusal
from ..models.language.writing import Writer
from ..models.over_time.plan import Plan
from ..models.over_time.problem import OverTimeAllocation
from ..models.over_time.view import OverTimeView
from ..models.result import Result, Status
from ..models.targeting.design import Design
from ..models.targeting.problem import LearningTargeting
from ..models.trial.design import TrialDesign
from ..models.trial.problem import OverTimeTrial
from ..models.trial.program import TrialProgram
from .certify.audit import FEASIBILITY
from .interface import Answer, ProgressCallback, Settings, Solver
from .over_time.certify import ROUNDING
from .over_time.following import as_followed
from .progress import progress_lines, someone_is_watching
from .registry import FAMILIES, Problem, family_of

SOLVER_NAMES = ("auto", *dict.fromkeys(name for family in FAMILIES for name in family.solvers))

AnyProblem = TypeVar("AnyProblem", bound=Problem)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a solve. `result` is the best that it had found."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result


class Unprepared(Refusal):
    """There is no optimum to take a share of. `plan` is the solve that should have found it."""

    def __init__(self, what: str, plan: Result) -> None:
        super().__init__(f"{what} ends as {plan.status}. {plan.message}".strip())
        self.plan = plan


@overload
def solve(problem: OverTimeAllocation, solver: str | Solver = ..., **settings: Any) -> Plan: ...
@overload
def solve(problem: LearningTargeting, solver: str | Solver = ..., **settings: Any) -> Design: ...
@overload
def solve(problem: OverTimeTrial, solver: str | Solver = ..., **settings: Any) -> TrialDesign: ...
def solve(  # type: ignore[misc]
    problem: Problem,
    solver: str | Solver = "auto",
    *,
    time_limit: float | None = None,
    backend: str | None = None,
    options: Mapping[str, Any] | None = None,
    progress: ProgressCallback | None = None,
) -> Result:
    """Solve a problem, and recheck the answer from the problem's own data.

    Ctrl-C stops a long search and returns its best decision, with the status `interrupted`.

    Args:
        problem: The problem to solve.
        solver: A solver's name, or your own function from `(problem, settings)` to an `Answer`.
            The default, "auto", takes the fastest that can honour the whole problem.
        time_limit: Seconds for the whole call, with building, rechecking and explaining. By
            default there is no limit.
        backend: The Pyomo solver behind `milp`, or the CVXPY solver behind `cvxpy`.
        options: The backend's own options, such as `{"mip_rel_gap": 0.001}` for HiGHS.
        progress: A function of `(objective, bound)`, called as a search improves either. By
            default a line goes to a terminal or notebook every few seconds.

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
    settings = Settings(time_limit, backend, options or {})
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
def solve_with(problem: Problem, solver: str | Solver, settings: Settings) -> Result:
    """`solve`, as one part of a longer job: it shares a deadline, and Ctrl-C ends the whole job."""
    if settings.out_of_time:  # earlier solves have used it all, and even building takes a while
        return _too_late(problem, solver, "time ran out before this solve began.")
    return _solve_and_explain(problem, solver, settings)


def _solve_and_explain(problem: Problem, solver: str | Solver, settings: Settings) -> Result:
    try:
        result = _solve_once(problem, solver, settings)
    except Interrupted as stop:
        stopped = stop.result
        raise Interrupted(as_followed(stopped) if isinstance(stopped, Plan) else stopped) from None
    if isinstance(result, Plan):
        result = _followed(result, settings)
    if result.status != Status.INFEASIBLE:
        return result
    if isinstance(result, TrialDesign):
        problem = result.problem  # which knows the benefit to keep, if there is any plan
    try:
        return _with_conflict(problem, result, settings)
    except KeyboardInterrupt:
        raise Interrupted(result) from None  # the verdict stands, without its explanation


def _followed(plan: Plan, settings: Settings) -> Plan:
    """With scenarios, the plan as one rule that can be followed in each."""

    def solve_again(variant: OverTimeAllocation) -> Plan:
        return cast(Plan, _solve_once(variant, "auto", Settings(deadline=settings.deadline)))

    try:
        return as_followed(plan, solve_again)
    except Interrupted:
        raise Interrupted(as_followed(replace(plan, status=Status.INTERRUPTED))) from None


def prepared(problem: AnyProblem, settings: Settings) -> AnyProblem:
    """The problem, ready to be written as rows. A trial or "worst-share" first needs solves.

    Raises:
        Unprepared: One of those solves did not end as optimal.
        OutOfTime: The deadline passed before the states were built.
    """
    if isinstance(problem, OverTimeTrial):
        return _with_best_benefit(problem, settings)  # type: ignore[return-value]
    if not isinstance(problem, OverTimeAllocation) or problem.objective != "worst-share":
        return problem
    if problem.scenario_optima is not None:
        return problem
    with settings.giving_up_late():
        view = OverTimeView(problem.decision)
    hard = [rule for rule in problem.rules if rule.penalty is None]
    hard = [rule for rule in hard if not Writer(view).add(rule)[1].names_scenario]
    exact = Settings(deadline=settings.deadline)
    optima = []
    for scenario in problem.scenarios:
        # A rule on `view.spend` is about the schedule, so with rules the scenario keeps one.
        alone = replace(problem, scenarios=[scenario], objective="total", constraints=hard)
        alone = alone if hard else alone.in_scenario(scenario.name)
        plan = _solve_once(alone, "auto", exact)
        if plan.status != Status.OPTIMAL or plan.objective is None:
            raise Unprepared(f"scenario {scenario.name!r} alone", plan)
        optima.append(plan.objective if plan.objective > ROUNDING * alone.program.unit else 0.0)
    return problem.with_scenario_optima(optima)


def _with_best_benefit(trial: OverTimeTrial, settings: Settings) -> OverTimeTrial:
    if trial.best_benefit is not None:
        return trial
    with settings.giving_up_late():
        TrialProgram(trial.decision, trial.rules).program  # noqa: B018 (refuses before any solve)
    plan = _solve_once(trial.allocation, "auto", Settings(deadline=settings.deadline))
    if plan.status != Status.OPTIMAL or plan.objective is None:
        raise Unprepared("the plan with no trial", plan)
    return trial.with_best_benefit(plan.objective)


def _solve_once(problem: Problem, solver: str | Solver, settings: Settings) -> Result:
    try:
        return _choose_and_run(problem, solver, settings)
    except OutOfTime:
        return _too_late(problem, solver, "time ran out while the model was being built.")


def _choose_and_run(problem: Problem, solver: str | Solver, settings: Settings) -> Result:
    family = family_of(problem)
    try:
        problem = prepared(problem, settings)
    except Unprepared as error:
        status = Status.INACCURATE if error.plan.succeeded else error.plan.status
        return _unsolved(problem, error.plan.solver, status, str(error))
    except Interrupted as stop:
        message = "it stopped during a solve that must come first."
        stopped = _unsolved(problem, stop.result.solver, Status.INTERRUPTED, message)
        raise Interrupted(stopped) from None
    if callable(solver):
        name = getattr(solver, "__name__", type(solver).__name__)
        return _run_and_recheck(problem, name, _ignoring_its_bound(solver), settings)
    name = fields.choice("solver", solver, SOLVER_NAMES)
    if name != "auto" and name not in family.solvers:
        raise Refusal(f"{name} solves another problem. Use {', '.join(family.solvers)} or auto.")
    *faster, last = family.automatic if name == "auto" else [name]
    for name in faster:
        with settings.giving_up_late():
            if name in family.worth_trying and not family.worth_trying[name](problem):
                continue
        try:
            result = _run_and_recheck(problem, name, family.solvers[name], settings)
        except Refusal:
            continue
        # With no gap, the doubt is in the problem's integrals, which no other solver can mend.
        if result.status != Status.INACCURATE or result.gap == 0:
            return result
    return _run_and_recheck(problem, last, family.solvers[last], settings)


def _unsolved(problem: Problem, solver: str, status: Status, message: str) -> Result:
    """The result for a problem on which no solver has run."""
    kind = family_of(problem).result
    return kind(problem=problem, solver=solver, status=status, message=message)


def _too_late(problem: Problem, solver: str | Solver, message: str) -> Result:
    name = solver if isinstance(solver, str) else "yours"
    return _unsolved(problem, name, Status.TIME_LIMIT, message)


def _ignoring_its_bound(solver: Solver) -> Solver:
    """Wrap a user's solver, so that only its decision and its prices count."""

    def wrapped(problem: Problem, settings: Settings) -> Answer:
        if isinstance(problem, OverTimeAllocation) and (natives := problem.program.natives):
            raise Refusal(f"only milp can recheck the native constraint {natives[0].title!r}.")
        answer = solver(problem, settings)
        if not isinstance(answer, Answer):
            raise InputError(f"a solver must return an Answer, not {type(answer).__name__}.")
        if answer.outcome in ("infeasible", "unbounded"):
            return _confirmed(problem, answer, settings)
        prices = _as_arrays(answer.prices, problem)
        return replace(answer, prices=prices, bound=None, native_violations={})

    return wrapped


def _confirmed(problem: Problem, claim: Answer, settings: Settings) -> Answer:
    """A user's claim that there is no optimum, if a built-in solver finds the same."""
    own = Settings(deadline=settings.deadline, any_feasible=claim.outcome == "infeasible")
    result = _solve_once(problem, "auto", own)  # which raises if the objective has no limit
    if result.status == Status.INFEASIBLE:
        return Answer(None, outcome="infeasible")
    if result.objective is None and result.status == Status.TIME_LIMIT:
        return Answer(None, outcome="time_limit")
    message = (
        f"the solver calls the problem {claim.outcome}, which {result.solver} does not confirm."
    )
    return Answer(None, outcome="failed", message=message)


def _as_arrays(prices: Mapping[str, Any], problem: Problem) -> dict[str, Floats]:
    """Prices for the rows that have one, where a single number stands for every entry."""
    arrays = {}
    for row in problem.program.rows:
        if row.name in prices:
            given, entries = np.asarray(prices[row.name], dtype=float).ravel(), len(row.excess)
            if len(given) not in (1, entries) or np.isnan(given).any():
                raise InputError(f"the prices of {row.name!r} must be {entries} numbers, or one.")
            arrays[row.name] = np.resize(given, entries)
    return arrays


def _run_and_recheck(problem: Problem, name: str, solver: Solver, settings: Settings) -> Result:
    began = perf_counter()
    with settings.giving_up_late():
        problem.program  # noqa: B018 (built once and kept, so that building is timed apart)
    built = perf_counter()
    answer = solver(problem, settings)
    if answer.outcome == "unbounded" and not callable(getattr(problem, "objective", None)):
        answer = replace(answer, outcome="failed")  # every built-in objective has a limit
    if answer.outcome == "unbounded":
        raise InputError("the objective has no limit. Give its variables a lower or upper bound.")
    result = family_of(problem).certify(problem, answer, name)
    if not result.violation <= FEASIBILITY:
        result = _without_broken_decision(problem, result, answer)
    result = replace(
        result,
        nodes=answer.nodes,
        build_seconds=built - began + answer.build_seconds,
        solve_seconds=perf_counter() - built - answer.build_seconds,
    )
    if answer.outcome == "interrupted":
        raise Interrupted(result)
    return result


def _without_broken_decision(problem: Problem, result: Result, answer: Answer) -> Result:
    """Withhold a decision that breaks a hard constraint, so that nobody acts on it."""
    blank: dict[str, Any] = dict.fromkeys(family_of(problem).decision_fields)
    blank |= {"objective": None, "penalty": 0.0, "constraints": (), "variables": FrozenMapping()}
    if answer.stopped_early:
        blank["status"] = Status(answer.outcome)
        blank["message"] = "the solve stopped before it found a feasible decision."
    return replace(result, **blank)


def _with_conflict(problem: Problem, result: Result, settings: Settings) -> Result:
    """Name the constraints that make a problem infeasible."""
    reason = family_of(problem).explain(problem, settings) or result.message
    conflict, minimal = _find_conflict(problem, replace(settings, any_feasible=True))
    named = ", ".join(map(repr, conflict))
    words = f"{named} cannot hold{' together' * (len(conflict) > 1)}." if conflict else ""
    if not minimal:
        words += " Time ran out before each of these was shown to play a part."
    if len(conflict) == 1 and _holds_no_decision(problem, conflict[0]):
        words += " It compares plain values, with no decision in it."
    return replace(result, conflict=conflict, message=f"{reason} {words}".strip())


def _holds_no_decision(problem: Problem, name: str) -> bool:
    if isinstance(problem, OverTimeAllocation):
        problem = problem.with_changes(objective="total")
    if isinstance(problem, OverTimeTrial):
        problem = problem.with_best_benefit(0.0)
    rows = [row for row in problem.program.rows if row.owner == name]
    return bool(rows) and not any(row.excess.terms for row in rows)


def _find_conflict(problem: Problem, settings: Settings) -> tuple[tuple[str, ...], bool]:
    """A deletion filter: drop each constraint in turn, and keep it out if the rest still clash.

    Returns the constraints that remain, and whether there was time to show that none is spare.
    """
    is_ranked = isinstance(problem, OverTimeAllocation) and problem.imposes_order
    names = (*problem.constraint_names, *["ranked"] * is_ranked)
    dropped: list[str] = []
    minimal = True
    for name in reversed(names):
        status = Status.TIME_LIMIT
        if not settings.out_of_time:
            trial = _solve_once(problem.without(*dropped, name), "auto", settings)
            status = trial.status if trial.objective is None else Status.FEASIBLE
        if status == Status.INFEASIBLE:
            dropped.append(name)
        minimal &= status != Status.TIME_LIMIT
    return tuple(name for name in names if name not in dropped), minimal
