"""CPLEX, through its Python package. The statuses are those of `Cplex.solution.status`."""

import re
import signal
from functools import reduce
from typing import Any

import numpy as np

from ...interface import Outcome
from ..highs import Solution, finite_bound
from ..stopping import run_until
from .job import Job, rejected_option, stopped

DEFAULTS = {
    "mip_tolerances_mipgap": 1e-7,
    "mip_tolerances_absmipgap": 1e-10,
    "mip_tolerances_integrality": 1e-9,
    "simplex_tolerances_feasibility": 1e-9,
    "simplex_tolerances_optimality": 1e-9,
}
_OUTCOMES: dict[str, Outcome] = {
    "optimal": "finished",
    "MIP_optimal": "finished",
    "optimal_tolerance": "finished",
    # Optimal, but slightly infeasible once its scaling is undone. The recheck decides.
    "optimal_infeasible": "finished",
    "MIP_optimal_infeasible": "finished",
    "infeasible": "infeasible",
    "MIP_infeasible": "infeasible",
    "unbounded": "unbounded",
    "MIP_unbounded": "unbounded",
    "infeasible_or_unbounded": "unbounded",
    "MIP_infeasible_or_unbounded": "unbounded",
    "abort_time_limit": "time_limit",
    "MIP_time_limit_feasible": "time_limit",
    "MIP_time_limit_infeasible": "time_limit",  # which means that it has no solution yet
    "abort_user": "time_limit",
    "MIP_abort_feasible": "time_limit",
    "MIP_abort_infeasible": "time_limit",
}


def solve(job: Job) -> Solution:
    """Solve. An option is a path in CPLEX's tree of parameters, such as `mip_limits_nodes`."""
    import cplex

    errors = cplex.exceptions
    with cplex.Cplex() as model, cplex.Aborter() as aborter:
        for stream in ("log", "results", "warning", "error"):
            getattr(model, f"set_{stream}_stream")(None)
        for name, value in (*DEFAULTS.items(), *job.options.items()):
            path = parameter_path(name)
            try:
                reduce(getattr, path.split("_"), model.parameters).set(value)
            except (errors.CplexError, AttributeError, TypeError, ValueError) as error:
                raise rejected_option("CPLEX", name, value) from error
        try:
            model.read(str(job.path))
            model.parameters.timelimit.set(min(model.parameters.timelimit.get(), job.seconds_left))
            model.use_aborter(aborter)
            run_until(job.deadline, model.solve, aborter.abort)
            if was_aborted(model) and job.seconds_left:
                signal.raise_signal(signal.SIGINT)  # CPLEX took the Ctrl-C, so it is passed on
            return _solution(model.solution, _OUTCOMES.get(_status(model), "failed"), job.integer)
        except errors.CplexSolverError as error:
            if errors.error_codes.CPXERR_RESTRICTED_VERSION in error.args:
                raise job.too_large("CPLEX") from error
            return Solution("failed", message=f"CPLEX stopped with an error: {error}")


def parameter_path(option: str) -> str:
    """An option's full name. Pyomo's users know the gap as `mipgap`."""
    return "mip_tolerances_mipgap" if option == "mipgap" else re.sub("[. ]", "_", option)


def was_aborted(model: Any) -> bool:
    """Whether a solve was ended from outside, and not by one of CPLEX's own limits."""
    return "abort" in _status(model) and "limit" not in _status(model)


def _status(model: Any) -> str:
    return str(model.solution.status[model.solution.get_status()])


def _solution(found: Any, outcome: Outcome, integer: bool) -> Solution:
    if outcome in ("infeasible", "unbounded"):
        return Solution(outcome)
    values = duals = objective = bound = None
    nodes = 0
    if outcome == "finished" or found.is_primal_feasible():
        values, objective = np.array(found.get_values()), found.get_objective_value()
    if integer:
        bound = finite_bound(found.MIP.get_best_objective())
        nodes = found.progress.get_num_nodes_processed()
    elif outcome == "finished":
        duals, bound = np.array(found.get_dual_values()), objective
    message = stopped("CPLEX", outcome, found.get_status_string())
    return Solution(outcome, values, duals, objective, bound, nodes, message)
