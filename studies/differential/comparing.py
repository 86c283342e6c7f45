"""Solve one case with `auto` and every named solver, and judge each result by the second model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from ...base.errors import Refusal
from ...models.result import OPTIMALITY, Result, Status
from ...solvers import Settings
from ...solvers.parts import methods_for, solve_with
from .case import Case, Undecided

TIME_LIMIT = 60.0  # seconds for one solve; nearly all take a few hundredths
AGREEMENT = 2 * OPTIMALITY  # the relative gap that `optimal` allows, and as much for the other side


class Grade(StrEnum):
    """How one solver did on one instance."""

    OPTIMAL = "optimal"  # and the second model agrees
    INFEASIBLE = "infeasible"  # and the second model agrees
    UNPROVED = "unproved"  # `feasible` or `time_limit`, and all that it says is true
    INACCURATE = "inaccurate"  # the recheck rejected the answer, and all that it says is true
    REFUSED = "refused"
    WRONG = "wrong"  # a false status, objective or bound, a broken constraint, or a crash


@dataclass(frozen=True)
class Finding:
    """A grade, with the reason if it is not a proved answer."""

    grade: Grade
    reason: str = ""


def compare(case: Case, solvers: Sequence[str] | None = None) -> Mapping[str, Finding]:
    """Judge each solver on one case.

    Args:
        case: The instance and its second model.
        solvers: The names to try. By default, `auto` and all that are registered for the problem.

    Returns:
        Each solver's finding, by name.

    Raises:
        Undecided: If the second model cannot solve the instance.
    """
    problem, optimum, findings = case.problem, case.optimum(), {}
    for name in solvers or ("auto", *methods_for(type(problem))):
        try:
            result = solve_with(problem, name, Settings(TIME_LIMIT))
        except Refusal as refusal:
            findings[name] = Finding(Grade.REFUSED, str(refusal))
        except Exception as error:  # a crash is a finding, and the other solvers still run
            has_no_limit = optimum == math.inf and "no limit" in str(error)
            grade = Grade.REFUSED if has_no_limit else Grade.WRONG
            findings[name] = Finding(grade, f"raised {type(error).__name__}: {error}")
        else:
            findings[name] = judge(case, optimum, result)
    return findings


def judge(case: Case, optimum: float | None, result: Result) -> Finding:
    """Grade one result, given the second model's optimum, which is None if it has no decision."""
    fault = _fault_in_decision(case, optimum, result) or _fault_in_claims(case, optimum, result)
    if fault:
        return Finding(Grade.WRONG, f"{result.status}, but {fault}")
    if result.status in (Status.OPTIMAL, Status.INFEASIBLE):
        return Finding(Grade(result.status))
    grade = Grade.INACCURATE if result.status == Status.INACCURATE else Grade.UNPROVED
    return Finding(grade, f"{result.status}: {result.message}")


def _fault_in_decision(case: Case, optimum: float | None, result: Result) -> str | None:
    """Whatever the status, a decision must keep the constraints and have the stated objective."""
    if result.objective is None:
        return "it holds no decision." if result.succeeded else None
    score = case.score(result)
    if score.broken:
        return f"its decision breaks {', '.join(score.broken)}."
    if not _close(case, score.objective, result.objective):
        return f"its decision scores {score.objective:.10g}, not {result.objective:.10g}."
    # The decision is sound by the second model's own arithmetic, so its solver has missed it.
    if optimum is None or _better(case, result, score.objective, optimum):
        raise Undecided(f"its optimum is {optimum}, but {result.solver} has {score.objective}.")
    return None


def _fault_in_claims(case: Case, optimum: float | None, result: Result) -> str | None:
    """The second model's best decision must not disprove the status or the bound."""
    if optimum is None:
        return None
    if result.status == Status.INFEASIBLE:
        return f"the second model reaches {optimum:.10g}."
    claims = {"bound": result.bound}
    if result.status == Status.OPTIMAL:
        claims["objective"] = result.objective
    for name, claim in claims.items():
        if claim is not None and _better(case, result, optimum, claim):
            return f"its {name} is {claim:.10g} and the second model reaches {optimum:.10g}."
    return None


def _close(case: Case, one: float, other: float) -> bool:
    return abs(one - other) <= AGREEMENT * min(abs(one), abs(other)) + case.resolution


def _better(case: Case, result: Result, one: float, other: float) -> bool:
    """Whether the first objective beats the other by more than the tolerance."""
    return (one > other) == result.maximises and not _close(case, one, other)
