"""What a targeting constraint sees: moments of the probabilities, or each person's own."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from ..affine import Affine, Block, Labels
from ..arrays import Floats, Ints
from ..constraint import Constraint, View, unique
from ..errors import InputError
from ..table import Table
from . import columns
from .population import Population, Term, pick
from .response import Values

Source = str | ArrayLike  # a column's name, one number, or a number for each person


@dataclass(frozen=True, eq=False)
class Interval:
    """Each person's least and most probability, and who is left to be randomized."""

    lower: Values
    upper: Values
    rows: Ints | slice = field(default_factory=lambda: slice(None))  # the people in the trial

    def complete(self, p: Floats) -> Floats:
        """Everyone's probability, given those of the people in the trial."""
        if isinstance(self.rows, slice):
            return p
        everyone = np.array(self.lower)
        everyone[self.rows] = p
        return everyone


@dataclass(frozen=True, eq=False)
class Moments:
    """A term, with the columns that it was read from, so that it can be read for newcomers."""

    term: Term
    source: float | str | None  # None where the values were given person by person
    by: str | None = None


class TargetingView(View):
    """The decision of a targeting problem. E is the weighted mean over the whole table.

    Rows written on `mean` and `variance` stay small at any number of people, and carry over to a
    policy if they name their columns. Rows on `p` can say anything that is linear.
    """

    def __init__(
        self,
        table: Table,
        weights: Values,
        variances: tuple[Values, Values],
        interval: Interval,
        utility: float | str,
        cost: float | str,
    ) -> None:
        super().__init__()
        self.table, self.weights, self.interval = table, weights, interval
        self.utility, self.cost = utility, cost
        self.moments: dict[Block, Moments] = {}
        rows = interval.rows
        size = len(table) if isinstance(rows, slice) else len(rows)
        if not size:
            raise InputError("every probability is fixed at 0 or 1: nobody is left to randomize.")
        weight = pick(weights, rows)
        self.trial_share = 1.0 if size == len(table) else float(np.mean(weight)) * size
        traits = (pick(trait, rows) for trait in (*variances, interval.lower, interval.upper))
        self.trial = Population(size, weight / self.trial_share, *traits)
        self.individual = Block("p", size, scale=1.0)  # the block behind `p`

    def mean(self, values: Source = 1.0, by: str | None = None) -> Affine:
        """E[values · p], or E[values · p | group] for each group of the column `by`."""
        block, everyone = self._block(values, by, of_variance=False)
        shares = self.shares(by)
        settled = np.zeros(block.size)
        if self.trial_share < 1:
            settled = everyone.total(np.where(self.interval.lower == 1, self.weights, 0.0))
        return _scaled(block, self.trial_share / shares, settled / shares)

    def variance(self, by: str | None = None) -> Affine:
        """The objective within each group's part of the trial. It can be capped, never floored."""
        block, _ = self._block(1.0, by, of_variance=True)
        shares = _totals(self.moments[block].term, self.trial.weight, self.trial.size)
        factors = np.divide(1, shares, out=np.zeros(block.size), where=shares > 0)
        return _scaled(block, factors, np.zeros(block.size))

    def average(self, values: Source, by: str | None = None) -> Floats:
        """E[values], or E[values | group]: plain numbers, in the order of `mean`."""
        term, _ = self._term(values, by)
        return _totals(term, self.weights, len(self.table)) / self.shares(by)

    def shares(self, by: str | None) -> Floats:
        """Each group's share of everyone, in the order of `mean`."""
        if by is None:
            return np.ones(1)
        return _totals(self._term(1.0, by)[0], self.weights, len(self.table))

    @cached_property
    def p(self) -> Affine:
        """Each person's probability, in the order of the table."""
        size, places = self.trial.size, np.arange(len(self.table))[self.interval.rows]
        matrix = csr_array((np.ones(size), (places, np.arange(size))), (len(self.table), size))
        return Affine({self.individual: matrix}, self.interval.complete(np.zeros(size)))

    def population(self, blocks: list[Block]) -> Population:
        """The people in the trial, with the term behind each of these blocks."""
        return replace(self.trial, terms=tuple(map(self._term_of, blocks)))

    def _term_of(self, block: Block) -> Term:
        if block is self.individual:
            return Term(1 / self.trial.weight, np.arange(block.size), block.size)
        return self.moments[block].term

    def _block(self, values: Source, by: str | None, of_variance: bool) -> tuple[Block, Term]:
        everyone, labels = self._term(values, by)
        source: Any = self.table.name_of(values) if isinstance(values, str) else everyone.values
        source = None if isinstance(source, np.ndarray) else source
        by = by and self.table.name_of(by)
        for block, known in self.moments.items():
            same = (known.source, known.by, known.term.of_variance) == (source, by, of_variance)
            if same and source is not None:
                return block, everyone
        rows, trial = self.interval.rows, self.trial
        term = everyone
        if not isinstance(rows, slice):
            term = Term(pick(term.values, rows), pick(term.codes, rows), term.size)
        sizes: Any = trial.a0 + trial.a1 if of_variance else abs(term.values)
        scale = _totals(replace(term, values=sizes), trial.weight, trial.size)
        name = unique("moment", (block.name for block in self.moments))
        block = Block(name, term.size, scale=scale, labels=labels)
        self.moments[block] = Moments(replace(term, of_variance=of_variance), source, by)
        return block, everyone

    def _term(self, values: Source, by: str | None) -> tuple[Term, Labels]:
        numbers = columns.read(self.table, values) if isinstance(values, str) else self._own(values)
        if by is None:
            return Term(numbers), None
        codes, labels = self.table.groups(by)
        return Term(numbers, codes, len(labels)), labels

    def _own(self, values: ArrayLike) -> Values:
        array = np.array(values, dtype=float)
        if array.shape not in ((), (len(self.table),)) or not np.isfinite(array).all():
            raise InputError(f"give a column's name, or {len(self.table):,} finite numbers.")
        return array if array.ndim else float(array)


@dataclass(frozen=True, kw_only=True)
class TargetingConstraint(Constraint):
    """A rule that fits only the targeting problem."""

    view_type = TargetingView


def _totals(term: Term, weights: Values, size: int) -> Floats:
    """E[values · 1(group)], with no array made for what is the same for everyone."""
    if isinstance(weights, np.ndarray):
        return term.total(weights)
    if isinstance(term.values, np.ndarray):
        return weights * replace(term, values=1.0).total(term.values)
    counts = np.array([size]) if term.codes is None else np.bincount(term.codes, None, term.size)
    return np.asarray(counts * (term.values * weights), float)


def _scaled(block: Block, factors: Floats, constant: Floats) -> Affine:
    places = np.arange(block.size + 1)
    diagonal = csr_array((factors, places[:-1], places), (block.size, block.size))
    return Affine({block: diagonal}, constant, block.labels)
