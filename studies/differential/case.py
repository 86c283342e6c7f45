"""What each problem's part of the differential test provides: a function from a seed to a `Case`.

A second model restates the problem in the plainest way and shares no arithmetic with `models` or
`solvers`. So a fault in building a row, which the solver and the recheck could both inherit, shows
up as a disagreement.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.random import Generator

FEASIBILITY = 1e-6
"""The share of its own size by which a second model lets a returned decision break a constraint."""


class Undecided(Exception):
    """The second model's own solver failed, so the instance shows nothing."""


@dataclass(frozen=True)
class Score:
    """A returned decision, as the second model sees it.

    Attributes:
        objective: Its objective, with the penalties of soft constraints.
        broken: The hard constraints that it breaks by more than `FEASIBILITY`.
    """

    objective: float
    broken: tuple[str, ...] = ()


class Case(Protocol):
    """One random instance, stated twice: for `solve`, and as a second model."""

    @property
    def problem(self) -> Any:
        """The problem to give to `solve`."""

    @property
    def features(self) -> Collection[str]:
        """The fields and kinds of constraint that it uses, for the report's table of coverage."""

    @property
    def resolution(self) -> float:
        """A difference in the objective that rounding can explain, even if the optimum is 0."""

    def optimum(self) -> float | None:
        """The objective of the second model's best decision, or None if there is no decision.

        Raises:
            Undecided: If its solver fails.
        """

    def score(self, result: Any) -> Score:
        """Evaluate the decision in a result of `solve`, whatever the result's status."""


Draw = Callable[[Generator], Case]
"""Draws a case, using no randomness but the generator's."""
