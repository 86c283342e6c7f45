"""What has happened to each person in the records so far, according to a ledger."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...base.arrays import Flags, Floats, Ints
from ...base.errors import InputError, unknown
from ...tables.spelling import label_key
from ..ledger import Ledger, LedgerEntry
from ..ledger.entry import GAVE_UP_PLACE, OF_A_PERSON, TREATED, WAITING
from ..ledger.ids import loose_ids
from ..panel import NEVER, Panel


class Directory:
    """Finds the panel's people by id. One id may have a history in each of several groups."""

    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        self._last = {id: person for person, id in enumerate(panel.ids)}
        self._in_group: dict[tuple[str, str], int] = {}
        if len(self._last) < len(panel.ids):
            keys = [label_key(name) for name in panel.groups]
            pairs = zip(panel.ids, (keys[group] for group in panel.group.tolist()), strict=True)
            self._in_group = {pair: person for person, pair in enumerate(pairs)}

    def __contains__(self, id: str) -> bool:
        return id in self._last

    def find(self, id: str, group: str) -> int:
        """The person's place in the panel. The group matters only if the id is in several."""
        if self._in_group and group:
            return self._in_group.get((id, label_key(group)), self._last[id])
        return self._last[id]

    def group_of(self, person: int) -> str:
        """The person's group, or "" if the records have none."""
        return self.panel.groups[self.panel.group[person]] if self.panel.grouped else ""

    def lookalike(self, id: str) -> str | None:
        """An id in the records that could be this one, respelt."""
        return self._by_loose_spelling.get(loose_ids([id])[0])

    def advice(self, id: str) -> str:
        """What to do about someone with a past, whose id the records lack."""
        if lookalike := self.lookalike(id):
            return f"Is it {lookalike!r}? Spell it the same in both"
        return "Keep everyone who was listed or drawn in the records, with the same id"

    @cached_property
    def _by_loose_spelling(self) -> dict[str, str]:
        return dict(zip(loose_ids(self._last), self._last, strict=True))


@dataclass(frozen=True, eq=False)
class History:
    """The past as a roster needs it. Every array goes by the panel's people.

    Attributes:
        treated_at: The step of their treatment, or `NEVER`. Someone in two groups has it only in
            the group that paid for it.
        treatment: Which of the problem's treatments they had, or gave up, by number.
        ruled_out: Whether they may not be listed, though they had no treatment.
        gave_up: Whether they gave up a place at this step that nobody has taken yet.
        place_in_line: Their place on this step's waiting list, or infinity.
    """

    treated_at: Ints
    treatment: Ints
    ruled_out: Flags
    gave_up: Flags
    place_in_line: Floats

    @classmethod
    def of(
        cls, ledger: Ledger, directory: Directory, step: int, treatments: Sequence[str]
    ) -> History:
        """The history in a ledger, for planning `step`. `treatments` are the problem's, by name."""
        size, ruled_out = len(directory.panel.ids), ledger.ruled_out(step)
        history = cls(
            treated_at=np.full(size, NEVER),
            treatment=np.zeros(size, np.intp),
            ruled_out=np.zeros(size, bool),
            gave_up=np.zeros(size, bool),
            place_in_line=np.full(size, np.inf),
        )
        unfilled = {entry.id for entry in _places_unfilled(ledger, step)}
        for entry in ledger.entries:
            if entry.status not in OF_A_PERSON or not _in_records(entry, directory):
                continue
            person = directory.find(entry.id, entry.group)
            if entry.had_treatment:
                history.treated_at[person] = entry.step or step
            elif entry.id in ruled_out:
                history.ruled_out[person] = True
            if entry.had_treatment or (entry.id in unfilled and entry.step == step):
                history.treatment[person] = _treatment_number(entry, treatments)
                history.gave_up[person] = not entry.had_treatment
            if entry.status == WAITING and entry.step == step and entry.place:
                history.place_in_line[person] = entry.place
        return history

    def without(self, ids: Sequence[str], directory: Directory) -> History:
        """The history with these people ruled out too, if the records have them."""
        ruled_out = self.ruled_out.copy()
        for id in ids:
            if id not in directory and directory.lookalike(id):
                raise InputError(f"the records have no id {id!r}. {directory.advice(id)}.")
        ruled_out[[directory.find(id, "") for id in ids if id in directory]] = True
        return replace(self, ruled_out=ruled_out)


def _in_records(entry: LedgerEntry, directory: Directory) -> bool:
    """Whether the records have this id. They must, if a misspelling could do harm."""
    if entry.id in directory:
        return True
    if entry.status == WAITING:
        return False
    parts = re.split(r"[,;\s]+", entry.id)
    if any(part in directory for part in parts):
        raise InputError(
            f"{entry.id!r} is marked as {entry.status}, but it looks like several ids. Give each"
            " its own row, or on the command line put only spaces between them, with no quotes."
        )
    if entry.had_treatment or entry.randomized or directory.lookalike(entry.id):
        raise InputError(
            f"the ledger has id {entry.id!r} as {entry.status}, but the records have no such id."
            f" {directory.advice(entry.id)}."
        )
    return False


def _places_unfilled(ledger: Ledger, step: int) -> list[LedgerEntry]:
    """The offers of this step that were given up, less one for each offer made since its first run.

    A trial keeps those who decline in its treated arm, and hands no place down.
    """
    rows = [e for e in ledger.entries if e.step == step and e.id and not e.randomized]
    offers = [
        entry
        for entry in rows
        if (entry.had_treatment or (entry.run and entry.status in GAVE_UP_PLACE))
        and not (entry.status == TREATED and entry.run and not entry.place)  # from the records
    ]
    first_run = min((entry.run for entry in offers if entry.run), default=None)
    handed_down = sum(entry.run != first_run for entry in offers)
    return [entry for entry in offers if entry.status in GAVE_UP_PLACE][handed_down:]


def _treatment_number(entry: LedgerEntry, names: Sequence[str]) -> int:
    if len(names) < 2:
        return 0
    if not entry.treatment:
        raise InputError(
            f"id {entry.id!r} was treated at step {entry.step}, but with which of"
            f" {', '.join(names)}? Say so in a column 'treatment' of the ledger or the roster."
        )
    keys = [label_key(name) for name in names]
    if label_key(entry.treatment) not in keys:
        raise unknown("treatment", entry.treatment, names)
    return keys.index(label_key(entry.treatment))
