"""How a cohort stands at one step: who can be listed, in which state, and what has been spent."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...base.arrays import Flags, Floats, Ints
from ...base.errors import InputError
from ...models.over_time.problem import OverTimeAllocation
from ..adjusting import adjust
from ..ledger.entry import LedgerEntry, entries_of
from ..locating import Location, entrants_by, locate, once_each
from ..panel import Panel
from ..replanning.recheck import Recheck
from ..replanning.replanner import Planner
from .history import History


@dataclass(frozen=True, eq=False)
class Situation:
    """All that a choice at one step rests on. Flags go by the panel's people.

    Attributes:
        planner: The problem, applied to the cohort on record.
        panel: The records.
        step: The step to decide.
        history: What has happened to each person.
        location: Each person's state and score at this step.
        entered: Who is on record by this step.
        candidates: Who can be listed: present, untreated and not ruled out. Someone in several
            groups is a candidate in one, where a treatment does most for its cost.
        unseen: Who could be listed, but has no row at this step.
        treated: How many have been treated so far, by treatment and state.
        warning: How the cohort differs from the model's, if it does.
    """

    planner: Planner
    panel: Panel
    step: int
    history: History
    location: Location
    entered: Flags
    candidates: Flags
    unseen: Flags
    treated: Floats
    warning: str | None

    @classmethod
    def of(
        cls,
        problem: OverTimeAllocation,
        panel: Panel,
        step: int,
        history: History,
        *,
        caution: float | None,
        wound_back: bool,
    ) -> Situation:
        """Work out how things stand, from the records up to a step.

        Args:
            problem: The instance. If its amounts are shares, they are of everyone entered so far.
            panel: The records.
            step: The step to decide.
            history: What has happened to each person.
            caution: That of `Planner`.
            wound_back: Whether to ignore failures that the records show after this step's signals.
        """
        adjusted = adjust(problem, panel, step)
        entered, (entrants, scale) = panel.entry <= step, entrants_by(problem, panel, step)
        planner = Planner.of(adjusted.problem, entrants, scale, caution)

        location = locate(planner.problem, panel, step)
        rows = location.row
        failed = panel.ended[rows] & ((panel.step[rows] < step) | (not wound_back))
        settled = _in_any_group(panel, (history.treated_at <= step) | history.ruled_out)
        eligible = entered & ~failed & ~settled
        states = np.where(eligible & location.active, location.state, -1)
        candidates = np.zeros_like(eligible)
        candidates[once_each(planner.problem.lattice, panel.individual, states)] = True
        unseen = eligible & ~location.completed & ~_in_any_group(panel, location.active)
        return cls(
            planner=planner,
            panel=panel,
            step=step,
            history=history,
            location=location,
            entered=entered,
            candidates=candidates,
            unseen=unseen,
            treated=_treated_by_state(planner.problem, panel, history, step),
            warning=adjusted.warning,
        )

    @property
    def problem(self) -> OverTimeAllocation:
        """The problem that is planned."""
        return self.planner.problem

    @property
    def layer(self) -> slice:
        """This step's states."""
        return self.problem.lattice.layer(self.step)

    def by_state(self, people: Flags | Ints) -> Floats:
        """How many of some people are in each of this step's states."""
        states = self.location.state[people] - self.layer.start
        return np.bincount(states, minlength=self.layer.stop - self.layer.start).astype(float)

    def spent(self, today: Floats | None = None) -> float:
        """What treatments have taken from the budget, with set-up costs.

        `today` holds, by treatment and state, people to count in place of this step's so far.
        """
        problem, scale, treated = self.problem, self.planner.scale, self.treated.copy()
        if today is not None:
            treated[:, self.layer] = today
        total = float((treated * problem.lattice.costs).sum())
        if problem.rules and (problem.program.fees.terms or problem.program.fees.constant.any()):
            recheck = Recheck(problem.without("budget"))
            total += recheck.fees(recheck.evaluate(treated / scale)) * scale
        return float(f"{total:.12g}")  # without the solver's last digits

    def with_budget(self, amount: float) -> Situation:
        """A copy with this budget for the whole term, in people or money."""
        problem = self.problem.with_changes(budget=amount / self.planner.scale)
        return replace(self, planner=replace(self.planner, problem=problem))

    def entries(self, people: Ints, treatments: Ints, **cells: Sequence[Any]) -> list[LedgerEntry]:
        """This step's rows of the ledger for some `people`, with more `cells` for each by field."""
        panel, lattice, states = self.panel, self.problem.lattice, self.location.state[people]
        groups, names = panel.groups if panel.grouped else ("",), treatment_names(self.problem)
        columns: dict[str, Sequence[Any]] = {
            "step": [self.step] * len(people),
            "id": [panel.ids[person] for person in people.tolist()],
            "group": [groups[group] for group in panel.group[people].tolist()],
            "treatment": [names[treatment] for treatment in treatments.tolist()],
            "risk": lattice.risk[states].tolist(),
            "benefit": lattice.gains[treatments, states].tolist(),
        }
        return entries_of(len(people), **columns, **cells)


def treatment_names(problem: OverTimeAllocation) -> tuple[str, ...]:
    """The names that a roster gives its treatments: one blank if there is no choice."""
    names = tuple(treatment.name for treatment in problem.all_groups[0].treatments)
    return names if len(names) > 1 else ("",)


def _in_any_group(panel: Panel, flags: Flags) -> Flags:
    return np.asarray(np.bincount(panel.individual, flags)[panel.individual] > 0)


def _treated_by_state(
    problem: OverTimeAllocation, panel: Panel, history: History, step: int
) -> Floats:
    counts = np.zeros(problem.lattice.gains.shape)
    people = np.flatnonzero(history.treated_at <= step)
    if len(people):
        states = locate(problem, panel, np.minimum(history.treated_at, step)).state[people]
        if states.min() < 0:
            person = people[states.argmin()]
            raise InputError(
                f"id {panel.ids[person]!r} is on record as treated at step"
                f" {history.treated_at[person]}, which is before their first row or after their"
                " course. Correct the step, or the records."
            )
        np.add.at(counts, (history.treatment[people], states), 1)
    return counts
