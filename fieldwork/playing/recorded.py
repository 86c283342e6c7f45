"""A past cohort, on whose records policies are replayed.

A policy sees only states, which rest on the rows so far. Outcomes only judge it afterwards.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...base.arrays import Flags, Floats, Ints
from ...models.over_time.lattice import Lattice
from ...models.over_time.problem import OverTimeAllocation
from ..locating import locate, place_rows
from ..panel import Panel
from ..replanning.snapshot import Snapshot


@dataclass(frozen=True, eq=False)
class Replay:
    """Whom one policy treated in a past cohort. Where people tie, these are expected numbers.

    Attributes:
        treated: By step, the people treated.
        prevented: By step, those of them who would have failed.
        spent: By step and group, the money spent.
        chance: By person, their chance of being treated at all.
        reached: By person, their part of `prevented`.
    """

    treated: Floats
    prevented: Floats
    spent: Floats
    chance: Floats
    reached: Floats


@dataclass(frozen=True, eq=False)
class Line:
    """Those who have a row at one step, by state and then in the order in which they are served.

    Attributes:
        problem: The problem whose states are meant.
        rows: Their rows in the panel.
        state: Their states, counted from the first of the step.
        tie: A rising number, which people share if nothing puts one of them first.
    """

    problem: OverTimeAllocation
    rows: Ints
    state: Ints
    tie: Ints

    def served(self, untreated: Floats, places: Floats) -> Floats:
        """Each person's chance of one of their state's places, given their chance of needing it."""
        in_tie, state = np.bincount(self.tie, untreated), self._state_of_tie
        in_front = in_tie.cumsum() - in_tie
        ahead_in_state = in_front - in_front[np.searchsorted(state, state)]
        share = (places[state] - ahead_in_state) / np.maximum(in_tie, 1e-300)
        return np.asarray(untreated * np.clip(share, 0, 1)[self.tie])

    @cached_property
    def _state_of_tie(self) -> Ints:
        return self.state[np.flatnonzero(np.diff(self.tie, prepend=-1))]


class RecordedCohort:
    """A `Cohort` of real people. Each state's places go to its highest scores.

    Args:
        panel: The records.
        lines: Who is present at each step. `of` finds them.
        failures: By row, the failures that treating its person then would reach.
        whole: Whether nobody ties, so that people are treated whole, and policies are shown whom
            they have treated, as constraints need.
    """

    def __init__(self, panel: Panel, lines: Sequence[Line], failures: Floats, whole: bool) -> None:
        self._panel, self._lines, self._failures, self._whole = panel, lines, failures, whole

    @classmethod
    def of(
        cls,
        panel: Panel,
        problems: Sequence[OverTimeAllocation],
        failures: Floats,
        *,
        included: Flags | None = None,
        scores: Floats | None = None,
        seed: int | None = None,
    ) -> RecordedCohort:
        """Place everyone at each step.

        Args:
            panel: The records.
            problems: For each step to be played, the problem that is planned at it.
            failures: By row, the failures that treating its person then would reach.
            included: By person, whether they take part. By default everyone does.
            scores: By row, scores to use in place of those that the problems' model gives.
            seed: Settles ties by the lottery of a roster with this seed. By default, people who
                tie share their places.
        """
        rows = (
            np.arange(len(panel.row))
            if included is None
            else np.flatnonzero(included[panel.person])
        )
        steps, lines = panel.step[rows], []
        for step, problem in enumerate(problems, 1):
            here = rows[steps == step]
            state, score = place_rows(problem, panel, here, panel.step[here], scores)
            turn = -score
            if seed is not None:
                turn = (
                    np.argsort(locate(problem, panel, step).order(seed))[panel.person[here]] * 1.0
                )
            kept = _once_each(problem.lattice, panel.individual[panel.person[here]], state)
            kept = kept[np.lexsort((turn[kept], state[kept]))]
            state, turn = state[kept] - problem.lattice.layer(step).start, turn[kept]
            starts_tie = (np.diff(state, prepend=-1) != 0) | (turn != np.roll(turn, 1))
            lines.append(Line(problem, here[kept], state, starts_tie.cumsum() - 1))
        return cls(panel, lines, failures, whole=seed is not None)

    def blind(self) -> RecordedCohort:
        """The same people, with each state's places shared out whatever their scores."""
        lines = [
            replace(line, tie=np.unique(line.state, return_inverse=True)[1]) for line in self._lines
        ]
        return RecordedCohort(self._panel, lines, self._failures, whole=False)

    def start(self, policies: int) -> range:
        panel, steps = self._panel, len(self._lines)
        groups = self._lines[0].problem.lattice.groups if steps else 1
        self._untreated = np.ones((policies, panel.individuals))
        self._chance = np.zeros((policies, len(panel.row)))
        self._treatment = np.zeros((policies, len(panel.row)), np.int16)
        self._spent = np.zeros((policies, steps, groups))
        return range(1, steps + 1)

    def snapshots(self, step: int) -> list[Snapshot]:
        line = self._lines[step - 1]
        layer, individuals = line.problem.lattice.layer(step), self._individuals(line)
        snapshots = []
        for policy, untreated in enumerate(self._untreated):
            waiting = np.bincount(line.state, untreated[individuals], layer.stop - layer.start)
            spent = np.array([self._spent[policy].sum()])
            earlier = self._earlier(policy, step) if self._whole else None
            snapshots.append(Snapshot(step, waiting[None].astype(float), spent, earlier))
        return snapshots

    def treat(self, step: int, chosen: Floats) -> None:
        line = self._lines[step - 1]
        lattice, individuals = line.problem.lattice, self._individuals(line)
        layer = lattice.layer(step)
        strongest_first = np.argsort(-lattice.gains[:, layer], axis=0, kind="stable")
        for policy, (places,) in enumerate(chosen):
            for treatment in strongest_first:  # by state
                own_places = places[treatment, np.arange(len(treatment))]
                chance = line.served(self._untreated[policy, individuals], own_places)
                self._untreated[policy, individuals] -= chance
                self._chance[policy, line.rows] += chance
                self._treatment[policy, line.rows[chance > 0]] = treatment[line.state[chance > 0]]
            bills = (places * lattice.costs[:, layer]).sum(axis=0)
            self._spent[policy, step - 1] = np.bincount(lattice.group[layer], bills, lattice.groups)

    def result(self, policy: int) -> Replay:
        panel, steps = self._panel, len(self._lines)
        chance = self._chance[policy]
        reached = chance * self._failures
        return Replay(
            treated=np.bincount(panel.step - 1, chance)[:steps].astype(float),
            prevented=np.bincount(panel.step - 1, reached)[:steps].astype(float),
            spent=self._spent[policy],
            chance=np.bincount(panel.person, chance).astype(float),
            reached=np.bincount(panel.person, reached).astype(float),
        )

    def _individuals(self, line: Line) -> Ints:
        return self._panel.individual[self._panel.person[line.rows]]

    def _earlier(self, policy: int, step: int) -> tuple[Floats, ...]:
        """Those treated at each earlier step, in today's states, which late entrants can change."""
        problem, rows = self._lines[step - 1].problem, np.flatnonzero(self._chance[policy])
        treated = np.zeros(problem.lattice.gains.shape)
        if len(rows):
            states, _ = place_rows(problem, self._panel, rows, self._panel.step[rows])
            np.add.at(treated, (self._treatment[policy, rows], states), 1)
        return tuple(treated[None, :, problem.lattice.layer(past)] for past in range(1, step))


def _once_each(lattice: Lattice, individual: Ints, state: Ints) -> Ints:
    """The places of those with a state. Someone in several groups stands where most is gained."""
    placed = np.flatnonzero(state >= 0)
    if np.bincount(individual[placed]).max(initial=0) <= 1:
        return placed
    gain_for_cost = (lattice.gains / lattice.costs).max(axis=0)[state[placed]]
    best_first = placed[np.argsort(-gain_for_cost, kind="stable")]
    return best_first[np.unique(individual[best_first], return_index=True)[1]]


def lead_and_error(one: Sequence[Replay], other: Sequence[Replay]) -> tuple[float, float]:
    """How many more failures some replays reached than others, and the standard error of that.

    Both give about as many places, so chance enters only through who fails among the people
    whom one treats and the other does not.
    """
    chance = np.sum([run.chance for run in one], 0) - np.sum([run.chance for run in other], 0)
    reached = np.sum([run.reached for run in one], 0) - np.sum([run.reached for run in other], 0)
    rate = np.abs(reached).sum() / max(np.abs(chance).sum(), 1e-300)
    return float(reached.sum()), float(np.linalg.norm(reached - rate * chance))
