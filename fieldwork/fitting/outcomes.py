"""What became of each row's person by the horizon, had they stayed untreated."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...base import fields
from ...base.arrays import Flags, Floats, Ints, frozen
from ...base.errors import InputError
from ...models.over_time.rates import CountStates
from ...tables.table import Table
from ..panel import Panel

EARLY_STOPS = ("exited", "censored")
# Histories that stop with no cause are taken as censored, unless they pass both of these.
_FEW_PEOPLE, _FEW_SHARE = 5, 0.02


def with_outcomes(panel: Panel, early_stops: str | None) -> Panel:
    """The panel, once it is known what became of everyone. Fits and backtests both start here.

    Args:
        panel: The records of finished cohorts.
        early_stops: What it means if a history stops early with no failure, exit or treatment.
    """
    panel.require_outcomes()
    stopped = panel.last_row[panel.stops_early]
    if early_stops is not None:
        if fields.choice("early_stops", early_stops, EARLY_STOPS) == "censored":
            return panel
        exited = panel.exited.copy()
        exited[stopped] = True
        return replace(panel, exited=frozen(exited))

    exits = panel.names.get("exited", "exited")
    marks_exits = all(_is_filled(table, exits) for table in panel.tables)
    are_many = len(stopped) > max(_FEW_PEOPLE, _FEW_SHARE * len(panel.ids))
    if are_many and not marks_exits and panel.failed.any():  # with none, that is the first fault
        raise InputError(
            f"{len(stopped):,} of {len(panel.ids):,} histories stop early with no failure, such as"
            f" that of id {panel.ids[panel.person[stopped[0]]]!r} at {panel.where(stopped[0])}. Did"
            " they leave out of danger, as by graduating or dying of another cause, or could they"
            " still have failed unseen? Name a column that is 1 for a safe exit with --exited, or"
            " answer for all of them with --early-stops exited or --early-stops censored."
        )
    return panel


def _is_filled(table: Table, column: str) -> bool:
    return column in table and not np.isnan(table.numbers(column, gaps=True)).all()


@dataclass(frozen=True, eq=False)
class Outcomes:
    """At each step a person fails, exits or goes on. Someone who exits never fails.

    People are censored when they are treated, or when their rows stop with neither.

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
    def lengths(self) -> Ints:
        """By group, the steps of its longest course on record."""
        lengths = np.zeros(len(self.panel.groups), np.intp)
        np.maximum.at(lengths, self.panel.group, self.panel.course_length)
        return lengths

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
        ended = self.panel.ended[ends] | (self.steps_left[ends] <= 1)
        return np.asarray(~(ended & self.panel.untreated[ends]))

    @cached_property
    def failed(self) -> Flags:
        """By person, whether they were seen to fail before the horizon, while untreated."""
        ends = self.panel.last_row
        return np.asarray((self.panel.failed & self.panel.untreated & (self.steps_left > 0))[ends])

    @cached_property
    def exits(self) -> int:
        """How many people left out of danger while they could still have failed."""
        return int((self.panel.exited & self.panel.untreated & (self.steps_left > 1)).sum())

    @cached_property
    def count_state(self) -> Ints:
        """By row, its state among `CountStates`."""
        panel = self.panel
        count = panel.likely_count(slice(None), panel.step)
        return CountStates(panel.last_step).index(panel.step, count, panel.latest)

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
        targets = np.where(
            panel.untreated, np.where(panel.ended, panel.failed, after_surviving), chance
        )
        for rows in self._backward:
            targets[rows] = blend * chance[rows + 1] + (1 - blend) * targets[rows + 1]
        return targets

    @cached_property
    def _backward(self) -> list[Ints]:
        """The rows that continue, step by step from the last."""
        rows = np.flatnonzero(self.continues)
        rows = rows[np.argsort(self.panel.step[rows], kind="stable")]
        return np.split(rows, np.flatnonzero(np.diff(self.panel.step[rows])) + 1)[::-1]
