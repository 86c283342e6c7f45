"""The states of one population, and how those of several are put together."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ...base.arrays import Flags, Floats, Ints
from ...base.deadline import check_time
from ...base.errors import InputError
from .passes import Edges, backward

MOST_STATES = 5_000_000
MOST_MOVES = 30_000_000

StateLabels = Mapping[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Onward:
    """What becomes of those who are given a treatment after which people stay.

    Attributes:
        transition: The chance of surviving and being in each state of the next step.
        risk: The chance of failing at this step.
        stays: The states in which they do stay. The same treatment may remove other groups.
    """

    transition: csr_array
    risk: Floats
    stays: Flags

    def restricted_to(self, states: Ints) -> "Onward":
        """The same among these states alone."""
        return Onward(self.transition[states][:, states], self.risk[states], self.stays[states])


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
        reward: What a person earns by being here, if anything.
        onward: By number, the treatments after which people stay.
        member: Where these are several populations side by side, the one that each state is of.
        place: With `member`, each state's place among that population's states of its step.
    """

    step: Ints
    transition: csr_array
    risk: Floats
    start: Floats
    utility: Floats
    rank: Ints
    labels: StateLabels
    error: float = 0.0
    reward: Floats | None = None
    onward: Mapping[int, Onward] = field(default_factory=dict)
    member: Ints | None = None
    place: Ints | None = None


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
    return total_to_come(step, transition, risk, last=int(step[-1]) - 1)


def total_to_come(step: Ints, transition: csr_array, amounts: Floats, last: int) -> Floats:
    """The `amounts` that an untreated person collects from each state on, up to the `last` step."""
    edges = Edges.of([transition], step_starts(step, int(step[-1])))
    return backward(edges, amounts, np.ones(len(step)), range(1, last + 1))[0]


def with_exits(states: States, exiting: Floats) -> States:
    """The states, where by state this share of those who survive leave, and can no longer fail."""
    transition = states.transition.copy()
    transition.data *= (1 - exiting).repeat(np.diff(transition.indptr))
    utility = chance_of_failing(states.step, transition, states.risk)
    return replace(states, transition=transition, utility=utility)


def merge(parts: Sequence[States]) -> tuple[States, Ints]:
    """The states of all the parts, and the part that each came from.

    They are numbered step by step, within a step by their place in their own population, and then
    by part. A label that a part lacks is −1 there, or empty if it is text.
    """
    if len(parts) == 1:
        return parts[0], np.zeros(len(parts[0].step), np.intp)
    sizes = np.array([len(part.step) for part in parts])
    step = np.concatenate([part.step for part in parts])
    place = np.concatenate([_places(part) for part in parts])
    order = np.argsort(step * (place.max() + 1) + place, kind="stable")
    renumbered = np.empty(len(order), np.int32)
    renumbered[order] = np.arange(len(order))

    def joined(columns: Iterable[Any], absent: Any = 0) -> Any:
        check_time()
        given = (absent if column is None else column for column in columns)
        return np.concatenate(list(map(np.broadcast_to, given, sizes)))[order]

    def attribute(name: str) -> Any:
        columns = [getattr(part, name) for part in parts]
        return None if all(column is None for column in columns) else joined(columns)

    def side_by_side(matrices: Sequence[csr_array]) -> csr_array:
        check_time()
        offsets = sizes.cumsum() - sizes
        targets = [m.indices + offset for m, offset in zip(matrices, offsets, strict=True)]
        ends = np.concatenate([[0], *(np.diff(m.indptr) for m in matrices)]).cumsum(dtype=np.int32)
        arrays = np.concatenate([m.data for m in matrices]), renumbered[np.concatenate(targets)]
        return csr_array((*arrays, ends), (len(order),) * 2)[order]

    def onward(number: int) -> Onward:
        each = [part.onward.get(number) or _leaving(len(part.step)) for part in parts]
        moves = side_by_side([own.transition for own in each])
        return Onward(moves, joined(own.risk for own in each), joined(own.stays for own in each))

    def label(name: str) -> Any:
        absent = np.array("", object) if name == "state" else -1
        return joined((part.labels.get(name) for part in parts), absent)

    merged = States(
        step=step[order],
        transition=side_by_side([part.transition for part in parts]),
        **{n: attribute(n) for n in ("risk", "start", "utility", "rank", "reward", "member")},
        labels={name: label(name) for name in {n: None for part in parts for n in part.labels}},
        error=max(part.error for part in parts),
        onward={n: onward(n) for n in sorted({n for part in parts for n in part.onward})},
    )
    return merged, np.arange(len(parts)).repeat(sizes)[order]


def _places(states: States) -> Ints:
    if states.place is not None:
        return states.place
    return np.arange(len(states.step)) - states.step.searchsorted(states.step)


def _leaving(size: int) -> Onward:
    return Onward(csr_array((size, size)), np.zeros(size), np.zeros(size, bool))
