"""CVXPY's SCIP and CPLEX, made to build their models in linear time and within the deadline.

The originals go through the whole matrix for each cone, which takes minutes for a few thousand
people, and no time limit covers it. Subclassing is CVXPY's way to add a solver, but the method that
adds a cone is not documented. The tests run both, and pyproject.toml bounds CVXPY's version.
"""

from typing import Any

from cvxpy.reductions.solvers.conic_solvers.cplex_conif import CPLEX
from cvxpy.reductions.solvers.conic_solvers.scip_conif import SCIP

from ....base.deadline import OutOfTime
from ...interface import Settings


def prompt_solver(name: str, settings: Settings) -> Any:
    """What to hand CVXPY for the solver of this name. Its solve may raise `OutOfTime`."""
    solver = {"SCIP": _PromptScip, "CPLEX": _PromptCplex}.get(name)
    return name if solver is None else solver(settings)


class _Prompt:
    """Keeps the matrix by rows, and takes the time spent building off the solver's own limit."""

    options_key: str
    time_key: str

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings

    def name(self) -> str:
        return f"{super().name()} via CVXPY"  # type: ignore[misc]  # it needs a name of its own

    def solve_via_data(
        self, data: Any, warm_start: bool, verbose: bool, options: Any, cache: Any = None
    ) -> Any:
        self._options, self._matrix = options[self.options_key], data["A"].tocsr()
        return super().solve_via_data(data, warm_start, verbose, options, cache)  # type: ignore[misc]

    def _check_the_clock(self) -> None:
        if self._settings.out_of_time:
            raise OutOfTime
        if self.time_key in self._options:
            seconds = min(self._options[self.time_key], self._settings.seconds_left)
            self._options[self.time_key] = seconds


class _PromptScip(_Prompt, SCIP):  # type: ignore[misc]
    options_key, time_key = "scip_params", "limits/time"

    def add_model_soc_constr(self, model: Any, variables: Any, rows: Any, A: Any, b: Any) -> Any:
        self._check_the_clock()
        matrix = self._matrix
        entries = {
            (row, matrix.indices[at]): matrix.data[at]
            for row in rows
            for at in range(matrix.indptr[row], matrix.indptr[row + 1])
        }
        return super().add_model_soc_constr(model, variables, rows, entries, b)


class _PromptCplex(_Prompt, CPLEX):  # type: ignore[misc]
    options_key, time_key = "cplex_params", "timelimit"

    def add_model_soc_constr(self, model: Any, variables: Any, rows: Any, _: Any, vec: Any) -> Any:
        self._check_the_clock()
        return super().add_model_soc_constr(model, variables, rows, self._matrix, vec)
