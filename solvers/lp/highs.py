"""The one way into HiGHS: a linear or mixed-integer program that can be changed and solved again.

Importing this module imports highspy.
"""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any, Self

import highspy
import numpy as np
from numpy.typing import ArrayLike

from ...base.arrays import Flags, Floats
from ...base.deadline import GRACE, seconds_left
from ...base.errors import InputError, Refusal, unknown
from ..interface import Outcome
from .stopping import run_until

# HiGHS's own defaults would call a gap of 1e-4 optimal.
DEFAULTS = {
    "mip_rel_gap": 1e-7,
    "mip_abs_gap": 1e-10,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "mip_feasibility_tolerance": 1e-9,
}
# HiGHS drops coefficients under 1e-9 as it loads them, so a rare state could be treated for
# nothing. A linear program keeps them. Branching is safer without them.
_LINEAR_DEFAULTS = {"small_matrix_value": 1e-12}
# At the tolerances above, a search calls about one feasible ranked chain in 500 infeasible. These
# settings take another path, and are looser, so they cannot lose a point that those would accept.
SECOND_OPINION = {"presolve": "off", "mip_feasibility_tolerance": 1e-7}
_INFINITY = 1e20  # the least that any solver writes for it
# For small programs that are solved often, where HiGHS's heuristics take longer than its branching.
WITHOUT_HEURISTICS = {
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_allow_restart": False,
}
_FEW_COEFFICIENTS = 30_000  # a linear program this small ends before anyone could interrupt it

_OUTCOMES: dict[str, Outcome] = {
    "kOptimal": "finished",
    "kInfeasible": "infeasible",
    "kUnbounded": "unbounded",
    "kTimeLimit": "time_limit",
    "kInterrupt": "time_limit",
}
_Event: Any = highspy.cb.HighsCallbackType
_OK, _ERROR = highspy.HighsStatus.kOk, highspy.HighsStatus.kError

OnSolution = Callable[[Floats, float, float | None], object]


@dataclass(frozen=True, eq=False)
class Solution:
    """How one run of a solver ended, in the units of the program that it was given.

    Attributes:
        outcome: Why the solver stopped.
        values: The best feasible point, by column, or None if there is none.
        duals: By row, the slope of the optimum in the row's limit, whether the program is
            maximised or minimised. None unless a linear program was solved to the end.
        objective: The objective at `values`.
        bound: What the solver proved that no feasible point beats, or None.
        nodes: The branch-and-bound nodes that it visited.
        message: The cause, if the outcome is "failed".
    """

    outcome: Outcome
    values: Floats | None = None
    duals: Floats | None = None
    objective: float | None = None
    bound: float | None = None
    nodes: int = 0
    message: str = ""


def finite_bound(number: float) -> float | None:
    """A solver's bound, or None where it gives its own number for infinity."""
    return number if abs(number) < _INFINITY else None


class Highs:
    """Optimise `cost @ x + offset`, with `lower <= x <= upper` and limits on `matrix @ x`.

    A linear program restarts from its last basis after any change. Separate instances may run in
    separate threads. One number stands for all entries wherever a vector of limits is asked for.

    Args:
        cost: The objective's coefficient on each column.
        lower: Each column's least value. Default: 0.
        upper: Each column's greatest value. Default: none.
        matrix: The rows, dense or sparse. Default: no rows.
        row_lower: Each row's least value. Default: none.
        row_upper: Each row's greatest value. Default: none.
        integer: Which columns must be whole. Default: none.
        maximize: Whether to maximise. Default: minimise.
        offset: The objective's constant.
        options: HiGHS's options by name. They overrule forestall's tolerances.

    Raises:
        InputError: HiGHS does not know an option, or does not accept its value.
        Refusal: A number is outside the range that HiGHS takes.

    Example:
        >>> program = Highs([3, 2], upper=1, matrix=[[1, 1]], row_upper=1.5, maximize=True)
        >>> solution = program.run()
        >>> solution.objective, solution.values.tolist(), solution.duals.tolist()
        (4.0, [1.0, 0.5], [2.0])
    """

    def __init__(
        self,
        cost: ArrayLike,
        lower: ArrayLike = 0.0,
        upper: ArrayLike = np.inf,
        matrix: Any = None,
        row_lower: ArrayLike = -np.inf,
        row_upper: ArrayLike = np.inf,
        *,
        integer: ArrayLike = False,
        maximize: bool = False,
        offset: float = 0.0,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self._highs: Any = highspy.Highs()
        self._has_integers = False
        self._options: dict[str, Any] = {}
        linear = {} if np.any(integer) else _LINEAR_DEFAULTS
        options = options or {}
        is_logged = "log_file" in options or "log_to_console" in options
        logging = {"log_to_console": False, "output_flag": True} if is_logged else {}
        self.set_options({"output_flag": False, **DEFAULTS, **linear, **logging, **options})
        if maximize:
            self._highs.setMaximize()
        self._highs.changeObjectiveOffset(offset)
        self.add_columns(cost, lower, upper, integer=integer)
        if matrix is not None:
            self.add_rows(matrix, row_lower, row_upper)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows and of columns."""
        return self._highs.getNumRow(), self._highs.getNumCol()

    def copy(self) -> Self:
        """The same program at the same basis, to be changed without changing this one."""
        twin, basis = copy(self), self._highs.getBasis()
        twin._highs, twin._options = highspy.Highs(), dict(self._options)
        twin._highs.passOptions(self._highs.getOptions())
        twin._highs.passModel(self._highs.getLp())
        if basis.valid:
            twin._highs.setBasis(basis)
        return twin

    def set_options(self, options: Mapping[str, Any]) -> None:
        """Set options for all later runs. HiGHS alone would only log a wrong one and carry on."""
        for name, value in options.items():
            if self._highs.getOptionType(name)[0] != _OK:
                known = (option for option in dir(highspy.HighsOptions) if option[0] != "_")
                raise unknown("HiGHS option", name, known)
            plain = isinstance(value, str | int | float | np.number)
            if not plain or self._highs.setOptionValue(name, value) != _OK:
                raise InputError(f"HiGHS does not accept {value!r} for its option {name}.")
            self._options[name] = value

    def add_rows(self, matrix: Any, lower: ArrayLike = -np.inf, upper: ArrayLike = np.inf) -> None:
        """Append the rows `lower <= matrix @ x <= upper`. The matrix is dense or sparse."""
        count, *entries = _by_row(matrix)
        _check(self._highs.addRows(count, _vector(lower, count), _vector(upper, count), *entries))

    def add_columns(
        self,
        cost: ArrayLike,
        lower: ArrayLike = 0.0,
        upper: ArrayLike = np.inf,
        matrix: Any = None,
        *,
        integer: ArrayLike = False,
    ) -> None:
        """Append columns. `matrix` holds their coefficients: existing rows by new columns."""
        count, first = np.size(cost), self._highs.getNumCol()
        if matrix is None:
            matrix = np.empty((0, count))
        _, *entries = _by_row(np.transpose(matrix))
        vectors = (_vector(given, count) for given in (cost, lower, upper))
        _check(self._highs.addCols(count, *vectors, *entries))
        if np.any(integer):
            whole = first + np.flatnonzero(np.broadcast_to(integer, count))
            _check(self._highs.changeColsIntegrality(len(whole), whole, np.ones(len(whole), "u1")))
            self._has_integers = True

    def delete_columns(self, columns: ArrayLike) -> None:
        """Remove the columns with these numbers. The rest keep their order."""
        chosen = np.unique(columns)
        _check(self._highs.deleteCols(len(chosen), chosen))

    def set_costs(self, cost: ArrayLike, columns: ArrayLike | None = None) -> None:
        """Change the objective's coefficients on the columns with these numbers, or on all."""
        count, chosen = _selection(columns, self._highs.getNumCol())
        _check(self._highs.changeColsCost(count, chosen, _vector(cost, count)))

    def set_bounds(
        self, lower: ArrayLike, upper: ArrayLike, columns: ArrayLike | None = None
    ) -> None:
        """Change the bounds of the columns with these numbers, or of all."""
        count, chosen = _selection(columns, self._highs.getNumCol())
        lower, upper = _vector(lower, count), _vector(upper, count)
        _check(self._highs.changeColsBounds(count, chosen, lower, upper))

    def set_row_bounds(
        self, lower: ArrayLike, upper: ArrayLike, rows: ArrayLike | None = None
    ) -> None:
        """Change the limits of the rows with these numbers, or of all."""
        count, chosen = _selection(rows, self._highs.getNumRow())
        lower, upper = _vector(lower, count), _vector(upper, count)
        _check(self._highs.changeRowsBounds(count, chosen, lower, upper))

    def start_from(self, values: ArrayLike, columns: ArrayLike | None = None) -> None:
        """Offer a first solution, after all other changes. HiGHS fills in any columns left out.

        A value outside its column's bounds is moved to the nearer one. A solution that breaks a
        row does no harm.
        """
        count, chosen = _selection(columns, self._highs.getNumCol())
        program = self._highs.getLp()
        lower, upper = np.array(program.col_lower_), np.array(program.col_upper_)
        values = np.clip(_vector(values, count), lower[chosen], upper[chosen])
        _check(self._highs.setSolution(count, chosen, values))

    @property
    def pivots(self) -> int:
        """How many the simplex method took in the latest run."""
        return max(int(self._highs.getInfo().simplex_iteration_count), 0)

    def basis(self) -> tuple[Flags, Flags]:
        """Which columns and which rows' slacks are basic, once a linear program is solved."""
        (rows, columns), basic = self.shape, self._highs.getBasicVariables()[1]
        return np.isin(np.arange(columns), basic), np.isin(-1 - np.arange(rows), basic)

    def start_at_basis(self, basic_columns: ArrayLike, basic_rows: ArrayLike) -> None:
        """Begin the simplex method with these flagged columns and slacks basic, and no presolve.

        Any other column is at its lower bound if it has one, and any other row at its upper.
        HiGHS ignores flags that do not make a basis.
        """
        status, basis = highspy.HighsBasisStatus, highspy.HighsBasis()
        statuses = np.array([status.kLower, status.kBasic, status.kUpper], object)
        basis.col_status = statuses[np.where(basic_columns, 1, 0)].tolist()
        basis.row_status = statuses[np.where(basic_rows, 1, 2)].tolist()
        basis.alien = False
        self._highs.setBasis(basis)

    def run(self, seconds: float = np.inf, on_solution: OnSolution | None = None) -> Solution:
        """Solve the program as it now stands. With integers, "infeasible" is found twice.

        Args:
            seconds: The time allowed for this run. Default: no limit.
            on_solution: Called with the values, the objective and the bound (or None) each time
                that branching finds a better solution. It runs in another thread.
        """
        deadline = perf_counter() + min(seconds, float(self._options.get("time_limit", np.inf)))
        solution = self._run_once(deadline, on_solution)
        if solution.outcome == "infeasible" and self._has_integers:
            usual = {name: self._highs.getOptionValue(name)[1] for name in SECOND_OPINION}
            self.set_options(SECOND_OPINION)
            solution = self._run_once(deadline, on_solution)
            self.set_options(usual)
        return solution

    def write(self, path: Path) -> None:
        """Write the program as MPS or LP, by the file's ending, with columns c0… and rows r0…"""
        if self._highs.writeModel(str(path)) == _ERROR:
            raise InputError(f"cannot write the model to {path}.")

    def _run_once(self, deadline: float, on_solution: OnSolution | None) -> Solution:
        highs = self._highs
        if not (allowed := seconds_left(deadline)):
            return Solution("time_limit")
        # For a linear program, HiGHS counts the time of all earlier runs against the limit.
        highs.setOptionValue(
            "time_limit", allowed + (0 if self._has_integers else highs.getRunTime())
        )
        if self._is_quick:
            highs.run()
        elif (unfinished := self._run_in_thread(deadline, on_solution)) is not None:
            return unfinished
        if highs.getModelStatus().name == "kUnboundedOrInfeasible":
            return self._infeasible_or_unbounded(deadline)
        return self._solution()

    @property
    def _is_quick(self) -> bool:
        """Whether to run in the caller's thread, which saves starting another."""
        small = self._highs.getNumNz() < _FEW_COEFFICIENTS
        return small and not self._has_integers and "threads" not in self._options

    def _run_in_thread(self, deadline: float, on_solution: OnSolution | None) -> Solution | None:
        """Run HiGHS in a new thread, so that this one can notice Ctrl-C.

        HiGHS keeps one pool of workers for each thread that calls it, and fails if `threads` does
        not match that pool. A new thread has no pool yet, so any value works.

        Returns:
            None, unless HiGHS would not stop, as in the first relaxation of a search. It is then
            left to end by itself, and this is the best that it had found.
        """
        highs, best = self._highs, Solution("time_limit")

        def notify(event: Any, _message: str, found: Any, reply: Any, _data: object) -> None:
            nonlocal best
            if event != _Event.kCallbackMipImprovingSolution:
                reply.user_interrupt = True
                return
            values, objective = np.array(found.mip_solution), found.objective_function_value
            best = Solution(
                "time_limit", values, None, objective, finite_bound(found.mip_dual_bound)
            )
            if on_solution is not None and highs is self._highs:
                on_solution(values, objective, best.bound)

        def work() -> None:
            try:
                highs.run()
            finally:
                highspy.Highs.resetGlobalScheduler(False)  # of this thread only

        def stop() -> None:
            # These callbacks take Python's lock at every pivot, so they are off until needed.
            highs.startCallback(_Event.kCallbackSimplexInterrupt)
            highs.startCallback(_Event.kCallbackIpmInterrupt)
            highs.startCallback(_Event.kCallbackMipInterrupt)

        highs.setCallback(notify, None)
        highs.startCallback(_Event.kCallbackMipImprovingSolution)
        if run_until(deadline, work, stop, patience=GRACE if self._has_integers else np.inf):
            highs.setCallback(None, None)
            return None
        self._highs = highspy.Highs()  # the other thread only reads the program
        self.set_options(dict(self._options))
        self._highs.passModel(highs.getLp())
        return best

    def _infeasible_or_unbounded(self, deadline: float) -> Solution:
        """Tell the two apart, by looking for any feasible point."""
        cost = np.array(self._highs.getLp().col_cost_)
        if not cost.any():
            return Solution("infeasible")
        self.set_costs(0.0)
        found = self._run_once(deadline, None)
        self.set_costs(cost)
        if found.outcome == "finished":
            return Solution("unbounded")
        return Solution(found.outcome, message=found.message)

    def _solution(self) -> Solution:
        highs = self._highs
        status, info = highs.getModelStatus(), highs.getInfo()
        outcome = _OUTCOMES.get(status.name, "failed")
        message = ""
        if outcome == "failed":
            message = f"HiGHS ended with: {highs.modelStatusToString(status).lower()}."
        if status.name == "kObjectiveBound":  # the dual simplex method passed `objective_bound`
            return Solution(outcome, bound=info.objective_function_value, message=message)
        if outcome in ("infeasible", "unbounded") or not info.valid:
            return Solution(outcome, message=message)

        point, solved = highs.getSolution(), outcome == "finished"
        values = duals = objective = bound = None
        if solved or info.primal_solution_status == highspy.kSolutionStatusFeasible:
            values, objective = np.array(point.col_value), info.objective_function_value
        if info.mip_node_count >= 0:
            bound = finite_bound(info.mip_dual_bound)
        elif solved:
            duals, bound = np.array(point.row_dual), objective
        nodes = max(info.mip_node_count, 0)
        return Solution(outcome, values, duals, objective, bound, nodes, message)


def _by_row(matrix: Any) -> tuple[int, int, Any, Any, Any]:
    """A matrix as HiGHS takes it: rows, entries, each row's start, the columns and the values."""
    if hasattr(matrix, "tocsr"):
        rows = matrix.tocsr().astype(float, copy=True)
        rows.sum_duplicates()
        return rows.shape[0], rows.nnz, rows.indptr[:-1], rows.indices, rows.data
    dense = np.atleast_2d(np.asarray(matrix, dtype=float))  # SciPy is slow on small matrices
    row, column = dense.nonzero()
    starts = np.searchsorted(row, np.arange(len(dense)))
    return len(dense), len(row), starts, column, dense[row, column]


def _vector(given: ArrayLike, size: int) -> Floats:
    return np.full(size, given, dtype=float)


def _selection(numbers: ArrayLike | None, size: int) -> tuple[int, Any]:
    chosen = np.arange(size) if numbers is None else np.atleast_1d(numbers)
    return len(chosen), chosen


def _check(status: Any) -> None:
    """HiGHS would carry on without the part of the model that it turned down."""
    if status == _ERROR:
        raise Refusal(
            "HiGHS cannot take this model. It needs coefficients under 1e15 and limits under 1e20:"
            " change the units of the largest."
        )
