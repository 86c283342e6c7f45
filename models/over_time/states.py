"""The states of one population, and how those of several are put together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ...base.arrays import Floats, Ints
from ...base.deadline import check_time
from ...base.errors import InputError
from .passes import Edges, backward

MOST_STATES = 5_000_000
MOST_MOVES = 30_000_000

StateLabels = Mapping[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class States:
    """Where one person can be at each step, and what becomes of them there if left untreated.

    Attributes:
        step: Each state's step, from 1. States are listed step by step.
        transition: The chance of surviving and being in each state of the next step.
        risk: The chance of failing at this step.
        start: The chance that someone who enters at this state's step is in this state.
        utility: What it is worth to treat a person here, with a treatment that always works.
        rank: Who goes first within a step: higher ranks, counted from 0. States may share one.
        labels: What tells the states of a step apart: "count", "latest", "entry" or "state".
        error: How far off the integrals behind these numbers may be.
    """

    step: Ints
    transition: csr_array
    risk: Floats
    start: Floats
    utility: Floats
    rank: Ints
    labels: StateLabels
    error: float = 0.0


def check_size(states: float, moves: float) -> None:
    """Refuse a graph that is past the limits."""
    for count, most, what in (states, MOST_STATES, "states"), (moves, MOST_MOVES, "moves"):
        if count > most:
            raise InputError(
                f"this problem has at least {count:,.0f} {what}, over the limit of {most:,}. Use"
                " longer steps, or fewer states, groups, scenarios or steps with arrivals."
            )


def step_starts(step: Ints, horizon: int) -> Ints:
    """The first state of each step, and then the number of states."""
    return np.searchsorted(step, np.arange(1, horizon + 2))


def chance_of_failing(step: Ints, transition: csr_array, risk: Floats) -> Floats:
    """Eq. (2)'s utility: the chance of failing at this step or a later one before the last."""
    horizon = int(step[-1])
    edges = Edges.of(transition, step_starts(step, horizon))
    return backward(edges, risk, np.ones(len(step)), range(1, horizon))[0]


def with_exits(states: States, exiting: Floats) -> States:
    """The states, where by state this share of those who survive leave, and can no longer fail."""
    transition = states.transition.copy()
    transition.data *= (1 - exiting).repeat(np.diff(transition.indptr))
    utility = chance_of_failing(states.step, transition, states.risk)
    return replace(states, transition=transition, utility=utility)


def merge(parts: Sequence[States]) -> tuple[States, Ints]:
    """The states of all the parts, and the part that each came from.

    They are numbered step by step, within a step by their place in their own part, and then by
    part. A label that a part lacks is −1 there, or empty if it is text.
    """
    if len(parts) == 1:
        return parts[0], np.zeros(len(parts[0].step), np.intp)
    sizes = np.array([len(part.step) for part in parts])
    step = np.concatenate([part.step for part in parts])
    place = np.concatenate([np.arange(len(p.step)) - p.step.searchsorted(p.step) for p in parts])
    order = np.argsort(step * (place.max() + 1) + place, kind="stable")
    renumbered = np.empty(len(order), np.int32)
    renumbered[order] = np.arange(len(order))
    check_time()

    matrices, offsets = [part.transition for part in parts], sizes.cumsum() - sizes
    targets = [m.indices + offset for m, offset in zip(matrices, offsets, strict=True)]
    ends = np.concatenate([[0], *(np.diff(m.indptr) for m in matrices)]).cumsum(dtype=np.int32)
    chances = np.concatenate([m.data for m in matrices])
    transition = csr_array((chances, renumbered[np.concatenate(targets)], ends), (len(order),) * 2)

    def joined(name: str) -> Any:
        check_time()
        return np.concatenate([getattr(part, name) for part in parts])[order]

    def label(name: str) -> NDArray[Any]:
        absent = np.array("", object) if name == "state" else -1
        columns = (part.labels.get(name, absent) for part in parts)
        return np.concatenate(list(map(np.broadcast_to, columns, sizes)))[order]

    names = dict.fromkeys(name for part in parts for name in part.labels)
    merged = States(
        step=step[order],
        transition=transition[order],
        risk=joined("risk"),
        start=joined("start"),
        utility=joined("utility"),
        rank=joined("rank"),
        labels={name: label(name) for name in names},
        error=max(part.error for part in parts),
    )
    return merged, np.arange(len(parts)).repeat(sizes)[order]
