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
from .scales import largest_term, typical_sizes
from .view import View

AnyView = TypeVar("AnyView", bound=View)

# The objective's unit is at most this many of its smallest term, so that no term is lost in a
# tolerance; but its largest term is at most this many units.
_TO_THE_LEAST, _IN_THE_MOST = 1e3, 1e6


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
        """The size in which solvers measure the objective: as a rule, that of its largest term."""
        terms = self._objective_terms
        return float(np.clip(_TO_THE_LEAST * min(terms), max(terms) / _IN_THE_MOST, max(terms)))

    @cached_property
    def least_term(self) -> float:
        """The typical size of the objective's terms in the block where they are smallest."""
        return min(self._objective_terms)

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
        expressions = [row.excess for row in self.rows]
        sign = 1 if self.view.maximises else -1
        gain = None if self.objective is None else sign * self.objective
        return typical_sizes(self.blocks, expressions, gain)

    def magnitude(self, row: Row) -> Floats:
        """The size of each entry's largest term. Dividing by it frees the row of its units."""
        largest = largest_term(row.excess, self._scales_of(row.excess))
        fallback = np.where(row.excess.constant == 0, 1.0, np.abs(row.excess.constant))
        return np.where(largest > 0, largest, fallback)

    @property
    def _objective_terms(self) -> list[float]:
        """The objective's largest term in each block that it holds."""
        if self.objective is None:
            return [1.0]
        objective = self.objective
        scales = self._scales_of(objective)
        terms = [float(largest_term(objective, {b: scales[b]})[0]) for b in objective.terms]
        return [term for term in terms if term] or [abs(float(objective.constant[0])) or 1.0]

    def _scales_of(self, expression: Affine) -> Mapping[Block, Floats]:
        """`scales`, which need not be worked out if every block here has its own."""
        own = {b: np.broadcast_to(b.scale, b.size) for b in expression.terms if b.scale is not None}
        return own if len(own) == len(expression.terms) else self.scales
