"""From a step's plan to a lottery among whole people, which keeps every cap however it falls.

Who is enrolled, and at what chance, is settled before the draw. Nobody is added or dropped because
of how they were drawn, so each recorded chance is the true one.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ....base.arrays import Flags, Floats, Ints
from ...assignment.lottery import lottery
from ...locating import ahead_in_state
from .caps import Caps
from .planning import StepPlan

_NEARLY = 1e-3  # of a person: a plan's 9.9999 is 10


class Drawn(NamedTuple):
    """Those enrolled, as places in the line; each one's chance, arm and stratum."""

    places: Ints
    chances: Floats
    treated: Flags
    strata: Ints


NOBODY = Drawn(np.zeros(0, np.intp), np.zeros(0), np.zeros(0, bool), np.zeros(0, np.intp))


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
    strata = plan.caps.strata(plan.floors.strata(groups))
    counts, chances = _whole_people(plan, strata, gamma)
    places = np.flatnonzero(ahead_in_state(states) < counts[states])
    own = states[places]
    if not len(places):
        return NOBODY
    treated = lottery(chances[own], rng, strata=strata[own], order=places)
    return Drawn(places, chances[own], treated == 1, strata[own])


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
    places = np.flatnonzero(ahead_in_state(states) < np.rint(plan.enrolled)[states])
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
    return Drawn(places[fits], chances[fits], treated[fits], np.zeros(fits.sum(), np.intp))


def _whole_people(plan: StepPlan, strata: Ints, gamma: float) -> tuple[Floats, Floats]:
    """By state, how many to enrol and at what chance."""
    planned = np.bincount(strata, plan.enrolled * plan.chances).astype(float)
    # A stratum's states count alike in every cap, so its first can stand for them all.
    first_states = np.unique(strata, return_index=True)[1]
    caps, floors = plan.caps.at(first_states), plan.floors.at(first_states)
    counts = np.rint(plan.enrolled)
    wanted = np.maximum(planned, np.bincount(strata, counts * plan.chances))
    least, most = _range_treated(
        caps, floors, planned, wanted, np.bincount(strata, plan.waiting) > 0
    )

    # Rounding the people down must not lose a treatment that a floor needs.
    nearest_first = np.lexsort((-plan.gains, counts - plan.enrolled))
    for state in nearest_first[plan.waiting[nearest_first] > 0]:
        own = strata == strata[state]
        missing = least[strata[state]] - counts[own] @ plan.chances[own]
        more = np.ceil(max(missing - 1e-9, 0) / plan.chances[state])
        counts[state] = min(counts[state] + more, plan.waiting[state])

    while True:
        expected = np.bincount(strata, counts * plan.chances)
        factor = np.divide(
            expected.clip(least, most), expected, np.ones(len(most)), where=expected > 0
        )
        chances = np.minimum(plan.chances * factor[strata], 1 - gamma)
        fewest_treated = np.floor(np.bincount(strata, counts * chances) + 1e-9)
        most_controls = np.bincount(strata, counts) - fewest_treated
        # People make way, lowest chance first, if they would be left with too small a chance or
        # are not needed to fill the places, or if the controls could pass a cap.
        spare = (expected[strata] - plan.chances >= most[strata]) | (chances < gamma * (1 - 1e-9))
        if not caps.allow(most, most_controls):
            spare |= plan.caps.per_control.any(axis=0)
        if not (spare := spare & (counts > 0)).any():
            return counts, chances
        counts[np.where(spare, chances, np.inf).argmin()] -= 1


def _range_treated(
    caps: Caps, floors: Caps, planned: Floats, wanted: Floats, has_people: Flags
) -> tuple[Floats, Floats]:
    """By stratum, the fewest and the most to treat.

    Both start from the `planned` number, rounded down. The fewest is rounded up where a floor needs
    it, and the most where more are `wanted`, as far as the caps allow.
    """
    least, nobody = np.floor(planned), np.zeros(len(planned))
    while not caps.allow(least, nobody):  # only if the plan had to break a cap
        is_over = caps.per_treated @ least > np.maximum(caps.room, 0)
        least[np.argmax(least * caps.per_treated[is_over].any(axis=0))] -= 1
    nearest_first = np.argsort(least - planned, kind="stable")
    for stratum in nearest_first:
        more = least + (np.arange(len(least)) == stratum)
        is_needed = has_people[stratum] and floors.per_treated[floors.unmet(least), stratum].any()
        is_planned = planned[stratum] > more[stratum] - _NEARLY
        if (is_needed or is_planned) and caps.allow(more, nobody):
            least = more
    most = least
    for stratum in nearest_first:
        more = most + (np.arange(len(most)) == stratum)
        if wanted[stratum] > most[stratum] + _NEARLY and caps.allow(more, nobody):
            most = more
    return least, most
