"""Explaining a problem that is infeasible: which constraints clash, and what is within reach."""

from dataclasses import replace

from ..models.language.ranges import NoLimit
from ..models.over_time.problem import OverTimeAllocation
from ..models.problem import Problem
from ..models.result import Result, Status
from ..models.targeting.problem import LearningTargeting
from ..models.trial.problem import OverTimeTrial
from .choosing import solve_once
from .interface import Settings
from .running import Unbounded
from .targeting.reach import why_infeasible
from .trial.prices import why_out_of_reach


def with_conflict(problem: Problem, result: Result, settings: Settings) -> Result:
    """Name the constraints that make a problem infeasible."""
    reason = _out_of_reach(problem, settings) or result.message
    conflict, minimal = _find_conflict(problem, replace(settings, any_feasible=True))
    named = ", ".join(map(repr, conflict))
    words = f"{named} cannot hold{' together' * (len(conflict) > 1)}." if conflict else ""
    if not minimal:
        words += " Time ran out before each of these was shown to play a part."
    if len(conflict) == 1 and _holds_no_decision(problem, conflict[0]):
        words += " It compares plain values, with no decision in it."
    return replace(result, conflict=conflict, message=f"{reason} {words}".strip())


def droppable_names(problem: Problem) -> tuple[str, ...]:
    """What `problem.without` can drop: the constraints, and any rank order that is imposed."""
    is_ranked = isinstance(problem, OverTimeAllocation) and problem.imposes_order
    return (*problem.constraint_names, *["ranked"] * is_ranked)


def _out_of_reach(problem: Problem, settings: Settings) -> str:
    if isinstance(problem, LearningTargeting):
        return why_infeasible(problem, settings)
    return why_out_of_reach(problem, settings) if isinstance(problem, OverTimeTrial) else ""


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
    names = droppable_names(problem)
    dropped: list[str] = []
    minimal = True
    for name in reversed(names):
        status = Status.TIME_LIMIT
        if not settings.out_of_time:
            try:
                trial = solve_once(problem.without(*dropped, name), "auto", settings)
            except NoLimit:  # it gives a big-M its range, so the others cannot be stated without it
                continue
            except Unbounded:  # so the others can hold
                continue
            status = trial.status if trial.objective is None else Status.FEASIBLE
        if status == Status.INFEASIBLE:
            dropped.append(name)
        minimal &= status != Status.TIME_LIMIT
    return tuple(name for name in names if name not in dropped), minimal
