"""A small mixed-integer program in dense rows, handed straight to HiGHS.

An expression is a plain array with a row for each entry and a column for each variable, so NumPy
does all the algebra. Column 0 is the constant 1.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csc_array, vstack

from ....base.arrays import Flags, Floats, Ints
from ..case import FEASIBILITY, Score, Undecided

_MOST_AUXILIARIES = 320
_OBJECTIVE_SIZE = 1e3  # the largest coefficient, once scaled: HiGHS's tolerances are absolute
_OPTIONS = {
    "output_flag": False,
    "presolve": "off",  # the solvers under test use it, so its faults could be shared
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "mip_feasibility_tolerance": 1e-9,
    "small_matrix_value": 1e-12,  # a long history is rare
    "mip_rel_gap": 2e-7,
    "mip_max_nodes": 20_000,  # a time limit would make the outcome depend on the machine
}


@dataclass(frozen=True)
class _Limit:
    """`excess <= 0`, or else `penalty` for each unit of excess."""

    name: str
    excess: Floats
    penalty: float | None


class DenseProgram:
    """Maximise an expression over the decision and any auxiliary variables.

    Args:
        decisions: The number of variables, each from 0 to 1, that state a decision. They are the
            columns from 1.
    """

    def __init__(self, decisions: int) -> None:
        self.first_auxiliary = self.used = 1 + decisions
        self.width = self.first_auxiliary + _MOST_AUXILIARIES
        self.lower, self.upper = np.zeros(self.width), np.ones(self.width)
        self.lower[0] = 1
        self.integer = np.zeros(self.width, dtype=bool)
        self.limits: list[_Limit] = []
        self._switches = 0
        self._structure: list[tuple[Mapping[int, float], float, float]] = []

    def constant(self, values: ArrayLike) -> Floats:
        """Plain numbers as an expression."""
        rows = np.zeros((np.size(values), self.width))
        rows[:, 0] = values
        return rows

    def variables(
        self, count: int, lower: float = 0, upper: float = np.inf, integer: bool = False
    ) -> Floats:
        """New auxiliary variables. Multiply them by their unit, so that they stay near 1."""
        columns = slice(self.used, self.used + count)
        self.lower[columns], self.upper[columns], self.integer[columns] = lower, upper, integer
        self.used += count
        return np.eye(count, self.width, columns.start)

    def switches(self, count: int) -> range:
        """The columns of new binaries that only structural rows use."""
        self._switches += count
        return range(self.width + self._switches - count, self.width + self._switches)

    def at_most(self, name: str, left: Floats, right: Floats, penalty: float | None = None) -> None:
        """Require `left <= right`, or charge the penalty for each unit of excess."""
        self.limits += [_Limit(name, excess, penalty) for excess in left - right]

    def structural(self, terms: Mapping[int, float], lower: float, upper: float) -> None:
        """Add a row, by column, that `score` leaves to its caller: a flow or an order."""
        self._structure.append((terms, lower, upper))

    def forget_the_past(self) -> None:
        """Drop the limits that no free variable can change."""
        free = self.lower < self.upper
        self.limits = [limit for limit in self.limits if limit.excess[free].any()]

    def maximise(self, objective: Floats) -> float | None:
        """The greatest objective less penalties, or None if the limits cannot hold."""
        fixed = np.where(self.lower == self.upper, self.lower, np.nan)
        return self._solve(objective, self.limits, fixed, structural=True)

    def score(self, objective: Floats, decision: Floats) -> Score:
        """A decision's objective less penalties, with the best auxiliaries for it."""
        values = np.r_[1, decision, np.full(_MOST_AUXILIARIES, np.nan)]
        known = np.nan_to_num(values)
        broken, penalty, with_auxiliaries = [], 0.0, []
        for limit in self.limits:
            if limit.excess[self.first_auxiliary :].any():
                with_auxiliaries.append(limit)
            elif limit.penalty is not None:
                penalty += limit.penalty * max(limit.excess @ known, 0)
            elif limit.excess @ known > FEASIBILITY * _size(limit.excess, known):
                broken.append(limit.name)
        for tolerance in (0.0, FEASIBILITY):
            best = self._solve(objective, with_auxiliaries, values, tolerance)
            if best is not None:
                return Score(best - penalty, tuple(dict.fromkeys(broken)))
        hard = dict.fromkeys(limit.name for limit in with_auxiliaries if limit.penalty is None)
        return Score(np.nan, (*dict.fromkeys(broken), " or ".join(hard)))

    def _solve(
        self,
        objective: Floats,
        limits: list[_Limit],
        fixed: Floats,
        tolerance: float = 0.0,
        structural: bool = False,
    ) -> float | None:
        """Solve for the variables that are NaN in `fixed`, the switches, and any slacks."""
        known = np.nan_to_num(fixed)
        free = np.flatnonzero(np.isnan(fixed[: self.used]))
        if not len(free):
            return float(objective @ known)
        switches = self._switches if structural else 0
        soft = [row for row, limit in enumerate(limits) if limit.penalty is not None]

        excess = np.array([limit.excess for limit in limits]).reshape(-1, self.width)
        units = np.abs(excess[:, free]).max(axis=1)
        units = np.where(units > 0, units, np.abs(excess) @ np.abs(known))
        units[units == 0] = 1
        room = np.array([tolerance * _size(row, known) for row in excess])
        room[soft] = 0
        slacks = -np.eye(len(limits))[:, soft]
        matrix = np.c_[excess[:, free] / units[:, None], np.zeros((len(limits), switches)), slacks]
        rows, row_upper = csc_array(matrix), (room - excess @ known) / units
        row_lower = np.full(len(limits), -np.inf)
        if structural:
            more, lower, upper = self._structural_rows(free, len(soft))
            rows = vstack([rows, more], format="csc")
            row_lower, row_upper = np.r_[row_lower, lower], np.r_[row_upper, upper]

        penalties = np.array([limits[row].penalty for row in soft]) * units[soft]
        matrices = _Matrices(
            gains=np.r_[objective[free], np.zeros(switches), -penalties],
            lower=np.r_[self.lower[free], np.zeros(switches + len(soft))],
            upper=np.r_[self.upper[free], np.ones(switches), np.full(len(soft), np.inf)],
            integer=np.r_[self.integer[free], np.ones(switches), np.zeros(len(soft))] > 0,
            rows=rows,
            row_lower=row_lower,
            row_upper=row_upper,
        )
        point = matrices.best_point()
        if point is None:
            return None
        if structural:
            values = known.copy()
            values[free] = point[: len(free)].clip(self.lower[free], self.upper[free])
            _require_kept([limit for limit in limits if limit.penalty is None], values)
        return float(objective @ known + matrices.gains @ point)

    def _structural_rows(self, free: Ints, slacks: int) -> tuple[csc_array, Floats, Floats]:
        """Their matrix, and their two sides. They hold only free variables and switches."""
        terms, lower, upper = zip(*self._structure, strict=True)
        values = [value for row in terms for value in row.values()]
        rows = [number for number, row in enumerate(terms) for _ in row]
        columns = [column for row in terms for column in row]
        width = self.width + self._switches + slacks
        matrix = csc_array((values, (rows, columns)), shape=(len(terms), width), dtype=float)
        return matrix[:, np.r_[free, self.width : width]], np.array(lower), np.array(upper)


def _require_kept(limits: list[_Limit], values: Floats) -> None:
    """HiGHS's tolerance is a whole person among a billion, so its optimum is checked too."""
    for limit in limits:
        terms = np.abs(limit.excess) @ np.abs(values)
        if limit.excess @ values > FEASIBILITY * terms + 1e-12 * np.abs(limit.excess).max():
            raise Undecided(f"its own optimum breaks {limit.name}, within HiGHS's tolerance.")


def _size(excess: Floats, values: Floats) -> float:
    """The sum of a limit's terms, with a floor so that `x <= 0` has some tolerance."""
    return float(np.abs(excess) @ np.abs(values) + 1e-3 * np.abs(excess).max())


@dataclass(frozen=True)
class _Matrices:
    """Maximise `gains @ x`, with `row_lower <= rows @ x <= row_upper`."""

    gains: Floats
    lower: Floats
    upper: Floats
    integer: Flags
    rows: csc_array
    row_lower: Floats
    row_upper: Floats

    def best_point(self) -> Floats | None:
        """Solve, then solve again with the integers fixed, so that none is only nearly whole."""
        point = self._run()
        if point is None or not self.integer.any():
            return point
        polished = replace(
            self,
            lower=np.where(self.integer, np.round(point), self.lower),
            upper=np.where(self.integer, np.round(point), self.upper),
            integer=np.zeros_like(self.integer),
        )._run()
        if polished is None:
            raise Undecided("its solution does not hold once the integers are rounded.")
        return polished

    def _run(self) -> Floats | None:
        # SciPy's `milp` would be shorter, but its copy of HiGHS writes to the standard output.
        import highspy

        model = highspy.HighsLp()
        model.num_row_, model.num_col_ = self.rows.shape
        model.col_cost_ = -self.gains * (_OBJECTIVE_SIZE / (np.abs(self.gains).max() or 1.0))
        model.col_lower_, model.col_upper_ = self.lower, self.upper
        model.row_lower_, model.row_upper_ = self.row_lower, self.row_upper
        model.integrality_ = [highspy.HighsVarType(int(flag)) for flag in self.integer]
        matrix = model.a_matrix_
        matrix.start_, matrix.index_ = self.rows.indptr, self.rows.indices
        matrix.value_ = self.rows.data

        highs = highspy.Highs()
        for name, value in _OPTIONS.items():
            highs.setOptionValue(name, value)
        highs.passModel(model)
        highs.run()
        status = highs.getModelStatus()
        if status == highspy.HighsModelStatus.kInfeasible:
            return None
        if status != highspy.HighsModelStatus.kOptimal:
            raise Undecided(f"HiGHS ended with: {highs.modelStatusToString(status)}.")
        return np.array(highs.getSolution().col_value)
