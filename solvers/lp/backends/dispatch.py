"""From a backend's name to its adapter. Importing this module imports highspy."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.sparse import csr_array

from ....base.arrays import Flags, Floats
from ...interface import Outcome, Settings
from ..arrays import Arrays
from ..highs import Solution
from . import cbc, cplex, glpk, gurobi, scip
from .job import Job

_NO_LIMIT = 1e18  # solvers take a limit beyond this for none at all
_TOLERANCE = 1e-9  # by which a row with no free column may be off


@dataclass(frozen=True)
class _Adapter:
    """How to call one solver, and the Python package or the program that this needs."""

    solve: Callable[[Job], Solution]
    package: str | None = None
    program: str | None = None
    objective_scale: float = 1.0

    @property
    def is_installed(self) -> bool:
        return bool(find_spec(self.package) if self.package else shutil.which(str(self.program)))


# CBC prints its bound to three decimals, and GLPK and SCIP have absolute tolerances that cannot be
# set as tightly as the others'. That matters less once the objective, about 1, is scaled up.
ADAPTERS = {
    "cbc": _Adapter(cbc.solve, program="cbc", objective_scale=1e3),
    "glpk": _Adapter(glpk.solve, program="glpsol", objective_scale=1e3),
    "scip": _Adapter(scip.solve, package="pyscipopt", objective_scale=1e2),
    "gurobi": _Adapter(gurobi.solve, package="gurobipy"),
    "cplex": _Adapter(cplex.solve, package="cplex"),
}
_PYOMO_NAMES = {
    "highs": ("appsi_highs",),
    "cbc": ("appsi_cbc",),
    "scip": ("scip_direct", "scip_persistent"),
    "gurobi": (
        *("gurobi_direct", "gurobi_persistent", "appsi_gurobi"),
        *("gurobi_direct_v2", "gurobi_persistent_v2", "gurobi_direct_minlp"),
    ),
    "cplex": ("cplex_direct", "cplex_persistent", "appsi_cplex"),
}


def solver_behind(backend: str | None) -> str:
    """The solver that a backend's name stands for, such as "gurobi" for "gurobi_persistent"."""
    name = (backend or "highs").casefold()
    return next((solver for solver, names in _PYOMO_NAMES.items() if name in names), name)


def takes_matrices(backend: str) -> bool:
    """Whether this backend is installed, and can be used without Pyomo."""
    solver = solver_behind(backend)
    return solver == "highs" or (solver in ADAPTERS and ADAPTERS[solver].is_installed)


def check_options(settings: Settings) -> None:
    """Raise `InputError` for an option that one of the six solvers does not accept."""
    solver = solver_behind(settings.backend)
    if settings.options and takes_matrices(solver):
        one = np.ones(1)
        tiny = Arrays(one, 0.0, 0 * one, one, one > 0, csr_array(one[None]), -np.inf * one, one)
        if solver == "highs":
            tiny.in_highs(settings.options)
        else:
            _solve_from_file(tiny, settings)


def solve_elsewhere(arrays: Arrays, settings: Settings) -> Solution:
    """Solve on the backend that the settings name. HiGHS confirms a search that finds no point.

    Raises:
        InputError: The backend does not accept an option.
        Refusal: The program is too large for its licence.
    """
    solution = _solve_from_file(arrays, settings)
    if solution.outcome == "unbounded":  # or infeasible, if there is no feasible point
        check = _solve_from_file(arrays.without_objective(), settings)
        meaning: dict[Outcome, Outcome] = {"finished": "unbounded", "unbounded": "infeasible"}
        solution = Solution(meaning.get(check.outcome, check.outcome), message=check.message)
    if solution.outcome == "infeasible" and arrays.integer.any():
        return arrays.in_highs().run(settings.seconds_left)
    return solution


def _solve_from_file(arrays: Arrays, settings: Settings) -> Solution:
    """Write only the rows and columns that matter, since solvers drop others in different ways."""
    adapter = ADAPTERS[solver_behind(settings.backend)]
    is_used = (abs(arrays.matrix).sum(axis=0) > 0) | (arrays.cost != 0)
    is_free = is_used & (arrays.lower < arrays.upper)
    point = np.where(is_free, 0.0, np.clip(0.0, arrays.lower, arrays.upper))
    taken = arrays.matrix @ point
    row_lower, row_upper = arrays.row_lower - taken, arrays.row_upper - taken
    is_empty = abs(arrays.matrix) @ is_free == 0
    if ((row_lower > _TOLERANCE) | (row_upper < -_TOLERANCE))[is_empty].any():
        return Solution("infeasible")
    is_written = ~is_empty & (row_upper < _NO_LIMIT)
    offset = arrays.offset + float(arrays.cost @ point)
    if not is_free.any():
        return Solution("finished", point, np.zeros(len(taken)), offset, offset)

    factor = -adapter.objective_scale  # every adapter minimises
    written = Arrays(
        cost=factor * arrays.cost[is_free],
        offset=0.0,
        lower=arrays.lower[is_free],
        upper=arrays.upper[is_free],
        integer=arrays.integer[is_free],
        matrix=arrays.matrix[is_written][:, is_free],
        row_lower=row_lower[is_written],
        row_upper=row_upper[is_written],
    )
    with TemporaryDirectory(prefix="forestall-") as folder:
        path = Path(folder, "model.mps")
        written.in_highs(maximize=False).write(path)
        rows, columns = written.matrix.shape
        job = Job(
            path, rows, columns, bool(written.integer.any()), settings.options, settings.deadline
        )
        found = adapter.solve(job) if job.seconds_left else Solution("time_limit")
    return replace(
        found,
        values=None if found.values is None else _spread(found.values, is_free) + point,
        duals=None if found.duals is None else _spread(found.duals, is_written) / factor,
        objective=None if found.objective is None else offset + found.objective / factor,
        bound=None if found.bound is None else offset + found.bound / factor,
    )


def _spread(entries: Floats, places: Flags) -> Floats:
    """The entries at these places, and 0 elsewhere."""
    whole = np.zeros(len(places))
    whole[places] = entries
    return whole
