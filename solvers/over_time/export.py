"""The MILP for use elsewhere: as a Pyomo model, or as a file for any other solver."""

from pathlib import Path
from typing import Any, NamedTuple

from ...base import fields
from ...base.errors import Refusal, require
from ...models.over_time.problem import OverTimeAllocation
from ...models.result import Status
from ..agreement import same_answer
from ..choosing import prepared, solve_once
from ..interface import Settings

_SECONDS_TO_TRY_THE_ORDER = 20


class Written(NamedTuple):
    """What an exported file holds.

    Attributes:
        variables: The number of variables.
        rows: The number of rows.
        omits_the_order: Whether the problem is ranked, and its rank binaries were left out.
    """

    variables: int
    rows: int
    omits_the_order: bool


def to_pyomo(problem: OverTimeAllocation, *, full: bool = True) -> Any:
    """The MILP as a Pyomo `ConcreteModel`, in the problem's own names and units.

    Args:
        problem: The problem to write.
        full: Whether a ranked problem always gets its rank binaries, which is the default.
            Otherwise it is solved first, for up to 20 s, and they are left out if the optimum is
            the same without them. That model may lose the order if it is changed.

    Raises:
        Refusal: The problem is not an over-time allocation, is past `milp`'s size limit, or holds
            a logarithm or a power.
    """
    return _model_of(problem, full)[0]


def _model_of(problem: OverTimeAllocation, full: bool) -> tuple[Any, bool]:
    """The Pyomo model, and whether it leaves out a rank order that the problem has."""
    from .paper.pyomo_rows import PyomoProblem  # which imports Pyomo

    require(problem, OverTimeAllocation, "a MILP", "For program (1), use to_cvxpy.")
    problem = prepared(problem, Settings())
    problem.program.require_no_curves("an exported model")
    ranked = problem.imposes_order and (full or _order_may_bind(problem))
    return PyomoProblem(problem, ranked).model, problem.imposes_order and not ranked


def _order_may_bind(problem: OverTimeAllocation) -> bool:
    settings = Settings(time_limit=_SECONDS_TO_TRY_THE_ORDER)
    plan = solve_once(problem, "auto", settings)
    if plan.status != Status.OPTIMAL:
        return True
    if plan.proof != "search":  # a bound that ignores the order
        return False
    return not same_answer(plan, solve_once(problem.without("ranked"), "auto", settings))


def write_model(problem: OverTimeAllocation, path: Path, full: bool = True) -> Written:
    """Write a problem's MILP, with the objective in the problem's units.

    An LP file maximises `utility`. An MPS file minimises `negative_utility`, because that format
    has no way to say "maximise" that every solver reads.

    Args:
        problem: The problem to write.
        path: The file. Its ending, `.lp` or `.mps`, chooses the format.
        full: Whether always to write the rank binaries, as in `to_pyomo`.

    Raises:
        InputError: The file has another ending.
        Refusal: The problem is not over time, or holds what the format cannot express.
    """
    ending = fields.choice("model format", path.suffix or "none", (".lp", ".mps"))
    model, omits_the_order = _model_of(problem, full)
    import pyomo.environ as pyo  # which registers the writers
    from pyomo.opt import WriterFactory

    options = {"symbolic_solver_labels": True}
    if ending == ".mps":
        model.utility.deactivate()
        model.negative_utility = pyo.Objective(expr=-model.utility.expr)
        options["skip_objective_sense"] = True
    try:
        WriterFactory(ending[1:])(model, str(path), lambda _: True, options)
    except (ValueError, RuntimeError) as error:  # a native constraint that is not even quadratic
        raise Refusal(f"this model cannot be written as {ending}: {error}") from error
    return Written(model.nvariables(), model.nconstraints(), omits_the_order)
