"""Policies replayed on records in which nobody was treated, with ties counted in expectation.

A replay gives, by row, the chance that its person is treated at that step. A policy sees only
states and scores, which rest on the rows so far. Outcomes serve only to judge it afterwards.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...base.arrays import Flags, Floats, Ints
from ...models.over_time.problem import OverTimeAllocation
from ..locating import place_rows
from ..panel import Panel
from ..replanning.snapshot import Policy, Snapshot


@dataclass(frozen=True, eq=False)
class Present:
    """The people who have a row at one step, and where they stand in a problem.

    Attributes:
        problem: The problem, as adjusted to the cohort at this step.
        step: The step.
        rows: Their rows in the panel.
        state: Their states in the problem's lattice.
        score: What orders them within a state.
    """

    problem: OverTimeAllocation
    step: int
    rows: Ints
    state: Ints
    score: Floats

    @cached_property
    def cost(self) -> Floats:
        """What the cheapest treatment of each would cost."""
        return np.asarray(self.problem.lattice.costs[:, self.state].min(axis=0))


# From those present, each one's chance of being untreated and what has been spent,
# to each one's chance of being treated now.
Rule = Callable[[Present, Floats, float], Floats]


def steps_of(
    problem_at: Callable[[int], OverTimeAllocation],
    panel: Panel,
    included: Flags,
    scores: Floats | None = None,
) -> Iterator[Present]:
    """Each step before the horizon, with the `included` people who are present at it.

    Args:
        problem_at: From a step to the problem that is planned at it.
        panel: The records.
        included: By person, whether they take part.
        scores: By row, scores to use in place of those that the problem's model gives.
    """
    rows = np.flatnonzero(included[panel.person])
    steps = panel.step[rows]
    for step in range(1, min(problem_at(1).horizon, panel.last_step + 1)):
        problem, here = problem_at(step), rows[steps == step]
        state, score = place_rows(problem, panel, here, panel.step[here], scores)
        placed = state >= 0
        yield Present(problem, step, here[placed], state[placed], score[placed])


def replay(panel: Panel, steps: list[Present], rule: Rule) -> Floats:
    """By row, the chance that a rule treats its person at that step."""
    treated, untreated, spent = np.zeros(len(panel.row)), np.ones(len(panel.ids)), 0.0
    for present in steps:
        people = panel.person[present.rows]
        treated[present.rows] = chance = rule(present, untreated[people], spent)
        untreated[people] -= chance
        spent += float(chance @ present.cost)
    return treated


def by_state(policy_at: Callable[[int], Policy]) -> Rule:
    """Treat as many in each state as each step's policy says, highest scores first."""

    def rule(present: Present, untreated: Floats, spent: float) -> Floats:
        layer = present.problem.lattice.layer(present.step)
        state = present.state - layer.start
        waiting = np.bincount(state, untreated, layer.stop - layer.start).astype(float)
        snapshot = Snapshot(present.step, waiting[None], np.array([spent]))
        places = policy_at(present.step)(snapshot)[0, 0]
        return untreated * covered(state, present.score, untreated, places)

    return rule


def top_scores(budget: float, *, evenly: bool = False, whole: bool = False) -> Rule:
    """Treat the highest risks, with all that is left or with an even part of it at each step.

    Without a fitted score, a risk is the benefit for the cost in that person's state.
    """

    def rule(present: Present, untreated: Floats, spent: float) -> Floats:
        steps_left = present.problem.horizon - present.step if evenly else 1
        money = max(budget - spent, 0) / steps_left
        if whole and len(present.rows):
            money = np.floor(money / present.cost.min() + 1e-9) * present.cost.min()
        costs, lattice = untreated * present.cost, present.problem.lattice
        if present.score.any():
            return untreated * highest_first(present.score, costs, money)
        layer = lattice.layer(present.step)
        state = present.state - layer.start
        benefit = lattice.gain[layer] / lattice.costs[:, layer].min(axis=0)
        shares = highest_first(benefit, np.bincount(state, costs, len(benefit)), money)
        return np.asarray(untreated * shares[state])

    return rule


def by_lottery(treated: Floats, *, within_groups: bool) -> Rule:
    """Spend at each step what another replay did, on people drawn at random."""

    def rule(present: Present, untreated: Floats, spent: float) -> Floats:
        lattice = present.problem.lattice
        queue = lattice.group[present.state] * within_groups
        money = np.bincount(queue, treated[present.rows] * present.cost, lattice.groups)
        no_order, costs = np.zeros(len(queue)), untreated * present.cost
        return untreated * covered(queue, no_order, costs, money.astype(float))

    return rule


def covered(queue: Ints, score: Floats, amounts: Floats, places: Floats) -> Floats:
    """The share of each amount that its queue's places cover, from the highest score down.

    Equal scores in one queue get equal shares.
    """
    in_queue = np.bincount(queue, amounts, len(places))
    if not score.any():  # each queue is one tie, so nothing needs sorting
        return np.asarray(np.clip(places / np.maximum(in_queue, 1e-300), 0, 1)[queue])
    order = np.lexsort((-score, queue))
    starts_tie = np.ones(len(order), bool)
    starts_tie[1:] = (np.diff(queue[order]) != 0) | (np.diff(score[order]) != 0)
    tie, tie_queue = starts_tie.cumsum() - 1, queue[order][starts_tie]
    tied = np.bincount(tie, amounts[order])
    in_earlier_queues = np.r_[0, in_queue.cumsum()]
    ahead = tied.cumsum() - tied - in_earlier_queues[tie_queue]
    shares = np.empty(len(order))
    shares[order] = np.clip((places[tie_queue] - ahead) / np.maximum(tied, 1e-300), 0, 1)[tie]
    return shares


def highest_first(score: Floats, amounts: Floats | Ints, money: float) -> Floats:
    """The share of each amount that the money covers, with everyone in one queue."""
    return covered(np.zeros(len(score), np.intp), score, amounts.astype(float), np.array([money]))


def lead_and_error(difference: Floats, failed: Floats) -> tuple[float, float]:
    """How many more failures one policy reached than another, and the standard error of that.

    Both give about as many places, so chance enters only through who fails among the people
    whom one treats and the other does not.

    Args:
        difference: By person, the one policy's chance of treating them less the other's.
        failed: By person, 1 if they failed before the horizon.
    """
    disputed = np.abs(difference)
    rate = disputed @ failed / max(disputed.sum(), 1e-300)
    return float(difference @ failed), float(np.linalg.norm(difference * (failed - rate)))
