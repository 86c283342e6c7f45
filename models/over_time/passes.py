"""The two passes over a layered graph: people flow forward, and value flows back.

A person goes on from a state in one of several *ways*: untreated, or after one of the treatments
that keep people. A treatment that removes them is no way at all, so the paper's model has one. An
array *by way* has an entry for each state, for each way in turn.

Each is a plain function that takes one step at a time. NumPy runs it at first. Once a process has
spent a while in these passes, Numba compiles the same functions, which takes about a third of a
second and makes them ten times faster. Both ways add the same numbers in the same order.

The passes write into their outputs with ufuncs, since Numba takes seconds longer to compile
assignments to slices.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from time import thread_time
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from ...base.arrays import Floats, Ints, frozen
from ...base.deadline import check_time

_SECONDS_BEFORE_COMPILING = 0.25  # about what it takes to load Numba
_MOST_MOVES_FOR_NUMPY = 4_000_000  # a few passes over more would take that long
_MOST_MOVES_TO_COPY = 1_000_000  # into NumPy's own type of index
_SECONDS_FOR_A_STEP = 2e-6  # in NumPy, however few its states
_seconds_spent = 0.0
_compiled: dict[Callable[..., None], Any] = {}


@dataclass(frozen=True, eq=False)
class Edges:
    """Every move from one state to another, in order of its way and of the state that it leaves.

    A *block* is the states of one step in one way, and blocks are numbered way by way.
    """

    state_starts: Ints  # each block's first entry in an array by way, and then that array's length
    edge_starts: Ints  # and the same among the moves
    source: NDArray[np.uint32]  # the state's place within its step
    target: NDArray[np.uint32]
    chance: Floats
    steps: int
    widest: int  # the most states at any step

    @classmethod
    def of(cls, transitions: Sequence[csr_array], state_starts: Ints) -> "Edges":
        """The entries of each way's transition matrix, whose states are numbered step by step."""
        size, ways = transitions[0].shape[0], len(transitions)
        moves: Any = transitions[0] if ways == 1 else vstack(transitions, format="csr")
        later_ways = (state_starts[1:] + size * way for way in range(1, ways))
        starts = np.concatenate([state_starts, *later_ways], dtype=np.intp)
        widths, degrees = starts[1:] - starts[:-1], moves.indptr[1:] - moves.indptr[:-1]
        places = np.arange(size * ways, dtype=np.uint32)
        places -= starts[:-1].astype(np.uint32).repeat(widths)
        return cls(
            frozen(starts),
            frozen(moves.indptr[starts].astype(np.intp)),
            frozen(places.repeat(degrees)),
            frozen(moves.indices.astype(np.int32, copy=False).view(np.uint32)),
            frozen(moves.data),
            len(state_starts) - 1,
            int(widths.max()),
        )

    @cached_property
    def sizes(self) -> tuple[int, int]:
        """The length of an array by state, and of one by way."""
        return int(self.state_starts[self.steps]), int(self.state_starts[-1])

    @cached_property
    def blocks(self) -> int:
        """The number of steps times the number of ways."""
        return len(self.state_starts) - 1

    @cached_property
    def for_numba(self) -> tuple[Any, ...]:
        """The arrays whole. Compiled code cuts out each step as it goes."""
        return self.state_starts, self.edge_starts, self.source, self.target, self.chance

    @cached_property
    def for_numpy(self) -> list[Any]:
        """Each step cut out beforehand, since cutting and casting cost as much as the sums."""
        kind = np.intp if len(self.chance) <= _MOST_MOVES_TO_COPY else np.uint32
        ends = (end.astype(kind, copy=False) for end in (self.source, self.target))
        arrays = self.state_starts.tolist(), self.edge_starts.tolist(), *ends, self.chance
        return [_cut(arrays, layer) for layer in range(self.blocks)]


def forward(edges: Edges, present: Floats, staying: Floats, steps: range) -> Floats:
    """Move people on from each of these steps, in place.

    Args:
        edges: The graph.
        present: Those who arrive in each state from outside. It becomes everyone who is there.
            With several rows, each is a cohort of its own.
        staying: By way, the fraction of each state that goes on: one row, or one for each cohort.
        steps: The steps from which people move, counted from 1.
    """
    moving, layers = np.empty(edges.widest), (steps.start - 1, steps.stop - 1)
    for stays, cohort in _row_by_row(present.shape, _read_only(staying), present):
        _run(_forward, edges, *layers, stays, cohort, moving)
    return present


def backward(
    edges: Edges, reward: Floats, staying: Floats | None, steps: range
) -> tuple[Floats, Floats]:
    """Each state's value to one person, and by way the expected value of going on from it.

    Args:
        edges: The graph.
        reward: What each state pays. With several rows, each is swept separately.
        staying: By way, the fraction that goes on from each state, so that value = reward +
            Σ staying · E[next value]. If None, each person does what is best, and `reward` is by
            way: first for leaving, and then for each treatment that keeps people. So value =
            max(reward for leaving, E[next value], maxₐ(rewardₐ + Eₐ[next value])).
        steps: The steps to sweep, counted from 1. Elsewhere the value is 0.
    """
    rows, (size, entries) = reward.shape[:-1], edges.sizes
    value, waiting = np.zeros((*rows, size)), np.zeros((*rows, entries))
    reward = _read_only(reward)
    given = reward, reward if staying is None else _read_only(staying)
    layers, scratch = (steps.start - 1, steps.stop - 1), np.empty(edges.widest)
    for row in _row_by_row(reward.shape, *given, value, waiting):
        _run(_backward, edges, *layers, staying is None, *row, scratch)
    return value, waiting


def _forward(
    edges: Any,
    steps: int,
    blocks: int,
    first: int,
    end: int,
    staying: Any,
    present: Any,
    scratch: Any,
) -> None:
    for layer in range(first, end):
        states, source, target, chance = _step(edges, layer)
        here, moving = present[states], scratch[: states.stop - states.start]
        np.multiply(here, staying[states], moving)
        _add_products(present, target, chance, moving, source)
        if blocks > steps:
            for block in range(layer + steps, blocks, steps):
                way, source, target, chance = _step(edges, block)
                np.multiply(here, staying[way], moving)
                _add_products(present, target, chance, moving, source)


def _backward(
    edges: Any,
    steps: int,
    blocks: int,
    first: int,
    end: int,
    choosing: bool,
    reward: Any,
    staying: Any,
    value: Any,
    waiting: Any,
    scratch: Any,
) -> None:
    for layer in range(end - 1, first - 1, -1):
        states, source, target, chance = _step(edges, layer)
        now, later = value[states], waiting[states]
        _add_products(later, source, chance, value, target)
        if choosing:
            np.fmax(reward[states], later, now)
        else:
            np.multiply(staying[states], later, now)
            np.add(reward[states], now, now)
        if blocks > steps:
            for block in range(layer + steps, blocks, steps):
                way, source, target, chance = _step(edges, block)
                later, worth = waiting[way], scratch[: len(now)]
                _add_products(later, source, chance, value, target)
                if choosing:
                    np.add(reward[way], later, worth)
                    np.fmax(now, worth, now)
                else:
                    np.multiply(staying[way], later, worth)
                    np.add(now, worth, now)


def _cut(edges: Any, layer: Any) -> Any:
    """A block's entries in an array by way, and the source, target and chance of its moves."""
    state_starts, edge_starts, source, target, chance = edges
    states = slice(state_starts[layer], state_starts[layer + 1])
    moves = slice(edge_starts[layer], edge_starts[layer + 1])
    return states, source[moves], target[moves], chance[moves]


def _step(edges: Any, layer: Any) -> Any:
    """What `_cut` gives, from `Edges.for_numpy`. Numba calls `_cut` itself in its place."""
    return edges[layer]


def _add_products(totals: Any, places: Any, weights: Any, values: Any, picks: Any) -> None:
    """totals[places] += weights · values[picks], where a place may come up more than once."""
    np.add.at(totals, places, weights * values.take(picks))


def _read_only(array: Floats) -> Floats:
    """The same numbers in one type of array, so that each pass is compiled only once."""
    return frozen(np.ascontiguousarray(array, float).view())


def _row_by_row(shape: tuple[int, ...], *arrays: Floats) -> list[list[Floats]]:
    """For each row of this shape, that row of each array, or the array if it has just one."""
    if len(shape) == 1:
        return [list(arrays)]
    return [[a if a.ndim == 1 else a[row] for a in arrays] for row in range(shape[0])]


def _run(function: Callable[..., None], edges: Edges, *arguments: Any) -> None:
    global _seconds_spent
    check_time()
    if len(edges.chance) > _MOST_MOVES_FOR_NUMPY:
        compile_passes()
    if _seconds_spent >= _SECONDS_BEFORE_COMPILING:
        _run_compiled(function, edges.for_numba, edges.steps, edges.blocks, *arguments)
    else:
        began = thread_time()
        function(edges.for_numpy, edges.steps, edges.blocks, *arguments)
        _seconds_spent += thread_time() - began


def compile_passes() -> None:
    """Use the compiled passes from now on, as before work that is known to be long."""
    global _seconds_spent
    _seconds_spent = _SECONDS_BEFORE_COMPILING


def expect_passes(count: float, steps: int) -> None:
    """Compile now, if NumPy would take too long over this many passes through so many steps."""
    if count * steps * _SECONDS_FOR_A_STEP > 2 * _SECONDS_BEFORE_COMPILING:
        compile_passes()


def _run_compiled(function: Callable[..., None], *arguments: Any) -> None:
    if function not in _compiled:
        numba = _numba()
        signature = tuple(map(numba.typeof, arguments))
        try:
            _compiled[function] = numba.njit(signature, cache=True, nogil=True)(function)
        except Exception:  # the cache is unwritable or damaged; any other fault comes up again
            _compiled[function] = numba.njit(signature, nogil=True)(function)
    _compiled[function](*arguments)


@cache
def _numba() -> Any:
    import numba.extending

    def as_loop(totals: Any, places: Any, weights: Any, values: Any, picks: Any) -> Any:
        def loop(totals: Any, places: Any, weights: Any, values: Any, picks: Any) -> None:
            for at in range(len(places)):
                totals[places[at]] += weights[at] * values[picks[at]]

        return loop

    numba.extending.overload(_add_products)(as_loop)  # Numba has no `np.add.at`
    numba.extending.overload(_step, strict=False)(lambda *_types: _cut)
    return numba
