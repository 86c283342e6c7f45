"""The most utility that a problem's constraints allow."""

from dataclasses import replace
from decimal import ROUND_FLOOR, Context

import numpy as np

from ...models.errors import Refusal
from ...models.targeting.population import dot
from ...models.targeting.problem import LearningTargeting
from ..interface import Settings
from .convex import least_penalty
from .dual import solve_dual

_STEEP = 1e7  # a price on utility at which the variance no longer counts


def most_utility(problem: LearningTargeting) -> float | None:
    """The largest target that can be met, or None if the rest is infeasible without one."""
    utility = problem.weights * np.broadcast_to(problem.utilities, len(problem.table))
    size = float(np.abs(utility).sum()) or 1.0
    hard = [constraint for constraint in problem.constraints if constraint.penalty is None]
    unit = problem.program.view.trial.typical_variance
    greedy = replace(
        problem,
        utility_share=None,
        min_utility=size,
        utility_penalty=_STEEP * unit / size,
        budget=problem.budget if problem.budget_penalty is None else 1.0,
        constraints=hard,
    )
    try:
        decision = solve_dual(greedy, Settings()).decision
    except Refusal:
        decision = least_penalty(greedy)
    return None if decision is None else dot(utility, decision)


def why_infeasible(problem: LearningTargeting) -> str:
    """What is out of reach and the most that is not, where the budget or the target is to blame."""
    if problem.budget_penalty is None and problem.budget < (least := _least_spend(problem)):
        return (
            f"budget {problem.budget:g} is too small: with gamma {problem.gamma:g}"
            f"{_others(problem)} the least is {least:.6g}. Raise the budget or lower gamma."
        )
    if problem.target is None or problem.utility_penalty is not None:
        return ""
    if (most := most_utility(problem)) is None or most >= problem.target:
        return ""
    name, asked = "min_utility", problem.target
    if problem.utility_share is not None:
        name, asked, most = (
            "utility_share",
            problem.utility_share,
            most / problem.need_based_utility,
        )
    remedy = "Lower either, or loosen a constraint." if problem.constraints else "Lower either."
    reachable = Context(prec=4, rounding=ROUND_FLOOR).create_decimal(most)
    return (
        f"{name} {asked:g} is out of reach: with gamma {problem.gamma:g}{_others(problem)} "
        f"the most is {float(reachable):g}. {remedy}"
    )


def _least_spend(problem: LearningTargeting) -> float:
    spends = problem.weights * np.broadcast_to(problem.costs, len(problem.table))
    return dot(problem.program.view.interval.lower, spends) / float(spends.sum())


def _others(problem: LearningTargeting) -> str:
    return " and these constraints" if problem.constraints else ""
