"""One call to a CVXPY solver, with its settings checked and its verdict put in our terms."""

import warnings
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np

from ...models import fields
from ...models.errors import InputError, Refusal
from ..interface import Outcome, Settings

# The model is well scaled, so a first try can skip refining each linear solve: a third of the time.
_QUICK: dict[str, dict[str, Any]] = {"CLARABEL": {"iterative_refinement_enable": False}}
_TIGHT: dict[str, dict[str, Any]] = {
    "CLARABEL": {"tol_feas": 1e-10, "tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10},
    "SCS": {"eps_abs": 1e-9, "eps_rel": 1e-9},
}
_TIME_LIMIT = {"CLARABEL": "time_limit", "SCS": "time_limit_secs", "GUROBI": "TimeLimit"}
_OUTCOMES: dict[str, Outcome] = {
    cp.OPTIMAL: "finished",
    cp.OPTIMAL_INACCURATE: "finished",  # the recheck decides
    cp.USER_LIMIT: "finished",
    cp.INFEASIBLE: "infeasible",
}


@dataclass(frozen=True)
class Run:
    """How a call ended. The solution itself is left in the CVXPY variables."""

    outcome: Outcome
    solved: bool = False  # whether the variables hold one
    bound: float = -np.inf
    message: str = ""
    compile_seconds: float = 0.0


def backend_name(settings: Settings) -> str:
    """The CVXPY solver that the settings ask for; by default, Clarabel."""
    if settings.backend is None:
        return "CLARABEL"
    return fields.choice("CVXPY solver", settings.backend, cp.installed_solvers())


def tuned(settings: Settings, *, tight: bool) -> Settings:
    """With options for a quick solve or a very accurate one. The user's own come first."""
    ours = (_TIGHT if tight else _QUICK).get(backend_name(settings), {})
    return replace(settings, options={**ours, **settings.options})


def run(model: Any, settings: Settings, deadline: float) -> Run:
    """Solve a CVXPY problem with the backend that the settings name."""
    name = backend_name(settings)
    started = perf_counter()
    try:
        data, chain, inverse = model.get_problem_data(name, solver_opts={})
    except cp.SolverError as error:
        raise Refusal(f"{name} cannot solve a conic program. Use CLARABEL or SCS.") from error
    compiled = perf_counter()
    options = {**_time_limit(name, deadline), **settings.options}
    try:
        raw = chain.solve_via_data(model, data, False, bool(options.pop("verbose", False)), options)
    except Exception as error:  # Clarabel raises a bare one for a bad value
        raise InputError(f"{name} did not accept its options: {error}") from error
    late = perf_counter() >= deadline
    with warnings.catch_warnings(action="ignore"):  # "may be inaccurate": the recheck says more
        try:
            model.unpack_results(raw, chain, inverse)
        except cp.SolverError:
            return Run("time_limit" if late else "failed", message=f"{name} gave up.")
    outcome = _OUTCOMES.get(model.status, "failed")
    sure = model.status in (cp.OPTIMAL, cp.INFEASIBLE)
    return Run(
        "time_limit" if late and not sure else outcome,
        solved=outcome == "finished",
        bound=model.solution.opt_val - _gap(raw) if model.status == cp.OPTIMAL else -np.inf,
        message=f"{name} ended as {model.status}." if outcome == "failed" else "",
        compile_seconds=compiled - started,
    )


def _time_limit(name: str, deadline: float) -> dict[str, float]:
    if deadline == np.inf:
        return {}
    if name not in _TIME_LIMIT:
        raise Refusal(f"time_limit cannot be passed to {name}. Set its own limit in options.")
    return {_TIME_LIMIT[name]: max(deadline - perf_counter(), 1e-6)}


def _gap(raw: Any) -> float:
    """The distance between the solver's primal and dual objectives, where it reports both."""
    if hasattr(raw, "obj_val_dual"):
        return abs(float(raw.obj_val - raw.obj_val_dual))
    return abs(float(raw.get("info", {}).get("gap", 0.0))) if isinstance(raw, dict) else 0.0
