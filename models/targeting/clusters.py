"""Trials that randomize whole clusters, such as classes or households."""

from dataclasses import dataclass

import numpy as np

from ...base.arrays import Flags, Floats, Ints
from .response import Values


@dataclass(frozen=True, eq=False)
class Clusters:
    """Who is randomized together, and how alike their outcomes are.

    Attributes:
        codes: Each row's cluster, as a number.
        people: How many people each row stands for.
        icc: The correlation between the outcomes of two people in one cluster.
    """

    codes: Ints
    people: Values
    icc: float

    def total(self, values: Values, in_trial: Flags) -> Floats:
        """For each cluster, the sum of `values` over its people who are in the trial."""
        amounts = self.people * values * in_trial
        return np.bincount(self.codes, np.broadcast_to(amounts, len(self.codes))).astype(float)

    def inflated(self, variances: Values, in_trial: Flags) -> Floats:
        """Each person's part in the variance of their cluster's total outcome.

        That is their own variance plus their covariance with each of the others. Where variances
        are equal, it is the variance times the design effect 1 + (m − 1) · icc of their cluster,
        whose size is m.
        """
        deviations = np.sqrt(variances)
        shared = deviations * self.total(deviations, in_trial)[self.codes]
        return np.asarray((1 - self.icc) * variances + self.icc * shared)
