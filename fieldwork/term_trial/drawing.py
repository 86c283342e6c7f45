"""From a step's plan to a lottery among whole people, which keeps every cap however it falls.

Who is enrolled, and at what chance, is settled before the draw. Nobody is added or dropped because
of how they were drawn, so each recorded chance is the true one.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...models.arrays import Flags, Floats, Ints
from ..assignment.lottery import lottery
from .caps import Caps
from .planning import StepPlan

_NEARLY = 1e-3  # of a person: a plan's 9.9999 is 10


class Drawn(NamedTuple):
    """Those enrolled, as places in the line; each one's chance; and who is to be treated."""

    places: Ints
    chances: Floats
    treated: Flags


def draw_people(
    plan: StepPlan, states: Ints, groups: Ints, gamma: float, rng: np.random.Generator
) -> Drawn:
    """Enrol the first in line in each state, and draw them one by one.

    The number treated in each group, and under each cap, is the plan's rounded down or up.

    Args:
        plan: The step's plan.
        states: The state of each person in the line, counted from the step's first.
        groups: Each state's group.
        gamma: The least chance of either arm.
        rng: The source of the draw.
    """
    strata = plan.caps.strata(groups)
    counts, chances = _whole_people(plan, strata, gamma)
    places = np.flatnonzero(_ahead_in_state(states) < counts[states])
    own = states[places]
    if not len(places):
        return Drawn(places, np.zeros(0), np.zeros(0, bool))
    treated = lottery(chances[own], rng, strata=strata[own], order=places)
    return Drawn(places, chances[own], treated == 1)


def draw_clusters(
    plan: StepPlan,
    states: Ints,
    clusters: list[str],
    drawn_before: Mapping[str, tuple[float, bool]],
    rng: np.random.Generator,
) -> Drawn:
    """Enrol the first in line in each state, and draw each cluster when it first has a member.

    Later members join their cluster's arm. Enrolment stops where the next person would pass a cap
    in either arm, so a person's own arm has no say in it.

    Args:
        plan: The step's plan, in which everyone has one chance.
        states: The state of each person in the line, counted from the step's first.
        clusters: Each one's cluster.
        drawn_before: The chance and the arm of each cluster that an earlier step drew.
        rng: The source of the draw.
    """
    places = np.flatnonzero(_ahead_in_state(states) < np.rint(plan.enrolled)[states])
    new = [clusters[at] for at in places if clusters[at] not in drawn_before]
    arms = dict(drawn_before)
    if new:
        names, members = np.unique(new, return_counts=True)
        chance = float(plan.chances[states[places[0]]])
        won = lottery(np.full(len(names), chance), rng, order=members)
        arms |= {str(name): (chance, bool(arm)) for name, arm in zip(names, won, strict=True)}
    chances = np.array([arms[clusters[at]][0] for at in places], float)
    treated = np.array([arms[clusters[at]][1] for at in places], bool)

    so_far, fits = np.zeros((2, len(plan.enrolled))), np.zeros(len(places), bool)
    for turn, state in enumerate(states[places]):
        in_both_arms = so_far + (np.arange(so_far.shape[1]) == state)
        if plan.caps.allow(*in_both_arms):
            fits[turn] = True
            so_far[0 if treated[turn] else 1, state] += 1
    return Drawn(places[fits], chances[fits], treated[fits])


def _ahead_in_state(states: Ints) -> Ints:
    """For each person in the line, how many of the same state are ahead of them."""
    by_state = np.argsort(states, kind="stable")
    ahead = np.empty(len(states), np.intp)
    ahead[by_state] = np.arange(len(states)) - np.searchsorted(states[by_state], states[by_state])
    return ahead


def _whole_people(plan: StepPlan, strata: Ints, gamma: float) -> tuple[Floats, Floats]:
    """By state, how many to enrol and at what chance."""
    planned = np.bincount(strata, plan.enrolled * plan.chances)
    one_state = np.eye(len(strata))[:, np.unique(strata, return_index=True)[1]]  # of each stratum
    counts = np.rint(plan.enrolled)
    most = _most_treated(plan.caps, one_state, planned, np.bincount(strata, counts * plan.chances))

    # Rounding down must not lose a treatment that a floor may need.
    least = np.minimum(np.floor(planned + _NEARLY), most)
    for state in np.argsort(counts - plan.enrolled, kind="stable"):
        own = strata == strata[state]
        is_short = counts[own] @ plan.chances[own] < least[strata[state]] - 1e-9
        counts[state] += is_short and counts[state] < plan.enrolled[state]

    while True:
        expected = np.bincount(strata, counts * plan.chances)
        shrink = np.divide(most, expected, out=np.ones(len(most)), where=expected > most)
        chances = plan.chances * shrink[strata]
        most_controls = np.bincount(strata, counts) - np.floor(expected * shrink + 1e-9)
        # People make way, lowest chance first, if they would be left with too small a chance or
        # are not needed to fill the places, or if the controls could pass a cap.
        spare = (expected[strata] - plan.chances >= most[strata]) | (chances < gamma * (1 - 1e-9))
        if not plan.caps.allow(one_state @ most, one_state @ most_controls):
            spare |= plan.caps.per_control.any(axis=0)
        if not (spare := spare & (counts > 0)).any():
            return counts, chances
        counts[np.where(spare, chances, np.inf).argmin()] -= 1


def _most_treated(caps: Caps, one_state: Floats, planned: Floats, expected: Floats) -> Floats:
    """By stratum, the most who may be treated: the plan's number, rounded up where caps allow."""
    most, nobody = np.floor(planned), np.zeros(len(one_state))
    while not caps.allow(one_state @ most, nobody):  # only if the plan had to break a cap
        is_over = caps.per_treated @ one_state @ most > np.maximum(caps.room, 0)
        most[np.argmax(most * (caps.per_treated[is_over] @ one_state).any(axis=0))] -= 1
    for stratum in np.argsort(most - planned, kind="stable"):
        more = most + (np.arange(len(most)) == stratum)
        is_wanted = max(planned[stratum], expected[stratum]) > most[stratum] + _NEARLY
        if is_wanted and caps.allow(one_state @ more, nobody):
            most = more
    return most
