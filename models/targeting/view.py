"""What a targeting constraint sees: moments of the probabilities, or each person's own."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from ...base.arrays import Floats, Ints
from ...base.errors import InputError
from ...tables.table import Table
from ..language.affine import Affine, Block, Labels
from ..language.constraint import Constraint
from ..language.view import View
from . import columns
from .groups import Grouping, grouping, groups_of
from .people import MomentTerm, People, pick, read_only
from .response import Values

Source = str | ArrayLike  # a column's name, one number, or a number for each person


@dataclass(frozen=True, eq=False)
class Interval:
    """Each person's least and most probability, and who is left to be randomized."""

    lower: Values
    upper: Values
    rows: Ints | slice = field(default_factory=lambda: slice(None))  # the people in the trial

    def __post_init__(self) -> None:
        for values in (self.lower, self.upper, self.rows):
            read_only(values)

    def complete(self, p: Floats) -> Floats:
        """Everyone's probability, given those of the people in the trial."""
        if isinstance(self.rows, slice):
            return p
        everyone = np.array(self.lower)
        everyone[self.rows] = p
        return everyone


@dataclass(frozen=True, eq=False, kw_only=True)
class Moments(Block):
    """A term's moments, as variables that rows are written on.

    Moments that were read from the same columns are equal, so constraints share them without the
    view keeping a list. The columns' names also let a policy read the term for newcomers.
    """

    term: MomentTerm
    source: float | str | None  # None where the values were given person by person
    by: str | tuple[str, ...] | None = None

    @property
    def _key(self) -> object:
        return id(self) if self.source is None else (self.source, self.by, self.term.of_variance)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Moments) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


class TargetingView(View):
    """The decision of a targeting problem. E is the weighted mean over the whole table.

    Rows written on `mean` and `variance` stay small at any number of people, and carry over to a
    policy if they name their columns. Rows on `p` can say anything that is linear.

    Attributes:
        table: The people.
        weights: Each row's share of everyone: one number if they are equal, or else an array.
        utility: The problem's utility, as a column's name or a number.
        cost: The problem's cost, in the same way.
        trial_share: The share of people who are randomized, and not held at 0 or 1.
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
        rows = interval.rows
        size = len(table) if isinstance(rows, slice) else len(rows)
        if not size:
            raise InputError("every probability is fixed at 0 or 1: nobody is left to randomize.")
        weight = pick(weights, rows)
        self.trial_share = 1.0 if size == len(table) else float(np.mean(weight)) * size
        traits = (pick(trait, rows) for trait in (*variances, interval.lower, interval.upper))
        self.trial = People(size, weight / self.trial_share, *traits)
        self.individual = Block("p", size, scale=1.0)  # the block behind `p`

    def mean(self, values: Source = 1.0, by: Grouping | None = None) -> Affine:
        """E[values · p], or E[values · p | group] for each group.

        Args:
            values: A column's name, one number, or a number for each row. The default, 1, gives
                the share treated.
            by: The column that holds the groups, or a list of columns whose combinations do.

        Returns:
            One entry, or an entry for each group. Pick groups with `.at("north")`, and
            combinations with `.at("north & female")`.
        """
        block, everyone = self._moments(values, by, of_variance=False)
        shares = self.shares(by)
        guaranteed = np.zeros(block.size)  # the part of those who are held at 1
        if self.trial_share < 1:
            guaranteed = everyone.total(np.where(self.interval.lower == 1, self.weights, 0.0))
        return _scaled(block, self.trial_share / shares, guaranteed / shares)

    def variance(self, by: Grouping | None = None) -> Affine:
        """E[a1/p + a0/(1 − p)] among those in the trial, overall or for each group of `by`.

        It is convex in p, so it can be capped or minimised, and never given a floor.
        """
        block, _ = self._moments(1.0, by, of_variance=True)
        shares = _totals(block.term, self.trial.weight, self.trial.size)
        factors = np.divide(1, shares, out=np.zeros(block.size), where=shares > 0)
        return _scaled(block, factors, np.zeros(block.size))

    def average(self, values: Source, by: Grouping | None = None) -> Floats:
        """E[values], or E[values | group]: plain numbers, in the order of `mean`."""
        term, _ = self._term(values, by)
        return _totals(term, self.weights, len(self.table)) / self.shares(by)

    def shares(self, by: Grouping | None) -> Floats:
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

    def people(self, blocks: list[Block]) -> People:
        """For solvers: the people in the trial, with the term behind each of these blocks."""
        return replace(self.trial, terms=tuple(map(self._term_of, blocks)))

    def _term_of(self, block: Block) -> MomentTerm:
        if isinstance(block, Moments):
            return block.term
        return MomentTerm(1 / self.trial.weight, np.arange(block.size), block.size)

    def _moments(
        self, values: Source, by: Grouping | None, of_variance: bool
    ) -> tuple[Moments, MomentTerm]:
        """The block for those in the trial, and the same term for everyone."""
        everyone, labels = self._term(values, by)
        source: Any = self.table.name_of(values) if isinstance(values, str) else everyone.values
        rows, trial = self.interval.rows, self.trial
        term = everyone
        if not isinstance(rows, slice):
            term = MomentTerm(pick(term.values, rows), pick(term.codes, rows), term.size)
        sizes: Any = trial.a0 + trial.a1 if of_variance else abs(term.values)
        block = Moments(
            "variance" if of_variance else "mean",
            term.size,
            scale=read_only(_totals(replace(term, values=sizes), trial.weight, trial.size)),
            labels=labels,
            term=replace(term, of_variance=of_variance),
            source=None if isinstance(source, np.ndarray) else source,
            by=None if by is None else self._spelt_as_in_table(grouping("by", by)),
        )
        return block, everyone

    def _spelt_as_in_table(self, by: str | tuple[str, ...]) -> str | tuple[str, ...]:
        return self.table.name_of(by) if isinstance(by, str) else tuple(map(self.table.name_of, by))

    def _term(self, values: Source, by: Grouping | None) -> tuple[MomentTerm, Labels]:
        numbers = self._numbers(values)
        if by is None:
            return MomentTerm(numbers), None
        codes, labels = groups_of(self.table, grouping("by", by))
        return MomentTerm(numbers, codes, len(labels)), labels

    def _numbers(self, values: Source) -> Values:
        if isinstance(values, str):
            return columns.read(self.table, values)
        array = np.array(values, dtype=float)
        if array.shape not in ((), (len(self.table),)) or not np.isfinite(array).all():
            raise InputError(f"give a column's name, or {len(self.table):,} finite numbers.")
        return array if array.ndim else float(array)


@dataclass(frozen=True, kw_only=True)
class TargetingConstraint(Constraint):
    """A rule that fits only the targeting problem."""

    view_type = TargetingView


def _totals(term: MomentTerm, weights: Values, size: int) -> Floats:
    """E[values · 1(group)], with no array made for what is the same for everyone."""
    if isinstance(weights, np.ndarray):
        return term.total(weights)
    if isinstance(term.values, np.ndarray):
        return weights * replace(term, values=1.0).total(term.values)
    counts = np.array([size]) if term.codes is None else np.bincount(term.codes, None, term.size)
    return np.asarray(counts * (term.values * weights), float)


def _scaled(block: Block, factors: Floats, constant: Floats) -> Affine:
    """factors · block + constant."""
    places = np.arange(block.size)
    diagonal = csr_array((factors, places, np.arange(block.size + 1)), (block.size, block.size))
    return Affine({block: diagonal}, constant, block.labels)
