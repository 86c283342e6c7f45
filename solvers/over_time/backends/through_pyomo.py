"""Pyomo's own interfaces, for a nonlinear model or for a solver that has no adapter here."""

import math
import threading
from collections.abc import Mapping
from subprocess import TimeoutExpired
from time import perf_counter
from typing import Any

import pyomo.environ as pyo
from pyomo.common.log import LoggingIntercept

from ....models.errors import InputError, Refusal, unknown
from ...interface import Outcome
from . import cplex, gurobi, scip
from .job import Run, stopped

# Pyomo swaps the process's output streams and keeps one stack of temporary files.
_ONE_AT_A_TIME = threading.Lock()

# For a known solver: the interface that reports its bound, its defaults, and its time limit's name.
_KNOWN: dict[str, tuple[str, Mapping[str, float], str]] = {
    "gurobi": ("gurobi_direct", {**gurobi.DEFAULTS, "BarQCPConvTol": 1e-9}, "TimeLimit"),
    "cplex": ("cplex_direct", {**cplex.DEFAULTS, "barrier_qcpconvergetol": 1e-9}, "timelimit"),
    "scip": ("scip_direct", scip.DEFAULTS, "limits/time"),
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


def run_through_pyomo(
    model: Any, name: str, solver: str, options: Mapping[str, Any], deadline: float, integer: bool
) -> Run:
    """Solve a model that is maximised, as `run` does.

    Args:
        model: The `ConcreteModel`.
        name: The backend as the user named it, such as "gurobi_persistent".
        solver: The solver behind that name, such as "gurobi".
        options: The user's options for it.
        deadline: When time runs out, by `time.perf_counter`. Waiting for another thread counts.
        integer: Whether the model has integers that are not fixed.
    """
    if name not in pyo.SolverFactory:
        raise unknown("Pyomo solver", name, (n for n in pyo.SolverFactory if n[0] != "_"))
    wait = min(max(deadline - perf_counter(), 0), threading.TIMEOUT_MAX)
    if not _ONE_AT_A_TIME.acquire(timeout=wait):
        return Run("time_limit")
    try:
        with LoggingIntercept(module="pyomo"):
            return _run(model, name, solver, options, deadline, integer)
    finally:
        _ONE_AT_A_TIME.release()


def _run(
    model: Any, name: str, solver: str, options: Mapping[str, Any], deadline: float, integer: bool
) -> Run:
    direct, defaults, limit_name = _KNOWN.get(solver, (name, {}, None))
    candidates = [name] if name.endswith("_minlp") else [direct, name]
    chosen = next((c for c in candidates if pyo.SolverFactory(c).available(False)), None)
    if chosen is None:
        raise InputError(f"the Pyomo solver {name!r} is not installed.")
    interface, arguments = pyo.SolverFactory(chosen), {}
    interface.options.update({**defaults, **options})
    if math.isfinite(seconds := max(deadline - perf_counter(), 0.0)):
        if limit_name:
            interface.options[limit_name] = seconds
        else:
            arguments["timelimit"] = max(round(seconds), 1)
    model.del_component("dual")
    if not integer and solver not in _KNOWN:  # which have no duals for a nonlinear model
        model.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    try:
        if hasattr(interface, "set_instance") and chosen.endswith("_persistent"):
            interface.set_instance(model)
        results = interface.solve(model, load_solutions=False, **arguments)
    except TimeoutExpired:
        return Run("time_limit")
    except Exception as error:  # each interface raises its own library's errors
        if "size-limited" in str(error) or "size limits" in str(error):
            raise Refusal(f"this model is past the size limit of your {solver} licence.") from error
        if "does not support expressions" in str(error):
            raise Refusal(f"{name} takes only linear and quadratic constraints.") from error
        return Run("failed", message=f"{name} stopped with an error: {error}")

    status = str(results.solver.termination_condition)
    outcome = _OUTCOMES.get(status, "failed")
    if status == "infeasibleOrUnbounded":
        return _infeasible_or_unbounded(model, name, solver, options, deadline, integer)
    if outcome != "finished" and perf_counter() >= deadline:
        outcome = "time_limit"
    if outcome in ("infeasible", "unbounded", "failed") or not len(results.solution):
        return Run(outcome, message=stopped(name, outcome, status))
    model.solutions.load_from(results)

    bound, duals = results.problem.upper_bound, dict(getattr(model, "dual", {}))
    if not isinstance(bound, float) or not abs(bound) < 1e20:
        return Run(outcome, True, None, duals)
    # Many interfaces report the objective itself as the bound, whatever gap the solver stopped at.
    # That is believed only of those that are known to ask the solver, or at the gaps set here.
    reached = pyo.value(_objective(model))
    is_known = solver in _KNOWN and (chosen == direct or (outcome == "finished" and not options))
    is_own = is_known or bound > reached + 1e-6 * abs(reached)
    return Run(outcome, True, bound if is_own else None, duals)


def _infeasible_or_unbounded(model: Any, *request: Any) -> Run:
    """Tell the two apart, by looking for any feasible point."""
    objective = _objective(model)
    if objective.polynomial_degree() == 0:
        return Run("infeasible")
    expression = objective.expr
    objective.set_value(0)
    try:
        check = _run(model, *request)
    finally:
        objective.set_value(expression)
    return Run("unbounded" if check.found else check.outcome, message=check.message)


def _objective(model: Any) -> Any:
    return next(model.component_data_objects(pyo.Objective, active=True))
