"""SCIP, through PySCIPOpt. The statuses are those of `Model.getStatus`."""

from typing import Any

import numpy as np

from ...interface import Outcome
from ..highs import Solution, finite_bound
from ..stopping import run_until
from .job import Job, rejected_option, stopped

DEFAULTS = {
    "limits/gap": 1e-7,
    "limits/absgap": 1e-10,
    "numerics/feastol": 1e-9,
}
# On a hard node SCIP tightens its tolerances a thousandfold, and its LP solver prints a warning for
# each one under 1e-10. The solution of a search is refined as a linear program anyway.
_WITH_INTEGERS = {"numerics/feastol": 2e-7, "numerics/dualfeastol": 2e-7}
_OUTCOMES: dict[str, Outcome] = {
    "optimal": "finished",
    "gaplimit": "finished",
    "infeasible": "infeasible",
    "inforunbd": "unbounded",
    "unbounded": "unbounded",
    "timelimit": "time_limit",
    "userinterrupt": "time_limit",
}


def solve(job: Job) -> Solution:
    """Solve. An option is one of SCIP's parameters, such as `limits/nodes`."""
    from pyscipopt.scip import PY_SCIP_PARAMSETTING, Model

    model = Model()
    model.hideOutput()
    model.setParam("misc/catchctrlc", False)  # its handler is shared by the whole process
    model.readProblem(str(job.path))
    if not job.integer:
        _keep_duals(model, PY_SCIP_PARAMSETTING.OFF)
    options = {**DEFAULTS, **(_WITH_INTEGERS if job.integer else {}), **job.options}
    for name, value in options.items():
        try:
            model.setParam(name, value)
        except (LookupError, TypeError, ValueError) as error:
            raise rejected_option("SCIP", name, value) from error
    model.setParam("limits/time", min(model.getParam("limits/time"), job.seconds_left))
    try:
        run_until(job.deadline, model.optimizeNogil, model.interruptSolve)
    except Exception as error:  # PySCIPOpt has no class of its own for SCIP's errors
        return Solution("failed", message=f"SCIP stopped with an error: {error}")
    return _solution(model, model.getStatus(), job)


def _keep_duals(model: Any, off: Any) -> None:
    """SCIP has duals only for rows that reach its LP solver unchanged, so stop it changing them."""
    model.setPresolve(off)
    model.setHeuristics(off)
    model.disablePropagation()
    model.setParam("misc/scaleobj", False)
    model.setParam("numerics/epsilon", 1e-12)  # smaller coefficients are dropped
    # It would still turn a row with one variable into a bound. A slack prevents that.
    for row in model.getConss():
        if model.getConsNVars(row) == 1:
            sign = -1.0 if model.isInfinity(model.getRhs(row)) else 1.0
            equation = model.getLhs(row) == model.getRhs(row)
            model.addConsCoeff(row, model.addVar(ub=1e-11 if equation else None), sign)


def _solution(model: Any, status: str, job: Job) -> Solution:
    outcome = _OUTCOMES.get(status, "failed")
    if outcome in ("infeasible", "unbounded"):
        return Solution(outcome)
    values = duals = objective = None
    if model.getNSols():
        best = model.getBestSol()
        by_name = {column.name: best[column] for column in model.getVars()}
        values = np.array([by_name[f"c{column}"] for column in range(job.columns)])
        objective = model.getObjVal()
    if outcome == "finished" and not job.integer:
        duals = np.array([model.getDualsolLinear(row) for row in model.getConss(transformed=False)])
    bound = finite_bound(model.getDualbound())
    message = stopped("SCIP", outcome, status)
    return Solution(outcome, values, duals, objective, bound, model.getNTotalNodes(), message)
