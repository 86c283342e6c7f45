"""Need-based targeting: the whole budget goes to those with the most utility for their cost."""

import numpy as np

from ..arrays import Floats
from .response import Values


def need_based(size: int, weights: Values, utility: Values, cost: Values, budget: float) -> Floats:
    """Each person's probability: 1 above the cut-off, 0 below, and shared among those on it."""
    prices = np.broadcast_to(cost, size)
    worth = np.divide(
        utility, prices, out=np.where(utility < 0, -np.inf, np.full(size, np.inf)), where=prices > 0
    )
    spends = weights * prices
    funds = budget * spends.sum()
    order = np.argsort(-worth)
    last = min(int(spends[order].cumsum().searchsorted(funds)), size - 1)
    above, on = worth > worth[order[last]], worth == worth[order[last]]
    at_cut_off = spends @ on
    part = (funds - spends @ above) / at_cut_off if at_cut_off else 1.0
    return above + on * float(np.clip(part, 0, 1))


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
