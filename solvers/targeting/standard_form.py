"""A targeting problem as one sparse matrix, for the interior-point method and for HiGHS.

People are split into cells. The columns are each cell's variance, for each outcome in turn, then
each cell's means of p, then any other variables. Where each person is a cell, the means are just
the probabilities. Everything is linear in these columns, and each of them is of order 1.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from ...base.arrays import Flags, Floats, Ints
from ...models.language.affine import Affine, Block
from ...models.language.program import Program
from ...models.targeting.people import MomentTerm, Outcome, People
from ...models.targeting.response import Values
from ...models.targeting.view import Moments, TargetingView
from .blocks import blocks_in_use, is_variance

_FILL = 2  # a moment gets its own column if writing it out would multiply the entries by more


@dataclass(frozen=True, eq=False)
class Cells:
    """A split of the people, such that the rows see only totals over each part.

    Attributes:
        codes: Each person's cell.
        a0: Each person's variance without treatment, in a row for each outcome.
        a1: The same with treatment.
        variances: Turns each person's variance of each outcome into the cells' variance columns.
        means: Turns each person's p into the cells' mean columns: all cells' first, and so on.
        expansions: For each block of the view, its entries in terms of those two kinds of column.
    """

    codes: Ints
    a0: Floats
    a1: Floats
    variances: csr_array
    means: csr_array
    expansions: Mapping[Block, csr_array]

    @property
    def count(self) -> int:
        """The number of cells."""
        return self.curved // len(self.a0)

    @property
    def curved(self) -> int:
        """The number of variance columns."""
        return self.variances.shape[0]

    @property
    def scaled_outcomes(self) -> tuple[Floats, Floats]:
        """Where each person is a cell, the a0 and a1 that give the variance columns."""
        shares = self.variances.diagonal().reshape(self.a0.shape)
        return self.a0 * shares, self.a1 * shares

    @property
    def are_people(self) -> bool:
        """Whether each person is a cell, whose one mean is their p."""
        return self.count == len(self.codes)

    @classmethod
    def of_people(cls, people: People, blocks: list[Block]) -> Self:
        """A cell for each person."""
        everyone = np.arange(people.size)
        a0, a1, outcome_of = _outcomes(people, blocks)
        variances = a0 + a1
        expansions = {}
        for block, term in zip(blocks, people.terms, strict=True):
            kind = outcome_of.get(block, len(variances))
            factors = people.weight * term.values * (variances[kind] if term.of_variance else 1.0)
            columns, shape = (
                kind * people.size + everyone,
                (term.size, variances.size + people.size),
            )
            expansions[block] = _matrix(factors, _groups(term, people), columns, shape)
        scaling = csr_array(sparse.diags_array(_inverse(variances.ravel())))
        return cls(everyone, a0, a1, scaling, csr_array(sparse.eye_array(people.size)), expansions)

    @classmethod
    def of_groups(cls, people: People, blocks: list[Block]) -> Self:
        """A cell for each combination of groups, if that takes fewer columns than the people."""
        codes = np.zeros(people.size, np.intp)
        for term in people.terms:
            codes = np.unique(codes * term.size + _groups(term, people), return_inverse=True)[1]
        count, members = int(codes.max()) + 1, np.unique(codes, return_index=True)[1]
        moments = [block for block in blocks if isinstance(block, Moments)]
        if len(moments) < len(blocks) or count * (len(moments) + 1) >= people.size:
            return cls.of_people(people, blocks)

        # Means of the same values share their columns, however they are grouped.
        values = {_source(block): block.term.values for block in moments if not is_variance(block)}
        a0, a1, outcome_of = _outcomes(people, blocks)
        sizes: dict[object, Values] = dict(enumerate(a0 + a1))
        sizes |= {kind: np.abs(own) for kind, own in values.items()}
        weight = np.broadcast_to(people.weight, people.size)
        totals = {
            kind: np.bincount(codes, weight * size).astype(float) for kind, size in sizes.items()
        }

        def averaging(kind: object, factors: float | Floats) -> csr_array:
            shares = weight * factors * _inverse(totals[kind])[codes]
            return _matrix(shares, codes, np.arange(people.size), (count, people.size))

        expansions: dict[Block, csr_array] = {}
        for block in moments:
            kind = outcome_of[block] if is_variance(block) else _source(block)
            columns = list(totals).index(kind) * count + np.arange(count)
            groups, shape = _groups(block.term, people)[members], (block.size, count * len(totals))
            expansions[block] = _matrix(totals[kind], groups, columns, shape)
        means = sparse.vstack([averaging(*pair) for pair in values.items()], format="csr")
        variances = sparse.block_diag([averaging(kind, 1.0) for kind in range(len(a0))], "csr")
        return cls(codes, a0, a1, csr_array(variances), csr_array(means), expansions)


@dataclass(frozen=True, eq=False)
class StandardForm:
    """Minimise `cost @ x + offset`, with each entry of `matrix @ x + constant` held by its price.

    A price from 0 to infinity makes the entry a hard `<= 0`, and one from minus infinity a hard
    `== 0`. A finite limit is the penalty for breaking it.

    Attributes:
        people: Those in the trial.
        cells: How they give the first columns their values.
        unit: What one unit of this objective is in the problem's own terms.
        rows: By name, each relation's entries, and what a unit of each is in its own terms.
        variables: By name, the columns of each of a user's variables, and their units.
    """

    people: People
    cells: Cells
    cost: Floats
    offset: float
    matrix: csr_array
    constant: Floats
    least_price: Floats
    most_price: Floats
    lower: Floats
    upper: Floats
    integer: Flags
    unit: float
    rows: Mapping[str, tuple[slice, Floats]]
    variables: Mapping[str, tuple[slice, Floats]]

    @classmethod
    def of(cls, program: Program[TargetingView], *, by_group: bool = False) -> Self:
        """A program's rows and objective. Each person is a cell, unless `by_group`."""
        objective = program.objective or program.view.variance().affine
        blocks = list(dict.fromkeys([*blocks_in_use(program), *objective.terms]))
        blocks = [block for block in blocks if block not in program.variables]
        people = program.view.people(blocks)
        cells = (Cells.of_groups if by_group else Cells.of_people)(people, blocks)
        columns = _Columns(program, people, cells)

        parts = [columns.write(row.excess) for row in program.rows] + columns.definitions()
        matrix = csr_array(sparse.vstack(parts, format="csr"))
        matrix.eliminate_zeros()
        sizes = [len(row.excess) for row in program.rows]
        added = matrix.shape[0] - sum(sizes)
        constant = np.concatenate([*(row.excess.constant for row in program.rows), np.zeros(added)])
        ranges = [*(row.price_range for row in program.rows), (-np.inf, np.inf)]
        least, most = np.repeat(ranges, [*sizes, added], axis=0).T

        cost = columns.write(objective).toarray()[0]
        # An integer's coefficient may be a big-M, which says nothing of the row's size.
        row_units = abs(matrix) @ ~columns.integer
        for fallback in (abs(matrix).sum(axis=1), np.abs(constant), 1.0):
            row_units = np.where(row_units > 0, row_units, fallback)
        unit = float(np.abs(cost).sum()) or 1.0
        spans = _spans(sizes)
        return cls(
            people=people,
            cells=cells,
            cost=cost / unit,
            offset=float(objective.constant[0]) / unit,
            matrix=csr_array(sparse.diags_array(1 / row_units) @ matrix),
            constant=constant / row_units,
            least_price=least * row_units / unit,
            most_price=most * row_units / unit,
            lower=columns.lower,
            upper=columns.upper,
            integer=columns.integer,
            unit=unit,
            rows={r.name: (s, row_units[s]) for r, s in zip(program.rows, spans, strict=True)},
            variables={b.name: (columns.spans[b], program.scales[b]) for b in program.variables},
        )

    def named_prices(self, prices: Floats) -> dict[str, Floats]:
        """Prices on these rows as an `Answer` gives them."""
        return {name: prices[span] * self.unit / units for name, (span, units) in self.rows.items()}

    def named_variables(self, x: Floats) -> dict[str, Floats]:
        """The values of a user's variables as an `Answer` gives them."""
        return {name: x[span] * units for name, (span, units) in self.variables.items()}


class _Columns:
    """The columns of a standard form, and how to write an expression on them."""

    def __init__(self, program: Program[TargetingView], people: People, cells: Cells) -> None:
        self._program, self._cells = program, cells
        self._kept = [block for block in cells.expansions if self._would_fill(block)]
        others = [*self._kept, *program.variables]
        first = cells.curved + cells.means.shape[0]
        self.spans = dict(zip(others, _spans([b.size for b in others], first), strict=True))
        self.count = first + sum(block.size for block in others)

        self.lower, self.upper = np.zeros(self.count), np.full(self.count, np.inf)
        self.integer = np.zeros(self.count, bool)
        lower, upper = (np.broadcast_to(p, people.size) for p in (people.lower, people.upper))
        rising, falling = cells.means.maximum(0), cells.means.minimum(0)
        self.lower[cells.curved : first] = rising @ lower + falling @ upper
        self.upper[cells.curved : first] = rising @ upper + falling @ lower
        for block, span in self.spans.items():
            self.integer[span] = block.integer
            self.lower[span] = block.lower / self._units(block)
            self.upper[span] = block.upper / self._units(block)
        for block in self._kept:  # it cannot pass 1, but a solver is steadier with bounds
            self.lower[self.spans[block]], self.upper[self.spans[block]] = -2.0, 2.0

    def write(self, expression: Affine) -> csr_array:
        """The expression's coefficients on these columns."""
        written = csr_array((len(expression), self.count))
        for block, matrix in expression.terms.items():
            entries = self._own(block) if block in self.spans else self._written_out(block)
            written = written + matrix @ entries
        return written

    def definitions(self) -> list[csr_array]:
        """The equalities that tie each moment's own column to the cells."""
        return [self._written_out(block) - self._own(block) for block in self._kept]

    def _would_fill(self, block: Block) -> bool:
        """Whether so many rows hold this moment that each should not repeat all its people."""
        if not isinstance(block, Moments) or is_variance(block) or not self._cells.are_people:
            return False
        lengths = np.diff(self._cells.expansions[block].indptr)
        uses = [row.excess.terms[block] for row in self._program.rows if block in row.excess.terms]
        written_out = sum(lengths[matrix.indices].sum() for matrix in uses)
        return bool(written_out > _FILL * (lengths.sum() + sum(matrix.nnz for matrix in uses)))

    def _units(self, block: Block) -> Floats:
        scale = self._program.scales[block]
        return np.where(scale > 0, scale, 1.0)

    def _own(self, block: Block) -> csr_array:
        entries, shape = np.arange(block.size), (block.size, self.count)
        return _matrix(self._units(block), entries, self.spans[block].start + entries, shape)

    def _written_out(self, block: Block) -> csr_array:
        given = self._cells.expansions[block]
        return csr_array((given.data, given.indices, given.indptr), (block.size, self.count))


def _outcomes(people: People, blocks: list[Block]) -> tuple[Floats, Floats, dict[Block, int]]:
    """a0 and a1 with a row for each outcome, the problem's own first, and each variance's row."""
    outcomes: dict[object, Outcome] = {None: (people.a0, people.a1)}
    rows: dict[Block, int] = {}
    for block, term in zip(blocks, people.terms, strict=True):
        if isinstance(block, Moments) and term.of_variance:
            key = term.outcome and (block.outcome or block)
            outcomes.setdefault(key, people.outcome_of(term))
            rows[block] = list(outcomes).index(key)
    table = np.array([[np.broadcast_to(a, people.size) for a in own] for own in outcomes.values()])
    return table[:, 0], table[:, 1], rows


def _source(block: Moments) -> object:
    return ("mean", block if block.source is None else block.source)


def _groups(term: MomentTerm, people: People) -> Ints:
    return np.zeros(people.size, np.intp) if term.codes is None else term.codes


def _inverse(values: Floats) -> Floats:
    """1 / values, with 0 for 0."""
    return np.divide(1.0, values, out=np.zeros(len(values)), where=values > 0)


def _matrix(values: float | Floats, rows: Ints, columns: Ints, shape: tuple[int, int]) -> csr_array:
    return csr_array((np.full(len(rows), values), (rows, columns)), shape)


def _spans(sizes: list[int], start: int = 0) -> list[slice]:
    ends = start + np.cumsum(sizes, dtype=int)
    return [slice(int(end - size), int(end)) for size, end in zip(sizes, ends, strict=True)]
