"""A lottery among unequal clusters that fills a hard budget, and keeps each one's chance.

The pivotal method can pass its planned spend by the cost of its last cluster. To drop the draws
that do so would favour some clusters. So the draws that fit are weighted until each cluster has
exactly its own chance again, and one of them is chosen by those weights.

Where no weights do that, it plans for less and tries again. The last plan is for the budget less
the largest cluster, which any draw keeps.
"""

import numpy as np

from ...base.arrays import Flags, Floats, Ints
from .lottery import pivotal, queued
from .odds import Odds

MOST_CLUSTERS = 400  # time grows with the square of their number, and the gain shrinks

_LEAST_DRAWS, _DRAWS_A_CLUSTER = 2_000, 12
_NEWTON_STEPS, _EXACT = 60, 1e-11


def packed_lottery(odds: Odds, order: Floats | None, rng: np.random.Generator) -> Ints | None:
    """1 for each entrant that is treated, or None if no mix of draws that fit has these chances."""
    draws = _many_draws(odds, order, rng)
    draws = draws[odds.allows(draws @ odds.costs)]
    weights = _weights(draws - odds.p) if len(draws) else None
    return None if weights is None else rng.choice(draws, p=weights).astype(np.intp)


def _many_draws(odds: Odds, order: Floats | None, rng: np.random.Generator) -> Flags:
    """Independent pivotal draws, one to a row."""
    size = len(odds.p)
    count = max(_LEAST_DRAWS, _DRAWS_A_CLUSTER * size)
    draw, entrant = np.divmod(np.arange(count * size), size)
    stratum = draw * (odds.stratum.max() + 1) + odds.stratum[entrant]
    queue = queued(rng, stratum, None if order is None else order[entrant])
    treated = np.empty(len(queue), bool)
    treated[queue] = pivotal(
        odds.p[entrant[queue]],
        stratum[queue],
        odds.costs[entrant[queue]],
        lambda chance: rng.random(len(chance)) < chance,
        draw,
    )
    return treated.reshape(count, size)


def _weights(gaps: Floats) -> Floats | None:
    """The most even weights, by entropy, under which the rows of `gaps` average 0, if any do.

    They are proportional to exp(gaps · θ), at the θ that minimises their sum.
    """
    exponents = np.zeros(len(gaps))
    for _ in range(_NEWTON_STEPS):
        weights: Floats = np.exp(exponents - exponents.max())
        weights /= weights.sum()
        if np.abs(error := weights @ gaps).max() < _EXACT:
            return weights
        exponents -= gaps @ np.linalg.lstsq((gaps.T * weights) @ gaps, error)[0]
        if exponents.max() < -0.5:  # every row lies to one side of 0
            break
    return None
