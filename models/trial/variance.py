"""The variance of the estimated number of failures prevented, and the chance that is best for it.

Someone in a state has the chance g of failing by the horizon if untreated, and
g′ = (1 − efficacy)·g if treated. With a₀ = g(1 − g) and a₁ = g′(1 − g′), enrolling them at
the chance p adds

    a₁·p + a₀·p² / (1 − p).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...base.arrays import Flags, Floats, Ints, frozen
from ..over_time.lattice import Lattice


@dataclass(frozen=True, eq=False)
class ArmOutcomes:
    """In each state, how a person's outcome is distributed in the two arms.

    Attributes:
        failure: g, the chance of failing by the horizon if untreated.
        effect: g − g′, by how much treatment lowers that chance.
        control_variance: a₀, the variance of a control's outcome.
        treated_variance: a₁, the variance of a treated person's outcome.
    """

    failure: Floats
    effect: Floats
    control_variance: Floats
    treated_variance: Floats

    @classmethod
    def of(cls, lattice: Lattice) -> Self:
        """The outcomes in every state of a lattice with one treatment."""
        untreated = lattice.expected_total(lattice.failure).clip(0, 1)
        effect = lattice.efficacies[0] * untreated
        treated = untreated - effect
        columns = untreated, effect, untreated * (1 - untreated), treated * (1 - treated)
        return cls(*map(frozen, columns))

    def at(self, states: Ints | Flags) -> Self:
        """The outcomes in some of the states."""
        return type(self)(*(column[states] for column in vars(self).values()))

    def variance(self, chance: Floats | float) -> Floats:
        """What one person adds to the variance, if enrolled at this `chance` of treatment."""
        return chance * (self.treated_variance + self.control_variance * chance / (1 - chance))

    def best_enrolment(
        self,
        if_treated: Floats,
        if_control: Floats | float,
        variance_price: float,
        chances: tuple[float, float],
    ) -> tuple[Floats, Floats]:
        """In each state, the best chance of treatment, and what enrolling one person at it pays.

        With θ = `if_treated` − `if_control` − a₁, that chance is 1 − √(a₀ / (a₀ + θ)), clipped.

        Args:
            if_treated: The reward for a person who is drawn for treatment.
            if_control: The reward for a person who is drawn as a control.
            variance_price: What a unit of variance costs. It multiplies a₀ and a₁.
            chances: The least and the most that the chance may be.
        """
        control_variance = variance_price * self.control_variance
        theta = if_treated - if_control - variance_price * self.treated_variance
        chance, worth_it = np.full(len(theta), chances[0]), np.flatnonzero(theta > 0)
        a0 = control_variance[worth_it]
        chance[worth_it] = np.clip(1 - np.sqrt(a0 / (a0 + theta[worth_it])), *chances)
        return chance, if_control + chance * (theta - control_variance * chance / (1 - chance))
