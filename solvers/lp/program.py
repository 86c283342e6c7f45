"""`LinearProgram`: named rows as scaled matrices, solved, and read back in the problem's units.

Solvers' tolerances are absolute. So each variable is measured in its typical size, and each row is
divided by its largest term.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ...base.arrays import Flags, Floats
from ...base.deadline import grace
from ...base.errors import Refusal
from ...models.language.affine import Affine, Block
from ...models.language.program import Program, Row
from ..interface import Answer, Outcome, Settings
from .arrays import Arrays

if TYPE_CHECKING:
    from .highs import Highs, Solution

_SMALLEST = 1e-12  # of a row's largest term; smaller ones are not worth writing
# HiGHS's perturbation swamps what rare states are worth, and undoing it can triple the pivots.
UNPERTURBED = {"dual_simplex_cost_perturbation_multiplier": 0.0}
# Devex needs no weights worked out for a given basis, and the matrix is scaled already.
_FROM_A_BASIS = {"simplex_dual_edge_weight_strategy": 1, "simplex_scale_strategy": 0}
_AFTER_A_NEW_COLUMN = {"solver": "simplex", "simplex_strategy": 4, "simplex_iteration_limit": 10**9}
_SAME_PRICE, _LEAST_PRICE = 1e-6, 1e-8  # relative; and scaled, just above the solver's tolerance


@dataclass(frozen=True, eq=False)
class Solved:
    """How a solve of a `LinearProgram` ended, in the problem's own units.

    Attributes:
        program: The program that was solved.
        scaled: The solver's own solution.
        integers_fixed: Whether a search chose integers, so that the prices hold only for those.
    """

    program: LinearProgram
    scaled: Solution
    integers_fixed: bool = False

    @property
    def outcome(self) -> Outcome:
        """Why the solver stopped."""
        return self.scaled.outcome

    @cached_property
    def values(self) -> dict[Block, Floats] | None:
        """Each block's value, or None if no feasible point was found."""
        return None if self.scaled.values is None else self.program.values(self.scaled.values)

    def prices(self, rows: Iterable[Row]) -> Mapping[str, Floats]:
        """The shadow prices of these rows, if there are any."""
        return {} if self.scaled.duals is None else self.program.prices(self.scaled.duals, rows)

    def reach_of_price(self, name: str, entry: int, way: int) -> tuple[float, Solved]:
        """How far a limit can rise (`way` 1) or fall (−1) at its price, and the solution there.

        A new column moves the limit, on terms a little better than that price. So it is used for
        as long as the price holds. The program must have been solved to the end in HiGHS.
        """
        program, duals = self.program, self.scaled.duals
        assert duals is not None and program._highs is not None
        row, highs = program.entries[name].start + entry, program._highs.copy()
        moving = np.zeros((len(duals), 1))
        moving[row] = -way
        bargain = max(_SAME_PRICE * abs(duals[row]), _LEAST_PRICE)
        highs.add_columns([bargain - way * duals[row]], matrix=moving)
        highs.set_options(_AFTER_A_NEW_COLUMN)
        found = highs.run()
        if found.outcome == "unbounded":
            return np.inf, Solved(program, found)
        if found.outcome != "finished" or found.values is None:
            raise Refusal(f"the range of {name!r} could not be found. {found.message}")
        return float(max(found.values[-1], 0.0) * program.sizes[row]), Solved(program, found)

    def answer(self, decision: Floats | None, own: Program[Any]) -> Answer:
        """This `decision`, with the prices and the variables of a problem's `own` program."""
        bound, values = self.scaled.bound, self.values
        return Answer(
            decision,
            self.prices(own.rows),
            {} if values is None else {block.name: values[block] for block in own.variables},
            # Without a search the prices give the bound, and the recheck works it out.
            bound=bound * self.program.unit if self.integers_fixed and bound is not None else None,
            outcome=self.outcome,
            integers_fixed=self.integers_fixed,
            message=self.scaled.message,
            nodes=self.scaled.nodes if self.integers_fixed else None,
        )


class LinearProgram:
    """Maximise `objective @ v + constant`, with `matrix @ v` at most `limits`, or equal to them.

    Its bounds and limits can be changed, and `solve_relaxation` then starts from the last basis.

    Args:
        program: The rows and the objective. A soft row gains columns for its violation, which
            the objective pays for.

    Attributes:
        rows: The program's rows, in the order of the matrix.
        entries: Each row's part of the matrix, by name.
        columns: Each block's columns.
        units: For each block, the amount that 1 in each of its columns stands for.
        sizes: What each row of the matrix was divided by.
        unit: What the objective was divided by.
        is_equality: Which rows of the matrix must hold exactly.
        lower: Each column's least value.
        upper: Each column's greatest value.
    """

    def __init__(self, program: Program[Any]) -> None:
        assert program.objective is not None
        goal, self.unit = program.objective, program.unit
        sizes = [program.magnitude(row) for row in program.rows]
        self.rows, self.units = list(program.rows), dict(program.scales)
        for at, (row, size) in enumerate(zip(program.rows, sizes, strict=True)):
            for sign, block in _violation_blocks(row, size):
                violation, self.units[block] = Affine.of(block), size
                self.rows[at] = replace(row, excess=self.rows[at].excess - sign * violation)
                goal = goal - (row.penalty or 0.0) * violation.sum()

        blocks, lengths = list(self.units), [len(size) for size in sizes]
        self.columns = dict(zip(blocks, _slices(block.size for block in blocks), strict=True))
        self.entries = dict(zip((row.name for row in self.rows), _slices(lengths), strict=True))
        self._column_units = np.concatenate(list(self.units.values()))
        self.lower, self.upper = np.hstack([self.bounds(block) for block in blocks])
        self.is_equality: Flags = np.repeat([row.equality for row in self.rows], lengths)
        self.sizes = np.concatenate(sizes)
        self.matrix = self._scaled([row.excess for row in self.rows], self.sizes)
        self.limits = self._limits_of(self.rows)
        self.objective = self._scaled([goal], np.array([self.unit]))
        self.constant = float(goal.constant[0]) / self.unit
        self._switches = [switch for switch in program.switches if switch.row in self.entries]
        self._highs: Highs | None = None  # once the relaxation has been solved
        self._sold = np.zeros(0, np.intp)  # the rows that `start_at_prices` gave a column

    # Between the columns and the problem's own terms

    def bounds(self, block: Block) -> Floats:
        """The lower and the upper limits that a block declares, in the units of its columns."""
        return np.outer([block.lower, block.upper], 1 / self.units[block])

    def values(self, solution: Floats) -> dict[Block, Floats]:
        """Each block's value, from that of each column."""
        return {
            block: np.clip(solution[columns] * self.units[block], block.lower, block.upper)
            for block, columns in self.columns.items()
        }

    def prices(self, duals: Floats, rows: Iterable[Row]) -> Mapping[str, Floats]:
        """These rows' prices, from the objective's slope in each of `limits`."""
        prices = duals * self.unit / self.sizes
        return {r.name: prices[self.entries[r.name]] for r in rows if r.name in self.entries}

    def duals(self, prices: Mapping[str, Floats]) -> Floats:
        """The inverse of `prices`, with 0 for any row that is left out."""
        duals = np.zeros(len(self.limits))
        for name in prices.keys() & self.entries.keys():
            duals[self.entries[name]] = prices[name]
        return duals * self.sizes / self.unit

    def coefficients(self, *expressions: Affine) -> sparse.csr_array:
        """The expressions' coefficients on the columns, end to end and in their own units."""
        rows, columns, numbers, height = [np.zeros(0, int)], [np.zeros(0, int)], [np.zeros(0)], 0
        for expression in expressions:
            for block, matrix in expression.terms.items():
                rows.append(height + np.arange(len(expression)).repeat(np.diff(matrix.indptr)))
                columns.append(self.columns[block].start + matrix.indices)
                numbers.append(matrix.data * self._column_units[columns[-1]])
            height += len(expression)
        places = np.concatenate(rows), np.concatenate(columns)
        return sparse.csr_array((np.concatenate(numbers), places), (height, len(self.lower)))

    # Changes

    def set_bounds(self, block: Block, lower: ArrayLike, upper: ArrayLike) -> None:
        """Hold a block between these values, in its own units."""
        columns, units = self.columns[block], self.units[block]
        least, most = np.divide(lower, units), np.divide(upper, units)
        changed = np.flatnonzero((self.lower[columns] != least) | (self.upper[columns] != most))
        self.lower[columns], self.upper[columns] = least, most
        if self._highs is not None:
            self._highs.set_bounds(least[changed], most[changed], columns.start + changed)

    def with_limits(self, rows: Iterable[Row]) -> LinearProgram:
        """A copy with the right sides of these rows, which have the names and terms of some here.

        It starts from this program's last basis.
        """
        given, twin = {row.name: row for row in rows}, copy(self)
        twin.lower, twin.upper = self.lower.copy(), self.upper.copy()
        twin.limits = self._limits_of(given.get(row.name, row) for row in self.rows)
        if self._highs is not None:
            changed = np.flatnonzero(twin.limits != self.limits)
            twin._highs = self._highs.copy()
            twin._highs.set_options({"solver": "simplex", **_FROM_A_BASIS})
            twin._highs.set_row_bounds(twin._row_lower[changed], twin.limits[changed], changed)
        return twin

    def start_at_prices(self, prices: Mapping[str, Floats], basic: Mapping[Block, Flags]) -> None:
        """Let the dual simplex method in HiGHS set out from these prices, and not from none.

        Each priced entry gets a column that sells its slack at that price. That column is basic but
        held at 0, so the method's work is to drive it out.

        Args:
            prices: By the name of the row. An inequality that is left out has no price.
            basic: The variables that solve the equalities that are left out at the least cost.
        """
        duals, has_slack = self.duals(prices), ~self.is_equality
        for name, price in prices.items():
            has_slack[self.entries[name]] = price == 0
        self._sold = np.flatnonzero(duals)
        sellers = sparse.eye_array(len(duals), format="csc")[:, self._sold]
        self._highs = self._arrays().in_highs(_FROM_A_BASIS | UNPERTURBED)
        self._highs.add_columns(duals[self._sold], 0.0, 0.0, sellers)
        is_basic = np.r_[_flags(self.columns, basic), np.ones(len(self._sold), bool)]
        self._highs.start_at_basis(is_basic, has_slack)

    def start_from_part(
        self,
        part: LinearProgram,
        new_columns: Mapping[Block, Flags],
        new_rows: Mapping[str, Flags],
        basic: Mapping[Block, Flags],
    ) -> None:
        """Let the dual simplex method in HiGHS set out from the optimum of a part of this program.

        Args:
            part: The solved program, which lacks only the new columns and rows.
            new_columns: Those columns, by block.
            new_rows: Those rows, by name. They must be equalities.
            basic: Among the new columns, those that solve the new rows.
        """
        assert part._highs is not None
        columns, rows = part._highs.basis()
        columns, sellers = np.split(columns, [len(part.lower)])
        rows[part._sold[sellers]] = True  # a row's slack is the same column as its seller
        is_basic, has_slack = _flags(self.columns, basic), np.zeros(len(self.limits), bool)
        is_basic[~_flags(self.columns, new_columns)] = columns
        has_slack[~_flags(self.entries, new_rows)] = rows
        self._highs = self._arrays().in_highs(_FROM_A_BASIS | UNPERTURBED)
        self._highs.start_at_basis(is_basic, has_slack)

    # Solving

    @property
    def has_integers(self) -> bool:
        """Whether any variable must be whole."""
        return any(block.integer for block in self.columns)

    @property
    def pivots(self) -> int:
        """How many the simplex method in HiGHS took in the latest relaxation."""
        return 0 if self._highs is None else self._highs.pivots

    def solve(self, settings: Settings, start: Mapping[Block, Floats] | None = None) -> Solved:
        """Search for the best integers, and then fix them and solve for prices and clean values.

        Args:
            settings: The backend and its options, the deadline, and where to report progress.
            start: Values of some blocks, which HiGHS completes into a first solution.
        """
        if not self.has_integers:
            return self.solve_relaxation(settings)
        found = self._search(settings, start or {})
        if (chosen := found.values) is None:
            return Solved(self, found, integers_fixed=True)
        if found.outcome == "failed":  # at a limit among the user's options
            found = replace(found, outcome="finished")
        # The search leaves integers of millions as fractions, and the nearest may not fit.
        for rounding in (np.rint, np.floor, np.ceil) if self._is_large.any() else (np.rint,):
            self._fix_integers(chosen, rounding)
            with grace():
                fixed = self.solve_relaxation(settings).scaled
            if fixed.outcome == "unbounded" and not settings.any_feasible:
                return Solved(self, fixed)
            if fixed.outcome == "finished":
                found = replace(found, values=fixed.values, duals=fixed.duals)
                break
        return Solved(self, found, integers_fixed=True)

    def solve_relaxation(self, settings: Settings) -> Solved:
        """Solve with the integers free to be fractions."""
        from .backends.dispatch import solve_elsewhere, solver_behind

        if solver_behind(settings.backend) != "highs":
            return Solved(self, solve_elsewhere(self._arrays(), settings))
        if self._highs is None:
            self._highs = self._arrays().in_highs(settings.options)
        else:
            self._highs.set_options(settings.options)
        return Solved(self, self._highs.run(settings.seconds_left))

    def _search(self, settings: Settings, start: Mapping[Block, Floats]) -> Solution:
        from .backends.dispatch import solve_elsewhere, solver_behind

        def report(_values: Floats, objective: float, bound: float | None) -> None:
            if not settings.any_feasible:
                settings.progress(objective * self.unit, bound and bound * self.unit)

        arrays = replace(self._without_room(), integer=self._is_integer & ~self._is_large)
        if settings.any_feasible:
            arrays = arrays.without_objective()
        if solver_behind(settings.backend) != "highs":
            found = solve_elsewhere(arrays, settings)
        else:
            highs = arrays.in_highs(settings.options)
            if start and arrays.integer.any():
                values = [value / self.units[block] for block, value in start.items()]
                highs.start_from(np.concatenate(values), np.r_[*map(self.columns.get, start)])
            found = highs.run(settings.seconds_left, report)
        return replace(found, duals=None, bound=None if settings.any_feasible else found.bound)

    def _without_room(self) -> Arrays:
        """The arrays with each big-M at its least. The room beyond that serves only the prices."""
        arrays = self._arrays()
        if not self._switches:
            return arrays
        rooms = {switch.row: switch.room for switch in self._switches}
        parts = [rooms.get(row.name) or Affine.of(np.zeros(len(row.excess))) for row in self.rows]
        limits = arrays.row_upper - np.concatenate([part.constant for part in parts]) / self.sizes
        matrix = arrays.matrix + self._scaled(parts, self.sizes)
        return replace(arrays, matrix=matrix, row_upper=limits)

    def _fix_integers(self, solution: Floats, rounding: Callable[[Floats], Floats]) -> None:
        for block, value in self.values(solution).items():
            if block.integer:
                is_large = self._is_large[self.columns[block]]
                whole = np.where(is_large, rounding(value), np.rint(value))
                self.set_bounds(block, whole, whole)

    def _arrays(self) -> Arrays:
        return Arrays(
            cost=self.objective.toarray()[0],
            offset=self.constant,
            lower=self.lower,
            upper=self.upper,
            integer=np.zeros(len(self.lower), bool),
            matrix=self.matrix,
            row_lower=self._row_lower,
            row_upper=self.limits,
        )

    @cached_property
    def _is_integer(self) -> Flags:
        return np.repeat([b.integer for b in self.columns], [b.size for b in self.columns])

    @cached_property
    def _is_large(self) -> Flags:
        """The integers that are measured in more than 1, and so cannot be branched on."""
        return self._is_integer & (self._column_units > 1)

    @property
    def _row_lower(self) -> Floats:
        return np.where(self.is_equality, self.limits, -np.inf)

    def _limits_of(self, rows: Iterable[Row]) -> Floats:
        return np.asarray(-np.concatenate([row.excess.constant for row in rows]) / self.sizes)

    def _scaled(self, expressions: list[Affine], divisor: Floats) -> sparse.csr_array:
        matrix = self.coefficients(*expressions)
        matrix.data /= divisor.repeat(np.diff(matrix.indptr))
        matrix.data[np.abs(matrix.data) <= _SMALLEST] = 0
        matrix.eliminate_zeros()
        return matrix


def _violation_blocks(row: Row, size: Floats) -> list[tuple[int, Block]]:
    """A sign and variables for each direction in which a soft row can be broken."""
    if row.penalty is None:
        return []
    ways = [(1, "over"), (-1, "under")] if row.equality else [(1, "over")]
    return [(sign, Block(f"{row.name} {way}", len(size), 0)) for sign, way in ways]


def _flags(places: Mapping[Any, slice], given: Mapping[Any, Flags]) -> Flags:
    """The flags of these places end to end, which are False where none are given."""
    parts = (given.get(key, np.zeros(at.stop - at.start, bool)) for key, at in places.items())
    return np.concatenate(list(parts))


def _slices(lengths: Iterable[int]) -> list[slice]:
    ends = np.cumsum(list(lengths)).tolist()
    return list(map(slice, [0, *ends], ends))
