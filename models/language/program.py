"""A problem's constraints, written out as named rows that solvers and the checker share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from ...base.arrays import Flags, Floats
from .affine import Affine, Block
from .constraint import NativeConstraint
from .view import View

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
    entries: Flags | None = None  # which of the relation's entries it holds, if not all

    @property
    def price_range(self) -> tuple[float, float]:
        """Where a valid price lies: nobody pays more for a unit than breaking the rule costs."""
        most = np.inf if self.penalty is None else self.penalty
        return (-most if self.equality else 0.0), most

    def where_decided(self) -> Row:
        """The row without its entries that no variable can change."""
        decided = self.excess.holds_variables()
        return replace(self, excess=self.excess[decided], entries=decided)

    def violation(self, values: Mapping[Block, Floats]) -> Floats:
        """By how much each entry is broken, in the row's own units."""
        excess = self.excess.value(values)
        return np.abs(excess) if self.equality else np.maximum(excess, 0)


@dataclass(frozen=True, eq=False)
class Program(Generic[AnyView]):
    """One problem as rows over variables.

    Attributes:
        view: The view that the rows are written on.
        rows: Every relation, under its own name.
        natives: The constraints that only a modelling library can write.
        variables: The auxiliary variables: those that the decision itself does not determine.
        blocks_read: The view's own variables that any constraint looked at.
        objective: The expression to optimise before penalties, where the problem has one.
        fees: What the constraints take out of the budget.
        settled: The names of rows that were left out, since only past steps bear on them.
        on_numbers: Writes the program again on the plain numbers of a decision, for the recheck.
    """

    view: AnyView
    rows: tuple[Row, ...]
    natives: tuple[NativeConstraint, ...]
    variables: tuple[Block, ...]
    blocks_read: tuple[Block, ...] = ()
    objective: Affine | None = None
    fees: Affine = field(default_factory=lambda: Affine.of(0.0))
    settled: frozenset[str] = frozenset()
    on_numbers: Callable[[Mapping[Block, Floats]], Program[AnyView]] | None = None

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        """Every block that a row or the objective holds, and every auxiliary."""
        expressions = [row.excess for row in self.rows]
        expressions += [] if self.objective is None else [self.objective]
        held = (block for expression in expressions for block in expression.terms)
        return tuple(dict.fromkeys([*held, *self.variables]))

    @cached_property
    def own_variables(self) -> tuple[Block, ...]:
        """The auxiliaries that constraints and the objective made for themselves."""
        return tuple(block for block in self.variables if block not in self.blocks_read)

    @cached_property
    def unit(self) -> float:
        """The size of the objective's largest term, against which rounding is measured."""
        if self.objective is None:
            return 1.0
        return float(self.magnitude(Row("", "", self.objective))[0])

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
        blocks = self.blocks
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
                if not others.any() and known.keys() & row.excess.terms.keys():
                    others = np.abs(row.excess.constant)  # such as amounts that are now in the past
                both = (own > 0) & (others > 0)
                ratios[block] += list(others[both] / own[both])
        return {block: np.full(block.size, np.median(r)) for block, r in ratios.items() if r}


def _largest_term(expression: Affine, scales: Mapping[Block, Floats]) -> Floats:
    largest = np.zeros(len(expression))
    for block, matrix in expression.terms.items():
        if block in scales and matrix.nnz:
            sizes = np.abs(matrix.data) * scales[block][matrix.indices]
            filled = np.flatnonzero(np.diff(matrix.indptr))
            in_block = np.maximum.reduceat(sizes, matrix.indptr[filled])
            largest[filled] = np.maximum(largest[filled], in_block)
    return largest
