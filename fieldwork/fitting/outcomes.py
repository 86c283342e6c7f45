"""What became of each row's person by the horizon, had they stayed untreated."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...base.arrays import Flags, Floats, Ints
from ..panel import Panel


@dataclass(frozen=True, eq=False)
class Outcomes:
    """A panel's outcomes. People are censored when they are treated, or when their rows stop.

    Attributes:
        panel: The records.
        horizons: By person, the step from which a failure no longer counts. By default, the one
            after their course's last.
    """

    panel: Panel
    horizons: Ints | None = None

    @cached_property
    def steps_left(self) -> Ints:
        """By row, the steps left in its course, its own included."""
        panel = self.panel
        lengths = panel.course_length if self.horizons is None else self.horizons - 1
        return np.asarray(lengths[panel.person] - panel.step + 1)

    @cached_property
    def before_treatment(self) -> Flags:
        """By row, whether its covariates were seen before any treatment, as at that very step."""
        return np.asarray(self.panel.step <= self.panel.treated_at[self.panel.person])

    @cached_property
    def continues(self) -> Flags:
        """By row, whether it is untreated and its person's next row came before any treatment."""
        same_person = np.diff(self.panel.person, append=-1) == 0
        return np.asarray(same_person & np.roll(self.before_treatment, -1))

    @cached_property
    def censored(self) -> Flags:
        """By person, whether it is unknown if they would have failed by the horizon."""
        ends = self.panel.last_row
        ended = self.panel.failed[ends] | (self.steps_left[ends] <= 1)
        return np.asarray(~(ended & self.panel.untreated[ends]))

    @cached_property
    def failed(self) -> Flags:
        """By person, whether they were seen to fail before the horizon, while untreated."""
        ends = self.panel.last_row
        return np.asarray((self.panel.failed & self.panel.untreated & (self.steps_left > 0))[ends])

    @cached_property
    def failures_reached(self) -> Floats:
        """By row, the failures that treating its person at that step would reach."""
        return self.failed[self.panel.person].astype(float)

    @cached_property
    def known(self) -> Floats:
        """By row, 1 if its person failed by the horizon, 0 if not, and NaN if they are censored."""
        return np.where(self.censored, np.nan, self.failed)[self.panel.person]

    def targets(self, chance: Floats, blend: float) -> Floats:
        """By row, an estimate of failing by the horizon that leans on a model's own predictions.

        Leaving censored people out would bias the score, since those at most risk are the ones
        treated. So the prediction at the moment of censoring stands for what was not seen. With
        `blend`, each step back also mixes in that share of the next step's prediction, which is
        less noisy than the outcome. This is the λ-return of temporal-difference learning.

        Args:
            chance: By row, the predicted chance of failing by the horizon.
            blend: A share from 0 to 1.
        """
        panel, left = self.panel, self.steps_left
        after_surviving = 1 - (1 - chance) ** ((left - 1) / left)  # at an even hazard
        targets = np.where(panel.untreated, np.where(panel.failed, 1, after_surviving), chance)
        for rows in self._backward:
            targets[rows] = blend * chance[rows + 1] + (1 - blend) * targets[rows + 1]
        return targets

    @cached_property
    def _backward(self) -> list[Ints]:
        """The rows that continue, step by step from the last."""
        rows = np.flatnonzero(self.continues)
        rows = rows[np.argsort(self.panel.step[rows], kind="stable")]
        return np.split(rows, np.flatnonzero(np.diff(self.panel.step[rows])) + 1)[::-1]
