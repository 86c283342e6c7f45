"""`least_budget`: the smallest budget that reaches a given utility."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..base import fields
from ..base.deadline import OutOfTime
from ..base.errors import Refusal, require
from ..models.language.envelope import Infinite
from ..models.over_time.plan import Plan
from ..models.over_time.problem import OverTimeAllocation
from ..models.result import Status
from .interface import Settings
from .solving import Series

_AMPLE = fields.LARGEST / 2  # a budget that never binds
_PRECISION = 4e-7  # of the budget, where tangents do not find it exactly


def least_budget(
    problem: OverTimeAllocation, utility: float, solver: str = "auto", **settings: Any
) -> Plan:
    """The optimal plan at the smallest budget that reaches a given objective.

    Args:
        problem: An over-time allocation. Its own budget is ignored.
        utility: The objective to reach.
        solver: As in `solve`.
        settings: `time_limit`, `backend` and `options`, as in `solve`. The limit is for the whole
            search.

    Returns:
        The plan, whose `problem.budget` is that budget. If no budget will do, it is infeasible
        and its message gives the most that can be reached.

    Raises:
        Refusal: The problem is of another kind, or more budget could make it worse, as under
            "worst-share" or a rule that reads `view.budget`.
    """
    require(problem, OverTimeAllocation, "the least budget")
    if problem.objective == "worst-share":
        raise Refusal("the least budget cannot honour 'worst-share', which need not rise with it.")
    target, shared = fields.number("utility", utility), Settings(**settings)
    if not callable(problem.objective):
        fields.number("utility", utility, least=0)

    series = Series()

    def at(budget: float) -> Plan:
        variant = problem.with_changes(budget=budget)
        try:
            return series.solve(variant, solver, shared)
        except Infinite:  # as a logarithm of the benefit is with no budget
            if budget == _AMPLE:
                raise
            return Plan(problem=variant, solver=solver, status=Status.INFEASIBLE)

    def reaches(plan: Plan) -> bool:
        return plan.objective is not None and plan.objective >= target - 1e-12 * abs(target)

    with suppress(OutOfTime), shared.giving_up_late():  # which the first solve then reports
        if readers := problem.without("budget").program.budget_readers:
            raise Refusal(
                f"the least budget cannot honour {readers[0]!r}, which reads view.budget, so that a"
                " larger budget may harm it. Write a number there, or sample with budget_curve."
            )
    enough = at(_AMPLE)
    if enough.status != Status.OPTIMAL:
        return replace(enough, problem=problem)
    if not reaches(enough):
        message = f"utility {target:.7g} is out of reach: the most is {enough.objective:.7g}."
        return Plan(
            problem=problem, solver=enough.solver, status=Status.INFEASIBLE, message=message
        )

    # More budget never hurts, so bisection is safe. A tangent lies above a concave curve, so the
    # step along it from too small a budget lands on the answer or just short of it.
    short, high, tangent = at(0.0), enough.outlay, True
    if reaches(short):
        return short
    stepped = False  # with integers the curve has steps, and the latest success may be at the edge
    while high - short.problem.budget > _PRECISION * high:
        low, price = short.problem.budget, short.budget_price
        guess = low + (target - (short.objective or 0.0)) / price if tangent and price else high
        tangent = low < guess < high
        budget = guess if tangent else high * (1 - _PRECISION / 2) if stepped else (low + high) / 2
        plan = at(budget)
        if plan.status == Status.TIME_LIMIT:
            return plan
        if not reaches(plan) or not plan.succeeded:
            short, tangent, stepped = plan, plan.succeeded, False
        elif tangent and not short.integers_fixed:
            return plan
        else:
            high, tangent = min(plan.outlay, budget), False
            stepped = not stepped and high < budget * (1 - _PRECISION)
    return at(float(f"{high:.14g}"))
