"""Running a Pyomo model on HiGHS or on any other Pyomo solver. This module imports Pyomo."""

import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from subprocess import TimeoutExpired
from typing import Any

import highspy
import pyomo.environ as pyo
from pyomo.common.errors import ApplicationError
from pyomo.common.log import LoggingIntercept
from pyomo.contrib.solver.common.results import SolutionStatus, TerminationCondition
from pyomo.contrib.solver.common.util import IncompatibleModelError
from pyomo.contrib.solver.solvers.highs import Highs

from ...models.errors import InputError, Refusal, unknown
from ..interface import Outcome, Settings

# The defaults would call a gap of 1e-4 optimal.
_HIGHS_OPTIONS = {
    "mip_rel_gap": 1e-7,
    "mip_abs_gap": 1e-10,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "mip_feasibility_tolerance": 1e-9,
}
_OTHER_OPTIONS: dict[str, dict[str, float]] = {
    "cbc": {
        "primalTolerance": 1e-9,
        "dualTolerance": 1e-9,
        "integerTolerance": 1e-9,
        "increment": 0,
    },
}


@dataclass(frozen=True)
class Run:
    """How one call ended. If `found`, the model's variables hold the solution."""

    outcome: Outcome
    found: bool = False
    bound: float | None = None
    duals: Mapping[Any, float] = field(default_factory=dict)
    message: str = ""


class _FineHighs(Highs):  # type: ignore[misc]
    """HiGHS drops coefficients under 1e-9 as it loads them, before Pyomo passes any option.

    A rare state could then be treated for nothing. Branching is safer without such numbers, and
    its answer is solved again as a linear program anyway.
    """

    def add_block(self, block: Any) -> None:
        self._solver_model.setOptionValue("small_matrix_value", 1e-12)
        super().add_block(block)


def run(model: Any, settings: Settings, seconds: float | None, integer: bool) -> Run:
    """Solve within the time given. Duals come back only if the model has no free integers."""
    if (settings.backend or "highs").casefold() == "highs":
        with _interruptible():
            return _run_highs(model, settings.options, seconds, integer)
    return _run_other(model, settings, seconds, integer)


@contextmanager
def _interruptible() -> Iterator[None]:
    """HiGHS stops on Ctrl-C, but swallows the exception. Raise it again."""
    handler, pressed = signal.getsignal(signal.SIGINT), False
    if (
        handler is not signal.default_int_handler
        or threading.current_thread() != threading.main_thread()
    ):
        yield
        return

    def note(*_: object) -> None:
        nonlocal pressed
        pressed = True
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if pressed:
        raise KeyboardInterrupt


def _run_highs(model: Any, options: Mapping[str, Any], seconds: float | None, integer: bool) -> Run:
    _check_options(options)
    try:
        results = (Highs() if integer else _FineHighs()).solve(
            model,
            time_limit=seconds,
            solver_options={**_HIGHS_OPTIONS, **options},
            load_solutions=False,
            raise_exception_on_nonoptimal_result=False,
        )
    except IncompatibleModelError as error:
        raise Refusal(f"HiGHS takes only linear constraints. {error}") from error
    outcomes: dict[Any, Outcome] = {
        TerminationCondition.convergenceCriteriaSatisfied: "finished",
        TerminationCondition.provenInfeasible: "infeasible",
        TerminationCondition.infeasibleOrUnbounded: "infeasible",  # every objective here is bounded
        TerminationCondition.maxTimeLimit: "time_limit",
    }
    outcome = outcomes.get(results.termination_condition, "failed")
    message = f"HiGHS ended with {results.termination_condition.name}." * (outcome == "failed")
    if results.solution_status not in (SolutionStatus.optimal, SolutionStatus.feasible):
        return Run(outcome, bound=results.objective_bound, message=message)
    results.solution_loader.load_vars()
    duals = results.solution_loader.get_duals() if outcome == "finished" and not integer else {}
    return Run(outcome, True, results.objective_bound, duals, message)


def _check_options(options: Mapping[str, Any]) -> None:
    """HiGHS would only log a wrong option, and carry on without it."""
    highs = highspy.Highs()
    highs.silent()
    for name, value in options.items():
        if highs.getOptionType(name)[0] != highspy.HighsStatus.kOk:
            raise unknown(
                "HiGHS option", name, (n for n in dir(highspy.HighsOptions) if n[0] != "_")
            )
        if highs.setOptionValue(name, value) != highspy.HighsStatus.kOk:
            raise InputError(f"HiGHS does not accept {value!r} for its option {name}.")


def _run_other(model: Any, settings: Settings, seconds: float | None, integer: bool) -> Run:
    name = str(settings.backend).casefold()
    if name not in pyo.SolverFactory:
        raise unknown("Pyomo solver", name, (n for n in pyo.SolverFactory if n[0] != "_"))
    solver = pyo.SolverFactory(name)
    with LoggingIntercept(module="pyomo"):
        if not solver.available(exception_flag=False):
            raise InputError(f"the Pyomo solver {name!r} is not installed.")
        model.del_component("dual")
        if not integer:
            model.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
        solver.options.update({**_OTHER_OPTIONS.get(name, {}), **settings.options})
        limit = {} if seconds is None else {"timelimit": max(1, round(seconds))}
        try:
            results = solver.solve(model, load_solutions=False, **limit)
        except TimeoutExpired:
            return Run("time_limit")
        except ApplicationError as error:
            return Run("failed", message=f"{name} stopped with an error: {error}")
        ending = str(results.solver.termination_condition)
        outcomes: dict[str, Outcome] = {
            "optimal": "finished",
            "infeasible": "infeasible",
            "other": "infeasible" if name == "glpk" else "failed",  # as its presolve reports it
            "maxTimeLimit": "time_limit",
            "feasible": "time_limit",
        }
        outcome = outcomes.get(ending, "failed")
        if outcome not in ("finished", "time_limit") or not len(results.solution):
            return Run(outcome, message=f"{name} ended with {ending}." * (outcome == "failed"))
        model.solutions.load_from(results)
    reached = pyo.value(next(model.component_data_objects(pyo.Objective)), exception=False)
    bound = reached if outcome == "finished" else None
    return Run(outcome, True, bound, {} if integer else model.dual)
