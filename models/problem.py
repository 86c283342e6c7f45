"""What the three problems have in common, which is all that `solve` asks of one."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from copy import copy
from dataclasses import field, fields
from typing import TYPE_CHECKING, Any, ClassVar, Self

from ..base.errors import InputError, unknown
from ..base.fields import store
from .language.algebra import Algebra
from .language.constraint import Constraint
from .language.program import Program


def derived(default: Any = None) -> Any:
    """Declare a field that no user gives, and that `dataclasses.replace` does not pass on."""
    return field(default=default, init=False, repr=False, compare=False)


class Problem(ABC):
    """An immutable statement of a problem. Subclasses are frozen dataclasses.

    All that one holds is in its fields. Anything else is a cache, worked out from those.
    """

    noun: ClassVar[str]  # what messages call one

    if TYPE_CHECKING:  # a subclass may work these out once, or on each use

        @property
        def program(self) -> Program[Any]:
            """The objective and the constraints, as rows."""

        @property
        def rules(self) -> tuple[Constraint, ...]:
            """The constraints, each as a `Constraint`."""

    @property
    def has_budget(self) -> bool:
        """Whether it has a budget. Only a problem over time can be without one."""
        return True

    @property
    @abstractmethod
    def constraint_names(self) -> tuple[str, ...]:
        """The names of the budget and the other constraints."""

    @abstractmethod
    def without(self, *names: str) -> Self:
        """A copy that is free of the constraints with these `names`."""

    def __getstate__(self) -> dict[str, Any]:
        """Only the fields: a copy works out the rest again, and writes its own rows."""
        state = {own.name: getattr(self, own.name) for own in fields(self)}  # type: ignore[arg-type]
        return state | {"given_program": None}

    def with_program(self, program: Program[Any]) -> Self:
        """For solvers: a copy whose rows are those of this `program`, on the same view.

        That is how tangents take the place of curves. No variant of the copy inherits them.
        """
        return copy(self)._given(given_program=program)

    def _given(self, **derived_fields: Any) -> Self:
        """Fill in derived fields, on a copy that has only just been made."""
        store(self, **derived_fields)
        return self

    def algebra(self, only: str | Iterable[str] = ()) -> Algebra:
        """The model as it was written, in its own names and units. A notebook shows mathematics.

        Entries go by their labels, or else count from 1: `spend[1]` is step 1. Of a long sum or a
        long list of entries, the middle is left out.

        Args:
            only: The names of the constraints to show, such as a result's `conflict`. By default
                the objective and every constraint are shown.
        """
        names = (only,) if isinstance(only, str) else tuple(only)
        program, in_words = self._as_written()
        self._require_constraints(names, *in_words, *(row.owner for row in program.statements))
        return Algebra.of(
            program, in_words, {rule.title: rule.penalty for rule in self.rules}, names
        )

    @abstractmethod
    def _as_written(self) -> tuple[Program[Any], dict[str, str]]:
        """A program that needs no solve first, and in words what its relations do not say."""

    def _require_constraints(self, names: Iterable[str], *also: str) -> None:
        for name in names:
            if name not in (*self.constraint_names, *also):
                raise unknown("constraint", name, self.constraint_names)


def require_problem(given: object) -> Problem:
    """The argument, if it is a problem."""
    if not isinstance(given, Problem):
        raise InputError(
            "expected an OverTimeAllocation, a LearningTargeting or an OverTimeTrial,"
            f" not {type(given).__name__}. To read a file, use forestall.instances.load."
        )
    return given
