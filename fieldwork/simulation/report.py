"""The result of a simulation: each policy's mean with its interval, beside the bound."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...base.arrays import Floats
from ...base.report import Columns, Report, records
from ..playing.simulated import Outcome


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Simulation(Report):
    """How each policy fared on the same simulated cohorts.

    Attributes:
        size: The people in each cohort, late entrants included.
        cohorts: The number of cohorts.
        seed: What fixed the random draws.
        budget: Each cohort's budget, if there is one.
        bound: The large-population optimum under the true model, or None if it has none.
        promised: What the planner's own model expects of its plan.
        misspecified: Whether the cohorts or the plan came from another model than the planner's.
        outcomes: Each policy's `Outcome`, by name.
        scenarios: The scenario from which each cohort was drawn, if there are any.
        obstacle: Why nothing was simulated, if the problem has no plan in whole people.
    """

    size: int
    cohorts: int
    seed: int
    budget: float | None
    bound: float | None
    promised: float | None
    misspecified: bool
    outcomes: Mapping[str, Outcome]
    scenarios: tuple[str, ...] = ()
    obstacle: str | None = None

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
        leaders = {"replanned": "re-planning", "index": "the index"}
        leader = leaders.get(next(iter(self.outcomes)), "the fixed plan")
        return {
            "Utility, with 95% intervals for the mean": table,
            f"The lead of {leader}, on the same cohorts": {"over": table["policy"][1:], **paired},
            **({"Mean utility by scenario": self.by_scenario()} if self.scenarios else {}),
        }

    def by_scenario(self) -> Columns:
        """The cohorts drawn from each scenario, and each policy's mean utility in them."""
        drawn = {name: np.equal(self.scenarios, name) for name in dict.fromkeys(self.scenarios)}
        means = {
            policy: [float(outcome.utility[own].mean()) for own in drawn.values()]
            for policy, outcome in self.outcomes.items()
        }
        counts = [int(own.sum()) for own in drawn.values()]
        return {"scenario": list(drawn), "cohorts": counts, **means}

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
            **({"scenarios": records(self.by_scenario())} if self.scenarios else {}),
        }


def _intervals(samples: Floats) -> dict[str, Floats]:
    """Student's 95% interval for the mean of each row."""
    from scipy.special import stdtrit

    count, mean = samples.shape[1], samples.mean(axis=1)
    with np.errstate(invalid="ignore"):  # a policy that leaves a logarithm at −inf has no interval
        margin = stdtrit(count - 1, 0.975) * samples.std(axis=1, ddof=1) / np.sqrt(count)
    return {"mean": mean, "low": mean - margin, "high": mean + margin}
