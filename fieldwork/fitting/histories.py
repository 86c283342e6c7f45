"""A panel reduced to counts, which are all that the models of warnings need."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...base.arrays import Floats, Ints
from ...models.over_time.rates import CountStates
from .outcomes import Outcomes

# The fates of a row, in the order of a Tally's fields.
_FAILED, _EXITED, _LOST, _QUIET, _WARNED = _FATES = range(5)


@dataclass(frozen=True, eq=False)
class Tally:
    """What became of some people, counted once for the rates and once for the priors.

    Attributes:
        states: The numbering of the next five arrays.
        failed: By state, those who failed there.
        exited: By state, those who left there, out of danger.
        lost: By state, others who survived and whose next signal was not seen.
        quiet: By state, those who survived and gave no warning at the next step.
        warned: By state, those who survived and gave one.
        first: How many signals at step 1 were quiet, and how many were warnings.
        totals: The distinct totals of a history: its warnings, its quiet signals, the steps that
            it survived, and 1 if it ended in failure.
        with_totals: How many people had each.
    """

    states: CountStates
    failed: Floats
    exited: Floats
    lost: Floats
    quiet: Floats
    warned: Floats
    first: Floats
    totals: Floats
    with_totals: Floats

    @property
    def followed(self) -> Floats:
        """By state, those whose next signal was seen."""
        return self.quiet + self.warned

    @property
    def present(self) -> Floats:
        """By state, everyone who was there untreated."""
        return self.failed + self.exited + self.lost + self.followed

    @property
    def people(self) -> float:
        """How many people are counted."""
        return float(self.with_totals.sum())

    def rates_by_step(self, failures: Floats, first_warnings: float, warnings: Floats) -> Floats:
        """Each step's failure rate and signal rate, given amounts by state. NaN for no people."""
        by_step = self.states.by_step
        amounts = [by_step(failures), np.r_[first_warnings, by_step(warnings)[:-1]]]
        people = np.array([by_step(self.present), [self.first.sum(), *by_step(self.followed)[:-1]]])
        return np.array(amounts) / np.where(people > 0, people, np.nan)


@dataclass(frozen=True, eq=False)
class Histories:
    """The distinct histories of one group, up to any treatment.

    A fold or a resample of whole people is only another vector of counts, whatever the rows.

    Attributes:
        states: The numbering of the states.
        events: A sparse table of histories by a `Tally`'s counts: its five by state, then `first`.
        totals: As in `Tally`.
        own_totals: By history, its place in `totals`.
        people: By history, how many people had it.
        members: The panel's people who are counted, in order of their history.
    """

    states: CountStates
    events: Any
    totals: Floats
    own_totals: Ints
    people: Ints
    members: Ints

    @classmethod
    def of(cls, outcomes: Outcomes, group: int) -> Histories:
        """In an order that depends on neither the ids nor the order of the rows."""
        panel = outcomes.panel
        in_group = panel.group[panel.person] == group
        states = CountStates(int(panel.step[in_group].max()))
        rows = np.flatnonzero(in_group & outcomes.before_treatment)
        members, starts = np.unique(panel.person[rows], return_index=True)
        ends = rows[np.r_[starts[1:], len(rows)] - 1]
        events = _events(outcomes, states, rows)[members]

        failed = panel.failed[ends] & panel.untreated[ends]
        survived = panel.step[ends] - panel.entry[members] + (panel.untreated[ends] & ~failed)
        warnings = panel.count[ends]
        totals = np.array([warnings, panel.signals_seen[ends] - warnings, survived, failed])
        as_one = np.ravel_multi_index(totals, [states.steps + 1] * 4)
        _, with_each, own_totals = np.unique(as_one, return_index=True, return_inverse=True)

        # Equal histories have equal sums of random 64-bit keys, and others all but never do.
        keys = np.random.default_rng(0).integers(2**64, size=events.shape[1], dtype=np.uint64)
        sums = events.astype(np.uint64) @ keys + as_one.astype(np.uint64)
        _, examples, people = np.unique(sums, return_index=True, return_counts=True)
        return cls(
            states=states,
            events=events[examples],
            totals=totals.T[with_each].astype(float),
            own_totals=own_totals[examples],
            people=people,
            members=members[np.argsort(sums, kind="stable")],
        )

    def tally(self, people: Ints) -> Tally:
        """The counts if each history occurred this often."""
        counts = people @ self.events
        failed, exited, lost, quiet, warned = counts[:-2].reshape(len(_FATES), -1)
        with_totals = np.bincount(self.own_totals, people, len(self.totals)).astype(float)
        return Tally(
            self.states, failed, exited, lost, quiet, warned, counts[-2:], self.totals, with_totals
        )

    def count(self, among_members: Any) -> Ints:
        """By history, how many of some `members`, given as flags, had it."""
        history = np.arange(len(self.people)).repeat(self.people)
        return np.bincount(history[among_members], minlength=len(self.people))

    def resample(self, random: np.random.Generator) -> Ints:
        """As many people again, drawn with replacement."""
        total = self.people.sum()
        return random.multinomial(total, self.people / total)


def _events(outcomes: Outcomes, states: CountStates, rows: Ints) -> Any:
    """A sparse table of the panel's people by the events of these rows."""
    from scipy.sparse import csr_array

    panel = outcomes.panel
    first = rows[(panel.step[rows] == 1) & panel.signal_seen[rows]]
    rows = rows[panel.untreated[rows]]
    step, after = panel.step[rows], np.minimum(rows + 1, len(panel.row) - 1)
    followed = outcomes.continues[rows] & (panel.step[after] == step + 1) & panel.signal_seen[after]
    ended = np.select([panel.failed[rows], panel.exited[rows]], [_FAILED, _EXITED], _LOST)
    fate = np.where(followed, np.where(panel.signal[after], _WARNED, _QUIET), ended)
    by_state = len(_FATES) * states.size
    event = np.r_[fate * states.size + outcomes.count_state[rows], by_state + panel.signal[first]]
    entries = np.ones(len(event)), (panel.person[np.r_[rows, first]], event)
    return csr_array(entries, shape=(len(panel.ids), by_state + 2))
