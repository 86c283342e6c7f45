"""One call to a CVXPY solver, with its settings checked and its verdict put in our terms.

CVXPY's statuses do not say which limit stopped a solver, and it reports no bound. So each known
backend has a function here that reads both from the solver's own result. The tests run every one
that is installed, and pyproject.toml bounds CVXPY's version.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np

from ....base import fields
from ....base.errors import InputError, Refusal
from ...interface import Outcome, Settings
from .prompt_solvers import prompt_solver


@dataclass(frozen=True)
class BackendResult:
    """How a call ended. The solution itself is left in the CVXPY variables."""

    outcome: Outcome
    solved: bool = False  # whether the variables hold a solution
    accurate: bool = False  # whether the solver met its own tolerances
    bound: float | None = None  # of a search; other solves prove theirs by prices
    message: str = ""
    at_own_limit: bool = False  # whether a limit other than time stopped it
    nodes: int | None = None
    compile_seconds: float = 0.0


@dataclass(frozen=True)
class _Ending:
    """What a solver's own result says, beyond CVXPY's status."""

    stopped_by: Outcome | None = None  # "failed" for a limit other than time
    gap: float = np.inf  # from its objective down to the bound of its search
    nodes: int | None = None


@dataclass(frozen=True)
class _Backend:
    ending: Callable[[Any], _Ending] = lambda _: _Ending()
    time_option: str | None = None
    takes_integers: bool = False
    nested_in: str | None = None  # the option that holds all of its own options
    usual: Mapping[str, Any] = field(default_factory=dict)
    tight: Mapping[str, Any] | None = None


def _clarabel_ending(raw: Any) -> _Ending:
    limits: dict[str, Outcome] = {"MaxTime": "time_limit", "MaxIterations": "failed"}
    return _Ending(limits.get(str(raw.status)))


def _scs_ending(raw: Any) -> _Ending:
    status = raw["info"]["status"]  # such as "solved (inaccurate - reached max_iters)"
    limits: dict[str, Outcome] = {
        "time_limit": "time_limit",
        "max_iters": "failed",
        "interrupted": "interrupted",
    }
    stopped_by = next((outcome for word, outcome in limits.items() if word in status), None)
    return _Ending(stopped_by)


def _scip_ending(raw: Any) -> _Ending:
    model, status = raw["model"], raw["model"].getStatus()
    limits: dict[str, Outcome] = {"timelimit": "time_limit", "userinterrupt": "interrupted"}
    other_limit = status.endswith("limit") and status != "gaplimit"
    bounded = model.getNSols() and not model.isInfinity(abs(model.getDualbound()))
    gap = model.getPrimalbound() - model.getDualbound() if bounded else np.inf
    return _Ending(limits.get(status, "failed" if other_limit else None), gap, model.getNNodes())


def _gurobi_ending(raw: Any) -> _Ending:
    model = raw["model"]
    limits: dict[int, Outcome] = {9: "time_limit", 11: "interrupted"}
    limits |= dict.fromkeys((7, 8, 10, 15, 16, 17), "failed")  # iterations, nodes, memory ...
    if not model.IsMIP:
        return _Ending(limits.get(model.Status))
    gap = model.ObjVal - model.ObjBound if model.SolCount else np.inf
    return _Ending(limits.get(model.Status), gap, int(model.NodeCount))


def _cplex_ending(raw: Any) -> _Ending:
    solution = raw["model"].solution
    status = solution.get_status()
    limits: dict[int, Outcome] = dict.fromkeys((11, 107, 108), "time_limit")
    limits |= dict.fromkeys((13, 113, 114), "interrupted")
    limits |= dict.fromkeys((10, 25, 104, 105, 106, 111, 112, 131, 132), "failed")
    if status < 100:  # the codes of a continuous solve
        return _Ending(limits.get(status))
    gap = np.inf
    if solution.is_primal_feasible():
        gap = solution.get_objective_value() - solution.MIP.get_best_objective()
    return _Ending(limits.get(status), gap, solution.progress.get_num_nodes_processed())


_BACKENDS = {
    "CLARABEL": _Backend(
        _clarabel_ending,
        "time_limit",
        # The model is well scaled, so a first try need not refine each linear solve.
        usual={"iterative_refinement_enable": False},
        tight={"tol_feas": 1e-10, "tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10},
    ),
    "SCS": _Backend(_scs_ending, "time_limit_secs", tight={"eps_abs": 1e-9, "eps_rel": 1e-9}),
    "SCIP": _Backend(
        _scip_ending,
        "limits/time",
        takes_integers=True,
        nested_in="scip_params",
        usual={"limits/gap": 1e-7, "numerics/feastol": 1e-7},
    ),
    "GUROBI": _Backend(
        _gurobi_ending,
        "TimeLimit",
        takes_integers=True,
        usual={"MIPGap": 1e-7, "FeasibilityTol": 1e-8, "BarQCPConvTol": 1e-8},
        tight={"MIPGap": 1e-7, "FeasibilityTol": 1e-9, "BarQCPConvTol": 1e-10},
    ),
    "CPLEX": _Backend(
        _cplex_ending,
        "timelimit",
        takes_integers=True,
        nested_in="cplex_params",
        usual={"mip.tolerances.mipgap": 1e-7, "barrier.qcpconvergetol": 1e-8},
        tight={"mip.tolerances.mipgap": 1e-7, "barrier.qcpconvergetol": 1e-10},
    ),
}


def backend_name(settings: Settings) -> str:
    """The CVXPY solver that the settings ask for; by default, Clarabel."""
    if settings.backend is None:
        return "CLARABEL"
    return fields.choice("CVXPY solver", settings.backend, cp.installed_solvers())


def takes_integers(settings: Settings) -> bool:
    """Whether the backend can search a cone program's integers itself."""
    return _BACKENDS.get(backend_name(settings), _Backend()).takes_integers


def run(model: Any, settings: Settings, *, tight: bool = False) -> BackendResult:
    """Solve a CVXPY problem with the backend that the settings name, very accurately if `tight`.

    Raises:
        Refusal: The backend cannot take the problem, its licence does not cover it, or there is no
            known way to give it a time limit.
        InputError: It does not accept an option.
    """
    name = backend_name(settings)
    backend = _BACKENDS.get(name, _Backend())
    if settings.out_of_time:
        return BackendResult("time_limit")
    began = perf_counter()
    try:
        solver = prompt_solver(name, settings)
        data, chain, inverse = model.get_problem_data(solver, solver_opts={})
    except cp.SolverError as error:
        raise Refusal(f"{name} cannot solve a conic program. Use CLARABEL or SCS.") from error
    compile_seconds = perf_counter() - began
    options = _options(name, backend, settings, tight)
    verbose = bool(options.pop("verbose", False))
    try:
        raw = chain.solve_via_data(model, data, False, verbose, options)
    except TimeoutError:
        return BackendResult("time_limit", compile_seconds=compile_seconds)
    except cp.SolverError as error:  # such as a licence's limit on size
        raise Refusal(str(error)) from error
    except Exception as error:  # each solver has its own kind of error for a bad option
        if settings.options:
            raise InputError(f"{name} did not accept its options: {error}") from error
        raise Refusal(f"{name} could not run: {error}") from error

    ending = backend.ending(raw)
    solution = chain.invert(raw, inverse)  # `unpack_results` would warn, which is not thread-safe
    if solution.status not in cp.settings.ERROR:
        model.unpack(solution)
    result = _interpret(name, solution.status, ending)
    if result.solved and np.isfinite(ending.gap):
        result = replace(result, bound=float(model.objective.value) - max(ending.gap, 0.0))
    if solution.status in (cp.UNBOUNDED, cp.settings.INFEASIBLE_OR_UNBOUNDED):
        result = _infeasible_or_unbounded(model, settings)
    return replace(result, nodes=ending.nodes, compile_seconds=compile_seconds)


def _options(name: str, backend: _Backend, settings: Settings, tight: bool) -> dict[str, Any]:
    """Our tolerances, overruled by the user's options, and the sooner of the two time limits."""
    given = dict(settings.options)
    ours = dict(backend.tight if tight and backend.tight else backend.usual)
    if backend.nested_in is None:
        options = own = ours | given
    else:
        own = ours | {key: given.pop(key) for key in list(given) if "/" in key}
        own |= given.get(backend.nested_in, {})
        options = given | {backend.nested_in: own}
    if np.isfinite(settings.seconds_left):
        if backend.time_option is None:
            raise Refusal(f"time_limit cannot be passed to {name}. Set its own limit in options.")
        theirs = fields.number(backend.time_option, own.get(backend.time_option, fields.LARGEST))
        own[backend.time_option] = max(min(theirs, settings.seconds_left), 1e-6)
    return options


def _interpret(name: str, status: str, ending: _Ending) -> BackendResult:
    solved = status in cp.settings.SOLUTION_PRESENT
    if ending.stopped_by in ("time_limit", "interrupted"):
        return BackendResult(ending.stopped_by, solved)
    if ending.stopped_by == "failed" or (status == cp.USER_LIMIT and name not in _BACKENDS):
        message = f"{name} stopped at a limit of its own, such as the number of iterations."
        return BackendResult("failed", solved, message=message, at_own_limit=True)
    if solved:  # the recheck says how accurately
        return BackendResult("finished", solved, accurate=status == cp.OPTIMAL)
    if status == cp.INFEASIBLE:
        return BackendResult("infeasible")
    return BackendResult("failed", message=f"{name} gave up, with the status {status}.")


def _infeasible_or_unbounded(model: Any, settings: Settings) -> BackendResult:
    """Tell the two apart, by looking for any feasible point."""
    if model.objective.expr.is_constant():
        return BackendResult("infeasible")
    found = run(cp.Problem(cp.Minimize(0), model.constraints), settings)
    return replace(found, outcome="unbounded" if found.solved else found.outcome, solved=False)
