"""The most utility that a problem's constraints allow, and why a problem is infeasible."""

from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import numpy as np

from ...models.language.expression import Expression
from ...models.result import Status
from ...models.targeting.people import dot
from ...models.targeting.problem import LearningTargeting
from ...models.targeting.view import TargetingView
from ..choosing import solve_once
from ..interface import Settings


def most_utility(problem: LearningTargeting, settings: Settings) -> float | None:
    """The largest target that can be met, as a certified optimum.

    None if the other constraints are infeasible by themselves, or if it is not proved in time.
    """
    greedy = replace(
        problem if problem.budget_penalty is None else _without_budget(problem),
        utility_share=None,
        min_utility=None,
        constraints=[rule for rule in problem.constraints if rule.penalty is None],
        objective=_less_utility,
    )
    if settings.out_of_time:
        return None
    design = solve_once(greedy, "auto", Settings(deadline=settings.deadline))
    return design.utility if design.status == Status.OPTIMAL else None


def why_infeasible(problem: LearningTargeting, settings: Settings) -> str:
    """What is out of reach and the most that is not, where the budget or the target is to blame."""
    given = f"with gamma {problem.gamma:g}{' and these constraints' if problem.constraints else ''}"
    if problem.budget_penalty is None and problem.budget_share < (least := _least_spend(problem)):
        name, asked = "budget", problem.budget_share
        if problem.budget_people is not None:
            name, asked, least = "budget_people", problem.budget_people, least * problem.headcount
        least = _rounded(least * (1 - 1e-12), 6, ROUND_CEILING)
        remedy = "Raise the budget or lower gamma."
        return f"{name} {asked:g} is too small: {given} the least is {least:g}. {remedy}"
    if problem.target is None or problem.utility_penalty is not None:
        return ""
    most = most_utility(problem, settings.with_share_of_time(0.5))
    if most is None or most >= problem.target:
        return ""
    name, asked = "min_utility", problem.target
    if problem.utility_share is not None:
        name, asked = "utility_share", problem.utility_share
        most /= problem.need_based_utility
    remedy = "Lower either, or loosen a constraint." if problem.constraints else "Lower either."
    most = _rounded(most, 4, ROUND_FLOOR)
    return f"{name} {asked:g} is out of reach: {given} the most is {most:g}. {remedy}"


def _less_utility(view: TargetingView) -> Expression:
    return -view.mean(view.utility)


def _without_budget(problem: LearningTargeting) -> LearningTargeting:
    return replace(problem, budget=1.0, budget_people=None, utility_share=None, budget_penalty=None)


def _least_spend(problem: LearningTargeting) -> float:
    spends = problem.weights * np.broadcast_to(problem.costs, len(problem.table))
    return dot(problem.program.view.interval.lower, spends) / float(spends.sum())


def _rounded(number: float, digits: int, rounding: str) -> float:
    """A few digits, rounded to the side that can be typed in and met."""
    return float(Context(prec=digits, rounding=rounding).create_decimal(number))
