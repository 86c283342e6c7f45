"""A risk score fitted to a panel, with the chain of its bands."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ...base.arrays import Flags, Floats, Ints
from ...base.errors import InputError
from ...base.report import Columns
from .bands import Bands
from .covariates import checked_columns, covariate_bases, score_bases
from .outcomes import Outcomes
from .regression import Regression


@dataclass(frozen=True, eq=False)
class RiskScore:
    """The chance of failing by the horizon, from any columns.

    Attributes:
        outcomes: The records.
        columns: The columns that it was given.
        is_own: Whether that is an office's own score, which was only calibrated.
        regression: The score.
        bands: The chain.
    """

    outcomes: Outcomes
    columns: tuple[str, ...]
    is_own: bool
    regression: Regression
    bands: Bands

    name = "score"

    @classmethod
    def of(cls, outcomes: Outcomes, columns: list[str], is_own: bool, seed: int) -> RiskScore:
        """Learn a score from these columns and any signal, or calibrate the one that `is_own`."""
        import sklearn.linear_model  # noqa: F401 (its threads can be limited only once it is loaded)

        panel = outcomes.panel
        if is_own:
            bases = score_bases(panel, columns[0], outcomes.known)
        else:
            if panel.signal_seen.any():
                columns = checked_columns(panel, [*columns, panel.names["signal"]], "covariates")
            bases = covariate_bases(panel, columns)
        with threadpool_limits(1):  # sums in one order, so that a seed gives one model
            regression = Regression.of(bases, outcomes, seed)
            bands = Bands.of(outcomes, regression.held_out, np.ones(len(panel.ids), bool))
        return cls(outcomes, tuple(columns), is_own, regression, bands)

    @property
    def description(self) -> str:
        """The model, in words."""
        return f"the score {self.columns[0]!r}, calibrated" if self.is_own else "a risk score"

    @property
    def held_out(self) -> Floats:
        """By row, the log-odds of failing by the horizon, from a fit that left its person out."""
        return self.regression.held_out

    @property
    def fold(self) -> Ints:
        """By person, the fold in which they were held out."""
        return self.regression.fold

    def influence(self) -> dict[str, float]:
        """By column, strongest first, the standard deviation of its part of the log-odds."""
        spread = {name: self.regression.spread.get(name, 0.0) for name in self.columns}
        return dict(sorted(spread.items(), key=lambda pair: -pair[1]))

    def population(self, group: int, model: str | None, horizon: int) -> dict[str, Any]:
        """The fields of a `Group` that describe one group's people."""
        if model not in (None, self.name):
            raise InputError(
                f"this fit holds a risk score only. For {model!r}, name no covariates."
            )
        return {"population": self.bands.model(self.regression, group, max(horizon - 1, 1))}

    def folds(self) -> Iterator[tuple[Flags, Sequence[dict[str, Any]], Floats]]:
        """Each fold's people, each group's population fitted without them, and the scores."""
        regression, lengths = self.regression, self.outcomes.lengths
        for fold in np.unique(regression.fold):
            people = regression.fold == fold
            bands = Bands.of(self.outcomes, self.held_out, ~people)
            models = [bands.model(regression, at, steps) for at, steps in enumerate(lengths)]
            yield people, [{"population": model} for model in models], self.held_out

    def by_step(self, group: int) -> Columns:
        """One group's failure rate at each step, as observed and as fitted."""
        panel = self.outcomes.panel
        rows = np.flatnonzero(panel.untreated & (panel.group == group)[panel.person])
        left = self.outcomes.steps_left[rows] - 1
        band = (self.held_out[rows, None] > self.bands.cuts[group, left]).sum(axis=1)
        steps, place, people = np.unique(panel.step[rows], return_inverse=True, return_counts=True)
        fitted = self.bands.failure[group, left, band]
        return {
            "step": steps.tolist(),
            "people": people.tolist(),
            "failure_observed": (np.bincount(place, panel.failed[rows]) / people).tolist(),
            "failure_fitted": (np.bincount(place, fitted) / people).tolist(),
        }
