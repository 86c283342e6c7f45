"""What each policy promised on the training cohort, and achieved on the test cohort."""

from collections.abc import Mapping
from dataclasses import dataclass

from ...models.arrays import Floats
from ...models.report import Columns, Report, records

ASSUMPTION = "treatment prevents failure, and nobody in the records was treated"
POLICIES = {
    "default": "the chosen model, re-planned at each step",
    "replanned": "the paper's model, re-planned at each step",
    "fixed_plan": "the paper's plan, with thresholds fixed in advance",
    "act_at_once": "all at step 1, warnings first",
    "random": "all at step 1, at random",
}


@dataclass(frozen=True, eq=False)
class Replay:
    """One policy at one budget. `treated` and `prevented` go by the step of the treatment."""

    policy: str
    budget: float  # as a share of the test cohort
    promised: float | None
    treated: Floats
    prevented: Floats


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Backtest(Report):
    """Every policy's replay at every budget."""

    model: str
    people: int
    failures: int
    censored: int  # whose histories stop early with no failure; they count as not failing
    horizon: int
    replays: tuple[Replay, ...]

    @property
    def prevented(self) -> dict[str, float]:
        """The failures that each policy prevented, summed over the budgets if there are several."""
        return self._total("prevented")

    @property
    def promised(self) -> dict[str, float]:
        """What each policy's model expected, in the same form."""
        return self._total("promised")

    @property
    def title(self) -> str:
        return f"Backtest on {self.people:,} people, of whom {self.failures:,} failed"

    def facts(self) -> Mapping[str, object]:
        return {
            "assumes": ASSUMPTION,
            "chosen model": self.model,
            "horizon": self.horizon,
            "left early, counted as not failing": self.censored or None,
        }

    def tables(self) -> Mapping[str, Columns]:
        by_budget: dict[str, list[float]] = {}
        for run in self.replays:
            by_budget.setdefault(f"{100 * run.budget:g}%", []).append(float(run.prevented.sum()))
        if len(by_budget) > 1:
            by_budget["total"] = list(self.prevented.values())
        figures = by_budget | {
            "promised": list(self.promised.values()),
            "treated": list(self._total("treated").values()),
        }
        return {
            "Failures prevented, with ties counted in expectation": {
                "policy": list(POLICIES),
                **{name: [round(x, 1) for x in column] for name, column in figures.items()},
                "meaning": list(POLICIES.values()),
            }
        }

    def columns(self) -> Columns:
        return {
            "policy": [run.policy for run in self.replays],
            "budget": [run.budget for run in self.replays],
            "promised": [run.promised for run in self.replays],
            "prevented": [float(run.prevented.sum()) for run in self.replays],
            "treated": [float(run.treated.sum()) for run in self.replays],
        }

    def fields(self) -> Mapping[str, object]:
        names = ("prevented", "promised", "model", "people", "failures", "censored", "horizon")
        by_step = {"treated_by_step": [run.treated for run in self.replays]}
        return {
            **{name: getattr(self, name) for name in names},
            "assumption": ASSUMPTION,
            "replays": records({**self.columns(), **by_step}),
        }

    def _total(self, name: str) -> dict[str, float]:
        table, totals = self.columns(), dict.fromkeys(POLICIES, 0.0)
        for policy, amount in zip(table["policy"], table[name], strict=True):
            totals[policy] += amount
        return totals
