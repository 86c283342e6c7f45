"""Checks for the numbers that a chain or a treatment gives by state, once or for each step."""

from collections.abc import Callable, Hashable, Mapping, Sequence, Sized
from typing import Any, cast

import numpy as np
from scipy import sparse

from ...base import fields
from ...base.arrays import Floats, FrozenMapping, frozen, frozen_matrix
from ...base.errors import InputError, unknown
from ...base.labels import aligned, is_pandas

SUM_TOLERANCE = 1e-6  # chances that sum to within this of 1 are rescaled; others are refused
MOST_REWARD = 1e12

Names = tuple[str, ...]
Matrix = Floats | sparse.csr_array
Transition = Matrix | tuple[Matrix, ...]  # one, or one for each step

_NUMBER_TYPES = {float, int, np.float64, np.float32, np.int64, np.int32}


def numbers_by_state(
    field: str, given: Any, states: Names, least: float = 0, most: float = 1, partial: bool = False
) -> Floats:
    """A number for each state, or a row of them for each step. One number stands for them all.

    If `partial`, a table by name may leave out the states whose number is 0.
    """
    if is_pandas(given) and given.ndim == 2:
        given = aligned(field, given, range(1, len(given) + 1), states)
    array = _plain_array(given)
    is_sound = array is not None and array.ndim <= 2 and array.shape[-1] == len(states)
    if is_sound and array is not None and least <= array.min() and array.max() <= most:
        return frozen(array)

    def row(where: str, entries: Any) -> Floats:
        if isinstance(entries, Mapping) and not partial and len(entries) < len(states):
            raise InputError(f"{where} must give a chance for every state.")
        return _row(where, entries, states, least, most)

    if isinstance(given, Mapping) or is_pandas(given):
        return frozen(row(field, given))
    if not fields.is_list(given):
        return frozen(np.full(len(states), fields.number(field, given, least=least, most=most)))
    rows = fields.in_order(field, given)
    if rows and (fields.is_list(rows[0]) or isinstance(rows[0], Mapping)):
        return frozen(np.array([row(f"{field} at step {t}", own) for t, own in enumerate(rows, 1)]))
    return frozen(row(field, rows))


def checked_transition(field: str, given: Any, states: Names) -> Transition:
    """One matrix or one for each step. Each is sparse if it was given so, and else an array."""
    array = _plain_array(given)
    if array is not None and array.ndim <= 3 and array.shape[-2:] == (len(states),) * 2:
        is_sound = array.min() >= 0 and np.abs(array.sum(axis=-1) - 1).max() <= SUM_TOLERANCE
        if is_sound:
            return frozen(array) if array.ndim == 2 else tuple(frozen(array))
    if _is_by_step(given):
        return tuple(_matrix(f"{field} at step {t}", m, states) for t, m in enumerate(given, 1))
    return _matrix(field, given, states)


def require_steps(what: str, given: Sized, steps: int, is_by_step: bool) -> None:
    """Refuse a checked field that is given step by step, for fewer than so many."""
    if is_by_step and len(given) < steps:
        raise InputError(
            f"{what} is given for {len(given)} steps, and this horizon needs {steps}. Give one for"
            " each step, or just one for all."
        )


def snapshot(field: str, given: Any) -> Any:
    """A read-only copy of numbers by state, to check later, when the states' names are known."""
    if (array := _plain_array(given)) is not None:
        return frozen(array)
    if sparse.issparse(given):
        return frozen_matrix(sparse.csr_array(cast(Any, given), dtype=float, copy=True))
    if is_pandas(given):
        if not given.index.is_unique:
            raise InputError(f"{field} is matched by label, but it repeats one.")
        return snapshot(field, dict(given.items() if given.ndim == 1 else given.iterrows()))
    if isinstance(given, Mapping):
        return FrozenMapping((str(name), snapshot(field, item)) for name, item in given.items())
    if not fields.is_list(given):
        return given.item() if isinstance(given, np.generic) else given
    items = tuple(snapshot(field, item) for item in fields.in_order(field, given))
    shapes = {item.shape if isinstance(item, np.ndarray) else None for item in items}
    return frozen(np.array(items)) if len(shapes) == 1 and None not in shapes else items


def by_name_or_place(given: Any, names: set[str]) -> Any:
    """A table with the keys 0, 1, 2… as a list, unless those are the states' `names`.

    So a snapshot of pandas' default index is read as `aligned` reads the index itself.
    """
    if not isinstance(given, Mapping) or any(str(key) != str(at) for at, key in enumerate(given)):
        return given
    keys = set(map(str, given))
    return given if names and (keys <= names or names <= keys) else list(given.values())


def identity(value: Any) -> Hashable:
    """What two checked fields or snapshots must share to be equal."""
    if isinstance(value, Mapping):
        return frozenset((name, identity(item)) for name, item in value.items())
    if isinstance(value, np.ndarray) and value.ndim == 3:
        value = tuple(value)
    if isinstance(value, tuple):
        return tuple(map(identity, value))
    if sparse.issparse(value) or isinstance(value, np.ndarray):
        array: Any = value
        places = array.nonzero()
        entries = array[places] if isinstance(value, np.ndarray) else array.data[array.data != 0]
        return array.shape, np.ravel_multi_index(places, array.shape).tobytes(), entries.tobytes()
    return cast(Hashable, value)


def _plain_array(given: Any) -> Floats | None:
    """A copy of an array or of nested lists that hold only numbers, and otherwise None."""
    if isinstance(given, np.ndarray):
        is_numeric = given.dtype.kind in "fiu" and given.size and given.ndim
        return np.array(given, dtype=float) if is_numeric else None
    try:
        return np.array(given, dtype=float) if _holds_only_numbers(given) else None
    except (ValueError, OverflowError):  # its rows differ in length, or a number is vast
        return None


def _holds_only_numbers(given: Any) -> bool:
    if type(given) not in (list, tuple) or not given:
        return False
    return set(map(type, given)) <= _NUMBER_TYPES or all(map(_holds_only_numbers, given))


def _row(where: str, given: Any, states: Names, least: float = 0, most: float = 1) -> Floats:
    """One number for each state. Those that a table by name leaves out get 0."""
    if isinstance(given := by_name_or_place(given, set(states)), Mapping):
        place_of, entries = _place_finder(states), [0.0] * len(states)
        for name, number in given.items():
            entries[place_of(name)] = number
        given = entries
    row = fields.in_order(where, aligned(where, given, states))
    if len(row) != len(states):
        raise InputError(f"{where} has {len(row)} entries. Give {len(states)}: one for each state.")
    array = _plain_array(row)
    if array is not None and array.ndim == 1 and least <= array.min() and array.max() <= most:
        return array
    named = zip(states, row, strict=True)
    return np.array(
        [fields.number(f"{where}, {n!r},", p, least=least, most=most) for n, p in named]
    )


def _matrix(field: str, given: Any, states: Names) -> Matrix:
    size = len(states)
    if isinstance(given := by_name_or_place(given, set(states)), Mapping):
        given = _named_moves(field, given, states)
    matrix: Any
    if sparse.issparse(given):
        matrix = frozen_matrix(sparse.csr_array(cast(Any, given), dtype=float, copy=True))
        if matrix.shape != (size, size):
            raise InputError(f"{field} has the shape {matrix.shape}. Give ({size}, {size}).")
        for entry in np.flatnonzero(~((matrix.data >= 0) & (matrix.data <= 1)))[:1]:
            row = matrix.indptr.searchsorted(entry, "right") - 1
            _row(f"{field} from {states[row]!r}", matrix[[row]].toarray()[0], states)
    else:
        rows = fields.in_order(field, aligned(field, given, states, states))
        if len(rows) != size:
            raise InputError(f"{field} has {len(rows)} rows. Give {size}: one for each state.")
        named = zip(states, rows, strict=True)
        matrix = frozen(np.array([_row(f"{field} from {n!r}", row, states) for n, row in named]))
    totals = matrix.sum(axis=1)
    for row in np.flatnonzero(np.abs(totals - 1) > SUM_TOLERANCE)[:1]:
        raise InputError(
            f"{field} from {states[row]!r} sums to {totals[row]:.7g}. Each row holds the"
            " chances for those who survive, so it must sum to 1."
        )
    return cast(Matrix, matrix)


def _named_moves(field: str, given: Mapping[str, Any], states: Names) -> sparse.coo_array:
    place_of, names = _place_finder(states), set(states)
    sources, targets, chances = [], [], []
    for source, moves in given.items():
        if not isinstance(moves := by_name_or_place(moves, names), Mapping):
            row = _row(f"{field} from {source!r}", moves, states)
            moves = dict(zip(states, row.tolist(), strict=True))
        for target, chance in moves.items():
            sources.append(place_of(source))
            targets.append(place_of(target))
            chances.append(fields.number(f"{field} from {source!r} to {target!r}", chance))
    return sparse.coo_array((chances, (sources, targets)), (len(states),) * 2)


def _place_finder(states: Sequence[str]) -> Callable[[object], int]:
    places = {name: place for place, name in enumerate(states)}

    def place_of(name: object) -> int:
        if str(name) not in places:
            raise unknown("state", name, states)
        return places[str(name)]

    return place_of


def _is_by_step(transition: Any) -> bool:
    """Whether a transition is a list of matrices, as opposed to a list of rows."""
    if sparse.issparse(transition) or is_pandas(transition) or not fields.is_list(transition):
        return False
    first: Any = next(iter(transition), [[]])
    if sparse.issparse(first) or getattr(first, "ndim", 1) == 2:
        return True
    entry = next(iter(first.values()), None) if isinstance(first, Mapping) else None
    if fields.is_list(first):
        entry = next(iter(first), None)
    return fields.is_list(entry) or isinstance(entry, Mapping)
