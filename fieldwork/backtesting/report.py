"""What each policy promised on the training cohort, and achieved on the test cohort."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...base import fields, words
from ...base.arrays import Floats, Ints
from ...base.errors import InputError
from ...base.report import Columns, Report, records, rounded
from ..fitting.outcomes import Outcomes
from ..playing.recorded import lead_and_error

ASSUMPTION = "treatment prevents failure, and nobody in the records was treated"
POLICIES = {
    "default": "the chosen model and timing: what roster does",
    "act_at_once": "the highest risks, all at once",
    "top_each_step": "the highest risks at each step, spending evenly",
    "replanned": "the paper's model, re-planned at each step",
    "fixed_plan": "the paper's plan, with thresholds fixed in advance",
    "random": "the places of act_at_once, by lottery",
}
_Z = 1.959964  # standard errors either side, for an interval of 95%


@dataclass(frozen=True, eq=False)
class PolicyReplay:
    """One policy at one budget.

    Attributes:
        policy: A key of `POLICIES`.
        budget: As a share of the test cohort.
        promised: The failures that its model expected it to reach, if the model says.
        treated: By step, the people treated.
        prevented: By step, those of them who went on to fail.
        chance: By person, their chance of being treated at all.
    """

    policy: str
    budget: float
    promised: float | None
    treated: Floats
    prevented: Floats
    chance: Floats


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Backtest(Report):
    """Every policy's replay at every budget.

    Attributes:
        model: The kind of model behind the default policy.
        outcomes: What became of the test cohort.
        horizon: The longest group's last step plus one.
        replays: Each policy at each budget.
        timings: By budget, the timing that the default policy followed.
        constraints: The titles of the constraints that every policy kept.
        labels: By column to report on, each person's place among its labels, and the labels.
        warnings: How the cohort was unlike the model's, and any obstacle that a policy met.
    """

    model: str
    outcomes: Outcomes
    horizon: int
    replays: tuple[PolicyReplay, ...]
    timings: Mapping[float, str]
    constraints: tuple[str, ...]
    labels: Mapping[str, tuple[Ints, Sequence[str]]]
    warnings: tuple[str, ...]

    @property
    def censored(self) -> int:
        """How many histories stop before it is known what became of the person."""
        return int(self.outcomes.censored.sum())

    @property
    def people(self) -> int:
        """How many people the test cohort holds. Someone in several groups counts in each."""
        return len(self.outcomes.failed)

    @property
    def failures(self) -> int:
        """How many of them were seen to fail before their horizon."""
        return int(self.outcomes.failed.sum())

    @property
    def policies(self) -> list[str]:
        """The policies that were replayed."""
        return list(dict.fromkeys(run.policy for run in self.replays))

    @property
    def prevented(self) -> dict[str, float]:
        """The failures that each policy prevented, summed over the budgets if there are several."""
        return {policy: self.reached(policy) for policy in self.policies}

    @property
    def promised(self) -> dict[str, float | None]:
        """What each policy's model expected, in the same form. None where it does not say."""
        totals: dict[str, float | None] = dict.fromkeys(self.policies, 0.0)
        for run in self.replays:
            so_far = totals[run.policy]
            unknown = so_far is None or run.promised is None
            totals[run.policy] = None if unknown else (so_far or 0) + (run.promised or 0)
        return totals

    def reached(self, policy: str, budget: float | None = None) -> float:
        """The failures that a policy prevented.

        Args:
            policy: A key of `prevented`.
            budget: One of the budgets. By default, their total.
        """
        return float(self._chance(policy, budget) @ self.outcomes.failed)

    def interval(self, policy: str, budget: float | None = None) -> tuple[float, float]:
        """A 95% interval for what a policy would prevent, on average, in cohorts like this one.

        Args:
            policy: A key of `prevented`.
            budget: One of the budgets. By default, their total.
        """
        failed, prevented = self.outcomes.failed, self.reached(policy, budget)
        # The places are fixed in number, so each counts by how far its person differs from anyone.
        error = float(np.linalg.norm(self._chance(policy, budget) * (failed - failed.mean())))
        return max(prevented - _Z * error, 0), prevented + _Z * error

    def lead(self, rival: str, budget: float | None = None) -> tuple[float, float, float]:
        """How many more the default prevented than a rival, and the ends of a 95% interval.

        Both meet the same people, so this is much narrower than either's own interval.

        Args:
            rival: A key of `prevented`.
            budget: One of the budgets. By default, their total.
        """
        difference = self._chance("default", budget) - self._chance(rival, budget)
        lead, error = lead_and_error(difference, self.outcomes.failed)
        return lead, lead - _Z * error, lead + _Z * error

    def standing(self, rival: str, budget: float | None = None) -> str:
        """Whether the default is "better" than a `rival` at a `budget`, "worse", or neither."""
        _, low, high = map(round, self.lead(rival, budget))
        return "better" if low > 0 else "worse" if high < 0 else "not clearly different"

    def by_group(self) -> Columns:
        """For each label, policy and budget: its people and failures, those treated and reached."""
        names = ("column", "group", "budget", "policy", "people", "failures", "treated", "reached")
        table: dict[str, list[Any]] = {name: [] for name in names}
        failed = self.outcomes.failed
        for column, (codes, labels) in self.labels.items():
            people, failures = np.bincount(codes), np.bincount(codes, failed).astype(int)
            for run in self.replays:
                treated = np.bincount(codes, run.chance)
                reached = np.bincount(codes, run.chance * failed)
                for at in np.flatnonzero(people).tolist():
                    counts = [by[at].item() for by in (people, failures, treated, reached)]
                    row = column, labels[at] or "(blank)", run.budget, run.policy, *counts
                    for name, cell in zip(names, row, strict=True):
                        table[name].append(cell)
        return table

    @property
    def middle_budget(self) -> float:
        """The budget that the verdict is for."""
        return sorted(self.timings)[len(self.timings) // 2]

    @property
    def verdict(self) -> str:
        budget = self.middle_budget
        rivals = "random", "act_at_once"
        said = {"better": "better", "worse": "worse", "not clearly different": "no better"}
        first, second = (said[self.standing(rival, budget)] for rival in rivals)
        link = "but" if (first == "better") != (second == "better") else "and"
        own, lottery, at_once = (words.count(self.reached(p, budget)) for p in ("default", *rivals))
        return (
            f"The plan did {first} than a lottery, {link} {second} than acting at once on the"
            " highest risks, once chance is allowed for. With places for"
            f" {words.percent(budget)} of the people, it would have reached {own} of the"
            f" {self.failures:,} who failed. A lottery would have reached {lottery}, and acting at"
            f" once {at_once}."
        )

    @property
    def title(self) -> str:
        return f"Backtest on {self.people:,} people, of whom {self.failures:,} failed"

    def facts(self) -> Mapping[str, object]:
        distinct = self.outcomes.panel.individuals
        timings = [f"{rule} at {_percent(budget)}" for budget, rule in self.timings.items()]
        return {
            "people, once each across groups": distinct if distinct < self.people else None,
            "assumes": ASSUMPTION,
            "chosen model": self.model,
            "timing": ", ".join(timings),
            "constraints": ", ".join(self.constraints) or None,
            "horizon": self.horizon,
            "safe exits": self.outcomes.exits or None,
            "censored, whose failures are not counted": self.censored or None,
            "note": " ".join(self.warnings) or None,
        }

    def tables(self) -> Mapping[str, Columns]:
        policies, rivals = self.policies, self.policies[1:]
        figures: dict[str, Sequence[Any]] = {
            _percent(budget): [self.reached(policy, budget) for policy in policies]
            for budget in self.timings
        }
        if len(figures) > 1:
            figures["total"] = list(self.prevented.values())
        figures["95% interval"] = [_span(*self.interval(policy)) for policy in policies]
        figures["promised"] = list(self.promised.values())
        figures["treated"] = [self._chance(policy).sum() for policy in policies]
        leads = [self.lead(rival) for rival in rivals]
        tables: dict[str, Columns] = {
            "Failures prevented": {
                "policy": policies,
                **figures,
                "meaning": [POLICIES[policy] for policy in policies],
            },
            "The default's lead": {
                "over": rivals,
                "lead": [lead for lead, _, _ in leads],
                "95% interval": [_span(low, high) for _, low, high in leads],
            },
            "The default's reach by group": self._reach(),
        }
        return {caption: rounded(table, ".1f") for caption, table in tables.items()}

    def columns(self) -> Columns:
        intervals = [self.interval(run.policy, run.budget) for run in self.replays]
        return {
            "policy": [run.policy for run in self.replays],
            "budget": [run.budget for run in self.replays],
            "promised": [run.promised for run in self.replays],
            "prevented": [float(run.prevented.sum()) for run in self.replays],
            "treated": [float(run.treated.sum()) for run in self.replays],
            "low": [low for low, _ in intervals],
            "high": [high for _, high in intervals],
        }

    def fields(self) -> Mapping[str, object]:
        names = ("prevented", "promised", "model", "people", "failures", "censored", "horizon")
        by_step = {"treated_by_step": [run.treated for run in self.replays]}
        return {
            **{name: getattr(self, name) for name in (*names, "constraints", "warnings")},
            "exits": self.outcomes.exits,
            "intervals": {policy: self.interval(policy) for policy in self.policies},
            "leads": {
                rival: dict(zip(("lead", "low", "high"), self.lead(rival), strict=True))
                for rival in self.policies[1:]
            },
            "timings": [{"budget": at, "timing": rule} for at, rule in self.timings.items()],
            "assumption": ASSUMPTION,
            "replays": records({**self.columns(), **by_step}),
            "by_group": records(self.by_group()),
        }

    def _chance(self, policy: str, budget: float | None = None) -> Floats:
        """By person, their chance of being treated, summed over the budgets that are meant."""
        policy = fields.choice("policy", policy, self.policies)
        if budget is not None and budget not in self.timings:
            raise InputError(f"budget must be one of {list(self.timings)}, not {budget}.")
        runs = [run for run in self.replays if run.policy == policy]
        return np.asarray(sum(run.chance for run in runs if budget in (None, run.budget)))

    def _reach(self) -> Columns:
        rows = [row for row in records(self.by_group()) if row["policy"] == "default"]
        shares = [row["reached"] / row["failures"] if row["failures"] else None for row in rows]
        return {
            "group": [f"{row['column']}: {row['group']}" for row in rows],
            "budget": [_percent(row["budget"]) for row in rows],
            **{key: [row[key] for row in rows] for key in ("people", "failures", "treated")},
            "reached": [row["reached"] for row in rows],
            "of its failures": ["-" if share is None else f"{share:.0%}" for share in shares],
        }


def _percent(share: float) -> str:
    return f"{100 * share:.6g}%"


def _span(low: float, high: float) -> str:
    return f"{round(low):,} to {round(high):,}"
