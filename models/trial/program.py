"""A trial over time as rows, which is all that its solvers read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ...base.errors import Refusal
from ..language.constraint import Constraint
from ..language.expression import Expression
from ..language.program import Program
from ..over_time.lattice import Lattice
from ..over_time.rows import write_rows
from ..over_time.view import OverTimeView
from .decision import TrialDecision
from .view import TrialView


@dataclass(frozen=True, eq=False)
class TrialProgram:
    """Maximise `benefit_price` · benefit − `variance_price` · variance, under some constraints.

    With the default prices it is the trial's own problem, with the sign turned.

    Attributes:
        decision: The variables.
        rules: Every constraint but the budget.
        benefit_price: What a unit of benefit is worth.
        variance_price: What a unit of variance costs.
        given_program: The rows, if they are not to be written from the rules.
    """

    decision: TrialDecision
    rules: Sequence[Constraint]
    benefit_price: float = 0.0
    variance_price: float = 1.0
    given_program: Program[OverTimeView] | None = None

    @property
    def lattice(self) -> Lattice:
        """The states."""
        return self.decision.lattice

    @cached_property
    def program(self) -> Program[OverTimeView]:
        """The objective, the budget and the constraints, as rows."""
        if self.given_program is not None:
            return self.given_program
        program = write_rows(TrialView(self.decision), self.rules, self._objective)
        check_affine(program)
        return program

    def _objective(self, view: TrialView) -> Expression:
        variance = view.read(self.decision.variance).sum() * self.variance_price
        return (
            view.by().benefit * self.benefit_price - variance if self.benefit_price else -variance
        )


def check_affine(program: Program[OverTimeView]) -> None:
    """Refuse integers and native constraints, naming the first constraint that has them."""
    if program.natives:
        raise Refusal(
            f"a trial over time cannot honour {program.natives[0].title!r}: it is native."
        )
    if program.has_integers:
        owners = (row.owner for row in program.rows if any(b.integer for b in row.excess.terms))
        raise Refusal(
            f"a trial over time cannot honour {next(owners, 'a constraint')!r}, which needs"
            " integers. To fix the dates, use a blackout. Its rosters list whole people anyway."
        )
