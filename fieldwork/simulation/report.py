"""The result of a simulation: each policy's mean with its interval, beside the bound."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...models.arrays import Flags, Floats, frozen
from ...models.report import Columns, Report, records


@dataclass(frozen=True, eq=False)
class Outcome:
    """One policy's utility and spending in each cohort, and whether it broke a constraint."""

    utility: Floats
    spent: Floats | None = None
    broken: Flags | None = None

    @classmethod
    def joined(cls, parts: Sequence[Outcome]) -> Outcome:
        """The cohorts of several batches."""
        fields = zip(*((part.utility, part.spent, part.broken) for part in parts), strict=True)
        return cls(*(None if f[0] is None else frozen(np.concatenate(f)) for f in fields))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Simulation(Report):
    """`outcomes` by policy. `bound` is the large-population optimum under the true model."""

    size: int
    cohorts: int
    seed: int
    budget: float
    bound: float | None
    promised: float | None  # what the planner's own model expects of its plan
    misspecified: bool
    outcomes: Mapping[str, Outcome]
    obstacle: str | None = None  # why nothing was simulated

    @property
    def means(self) -> dict[str, float]:
        """Each policy's mean utility."""
        return {name: float(outcome.utility.mean()) for name, outcome in self.outcomes.items()}

    @property
    def title(self) -> str:
        return f"Simulation: {self.cohorts:,} cohorts of {self.size:,} people, seed {self.seed}"

    @property
    def succeeded(self) -> bool:
        return self.obstacle is None

    def facts(self) -> Mapping[str, object]:
        return {
            "infeasible": self.obstacle,
            "budget": self.budget,
            "large-population bound": self.bound,
            "promised by the planner's model": self.promised if self.misspecified else None,
        }

    def tables(self) -> Mapping[str, Columns]:
        if not (table := dict(self.columns())):
            return {}
        paired = {name: table.pop(f"lead_{name}")[1:] for name in ("mean", "low", "high")}
        if not any(table["broke_a_constraint"]):
            del table["broke_a_constraint"]
        return {
            "Utility, with 95% intervals for the mean": table,
            "The lead of re-planning, on the same cohorts": {
                "over": table["policy"][1:],
                **paired,
            },
        }

    def columns(self) -> Columns:
        if not (outcomes := list(self.outcomes.values())):
            return {}
        utility = np.array([outcome.utility for outcome in outcomes])
        own, lead = _intervals(utility), _intervals(utility[0] - utility)
        return {
            "policy": list(self.outcomes),
            **own,
            "share_of_bound": own["mean"] / (self.bound or np.nan),
            "spent": [None if o.spent is None else float(o.spent.mean()) for o in outcomes],
            "broke_a_constraint": [
                None if o.broken is None else float(o.broken.mean()) for o in outcomes
            ],
            **{f"lead_{name}": column for name, column in lead.items()},
        }

    def fields(self) -> Mapping[str, object]:
        names = ("size", "cohorts", "seed", "budget", "bound", "promised", "obstacle")
        return {
            **{name: getattr(self, name) for name in names},
            "policies": {row.pop("policy"): row for row in records(self.columns())},
        }


def _intervals(samples: Floats) -> dict[str, Floats]:
    """Student's 95% interval for the mean of each row."""
    from scipy.special import stdtrit

    count, mean = samples.shape[1], samples.mean(axis=1)
    margin = stdtrit(count - 1, 0.975) * samples.std(axis=1, ddof=1) / np.sqrt(count)
    return {"mean": mean, "low": mean - margin, "high": mean + margin}
