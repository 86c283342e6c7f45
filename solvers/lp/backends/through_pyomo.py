"""Pyomo's own interfaces, for a nonlinear model or for a solver that has no adapter here."""

import math
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from subprocess import TimeoutExpired
from time import perf_counter
from typing import Any, NamedTuple

import pyomo.environ as pyo
from pyomo.common.log import LoggingIntercept

from ....base.errors import InputError, Refusal, unknown
from ...interface import Outcome
from . import cplex, gurobi, scip
from .job import Run, stopped

# Pyomo swaps the process's output streams and keeps one stack of temporary files.
_ONE_AT_A_TIME = threading.Lock()


class _Known(NamedTuple):
    """How to call a solver whose options are known here."""

    interface: str  # the one of Pyomo's that reports the solver's own bound
    defaults: Mapping[str, float]
    time_limit_option: str


_KNOWN = {
    "gurobi": _Known("gurobi_direct", {**gurobi.DEFAULTS, "BarQCPConvTol": 1e-9}, "TimeLimit"),
    "cplex": _Known(
        "cplex_direct", {**cplex.DEFAULTS, "barrier_qcpconvergetol": 1e-9}, "timelimit"
    ),
    "scip": _Known("scip_direct", scip.DEFAULTS, "limits/time"),
}
_OUTCOMES: dict[str, Outcome] = {
    "optimal": "finished",
    "globallyOptimal": "finished",
    "locallyOptimal": "finished",
    "feasible": "finished",
    "infeasible": "infeasible",
    "unbounded": "unbounded",
    "maxTimeLimit": "time_limit",
    "userInterrupt": "interrupted",
}


@dataclass(frozen=True)
class Request:
    """Which solver to call, and how.

    Attributes:
        name: The backend as the user named it, such as "gurobi_persistent".
        solver: The solver behind that name, such as "gurobi".
        options: The user's options for it.
        deadline: When time runs out, by `time.perf_counter`. Waiting for another thread counts.
        is_linear: Whether every constraint is linear.
        integer: Whether the model has integers that are not fixed.
    """

    name: str
    solver: str
    options: Mapping[str, Any]
    deadline: float
    is_linear: bool
    integer: bool

    @property
    def is_linear_program(self) -> bool:
        """Whether an optimum has duals, and no gap."""
        return self.is_linear and not self.integer

    @property
    def seconds_left(self) -> float:
        """The time until the deadline, or 0 once it has passed."""
        return max(self.deadline - perf_counter(), 0.0)


def run_through_pyomo(model: Any, request: Request) -> Run:
    """Solve a model that is maximised, and leave any solution in its variables.

    Raises:
        InputError: The solver is unknown or not installed.
        Refusal: The model is beyond the solver, or beyond its licence.
    """
    if request.name not in pyo.SolverFactory:
        raise unknown("Pyomo solver", request.name, (n for n in pyo.SolverFactory if n[0] != "_"))
    if not _ONE_AT_A_TIME.acquire(timeout=min(request.seconds_left, threading.TIMEOUT_MAX)):
        return Run("time_limit")
    try:
        with LoggingIntercept(module="pyomo"):
            return _run(model, request)
    finally:
        _ONE_AT_A_TIME.release()


def _run(model: Any, request: Request) -> Run:
    name, interface = request.name, _installed_interface(request)
    try:
        results = _call(interface, model, request)
    except TimeoutExpired:
        return Run("time_limit")
    except Exception as error:  # each interface raises its own library's errors
        if "size-limited" in str(error) or "size limits" in str(error):
            raise Refusal(f"this model is past the size limit of your {name} licence.") from error
        if "does not support expressions" in str(error):
            raise Refusal(f"{name} takes only linear and quadratic constraints.") from error
        return Run("failed", message=f"{name} stopped with an error: {error}")

    status = str(results.solver.termination_condition)
    if status == "infeasibleOrUnbounded":
        return _infeasible_or_unbounded(model, request)
    outcome = _OUTCOMES.get(status, "failed")
    if outcome != "finished" and not request.seconds_left:
        outcome = "time_limit"
    if outcome == "infeasible" and not request.is_linear and request.solver not in _KNOWN:
        return Run("failed", message=f"{name} found no feasible point in its own search.")
    if outcome in ("infeasible", "unbounded", "failed") or not len(results.solution):
        return Run(outcome, message=stopped(name, outcome, status))
    model.solutions.load_from(results)
    reached, bound = pyo.value(_objective(model)), results.problem.upper_bound
    if request.is_linear_program and status == "optimal":
        return Run(outcome, True, reached, dict(model.dual))
    if interface == "scip":  # its program, whose interface reads the bound from the log
        bound = getattr(results.solver, "dual_bound", None)
    if not isinstance(bound, float) or not abs(bound) < 1e20:
        return Run(outcome, True)
    # Many interfaces report the objective itself as the bound, whatever gap the solver stopped at.
    # That is believed only of those that are known to ask the solver, or at the gaps set here.
    asks_solver = interface in ("scip", *(known.interface for known in _KNOWN.values()))
    at_our_gaps = request.solver in _KNOWN and outcome == "finished" and not request.options
    is_own = asks_solver or at_our_gaps or bound > reached + 1e-6 * abs(reached)
    return Run(outcome, True, bound if is_own else None)


def _installed_interface(request: Request) -> str:
    """The name of the best of Pyomo's interfaces to this solver that can run here."""
    candidates = [request.name]
    if request.solver in _KNOWN and not request.name.endswith("_minlp"):
        candidates.insert(0, _KNOWN[request.solver].interface)
    for candidate in candidates:
        if candidate in pyo.SolverFactory and pyo.SolverFactory(candidate).available(False):
            return candidate
    raise InputError(f"the Pyomo solver {request.name!r} is not installed.")


def _call(interface: str, model: Any, request: Request) -> Any:
    """Pyomo's results, with the solution not yet loaded."""
    solver, known = pyo.SolverFactory(interface), _KNOWN.get(request.solver)
    solver.options.update({**(known.defaults if known else {}), **request.options})
    arguments = {}
    if math.isfinite(request.deadline):
        if known:
            solver.options[known.time_limit_option] = request.seconds_left
        else:
            arguments["timelimit"] = max(round(request.seconds_left), 1)
    model.del_component("dual")
    if request.is_linear_program:
        model.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    if interface.endswith("_persistent"):
        solver.set_instance(model)
    return solver.solve(model, load_solutions=False, **arguments)


def _infeasible_or_unbounded(model: Any, request: Request) -> Run:
    """Tell the two apart, by looking for any feasible point."""
    objective = _objective(model)
    if objective.polynomial_degree() == 0:
        return Run("infeasible")
    expression = objective.expr
    objective.set_value(0)
    try:
        check = _run(model, request)
    finally:
        objective.set_value(expression)
    return Run("unbounded" if check.found else check.outcome, message=check.message)


def _objective(model: Any) -> Any:
    return next(model.component_data_objects(pyo.Objective, active=True))
