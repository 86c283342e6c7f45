"""Need-based targeting: the whole budget goes to those with the most utility for their cost."""

import numpy as np

from ...base.arrays import Floats
from .response import Values


def utility_for_cost(size: int, utility: Values, cost: Values) -> Floats:
    """The score that people are ranked by. It is infinite for those who cost nothing."""
    score: Floats = np.copysign(np.full(size, np.inf), utility)
    np.divide(utility, cost, out=score, where=np.greater(cost, 0))
    return score


def need_based(size: int, weights: Values, utility: Values, cost: Values, budget: float) -> Floats:
    """Each person's probability: 1 above the cut-off, 0 below, and shared among those on it."""
    score = utility_for_cost(size, utility, cost)
    spends = weights * np.broadcast_to(cost, size)
    funds = budget * spends.sum()
    order = np.argsort(-score)
    last = min(int(spends[order].cumsum().searchsorted(funds)), size - 1)
    cut_off = score[order[last]]
    above, on = score > cut_off, score == cut_off
    at_cut_off = spends[on].sum()
    part = (funds - spends[above].sum()) / at_cut_off if at_cut_off else 1.0
    treated: Floats = np.where(on, np.clip(part, 0.0, 1.0), above)
    return treated


def need_based_utility(
    size: int, weights: Values, utility: Values, cost: Values, budget: float
) -> float:
    """E[u p] under need-based targeting."""
    if isinstance(weights, np.ndarray) or isinstance(cost, np.ndarray):
        return float((weights * utility * need_based(size, weights, utility, cost, budget)).sum())
    # People count and cost alike, so finding the cut-off takes no sort.
    whole = min(int(budget * size), size - 1)
    cut = size - 1 - whole
    split = np.partition(np.broadcast_to(utility, size), cut)
    return float(split[cut + 1 :].sum() + (budget * size - whole) * split[cut]) / size
