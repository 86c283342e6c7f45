"""The result of fitting the models that read only warnings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ...base import fields
from ...base.arrays import Flags
from ...base.report import Columns, records
from .candidates import FOLDS, RATES, Candidates, HeldOutLikelihood
from .estimates import LEVEL, GroupFit
from .report import Fit, rounded, stacked_by_group

DESCRIPTIONS = {
    "beta": "a Beta prior",
    "mixture": "a mixture of two Betas",
    "nonparametric": "a nonparametric prior",
    RATES: "latest-signal rates",
}
MOST_STATES_TIMED = 12_000  # past this, re-planning rates for five folds takes minutes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SignalFit(Fit):
    """Models of warnings fitted to a panel, of which `model` is the chosen one.

    Attributes:
        groups: Each group's models.
        scores: By model, its log-likelihood on held-out people.
        bootstrap: The number of resamples behind the intervals.
        candidates: Each group's folds.
    """

    groups: tuple[GroupFit, ...]
    scores: Mapping[str, HeldOutLikelihood]
    bootstrap: int
    candidates: Sequence[Candidates]

    @property
    def paper_model(self) -> str:
        """The choice among the three priors."""
        return self.groups[0].paper_model

    @property
    def title(self) -> str:
        return f"Fitted model: {DESCRIPTIONS[self.model]}"

    def facts(self) -> Mapping[str, object]:
        resamples = f"{LEVEL:.0%}, from {self.bootstrap:,} resamples of people (seed {self.seed})"
        return {
            **super().facts(),
            "best of the paper's models": DESCRIPTIONS[self.paper_model],
            "the prior describes": "the people at step 1",
            "intervals": resamples if self.bootstrap else None,
        }

    def tables(self) -> Mapping[str, Columns]:
        note = " (the first ones are those of the paper's best model)" * (self.model == RATES)
        return {
            f"Log-likelihood, held out in {FOLDS} folds": rounded(self._comparison(), ".1f"),
            f"Parameters{note}": rounded(self._parameters(), ".4g"),
            "Rates by step": rounded(self._by_step(with_intervals=False), ".4f"),
            **super().tables(),
        }

    def columns(self) -> Columns:
        return self._by_step(with_intervals=True)

    def fields(self) -> Mapping[str, object]:
        return {
            **super().fields(),
            "paper_model": self.paper_model,
            "prior_step": 1,
            "bootstrap": self.bootstrap,
            "models": records(self._comparison()),
            "parameters": records(self._parameters()),
        }

    def _model_named(self, name: str | None) -> str:
        model = fields.choice("model", name or self.model, ["prior", *DESCRIPTIONS])
        return self.paper_model if model == "prior" else model

    def _population(self, group: int, model: str, horizon: int) -> dict[str, Any]:
        return self.groups[group].population(model, horizon)

    def _folds(self) -> Iterator[tuple[Flags, Sequence[dict[str, Any]], None]]:
        """A prior's few parameters cannot flatter waiting, as rates by state can."""
        states = sum(group.tally.states.size for group in self.groups)
        if self.model != RATES or states > MOST_STATES_TIMED:
            return
        by_group = [part.chances(RATES, self.paper_model) for part in self.candidates]
        for fold in range(FOLDS):
            people = np.zeros(self.people, bool)
            for part in self.candidates:
                people[part.histories.members] = part.fold == fold
            yield people, [{"rates": chances[fold].as_rates()} for chances in by_group], None

    def _comparison(self) -> Columns:
        rows = [
            {"model": name, **asdict(score), "chosen": name == self.model}
            for name, score in self.scores.items()
        ]
        return {key: [row[key] for row in rows] for key in rows[0]}

    def _parameters(self) -> Columns:
        def table(fit: GroupFit) -> dict[str, Any]:
            columns = {"parameter": list(fit.parameters), "estimate": list(fit.parameters.values())}
            if not fit.intervals:
                return columns
            low, high = zip(*fit.intervals.values(), strict=True)
            return columns | {"low": low, "high": high}

        return stacked_by_group(self.panel, [table(fit) for fit in self.groups])

    def _by_step(self, with_intervals: bool) -> Columns:
        def table(fit: GroupFit) -> dict[str, Any]:
            people = fit.tally.states.by_step(fit.tally.present).astype(int)
            curves = {"observed": fit.observed, "fitted": fit.expected(self.model)}
            if with_intervals and fit.rate_intervals is not None:
                curves |= {"low": fit.rate_intervals[0], "high": fit.rate_intervals[1]}
            columns = {"step": np.arange(1, len(people) + 1), "people": people}
            for at, rate in enumerate(("failure", "signal")):
                columns |= {f"{rate}_{name}": curve[at] for name, curve in curves.items()}
            return {name: column[people > 0].tolist() for name, column in columns.items()}

        return stacked_by_group(self.panel, [table(fit) for fit in self.groups])
