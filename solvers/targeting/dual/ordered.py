"""`monotone` on `dual`: Eq. (3) for pools of neighbours, in place of a price for each person."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array, hstack

from ....base.arrays import Flags, Floats, Ints
from ....base.errors import Refusal
from ....models.language.program import Row
from ....models.targeting.response import best_probability, derivatives
from ....models.targeting.shape import ScoreOrder
from .lagrangian import Lagrangian, Point

_CONVERGED = 1e-10  # relative change in p
_MOST_ROUNDS = 100


@dataclass(frozen=True, eq=False)
class OrderedLagrangian(Lagrangian):
    """The dual of the other rows, where people must respond to prices in the order of a ranking.

    Those who would fall out of order form a pool, which responds as one person with their summed
    variances and charges. Everyone must have the same bounds.
    """

    ranking: ScoreOrder
    title: str

    @classmethod
    def of(cls, dual: Lagrangian, ranking: ScoreOrder, title: str) -> Self:
        """The same rows and people, kept in order by the constraint with this title."""
        given = {field.name: getattr(dual, field.name) for field in fields(dual)}
        return cls(**given, ranking=ranking, title=title)

    def respond(self, prices: Floats, start: Floats | None, variance_weight: float) -> Floats:
        """Newton's method, in which each step is an isotonic regression that picks the pools."""
        traits, bounds = self._traits(prices, variance_weight), self._bounds
        p = np.full(self.people.size, 0.5) if start is None else start
        for _ in range(_MOST_ROUNDS):
            target = self._ordered_minimum(p, *derivatives(*traits, p))
            pool = self._pools(target)
            a0, a1, charge = (np.asarray(np.bincount(pool, trait), float) for trait in traits)
            guess = np.bincount(pool, p) / np.bincount(pool)
            before, p = p, best_probability(a0, a1, charge, *bounds, guess)[pool]
            if (np.abs(p - before) <= _CONVERGED * p).all():
                return p
        raise Refusal(f"dual cannot honour {self.title!r} here. Use the solver interior or cvxpy.")

    def curvature(self, point: Point) -> Floats:
        people, p, pool = self.people, point.p, self._pools(point.p)
        _, second = derivatives(*self._traits(point.prices, 1.0), p)
        free = np.bincount(pool, (p > people.lower) & (p < people.upper)) > 0
        parts = []
        for term in people.terms:
            moves = np.broadcast_to(people.weight * people.slopes(term, p), len(p))
            codes = np.zeros_like(pool) if term.codes is None else term.codes
            parts.append(csr_array((moves, (pool, codes)), (len(free), term.size)))
        pooled = hstack(parts, format="csr")
        sensitivity = free / np.bincount(pool, second)
        return csr_array(pooled.T @ pooled.multiply(sensitivity[:, None])).toarray()

    def order_prices(self, point: Point, rows: list[Row]) -> dict[str, Floats]:
        """The price of keeping each person from passing the next, on `Monotone`'s rows."""
        slope, second = derivatives(*self._traits(point.prices, 1.0), point.p)
        target, order = self._ordered_minimum(point.p, slope, second), self.ranking.order
        push = second * (point.p - target) - slope
        each = np.where(np.diff(target[order]) == 0, np.cumsum(push[order])[:-1], 0.0)
        each[np.abs(each) < _CONVERGED * np.median(second * point.p)] = 0.0  # mere rounding
        ties, rises = 0.0 - each[self.ranking.score_steps == 0], each[self.ranking.score_steps > 0]
        return {row.name: ties if row.equality else rises for row in rows}

    def _traits(self, prices: Floats, variance_weight: float) -> tuple[Floats, Floats, Floats]:
        """Each person's a0, a1 and charge at these prices, times their weight."""
        people = self.people
        a0, a1, charge = people.charges_on_people(self.charges(prices), variance_weight)
        weight = np.broadcast_to(people.weight, people.size)
        return weight * a0, weight * a1, weight * charge

    def _ordered_minimum(self, p: Floats, slope: Floats, second: Floats) -> Floats:
        """The ordered p that is best for the quadratic with these derivatives, with no bounds."""
        from scipy.optimize import isotonic_regression

        weight = np.bincount(self._levels, second)
        target = np.bincount(self._levels, second * p - slope) / weight
        starts = self._levels[self.ranking.order[1:][np.isnan(self.ranking.score_steps)]]
        if len(starts) + 1 == len(target):  # each group has one score, as a cluster does
            return np.asarray(target[self._levels])
        groups = zip(np.split(target, starts), np.split(weight, starts), strict=True)
        fits = [isotonic_regression(values, weights=weights).x for values, weights in groups]
        return np.asarray(np.concatenate(fits)[self._levels])

    def _pools(self, values: Floats) -> Ints:
        """A number for each person, shared with the neighbours who have the same value."""
        return self._numbered(
            (np.diff(values[self.ranking.order]) != 0) | np.isnan(self.ranking.score_steps)
        )

    @cached_property
    def _levels(self) -> Ints:
        """A number for each person, shared with those of their group who have the same score."""
        return self._numbered(self.ranking.score_steps != 0)

    def _numbered(self, breaks: Flags) -> Ints:
        numbers = np.zeros(self.people.size, np.intp)
        numbers[self.ranking.order[1:]] = np.cumsum(breaks)
        return numbers

    @property
    def _bounds(self) -> tuple[float, float]:
        return float(np.max(self.people.lower)), float(np.min(self.people.upper))
