"""The MILP as a file for any other solver."""

from pathlib import Path

from ...base import fields
from ...base.errors import Refusal
from ...models.over_time.problem import OverTimeAllocation
from .native import to_pyomo


def write_model(problem: OverTimeAllocation, path: Path, full: bool = True) -> tuple[int, int]:
    """Write a problem's MILP, with the objective in the problem's units.

    An LP file maximises `utility`. An MPS file minimises `negative_utility`, because that format
    has no way to say "maximise" that every solver reads.

    Args:
        problem: The problem to write.
        path: The file. Its ending, `.lp` or `.mps`, chooses the format.
        full: Whether to write every rank binary, as in `to_pyomo`.

    Returns:
        The number of variables and the number of rows.

    Raises:
        InputError: The file has another ending.
        Refusal: The problem is not over time, or holds what the format cannot express.
    """
    ending = fields.choice("model format", path.suffix or "none", (".lp", ".mps"))
    model = to_pyomo(problem, full=full)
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
    return model.nvariables(), model.nconstraints()
