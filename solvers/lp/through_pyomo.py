"""Solving a Pyomo model through Pyomo's own interfaces. Importing this module imports Pyomo.

Those disagree on statuses, bounds and time limits, so for the six known solvers this says which
interface to use, and what to believe of it.
"""

import math
import signal
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from subprocess import TimeoutExpired
from typing import Any, NamedTuple

import pyomo.environ as pyo
from pyomo.common.log import LoggingIntercept

from ...base.errors import InputError, Refusal, unknown
from ...models.result import OPTIMALITY
from ..interface import Outcome, Settings
from . import highs
from .backends import cbc, cplex, gurobi, scip
from .backends.dispatch import check_options, solver_behind
from .backends.job import stopped
from .stopping import run_until

# Pyomo swaps the process's output streams and keeps one stack of temporary files.
_ONE_AT_A_TIME = threading.Lock()
_TO_WHOLE_SECONDS = 0.5  # the most that is lost in rounding a limit for Pyomo's `timelimit`


class _Known(NamedTuple):
    """How to call a solver whose options are known here."""

    interface: str
    defaults: Mapping[str, float]
    time_limit_option: str | None = None  # if Pyomo's `timelimit` will not do
    reports_its_bound: bool = True  # as opposed to the objective, whatever the gap was
    title_if_linear: str | None = None  # its name in messages, if it takes only linear rows


_KNOWN = {
    "highs": _Known("highs", highs.DEFAULTS, "time_limit", title_if_linear="HiGHS"),
    "cbc": _Known("cbc", cbc.DEFAULTS, reports_its_bound=False, title_if_linear="CBC"),
    "glpk": _Known("glpk", {}, reports_its_bound=False, title_if_linear="GLPK"),
    "scip": _Known("scip_direct", scip.DEFAULTS, "limits/time"),
    "gurobi": _Known("gurobi_direct", {**gurobi.DEFAULTS, "BarQCPConvTol": 1e-9}, "TimeLimit"),
    "cplex": _Known(
        "cplex_direct", {**cplex.DEFAULTS, "barrier_qcpconvergetol": 1e-9}, "timelimit"
    ),
}
_OUTCOMES: dict[str, Outcome] = {
    "optimal": "finished",
    "globallyOptimal": "finished",
    "locallyOptimal": "finished",
    "feasible": "finished",
    "infeasible": "infeasible",
    "unbounded": "unbounded",
    "infeasibleOrUnbounded": "unbounded",
    "maxTimeLimit": "time_limit",
    "userInterrupt": "interrupted",
}


@dataclass(frozen=True)
class Run:
    """How one solve of a Pyomo model ended, in the units of that model.

    Attributes:
        outcome: Why the solver stopped.
        found: Whether the model's variables now hold a solution.
        bound: The solver's own bound on the optimum, or None.
        duals: By Pyomo constraint, the slope of the optimum in its limit. Empty with integers.
        message: The cause, if the solver stopped short for any reason but time.
        integer: Whether the model has integers that are not fixed.
    """

    outcome: Outcome
    found: bool = False
    bound: float | None = None
    duals: Mapping[Any, float] = field(default_factory=dict)
    message: str = ""
    integer: bool = False


def run_through_pyomo(model: Any, settings: Settings) -> Run:
    """Solve a model that is maximised, and leave any solution in its variables.

    Raises:
        InputError: The backend is unknown or not installed, or does not accept an option.
        Refusal: The model is beyond the solver, or beyond its licence.
    """
    call = _Call(model, settings)
    if not _ONE_AT_A_TIME.acquire(timeout=min(settings.seconds_left, threading.TIMEOUT_MAX)):
        return Run("time_limit")
    try:
        with LoggingIntercept(module="pyomo"):
            run = call.run()
            if run.outcome == "infeasible" and call.integer and not call.nonlinear:
                second_opinion = replace(settings, backend=None, options=highs.SECOND_OPINION)
                run = _Call(model, second_opinion).run()
    finally:
        _ONE_AT_A_TIME.release()
    return replace(run, integer=call.integer)


def fix_integers(model: Any) -> None:
    """Hold the integer variables at their solution."""
    for variable in _integers(model):
        variable.domain = pyo.Reals
        variable.fix(round(variable.value or 0))


class _Call:
    """One model, and the solver that the settings name."""

    def __init__(self, model: Any, settings: Settings) -> None:
        self._model, self._settings = model, settings
        self._name = (settings.backend or "highs").casefold()
        self._known = _KNOWN.get(solver_behind(self._name))
        self._objective = next(model.component_data_objects(pyo.Objective, active=True))
        self.integer = any(True for _ in _integers(model))
        self.nonlinear = _first_nonlinear(model)
        if self._name not in pyo.SolverFactory:
            raise unknown("Pyomo solver", self._name, (n for n in pyo.SolverFactory if n[0] != "_"))
        if self.nonlinear and self._known and self._known.title_if_linear:
            raise Refusal(
                f"{self._known.title_if_linear} takes only linear constraints, and"
                f" {self.nonlinear!r} is not linear. Choose a backend such as scip or gurobi."
            )
        check_options(settings)

    def run(self) -> Run:
        """Solve, and load any solution."""
        run = self._run_once()
        return self._infeasible_or_unbounded() if run.outcome == "unbounded" else run

    def _run_once(self) -> Run:
        name, settings, interface = self._name, self._settings, self._installed_interface()
        if settings.out_of_time:
            return Run("time_limit")
        try:
            results = self._results(interface)
        except TimeoutExpired:
            return Run("time_limit")
        except Exception as error:  # each interface raises its own library's errors
            if "size-limited" in str(error) or "size limits" in str(error):
                raise Refusal(
                    f"this model is past the size limit of your {name} licence."
                ) from error
            if "does not support expressions" in str(error):
                raise Refusal(f"{name} takes only linear and quadratic constraints.") from error
            return Run("failed", message=f"{name} stopped with an error: {error}")
        if results is None:
            return Run("time_limit")

        status = str(results.solver.termination_condition)
        outcome = _OUTCOMES.get(status, "failed")
        # GLPK's interface says only "feasible" of a search that its time limit has ended.
        has_used_its_time = status == "feasible" and settings.seconds_left < _TO_WHOLE_SECONDS
        if has_used_its_time or (outcome != "finished" and settings.out_of_time):
            outcome = "time_limit"
        if outcome == "infeasible" and self.nonlinear and not self._known:
            return Run("failed", message=f"{name} found no feasible point in its own search.")
        message = stopped(name, outcome, status)
        has_values = len(results.solution) and len(results.solution(0).variable)
        is_a_search = self.integer or self.nonlinear
        is_usable = outcome == "finished" or (is_a_search and has_values)
        if outcome in ("infeasible", "unbounded") or not (len(results.solution) and is_usable):
            return Run(outcome, message=message)
        results.solver.status = pyo.SolverStatus.ok  # Pyomo will not load a solve that was stopped
        self._model.solutions.load_from(results)
        if not is_a_search and status == "optimal":
            return Run(
                outcome, True, pyo.value(self._objective), dict(getattr(self._model, "dual", {}))
            )
        bound = self._believed_bound(interface, results, status)
        # A search that has a solution fails only at a limit among the user's options.
        return Run("finished" if outcome == "failed" else outcome, True, bound, message=message)

    def _infeasible_or_unbounded(self) -> Run:
        """Tell the two apart, by looking for any feasible point."""
        expression = self._objective.expr
        self._objective.set_value(0 * next(self._model.component_data_objects(pyo.Var)))
        try:
            check = self._run_once()
        finally:
            self._objective.set_value(expression)
        if check.outcome == "unbounded":
            return Run("infeasible")
        return Run("unbounded" if check.found else check.outcome, message=check.message)

    def _installed_interface(self) -> str:
        """The name of the best of Pyomo's interfaces to this solver that can run here."""
        candidates = [self._name]
        if self._known and not self._name.endswith("_minlp"):
            candidates.insert(0, self._known.interface)
        for candidate in candidates:
            if candidate in pyo.SolverFactory and pyo.SolverFactory(candidate).available(False):
                return candidate
        raise InputError(f"the Pyomo solver {self._name!r} is not installed.")

    def _results(self, interface: str) -> Any:
        """Pyomo's results, with the solution not yet loaded. None if the solver never began."""
        model, solver, seconds = (
            self._model,
            pyo.SolverFactory(interface),
            self._settings.seconds_left,
        )
        options, arguments = self._options(), {"load_solutions": False}
        if math.isfinite(seconds) and self._known and (name := self._known.time_limit_option):
            options[name] = min(options.get(name, seconds), seconds)
        elif math.isfinite(seconds):
            arguments["timelimit"] = max(round(seconds), 1)  # type: ignore[assignment]
        solver.options.update(options)
        model.del_component("dual")
        if not (self.integer or self.nonlinear or interface.startswith("scip")):  # it has no duals
            model.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
        if interface.endswith("_persistent"):
            solver.set_instance(model)
        if interface != "highs":
            ended = solver.solve(model, **arguments)
            if _took_ctrl_c(interface, solver, ended):
                signal.raise_signal(signal.SIGINT)  # pass it on, or a longer job would carry on
            return ended

        def stop() -> None:  # the other solvers watch for Ctrl-C themselves
            if (library := getattr(solver, "_solver_model", None)) is not None:
                library.cancelSolve()

        results: list[Any] = [None]
        run_until(
            self._settings.deadline, lambda: results.append(solver.solve(model, **arguments)), stop
        )
        return results[-1]

    def _options(self) -> dict[str, Any]:
        """Our tolerances, overruled by the user's options however those are spelt."""
        if self._known is None:
            return dict(self._settings.options)
        known = self._known
        ours = {name.casefold(): name for name in (*known.defaults, known.time_limit_option or "")}
        options: dict[str, Any] = dict(known.defaults)
        for given, value in self._settings.options.items():
            name = cplex.parameter_path(given) if known is _KNOWN["cplex"] else given
            options[ours.get(name.casefold(), name)] = value
        return options

    def _believed_bound(self, interface: str, results: Any, status: str) -> float | None:
        """Many interfaces report the objective as the bound, whatever gap the solver stopped at."""
        reached, bound = pyo.value(self._objective), results.problem.upper_bound
        if interface == "scip":  # its program, whose interface reads the bound from the log
            bound = getattr(results.solver, "dual_bound", None)
        known = self._known
        is_exact = known and status == "optimal" and not self._settings.options
        if known and not known.reports_its_bound and is_exact:
            return float(reached)
        if not isinstance(bound, float) or highs.finite_bound(bound) is None:
            return None
        asks_the_solver = (
            known and known.reports_its_bound and interface in (known.interface, "scip")
        )
        leaves_a_gap = bound > reached + OPTIMALITY * abs(reached)
        return bound if asks_the_solver or is_exact or leaves_a_gap else None


def _took_ctrl_c(interface: str, solver: Any, results: Any) -> bool:
    """Whether a library stopped for Ctrl-C. These three keep the signal from Python."""
    if interface == "cplex_direct":
        return cplex.was_aborted(solver._solver_model)
    if interface == "gurobi_direct":
        return "terminated by the user" in str(results.solver.termination_message)
    status = str(results.solver.termination_condition)
    return interface == "scip_direct" and status == "resourceInterrupt"


def _integers(model: Any) -> Iterator[Any]:
    return (v for v in model.component_data_objects(pyo.Var) if v.is_integer() and not v.fixed)


def _first_nonlinear(model: Any) -> str:
    """The name of a component that is not linear, or nothing if all are."""
    for component in model.component_objects(pyo.SOSConstraint, active=True):
        return str(component.name)
    for row in model.component_data_objects(pyo.Constraint, active=True):
        if row.body.polynomial_degree() not in (0, 1):
            return str(row.parent_component().name)
    return ""
