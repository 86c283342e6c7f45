"""The MILP as a file for any other solver."""

from pathlib import Path

from ...models import fields
from ...models.over_time.problem import OverTimeAllocation
from .milp import to_pyomo


def write_model(problem: OverTimeAllocation, path: Path, full: bool = True) -> tuple[int, int]:
    """Write LP or MPS, by the file's ending, and count the variables and the rows."""
    ending = fields.choice("model format", path.suffix or "none", (".lp", ".mps"))
    model = to_pyomo(problem, full=full)
    from pyomo.opt import WriterFactory

    WriterFactory(ending[1:])(model, str(path), lambda _: True, {"symbolic_solver_labels": True})
    return model.nvariables(), model.nconstraints()
