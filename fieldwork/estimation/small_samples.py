"""The variance that an arm's own outcomes hide, where it has few events or few clusters.

An arm that happens to have few events looks both better and more certain than it is. So does one
whose few clusters happen to be alike. Neither rule touches an outcome that takes many values.
"""

from dataclasses import dataclass

import numpy as np

from ...base.arrays import Floats

FEW_EVENTS = 10  # in an arm, after allowing for unequal weights and for clusters
FEW_CLUSTERS = 30  # in an arm


@dataclass(frozen=True, eq=False, kw_only=True)
class ArmSample:
    """Those in one arm who have an outcome.

    Attributes:
        outcomes: Their outcomes.
        weights: Their weights, which sum to 1.
        size: How many independent people of equal weight they are worth.
        clusters: How many clusters they are in, or None if they are independent.
        variance: The variance of their mean, as their own residuals give it.
        spread: The variance of one person's residual.
    """

    outcomes: Floats
    weights: Floats
    size: float
    clusters: int | None
    variance: float
    spread: float

    def hidden_variance(self, all_outcomes: Floats) -> float:
        """What to add to `variance`. `all_outcomes` show how large an event is."""
        usual = np.quantile(self.outcomes, 0.5, method="lower")
        is_event = self.outcomes != usual
        if is_event.mean() > 0.5:
            return 0.0
        hidden, rate = 0.0, float(self.weights @ is_event)
        if self.size * min(rate, 1 - rate) < FEW_EVENTS:
            # Agresti and Caffo's rule: count one more person with an event, and one without.
            smoothed = (self.size * rate + 1) / (self.size + 2)
            event_size = np.mean((all_outcomes[all_outcomes != usual] - usual) ** 2)
            hidden += event_size * (smoothed * (1 - smoothed) - rate * (1 - rate)) / self.size
        if self.clusters is not None and self.clusters < FEW_CLUSTERS:
            # `size` rests on the correlation within the clusters of both arms, which is steadier.
            hidden += max(self.spread / self.size - self.variance, 0.0)
        return float(hidden)
