"""The variables of a trial over time, and their values under a given enrolment."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...base.arrays import Floats, Ints
from ..language.affine import Block
from ..over_time.decision import Decision
from .variance import ArmOutcomes


class Arms(NamedTuple):
    """The people whom a design enrols in each state, by arm."""

    treated: Floats
    controls: Floats


@dataclass(frozen=True, eq=False)
class TrialDecision(Decision):
    """An allocation's variables, with the controls and the variance besides.

    To the allocation's variables a control is someone untreated like any other, so every constraint
    on an allocation means the same in a trial.

    Attributes:
        chances: The least and the most that a chance of treatment may be.
        typical_variance: About the size of the best design's variance, for scaling.
        past_controls: By state, the controls drawn before the first step to be decided.
    """

    chances: tuple[float, float]
    typical_variance: float
    past_controls: Floats | None

    @cached_property
    def outcomes(self) -> ArmOutcomes:
        """The chance of failing in each state, and the variances that follow from it."""
        return ArmOutcomes.of(self.lattice)

    @cached_property
    def controls(self) -> Block:
        """The share of each state's mass that is drawn as controls there."""
        return Block("controls", self.lattice.size, 0, 1, scale=self.share.scale)

    @cached_property
    def variance(self) -> Block:
        """Each group's part of the variance of the estimated number of failures prevented."""
        return Block("variance", self.lattice.parts, 0, scale=self.typical_variance)

    def part_of(self, block: Block) -> Ints:
        """The group that each variable of a block belongs to."""
        return np.arange(block.size) if block is self.variance else super().part_of(block)

    def trial_values(
        self, arms: Arms, blocks: Iterable[Block], outcomes: ArmOutcomes | None = None
    ) -> dict[Block, Floats]:
        """The value of each of these `blocks` that the `arms` determine.

        `outcomes` replaces the decision's own, which are wrong if its lattice leaves states out.
        """
        lattice, blocks, outcomes = self.lattice, list(blocks), outcomes or self.outcomes
        treated = untreated_before = arms.treated
        if any(block in self.remainders for block in blocks):
            untreated_before = treated + np.maximum(lattice.flow(lattice.arrivals - treated), 0)
        policy = np.divide(treated, untreated_before, np.zeros(lattice.size), where=treated > 0)
        values = self.values(policy, untreated_before, blocks)
        if self.controls in blocks:
            values[self.controls] = self._share_of_mass(arms.controls)
        if self.variance in blocks:
            states = np.flatnonzero(arms.controls > 0)
            enrolled = treated[states] + arms.controls[states]
            added = enrolled * outcomes.at(states).variance(treated[states] / enrolled)
            values[self.variance] = np.bincount(lattice.part[states], added, lattice.parts).astype(
                float
            )
        return values

    def as_design(self, arms: Arms) -> Floats:
        """Two rows: the fraction of those waiting that the `arms` enrol, and their chance."""
        enrolled = arms.treated + arms.controls
        waiting = enrolled + np.maximum(self.lattice.flow(self.lattice.arrivals - enrolled), 0)
        design = np.divide(
            [enrolled, arms.treated],
            [waiting, enrolled],
            out=np.zeros((2, len(enrolled))),
            where=enrolled > 0,
        )
        design[1] = design[1].clip(*self.chances)
        return np.asarray(design)

    def enrolment_rewards(
        self, charges: Mapping[Block, Floats], outcomes: ArmOutcomes | None = None
    ) -> tuple[float, Floats, Floats]:
        """Σ −charge · block, as a constant and a reward for each person enrolled.

        Returns the constant, each state's best chance of treatment, and the reward at that chance.
        """
        charges = dict(charges)
        variance_price = float(charges.pop(self.variance, np.zeros(1))[0])  # one for all groups
        if_control: Floats | float = 0.0
        if self.controls in charges:
            if_control = -self._share_of_mass(charges.pop(self.controls))
        constant, if_treated = self.rewards(charges)
        chance, reward = (outcomes or self.outcomes).best_enrolment(
            if_treated[0], if_control, variance_price, self.chances
        )
        return constant, chance, reward
