"""Running constraints and an objective on a view, and collecting what they yield as rows."""

import reprlib
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Generic

import numpy as np

from ...base.arrays import Floats
from ...base.errors import InputError
from .affine import Affine, Block, Relation
from .constraint import Constraint, NativeConstraint, Rule, several
from .program import AnyView, Program, Row
from .view import Record, unique

Objective = Callable[[Any], Any]  # from a view to an expression, after any relations


class Writer(Generic[AnyView]):
    """Gathers the rows and the variables of one program, written on copies of `view`."""

    def __init__(self, view: AnyView) -> None:
        self.view = view
        self.rows: list[Row] = []
        self.variables: list[Block] = []
        self.natives: list[NativeConstraint] = []
        self.blocks_read: dict[Block, None] = {}

    def add(self, constraint: Constraint, view: AnyView | None = None) -> tuple[list[Row], Record]:
        """Run a constraint on its own copy of a view. Return its rows, and what else it did."""
        if not isinstance(self.view, constraint.view_type):
            raise InputError(f"constraint {constraint.title!r} is for the other problem.")
        own = (view or self.view).for_one_constraint(block.name for block in self.variables)
        with _blaming(constraint):
            rows = list(self._rows(constraint, several(constraint.relations(own))))
        self.rows += rows
        self.variables += own.record.variables
        self.blocks_read |= own.record.blocks_read
        if isinstance(constraint, NativeConstraint):
            self.natives.append(constraint)
        return rows, own.record

    def add_objective(self, objective: Objective) -> Affine:
        """Run an objective, and return its expression. Its relations become definitions."""
        expressions: list[Affine] = []

        def definitions(view: AnyView) -> Iterator[Relation]:
            for item in _yielded_and_returned(objective(view)):
                if isinstance(item, Affine):
                    expressions.append(_checked(item <= 0).excess)
                elif isinstance(item, Relation | bool | np.bool_):
                    yield _checked(item).as_definition()

        self.add(Rule(definitions, name="objective"))
        if [len(expression) for expression in expressions] != [1]:
            raise InputError(
                "objective must return one expression with one entry, such as view.benefit.sum()."
            )
        return expressions[0]

    def program(self, **rest: Any) -> Program[AnyView]:
        """What has been written, with the `rest` of the program's fields."""
        parts = tuple(self.rows), tuple(self.natives), tuple(self.variables)
        return Program(self.view, *parts, blocks_read=tuple(self.blocks_read), **rest)

    def _rows(self, constraint: Constraint, relations: Iterable[object]) -> Iterator[Row]:
        title, taken = constraint.title, {row.name for row in self.rows}
        for relation in map(_checked, relations):
            if len(relation.excess):
                part = relation.name or ("definition" if relation.defining else "")
                name = unique(f"{title}.{part}" if part else title, taken)
                taken.add(name)
                penalty = None if relation.defining else constraint.penalty
                yield Row(
                    name, title, relation.excess, relation.equality, penalty, relation.defining
                )


def write_program(
    view: AnyView,
    constraints: Iterable[Constraint],
    objective: Objective | None = None,
    on_numbers: Callable[[Mapping[Block, Floats]], AnyView] | None = None,
) -> Program[AnyView]:
    """The program of these constraints and this objective.

    `on_numbers` gives the view's twin in plain numbers, on which the recheck writes them again.
    """
    listed, writer = tuple(constraints), Writer(view)
    for constraint in listed:
        writer.add(constraint)
    expression = writer.add_objective(objective) if objective else None
    if on_numbers is None:
        return writer.program(objective=expression)
    return writer.program(
        objective=expression,
        on_numbers=lambda values: write_program(on_numbers(values), listed, objective),
    )


@contextmanager
def _blaming(constraint: Constraint) -> Iterator[None]:
    """Name the constraint in any error that it raises."""
    title = constraint.title
    who = "objective" if title == "objective" else f"constraint {title!r}"
    try:
        yield
    except InputError as error:
        raise type(error)(f"{who}: {error}") from error
    except Exception as error:
        error.add_note(f"This happened in the {who}.")
        raise


def _yielded_and_returned(given: Any) -> Iterator[Any]:
    if not isinstance(given, Generator):
        yield from several(given)
    elif (returned := (yield from given)) is not None:
        yield returned


def _checked(given: object) -> Relation:
    if isinstance(given, bool | np.bool_):  # an empty sum compares as plain Python
        given = Affine.of(0.0 if given else 1.0) <= 0
    if not isinstance(given, Relation):
        raise InputError(f"it must yield comparisons such as x <= 1, not {reprlib.repr(given)}.")
    excess = given.excess
    if not given.equality and (unlimited := np.isneginf(excess.constant)).any():
        excess = excess[~unlimited]
    numbers = (excess.constant, *(matrix.data for matrix in excess.terms.values()))
    if not all(np.isfinite(part).all() for part in numbers):
        raise InputError("it holds a NaN or an infinite number.")
    return replace(given, excess=excess)
