"""The states and moves that chains describe. Any number of them are built at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ...base.arrays import Floats, Ints
from ...base.deadline import check_time
from .by_state import Matrix, Transition, require_steps
from .chain import Chain
from .population import Population
from .states import Onward, States, chance_of_failing
from .treatment import Treatment
from .utilities import Utility


@dataclass(frozen=True)
class ChainPopulation(Population):
    """The graph of a `Chain`: every state at every step.

    Attributes:
        chain: The chain.
        treatments: The treatments, each checked for the chain's states.
    """

    chain: Chain
    treatments: Sequence[Treatment] = ()

    def count_states(self, horizon: int, entry_steps: Sequence[int]) -> tuple[int, int]:
        chain, moves = self.chain, 0
        require_steps("the chain's start", chain.start, entry_steps[-1], chain.start.ndim == 2)
        if chain.reward is not None:
            require_steps("the chain's reward", chain.reward, horizon, chain.reward.ndim == 2)
        ways: list[Chain | Treatment] = [chain, *(t for t in self.treatments if t.keeps_people)]
        for way in ways:
            whose = "the chain's" if isinstance(way, Chain) else f"for {way.name!r}, the"
            transition, risk = self.field_after(way, "transition"), self.field_after(way, "failure")
            require_steps(f"{whose} transition", transition, horizon - 1, type(transition) is tuple)
            require_steps(f"{whose} failure", risk, horizon - 1, risk.ndim == 2)
            if isinstance(transition, tuple):
                moves += sum(map(_count_moves, transition[: horizon - 1]))
            else:
                moves += _count_moves(transition) * (horizon - 1)
        return horizon * len(chain.states), moves

    def states(self, horizon: int, entry_steps: Sequence[int], utility: Utility) -> States:
        self.count_states(horizon, entry_steps)  # which checks the fields that go by step
        return states_of_chains([self], horizon)

    def field_after(self, way: Chain | Treatment, name: str) -> Any:
        """A treatment's transition or failure, or the chain's if it has none."""
        given = getattr(way, name)
        return getattr(self.chain, name) if given is None else given


def states_of_chains(populations: Sequence[ChainPopulation], horizon: int) -> States:
    """The states of several chains side by side, as `merge` would number them."""
    chains = [population.chain for population in populations]
    union = _Union(np.array([len(chain.states) for chain in chains]), horizon)

    def way_of_moving(ways: Sequence[Chain | Treatment]) -> tuple[sparse.csr_array, Floats]:
        check_time()
        pairs = list(zip(populations, ways, strict=True))
        risk = union.table([own.field_after(way, "failure") for own, way in pairs])
        risk[-union.width :] = 0
        return union.moves([own.field_after(way, "transition") for own, way in pairs], risk), risk

    transition, risk = way_of_moving(chains)
    member, step = np.tile(union.member, horizon), np.arange(1, horizon + 1).repeat(union.width)
    onward = {}
    for number, ways in enumerate(zip(*(own.treatments for own in populations), strict=True)):
        if any(keeps := [treatment.keeps_people for treatment in ways]):
            onward[number] = Onward(*way_of_moving(ways), np.array(keeps)[member])
    reward = None
    if any(chain.reward is not None for chain in chains):
        reward = union.table([0 * c.failure if c.reward is None else c.reward for c in chains])

    start, cell = union.table([chain.start for chain in chains]), step * len(chains) + member
    totals = np.bincount(cell, start)[cell]
    names = np.array([name for chain in chains for name in chain.states], object)
    place = np.tile(union.place, horizon)
    return States(
        step=step,
        transition=transition,
        risk=risk,
        start=np.divide(start, totals, out=start, where=totals > 0),
        utility=chance_of_failing(step, transition, risk),
        rank=place,
        labels={"state": np.tile(names[union.order], horizon)},
        reward=reward,
        onward=onward,
        member=member,
        place=place,
    )


class _Union:
    """One chain on the states of several: each one's first state, then each one's second, ..."""

    def __init__(self, widths: Ints, horizon: int) -> None:
        self.widths, self.horizon, self.width = widths, horizon, int(widths.sum())
        self._firsts = widths.cumsum() - widths
        member = np.arange(len(widths)).repeat(widths)
        place = np.arange(self.width) - self._firsts[member]
        self.order = np.argsort(place, kind="stable")  # from the chains end to end, to the union
        self._number = np.argsort(self.order)
        self.member, self.place = member[self.order], place[self.order]

    def table(self, given: Sequence[Floats]) -> Floats:
        """Each chain's numbers by state, at every step. Steps past the last one given get 0."""
        usual = np.concatenate([own if own.ndim == 1 else 0 * own[0] for own in given])
        table = np.tile(usual, (self.horizon, 1))
        for first, own in zip(self._firsts.tolist(), given, strict=True):
            if own.ndim == 2:
                table[: len(own), first : first + own.shape[1]] = own[: self.horizon]
        return table[:, self.order].ravel()

    def moves(self, given: Sequence[Transition], risk: Floats) -> sparse.csr_array:
        """The chance of surviving each state's `risk`, and being in each state of the next step."""
        steps, width, size = self.horizon - 1, self.width, self.horizon * self.width
        fixed = [(at, own) for at, own in enumerate(given) if not isinstance(own, tuple)]
        _, source, target, chance = self._entries(fixed)
        once = sparse.csr_array((chance, (source, target)), (width, width))
        degrees = np.r_[0, np.tile(np.diff(once.indptr), steps), np.zeros(width, int)]
        later = once.indices + width * np.arange(1, steps + 1)[:, None]
        arrays = np.tile(once.data, steps), later.ravel().astype(np.int32)
        moves = sparse.csr_array((*arrays, degrees.cumsum().astype(np.int32)), (size, size))

        by_step = [(at, own) for at, own in enumerate(given) if isinstance(own, tuple)]
        if by_step and steps:
            listed = [(at, matrix) for at, own in by_step for matrix in own[:steps]]
            which, source, target, chance = self._entries(listed)
            first = which % steps * width
            moves = moves + sparse.csr_array(
                (chance, (first + source, first + width + target)), moves.shape
            )
        totals = moves @ np.ones(size)
        moves.data *= ((1 - risk) / np.where(totals > 0, totals, 1)).repeat(np.diff(moves.indptr))
        return moves

    def _entries(self, matrices: Sequence[tuple[int, Matrix]]) -> tuple[Ints, Ints, Ints, Floats]:
        """The moves in some matrices, each given with its chain's number.

        Returns each move's matrix, its two ends in the union, and its chance.
        """
        chain = np.array([at for at, _ in matrices], np.intp)
        flat = {n: m.ravel() for n, (_, m) in enumerate(matrices) if isinstance(m, np.ndarray)}
        dense, entries = list(flat), np.concatenate([np.zeros(0), *flat.values()])
        sizes = self.widths[chain[dense]] ** 2
        ends, used = sizes.cumsum(), np.flatnonzero(entries)
        holder = ends.searchsorted(used, "right")
        numbers = np.array(dense, np.intp)[holder]
        rows, columns = np.divmod(used - (ends - sizes)[holder], self.widths[chain[numbers]])
        found = [(numbers, rows, columns, entries[used])]
        for number, (_, own) in enumerate(matrices):
            if not isinstance(own, np.ndarray):
                rows = np.arange(own.shape[0]).repeat(np.diff(own.indptr))
                found.append((np.full(own.nnz, number), rows, own.indices, own.data))
        which, source, target, chance = map(np.concatenate, zip(*found, strict=True))
        first = self._firsts[chain[which]]
        return which, self._number[first + source], self._number[first + target], chance


def _count_moves(matrix: Matrix) -> int:
    return int(np.count_nonzero(matrix) if isinstance(matrix, np.ndarray) else matrix.nnz)
