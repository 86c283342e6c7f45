"""`to_pyomo`: the MILP as a model for the user to read, change or solve."""

from dataclasses import replace
from typing import Any

from ...base.errors import require
from ...models.over_time.problem import OverTimeAllocation
from ...models.result import Status
from ..interface import Settings
from ..solving import prepared, solve_with
from .milp.formulation import Submodel, formulate
from .milp.runs import Runner
from .milp.solver import solve_in_order, whole_model

_SECONDS_TO_FIND_BINARIES = 20


def to_pyomo(problem: OverTimeAllocation, *, full: bool = True) -> Any:
    """The MILP as a Pyomo `ConcreteModel`, in the problem's own units.

    Args:
        problem: The problem to write.
        full: Whether to write every rank binary, which is the default. Otherwise the problem is
            solved first, for up to 20 s, and only the binaries that this took are written. That
            model has the same optimum, but may lose the order if it is changed.

    Raises:
        Refusal: The problem is not an over-time allocation, or is past `milp`'s size limit.
    """
    from .milp.pyomo_model import PyomoModel

    require(problem, OverTimeAllocation, "a MILP", "For program (1), use to_cvxpy.")
    problem = prepared(problem, Settings())
    submodel = whole_model(problem) if full or not problem.ranked else _needed_for_order(problem)
    return PyomoModel(formulate(problem, replace(submodel, all_tallies=True)), natural=True).model


def _needed_for_order(problem: OverTimeAllocation) -> Submodel:
    """The submodel with the rank binaries that a solve takes, or all of them if it is too slow."""
    settings = Settings(time_limit=_SECONDS_TO_FIND_BINARIES)
    if problem.program.is_linear:
        plan = solve_with(problem, "auto", settings)
        if plan.status == Status.OPTIMAL and plan.proof == "prices":  # a bound that ignores order
            return Submodel()
    runner = Runner(problem, settings)
    answer = solve_in_order(runner, Submodel())
    if answer.outcome == "interrupted":
        raise KeyboardInterrupt
    return runner.submodel if answer.outcome == "finished" else whole_model(problem)
