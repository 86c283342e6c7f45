"""What a targeting constraint sees: moments of the probabilities, or each person's own."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from ...base.arrays import Floats, Ints
from ...base.errors import InputError
from ...base.fields import LARGEST
from ...base.labels import Labelled
from ...tables.table import Table
from ..language.affine import Affine, Block
from ..language.constraint import Constraint
from ..language.expression import Expression
from ..language.layout import Labels, Layout
from ..language.operands import numbers_and_layout
from ..language.view import Limits, View
from . import columns
from .clusters import Clusters
from .groups import Grouping, grouping, groups_of
from .people import MomentTerm, Outcome, People, pick, read_only
from .response import Values, variance
from .variance import MOST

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
    outcome: tuple[float | str, float | str] | None = None  # where another's a0 and a1 come from

    @property
    def _key(self) -> object:
        if self.source is None:
            return id(self)
        return self.source, self.by, self.term.of_variance, self.outcome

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
        clusters: Clusters | None = None,
    ) -> None:
        super().__init__()
        self.table, self.weights, self.interval = table, weights, interval
        self.utility, self.cost, self._clusters = utility, cost, clusters
        rows = interval.rows
        size = len(table) if isinstance(rows, slice) else len(rows)
        if not size:
            raise InputError("every probability is fixed at 0 or 1: nobody is left to randomize.")
        weight = pick(weights, rows)
        self.trial_share = 1.0 if size == len(table) else float(np.mean(weight)) * size
        traits = (pick(trait, rows) for trait in (*variances, interval.lower, interval.upper))
        self.trial = People(size, weight / self.trial_share, *traits)
        self.individual = Block("p", size, scale=1.0)  # the block behind `p`

    def mean(self, values: Source = 1.0, by: Grouping | None = None) -> Expression:
        """E[values · p], or E[values · p | group] for each group.

        Args:
            values: A column's name, one number, or a number for each row. The default, 1, gives
                the share treated.
            by: The column that holds the groups, or a list of columns whose combinations do.

        Returns:
            One entry, or an entry for each group. Pick groups with `.at("north")`, and
            combinations with `.at("north & female")`.
        """
        block, everyone = self._moments(values, by)
        shares = np.asarray(self.shares(by))
        guaranteed = np.zeros(block.size)  # the part of those who are held at 1
        if self.trial_share < 1:
            guaranteed = everyone.total(np.where(self.interval.lower == 1, self.weights, 0.0))
        name = "mean(p)" if block.source == 1 else f"mean({_in_words(block.source)} * p)"
        return self._of_groups(
            name, _scaled(block, self.trial_share / shares, guaranteed / shares), by
        )

    def variance(
        self, by: Grouping | None = None, *, a0: Source | None = None, a1: Source | None = None
    ) -> Expression:
        """E[a1/p + a0/(1 − p)] among those in the trial.

        It is convex in p, so it can be capped or minimised, and never given a floor.

        Args:
            by: As in `mean`, for an entry for each group.
            a0: For another outcome than the problem's own, its variance without treatment: a
                column's name, one number, or a number for each row.
            a1: That outcome's variance with treatment. Give both or neither.
        """
        block, name = self._moments(1.0, by)[0], "variance"
        term, trial = replace(block.term, of_variance=True), self.trial
        if (outcome := self._outcome(a0, a1)) is not None:
            rows, sources = self.interval.rows, (self._source(a0), self._source(a1))
            term = replace(term, outcome=(pick(outcome[0], rows), pick(outcome[1], rows)))
            is_named = sources[0] is not None and sources[1] is not None
            block = replace(block, outcome=sources) if is_named else replace(block, source=None)
            name = f"variance(a0={_in_words(sources[0])}, a1={_in_words(sources[1])})"
        sizes = _totals(replace(term, values=sum(trial.outcome_of(term))), trial.weight, trial.size)
        shares = np.asarray(block.scale)
        block = replace(block, name="variance", term=term, scale=read_only(sizes))
        factors = np.divide(1, shares, out=np.zeros(block.size), where=shares > 0)
        return self._of_groups(name, _scaled(block, factors, np.zeros(block.size)), by)

    def average(self, values: Source, by: Grouping | None = None) -> Floats:
        """E[values], or E[values | group]: plain numbers, in the order of `mean`."""
        term, _ = self._term(values, by)
        return _totals(term, self.weights, len(self.table)) / self.shares(by)

    def shares(self, by: Grouping | None) -> Floats:
        """Each group's share of everyone, in the order of `mean`."""
        if by is None:
            return np.ones(1)
        term, labels = self._term(1.0, by)
        shares: Floats = Labelled.of(_totals(term, self.weights, len(self.table)), labels)
        return shares

    @cached_property
    def p(self) -> Expression:
        """Each person's probability, in the order of the table."""
        if self.trial.size == len(self.table):
            return Expression.of(Affine.of(self.individual))
        size, places = self.trial.size, np.arange(len(self.table))[self.interval.rows]
        matrix = csr_array((np.ones(size), (places, np.arange(size))), (len(self.table), size))
        everyone = Affine({self.individual: matrix}, self.interval.complete(np.zeros(size)))
        return self.amount("p", everyone, Layout.plain(len(self.table)))

    def limits(self, block: Block) -> Limits:
        people = self.trial
        lower, upper = (np.broadcast_to(p, people.size) for p in (people.lower, people.upper))
        if block is self.individual:
            return lower, upper
        if not isinstance(block, Moments):
            return super().limits(block)
        term = block.term
        if term.of_variance:  # which is convex, and so is largest at an end
            most = np.maximum(*(variance(*people.outcome_of(term), p) for p in (lower, upper)))
            return np.zeros(block.size), term.total(people.weight * most)
        rises = np.greater(term.values, 0)
        least, most = np.where(rises, lower, upper), np.where(rises, upper, lower)
        return term.total(people.weight * least), term.total(people.weight * most)

    def _of_groups(self, name: str, entries: Affine, by: Grouping | None) -> Expression:
        """An amount with an entry for each group, or a single one."""
        self.record.blocks_read |= dict.fromkeys(entries.terms)
        if by is None:
            return self.amount(name, entries, Layout.plain())
        axis = " & ".join(np.atleast_1d(self._spelt_as_in_table(grouping("by", by))))
        layout = Layout.vector(len(entries), entries.labels, axis)
        return self.amount(name, replace(entries, labels=None), layout)

    def people(self, blocks: list[Block]) -> People:
        """For solvers: the people in the trial, with the term behind each of these blocks."""
        return replace(self.trial, terms=tuple(map(self._term_of, blocks)))

    def _term_of(self, block: Block) -> MomentTerm:
        if isinstance(block, Moments):
            return block.term
        return MomentTerm(1 / self.trial.weight, np.arange(block.size), block.size)

    def _outcome(self, a0: Source | None, a1: Source | None) -> Outcome | None:
        """Everyone's variances of another outcome, raised by any clustering. None if not given."""
        if a0 is None and a1 is None:
            return None
        if a0 is None or a1 is None:
            raise InputError("give variance both a0 and a1, or neither.")
        variances = [self._numbers(source, least=0, most=MOST) for source in (a0, a1)]
        if self._clusters is not None:
            in_trial = np.zeros(len(self.table), bool)
            in_trial[self.interval.rows] = True
            variances = [self._clusters.inflated(own, in_trial) for own in variances]
        return variances[0], variances[1]

    def _source(self, values: Any) -> Any:
        """What a policy would read for newcomers: a column or a number. None for an array."""
        if isinstance(values, str):
            return self.table.name_of(values)
        return None if np.ndim(values) else float(values)

    def _moments(self, values: Source, by: Grouping | None) -> tuple[Moments, MomentTerm]:
        """The block of means for those in the trial, and the same term for everyone."""
        everyone, labels = self._term(values, by)
        rows, trial = self.interval.rows, self.trial
        term = everyone
        if not isinstance(rows, slice):
            term = MomentTerm(pick(term.values, rows), pick(term.codes, rows), term.size)
        sizes: Any = abs(term.values)
        block = Moments(
            "mean",
            term.size,
            scale=read_only(_totals(replace(term, values=sizes), trial.weight, trial.size)),
            labels=labels,
            term=term,
            source=self._source(values),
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

    def _numbers(self, values: Source, least: float = -LARGEST, most: float = LARGEST) -> Values:
        if isinstance(values, str):
            return columns.read(self.table, values, least=least, most=most)
        array, layout = numbers_and_layout(values)
        if any(axis and axis.needs_labels for axis in layout.axes):
            raise InputError(
                "the table's rows have no labels to match these with. Give a column's name, or"
                " match by position with series.to_numpy()."
            )
        if array.shape not in ((), (len(self.table),)) or not np.isfinite(array).all():
            raise InputError(f"give a column's name, or {len(self.table):,} finite numbers.")
        if not least <= array.min() <= array.max() <= most:
            raise InputError(f"give numbers from {least:g} to {most:g}.")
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


def _in_words(source: float | str | None) -> str:
    if source is None:
        return "values"
    return source if isinstance(source, str) else f"{source:g}"
