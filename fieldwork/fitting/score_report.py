"""The result of fitting a risk score."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from ...base.arrays import Flags, Floats
from ...base.errors import InputError
from ...base.report import Columns, records
from .bands import Bands
from .regression import Regression
from .report import Fit, rounded, stacked_by_group

SCORE = "score"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ScoreFit(Fit):
    """A risk score fitted to a panel, with the chain of its bands.

    Attributes:
        covariates: The columns that it was given.
        own_score: Whether that is an office's own score, which was only calibrated.
        regression: The score.
        bands: The chain.
    """

    covariates: tuple[str, ...]
    own_score: bool
    regression: Regression
    bands: Bands

    @cached_property
    def auc(self) -> tuple[float, float]:
        """The held-out score's AUC for failure by the horizon: at step 1, and within all steps."""
        from sklearn.metrics import roc_auc_score

        step, known = self.panel.step, self.outcomes.known
        rows = np.flatnonzero(~np.isnan(known))
        by_step = np.split(rows[np.argsort(step[rows])], np.bincount(step[rows]).cumsum()[:-1])
        auc, pairs = np.full(self.last_step + 1, np.nan), np.zeros(self.last_step + 1)
        for at, own in enumerate(by_step):
            pairs[at] = known[own].sum() * (1 - known[own]).sum()
            if pairs[at]:
                auc[at] = roc_auc_score(known[own], self.regression.held_out[own])
        overall = np.nansum(auc * pairs) / pairs.sum() if pairs.any() else np.nan
        return float(auc[1]), float(overall)

    def calibration(self) -> Columns:
        """By tenth of the held-out score, the predicted and the observed failures by the horizon.

        A censored person's outcome is the prediction at the moment of censoring.
        """
        chance, rows = expit(self.regression.held_out), np.flatnonzero(self.panel.untreated)
        observed = self.outcomes.targets(chance, blend=0)
        tenths = np.array_split(rows[np.argsort(chance[rows], kind="stable")], min(10, len(rows)))
        return {
            "tenth": list(range(1, len(tenths) + 1)),
            "rows": [len(own) for own in tenths],
            "predicted": [float(chance[own].mean()) for own in tenths],
            "observed": [float(observed[own].mean()) for own in tenths],
        }

    def influence(self) -> Columns:
        """By column, the standard deviation of what it adds to the log-odds, largest first."""
        spread = {name: self.regression.spread.get(name, 0.0) for name in self.covariates}
        names = sorted(spread, key=lambda name: -spread[name])
        return {"column": names, "influence": [spread[name] for name in names]}

    @property
    def title(self) -> str:
        if self.own_score:
            return f"Fitted model: the score {self.covariates[0]!r}, calibrated"
        return "Fitted model: a risk score"

    def facts(self) -> Mapping[str, object]:
        first, overall = self.auc
        return {
            **super().facts(),
            "AUC on held-out people": f"{first:.3f} at step 1, {overall:.3f} within all steps",
        }

    def tables(self) -> Mapping[str, Columns]:
        return {
            "How far each column moves the log-odds": rounded(self.influence(), ".3f"),
            "Failure by the horizon, by held-out score": rounded(self.calibration(), ".3f"),
            "Rates by step": rounded(self.columns(), ".4f"),
            **super().tables(),
        }

    def columns(self) -> Columns:
        panel, tables = self.panel, []
        group, left = panel.group[panel.person], self.outcomes.steps_left - 1
        band = (self.regression.held_out[:, None] > self.bands.cuts[group, left]).sum(axis=1)
        fitted = self.bands.failure[group, left, band]
        for number in range(len(panel.groups)):
            rows = np.flatnonzero(panel.untreated & (group == number))
            steps, place, people = np.unique(
                panel.step[rows], return_inverse=True, return_counts=True
            )
            table = {
                "step": steps,
                "people": people,
                "failure_observed": np.bincount(place, panel.failed[rows]) / people,
                "failure_fitted": np.bincount(place, fitted[rows]) / people,
            }
            tables.append({name: column.tolist() for name, column in table.items()})
        return stacked_by_group(panel, tables)

    def fields(self) -> Mapping[str, object]:
        return {
            **super().fields(),
            "auc_at_step_1": self.auc[0],
            "auc": self.auc[1],
            "penalty": self.regression.penalty,
            "covariates": records(self.influence()),
            "calibration": records(self.calibration()),
        }

    def _model_named(self, name: str | None) -> str:
        if name not in (None, SCORE):
            raise InputError(f"this fit holds a risk score only. For {name!r}, name no covariates.")
        return SCORE

    def _population(self, group: int, model: str, horizon: int) -> dict[str, Any]:
        return {"population": self.bands.model(self.regression, group, max(horizon - 1, 1))}

    def _folds(self) -> Iterator[tuple[Flags, Sequence[dict[str, Any]], Floats]]:
        regression = self.regression
        for fold in np.unique(regression.fold):
            people = regression.fold == fold
            bands = Bands.of(self.outcomes, regression.held_out, ~people)
            models = [bands.model(regression, at, steps) for at, steps in enumerate(self.lengths)]
            yield people, [{"population": model} for model in models], regression.held_out
