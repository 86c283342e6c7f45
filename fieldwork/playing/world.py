"""The random draws behind simulated cohorts, which are held as counts by state."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ...base.arrays import Floats, Ints
from ...models.over_time.lattice import Lattice
from ..replanning.waiting_list import totals_by
from .seeing import remembering, states_as_seen


@dataclass(frozen=True, eq=False)
class World:
    """How people really come, move and fail, and where the planner sees them.

    Attributes:
        lattice: The true states, split by whatever else the planner remembers.
        origin: Each state's number in the truth's own lattice.
        planned: The planner's states.
        seen: Each state's number in `planned`.
    """

    lattice: Lattice
    origin: Ints
    planned: Lattice
    seen: Ints

    @classmethod
    def of(cls, truth: Lattice, planned: Lattice) -> World | None:
        """The world of this `truth`, or None if the planner has no state for some of its people."""
        lattice, origin = remembering(truth, planned)
        seen = states_as_seen(lattice, planned)
        return None if seen is None else cls(lattice, origin, planned, seen)

    @property
    def entry_states(self) -> Ints:
        """The states in which anyone enters."""
        return np.flatnonzero(self.lattice.arrivals)

    @property
    def most_moves(self) -> int:
        """The most numbers that one step draws for one cohort."""
        lattice = self.lattice
        successors = max(np.diff(way.indptr).max() for way in lattice.ways)
        return int(np.diff(lattice.starts).max() * len(lattice.ways) * (successors + 1))

    def draw_entrants(self, entrants: Ints, cohorts: int, random: np.random.Generator) -> Ints:
        """Where `entrants[step − 1, group]` people start, by cohort and each of `entry_states`."""
        states = self.entry_states
        cells, drawn = self.lattice.cell[states], np.zeros((cohorts, len(states)), np.intp)
        by_cell = np.argsort(cells, kind="stable")
        for own in np.split(by_cell, 1 + np.flatnonzero(np.diff(cells[by_cell]))):
            chances, people = self.lattice.arrivals[states[own]], entrants.flat[cells[own[0]]]
            drawn[:, own] = random.multinomial(people, chances / chances.sum(), cohorts)
        return drawn

    def as_seen(self, step: int, present: Ints) -> Floats:
        """People in a step's true states, counted in the planner's."""
        seen, layer = self._seen_at(step), self.planned.layer(step)
        people = present.astype(float)
        return people if seen is None else totals_by(seen, people, layer.stop - layer.start)

    def picked(self, step: int, chosen: Floats, present: Ints, random: np.random.Generator) -> Ints:
        """A planner picks blindly among the true states that look alike to it."""
        counts, seen = chosen.astype(np.intp), self._seen_at(step)
        return counts if seen is None else draw_lots(present, seen, counts, random)

    def moved(self, step: int, present: Ints, treated: Ints, random: np.random.Generator) -> Ints:
        """Who is in each state of the next step, by policy and cohort.

        Each state's untreated are lined up once, and each policy gets the first so many of them.
        So too for those who stay after each treatment.
        """
        after_treatment = (treated[:, :, number] for number in self.lattice.onward)
        staying = np.concatenate([present - treated.sum(axis=2), *after_treatment], axis=-1)
        following = self.lattice.layer(step + 1)
        policies, cohorts, width = *staying.shape[:2], following.stop - following.start
        cohort, state = np.nonzero(staying.any(axis=0))  # at long horizons, most states are empty
        if not len(state) or not width:
            return np.zeros((policies, cohorts, width), np.intp)
        targets, chances = self._moves_from(step)
        staying = staying[:, cohort, state]
        # Each line is cut where a policy's people end, and each stretch of it is drawn once.
        stretches: Any = np.diff(np.sort(staying, axis=0), axis=0, prepend=0)
        drawn = random.multinomial(stretches, chances[state])
        for stretch in range(1, policies):
            drawn[stretch] += drawn[stretch - 1]
        destination = (cohort[:, None] * width + targets[state]).ravel()
        moved = np.empty((policies, cohorts * width), np.intp)
        for policy, own in enumerate(staying):
            last_stretch = (staying < own).sum(axis=0)
            moving = drawn[last_stretch, np.arange(len(own)), :-1]
            moved[policy] = np.bincount(destination, moving.ravel(), cohorts * width)
        return moved.reshape(policies, cohorts, width)

    def _seen_at(self, step: int) -> Ints | None:
        """Each of a step's states among the planner's of that step. None if they are the same."""
        layer = self.planned.layer(step)
        seen = self.seen[self.lattice.layer(step)] - layer.start
        return None if np.array_equal(seen, np.arange(layer.stop - layer.start)) else seen

    def _moves_from(self, step: int) -> tuple[Ints, Floats]:
        """Each state's successors, and the chance of each and then of failing, padded with 0."""
        layer = self.lattice.layer(step)
        transition = sparse.vstack([way[layer] for way in self.lattice.ways], format="csr")
        ends = transition.indptr[:, None]
        entries = ends[:-1] + np.arange(np.diff(ends, axis=0).max())
        real = entries < ends[1:]
        targets, chances = np.zeros(real.shape, np.intp), np.zeros((len(real), real.shape[1] + 1))
        targets[real] = transition.indices[entries[real]] - layer.stop
        chances[:, :-1][real] = transition.data[entries[real]]
        return targets, chances / np.maximum(chances.sum(axis=1, keepdims=True), 1)


def draw_lots(people: Ints, pool: Ints, places: Ints, random: np.random.Generator) -> Ints:
    """Give out each pool's places by lottery, as far as it has people.

    Args:
        people: The people in each state, along the last axis.
        pool: The pool that each state belongs to.
        places: The places by treatment and pool, along the last two axes.
        random: The source of the draws.

    Returns:
        The winners by treatment and state, along the last two axes.
    """
    treatments, pools = places.shape[-2:]
    winners = np.zeros((*people.shape[:-1], treatments, len(pool)), np.intp)
    by_pool = np.argsort(pool, kind="stable")
    turn = np.arange(len(pool)) - np.searchsorted(pool[by_pool], pool[by_pool])
    for treatment in range(treatments):
        in_draw = people - winners.sum(axis=-2)
        not_yet_seen = totals_by(pool, in_draw * 1.0, pools).astype(np.intp)
        to_draw = np.minimum(places[..., treatment, :], not_yet_seen)
        for number in range(turn.max(initial=-1) + 1):  # one state from each pool at a time
            if not to_draw.any():
                break
            states = by_pool[turn == number]
            here, own = in_draw[..., states], pool[states]
            not_yet_seen[..., own] -= here
            drawn = random.hypergeometric(here, not_yet_seen[..., own], to_draw[..., own])
            winners[..., treatment, states] = drawn
            to_draw[..., own] -= drawn
    return winners
