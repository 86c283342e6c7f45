"""Moving from one date straight to a later one, past steps at which nobody is treated."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from ....base.arrays import Floats, Ints
from ....models.over_time.lattice import Lattice

Dates = tuple[int, ...]  # steps, in rising order
Matrix = Any  # a dense array if it is small, and otherwise a sparse one

_MOST_DENSE_ENTRIES = 4_000
_CACHED_JUMPS = 2_000


class Jumps:
    """The lattice's transitions between any two steps.

    Each step gains one last state, the *calendar*. It always leads to the next step's calendar,
    and it also leads to the people who enter then, with their number in place of a chance. So its
    value is the total of all that is still to enter, and it can carry costs that fall on no person.

    Attributes:
        origin: The step before the first that is open. Its only state is the calendar.
    """

    def __init__(self, lattice: Lattice) -> None:
        self.lattice, self.origin = lattice, lattice.first_step - 1
        self._moves = {step - 1: self._move_into(step) for step in lattice.open_steps}
        self._cached = lru_cache(_CACHED_JUMPS)(self._multiply_out)

    def width(self, step: int) -> int:
        """The number of states at a step, with the calendar."""
        states = self.lattice.starts
        return 1 if step == self.origin else int(states[step] - states[step - 1]) + 1

    def matrix(self, step: int, later: int) -> Matrix:
        """The chance of reaching each state of a later step from each state of this one."""
        return self._moves[step] if later == step + 1 else self._cached(step, later)

    def expected(self, step: int, later: int, values: Floats) -> Floats:
        """The expectation at a step of a later step's values. Their first axis is the state."""
        matrix = self.matrix(step, later)
        product: Floats = matrix @ values.reshape(len(values), -1)
        return product.reshape(matrix.shape[0], *values.shape[1:])

    def lattice_of(self, dates: Dates) -> tuple[Lattice, Ints]:
        """A lattice whose steps are just these dates, and its states' numbers in the whole one."""
        whole = self.lattice
        states = np.flatnonzero(np.isin(whole.step, dates))
        step = np.searchsorted(dates, whole.step[states]) + 1
        starts = np.searchsorted(step, np.arange(len(dates)) + 1)
        arrivals, entries = np.zeros(len(states)), []
        for at, (earlier, date) in enumerate(zip((self.origin, *dates), dates, strict=False)):
            source, target, chance = _entries(self.matrix(earlier, date))
            enters, is_person = source == self.width(earlier) - 1, target < self.width(date) - 1
            arrivals[starts[at] + target[enters & is_person]] = chance[enters & is_person]
            moves = starts[at - 1] + source, starts[at] + target, chance
            entries.append([part[~enters] for part in moves])
        source, target, chance = map(np.concatenate, zip(*entries, strict=True))
        by_state = ("part", "rank", "risk", "efficacies", "gains", "costs")
        shortened = replace(
            whole,
            **{name: getattr(whole, name).take(states, axis=-1) for name in by_state},
            labels={name: label[states] for name, label in whole.labels.items()},
            horizon=len(dates),
            first_step=1,
            step=step,
            arrivals=arrivals,
            transition=sparse.csr_array((chance, (source, target)), (len(states),) * 2),
        )
        return shortened, states

    def _move_into(self, step: int) -> Matrix:
        lattice, edges = self.lattice, self.lattice.edges
        shape = self.width(step - 1), self.width(step)
        entering = np.append(lattice.arrivals[lattice.layer(step)], 1.0)
        target = np.flatnonzero(entering)
        source, chance = np.full(len(target), shape[0] - 1), entering[target]
        if step - 1 > self.origin:
            moves = slice(edges.edge_starts[step - 2], edges.edge_starts[step - 1])
            source = np.append(edges.source[moves], source)
            target = np.append(edges.target[moves] - lattice.starts[step - 1], target)
            chance = np.append(edges.chance[moves], chance)
        if shape[0] * shape[1] > _MOST_DENSE_ENTRIES:
            return sparse.csr_array((chance, (source, target)), shape)
        return np.bincount(source * shape[1] + target, chance, shape[0] * shape[1]).reshape(shape)

    def _multiply_out(self, step: int, later: int) -> Matrix:
        product = self._moves[step]
        for between in range(step + 1, later):
            product = product @ self._moves[between]
        return product


def _entries(matrix: Matrix) -> tuple[Ints, Ints, Floats]:
    """The row, the column and the value of each entry that is not 0."""
    if not isinstance(matrix, np.ndarray):
        listed = matrix.tocoo()
        return listed.row, listed.col, listed.data
    row, column = matrix.nonzero()
    return row, column, matrix[row, column]
