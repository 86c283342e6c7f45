"""A population given as a Markov chain on named states."""

import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from scipy import sparse

from ...base import fields
from ...base.arrays import Floats, frozen, frozen_matrix
from ...base.errors import InputError, unknown
from .population import SUM_TOLERANCE


@dataclass(frozen=True, eq=False)
class Chain:
    """People who move between named states by a Markov chain, and may fail in each.

    `start`, `failure` and `transition` may each be given once, or as a list with one for each
    step. The last step needs no failure and no transition, since a failure then does not count.

    Args:
        states: The states' names. Their order matters only to a problem with `ranked=True`, which
            treats the last one first.
        start: The share of entrants in each state.
        failure: In each state, the chance that an untreated person fails at this step.
        transition: Row i holds the chance of each next state, for one who survives in state i. It
            may be a SciPy sparse matrix, or name only the moves that can happen:
            `{"fine": {"fine": 0.9, "shaky": 0.1}, ...}`.

    Raises:
        InputError: A shape is wrong, or chances do not sum to 1. The message names the entry.

    Example:
        >>> chain = Chain(["fine", "shaky"], [0.8, 0.2], [0.01, 0.2], [[0.9, 0.1], [0.4, 0.6]])
        >>> chain.failure.tolist()
        [0.01, 0.2]
    """

    states: Sequence[str]
    start: Any
    failure: Any
    transition: Any

    def __post_init__(self) -> None:
        names = tuple(map(_state_name, fields.items("states", self.states)))
        if not names or len(set(names)) < len(names):
            repeated = f", but {max(names, key=names.count)!r} comes twice" if names else ""
            raise InputError(f"states must hold one or more different names{repeated}.")
        fields.store(self, states=names)
        start, failure = (
            self._by_state("start", self.start),
            self._by_state("failure", self.failure),
        )
        for step, total in enumerate(np.atleast_2d(start).sum(axis=1), 1):
            if abs(total - 1) > SUM_TOLERANCE:
                where = f"start at step {step}" if start.ndim == 2 else "start"
                raise InputError(f"{where} sums to {total:.7g}. Its shares must sum to 1.")
        transition: Any
        if _is_by_step(self.transition):
            by_step = enumerate(self.transition, 1)
            transition = tuple(self._matrix(f"transition at step {t}", m) for t, m in by_step)
        else:
            transition = self._matrix("transition", self.transition)
        fields.store(self, start=start, failure=failure, transition=transition)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Chain) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        return f"Chain(states={reprlib.repr(self.states)}, ...)"

    @property
    def matrices(self) -> list[sparse.csr_array]:
        """The transitions as sparse matrices: one, or one for each step."""
        by_step = isinstance(self.transition, tuple)
        return [sparse.csr_array(m) for m in (self.transition if by_step else [self.transition])]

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
            "failure": self.failure.tolist(),
            "transition": list(map(written, given)) if isinstance(given, tuple) else written(given),
        }

    def _identity(self) -> tuple[Any, ...]:
        moves = [(m.indptr.astype(int), m.indices.astype(int), m.data) for m in self.matrices]
        arrays = self.start, self.failure, *(array for matrix in moves for array in matrix)
        return self.states, *((array.shape, array.tobytes()) for array in arrays)

    def _by_state(self, field: str, given: Any) -> Floats:
        """A chance for each state, or a row of them for each step."""
        if isinstance(given, Mapping):
            row = np.zeros(len(self.states))
            for name, chance in given.items():
                row[self._number(name)] = fields.number(f"{field} of {name!r}", chance)
            if field == "failure" and len(given) < len(self.states):
                raise InputError("failure must give a chance for every state.")
            given = row
        rows = fields.items(field, given)
        if rows and (fields.is_list(rows[0]) or isinstance(rows[0], Mapping)):
            by_step = [self._by_state(f"{field} at step {t}", row) for t, row in enumerate(rows, 1)]
            if any(row.ndim > 1 for row in by_step):
                raise InputError(f"{field} must hold a number for each state, or a list by step.")
            return frozen(np.array(by_step))
        return frozen(self._chances(field, rows))

    def _chances(self, where: str, row: Any) -> Floats:
        """One chance for each state."""
        row = row if isinstance(row, np.ndarray) else fields.items(where, row)
        if len(row) != len(self.states):
            raise InputError(
                f"{where} has {len(row)} entries. Give {len(self.states)}: one for each state."
            )
        if isinstance(row, np.ndarray) or set(map(type, row)) <= {float, int}:
            chances = np.array(row)
            if chances.ndim == 1 and chances.dtype.kind in "fi" and _are_chances(chances).all():
                return chances.astype(float)
        named = zip(self.states, row, strict=True)
        return np.array([fields.number(f"{where}, {n!r},", p, least=0, most=1) for n, p in named])

    def _matrix(self, field: str, given: Any) -> Any:
        """One transition matrix: sparse if it was given sparsely, and else an array."""
        size = len(self.states)
        if isinstance(given, Mapping):
            given = self._named_moves(field, given)
        matrix: Any
        if sparse.issparse(given):
            matrix = frozen_matrix(sparse.csr_array(cast(Any, given), dtype=float, copy=True))
            if matrix.shape != (size, size):
                raise InputError(f"{field} has the shape {matrix.shape}. Give ({size}, {size}).")
            for entry in np.flatnonzero(~_are_chances(matrix.data))[:1]:
                row = matrix.indptr.searchsorted(entry, "right") - 1
                self._chances(f"{field} from {self.states[row]!r}", matrix[[row]].toarray()[0])
        else:
            rows = fields.items(field, given)
            if len(rows) != size:
                raise InputError(f"{field} has {len(rows)} rows. Give {size}: one for each state.")
            places = (f"{field} from {name!r}" for name in self.states)
            matrix = frozen(np.array(list(map(self._chances, places, rows))))
        totals = matrix.sum(axis=1)
        for row in np.flatnonzero(np.abs(totals - 1) > SUM_TOLERANCE)[:1]:
            raise InputError(
                f"{field} from {self.states[row]!r} sums to {totals[row]:.7g}. Each row holds the"
                " chances for those who survive, so it must sum to 1."
            )
        return matrix

    def _named_moves(self, field: str, given: Mapping[str, Any]) -> sparse.coo_array:
        numbers = {name: number for number, name in enumerate(self.states)}
        sources, targets, chances = [], [], []
        for source, moves in given.items():
            if not isinstance(moves, Mapping):
                raise InputError(f"{field} from {source!r} must map next states to their chances.")
            for target, chance in moves.items():
                sources.append(numbers[source] if source in numbers else self._number(source))
                targets.append(numbers[target] if target in numbers else self._number(target))
                chances.append(fields.number(f"{field} from {source!r} to {target!r}", chance))
        return sparse.coo_array((chances, (sources, targets)), (len(numbers),) * 2)

    def _number(self, name: object) -> int:
        if str(name) not in self.states:
            raise unknown("state", name, self.states)
        return self.states.index(str(name))


def _state_name(name: object) -> str:
    return str(name) if isinstance(name, int | np.integer) else str(fields.text("states", name))


def _are_chances(values: Floats) -> Any:
    return (values >= 0) & (values <= 1)


def _is_by_step(transition: Any) -> bool:
    """Whether a transition is a list of matrices, as opposed to a list of rows."""
    if sparse.issparse(transition) or not fields.is_list(transition):
        return False
    first: Any = next(iter(transition), [[]])
    if sparse.issparse(first) or isinstance(first, Mapping):
        return True
    return fields.is_list(first) and fields.is_list(next(iter(first), None))
