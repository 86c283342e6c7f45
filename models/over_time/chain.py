"""A population given as a Markov chain on named states."""

import reprlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...base import fields
from ...base.errors import InputError
from .by_state import (
    MOST_REWARD,
    SUM_TOLERANCE,
    checked_transition,
    identity,
    numbers_by_state,
)


@dataclass(frozen=True, eq=False)
class Chain:
    """People who move between named states by a Markov chain, and may fail or earn in each.

    Every field but `states` may be given once, or as a list with one for each step. The last step
    needs no failure and no transition, since a failure then does not count. A dict, a pandas Series
    or a DataFrame is matched to the states by name.

    Args:
        states: The states' names. Their order matters only to a problem with `ranked=True`, which
            treats the last one first.
        start: The share of entrants in each state.
        failure: In each state, the chance that an untreated person fails at this step and leaves.
            By default nobody fails.
        transition: Row i holds the chance of each next state, for one who survives in state i. It
            may be a SciPy sparse matrix, or name only the moves that can happen:
            `{"fine": {"fine": 0.9, "shaky": 0.1}, ...}`.
        reward: What a person earns by being in each state at the start of a step, in units in
            which a failure costs 1. By default nothing.

    Raises:
        InputError: A shape is wrong, or chances do not sum to 1. The message names the entry.

    Example:
        >>> chain = Chain(["fine", "shaky"], [0.8, 0.2], [0.01, 0.2], [[0.9, 0.1], [0.4, 0.6]])
        >>> chain.failure.tolist()
        [0.01, 0.2]
    """

    states: Sequence[str]
    start: Any
    failure: Any = None
    transition: Any = None
    reward: Any = None

    def __post_init__(self) -> None:
        names = _state_names(self.states)
        start = numbers_by_state("start", self.start, names, partial=True)
        for step, total in enumerate(start.reshape(-1, len(names)).sum(axis=1).tolist(), 1):
            if abs(total - 1) > SUM_TOLERANCE:
                where = f"start at step {step}" if start.ndim == 2 else "start"
                raise InputError(f"{where} sums to {total:.7g}. Its shares must sum to 1.")
        if self.transition is None:
            raise InputError("transition is missing. With no failure, give it by name.")
        fields.store(
            self,
            states=names,
            start=start,
            failure=numbers_by_state("failure", 0 if self.failure is None else self.failure, names),
            transition=checked_transition("transition", self.transition, names),
        )
        if self.reward is not None:
            limits = -MOST_REWARD, MOST_REWARD
            reward = numbers_by_state("reward", self.reward, names, *limits, partial=True)
            fields.store(self, reward=reward)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Chain) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        return f"Chain(states={reprlib.repr(self.states)}, ...)"

    def as_table(self) -> dict[str, Any]:
        """The fields as plain lists and tables, for an instance file."""

        def written(matrix: Any) -> Any:
            if isinstance(matrix, np.ndarray):
                return matrix.tolist()
            moves: dict[str, dict[str, float]] = {name: {} for name in self.states}
            entries = matrix.tocoo()
            for row, column, chance in zip(*entries.coords, entries.data.tolist(), strict=True):
                moves[self.states[row]][self.states[column]] = chance
            return moves

        given = self.transition
        return {
            "states": list(self.states),
            "start": self.start.tolist(),
            **({"failure": self.failure.tolist()} if self.failure.any() else {}),
            "transition": list(map(written, given)) if isinstance(given, tuple) else written(given),
            **({} if self.reward is None else {"reward": self.reward.tolist()}),
        }

    def _identity(self) -> Hashable:
        failure = self.failure if self.failure.any() else None
        return identity((self.states, self.start, failure, self.transition, self.reward))


def _state_names(given: object) -> tuple[str, ...]:
    names = tuple(
        str(name) if isinstance(name, int | np.integer) else str(fields.text("states", name))
        for name in fields.in_order("states", given)
    )
    if not names or len(set(names)) < len(names):
        repeated = f", but {max(names, key=names.count)!r} comes twice" if names else ""
        raise InputError(f"states must hold one or more different names{repeated}.")
    return names
