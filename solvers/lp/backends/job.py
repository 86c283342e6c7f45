"""What a backend is asked to do, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any

from ....base.errors import InputError, Refusal
from ...interface import Outcome


@dataclass(frozen=True)
class Run:
    """How one solve of a Pyomo model ended, in the units of that model.

    Attributes:
        outcome: Why the solver stopped.
        found: Whether the model's variables now hold a solution.
        bound: The solver's own bound on the optimum, or None.
        duals: By Pyomo constraint, the slope of the optimum in its limit. Empty with integers.
        message: The cause, if the solver stopped short for any reason but time.
        nodes: The branch-and-bound nodes that it visited.
    """

    outcome: Outcome
    found: bool = False
    bound: float | None = None
    duals: Mapping[Any, float] = field(default_factory=dict)
    message: str = ""
    nodes: int = 0


@dataclass(frozen=True)
class Job:
    """A program to minimise, for an adapter, which returns a `Solution`.

    An adapter answers "unbounded" also where its solver cannot tell that from infeasible.

    Attributes:
        path: An MPS file with columns c0, c1… and rows r0, r1…, in a folder free for scratch files.
        rows: The number of rows.
        columns: The number of columns.
        integer: Whether any column must be whole.
        options: The user's options for the solver.
        deadline: When time runs out, by `time.perf_counter`. It may be infinite.
    """

    path: Path
    rows: int
    columns: int
    integer: bool
    options: Mapping[str, Any]
    deadline: float

    @property
    def seconds_left(self) -> float:
        """The time until the deadline, or 0 once it has passed."""
        return max(self.deadline - perf_counter(), 0.0)

    def too_large(self, solver: str) -> Refusal:
        """The error for a model that is beyond the size limit of the solver's licence."""
        return Refusal(
            f"this model, of {self.columns:,} variables and {self.rows:,} rows, is past the size"
            f" limit of your {solver} licence. Use a full licence, or leave out the backend."
        )


def rejected_option(solver: str, name: str, value: object) -> InputError:
    """The error for an option that the solver does not know, or whose value it does not take."""
    return InputError(f"{solver} does not accept the option {name}={value!r}.")


def stopped(solver: str, outcome: Outcome, status: str) -> str:
    """The message for a solver that failed with this status, and none for any other outcome."""
    return f"{solver} ended with: {status}." if outcome == "failed" else ""
