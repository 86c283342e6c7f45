"""The models that read only warnings, and the choice among them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logit

from ...base import fields
from ...base.arrays import Flags, Floats, Ints
from ...base.errors import InputError
from ...base.report import Columns
from .chances import clipped
from .families import FAMILIES
from .group_models import FOLDS, RATES, Folds, GroupFit
from .histories import Histories
from .outcomes import Outcomes

DESCRIPTIONS = {
    "beta": "a Beta prior",
    "mixture": "a mixture of two Betas",
    "nonparametric": "a nonparametric prior",
    RATES: "latest-signal rates",
}
MOST_STATES_TIMED = 12_000  # past this, re-planning rates for five folds takes minutes
_TIE = 1.0  # a gap in log-likelihood that is no evidence, however small its standard error


@dataclass(frozen=True, eq=False)
class WarningModels:
    """The paper's model with each family of priors, and the rates.

    Attributes:
        outcomes: The records.
        groups: Each group's models. The same kind is chosen for all.
        group_folds: Each group's folds.
        comparison: Each model's held-out log-likelihood, and how far it is behind the best.
        bootstrap: The number of resamples behind the intervals.
    """

    outcomes: Outcomes
    groups: tuple[GroupFit, ...]
    group_folds: Sequence[Folds]
    comparison: Columns
    bootstrap: int

    @classmethod
    def of(cls, outcomes: Outcomes, model: str, bootstrap: int, seed: int) -> WarningModels:
        """Fit them all, and choose as `fit` says of its `model`."""
        panel, random = outcomes.panel, np.random.default_rng(seed)
        panel.require_signals()
        if outcomes.exits:
            model = _with_exits(model)
        wholes, folds = [], []
        for number, name in enumerate(panel.groups):
            histories = Histories.of(outcomes, number)
            wholes.append(GroupFit.of(name, histories.tally(histories.people)))
            folds.append(Folds(histories, wholes[-1], random))

        def compared(models: Sequence[str]) -> Columns:
            return _compare(
                {m: np.concatenate([f.log_likelihoods(m) for f in folds]) for m in models}
            )

        paper_model = _simplest_good(compared(list(FAMILIES)))
        for own in folds:
            own.add_rates(paper_model)
        comparison = compared(list(DESCRIPTIONS))
        model = {"auto": _simplest_good(comparison), "prior": paper_model}.get(model, model)
        comparison = {**comparison, "chosen": [name == model for name in DESCRIPTIONS]}

        chosen = [replace(whole, model=model, paper_model=paper_model) for whole in wholes]
        pairs = zip(chosen, folds, strict=True)
        groups = tuple(whole.bootstrapped(own.histories, bootstrap, random) for whole, own in pairs)
        return cls(outcomes, groups, folds, comparison, bootstrap)

    @property
    def name(self) -> str:
        """The chosen model."""
        return self.groups[0].model

    @property
    def paper_model(self) -> str:
        """The choice among the three priors."""
        return self.groups[0].paper_model

    @property
    def description(self) -> str:
        """The chosen model, in words."""
        return DESCRIPTIONS[self.name]

    @cached_property
    def fold(self) -> Ints:
        """By person, the fold in which they were held out."""
        fold = np.zeros(len(self.outcomes.panel.ids), np.intp)
        for own in self.group_folds:
            fold[own.histories.members] = own.fold
        return fold

    @cached_property
    def held_out(self) -> Floats:
        """By row, the log-odds of failing by the horizon, from a fit that left its person out."""
        panel = self.outcomes.panel
        # A table of log-odds by state for each group, fold and length of course, end to end.
        kinds = np.array([panel.group, self.fold, panel.course_length])
        as_one = np.ravel_multi_index(tuple(kinds), kinds.max(axis=1) + 1)
        _, examples, kind = np.unique(as_one, return_index=True, return_inverse=True)
        tables = [
            logit(clipped(self.group_folds[group].chances[self.name][fold].failing_by(length)))
            for group, fold, length in kinds.T[examples].tolist()
        ]
        starts = np.cumsum([0, *map(len, tables)])
        places = starts[kind][panel.person] + self.outcomes.count_state
        return np.asarray(np.concatenate(tables)[places])

    @property
    def columns(self) -> tuple[str, ...]:
        """The one column that the models read."""
        return (self.outcomes.panel.names["signal"],)

    def population(self, group: int, model: str | None, horizon: int) -> dict[str, Any]:
        """The fields of a `Group` that describe one group's people, by any of the models."""
        model = fields.choice("model", model or self.name, ["prior", *DESCRIPTIONS])
        if self.outcomes.exits:
            model = _with_exits(model)
        return self.groups[group].population(
            self.paper_model if model == "prior" else model, horizon
        )

    def folds(self) -> Iterator[tuple[Flags, Sequence[dict[str, Any]], None]]:
        """Each fold's people, and each group's rates as fitted without them.

        There are none for a prior, whose few parameters cannot flatter waiting as rates can.
        """
        states = sum(group.tally.states.size for group in self.groups)
        if self.name != RATES or states > MOST_STATES_TIMED:
            return
        for fold in range(FOLDS):
            rates = [own.chances[RATES][fold].as_rates() for own in self.group_folds]
            yield self.fold == fold, [{"rates": own} for own in rates], None

    def by_step(self, group: int) -> Columns:
        """One group's rates of failures and warnings at each step, as observed and as fitted."""
        fit = self.groups[group]
        people = fit.tally.states.by_step(fit.tally.present).astype(int)
        curves = {"observed": fit.observed, "fitted": fit.expected(self.name)}
        if fit.rate_intervals is not None:
            curves |= {"low": fit.rate_intervals[0], "high": fit.rate_intervals[1]}
        columns = {"step": np.arange(1, len(people) + 1), "people": people}
        for at, rate in enumerate(("failure", "signal")):
            columns |= {f"{rate}_{name}": curve[at] for name, curve in curves.items()}
        return {name: column[people > 0].tolist() for name, column in columns.items()}

    def parameters(self, group: int) -> Columns:
        """One group's figures, with their intervals if there are any."""
        estimates, intervals = self.groups[group].parameters, self.groups[group].intervals
        table: dict[str, Sequence[Any]] = {
            "parameter": list(estimates),
            "estimate": list(estimates.values()),
        }
        if intervals:
            table["low"], table["high"] = zip(*intervals.values(), strict=True)
        return table


def _with_exits(model: str) -> str:
    if model not in ("auto", RATES):
        raise InputError(
            f"the records have safe exits, and in the model {model!r}, as in the paper, people"
            " leave only by failing. Use the model 'rates', or a risk score."
        )
    return RATES


def _compare(by_person: Mapping[str, Floats]) -> Columns:
    """Every model is scored on the same people, so the error is that of a paired difference."""
    best = max(by_person.values(), key=np.sum)
    gaps = [best - own for own in by_person.values()]
    return {
        "model": list(by_person),
        "held_out": [float(own.sum()) for own in by_person.values()],
        "behind": [float(gap.sum()) for gap in gaps],
        "standard_error": [float(gap.std() * len(gap) ** 0.5) for gap in gaps],
    }


def _simplest_good(comparison: Columns) -> str:
    """The first model, so the simplest, that is within one standard error of the best."""
    is_good = np.array(comparison["behind"]) <= np.maximum(comparison["standard_error"], _TIE)
    return str(comparison["model"][int(is_good.argmax())])
