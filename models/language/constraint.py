"""The interface that built-in constraints and users' own share."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar, Self

from ...base import fields
from ...base.errors import InputError
from .relation import Relation
from .view import View, unique


@dataclass(frozen=True, kw_only=True)
class Constraint:
    """A named rule. Subclass it as a frozen dataclass and write `relations`.

    Args:
        name: What results and errors call it. By default, its kind or its class's name.
        penalty: Makes the rule soft: each unit by which it is broken costs this much objective.
            By default the rule is hard.
    """

    kind: ClassVar[str] = ""  # its name in instance files
    view_type: ClassVar[type[View]] = View  # narrowed by rules that fit only one problem

    name: str = field(default="", repr=False)
    penalty: float | None = field(default=None, repr=False)

    def relations(self, view: Any) -> Iterable[Relation]:
        """The comparisons that must hold, written on the `view` of the decision.

        It runs once to build the model and again to recheck an answer, and must yield the same
        relations each time.
        """
        raise InputError(f"{type(self).__name__} must define relations(self, view).")

    @property
    def title(self) -> str:
        """The name that results and errors use."""
        return self.name or self.kind or type(self).__name__

    def named(self, name: str) -> Self:
        """The same rule under another name."""
        return self._with(name=fields.text("name", name))

    def soft(self, penalty: float) -> Self:
        """The same rule, which may now be broken at this cost for each unit."""
        return self._with(penalty=fields.number("penalty", penalty, least=0))

    def _with(self, **changes: object) -> Self:
        changed = copy(self)  # `dataclasses.replace` would fail on a subclass with its own __init__
        fields.store(changed, **changes)
        return changed


@dataclass(frozen=True)
class Rule(Constraint):
    """A constraint written as a plain function of the view. Also works as a decorator.

    Args:
        function: Takes the view, and returns or yields comparisons.
    """

    function: Callable[[Any], Iterable[Relation] | Relation]

    @property
    def title(self) -> str:
        return self.name or _name_of(self.function)

    def relations(self, view: Any) -> Iterable[Relation]:
        return several(self.function(view))


@dataclass(frozen=True, kw_only=True)
class NativeConstraint(Constraint):
    """A rule beyond affine relations, written with the modelling library's own objects."""

    def relations(self, view: Any) -> Iterable[Relation]:
        return ()

    def native(self, model: Any) -> Iterable[Any]:
        """Pyomo relations on the Pyomo model, or CVXPY constraints on the CVXPY one."""
        raise InputError(f"{type(self).__name__} must define native(self, model).")


@dataclass(frozen=True)
class NativeRule(NativeConstraint):
    """A native constraint written as a plain function. Also works as a decorator.

    Args:
        function: Takes the Pyomo or CVXPY model, and returns or yields that library's relations.
    """

    function: Callable[[Any], Any]

    @property
    def title(self) -> str:
        return self.name or _name_of(self.function)

    def native(self, model: Any) -> Iterable[Any]:
        return several(self.function(model))


def as_constraints(given: object, reserved: Iterable[str]) -> tuple[Constraint, ...]:
    """A problem's `constraints` field: functions wrapped, and every title distinct."""
    checked: list[Constraint] = []
    taken = list(reserved)
    for item in fields.items("constraints", given):
        if isinstance(item, type) or not (isinstance(item, Constraint) or callable(item)):
            raise InputError(
                f"constraints must hold constraint objects or functions, not {item!r}."
            )
        constraint = item if isinstance(item, Constraint) else Rule(item)
        if constraint.penalty is not None:
            constraint = constraint.soft(constraint.penalty)
        elif _has_a_penalty_that_is_no_field(type(constraint)):
            raise InputError(
                f"{type(constraint).__name__} sets penalty on the class, where it has no effect."
                " Call .soft(penalty), or make it a dataclass's field: `penalty: float = ...`."
            )
        taken.append(unique(fields.text("name", constraint.title), taken))
        checked.append(constraint if taken[-1] == constraint.title else constraint.named(taken[-1]))
    return tuple(checked)


def _has_a_penalty_that_is_no_field(kind: type[Constraint]) -> bool:
    return isinstance(kind.penalty, Real) and kind.__dataclass_fields__["penalty"].default is None


def _name_of(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def several(returned: Any) -> Iterator[Any]:
    """Everything that a user's function returned or yielded, with any lists in it opened up."""
    if isinstance(returned, Generator):
        finish: list[Any] = []

        def noting_its_return() -> Iterator[Any]:
            finish.append((yield from returned))

        for item in noting_its_return():
            yield from several(item)
        if finish[0] is not None:
            yield from several(finish[0])
    elif isinstance(returned, list | tuple) or hasattr(returned, "__next__"):
        for item in returned:
            yield from several(item)
    else:
        yield returned
