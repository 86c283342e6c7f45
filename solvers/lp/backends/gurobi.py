"""Gurobi, through gurobipy. The statuses are those of `GRB.Status`."""

from contextlib import suppress
from typing import Any

import numpy as np

from ....base.errors import InputError
from ...interface import Outcome
from ..highs import Solution, finite_bound
from ..stopping import run_until
from .job import Job, rejected_option, stopped

DEFAULTS = {
    "MIPGap": 1e-7,
    "MIPGapAbs": 1e-10,
    "FeasibilityTol": 1e-9,
    "OptimalityTol": 1e-9,
    "IntFeasTol": 1e-9,
}
_OUTCOMES: dict[str, Outcome] = {
    "OPTIMAL": "finished",
    "INFEASIBLE": "infeasible",
    "INF_OR_UNBD": "unbounded",
    "UNBOUNDED": "unbounded",
    "TIME_LIMIT": "time_limit",
    "INTERRUPTED": "time_limit",
}


def solve(job: Job) -> Solution:
    """Solve in an environment of its own, since threads cannot share one."""
    import gurobipy

    try:
        with (
            gurobipy.Env(params={"OutputFlag": 0}) as environment,
            gurobipy.read(str(job.path), environment) as model,
        ):
            to_file = "logfile" in map(str.casefold, job.options)
            logging = {"LogToConsole": 0, "OutputFlag": 1} if to_file else {}
            for name, value in {**DEFAULTS, **logging, **job.options}.items():
                try:
                    model.setParam(name, value)
                except (gurobipy.GurobiError, TypeError, ValueError) as error:
                    raise rejected_option("Gurobi", name, value) from error
            model.Params.TimeLimit = min(model.Params.TimeLimit, job.seconds_left)
            run_until(job.deadline, model.optimize, model.terminate)
            statuses = gurobipy.GRB.Status
            names = {getattr(statuses, name): name for name in dir(statuses) if name.isupper()}
            return _solution(model, names[model.Status])
    except gurobipy.GurobiError as error:
        if error.errno == gurobipy.GRB.Error.SIZE_LIMIT_EXCEEDED:
            raise job.too_large("Gurobi") from error
        if error.errno == gurobipy.GRB.Error.NO_LICENSE:
            raise InputError(f"Gurobi has no valid licence: {error}") from error
        return Solution("failed", message=f"Gurobi stopped with an error: {error}")


def _solution(model: Any, status: str) -> Solution:
    outcome = _OUTCOMES.get(status, "failed")
    values = duals = objective = bound = None
    if model.SolCount:
        values, objective = np.array(model.getAttr("X")), model.ObjVal
    if model.IsMIP:
        with suppress(AttributeError):  # there is no bound before the first relaxation
            bound = finite_bound(model.ObjBound)
    elif outcome == "finished":
        duals, bound = np.array(model.getAttr("Pi")), objective
    message = stopped("Gurobi", outcome, status.lower().replace("_", " "))
    return Solution(outcome, values, duals, objective, bound, int(model.NodeCount), message)
