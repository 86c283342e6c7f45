"""The steps that remain, as one linear program that serves many cohorts.

At one step, cohorts differ only in the limits of the rows. So the program is written once, and each
solve starts from the basis of the last.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...base.arrays import Flags, Floats, Ints
from ...models.over_time.problem import OverTimeAllocation
from ...solvers.parts import Highs, LinearProgram, Solution
from .constrained import ALLOWANCE, markdown, wishes_for
from .snapshot import Snapshot

SLACK = 1e-9  # of a row's largest term
_RAREST = 1e-6  # of a person: later states that expect fewer are left out
_MOST_COUNTED_SINGLY = 10_000  # people at one step; beyond that, states count them in larger lots


class _Total(NamedTuple):
    """Columns that add something up over each step, group and treatment."""

    columns: Ints
    units: Floats  # the amount that 1 in each column stands for
    per_person: Floats  # what one person adds, by treatment and state


class StepProgram:
    """Maximise the problem's objective over its rows, from one step on.

    The columns are the problem's own (totals, auxiliaries and violations of soft rows), then the
    people given each treatment in each cell and their sums over the steps, then the treated x and
    the untreated z in each state:

        total[cell, a] − Σ amount[a, s] · x[a, s] = what earlier steps put into that total
        Σ x[a, s] + z[s] − Σ transition[parent, s] · z[parent] = arrivals[s]

    Args:
        problem: A problem whose rows have no integers, and read no single states.
        scale: The people in one unit of its size.
        caution: The share by which the benefit of later steps is marked down.
        snapshot: The cohorts.
        allowance: The most that each cohort should spend today, if there is a limit.

    Attributes:
        lot: The people that 1 in a column stands for, in all the columns below.
        sums: The columns of the people over all steps, for each group and treatment.
        cells_today: Those of today's people.
        cells_later: Those of the later steps.
        states_today: The columns of today's people, by treatment and state.
        lower: The least that each row may be, for the cohort that was last selected.
        upper: The most that each may be.
    """

    def __init__(
        self,
        problem: OverTimeAllocation,
        scale: float,
        caution: float,
        snapshot: Snapshot,
        allowance: Floats | None,
    ) -> None:
        step, lattice = snapshot.step, problem.lattice
        wishes = wishes_for(problem, step, None if allowance is None else 0.0)
        rules = [*problem.rules, *markdown(problem, step, caution), *wishes]
        problem = problem.with_changes(constraints=rules)
        self._decision, self._own = problem.decision, LinearProgram(problem.program)
        self._scale, self._snapshot, self._allowance = scale, snapshot, allowance
        self._history = snapshot.history(lattice.treatments)
        self.lot = max(float(self._decision.scale.max()) * scale / _MOST_COUNTED_SINGLY, 1.0)

        arrivals = lattice.arrivals * scale * (lattice.step > step)
        arrivals[lattice.layer(step)] = snapshot.waiting.max(axis=0)
        self._states = np.flatnonzero((lattice.step == step) | (lattice.flow(arrivals) > _RAREST))
        width = snapshot.waiting.shape[1]
        self._later_arrivals = arrivals[self._states[width:]]

        self._cells = self._own.matrix.shape[1] + np.arange(self._decision.treated.size)
        self._cell_step = np.arange(1, lattice.horizon + 1).repeat(self._decision.most[0].size)
        self.cells_today = self._cells[self._cell_step == step]
        self.cells_later = self._cells[self._cell_step > step]
        self.sums = self._cells[-1] + 1 + np.arange(len(self.cells_today))
        x = self.sums[-1] + 1 + np.arange(lattice.treatments * len(self._states))
        self._x = x.reshape(lattice.treatments, -1)
        self.states_today = self._x[:, :width]
        self.lower = self.upper = np.zeros(0)

    def select(self, cohort: int) -> None:
        """Set the limits of the rows to those of one cohort."""
        own, (equality, settled) = self._own, self._kinds_of_row
        most = np.where(settled, np.inf, own.limits)
        if self._allowance is not None:
            row = own.entries[ALLOWANCE]
            most[row] += self._allowance[cohort] / self._scale / own.sizes[row]
        past = self._history[cohort]
        earlier = slice(past.shape[1])
        cell = self._decision.tally_index[:, earlier].ravel()
        so_far = [
            np.bincount(cell, (past * per_person[:, earlier]).ravel(), len(units)) / units
            for _, units, per_person in self._totals
        ]
        arrivals = np.concatenate([self._snapshot.waiting[cohort], self._later_arrivals])
        exact = np.concatenate([*so_far, np.zeros(len(self.sums)), arrivals / self.lot])
        self.lower = np.concatenate([np.where(equality & ~settled, most, -np.inf), exact])
        self.upper = np.concatenate([most, exact])
        self._highs.set_row_bounds(self.lower, self.upper)

    def solve(self, columns: Ints, least: Floats, most: Floats) -> Solution:
        """Solve for the selected cohort, with the people in these columns held between limits."""
        self._highs.set_bounds(least / self.lot, most / self.lot, columns)
        return self._highs.run()

    def holds(self, values: Floats) -> bool:
        """Whether these values of the columns keep every row, whatever the solver said."""
        rows, margin = self._matrix @ values, 10 * SLACK * (1 + self._sizes @ np.abs(values))
        return bool(((self.lower - margin <= rows) & (rows <= self.upper + margin)).all())

    @cached_property
    def rows_on_counts(self) -> tuple[Ints, sparse.csr_array, sparse.csc_array]:
        """The problem's rows that hold only people and money.

        Returns their numbers, their coefficients, and what one person in each of `cells_later`
        adds to each.
        """
        own, decision = self._own, self._decision
        costs = decision.costs.ravel()
        per_person = {decision.treated: np.ones(len(costs)), decision.spend: costs}
        effect = sparse.csr_array((own.matrix.shape[0], len(self._cells)))
        is_other = np.ones(own.matrix.shape[1])
        for block in (block for block in per_person if block in own.columns):
            in_units = per_person[block] / self._scale / own.units[block]
            effect = effect + own.matrix[:, own.columns[block]] @ sparse.diags_array(in_units)
            is_other[own.columns[block]] = 0
        rows = np.flatnonzero(abs(own.matrix) @ is_other == 0)
        later = sparse.csc_array(effect[rows][:, self.cells_later - self._cells[0]])
        return rows, self._matrix[rows], later

    @cached_property
    def _highs(self) -> Highs:
        own, count = self._own, self._matrix.shape[1]
        cost, lower, upper = np.zeros(count), np.zeros(count), np.full(count, np.inf)
        cost[: self._cells[0]] = own.objective.toarray()[0]
        for block, columns in own.columns.items():
            lower[columns], upper[columns] = own.bounds(block)
        return Highs(cost, lower, upper, self._matrix, maximize=True, offset=own.constant)

    @cached_property
    def _totals(self) -> list[_Total]:
        """The people in each cell, and then each total that the problem reads."""
        own, tallies = self._own, self._decision.tallies
        lots = np.full(len(self._cells), self.lot)
        return [_Total(self._cells, lots, tallies[self._decision.treated])] + [
            _Total(np.r_[own.columns[block]], own.units[block] * self._scale, per_person)
            for block, per_person in tallies.items()
            if block in own.columns
        ]

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        """The problem's rows, then the definitions of the totals and sums, then the flows."""
        states, x = self._states, self._x
        z = x.max() + 1 + np.arange(len(states))
        own, cell = self._own.matrix.tocoo(), self._decision.tally_index[:, states]
        entries: list[tuple[Any, Any, Any]] = [(own.data, own.row, own.col)]
        first = own.shape[0]
        for columns, units, per_person in self._totals:
            entries.append((1.0, first + np.arange(len(columns)), columns))
            entries.append((-per_person[:, states] * self.lot / units[cell], first + cell, x))
            first += len(columns)
        sums = first + np.arange(len(self.sums))
        entries += [(1.0, sums, self.sums), (-1.0, sums, self._cells.reshape(-1, len(sums)))]
        moves = self._decision.lattice.transition[states][:, states].tocoo()
        flows = sums[-1] + 1 + np.arange(len(states))
        entries += [(1.0, flows, x), (1.0, flows, z), (-moves.data, flows[moves.col], z[moves.row])]
        flattened = [map(np.ravel, np.broadcast_arrays(*entry)) for entry in entries]
        values, rows, columns = map(np.concatenate, zip(*flattened, strict=True))
        return sparse.csr_array((values, (rows, columns)), (flows[-1] + 1, z[-1] + 1))

    @cached_property
    def _sizes(self) -> sparse.csr_array:
        return abs(self._matrix)

    @cached_property
    def _kinds_of_row(self) -> tuple[Flags, Flags]:
        """Which of the problem's rows are equalities, and which only earlier steps bear on."""
        own = self._own
        equality = np.concatenate([np.full(len(row.excess), row.equality) for row in own.rows])
        is_open = np.ones(own.matrix.shape[1])
        for total in self._totals[1:]:
            is_open[total.columns] = self._cell_step >= self._snapshot.step
        return equality, abs(own.matrix) @ is_open == 0
