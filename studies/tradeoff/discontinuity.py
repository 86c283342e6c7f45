"""What need-based targeting can teach: the variance of a regression discontinuity estimate.

For one line and a normal score, the ratio to a uniform trial matches Schochet's (2008) design
effects.
"""

import math

import numpy as np

from ...base import fields
from ...models.targeting.need import need_based, utility_for_cost
from ...models.targeting.people import dot
from ...models.targeting.problem import LearningTargeting


def discontinuity_variance(problem: LearningTargeting, window: float | None = None) -> float:
    """n times the variance of the least-squares jump at the cut-off; infinite if there is none.

    With no `window`, one straight line in the score is fitted to everyone. With one, each side has
    its own line, fitted to the `window` share of people nearest the cut-off. Either way the effect
    is local: it is that of people at the cut-off. The problem's constraints play no part.
    """
    size, utilities, costs = len(problem.table), problem.utilities, problem.costs
    treated = need_based(size, problem.weights, utilities, costs, problem.budget_share)
    score = utility_for_cost(size, utilities, costs)
    if not (np.isfinite(score).all() and 0 < problem.budget_share < 1):
        return math.inf
    weights = np.broadcast_to(problem.weights, size)
    score = score - score[treated > 0].min()  # from the cut-off
    if window is not None:
        window = fields.number("window", window, above=0, most=1)
        reach = np.quantile(abs(score), window, weights=weights, method="inverted_cdf")
        weights = weights * (abs(score) <= reach)
    score = score / (math.sqrt(dot(weights, score**2)) or 1.0)

    # Each person is a treated and an untreated row, in proportion: those on the cut-off are both.
    # The regressors are the jump, the intercept, the slope, and the treated side's extra slope.
    bread, meat = np.zeros((2, 4, 4))  # of the sandwich estimator
    for arm, part, noise in zip((0, 1), (1 - treated, treated), problem.variances, strict=True):
        own_slope = arm and window is not None
        rows = np.stack([np.full(size, arm), np.ones(size), score, score * own_slope])
        bread += (rows * (weights * part)) @ rows.T
        meat += (rows * (weights * part * noise)) @ rows.T
    jump = np.linalg.pinv(bread, rcond=1e-10, hermitian=True)[0]
    return float(jump @ meat @ jump) if np.isclose(jump @ bread[0], 1) else math.inf


def discontinuity_design_effect(problem: LearningTargeting, window: float | None = None) -> float:
    """How many times more people it needs than a uniform trial that treats as many.

    Args:
        problem: The problem, whose need-based targeting sets the cut-off.
        window: The share of people nearest the cut-off that a line on each side is fitted to.
            Default: one line through everyone.

    Returns:
        The ratio of the two sample sizes, which is infinite if there is no cut-off.

    Raises:
        InputError: `window` is not above 0 and at most 1.
    """
    size, (a0, a1) = len(problem.table), problem.variances
    weights = np.broadcast_to(problem.weights, size)
    treated = dot(
        weights, need_based(size, weights, problem.utilities, problem.costs, problem.budget_share)
    )
    if not 0 < problem.budget_share < 1:
        return math.inf
    uniform = (weights * a1).sum() / treated + (weights * a0).sum() / (1 - treated)
    return discontinuity_variance(problem, window) / float(uniform)
