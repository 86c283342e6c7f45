"""Which methods run, and in what order. Only here does one solver's work pass to another."""

from collections.abc import Iterator
from dataclasses import replace
from time import perf_counter
from typing import TypeVar, overload

from ..base import fields
from ..base.deadline import OutOfTime
from ..base.errors import Refusal
from ..models.language.writing import Writer
from ..models.over_time.plan import Plan
from ..models.over_time.problem import OverTimeAllocation
from ..models.over_time.view import OverTimeView
from ..models.problem import Problem
from ..models.result import Result, Status
from ..models.targeting.design import Design
from ..models.targeting.problem import LearningTargeting
from ..models.trial.design import TrialDesign
from ..models.trial.problem import OverTimeTrial
from ..models.trial.program import TrialProgram
from .agreement import disproves
from .certify.recheck import evaluator_of
from .features import features_of
from .interface import Answer, Restart, Settings, Solver
from .method import Method
from .own_solver import checked_answer, name_of
from .registry import methods_for, solver_names
from .running import OUT_OF_TIME, Interrupted, Unbounded, or_a_simple_plan, rechecked, run_solver

AnyProblem = TypeVar("AnyProblem", bound=Problem)

_SHARE_FOR_A_RELAXATION = 0.5  # of the time that is left


class Unprepared(Refusal):
    """There is no optimum to take a share of. `plan` is the solve that should have found it."""

    def __init__(self, what: str, plan: Result) -> None:
        super().__init__(f"{what} ends as {plan.status}. {plan.message}".strip())
        self.plan = plan


@overload
def solve_once(problem: OverTimeAllocation, solver: str | Solver, settings: Settings) -> Plan: ...
@overload
def solve_once(problem: LearningTargeting, solver: str | Solver, settings: Settings) -> Design: ...
@overload
def solve_once(problem: OverTimeTrial, solver: str | Solver, settings: Settings) -> TrialDesign: ...
@overload
def solve_once(problem: Problem, solver: str | Solver, settings: Settings) -> Result: ...
def solve_once(problem: Problem, solver: str | Solver, settings: Settings) -> Result:
    """Solve and recheck, with no search for the conflict in a problem that is infeasible.

    Raises:
        Interrupted: Ctrl-C was pressed.
    """
    unsolved = evaluator_of(problem).result
    try:
        try:
            problem = prepared(problem, settings)
        except Unprepared as error:
            status = Status.INACCURATE if error.plan.succeeded else error.plan.status
            return unsolved(solver=error.plan.solver, status=status, message=str(error))
        except Interrupted as stop:
            message = "it stopped during a solve that must come first."
            stopped = unsolved(
                solver=stop.result.solver, status=Status.INTERRUPTED, message=message
            )
            raise Interrupted(stopped) from None
        began = perf_counter()
        with settings.giving_up_late():
            problem.program  # noqa: B018 (built once and kept, so that building is timed apart)
            plain = _without_linear_natives(problem, solver, settings)
        building = perf_counter() - began
        if callable(solver):
            result, is_interrupted = _run_own(problem, solver, settings)
        elif resumed := _resumed(plain, solver, settings):
            result, is_interrupted = resumed
        else:
            result, is_interrupted = _run_in_turn(plain, solver, settings)
    except OutOfTime:
        return unsolved(solver=name_of(solver), status=Status.TIME_LIMIT, message=OUT_OF_TIME)
    except Unbounded:
        if not _has_no_plan_in_rank_order(problem, settings):
            raise
        return unsolved(solver=name_of(solver), status=Status.INFEASIBLE, proof="search")
    result = replace(result, problem=problem, build_seconds=result.build_seconds + building)
    if is_interrupted:
        raise Interrupted(result)
    return result


def _has_no_plan_in_rank_order(problem: Problem, settings: Settings) -> bool:
    """Solvers impose the order only where a plan breaks it, and "unbounded" comes with no plan."""
    if not isinstance(problem, OverTimeAllocation) or not problem.imposes_order:
        return False
    any_plan = Settings(deadline=settings.deadline, any_feasible=True)
    found = solve_once(problem.with_changes(objective="total"), "auto", any_plan)
    return found.status == Status.INFEASIBLE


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
        alone = problem.with_changes(scenarios=[scenario], objective="total", constraints=hard)
        alone = alone if hard else alone.in_scenario(scenario.name)
        plan = solve_once(alone, "auto", exact)
        if plan.status != Status.OPTIMAL or plan.objective is None:
            raise Unprepared(f"scenario {scenario.name!r} alone", plan)
        optima.append(
            plan.objective if plan.objective > evaluator_of(alone).rounding(None, {}) else 0.0
        )
    return problem.with_scenario_optima(optima)


def _with_best_benefit(trial: OverTimeTrial, settings: Settings) -> OverTimeTrial:
    if trial.best_benefit is not None:
        return trial
    with settings.giving_up_late():
        TrialProgram(trial.decision, trial.rules).program  # noqa: B018 (refuses before any solve)
    plan = solve_once(trial.allocation, "auto", Settings(deadline=settings.deadline))
    if plan.status != Status.OPTIMAL or plan.objective is None:
        raise Unprepared("the plan with no trial", plan)
    return trial.with_best_benefit(plan.objective)


def _without_linear_natives(problem: Problem, solver: str | Solver, settings: Settings) -> Problem:
    """The problem with its rules in Pyomo written as plain rules, if they can be."""
    is_left_to_us = solver in ("auto", "milp") and not settings.backend
    if not (isinstance(problem, OverTimeAllocation) and problem.program.natives and is_left_to_us):
        return problem
    from .over_time.paper.pyomo_natives import with_natives_as_rules  # which imports Pyomo

    return with_natives_as_rules(problem)


def _candidates(problem: Problem, solver: str, settings: Settings) -> Iterator[Method]:
    """The named method, or else those that `auto` finds worth trying.

    Raises:
        Refusal: None of them takes the problem.
    """
    name, methods = fields.choice("solver", solver, solver_names()), methods_for(type(problem))
    if name != "auto" and name not in methods:
        raise Refusal(f"{name} solves another problem. Use {', '.join(methods)} or auto.")
    features, reason, is_taken = features_of(problem), "", False
    for method in methods.values() if name == "auto" else [methods[name]]:
        runner = method
        if method.substitute and method.obstacle(features, settings):
            runner = methods[method.substitute]
        if obstacle := runner.obstacle(features, settings):
            reason = obstacle
            continue
        with settings.giving_up_late():
            is_chosen = name != "auto" or method.worth_trying(problem)
        if is_chosen:
            is_taken = True
            yield runner
    if not is_taken:
        taking = (own for own in methods.values() if not own.obstacle(features, settings))
        able = [own.name for own in taking if own.worth_checking(problem)]
        raise Refusal(f"{reason} Use {' or '.join(able)}." if able else reason)


def _resumed(problem: Problem, solver: str, settings: Settings) -> tuple[Result, bool] | None:
    """Carry on from where the solve of `settings.start` stopped, as `_run_in_turn` would end.

    None if that cannot be done or proves nothing, so a start can cost time but never accuracy.
    """
    restart = settings.start.restart if settings.start else None
    if not isinstance(restart, Restart) or solver not in ("auto", restart.solver):
        return None
    if settings.backend or settings.options or not restart.fits(problem):
        return None
    began = perf_counter()
    try:
        answer = run_solver(restart.resume, problem, settings)
    except Refusal:
        return None
    if answer.decision is None and answer.outcome != "interrupted":
        return None
    result = replace(rechecked(problem, answer, restart.solver, began), tried=(restart.solver,))
    is_proved = result.status == Status.OPTIMAL and (result.gap or 0) <= restart.gap
    is_cut_short = answer.stopped_early and result.objective is not None
    if is_proved or is_cut_short or answer.outcome == "interrupted":
        return result, answer.outcome == "interrupted"
    return None


def _run_in_turn(problem: Problem, solver: str, settings: Settings) -> tuple[Result, bool]:
    """Run each candidate until one settles the problem. Each starts from the last one's result.

    Returns the result, and whether Ctrl-C ended the search.
    """
    began, tried = perf_counter(), list[str]()
    earlier: tuple[Answer, Result] | None = None  # one that is sound, but leaves a gap
    result, refusals = None, list[Refusal]()
    for method in _candidates(problem, solver, settings):
        own = _starting_from(earlier[1], settings) if earlier else settings
        try:
            if method.relaxation:
                own = replace(own, start=_solved_relaxation(method.relaxation(problem), settings))
                tried += own.start.tried if own.start else ()
            answer = run_solver(method.solve, problem, own)
        except Refusal as error:
            refusals.append(error)
            continue
        except Interrupted:
            answer = Answer(None, outcome="interrupted")
        tried.append(method.name)
        result, finder = rechecked(problem, answer, method.name, began), method.name
        if earlier and (result.status != Status.OPTIMAL or disproves(earlier[1], result)):
            better, finder = _best_of(earlier, (answer, result))
        else:
            better = or_a_simple_plan(problem, answer, result, settings)
        if better is not answer:
            answer, result = better, rechecked(problem, better, finder, began)
        result = replace(result, tried=tuple(tried))
        if answer.stopped_early or _is_settled(result, settings):
            return result, answer.outcome == "interrupted"
        if result.objective is not None:
            earlier = answer, result
    if result is None:
        raise _with_every_reason(refusals)
    return result, False


def _with_every_reason(refusals: list[Refusal]) -> Refusal:
    """The last refusal, after the others' first sentences. Their remedy was the next method."""
    *earlier, last = refusals
    reasons = (str(refusal).partition(". ")[0].removesuffix(".") + "." for refusal in earlier)
    new = [reason for reason in dict.fromkeys(reasons) if reason not in str(last)]
    return Refusal(" ".join([*new, str(last)])) if new else last


def _is_settled(result: Result, settings: Settings) -> bool:
    """Whether there is nothing that another method could add."""
    if result.status == Status.INACCURATE:
        return result.gap == 0  # the doubt is then in the problem's own integrals
    return result.status != Status.FEASIBLE or settings.any_feasible


def _solved_relaxation(relaxed: Problem, settings: Settings) -> Result | None:
    quiet = Settings(deadline=settings.deadline, any_feasible=settings.any_feasible)
    try:
        return solve_once(relaxed, "auto", quiet.with_share_of_time(_SHARE_FOR_A_RELAXATION))
    except Refusal:  # it is too large
        return None


def _starting_from(earlier: Result, settings: Settings) -> Settings:
    """Settings whose progress never falls behind an earlier result."""
    better, tighter = (max, min) if earlier.maximises else (min, max)

    def progress(objective: float | None, bound: float | None) -> None:
        objectives = [value for value in (objective, earlier.objective) if value is not None]
        bounds = [value for value in (bound, earlier.bound) if value is not None]
        settings.progress(better(objectives, default=None), tighter(bounds, default=None))

    return replace(settings, start=earlier, progress=progress)


def _best_of(earlier: tuple[Answer, Result], later: tuple[Answer, Result]) -> tuple[Answer, str]:
    """The better decision with the tighter bound, and the method that found that decision."""
    (first, before), (second, after) = earlier, later
    sign = 1 if before.maximises else -1
    assert before.objective is not None
    has_improved = after.objective is not None and sign * (after.objective - before.objective) > 0
    bounds = [sign * r.bound for r in (before, after) if r.bound is not None]
    # A bound that the earlier decision beats is false.
    bounds = [bound for bound in bounds if bound >= sign * before.objective]
    best = replace(
        second if has_improved else first,
        bound=sign * min(bounds) if bounds else None,
        outcome=second.outcome if second.stopped_early else "finished",
        nodes=(first.nodes or 0) + (second.nodes or 0),
    )
    return best, after.solver if has_improved else before.solver


def _run_own(problem: Problem, solver: Solver, settings: Settings) -> tuple[Result, bool]:
    """Run a user's solver. Its claim that there is no optimum stands only if `auto` confirms it."""
    began, name = perf_counter(), name_of(solver)
    answer = checked_answer(solver, problem, settings)
    if answer.outcome in ("infeasible", "unbounded"):
        own = Settings(deadline=settings.deadline, any_feasible=answer.outcome == "infeasible")
        second = solve_once(problem, "auto", own)  # which raises if the objective has no limit
        if second.status == Status.INFEASIBLE:
            return replace(second, solver=name, tried=(name, *second.tried)), False
        if second.objective is None and second.status == Status.TIME_LIMIT:
            answer = Answer(None, outcome="time_limit")
        else:
            claim = f"the solver calls the problem {answer.outcome}"
            message = f"{claim}, which {second.solver} does not confirm."
            answer = Answer(None, outcome="failed", message=message)
    result = replace(rechecked(problem, answer, name, began), tried=(name,))
    return result, answer.outcome == "interrupted"
