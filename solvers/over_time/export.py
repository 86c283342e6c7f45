"""The MILP as a file for any other solver."""

from pathlib import Path

from ...models import fields
from ...models.errors import Refusal
from ...models.over_time.problem import OverTimeAllocation
from .milp import to_pyomo


def write_model(problem: OverTimeAllocation, path: Path, ranks: bool = True) -> tuple[int, int]:
    """Write LP or MPS, by the file's ending, and count the variables and the rows."""
    ending = fields.choice("model format", path.suffix or "none", (".lp", ".mps"))
    if not isinstance(problem, OverTimeAllocation):
        raise Refusal(
            "LP and MPS files hold linear models, and program (1) is not one. Use to_cvxpy."
        )
    model = to_pyomo(problem, ranks)
    from pyomo.opt import WriterFactory

    WriterFactory(ending[1:])(model, str(path), lambda _: True, {"symbolic_solver_labels": True})
    return model.nvariables(), model.nconstraints()
