"""Program (2): the dual function of the prices, with its gradient and its curvature."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, combinations_with_replacement, pairwise

import numpy as np
from scipy.sparse import csr_array

from ....base.arrays import Floats
from ....models.targeting.people import MomentTerm, People, times
from ....models.targeting.response import derivatives

_MOST_DENSE_ENTRIES = 50_000  # up to here, a sparse product costs more than it saves


@dataclass(frozen=True, eq=False)
class Point:
    """Some prices, and how people respond to them."""

    prices: Floats
    p: Floats
    variance: float
    excess: Floats  # of each row, which is also the gradient

    @property
    def value(self) -> float:
        """The dual function: a lower bound on the optimum."""
        return self.variance + float(self.prices @ self.excess)


@dataclass(frozen=True, eq=False)
class Lagrangian:
    """The rows `matrix @ moments + constant`, each scaled to be of order 1, and their prices."""

    people: People
    matrix: Floats
    constant: Floats
    least: Floats  # the range of each price
    most: Floats
    scales: Floats  # the typical size of each moment

    def at(self, prices: Floats, start: Floats | None, variance_weight: float = 1.0) -> Point:
        """The dual at these prices. With a `variance_weight` of 0, people heed the prices alone."""
        p = self.respond(prices, start, variance_weight)
        variance, moments = self.people.measure(p)
        return Point(prices, p, variance, self.matrix @ np.concatenate(moments) + self.constant)

    def respond(self, prices: Floats, start: Floats | None, variance_weight: float) -> Floats:
        """Eq. (3) for everyone."""
        return self.people.respond(self.charges(prices), start, variance_weight)

    def residual(self, point: Point) -> Floats:
        """The gradient, less the parts that push a price out of its range."""
        held = np.where(point.excess > 0, point.prices >= self.most, point.prices <= self.least)
        return np.abs(point.excess) * ~held

    def hard_prices(self, prices: Floats) -> Floats:
        """The prices of the rows that must hold."""
        return prices * np.isinf(self.most)

    def proves_infeasible(self, point: Point) -> bool:
        """Farkas's test: whether even the cheapest decision at these prices breaks a hard row."""
        prices = self.hard_prices(point.prices)
        cheapest = self.at(prices, point.p, variance_weight=0.0)
        return bool(prices @ cheapest.excess > 1e-13 * abs(prices).sum())

    def curvature(self, point: Point) -> Floats:
        """How fast each moment falls as the charge on each moment rises."""
        spans, charges = self._spans, self.charges(point.prices)
        upper = np.zeros((spans[-1].stop, spans[-1].stop))
        with_variance = any(term.of_variance for term in self.people.terms)
        for rows, part in self.people.chunks:
            p = point.p[rows]
            a0, a1 = (
                part.charges_on_people(charges, 1.0)[:2] if with_variance else (part.a0, part.a1)
            )
            free = (p > part.lower) & (p < part.upper)
            # How fast each p falls as its charge rises.
            sensitivity = free / derivatives(a0, a1, 0.0, p)[1] * part.weight
            terms = [
                MomentTerm(part.slopes(t, p), t.codes, t.size) if t.of_variance else t
                for t in part.terms
            ]
            for a, b in combinations_with_replacement(range(len(terms)), 2):
                upper[spans[a], spans[b]] += _cross(terms[a], terms[b], sensitivity)
        return upper + np.triu(upper, 1).T

    def charges(self, prices: Floats) -> list[Floats]:
        """What the prices come to on each term's moments."""
        charges = prices @ self.matrix
        return [charges[span] for span in self._spans]

    @cached_property
    def sparse_matrix(self) -> csr_array | None:
        """`matrix` without its zeros, if it is large. A parity's rows hold two moments each."""
        return csr_array(self.matrix) if self.matrix.size > _MOST_DENSE_ENTRIES else None

    @cached_property
    def _spans(self) -> list[slice]:
        ends = accumulate((term.size for term in self.people.terms), initial=0)
        return [slice(start, stop) for start, stop in pairwise(ends)]


def _cross(first: MomentTerm, second: MomentTerm, amounts: Floats) -> Floats:
    """Σ amounts · the two terms' values, for each pair of their groups."""
    if second.codes is None:
        return first.total(times(second.values, amounts))[:, None]
    amounts = times(first.values, amounts)
    if first.codes is None:
        return second.total(amounts)[None, :]
    if first is second:
        return np.diag(second.total(amounts))
    pairs = MomentTerm(
        second.values, first.codes * second.size + second.codes, first.size * second.size
    )
    return pairs.total(amounts).reshape(first.size, second.size)
