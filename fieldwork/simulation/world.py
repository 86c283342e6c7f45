"""Finite cohorts, drawn as counts, in which every policy meets the same people."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...models.arrays import Floats, Ints
from ...models.errors import InputError
from ...models.over_time.problem import OverTimeAllocation
from ..fitting.grid import Grid
from ..replanning.replanner import Policy, Standing


def with_true_people(problem: OverTimeAllocation, truth: OverTimeAllocation) -> OverTimeAllocation:
    """The planner's sizes, costs, aims and rules, with the truth's risks, signals and efficacy."""
    names = [group.name for group in problem.all_groups]
    true = {group.name: group for group in truth.all_groups}
    if truth.groups and sorted(true) != sorted(names):
        raise InputError(
            f"truth has the groups {list(true)} and the instance {names}. Give the same, or none."
        )
    groups = [
        replace(own, prior=real.prior, signal=real.signal, rates=real.rates)
        for own in problem.all_groups
        for real in [true[own.name if truth.groups else "all"]]
    ]
    return replace(
        problem,
        groups=groups,
        size=None,
        prior=None,
        rates=None,
        prior_step=truth.prior_step,
        efficacy=truth.efficacy,
        ranked=problem.ranked and problem.grid.memory == truth.grid.memory,
    )


class World:
    """The true chances, on a grid that remembers the latest signal if either model does."""

    def __init__(self, planned: OverTimeAllocation, truth: OverTimeAllocation) -> None:
        self._planned, lattice = planned, truth.lattice
        grid = self.grid = replace(truth.grid, memory=truth.grid.memory or planned.grid.memory)
        self._seen = _states_on(planned.grid, grid)
        true, states = _states_on(truth.grid, grid), np.arange(grid.size)
        self._gain = lattice.gain[true]
        self._chances = np.zeros((grid.size, grid.branches + 1))  # of each move, then of failing
        for warning in (0, 1):
            moving = lattice.move[truth.grid.latest[true] + warning, true]
            self._chances[states, grid.latest + warning] = moving
        self._chances /= np.maximum(self._chances.sum(axis=1, keepdims=True), 1)
        first = lattice.arrivals.reshape(-1, grid.groups)
        self._first_warning = np.minimum(first[1] / first.sum(axis=0), 1)

    def arrivals(self, sizes: Ints, cohorts: int, random: np.random.Generator) -> Ints:
        """Step 1's counts, by cohort, position and group."""
        warned = random.binomial(sizes, self._first_warning, (cohorts, len(sizes)))
        return np.stack([sizes - warned, warned, 0 * warned][: self.grid.branches], axis=1)

    def play(
        self, policies: Sequence[Policy], arrivals: Ints, random: np.random.Generator
    ) -> Iterator[tuple[list[Standing], Floats]]:
        """After each step, where each policy stands and its benefit by cohort and group.

        A treatment is scored at its state's true gain, which has the mean of the person's own
        utility and less noise.
        """
        grid, cohorts = self.grid, len(arrivals)
        present = np.tile(arrivals.reshape(cohorts, -1), (len(policies), 1, 1))
        standings = [Standing.at_start(self._as_seen(1, people)) for people in present]
        for step in range(1, grid.horizon + 1):
            chosen = [policy(at) for policy, at in zip(policies, standings, strict=True)]
            treated = self._among(step, np.array(chosen), present, random)
            benefit = treated * self._gain[grid.layer(step)]
            if step < grid.horizon:
                present = self._moved(step, present - treated, random)
            cost = self._planned.lattice.cost[self._planned.grid.layer(step)]
            standings = [
                at.after(counts, cost, self._as_seen(min(step + 1, grid.horizon), people))
                for at, counts, people in zip(standings, chosen, present, strict=True)
            ]
            yield standings, benefit.reshape(len(policies), cohorts, -1, grid.groups).sum(axis=2)

    def _moved(self, step: int, staying: Ints, random: np.random.Generator) -> Ints:
        """Line up each state's people once, and give each policy the first so many of them."""
        grid, width = self.grid, staying.shape[-1]
        moved = np.zeros((*staying.shape[:2], width + (grid.branches - 1) * grid.groups), np.intp)
        held = np.flatnonzero(staying.any(axis=(0, 1)))  # at long horizons, most states are empty
        staying, chances = staying[..., held], self._chances[grid.layer(step)][held]
        order = staying.argsort(axis=0)
        stretches = np.diff(np.take_along_axis(staying, order, axis=0), axis=0, prepend=0)
        drawn, back = random.multinomial(stretches, chances).cumsum(axis=0), order.argsort(axis=0)
        for branch in range(grid.branches):
            arriving = np.take_along_axis(drawn[..., branch], back, axis=0)
            moved[..., held + branch * grid.groups] += arriving
        return moved

    def _as_seen(self, step: int, people: Ints) -> Floats:
        """The counts on the planner's grid."""
        if self.grid == self._planned.grid:
            return people.astype(float)
        layer = self._planned.grid.layer(step)
        seen = np.zeros((len(people), layer.stop - layer.start))
        np.add.at(seen.T, self._seen[self.grid.layer(step)] - layer.start, people.T)
        return seen

    def _among(self, step: int, chosen: Floats, present: Ints, random: np.random.Generator) -> Ints:
        """A planner who forgets the latest signal picks blindly between those it would part."""
        counts, layer = chosen.astype(np.intp), self.grid.layer(step)
        if self.grid == self._planned.grid:
            return counts
        treated = counts[..., self._seen[layer] - self._planned.grid.layer(step).start]
        warned = np.flatnonzero(self.grid.latest[layer])
        quiet = warned + self.grid.groups
        drawn = random.hypergeometric(
            present[..., warned], present[..., quiet], treated[..., warned]
        )
        treated[..., warned] = drawn
        treated[..., quiet] -= drawn
        return treated


def _states_on(coarse: Grid, fine: Grid) -> Ints:
    return coarse.index(fine.step, fine.count, fine.latest, fine.group)
