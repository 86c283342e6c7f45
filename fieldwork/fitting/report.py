"""The result of `fit`: the model, how well it predicts, and the problems that it poses."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ...base import fields, words
from ...base.report import Columns, Report, records, rounded
from ...models.over_time.problem import OverTimeAllocation
from ..panel import NEVER, Panel
from .accuracy import Accuracy
from .group_models import FOLDS, LEVEL, RATES, GroupFit
from .outcomes import Outcomes
from .posing import Horizon, Size, group_horizons, pose
from .score import RiskScore
from .timing import HeldOut, TimingChoice, choose_timing
from .warning_models import DESCRIPTIONS, WarningModels

_USELESS, _WEAK = 0.55, 0.65  # AUCs below which a model is called so


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Report):
    """A model fitted to past records. `problem` turns it into an allocation to solve or to run.

    Attributes:
        outcomes: The records that it was fitted to.
        learned: What was learned from them: a risk score, or the models of warnings alone.
        accuracy: How well that predicts people whom it was not fitted to.
        seed: The seed of the folds and resamples.
        early_stops: The answer that `fit` was given about histories that stop early, if any.
        timing: The choice of timing to show, once `with_timing` has made one.
    """

    outcomes: Outcomes = field(repr=False)
    learned: RiskScore | WarningModels
    accuracy: Accuracy
    seed: int
    early_stops: str | None = None
    timing: TimingChoice | None = None

    @property
    def model(self) -> str:
        """The kind of model: beta, mixture, nonparametric, rates or score."""
        return self.learned.name

    @property
    def auc(self) -> tuple[float | None, float | None]:
        """The held-out AUC for failure by the horizon: at step 1, and within all steps.

        None if the records cannot measure it. `accuracy.withheld` then says why.
        """
        return self.accuracy.auc

    @property
    def groups(self) -> tuple[GroupFit, ...]:
        """Each group's models of warnings, with their parameters. A risk score has none."""
        return self.learned.groups if isinstance(self.learned, WarningModels) else ()

    @property
    def covariates(self) -> tuple[str, ...]:
        """The columns that the model reads."""
        return self.learned.columns

    @property
    def own_score(self) -> bool:
        """Whether the model is an office's own score, which was only calibrated."""
        return isinstance(self.learned, RiskScore) and self.learned.is_own

    @property
    def panel(self) -> Panel:
        """The records."""
        return self.outcomes.panel

    @property
    def grouped(self) -> bool:
        """Whether each group has a model of its own."""
        return self.panel.grouped

    @property
    def people(self) -> int:
        """How many people the records hold. Someone in several groups counts in each."""
        return len(self.panel.ids)

    @property
    def failures(self) -> int:
        """How many of them failed while untreated."""
        return int(self.outcomes.failed.sum())

    @property
    def last_step(self) -> int:
        """The last step in the records."""
        return self.panel.last_step

    def problem(
        self,
        *,
        budget: float,
        size: Size = None,
        horizon: Horizon = None,
        model: str | None = None,
        **others: Any,
    ) -> OverTimeAllocation:
        """The allocation of a budget among people like those in the records.

        Args:
            budget: The treatments to give: a share of any cohort, or a number if there is a size.
            size: The next cohort's people, split among groups as the records are; or a mapping
                from the groups to plan for to their people. Late entrants are included.
            horizon: The next cohort's last step plus one; by default, each group's as in the
                records. A number is for the longest group, and cuts short any that would pass it.
                A mapping gives some groups their own.
            model: Another of the fitted models, or "prior" for the best of the paper's. By
                default, the chosen one.
            **others: Any other field of `OverTimeAllocation`. Unless `timing` is among them, it
                is chosen on held-out people, for this budget.

        Returns:
            The problem.

        Raises:
            InputError: If a group or a model is unknown, or a field is out of range.
        """
        horizons = group_horizons(self.panel.groups, self.outcomes.lengths, horizon).tolist()
        populations = [self.learned.population(at, model, end) for at, end in enumerate(horizons)]
        problem = pose(self.panel, populations, horizons, size, budget=budget, **others)
        is_chosen = model in (None, self.model)
        if "timing" in others or not is_chosen or problem.objective != "total":
            return problem
        everyone = problem.sizes @ problem.treatment_costs[0].min(axis=1)
        return replace(problem, timing=self.choose_timing(min(problem.budget / everyone, 1)).rule)

    def choose_timing(self, budget: float) -> TimingChoice:
        """Compare re-planning with simpler timing, on people that the model was not fitted to.

        Args:
            budget: The share of the people who can be treated.
        """
        share = round(fields.share("budget", budget), 9)
        if share not in self._timings:
            self._timings[share] = choose_timing(self._held_out, self.outcomes.failed, share)
        return self._timings[share]

    def with_timing(self, budget: float) -> Fit:
        """A copy that also reports the choice of timing at a budget, a share of the people."""
        copy = replace(self, timing=self.choose_timing(budget))
        copy._timings.update(self._timings)
        return copy

    def calibration(self) -> Columns:
        """By tenth of the held-out risk, the predicted and the observed failures by the horizon."""
        return self.accuracy.calibration()

    def influence(self) -> Columns:
        """By column of a score, largest first, the spread of its part of the log-odds."""
        spread = self.learned.influence() if isinstance(self.learned, RiskScore) else {}
        return {"column": list(spread), "influence": list(spread.values())}

    @property
    def verdict(self) -> str:
        if (auc := self.auc[1]) is None:
            why = words.sentence(self.accuracy.withheld or "")
            return f"It is not known whether this model can tell who will fail. {why}"
        # Two standard errors of the AUC of a model that guesses, by Mann and Whitney.
        others = max(self.people - self.failures, 1)
        by_luck = 2 * ((1 / max(self.failures, 1) + 1 / others) / 12) ** 0.5
        opening = "This model can tell who is more likely to fail."
        if auc < max(_USELESS, 0.5 + by_luck):
            opening = "Do not choose people by this model: it is not clearly better than guessing."
        elif auc < _WEAK:
            opening = "This model is weak: it does only a little better than guessing."
        return (
            f"{opening} Shown two people whom it had not seen, of whom one went on to fail, it"
            f" gives that one the higher risk {words.percent(auc)} of the time. Guessing would"
            " give 50%."
        )

    @property
    def title(self) -> str:
        return f"Fitted model: {self.learned.description}"

    def facts(self) -> Mapping[str, object]:
        panel, learned = self.panel, self.learned
        treated = panel.treated_at < NEVER
        shortest, distinct = panel.course_length.min(), panel.individuals
        aucs = zip(self.auc, ("at step 1", "within all steps"), strict=True)
        measured = ", ".join(f"{auc:.3f} {where}" for auc, where in aucs if auc is not None)
        facts = {
            "people": self.people,
            "people, once each across groups": distinct if distinct < self.people else None,
            "cohorts": int(panel.cohort.max() + 1) if panel.cohort.any() else None,
            "steps": f"{shortest} to {self.last_step}" if shortest < self.last_step else shortest,
            "failures": self.failures,
            "safe exits": self.outcomes.exits or None,
            "censored early": int((self.outcomes.censored & ~treated).sum()),
            "censored by treatment": int(treated.sum()) or None,
            "entered late": int((panel.entry > 1).sum()) or None,
            "timing": self.timing.verdict if self.timing else None,
            "AUC on held-out people": measured or f"withheld: {self.accuracy.withheld}",
        }
        if isinstance(learned, WarningModels):
            facts["best of the paper's models"] = DESCRIPTIONS[learned.paper_model]
            facts["the prior describes"] = "the people at step 1"
            resamples = f"{learned.bootstrap:,} resamples of people (seed {self.seed})"
            facts["intervals"] = f"{LEVEL:.0%}, from {resamples}" if learned.bootstrap else None
        return facts

    def tables(self) -> Mapping[str, Columns]:
        learned, timing = self.learned, self.timing
        tables = {"How far each column moves the log-odds": rounded(self.influence(), ".3f")}
        if isinstance(learned, WarningModels):
            note = " (the first ones are those of the paper's best model)" * (self.model == RATES)
            tables = {
                f"Log-likelihood, held out in {FOLDS} folds": rounded(learned.comparison, ".1f"),
                f"Parameters{note}": rounded(self._stacked(learned.parameters), ".4g"),
            }
        rates = {
            name: c for name, c in self.columns().items() if not name.endswith(("_low", "_high"))
        }
        tables["Failure by the horizon, by held-out risk"] = rounded(self.calibration(), ".3f")
        tables["Rates by step"] = rounded(rates, ".4f")
        if timing and timing.reached:
            caption = f"Failures reached among held-out people, at a budget of {timing.budget:.1%}"
            tables[caption] = rounded(timing.columns(), ".1f")
        return tables

    def columns(self) -> Columns:
        return self._stacked(self.learned.by_step)

    def fields(self) -> Mapping[str, object]:
        learned = self.learned
        shared = {
            **{name: getattr(self, name) for name in ("model", "people", "last_step", "seed")},
            "failures": self.failures,
            "exits": self.outcomes.exits,
            "timing": self.timing.rule if self.timing else None,
            "timings": records(self.timing.columns()) if self.timing else [],
            "steps": records(self.columns()),
            "auc_at_step_1": self.auc[0],
            "auc": self.auc[1],
            "calibration": records(self.calibration()),
        }
        if isinstance(learned, RiskScore):
            penalty = learned.regression.penalty
            return shared | {"penalty": penalty, "covariates": records(self.influence())}
        return shared | {
            "paper_model": learned.paper_model,
            "prior_step": 1,
            "bootstrap": learned.bootstrap,
            "models": records(learned.comparison),
            "parameters": records(self._stacked(learned.parameters)),
        }

    def _stacked(self, table_of: Callable[[int], Columns]) -> Columns:
        """One table from each group's, with a first column for the group if there are any."""
        rows = [
            ({"group": name} if self.grouped else {}) | row
            for number, name in enumerate(self.panel.groups)
            for row in records(table_of(number))
        ]
        return {key: [row[key] for row in rows] for key in rows[0]}

    @cached_property
    def _timings(self) -> dict[float, TimingChoice]:
        return {}

    @cached_property
    def _held_out(self) -> list[HeldOut]:
        folds, horizons = [], (self.outcomes.lengths + 1).tolist()
        for people, populations, scores in self.learned.folds():
            if people.any():
                problem = pose(self.panel, populations, horizons, int(people.sum()), budget=0)
                folds.append(HeldOut(self.panel, people, problem, scores))
        return folds
