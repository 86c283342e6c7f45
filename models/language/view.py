"""What the views of every problem have in common: reading variables, and making new ones."""

import math
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from ...base import fields
from ...base.arrays import Floats
from ...base.errors import InputError
from .affine import Affine, Block
from .expression import Expression, lined_up
from .functions import Amount
from .layout import Axis, Layout
from .relation import Relation

MOST_VARIABLES = 50_000_000  # one for each person of the largest table
_ROUNDING = 1e-9  # so that a whole variable with a limit such as 0.3 / 0.1 can reach 3

Limits = tuple[Floats, Floats]  # the least and the most of each entry


@dataclass
class Record:
    """What one constraint did with its view, besides yielding relations."""

    taken_names: tuple[str, ...] = ()  # of the variables that exist already
    variables: list[Block] = field(default_factory=list)
    limits: list[Relation] = field(default_factory=list)  # on variables, entry by entry
    blocks_read: dict[Block, None] = field(default_factory=dict)
    fees: list[Expression] = field(default_factory=list)
    reads_scenario: bool = False  # whether it would come out differently in another scenario
    names_scenario: bool = False  # whether it picks out or compares scenarios
    reads_budget: bool = False  # whether it may come out differently at another budget


class View:
    """What a constraint sees of the decision. Each problem adds its own entries.

    Every constraint is handed a copy with a fresh `record`, so none can change what another sees.
    """

    maximises: ClassVar[bool] = False  # whether an objective written on it is maximised
    _reserved_names: ClassVar[tuple[str, ...]] = ()  # of the variables that the problem may add

    def __init__(self) -> None:
        self.record = Record()
        self.numbers: Mapping[Block, Floats] | None = None  # the decision, during a recheck

    def variable(
        self,
        name: str,
        size: Any = 1,
        *,
        lower: Any = -np.inf,
        upper: Any = np.inf,
        integer: bool = False,
    ) -> Expression:
        """New variables, for the solver to choose. Their values appear in `result.variables`.

        Args:
            name: What results and exports call them. Each call makes new variables, so a name that
                is taken gets a number.
            size: How many there are, or a shape such as `(2, 6)`. Labels may stand for any length:
                `view.groups`, or `(view.steps, view.groups)`.
            lower: The least that each may be: a number or an array. By default there is no limit.
            upper: The most that each may be, in the same way.
            integer: Whether each must be a whole number.
        """
        layout = self._layout(size)
        lowers, uppers = _for_each("lower", lower, layout), _for_each("upper", upper, layout)
        if fields.flag("integer", integer):
            lowers, uppers = np.ceil(lowers - _ROUNDING) + 0.0, np.floor(uppers + _ROUNDING)
        if not ((lowers <= uppers) & (lowers < np.inf) & (uppers > -np.inf)).all():
            raise InputError(f"the variable {name!r} has no value between its lower and upper.")
        taken = [*self.record.taken_names, *(block.name for block in self.record.variables)]
        name = unique(fields.text("name", name), [*taken, *self._reserved_names])
        least, most = (float(lowers.min()), float(uppers.max())) if layout.size else (0.0, 0.0)
        block = Block(name, layout.size, least, most, integer, labels=layout.labels, layout=layout)
        self.record.variables.append(block)
        variables = Expression(self._entries(self._as_solved(block)), layout)
        if (lowers > least).any():
            self.record.limits.append((variables >= lowers.reshape(layout.shape)).as_definition())
        if (uppers < most).any():
            self.record.limits.append((variables <= uppers.reshape(layout.shape)).as_definition())
        return variables

    def binary(self, name: str, size: Any = 1) -> Expression:
        """New variables that are each 0 or 1. `name` and `size` are as in `variable`."""
        return self.variable(name, size, lower=0, upper=1, integer=True)

    # For the problems themselves

    def for_one_constraint(self, taken_names: Iterable[str]) -> Self:
        """A copy to hand to one constraint, whose new variables will avoid these names."""
        own = copy(self)
        own.record = Record(tuple(taken_names))
        return own

    def on_numbers(self, values: Mapping[Block, Floats]) -> Self:
        """A copy whose entries are plain numbers, given the value of every block."""
        twin = copy(self)
        twin.numbers = values
        return twin

    def read(self, block: Block) -> Expression:
        """A block of the problem's own variables, as an expression."""
        self.record.blocks_read[block] = None
        return Expression(self._entries(block), Layout.vector(block.size, block.labels))

    def amount(
        self, name: str, meaning: Affine, layout: Layout, among: tuple[str, ...] = ()
    ) -> Expression:
        """An expression that is printed under its `name`, and not as its `meaning`."""
        if self.numbers is not None:
            return Expression(meaning, layout)
        block = Amount(name, layout.size, layout=layout, meaning=meaning, among=among)
        return Expression(block.itself, layout)

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The axes that a variable is known to lie along, if it is given the same labels."""
        return ()

    def limits(self, block: Block) -> Limits:
        """The least and the most that a block's variables can be, whatever the constraints."""
        return np.full(block.size, float(block.lower)), np.full(block.size, float(block.upper))

    def facts(self) -> list[Affine]:
        """Further vectors that are at most 0 at every decision."""
        return []

    def in_common(self, expression: Affine, way: int) -> Affine:
        """The expression in one kind of variable, so that a cap on one amount limits the others.

        It is never less if `way` is 1, and never more if it is −1.
        """
        return expression

    def _entries(self, block: Block) -> Affine:
        if self.numbers is None:
            return Affine(Affine.of(block).terms, np.zeros(block.size))
        return Affine.of(self.numbers[block])

    def _as_solved(self, block: Block) -> Block:
        """During a recheck, the variable of the first run that this one repeats."""
        if self.numbers is None:
            return block
        for solved in self.numbers:
            is_a_users = type(solved) is Block and solved.layout is not None
            if is_a_users and (solved.name, solved.size) == (block.name, block.size):
                return solved
        raise InputError(f"it made the variable {block.name!r} on one run and not on another.")

    def _layout(self, size: Any) -> Layout:
        """The layout of new variables, from a length, a shape, labels, or a mix of them."""
        is_shape = isinstance(size, tuple | list) and not any(isinstance(s, str) for s in size)
        shape, axes = [], []
        for length in size if is_shape else [size]:
            axis = self._axis(length) if fields.is_list(length) else None
            shape.append(len(axis.labels) if axis else fields.whole("size", length))
            axes.append(axis)
        if math.prod(shape) > MOST_VARIABLES:
            raise InputError(f"a variable may have up to {MOST_VARIABLES:,} entries, not {shape}.")
        return Layout(tuple(shape), tuple(axes))

    def _axis(self, given: Iterable[object]) -> Axis:
        labels = tuple(map(str, given))
        if len(set(labels)) < len(labels):
            raise InputError("a variable's labels must each be different.")
        return next((axis for axis in self.axes if axis.labels == labels), Axis(labels))


def _for_each(field: str, limit: Any, layout: Layout) -> Floats:
    """A variable's lower or upper limit: one number, or else one for each entry."""
    if isinstance(limit, Real):
        return np.array([float(limit)])
    if limit is None:
        raise InputError(f"{field} cannot be None. For no limit, leave it out.")
    if isinstance(limit, Expression):
        raise InputError(f"{field} must be plain numbers. Yield a limit that holds a decision.")
    stand_in = Expression(Affine.of(Block("it", layout.size)), layout)
    (_, limits), shared = lined_up(stand_in, limit)
    if shared.shape != layout.shape:
        raise InputError(f"{field} has the shape {shared.shape}, and the variable {layout.shape}.")
    return limits.constant


def unique(name: str, taken: Iterable[str]) -> str:
    """The name itself if it is free, or else "name 2", "name 3" and so on."""
    used, candidate, count = set(taken), name, 1
    while candidate in used:
        count += 1
        candidate = f"{name} {count}"
    return candidate
