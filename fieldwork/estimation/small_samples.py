"""The variance that an arm's own outcomes hide, where it has few events or few clusters.

An arm that happens to have few events looks both better and more certain than it is. So does one
whose few clusters happen to be alike. Neither rule touches an outcome that takes many values.

An arm with few events gets the variance of one more event and one more non-event, after Agresti and
Caffo. One with few clusters gets at least what both arms' intracluster correlation implies.
"""

import numpy as np

from ...base.arrays import Flags, Floats

FEW_EVENTS = 10  # in an arm, after allowing for unequal weights and for clusters
FEW_CLUSTERS = 30  # in an arm


def has_usual_value(outcomes: Floats) -> bool:
    """Whether half or more of an arm's outcomes are the same. Any other is then an event."""
    return 2 * int(np.count_nonzero(outcomes == _usual(outcomes))) >= len(outcomes)


def unseen_event_variance(
    outcomes: Floats, weights: Floats, size: float, all_outcomes: Floats, compared: Flags
) -> float:
    """What an arm's mean gains in variance from one more person with an event, and one without.

    That is Agresti and Caffo's rule. It is 0 unless the arm has few events.

    Args:
        outcomes: Those of the arm.
        weights: Its people's weights, which sum to 1.
        size: How many independent people of equal weight they are worth.
        all_outcomes: Everyone's.
        compared: Those in either arm, whose events show how large one is.
    """
    usual = _usual(outcomes)
    rate = float(weights @ (outcomes != usual))
    if size * min(rate, 1 - rate) >= FEW_EVENTS:
        return 0.0
    smoothed = (size * rate + 1) / (size + 2)
    events = all_outcomes[compared & (all_outcomes != usual)] - usual
    return float(np.mean(events**2)) * (smoothed * (1 - smoothed) - rate * (1 - rate)) / size


def _usual(outcomes: Floats) -> float:
    middle = (len(outcomes) - 1) // 2
    return float(np.partition(outcomes, middle)[middle])
