"""A past cohort, on whose records policies are replayed.

A policy sees only states, which rest on the rows so far. Outcomes only judge it afterwards.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...base.arrays import Flags, Floats, Ints
from ...models.over_time.problem import OverTimeAllocation
from ..locating import locate, once_each, place_rows, run_numbers
from ..panel import Panel
from ..replanning.snapshot import Snapshot


@dataclass(frozen=True, eq=False)
class Replay:
    """Whom one policy treated in a past cohort. Where people tie, these are expected numbers.

    Attributes:
        chance: By person, their chance of being treated at all.
        spent: By step and group, the money spent.
        given: Batches of places. Each has a step and, for everyone who may have had one, the
            treatment's number, their row and their chance.
    """

    chance: Floats
    spent: Floats
    given: list[tuple[int, Ints, Ints, Floats]]

    def by_step(self, among: Flags) -> Floats:
        """By step, how many were treated of the people in some rows."""
        treated = np.zeros(len(self.spent))
        for step, _, rows, chance in self.given:
            treated[step - 1] += chance @ among[rows]
        return treated


@dataclass(frozen=True, eq=False)
class Line:
    """Those who have a row at one step, by state and then in the order in which they are served.

    Attributes:
        problem: The problem whose states are meant.
        rows: Their rows in the panel.
        state: Their states, counted from the first of the step.
        individual: Their numbers as individuals.
        tie: A rising number, which people share if nothing puts one of them first.
    """

    problem: OverTimeAllocation
    rows: Ints
    state: Ints
    individual: Ints
    tie: Ints

    @classmethod
    def of(
        cls,
        problem: OverTimeAllocation,
        panel: Panel,
        step: int,
        rows: Ints,
        scores: Floats | None,
        seed: int | None,
    ) -> Line:
        """Line up the people of some rows of one step, as `RecordedCohort` describes."""
        state, score = place_rows(problem, panel, rows, panel.step[rows], scores)
        people, turn = panel.person[rows], -score
        if seed is not None:
            turn = np.argsort(locate(problem, panel, step).order(seed))[people].astype(float)
        kept = once_each(problem.lattice, panel.individual[people], state)
        kept = kept[np.lexsort((turn[kept], state[kept]))]
        state = state[kept] - problem.lattice.layer(step).start
        return cls(
            problem,
            rows[kept],
            state,
            panel.individual[people[kept]],
            run_numbers(state, turn[kept]),
        )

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
        problems: For each step to be played, the problem that is planned at it.
        included: By person, whether they take part. By default everyone does.
        scores: By row, scores to use in place of those that the problems' model gives.
        seed: Settles ties by the lottery of a roster with this seed. People are then treated
            whole, and policies are shown whom they have treated, as constraints need. By default,
            people who tie share their places.
    """

    def __init__(
        self,
        panel: Panel,
        problems: Sequence[OverTimeAllocation],
        *,
        included: Flags | None = None,
        scores: Floats | None = None,
        seed: int | None = None,
    ) -> None:
        self._panel, self._whole = panel, seed is not None
        rows = np.arange(len(panel.row))
        rows = rows if included is None else rows[included[panel.person]]
        steps = panel.step[rows]
        self._lines = [
            Line.of(problem, panel, step, rows[steps == step], scores, seed)
            for step, problem in enumerate(problems, 1)
        ]

    def blind(self) -> RecordedCohort:
        """The same people, with each state's places shared out whatever their scores."""
        blind = copy(self)
        blind._whole = False
        blind._lines = [replace(line, tie=run_numbers(line.state)) for line in self._lines]
        return blind

    def start(self, policies: int) -> range:
        panel, steps = self._panel, len(self._lines)
        by_cell = steps, self._lines[0].problem.lattice.groups
        self._untreated = np.ones((policies, panel.individuals))
        self._replays = [
            Replay(np.zeros(len(panel.ids)), np.zeros(by_cell), []) for _ in range(policies)
        ]
        return range(1, steps + 1)

    def snapshots(self, step: int) -> list[Snapshot]:
        line = self._lines[step - 1]
        layer, snapshots = line.problem.lattice.layer(step), []
        for untreated, replay in zip(self._untreated, self._replays, strict=True):
            waiting = np.bincount(line.state, untreated[line.individual], layer.stop - layer.start)
            spent = np.array([replay.spent.sum()])
            earlier = self._earlier(replay, step) if self._whole else None
            snapshots.append(Snapshot(step, waiting[None].astype(float), spent, earlier))
        return snapshots

    def treat(self, step: int, chosen: Floats) -> None:
        line = self._lines[step - 1]
        lattice, layer = line.problem.lattice, line.problem.lattice.layer(step)
        strongest_first = np.argsort(-lattice.gains[:, layer], axis=0, kind="stable")
        for policy in np.flatnonzero(chosen.any(axis=(1, 2, 3))):
            (places,), untreated, replay = (
                chosen[policy],
                self._untreated[policy],
                self._replays[policy],
            )
            for treatment in strongest_first:  # by state
                own_places = places[treatment, np.arange(len(treatment))]
                chance = line.served(untreated[line.individual], own_places)
                some = np.flatnonzero(chance)
                rows, chance = line.rows[some], chance[some]
                untreated[line.individual[some]] -= chance
                replay.chance[self._panel.person[rows]] += chance
                replay.given.append((step, treatment[line.state[some]], rows, chance))
            bills = (places * lattice.costs[:, layer]).sum(axis=0)
            replay.spent[step - 1] = np.bincount(lattice.group[layer], bills, lattice.groups)

    def result(self, policy: int) -> Replay:
        return self._replays[policy]

    def _earlier(self, replay: Replay, step: int) -> tuple[Floats, ...]:
        """Those treated at each earlier step, in today's states, which late entrants can change."""
        problem = self._lines[step - 1].problem
        treated = np.zeros(problem.lattice.gains.shape)
        if replay.given:
            treatments, rows = np.hstack([batch[1:3] for batch in replay.given])
            states, _ = place_rows(problem, self._panel, rows, self._panel.step[rows])
            np.add.at(treated, (treatments, states), 1)
        return tuple(treated[None, :, problem.lattice.layer(past)] for past in range(1, step))


def lead_and_error(difference: Floats, failed: Flags) -> tuple[float, float]:
    """How many more failures one policy reached than another, and the standard error of that.

    Both give about as many places, so chance enters only through who fails among the people
    whom one treats and the other does not.

    Args:
        difference: By person, the one policy's chance of treating them less the other's.
        failed: By person, whether they failed before the horizon.
    """
    disputed = np.abs(difference)
    rate = disputed @ failed / max(disputed.sum(), 1e-300)
    return float(difference @ failed), float(np.linalg.norm(difference * (failed - rate)))
