"""`evaluate`: score a decision that was made elsewhere, in the same terms as a solver's."""

from dataclasses import replace
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from ..models.errors import InputError
from ..models.over_time.plan import Plan
from ..models.over_time.problem import OverTimeAllocation
from ..models.result import Result, Status
from ..models.targeting.design import Design
from ..models.targeting.problem import LearningTargeting
from .audit import FEASIBILITY
from .interface import Answer
from .over_time.given import from_spend, from_thresholds, unspent
from .registry import Problem, family_of


@overload
def evaluate(problem: OverTimeAllocation, **decision: Any) -> Plan: ...
@overload
def evaluate(problem: LearningTargeting, **decision: Any) -> Design: ...
def evaluate(  # type: ignore[misc]
    problem: Problem,
    *,
    spend: ArrayLike | None = None,
    thresholds: ArrayLike | None = None,
    split_step: int | None = None,
    rho: float | None = None,
    policy: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
) -> Result:
    """Score `spend` or `thresholds` by step, a `policy` by state, or `probabilities` by person.

    The status is `infeasible` if the decision breaks a constraint, and otherwise `feasible`, or
    `optimal` where it meets the bound.
    """
    family = family_of(problem)
    if isinstance(problem, OverTimeAllocation) and problem.program.natives:
        raise InputError(
            f"evaluate cannot check the native constraint {problem.program.natives[0].title!r}."
        )
    given = [value is not None for value in (spend, thresholds, policy, probabilities)]
    if sum(given) != 1 or given[-1] != isinstance(problem, LearningTargeting):
        raise InputError(
            "give one of spend, thresholds or policy for an over-time allocation,"
            " or probabilities for learning and targeting."
        )
    if isinstance(problem, OverTimeAllocation) and spend is not None:
        decision = from_spend(problem, spend)
    elif isinstance(problem, OverTimeAllocation) and thresholds is not None:
        decision = from_thresholds(problem, thresholds, split_step, rho)
    else:
        decision = np.array(probabilities if policy is None else policy, dtype=float)
    result = family.certify(problem, Answer(decision), "given")
    if isinstance(result, Plan) and spend is not None:
        result = replace(result, message=f"{result.message} {unspent(result, spend)}".strip())
    if result.violation > FEASIBILITY:
        return replace(result, status=Status.INFEASIBLE, bound=None, proof=None)
    return result
