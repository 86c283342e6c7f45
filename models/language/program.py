"""A problem's constraints, written out as named rows that solvers and the checker share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from ...base.arrays import Floats
from ...base.errors import Refusal
from .affine import Affine, Block
from .constraint import NativeConstraint
from .envelope import Envelope, Tangents
from .expression import Expression
from .functions import Function, complete_functions
from .row import Derived, Switch, speaking_of
from .row import Row as Row
from .scales import largest_term, typical_sizes
from .view import View

AnyView = TypeVar("AnyView", bound=View)

# The objective's unit is at most this many of its smallest term, so that no term is lost in a
# tolerance; but its largest term is at most this many units.
_TO_THE_LEAST, _IN_THE_MOST = 1e3, 1e6


@dataclass(frozen=True, eq=False)
class Program(Generic[AnyView]):
    """One problem as rows over variables.

    Attributes:
        view: The view that the rows are written on.
        rows: The linear rows, each under its own name.
        natives: The constraints that only a modelling library can write.
        variables: The auxiliary variables: those that the decision itself does not determine.
        blocks_read: The view's own variables that any constraint looked at.
        budget_readers: The constraints that read `view.budget`, and "objective" if that does.
        objective: The expression to optimise before penalties, where the problem has one.
        fees: What the constraints take out of the budget.
        left_out: The relations that need no row: each entry has no limit, or is in the past.
        on_numbers: Writes the program again on the plain numbers of a decision, for the recheck.
        statements: Every relation as it was written, functions and all. One that is linear is
            among the `rows` as it is.
        goal: The objective as it was written.
        switches: The rows that `either`, `implies` and the like switch by binaries.
        envelopes: The curves, which are all that the `rows` leave out.
    """

    view: AnyView
    rows: tuple[Row, ...]
    natives: tuple[NativeConstraint, ...]
    variables: tuple[Block, ...]
    blocks_read: tuple[Block, ...] = ()
    budget_readers: tuple[str, ...] = ()
    objective: Affine | None = None
    fees: Affine = field(default_factory=lambda: Affine.of(0.0))
    left_out: tuple[Row, ...] = ()
    on_numbers: Callable[[Mapping[Block, Floats]], Program[AnyView]] | None = None
    statements: tuple[Row, ...] = ()
    goal: Expression | None = None
    switches: tuple[Switch, ...] = ()
    envelopes: tuple[Envelope, ...] = ()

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
    def named_variables(self) -> tuple[Block, ...]:
        """Those of them that came from `view.variable`."""
        return tuple(block for block in self.own_variables if block.layout is not None)

    def require_no_curves(self, purpose: str) -> None:
        """Refuse a logarithm or a power, for a purpose that reads only the rows."""
        for curve in self.envelopes:
            who = speaking_of(curve.owner)
            raise Refusal(f"{purpose} takes linear rows, and the {who} holds {curve.text(0)}.")

    def completed(self, values: Mapping[Block, Floats]) -> dict[Block, Floats]:
        """These values, with the true value of each function and of whatever stands in for one."""
        complete = {b: v for b, v in values.items() if not isinstance(b, Derived | Function)}
        for block in self.variables:
            if isinstance(block, Derived):
                complete[block] = block.at(complete)
        for expression in (*(statement.excess for statement in self.statements), self.fees):
            complete_functions(expression, complete)
        return complete

    def prices_of_split_relations(self, prices: Mapping[str, Floats]) -> dict[str, Floats]:
        """For each relation that became several rows, the sum of their prices, entry by entry."""
        lengths, totals = (
            {row.name: len(row.excess) for row in self.statements},
            dict[str, Floats](),
        )
        for row in self.rows:
            if row.statement is not None and row.places is not None and row.name in prices:
                valid = np.clip(prices[row.name], *row.price_range)
                total = totals.setdefault(row.statement, np.zeros(lengths[row.statement]))
                np.add.at(total, row.places, valid)
        return totals

    def with_tangents(self, tangents: Iterable[Tangents]) -> Program[AnyView]:
        """A program of plain rows and variables, in which these tangents stand for the curves."""
        plain: dict[Block, Block] = {
            b: Block(b.name, b.size, b.lower, b.upper, b.integer)
            for b in self.variables
            if isinstance(b, Derived)
        }
        rows = [replace(row, statement=None) for row in self.rows]
        for own in tangents:
            plain |= own.variables()
            name = f"{own.envelope.height.name}.tangents"
            rows.append(Row(name, own.envelope.owner, own.excess(), defining=True))

        def restated(expression: Affine) -> Affine:
            return replace(
                expression, terms={plain.get(b, b): m for b, m in expression.terms.items()}
            )

        return replace(
            self,
            rows=tuple(replace(row, excess=restated(row.excess)) for row in rows),
            variables=tuple(plain.get(block, block) for block in self.variables),
            objective=self.objective and restated(self.objective),
            switches=tuple(
                replace(s, excess=restated(s.excess), off=restated(s.off)) for s in self.switches
            ),
            statements=(),
            envelopes=(),
            on_numbers=None,
        )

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
        """Whether its rows are a linear program that says all: no integers, curves or natives."""
        return not (self.natives or self.envelopes or self.has_integers)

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
