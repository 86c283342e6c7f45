"""A problem's constraints, written out as named rows that solvers and the checker share."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
from scipy.sparse import csr_array

from .affine import Affine, Block, Relation
from .arrays import Floats
from .constraint import Constraint, NativeConstraint, View, several, unique
from .errors import InputError

AnyView = TypeVar("AnyView", bound=View)


@dataclass(frozen=True, eq=False)
class Row:
    """`excess <= 0` or `excess == 0`, from the constraint titled `owner`."""

    name: str
    owner: str
    excess: Affine
    equality: bool = False
    penalty: float | None = None
    defining: bool = False

    @property
    def price_range(self) -> tuple[float, float]:
        """Where a valid price lies: nobody pays more for a unit than breaking the rule costs."""
        most = np.inf if self.penalty is None else self.penalty
        return (-most if self.equality else 0.0), most

    def where_decided(self) -> "Row":
        """The row without its entries that no variable can change."""
        return replace(self, excess=self.excess[self.excess.holds_variables()])

    def violation(self, values: Mapping[Block, Floats]) -> Floats:
        """By how much each entry is broken, in the row's own units."""
        excess = self.excess.value(values)
        return np.abs(excess) if self.equality else np.maximum(excess, 0)


@dataclass(frozen=True, eq=False)
class Program(Generic[AnyView]):
    """The rows of one problem, the view that they are written on, and its native constraints."""

    view: AnyView
    rows: tuple[Row, ...]
    natives: tuple[NativeConstraint, ...]

    @classmethod
    def of(cls, view: AnyView, constraints: Iterable[Constraint]) -> "Program[AnyView]":
        """Show the view to each constraint and collect what it yields."""
        rows: list[Row] = []
        natives = []
        for constraint in constraints:
            if not isinstance(view, constraint.view_type):
                raise InputError(f"constraint {constraint.title!r} is for the other problem.")
            try:
                rows += _rows(constraint, view, [row.name for row in rows])
            except InputError as error:
                raise type(error)(f"constraint {constraint.title!r}: {error}") from error
            except Exception as error:
                error.add_note(f"This happened in the constraint {constraint.title!r}.")
                raise
            if isinstance(constraint, NativeConstraint):
                natives.append(constraint)
        return cls(view, tuple(rows), tuple(natives))

    @property
    def variables(self) -> list[Block]:
        """The auxiliary variables."""
        return self.view.variables

    @property
    def has_integers(self) -> bool:
        """Whether any auxiliary variable must be whole."""
        return any(block.integer for block in self.variables)

    @property
    def is_linear(self) -> bool:
        """Whether it has no integers and no native constraints, so prices can prove its bound."""
        return not (self.natives or self.has_integers)

    @cached_property
    def scales(self) -> dict[Block, Floats]:
        """The typical size of every variable. An auxiliary's comes from the rows that hold it."""
        blocks = dict.fromkeys(
            [*(b for row in self.rows for b in row.excess.terms), *self.variables]
        )
        scales = {
            block: np.broadcast_to(1.0 if block.scale is None else block.scale, block.size)
            for block in blocks
            if block.scale is not None or block.integer
        }
        while missing := [block for block in blocks if block not in scales]:
            # An integer's coefficient may be a big-M, so it is the last thing to go by.
            continuous = {block: scale for block, scale in scales.items() if not block.integer}
            found = self._implied(missing, continuous) or self._implied(missing, scales)
            scales |= found or {missing[0]: np.ones(missing[0].size)}
        return scales

    def magnitude(self, row: Row) -> Floats:
        """The size of each entry's largest term. Dividing by it frees the row of its units."""
        own = {b: np.broadcast_to(b.scale, b.size) for b in row.excess.terms if b.scale is not None}
        largest = _largest_term(
            row.excess, own if len(own) == len(row.excess.terms) else self.scales
        )
        fallback = np.where(row.excess.constant == 0, 1.0, np.abs(row.excess.constant))
        return np.where(largest > 0, largest, fallback)

    def _implied(self, blocks: list[Block], known: Mapping[Block, Floats]) -> dict[Block, Floats]:
        """For each block that shares a row with a known one, the size that would balance it."""
        ratios: dict[Block, list[float]] = {block: [] for block in blocks}
        for row in self.rows:
            for block in ratios.keys() & row.excess.terms.keys():
                own = _largest_term(row.excess, {block: np.ones(block.size)})
                others = _largest_term(row.excess, known)
                both = (own > 0) & (others > 0)
                ratios[block] += list(others[both] / own[both])
        return {block: np.full(block.size, np.median(r)) for block, r in ratios.items() if r}


def _rows(constraint: Constraint, view: View, taken: list[str]) -> Iterator[Row]:
    for relation in map(_checked, several(constraint.relations(view))):
        if len(relation.excess):
            part = relation.name or ("definition" if relation.defining else "")
            taken.append(unique(f"{constraint.title}.{part}" if part else constraint.title, taken))
            penalty = None if relation.defining else constraint.penalty
            yield Row(
                taken[-1],
                constraint.title,
                relation.excess,
                relation.equality,
                penalty,
                relation.defining,
            )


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


def _largest_term(expression: Affine, scales: Mapping[Block, Floats]) -> Floats:
    largest = np.zeros(len(expression))
    for block, matrix in expression.terms.items():
        if block in scales:
            np.maximum.at(
                largest,
                _row_of_each_entry(matrix),
                np.abs(matrix.data) * scales[block][matrix.indices],
            )
    return largest


def _row_of_each_entry(matrix: csr_array) -> np.ndarray:
    return np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))
