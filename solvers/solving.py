"""`solve`: choose a method, run it, recheck its answer, and explain a problem that has none."""

from collections.abc import Mapping
from dataclasses import replace
from time import perf_counter
from typing import Any, overload

from ..models import fields
from ..models.errors import InputError, Refusal
from ..models.over_time.plan import Plan
from ..models.over_time.problem import OverTimeAllocation
from ..models.result import Result, Status
from ..models.targeting.design import Design
from ..models.targeting.problem import LearningTargeting
from .interface import Answer, Settings, Solver
from .registry import OVER_TIME, TARGETING, Problem, family_of

SOLVER_NAMES = ("auto", *OVER_TIME.solvers, *TARGETING.solvers)


@overload
def solve(problem: OverTimeAllocation, solver: str | Solver = ..., **settings: Any) -> Plan: ...
@overload
def solve(problem: LearningTargeting, solver: str | Solver = ..., **settings: Any) -> Design: ...
def solve(  # type: ignore[misc]
    problem: Problem,
    solver: str | Solver = "auto",
    *,
    time_limit: float | None = None,
    backend: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Result:
    """Solve a problem, and recheck the answer from the problem's own data.

    `solver` is a name or your own function from `(problem, settings)` to an `Answer`. `auto` takes
    the fastest that can honour the whole problem. `backend` names the Pyomo solver behind `milp` or
    the CVXPY solver behind `cvxpy`, and `options` go to it. `time_limit` is in seconds.
    """
    settings = Settings(time_limit, backend, options or {})
    result = _attempt(problem, solver, settings)
    if result.status != Status.INFEASIBLE:
        return result
    conflict = _conflict(problem, settings)
    named = ", ".join(map(repr, conflict))
    clash = f"{named} cannot hold{' together' * (len(conflict) > 1)}." if conflict else ""
    rows = [row for row in problem.program.rows if row.owner in conflict]
    if len(conflict) == 1 and rows and not any(row.excess.terms for row in rows):
        clash += " It compares plain values, with no decision in it."
    return replace(result, conflict=conflict, message=f"{result.message} {clash}".strip())


def _attempt(problem: Problem, solver: str | Solver, settings: Settings) -> Result:
    family = family_of(problem)
    if callable(solver):
        name = getattr(solver, "__name__", type(solver).__name__)
        return _timed(problem, name, _untrusted(solver), settings)
    name = fields.choice("solver", solver, SOLVER_NAMES)
    if name != "auto" and name not in family.solvers:
        raise Refusal(f"{name} solves the other problem. Use {', '.join(family.solvers)} or auto.")
    *faster, last = family.automatic if name == "auto" else [name]
    for name in faster:
        try:
            result = _timed(problem, name, family.solvers[name], settings)
        except Refusal:
            continue
        if result.status != Status.INACCURATE or result.gap == 0:
            return result
    return _timed(problem, last, family.solvers[last], settings)


def _untrusted(solver: Solver) -> Solver:
    """A user's solver, heard only on what can be rechecked: its decision and its prices."""

    def heard(problem: Problem, settings: Settings) -> Answer:
        if isinstance(problem, OverTimeAllocation) and (natives := problem.program.natives):
            raise Refusal(f"only milp can recheck the native constraint {natives[0].title!r}.")
        answer = solver(problem, settings)
        if not isinstance(answer, Answer):
            raise InputError(f"a solver must return an Answer, not {type(answer).__name__}.")
        return replace(answer, bound=None, native_violations={})

    return heard


def _timed(problem: Problem, name: str, solver: Solver, settings: Settings) -> Result:
    began = perf_counter()
    problem.program  # noqa: B018 (built once and kept, so that building is timed apart)
    built = perf_counter()
    answer = solver(problem, settings)
    result = family_of(problem).certify(problem, answer, name)
    return replace(
        result,
        build_seconds=built - began + answer.build_seconds,
        solve_seconds=perf_counter() - built - answer.build_seconds,
    )


def _conflict(problem: Problem, settings: Settings) -> tuple[str, ...]:
    """A deletion filter: drop each constraint in turn, and keep it out if the rest still clash."""
    dropped: list[str] = []
    for name in reversed(problem.constraint_names):
        if _attempt(problem.without(*dropped, name), "auto", settings).status == Status.INFEASIBLE:
            dropped.append(name)
    return tuple(name for name in problem.constraint_names if name not in dropped)
