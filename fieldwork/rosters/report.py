"""The people to treat now, and how the cohort stands."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ...base import words
from ...base.arrays import Ints
from ...base.fields import plain
from ...base.report import Columns, Report, records
from ...models.over_time.problem import OverTimeAllocation
from ...models.trial.design import TrialDesign
from ...tables.column import Column
from ..ledger import Ledger, LedgerEntry
from ..ledger.entry import OFFERED
from ..panel import Panel
from .history import Directory
from .situation import Situation

_SAME_IN_EVERY_ROW = ("treated_before", "seed")
_ADDED = ("treatment", "warnings", "score", "risk", "benefit", "lottery", "reason")


def column_names(panel: Panel) -> dict[str, str]:
    """A roster's id, step and group go by the panel's names, unless those clash with its own."""
    names = {role: panel.names.get(role, role) for role in ("id", "step", "group")}
    own = (*_ADDED, *_SAME_IN_EVERY_ROW)
    return {role: role if plain(name) in own else name for role, name in names.items()}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Roster(Report):
    """The people to treat at one step, with the most benefit for the cost first.

    `ids` has the people, and `to_frame()` a row for each with the reason.

    Attributes:
        situation: How the cohort stood before this run.
        spent_before: What was spent before this run, with set-up costs.
        spent_now: What this roster costs, with any set-up cost.
        obstacle: Why the constraints cannot be met, or None if they can.
        listed: Those to treat, as places in the panel.
        offers: The same people, as rows of the ledger.
        waiting_list: The next in line, as rows of the ledger.
        ledger: The term's ledger with this run in it. Give it to the next run.
        seed: Of the lottery among ties.
        planned_for: The number of people that the instance describes.
        notes: What the run took as true of the past, where the user should check it.
        controls: In a trial, those who were drawn to go without, as rows of the ledger.
        previewed: Whether it is only shown, so that nobody on it has been offered a place.
        repeated: How many of those listed were offered a place by an earlier run. See `reprinted`.
    """

    situation: Situation
    spent_before: float
    spent_now: float
    obstacle: str | None
    listed: Ints
    offers: tuple[LedgerEntry, ...]
    waiting_list: tuple[LedgerEntry, ...]
    ledger: Ledger
    seed: int
    planned_for: float
    notes: tuple[str, ...]
    controls: tuple[LedgerEntry, ...] = ()
    previewed: bool = False
    repeated: int = 0

    def reprinted(self, runs: Collection[int] | None = None) -> Self:
        """A copy that first lists this step's earlier offers, as when their list was lost.

        Args:
            runs: The numbers of the runs whose offers to list. By default, all of this step's.

        Returns:
            A roster with the same ledger. It adds those whose status is still "offered".
        """
        directory, listed = Directory(self.situation.panel), {offer.id for offer in self.offers}
        earlier = [
            entry
            for entry in self.ledger.entries
            if (entry.status, entry.step) == (OFFERED, self.step)
            and entry.id not in listed
            and (runs is None or entry.run in runs)
        ]
        if not earlier:
            return self
        earlier.sort(key=lambda entry: (entry.run or 0, entry.place or 0))
        people = [directory.find(entry.id, entry.group) for entry in earlier]
        note = f"the first {len(earlier):,} are offers of an earlier run, and count as spent before"
        seeds = {entry.run: entry.seed for entry in self.ledger.entries if entry.seed.isdecimal()}
        return replace(
            self,
            listed=np.concatenate([people, self.listed]),
            offers=(*earlier, *self.offers),
            seed=self.seed if self.offers else int(seeds.get(earlier[0].run, self.seed)),
            notes=(*self.notes, note if runs is None else f"{note}. Their list never appeared"),
            repeated=self.repeated + len(earlier),
        )

    @property
    def problem(self) -> OverTimeAllocation:
        """The problem that was planned, sized to the cohort."""
        return self.situation.problem

    @property
    def step(self) -> int:
        """The step at which to treat."""
        return self.situation.step

    @property
    def ids(self) -> Column:
        """The ids of those to treat, as the records have them."""
        panel = self.situation.panel
        column = panel.table.columns[panel.table.name_of(panel.names["id"])]
        return column[panel.row[self.situation.location.row[self.listed]]]

    @property
    def groups(self) -> Sequence[str] | None:
        """Each one's group, if the records have groups."""
        return [offer.group for offer in self.offers] if self.situation.panel.grouped else None

    @property
    def people(self) -> int:
        """How many people are on record by this step."""
        return self.situation.panel.individuals_among(self.situation.entered)

    @property
    def waiting(self) -> int:
        """How many could have been listed, counting those who are."""
        return int(self.situation.candidates.sum()) + self.repeated

    @property
    def treated_before(self) -> int:
        """How many were treated before, apart from any who are listed here."""
        return int(self.situation.treated.sum()) - self.repeated

    @property
    def unseen(self) -> int:
        """How many were left out only because they have no row at this step."""
        return self.situation.panel.individuals_among(self.situation.unseen)

    @property
    def budget(self) -> float | None:
        """The term's budget, in people or money. None if only the constraints limit spending."""
        problem = self.problem
        return problem.budget * self.situation.planner.scale if problem.has_budget else None

    @property
    def budget_left(self) -> float | None:
        """What remains of any budget once those listed are treated."""
        if self.budget is None:
            return None
        return round(self.budget - self.spent_before - self.spent_now, 9) + 0.0

    @property
    def warning(self) -> str | None:
        """How the cohort differs from the one that the model describes, or None."""
        return self.situation.warning

    @property
    def title(self) -> str:
        kind = "Preview, not recorded, of the roster" if self.previewed else "Roster"
        return f"{kind} for step {self.step}: treat {len(self.listed):,}"

    @property
    def verdict(self) -> str:
        if self.obstacle:
            return f"Nobody is listed at step {self.step}, since the rules cannot all be kept."
        listed, waiting = len(self.listed), self.waiting
        verb = "would be" if self.previewed else "is" if listed < 2 else "are"
        controls = f", and {len(self.controls):,} drawn as controls go without" * bool(
            self.controls
        )
        of_the_budget = (
            "" if self.budget is None else f" of a budget of {words.amount(self.budget)}"
        )
        return (
            f"{words.people(listed) if listed else 'Nobody'} {verb} offered a place at step"
            f" {self.step}, of the {waiting:,} who could be{controls}. With"
            f" {self.treated_before:,} before, that uses"
            f" {words.amount(self.spent_before + self.spent_now)}{of_the_budget}."
        )

    @property
    def succeeded(self) -> bool:
        return self.obstacle is None

    def facts(self) -> Mapping[str, object]:
        situation, panel = self.situation, self.situation.panel
        histories = np.bincount(panel.individual[situation.entered])
        return {
            "infeasible": self.obstacle,
            "people in the records": self.people,
            "in several groups, counted once": int((histories > 1).sum()) or None,
            "treated before": self.treated_before,
            "ruled out": panel.individuals_among(situation.history.ruled_out) or None,
            "waiting": self.waiting,
            "left out, with no row at this step": self.unseen or None,
            "budget": self.budget,
            "set for a cohort of": (
                self.planned_for if round(self.planned_for) != self.people else None
            ),
            "spent before": self.spent_before,
            "spent now": self.spent_now,
            "left for later": self.budget_left,
            "expected benefit": sum((offer.benefit or 0 for offer in self.offers), 0.0),
            "places decided by lottery": sum(bool(offer.lottery) for offer in self.offers),
            "seed for ties": str(self.seed),
            "warning": self.warning,
            "note": "; ".join(self._all_notes()) or None,
        }

    def tables(self) -> Mapping[str, Columns]:
        hidden = (*_SAME_IN_EVERY_ROW, "reason")  # too wide for a terminal
        people = {name: cells for name, cells in self.columns().items() if name not in hidden}
        return {"Treat now": people, "Everyone waiting": self.by_state()}

    def columns(self) -> Columns:
        return {} if self.obstacle else self._people(column_names(self.situation.panel))

    def by_state(self) -> Columns:
        """Each state in which anyone is waiting, best first, and how many of them are listed."""
        situation, lattice = self.situation, self.problem.lattice
        first, reprinted = situation.layer.start, self.listed[: self.repeated]
        waiting = situation.by_state(situation.candidates) + situation.by_state(reprinted)
        states = situation.planner.waiting_list(self.step).order + first
        states = states[waiting[states - first] > 0]
        states = states[np.argsort(lattice.group[states], kind="stable")]
        columns: dict[str, Any] = {}
        if self.problem.groups:
            columns["group"] = [self.problem.groups[g].name for g in lattice.group[states]]
        for label, values in lattice.labels.items():
            known = [None if value in (-1, "") else value for value in values[states].tolist()]
            columns["warnings" if label == "count" else label] = known
        return columns | {
            "waiting": waiting[states - first].astype(int),
            "listed": situation.by_state(self.listed)[states - first].astype(int),
            "risk": lattice.risk[states],
            "benefit": lattice.gains[:, states].max(axis=0),
        }

    def fields(self) -> Mapping[str, object]:
        figures = ("step", "seed", "people", "treated_before", "unseen")
        money = ("budget", "spent_before", "spent_now", "budget_left")
        return {
            **{name: getattr(self, name) for name in (*figures, *money, "obstacle", "warning")},
            "notes": self._all_notes(),
            "roster": records(self._people({role: role for role in ("id", "step", "group")})),
            "waiting_list": [entry.id for entry in self.waiting_list],
            "states": records(self.by_state()),
        }

    def _all_notes(self) -> list[str]:
        notes = list(self.notes)
        if self.budget is not None and self.spent_before > self.budget * (1 + 1e-9):
            notes.append("more than the budget is spent already")
        if self.step == self.problem.horizon:
            notes.append("this step is the horizon, so no failure that follows it counts")
        return notes

    def _people(self, names: Mapping[str, str]) -> Columns:
        situation, panel, offers = self.situation, self.situation.panel, self.offers
        columns: dict[str, Any] = {names["id"]: self.ids}
        if panel.grouped:
            columns[names["group"]] = self.groups
        columns[names["step"]] = np.full(len(offers), self.step)
        if self.problem.lattice.treatments > 1:
            columns["treatment"] = [offer.treatment for offer in offers]
        if panel.signal_seen.any():
            columns["warnings"] = panel.count[self.situation.location.row[self.listed]]
        if situation.location.score.any():
            columns["score"] = situation.location.chance_by_score(self.listed)
        return columns | {
            "risk": np.array([offer.risk for offer in offers], float),
            "benefit": np.array([offer.benefit for offer in offers], float),
            "treated_before": np.full(len(offers), self.treated_before),
            "seed": np.full(len(offers), self.seed),
            "lottery": ["yes" if offer.lottery else "no" for offer in offers],
            "reason": [offer.reason for offer in offers],
        }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrialRoster(Roster):
    """A `Roster` whose people won a trial's lottery. It has no waiting list.

    Attributes:
        design: The design for the whole term, sized to the cohort.
    """

    design: TrialDesign

    @property
    def title(self) -> str:
        return f"{super().title}, with {len(self.controls):,} drawn as controls"

    def facts(self) -> Mapping[str, object]:
        facts = dict(super().facts())
        del facts["places decided by lottery"]
        in_all = sum(entry.in_control_arm for entry in self.ledger.entries)
        trial = {
            "controls so far": f"{in_all:,}, who go without help and are never listed",
            "benefit to keep": f"{self.design.problem.utility_share:.0%} of a plan's with no trial",
            "seed": facts.pop("seed for ties"),
        }
        last = {name: facts.pop(name) for name in ("warning", "note")}
        return facts | trial | last

    def fields(self) -> Mapping[str, object]:
        return {**super().fields(), "controls": len(self.controls)}
