"""From a backend's name to its adapter, and from its solution back into the Pyomo model."""

import math
import shutil
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np

from ....base.arrays import Floats
from ....base.errors import Refusal
from ...interface import ProgressCallback, Settings
from ..highs import Solution
from . import cbc, cplex, glpk, gurobi, scip
from .compiling import LinearProgram, NotLinear, compile_model
from .job import Job, Run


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
_ADAPTERS = {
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
_SOLVER_OF = {name: solver for solver, names in _PYOMO_NAMES.items() for name in names}
_LINEAR_ONLY = {"highs": "HiGHS", "cbc": "CBC", "glpk": "GLPK"}


def run(
    model: Any,
    settings: Settings,
    seconds: float | None,
    integer: bool,
    *,
    start: bool = False,
    progress: ProgressCallback | None = None,
) -> Run:
    """Solve a Pyomo model that is maximised, and leave any solution in its variables.

    Args:
        model: The `ConcreteModel`.
        settings: The backend and its options, and whether any feasible solution will do.
        seconds: The time allowed, with compiling. None or infinity means no limit.
        integer: Whether the model has integers that are not fixed.
        start: Whether to offer the variables' present values as a first solution. Only HiGHS
            takes one.
        progress: Called with the objective and the bound whenever HiGHS finds a better solution.

    Raises:
        InputError: The backend is unknown or not installed, or does not accept an option.
        Refusal: The model is nonlinear and the solver is not, or is too large for its licence.
    """
    deadline = perf_counter() + (math.inf if seconds is None else seconds)
    name = (settings.backend or "highs").casefold()
    solver = _SOLVER_OF.get(name, name)
    try:
        program = compile_model(model, deadline)
    except TimeoutError:
        return Run("time_limit")
    except NotLinear as error:
        if solver in _LINEAR_ONLY:
            raise Refusal(
                f"{_LINEAR_ONLY[solver]} takes only linear constraints, and {error}."
                " Choose a backend such as scip or gurobi."
            ) from error
        is_linear = False
    else:
        if solver == "highs" or (solver in _ADAPTERS and _ADAPTERS[solver].is_installed):
            return _run_linear(program, solver, settings, deadline, start, progress)
        is_linear = True
    from .through_pyomo import Request, run_through_pyomo  # imports all of Pyomo's plug-ins

    request = Request(name, solver, settings.options, deadline, is_linear, integer)
    return run_through_pyomo(model, request)


def _run_linear(
    program: LinearProgram,
    solver: str,
    settings: Settings,
    deadline: float,
    start: bool,
    progress: ProgressCallback | None,
) -> Run:
    """Every solver minimises `-scale * objective`, and the answer is turned back."""
    scale = _ADAPTERS[solver].objective_scale if solver in _ADAPTERS else 1.0

    def maximised(value: float | None) -> float | None:
        return None if value is None else program.constant - value / scale

    def report(_values: Floats, objective: float, bound: float | None) -> None:
        if progress is not None and not any_feasible:
            progress(maximised(objective), maximised(bound))

    def minimise(cost: Floats) -> Solution:
        if solver != "highs":
            return _solve_from_file(program, cost, _ADAPTERS[solver], settings, deadline)
        highs = program.in_highs(cost, settings.options)
        if start and program.integer.any():
            given = np.array([variable.value for variable in program.variables], dtype=float)
            known = np.flatnonzero(~np.isnan(given))
            highs.start_from(given[known], known)
        return highs.run(deadline - perf_counter(), report)

    if program.contradictory:
        return Run("infeasible")
    if not program.variables:
        return Run("finished", True, program.constant)
    any_feasible = settings.any_feasible and program.integer.any()
    no_cost = np.zeros_like(program.objective)
    solution = minimise(no_cost if any_feasible else -scale * program.objective)
    if solution.outcome == "unbounded":  # or infeasible, if there is no feasible point
        check = minimise(no_cost)
        meaning = {"finished": solution, "unbounded": Solution("infeasible")}
        solution = meaning.get(check.outcome, check)
        return Run(solution.outcome, message=solution.message)

    bound = None if any_feasible else maximised(solution.bound)
    ending = Run(solution.outcome, bound=bound, message=solution.message, nodes=solution.nodes)
    if solution.values is None:
        return ending
    for variable, value in zip(program.variables, solution.values.tolist(), strict=True):
        variable.set_value(value, skip_validation=True)
    duals: dict[Any, float] = defaultdict(float)
    if solution.duals is not None:
        for constraint, dual in zip(program.constraints, solution.duals.tolist(), strict=True):
            duals[constraint] -= dual / scale
    return replace(ending, found=True, duals=dict(duals))


def _solve_from_file(
    program: LinearProgram, cost: Floats, adapter: _Adapter, settings: Settings, deadline: float
) -> Solution:
    with TemporaryDirectory(prefix="forestall-") as folder:
        path = Path(folder, "model.mps")
        program.in_highs(cost).write(path)
        rows, columns = program.matrix.shape
        job = Job(path, rows, columns, bool(program.integer.any()), settings.options, deadline)
        return adapter.solve(job) if job.seconds_left else Solution("time_limit")
