"""The states and moves that a `Chain` describes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ...base.errors import InputError
from .chain import Chain
from .population import Population
from .states import States, chance_of_failing
from .utilities import Utility


@dataclass(frozen=True)
class ChainPopulation(Population):
    """The graph of a `Chain`: every state at every step."""

    chain: Chain

    def count_states(self, horizon: int, entry_steps: Sequence[int]) -> tuple[int, int]:
        moves = self._by_step("transition", [m.nnz for m in self.chain.matrices], horizon - 1)
        self._by_step("failure", self.chain.failure, horizon - 1)
        self._by_step("start", self.chain.start, entry_steps[-1])
        return horizon * len(self.chain.states), sum(moves)

    def states(self, horizon: int, entry_steps: Sequence[int], utility: Utility) -> States:
        chain, width = self.chain, len(self.chain.states)
        risk, start = np.zeros((2, horizon, width))
        risk[:-1] = np.reshape(self._by_step("failure", chain.failure, horizon - 1), (-1, width))
        start[: entry_steps[-1]] = self._by_step("start", chain.start, entry_steps[-1])
        start[: entry_steps[-1]] /= start[: entry_steps[-1]].sum(axis=1, keepdims=True)

        matrices = self._by_step("transition", chain.matrices, horizon - 1)
        degrees = np.concatenate([*(np.diff(m.indptr) for m in matrices), np.zeros(width, int)])
        chances = np.concatenate([[], *(matrix.data for matrix in matrices)])
        later = (m.indices + step * width for step, m in enumerate(matrices, 1))
        targets = np.concatenate([np.zeros(0, np.int32), *later])
        ends = np.r_[0, degrees.cumsum()].astype(np.int32)
        transition = sparse.csr_array((chances, targets, ends), (horizon * width,) * 2)
        totals = np.where(degrees > 0, transition.sum(axis=1), 1)
        transition.data *= ((1 - risk.ravel()) / totals).repeat(degrees)

        step = np.arange(1, horizon + 1).repeat(width)
        return States(
            step=step,
            transition=transition,
            risk=risk.ravel(),
            start=start.ravel(),
            utility=chance_of_failing(step, transition, risk.ravel()),
            rank=np.tile(np.arange(width), horizon),
            labels={"state": np.tile(np.array(chain.states, object), horizon)},
        )

    def _by_step(self, field: str, given: Any, steps: int) -> list[Any]:
        """A field's entry for each of the first so many steps."""
        if field == "transition" and not isinstance(self.chain.transition, tuple):
            return list(given) * steps
        if field != "transition" and given.ndim == 1:
            return [given] * steps
        if len(given) < steps:
            raise InputError(
                f"the chain's {field} is given for {len(given)} steps, and this horizon needs"
                f" {steps}. Give one for each step, or just one for all."
            )
        return list(given[:steps])
