"""What every result of `fit` has: the records' outline, and the problems that the model poses."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...base import fields
from ...base.arrays import Flags, Floats, Ints
from ...base.errors import InputError, unknown
from ...base.report import Columns, Report, records
from ...models.over_time.group import Group
from ...models.over_time.problem import MOST_STEPS, OverTimeAllocation
from ..panel import NEVER, Panel
from .outcomes import Outcomes
from .timing import HeldOut, TimingChoice, choose_timing

Horizon = int | Mapping[str, int] | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Report):
    """A model fitted to past records. `problem` turns it into an allocation to solve or to run.

    It is a `ScoreFit` if covariates or a score were named, and otherwise a `SignalFit`.

    Attributes:
        outcomes: The records that it was fitted to.
        model: The kind of model: beta, mixture, nonparametric, rates or score.
        seed: The seed of the folds and resamples.
        timing: The choice of timing to show, once `with_timing` has made one.
    """

    outcomes: Outcomes = field(repr=False)
    model: str
    seed: int
    timing: TimingChoice | None = None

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
    def last_step(self) -> int:
        """The last step in the records."""
        return self.panel.last_step

    def problem(
        self,
        *,
        budget: float,
        size: float | Mapping[str, float] | None = None,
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
        model = self._model_named(model)
        horizons = group_horizons(self.panel.groups, self.lengths, horizon)
        populations = [self._population(at, model, int(end)) for at, end in enumerate(horizons)]
        problem = self._problem(populations, self._sizes(size), horizons, budget, model, others)
        if "timing" in others or model != self.model or problem.objective != "total":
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
            self._timings[share] = choose_timing(self.outcomes, self._held_out, share)
        return self._timings[share]

    def with_timing(self, budget: float) -> Fit:
        """A copy that also reports the choice of timing at a budget, a share of the people."""
        copy = replace(self, timing=self.choose_timing(budget))
        copy._timings.update(self._timings)
        return copy

    @cached_property
    def lengths(self) -> Ints:
        """By group, the steps of its longest course on record."""
        lengths = np.zeros(len(self.panel.groups), np.intp)
        np.maximum.at(lengths, self.panel.group, self.panel.course_length)
        return lengths

    def facts(self) -> Mapping[str, object]:
        panel, ends = self.panel, self.panel.last_row
        treated = panel.treated_at < NEVER
        shortest, distinct = panel.course_length.min(), panel.individuals
        return {
            "people": self.people,
            "people, once each across groups": distinct if distinct < self.people else None,
            "cohorts": int(panel.cohort.max() + 1) if panel.cohort.any() else None,
            "steps": f"{shortest} to {self.last_step}" if shortest < self.last_step else shortest,
            "failures": int((panel.failed & panel.untreated)[ends].sum()),
            "censored early": int((self.outcomes.censored & ~treated).sum()),
            "censored by treatment": int(treated.sum()) or None,
            "entered late": int((panel.entry > 1).sum()) or None,
            "timing": self.timing.verdict if self.timing else None,
        }

    def tables(self) -> Mapping[str, Columns]:
        if not (self.timing and self.timing.reached):
            return {}
        caption = f"Failures reached among held-out people, at a budget of {self.timing.budget:.1%}"
        return {caption: rounded(self.timing.columns(), ".1f")}

    def fields(self) -> Mapping[str, object]:
        return {
            "model": self.model,
            "people": self.people,
            "last_step": self.last_step,
            "seed": self.seed,
            "timing": self.timing.rule if self.timing else None,
            "timings": records(self.timing.columns()) if self.timing else [],
            "steps": records(self.columns()),
        }

    @abstractmethod
    def _model_named(self, name: str | None) -> str:
        """The fitted model that a user means."""

    @abstractmethod
    def _population(self, group: int, model: str, horizon: int) -> dict[str, Any]:
        """The fields of a `Group` that describe its people."""

    @abstractmethod
    def _folds(self) -> Iterator[tuple[Flags, Sequence[dict[str, Any]], Floats | None]]:
        """Each fold's people, each group's population fitted without them, and any rows' scores.

        None at all, if the timing needs no check.
        """

    @cached_property
    def _timings(self) -> dict[float, TimingChoice]:
        return {}

    @cached_property
    def _held_out(self) -> list[HeldOut]:
        folds = []
        for people, populations, scores in self._folds():
            if people.any():
                sizes = self._sizes(int(people.sum()))
                problem = self._problem(populations, sizes, self.lengths + 1, 0, self.model, {})
                folds.append(HeldOut(problem, people, scores))
        return folds

    def _sizes(self, size: float | Mapping[str, float] | None) -> Floats:
        """By group, its people; 0 for a group that is left out."""
        if not isinstance(size, Mapping):
            total = 1 if size is None else fields.number("size", size, above=0)
            return np.asarray(total * np.bincount(self.panel.group) / self.people)
        _check_names(size, self.panel.groups)
        if not size:
            raise InputError("size names no group. Give a number, or each group's people.")
        given = {name: fields.number("size", people, above=0) for name, people in size.items()}
        return np.array([given.get(name, 0) for name in self.panel.groups], float)

    def _problem(
        self,
        populations: Sequence[dict[str, Any]],
        sizes: Floats,
        horizons: Ints,
        budget: float,
        model: str,
        others: Mapping[str, Any],
    ) -> OverTimeAllocation:
        longest = int(horizons[sizes > 0].max())
        groups = {
            self.panel.groups[at]: populations[at] | self._entrants(at, sizes[at], horizons[at])
            for at in np.flatnonzero(sizes).tolist()
        }
        people: dict[str, Any] = next(iter(groups.values()))
        if self.grouped:
            own = [None if end == longest else int(end) for end in horizons[sizes > 0]]
            pairs = zip(groups.items(), own, strict=True)
            people = {"groups": [Group(name, horizon=end, **rest) for (name, rest), end in pairs]}
        roles = ("id", "step", "signal", "failed", "group")
        names = {role: self.panel.names.get(role, role) for role in roles}
        usual: dict[str, Any] = {
            "prior_step": 1,
            "ranked": "prior" in populations[0],
            "columns": {role: name for role, name in names.items() if name != role},
        }
        return OverTimeAllocation(horizon=longest, budget=budget, **people | usual | dict(others))

    def _entrants(self, group: int, size: float, horizon: int) -> dict[str, Any]:
        """A group's size or, if some entered late in the records, its arrivals at each step."""
        entry = self.panel.entry[self.panel.group == group]
        entry = entry[entry < horizon]
        if not (entry > 1).any():
            return {"size": float(size)}
        return {
            "arrivals": (size * np.bincount(entry - 1, minlength=horizon) / len(entry)).tolist()
        }


def group_horizons(groups: Sequence[str], lengths: Ints, horizon: Horizon) -> Ints:
    """By group, its horizon: one past its length, unless `horizon` says otherwise."""
    if horizon is None:
        return lengths + 1
    if not isinstance(horizon, Mapping):
        end = fields.whole("horizon", horizon, least=1, most=MOST_STEPS)
        return np.where(lengths == lengths.max(), end, np.minimum(lengths + 1, end))
    _check_names(horizon, groups)
    ends = (horizon.get(name, length + 1) for name, length in zip(groups, lengths, strict=True))
    return np.array([fields.whole("horizon", end, least=1, most=MOST_STEPS) for end in ends])


def _check_names(given: Mapping[str, object], groups: Sequence[str]) -> None:
    for name in given:
        if name not in groups:
            raise unknown("group", name, groups)


def rounded(columns: Columns, form: str) -> Columns:
    """For reading: estimates have far fewer digits that mean anything than a solver's answers."""
    return {
        name.replace("_", " "): [float(f"{x:{form}}") if isinstance(x, float) else x for x in cells]
        for name, cells in columns.items()
    }


def stacked_by_group(panel: Panel, tables: Sequence[Mapping[str, Any]]) -> Columns:
    """One table from each group's, with a first column that names the group if there are any."""
    if panel.grouped:
        tables = [
            {"group": [name] * len(next(iter(table.values()))), **table}
            for name, table in zip(panel.groups, tables, strict=True)
        ]
    return {key: [cell for table in tables for cell in table[key]] for key in tables[0]}
