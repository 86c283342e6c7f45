"""What a backend is asked to do."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ....base.deadline import seconds_left
from ....base.errors import InputError, Refusal
from ...interface import Outcome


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
        return seconds_left(self.deadline)

    @property
    def outcome_without_a_status(self) -> Outcome:
        """How a program ended that did not say so itself."""
        return "failed" if self.seconds_left else "time_limit"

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
