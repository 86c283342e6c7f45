"""Running constraints and an objective on a view, and collecting what they yield as rows."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, Generic

import numpy as np

from ...base.arrays import Floats
from ...base.errors import InputError
from .affine import Affine, Block
from .constraint import Constraint, NativeConstraint, Rule, several
from .expression import Expression
from .functions import Function
from .lowering import lower
from .program import AnyView, Program
from .relation import Relation, none_left_out
from .row import Row, blaming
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
        self.budget_readers: list[str] = []

    def add(self, constraint: Constraint, view: AnyView | None = None) -> tuple[list[Row], Record]:
        """Run a constraint on its own copy of a view. Return its rows, and what else it did."""
        if not isinstance(self.view, constraint.view_type):
            raise InputError(f"constraint {constraint.title!r} is for the other problem.")
        own = (view or self.view).for_one_constraint(block.name for block in self.variables)
        with blaming(constraint.title), none_left_out():
            yielded = several(constraint.relations(own))
            # A constraint that charges a fee need return nothing.
            relations = (item for item in yielded if item is not None or not own.record.fees)
            rows = list(self._rows(constraint, chain(relations, own.record.limits)))
        self.rows += rows
        self.variables += own.record.variables
        self.blocks_read |= own.record.blocks_read
        if own.record.reads_budget:
            self.budget_readers.append(constraint.title)
        if isinstance(constraint, NativeConstraint):
            self.natives.append(constraint)
        return rows, own.record

    def add_objective(self, objective: Objective) -> Expression:
        """Run an objective, and return its expression. Its relations become definitions."""
        expressions: list[Expression] = []

        def definitions(view: AnyView) -> Iterator[Relation]:
            for item in several(objective(view)):
                if isinstance(item, Expression):
                    self._require_finite(item.affine)
                    expressions.append(item)
                elif item is not None:
                    yield Relation.of(item).as_definition()

        _, record = self.add(Rule(definitions, name="objective"))
        if record.fees:
            raise InputError(
                "objective cannot charge a fee to the budget. Call view.charge in a constraint, or"
                " subtract the fee from what the objective returns."
            )
        if [expression.size for expression in expressions] != [1]:
            raise InputError(
                "objective must return one expression with one entry, such as view.benefit.sum()."
            )
        return expressions[0]

    def program(self, goal: Expression | None = None, **rest: Any) -> Program[AnyView]:
        """What has been written, with this objective and the `rest` of the program's fields."""
        rows = [row for row in self.rows if len(row.excess)]
        lowered = lower(self.view, rows, None if goal is None else goal.affine, self.variables)
        return Program(
            view=self.view,
            rows=tuple(lowered.rows),
            natives=tuple(self.natives),
            variables=(*self.variables, *lowered.variables),
            blocks_read=tuple(self.blocks_read),
            budget_readers=tuple(self.budget_readers),
            objective=lowered.objective,
            statements=tuple(rows),
            left_out=tuple(row for row in self.rows if not len(row.excess)),
            goal=goal,
            switches=tuple(lowered.switches),
            envelopes=tuple(lowered.envelopes),
            **rest,
        )

    def _rows(self, constraint: Constraint, relations: Iterable[object]) -> Iterator[Row]:
        title, taken = constraint.title, {row.name for row in self.rows}
        for relation in map(Relation.of, relations):
            part = relation.name or ("definition" if relation.defining else "")
            name = unique(f"{title}.{part}" if part else title, taken)
            penalty = None if relation.defining else constraint.penalty
            excess, labels = relation.excess, relation.layout.labels
            excess = excess if excess.labels is labels else replace(excess, labels=labels)
            row = Row(name, title, excess, relation.equality, penalty, relation.defining, relation)
            if not row.equality and (unlimited := np.isneginf(excess.constant)).any():
                row = row.taken(~unlimited)
            self._require_finite(row.excess)
            if len(excess):
                taken.add(name)
                yield row

    def _require_finite(self, expression: Affine) -> None:
        if self.view.numbers is not None:  # a logarithm may well be infinite at some decision
            return
        numbers = (expression.constant, *(matrix.data for matrix in expression.terms.values()))
        if not all(np.isfinite(part).all() for part in numbers):
            raise InputError("it holds a NaN or an infinite number.")
        for block in expression.terms:
            if isinstance(block, Function):
                self._require_finite(block.inner)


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
    goal = writer.add_objective(objective) if objective else None
    if on_numbers is None:
        return writer.program(goal)
    return writer.program(
        goal,
        on_numbers=lambda values: write_program(on_numbers(values), listed, objective),
    )
