"""`least_budget`: the smallest budget that reaches a given utility."""

from dataclasses import replace
from typing import Any

from ..models import fields
from ..models.errors import require
from ..models.over_time.plan import Plan
from ..models.over_time.problem import OverTimeAllocation
from ..models.result import Status
from .solving import solve

_PRECISION = 4e-7  # of the budget, where tangents do not find it exactly


def least_budget(
    problem: OverTimeAllocation, utility: float, solver: str = "auto", **settings: Any
) -> Plan:
    """The optimal plan at that budget, which is `plan.problem.budget`.

    The problem's own budget is ignored. If no budget will do, the plan is infeasible and its
    message gives the most that is reachable. Settings are those of `solve`.
    """
    require(problem, OverTimeAllocation, "the least budget")
    target = fields.number("utility", utility, least=0)

    def at(budget: float) -> Plan:
        return solve(replace(problem, budget=budget), solver, **settings)

    def reaches(plan: Plan) -> bool:
        return plan.objective is not None and plan.objective >= target * (1 - 1e-12)

    enough = solve(problem.without("budget"), solver, **settings)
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
        low, price = short.problem.budget, short.prices.get("budget", 0.0)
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
