"""The least and the most that an expression can be, from which each big-M follows.

Each variable starts from its own limits, and the hard rows then narrow it, one row at a time. A sum
is also held down by any one row that covers it, as the budget covers spending.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ...base.arrays import Floats, Ints
from ...base.errors import Refusal
from .affine import Affine, Block, entry_of
from .functions import Curve, Extreme, Function, Product
from .row import Row, StandIn
from .spelling import spell
from .view import Limits, View

_NO_LIMIT = 1e30  # a budget that has been dropped is larger than this
_ROUNDING = 1e-14  # of a row's terms: added to each limit, so that rounding cannot cut too much
_NEARLY = 1e-6  # a limit this close to a whole number, or to the limit before, counts as that
_MOST_PASSES = 12
_MOST_LOOKUPS = 2_000_000  # in comparing one expression's sums with one row's


class NoLimit(Refusal):
    """A big-M or a curve needs a finite range, and the problem gives none."""


class Ranges:
    """What holds at every decision that keeps these hard `rows`, written on this `view`."""

    def __init__(self, view: View, rows: Iterable[Row] = ()) -> None:
        self._view = view
        self._limits: dict[Block, Limits] = {}
        sides = [side for row in rows for side in (row.excess, -row.excess)[: 1 + row.equality]]
        sides += [own for side in sides if (own := view.in_common(side, -1)) is not side]
        sides += view.facts() if sides else []
        self._rows: list[Affine] = []
        for block in (block for side in sides for block in side.terms):
            self.of(block)  # before any row is consulted, since consulting one reads its blocks
        self._rows = sides
        for _ in range(_MOST_PASSES):
            moved = sum(map(self._narrow_by, sides))
            for block in [b for b in self._limits if isinstance(b, Function | StandIn)]:
                moved += self._narrow_to(block, *self._worked_out(block))
            if not moved:
                break

    def most(self, expression: Affine) -> Floats:
        """A number that each entry cannot exceed. It is infinite if none is known."""
        most = self._most(expression)
        if (restated := self._view.in_common(expression, 1)) is not expression:
            most = np.minimum(most, self._most(restated))
        return np.where(most < _NO_LIMIT, most, np.inf)

    def least(self, expression: Affine) -> Floats:
        """A number that each entry cannot fall below."""
        return -self.most(-expression)

    def finite_most(self, expression: Affine, purpose: str) -> Floats:
        """`most`, for a purpose that needs it to be finite.

        Raises:
            NoLimit: It is not. The message names the variable to blame.
        """
        most = self.most(expression)
        if np.isfinite(most).all():
            return most
        if not (lacking := next(self._lacking(expression[np.isinf(most)]), None)):
            raise NoLimit(f"{purpose} needs a range below {_NO_LIMIT:g}. Write it in larger units.")
        block, side = lacking
        if isinstance(block, Curve):
            name, remedy = spell(Affine.of(block), 0), "Give its argument a floor above 0"
        elif block.layout is None:
            name, remedy = block.name.lstrip("_"), "Give the problem a budget or a cap"
        else:
            name, remedy = f"the variable {block.name!r}", f"Make it with {side}=, or yield one"
        raise NoLimit(f"{purpose} needs a finite range, and {name} has no {side} limit. {remedy}.")

    def _lacking(self, expression: Affine) -> Iterator[tuple[Block, str]]:
        """The variables that leave an expression with no upper limit, and the limit each lacks."""
        for block, matrix in expression.terms.items():
            if np.isfinite(self.most(Affine({block: matrix}, np.zeros(len(expression))))).all():
                continue
            upper = self.of(block)[1][matrix.indices]
            rises = bool(((upper >= _NO_LIMIT) & (matrix.data > 0)).any())
            if isinstance(block, StandIn | Function):
                inner = block.meaning if isinstance(block, StandIn) else block.inner
                yield from self._lacking(inner if rises else -inner)
                yield from self._lacking(-inner if rises else inner)
            yield block, "upper" if rises else "lower"

    def of(self, block: Block) -> Limits:
        """The least and the most of each of a block's variables."""
        if block not in self._limits:
            self._limits[block] = self._worked_out(block)
        return self._limits[block]

    def _worked_out(self, block: Block) -> Limits:
        """A block's limits from what it stands for, or else from the view."""
        if isinstance(block, Function):
            return self._of_a_function(block)
        if isinstance(block, StandIn):
            return np.maximum(self.least(block.meaning), block.lower), self.most(block.meaning)
        return self._view.limits(block)

    def _of_a_function(self, function: Function) -> Limits:
        least, most = self.least(function.inner), self.most(function.inner)
        if isinstance(function, Extreme):
            pick = np.max if function.sign > 0 else np.min
            lower, upper = (pick(x.reshape(-1, function.count), axis=1) for x in (least, most))
            return np.maximum(lower, 0) if function.name == "abs" else lower, upper
        if isinstance(function, Product):
            return np.minimum(least, 0), np.maximum(most, 0)
        assert isinstance(function, Curve)
        heights = [function.power(x) for x in (least, most, np.clip(0, least, most))]
        return np.min(heights, axis=0), np.max(heights, axis=0)

    def _most(self, expression: Affine) -> Floats:
        most = expression.constant.copy()
        for block, matrix in expression.terms.items():
            lower, upper = self.of(block)
            terms = -_least_terms(-matrix.data, matrix.indices, lower, upper)
            most += np.bincount(entry_of(matrix), terms, len(most))
            for way in (1, -1):
                if _has_sums(matrix, way):
                    most -= self._overstated(block, matrix, way, upper - lower)
        return most

    def _overstated(self, block: Block, matrix: csr_array, way: int, width: Floats) -> Floats:
        """By how much less each entry can rise than if its terms of one sign all rose at once."""
        weights = _part(matrix, way)
        alone = weights @ width
        together, counts = alone.copy(), np.diff(weights.indptr)
        for row in self._rows:
            if block not in row.terms or not _has_sums(row.terms[block], way):
                continue
            costs = _part(row.terms[block], way)
            shared = weights.sign() @ costs.sign().T
            sums = entry_of(shared)
            covers = (shared.data == counts[sums]) & (shared.data > 1)
            entries, caps = sums[covers], shared.indices[covers]
            if not 0 < counts[entries].sum() <= _MOST_LOOKUPS:
                continue
            # The most comes from spending all of the cap's room where it buys the most.
            own = weights[entries]
            rates = own.data / costs[caps.repeat(counts[entries]), own.indices]
            best = np.maximum.reduceat(rates, own.indptr[:-1])
            np.minimum.at(together, entries, best * self._room(row)[caps])
        finite = np.isfinite(alone)
        saved = np.subtract(alone, together, out=np.zeros(len(alone)), where=finite)
        return np.asarray(saved * (1 - _ROUNDING))

    def _least_of_each_term(self, row: Affine) -> dict[Block, Floats]:
        return {b: _least_terms(m.data, m.indices, *self.of(b)) for b, m in row.terms.items()}

    def _room(self, row: Affine) -> Floats:
        """How far below 0 each entry of a row can be."""
        return np.maximum(_room_left(row, self._least_of_each_term(row)), 0)

    def _narrow_by(self, row: Affine) -> bool:
        """Narrow each variable to what the row's other terms leave it. Return whether any moved."""
        least = self._least_of_each_term(row)
        is_unlimited = {block: np.isinf(terms) for block, terms in least.items()}
        finite = {block: np.where(is_unlimited[block], 0, terms) for block, terms in least.items()}
        room, unlimited, moved = _room_left(row, finite), _totals(row, is_unlimited), False
        for block, matrix in row.terms.items():
            entry = entry_of(matrix)
            usable = (unlimited[entry] == is_unlimited[block]) & (matrix.data != 0)
            own = (room[entry] + finite[block])[usable]
            moved |= self._narrow(block, matrix.indices[usable], matrix.data[usable], own)
        return moved

    def _narrow(self, block: Block, variables: Ints, weights: Floats, room: Floats) -> bool:
        """Take in that weight · variable <= room."""
        limit, lower, upper = (
            room / weights,
            np.full(block.size, -np.inf),
            np.full(block.size, np.inf),
        )
        known = np.abs(limit) < _NO_LIMIT
        np.minimum.at(upper, variables[known & (weights > 0)], limit[known & (weights > 0)])
        np.maximum.at(lower, variables[known & (weights < 0)], limit[known & (weights < 0)])
        if block.integer:
            lower, upper = np.ceil(lower - _NEARLY), np.floor(upper + _NEARLY)
        return self._narrow_to(block, lower, upper)

    def _narrow_to(self, block: Block, lower: Floats, upper: Floats) -> bool:
        """Take in new limits. Those that cross mean that nothing is feasible, so any will do."""
        least, most = self._limits[block]
        upper = np.maximum(np.minimum(upper, most), least)
        lower = np.minimum(np.maximum(lower, least), upper)
        self._limits[block] = lower, upper
        return _has_moved(least, lower) or _has_moved(most, upper)


def _has_moved(before: Floats, after: Floats) -> bool:
    changed = before != after
    return bool((np.abs(after[changed] - before[changed]) > _NEARLY * np.abs(after[changed])).any())


def _totals(row: Affine, by_term: Mapping[Block, Any]) -> Floats:
    """For each entry of a row, the sum of a number for each of its terms."""
    totals = np.zeros(len(row))
    for block, own in by_term.items():
        totals += np.bincount(entry_of(row.terms[block]), own, len(row))
    return totals


def _room_left(row: Affine, terms: Mapping[Block, Floats]) -> Floats:
    """How far below 0 each entry of a row is if its terms have these values, rounded outwards."""
    outwards = {block: _ROUNDING * np.abs(own) - own for block, own in terms.items()}
    return _ROUNDING * np.abs(row.constant) - row.constant + _totals(row, outwards)


def _least_terms(weights: Floats, variables: Any, lower: Floats, upper: Floats) -> Floats:
    """The least that each weight · variable can be."""
    ends: Floats = np.where(
        weights > 0, lower[variables], np.where(weights < 0, upper[variables], 0)
    )
    return weights * ends


def _has_sums(matrix: csr_array, way: int) -> bool:
    """Whether any row has several coefficients of this sign."""
    return bool(np.bincount(entry_of(matrix)[way * matrix.data > 0]).max(initial=0) > 1)


def _part(matrix: csr_array, way: int) -> csr_array:
    """The sizes of the coefficients that have this sign."""
    kept = way * matrix.data > 0
    ends = np.r_[0, kept.cumsum()][matrix.indptr]
    return csr_array((way * matrix.data[kept], matrix.indices[kept], ends), matrix.shape)
