"""The people to treat now, and how the cohort stands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...models.arrays import Ints
from ...models.column import Column
from ...models.over_time.problem import OverTimeAllocation
from ...models.report import Columns, Report, records

_ALIKE = ("treated_before", "seed")  # in every row
ADDED = ("warnings", "risk", "benefit", *_ALIKE)  # the columns that a roster adds


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Roster(Report):
    """`ids` are those to treat at `step`, with the most benefit for the money first."""

    problem: OverTimeAllocation
    step: int
    seed: int
    names: Mapping[str, str]  # of the columns for the id, step and group
    ids: Column
    groups: Sequence[str] | None
    states: Ints  # of those listed, on the problem's grid
    waiting: Ints  # the active and untreated in each state of the step, those listed included
    people: int
    planned_for: float  # the people whom the instance describes
    treated_before: int
    unaccounted: int  # steps since the latest treatment for which no empty roster was given
    unseen: int  # untreated, and not known to have failed, but with no row at this step
    budget: float
    spent_before: float
    spent_now: float
    obstacle: str | None = None  # why the constraints cannot be met

    @property
    def budget_left(self) -> float:
        """What remains once those listed are treated."""
        return round(self.budget - self.spent_before - self.spent_now, 9) + 0.0

    @property
    def title(self) -> str:
        return f"Roster for step {self.step} of {self.problem.horizon}: treat {len(self.ids):,}"

    @property
    def succeeded(self) -> bool:
        return self.obstacle is None

    def facts(self) -> Mapping[str, object]:
        resized = round(self.planned_for) != self.people
        return {
            "infeasible": self.obstacle,
            "people in the records": self.people,
            "treated before": self.treated_before,
            "waiting": int(self.waiting.sum()),
            "left out, with no row at this step": self.unseen or None,
            "budget": self.budget,
            "set for a cohort of": self.planned_for if resized else None,
            "spent before": self.spent_before,
            "spent now": self.spent_now,
            "left for later": self.budget_left,
            "expected benefit": float(self.problem.lattice.gain[self.states].sum()),
            "seed for ties": str(self.seed),
            "note": self._note(),
        }

    def tables(self) -> Mapping[str, Columns]:
        people = {name: cells for name, cells in self.columns().items() if name not in _ALIKE}
        return {"Treat now": people, "Everyone waiting": self.by_state()}

    def columns(self) -> Columns:
        return {} if self.obstacle else self._people(self.names)

    def by_state(self) -> Columns:
        """Each state in which anyone is waiting, and how many of them are listed."""
        grid, lattice = self.problem.grid, self.problem.lattice
        states = grid.by_rank(self.step).T.ravel()
        first = grid.layer(self.step).start
        states = states[self.waiting[states - first] > 0]
        names = [group.name for group in self.problem.groups]
        return {
            **({"group": [names[g] for g in grid.group[states]]} if names else {}),
            "warnings": grid.count[states],
            **({"latest": grid.latest[states]} if grid.memory else {}),
            "waiting": self.waiting[states - first],
            "listed": np.bincount(self.states, minlength=grid.size)[states],
            "risk": lattice.risk[states],
            "benefit": lattice.gain[states],
        }

    def fields(self) -> Mapping[str, object]:
        names = "step seed people treated_before unseen budget spent_before spent_now budget_left"
        return {
            **{name: getattr(self, name) for name in names.split()},
            "obstacle": self.obstacle,
            "roster": records(self._people({role: role for role in self.names})),
            "states": records(self.by_state()),
        }

    def _note(self) -> str | None:
        if self.spent_before > self.budget * (1 + 1e-9):
            return "more than the budget is spent already"
        if self.step == self.problem.horizon:
            return "this step is the horizon, so no failure that follows it counts"
        if self.step > 1 and not self.treated_before:
            return "nobody is on record as treated. If anyone was, give the earlier rosters"
        if self.unaccounted:
            return f"no roster was given for step {self.step - 1}. If anyone was treated, give it"
        return None

    def _people(self, names: Mapping[str, str]) -> Columns:
        lattice, count = self.problem.lattice, len(self.ids)
        return {
            names["id"]: self.ids,
            **({} if self.groups is None else {names["group"]: self.groups}),
            names["step"]: np.full(count, self.step),
            "warnings": lattice.grid.count[self.states],
            "risk": lattice.risk[self.states],
            "benefit": lattice.gain[self.states],
            "treated_before": np.full(count, self.treated_before),
            "seed": np.full(count, self.seed),
        }
