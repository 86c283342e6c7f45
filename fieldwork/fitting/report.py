"""The result of `fit`, and the problems that it poses."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ...models import fields
from ...models.errors import InputError, unknown
from ...models.over_time.problem import MOST_STEPS, OverTimeAllocation
from ...models.report import Columns, Report, records
from .candidates import FOLDS, RATES, Score
from .estimates import LEVEL, GroupFit

DESCRIPTIONS = {
    "beta": "a Beta prior",
    "mixture": "a mixture of two Betas",
    "nonparametric": "a nonparametric prior",
    RATES: "latest-signal rates",
}


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Report):
    """Models fitted to a panel. `model` is the chosen one, and `paper_model` the paper's best."""

    groups: tuple[GroupFit, ...]
    grouped: bool
    scores: Mapping[str, Score]
    bootstrap: int
    seed: int

    @property
    def model(self) -> str:
        """The chosen one: beta, mixture, nonparametric or rates."""
        return self.groups[0].model

    @property
    def paper_model(self) -> str:
        """The choice among the three priors."""
        return self.groups[0].paper_model

    @property
    def people(self) -> int:
        """How many people the panel holds."""
        return round(sum(group.tally.people for group in self.groups))

    @property
    def last_step(self) -> int:
        """The last step in the panel."""
        return self.groups[0].tally.grid.horizon

    def problem(
        self,
        *,
        budget: float,
        size: float | Mapping[str, float] | None = None,
        horizon: int | None = None,
        model: str | None = None,
        **others: Any,
    ) -> OverTimeAllocation:
        """The allocation of `budget` treatments among `size` people like those in the panel.

        With no size, the budget is a share of any cohort. A size is split among groups as the
        panel was, unless it maps their names to people. By default the horizon is one past the
        panel's last step, and the model is the chosen one; "prior" asks for the best of the
        paper's. The rest go to the problem.
        """
        model = fields.choice("model", model or self.model, ["prior", *DESCRIPTIONS])
        model = self.paper_model if model == "prior" else model
        horizon = self.last_step + 1 if horizon is None else horizon
        horizon = fields.whole("horizon", horizon, least=1, most=MOST_STEPS)
        groups = [fit.as_group(model, n, horizon) for fit, n in self._sizes(size)]
        people: dict[str, Any] = {"groups": groups}
        if not self.grouped:
            own = {name: getattr(groups[0], name) for name in ("size", "prior", "signal", "rates")}
            people = {name: value for name, value in own.items() if value is not None}
        usual: dict[str, Any] = {"prior_step": 1, "ranked": model != RATES}
        return OverTimeAllocation(horizon=horizon, budget=budget, **people | usual | others)

    @property
    def title(self) -> str:
        return f"Fitted model: {DESCRIPTIONS[self.model]}"

    def facts(self) -> Mapping[str, object]:
        tallies = [group.tally for group in self.groups]
        early = [tally.lost[tally.grid.step < self.last_step].sum() for tally in tallies]
        resamples = f"{LEVEL:.0%}, from {self.bootstrap:,} resamples of people (seed {self.seed})"
        return {
            "people": self.people,
            "steps": self.last_step,
            "failures": round(sum(tally.failed.sum() for tally in tallies)),
            "censored early": round(sum(early)),
            "best of the paper's models": DESCRIPTIONS[self.paper_model],
            "the prior describes": "the people at step 1",
            "intervals": resamples if self.bootstrap else None,
        }

    def tables(self) -> Mapping[str, Columns]:
        note = (
            " (the first ones are those of the paper's best model)" if self.model == RATES else ""
        )
        return {
            f"Log-likelihood, held out in {FOLDS} folds": _rounded(self._comparison(), ".1f"),
            f"Parameters{note}": _rounded(self._parameters(), ".4g"),
            "Rates by step": _rounded(self._by_step(bands=False), ".4f"),
        }

    def columns(self) -> Columns:
        return self._by_step(bands=True)

    def fields(self) -> Mapping[str, object]:
        return {
            "model": self.model,
            "paper_model": self.paper_model,
            "people": self.people,
            "last_step": self.last_step,
            "prior_step": 1,
            "bootstrap": self.bootstrap,
            "seed": self.seed,
            "models": records(self._comparison()),
            "parameters": records(self._parameters()),
            "steps": records(self.columns()),
        }

    def _sizes(self, size: float | Mapping[str, float] | None) -> list[tuple[GroupFit, float]]:
        if not isinstance(size, Mapping):
            total = 1 if size is None else fields.number("size", size, above=0)
            return [(fit, total * fit.tally.people / self.people) for fit in self.groups]
        known = {fit.name: fit for fit in self.groups}
        if strangers := [name for name in size if name not in known]:
            raise unknown("group", strangers[0], known)
        if not size:
            raise InputError("size names no group. Give a number, or each group's people.")
        return [(fit, size[name]) for name, fit in known.items() if name in size]

    def _comparison(self) -> Columns:
        rows = [
            {"model": name, **asdict(score), "chosen": name == self.model}
            for name, score in self.scores.items()
        ]
        return {key: [row[key] for row in rows] for key in rows[0]}

    def _parameters(self) -> Columns:
        def table(fit: GroupFit) -> dict[str, Any]:
            figures = fit.parameters
            ends = zip(("low", "high"), zip(*fit.intervals.values(), strict=True), strict=False)
            return {"parameter": list(figures), "estimate": list(figures.values()), **dict(ends)}

        return self._stacked([table(fit) for fit in self.groups])

    def _by_step(self, bands: bool) -> Columns:
        def table(fit: GroupFit) -> dict[str, Any]:
            people = fit.tally.by_step(fit.tally.present).astype(int)
            curves = {"observed": fit.observed, "fitted": fit.expected(self.model)}
            if bands and fit.bands is not None:
                curves |= {"low": fit.bands[0], "high": fit.bands[1]}
            columns = {"step": np.arange(1, self.last_step + 1), "people": people}
            for at, rate in enumerate(("failure", "signal")):
                columns |= {f"{rate}_{name}": curve[at] for name, curve in curves.items()}
            return {name: column[people > 0].tolist() for name, column in columns.items()}

        return self._stacked([table(fit) for fit in self.groups])

    def _stacked(self, tables: list[dict[str, Any]]) -> Columns:
        if self.grouped:
            tables = [
                {"group": [fit.name] * len(next(iter(table.values()))), **table}
                for fit, table in zip(self.groups, tables, strict=True)
            ]
        return {key: [cell for table in tables for cell in table[key]] for key in tables[0]}


def _rounded(columns: Columns, form: str) -> Columns:
    """For reading: estimates have far fewer digits that mean anything than a solver's answers."""
    return {
        name.replace("_", " "): [float(f"{x:{form}}") if isinstance(x, float) else x for x in cells]
        for name, cells in columns.items()
    }
