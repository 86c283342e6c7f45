"""`evaluate`: score a decision that was made elsewhere, in the same terms as a solver's."""

from dataclasses import replace
from typing import Any, overload

from numpy.typing import ArrayLike

from ..base import fields
from ..base.errors import InputError
from ..models.over_time.plan import Plan
from ..models.over_time.problem import OverTimeAllocation
from ..models.problem import Problem, require_problem
from ..models.result import FEASIBILITY, Result, Status
from ..models.targeting.design import Design
from ..models.targeting.problem import LearningTargeting
from ..models.trial.design import TrialDesign
from ..models.trial.problem import OverTimeTrial
from .certify.recheck import certify
from .certify.trial import given_design
from .choosing import prepared
from .interface import Answer, Settings
from .over_time.given import from_plan, from_spend, from_thresholds, shared_rule, unspent


@overload
def evaluate(problem: OverTimeAllocation, **decision: Any) -> Plan: ...
@overload
def evaluate(problem: LearningTargeting, **decision: Any) -> Design: ...
@overload
def evaluate(problem: OverTimeTrial, **decision: Any) -> TrialDesign: ...
@overload
def evaluate(problem: Problem, **decision: Any) -> Result: ...
def evaluate(  # type: ignore[misc]
    problem: Problem,
    *,
    spend: ArrayLike | None = None,
    thresholds: ArrayLike | None = None,
    split_step: int | None = None,
    rho: float | None = None,
    policy: ArrayLike | None = None,
    plan: Plan | None = None,
    probabilities: ArrayLike | None = None,
) -> Result:
    """Score a decision that was made elsewhere. Give one of the five kinds of decision.

    Args:
        problem: The problem that says what the decision achieves, and what it must keep to.
        spend: Money for each step, which goes to the highest ranks as far as there are people to
            treat. With groups, a list by group at each step, or a schedule for each group's name.
            With several treatments, such a schedule for each treatment's name.
        thresholds: q(t), the least count of warnings that is treated at each step.
        split_step: With `thresholds`, t̂: the step at which the count q(t̂) is treated in part.
        rho: With `split_step`, the fraction of that state that is left untreated.
        policy: The fraction treated in each state of `problem.lattice`.
        plan: A plan that was made for other risks. It is followed until the money runs out.
        probabilities: For learning and targeting, each person's chance of treatment. For a trial
            over time, the chance in each state or one for all, together with `policy`, which is
            then the fraction enrolled.

    Returns:
        A result like `solve`'s. Its status is `infeasible` if the decision breaks a constraint,
        and otherwise `feasible`, or `optimal` where it meets the bound.

    Raises:
        InputError: The decision is malformed, or the problem has a native constraint over time.

    Example:
        >>> from forestall.instances import load
        >>> print(evaluate(load("uniform"), spend=[0, 0.1, 0, 0, 0]).status)
        feasible
    """
    problem = prepared(require_problem(problem), Settings())
    if isinstance(problem, OverTimeAllocation) and problem.program.natives:
        raise InputError(
            f"evaluate cannot check the native constraint {problem.program.natives[0].title!r}."
        )
    _require_one_kind(
        problem,
        spend=spend,
        thresholds=thresholds,
        policy=policy,
        plan=plan,
        probabilities=probabilities,
    )
    if thresholds is None and (split_step is not None or rho is not None):
        raise InputError("split_step and rho go with thresholds. Give those, or leave these out.")
    if isinstance(problem, OverTimeTrial):
        decision = given_design(problem, policy, probabilities)
    elif isinstance(problem, OverTimeAllocation) and spend is not None:
        decision = from_spend(problem, spend)
    elif isinstance(problem, OverTimeAllocation) and thresholds is not None:
        decision = from_thresholds(problem, thresholds, split_step, rho)
    elif isinstance(problem, OverTimeAllocation) and plan is not None:
        decision = from_plan(problem, plan)
    elif policy is not None:
        decision = fields.array("policy", policy)
    else:
        decision = fields.array("probabilities", probabilities)
    result = certify(problem, Answer(decision), "given")
    if isinstance(result, Plan) and spend is not None:
        message = f"{result.message} {unspent(result, spend)}".strip()
        result = replace(result, message=message, shared_rule=shared_rule(result.problem, spend))
    if result.violation > FEASIBILITY:
        return replace(result, status=Status.INFEASIBLE, bound=None, proof=None)
    return result


def _require_one_kind(problem: Problem, **decisions: object) -> None:
    given = {name for name, decision in decisions.items() if decision is not None}
    if isinstance(problem, OverTimeTrial):
        if given != {"policy", "probabilities"}:
            raise InputError(
                "for a trial over time give policy, the fraction enrolled in each state, and"
                " probabilities, their chance of treatment."
            )
    elif len(given) != 1 or ("probabilities" in given) != isinstance(problem, LearningTargeting):
        raise InputError(
            "give one of spend, thresholds, policy or plan for an over-time allocation,"
            " or probabilities for learning and targeting."
        )
