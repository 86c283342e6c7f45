"""A small mixed-integer program in dense rows, solved by SciPy.

An expression is a plain array with a row for each entry and a column for each variable, so NumPy
does all the algebra. Column 0 is the constant 1.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csc_array

from ....models.arrays import Floats, Ints
from ..case import FEASIBILITY, Score, Undecided

_MOST_AUXILIARIES = 250
_OBJECTIVE_SIZE = 1e3  # the largest coefficient, once scaled: HiGHS's tolerances are absolute
_OPTIONS = {
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "mip_feasibility_tolerance": 1e-9,
    "mip_rel_gap": 1e-9,
    "time_limit": 60,
}


@dataclass(frozen=True)
class _Limit:
    """`excess <= 0`, or else `penalty` for each unit of excess."""

    name: str
    excess: Floats
    penalty: float | None


class LinearProgram:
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
        from scipy.optimize import LinearConstraint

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
        rows = [LinearConstraint(matrix, ub=(room - excess @ known) / units)]
        if structural:
            rows.append(self._structural_rows(free, len(soft)))

        penalties = np.array([limits[row].penalty for row in soft]) * units[soft]
        gains = np.r_[objective[free], np.zeros(switches), -penalties]
        solution = _best_point(
            gains,
            rows,
            lower=np.r_[self.lower[free], np.zeros(switches + len(soft))],
            upper=np.r_[self.upper[free], np.ones(switches), np.full(len(soft), np.inf)],
            integer=np.r_[self.integer[free], np.ones(switches), np.zeros(len(soft))] > 0,
        )
        return None if solution is None else float(objective @ known + gains @ solution)

    def _structural_rows(self, free: Ints, slacks: int) -> Any:
        """They hold only free variables and switches."""
        from scipy.optimize import LinearConstraint

        terms, lower, upper = zip(*self._structure, strict=True)
        entries = [(v, row, column) for row, t in enumerate(terms) for column, v in t.items()]
        values, *places = zip(*entries, strict=True)
        width = self.width + self._switches + slacks
        matrix = csc_array((values, places), shape=(len(terms), width), dtype=float)
        return LinearConstraint(matrix[:, np.r_[free, self.width : width]], lower, upper)


def _size(excess: Floats, values: Floats) -> float:
    """The sum of a limit's terms, with a floor so that `x <= 0` has some tolerance."""
    return float(np.abs(excess) @ np.abs(values) + 1e-3 * np.abs(excess).max())


def _best_point(
    gains: Floats, rows: list[Any], lower: Floats, upper: Floats, integer: Any
) -> Floats | None:
    """Solve, then solve again with the integers fixed, so that none is only nearly whole."""
    from scipy.optimize import Bounds, milp

    costs = -gains * (_OBJECTIVE_SIZE / (np.abs(gains).max() or 1.0))
    with warnings.catch_warnings(action="ignore"):  # SciPy says that it passes the options on
        found = milp(
            costs,
            constraints=rows,
            bounds=Bounds(lower, upper),
            integrality=integer,
            options=dict(_OPTIONS),
        )
    if found.status == 2:
        return None
    if not found.success:
        raise Undecided(found.message)
    if not integer.any():
        return np.asarray(found.x)
    whole = np.round(found.x)
    lower, upper = np.where(integer, whole, lower), np.where(integer, whole, upper)
    polished = _best_point(gains, rows, lower, upper, np.zeros_like(integer))
    if polished is None:
        raise Undecided("its solution does not hold once the integers are rounded.")
    return polished
