"""`monotone` on `dual`: Eq. (3) for pools of neighbours, in place of a price for each person."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array, hstack

from ...models.arrays import Flags, Floats, Ints
from ...models.errors import Refusal
from ...models.program import Row
from ...models.targeting.response import best_probability, derivatives
from ...models.targeting.shape import Queue
from .lagrangian import Lagrangian, Point

_SETTLED = 1e-10  # relative change in p
_MOST_ROUNDS = 100


@dataclass(frozen=True, eq=False)
class OrderedLagrangian(Lagrangian):
    """The dual of the other rows, where people must respond to prices in the order of a queue.

    Those who would fall out of order form a pool, which responds as one person with their summed
    variances and charges. Everyone must have the same bounds.
    """

    queue: Queue
    title: str

    @classmethod
    def of(cls, dual: Lagrangian, queue: Queue, title: str) -> Self:
        """The same rows and people, kept in order by the constraint with this title."""
        given = {field.name: getattr(dual, field.name) for field in fields(dual)}
        return cls(**given, queue=queue, title=title)

    def respond(self, prices: Floats, start: Floats | None, own: float) -> Floats:
        """Newton's method, in which each step is an isotonic regression that picks the pools."""
        traits, bounds = self._traits(prices, own), self._bounds
        p = np.full(self.people.size, 0.5) if start is None else start
        for _ in range(_MOST_ROUNDS):
            aim = self._aim(p, *derivatives(*traits, p))
            pool = self._pools(aim)
            a0, a1, charge = (np.asarray(np.bincount(pool, trait), float) for trait in traits)
            guess = np.bincount(pool, p) / np.bincount(pool)
            before, p = p, best_probability(a0, a1, charge, *bounds, guess)[pool]
            if (np.abs(p - before) <= _SETTLED * p).all():
                return p
        raise Refusal(f"dual cannot honour {self.title!r} here. Use the solver cvxpy.")

    def curvature(self, point: Point) -> Floats:
        people, p, pool = self.people, point.p, self._pools(point.p)
        _, bend = derivatives(*self._traits(point.prices, 1.0), p)
        free = np.bincount(pool, (p > people.lower) & (p < people.upper)) > 0
        rise, _ = derivatives(people.a0, people.a1, 0.0, p)
        parts = []
        for term in people.terms:
            moves = people.weight * term.values * (rise if term.of_variance else np.ones(len(p)))
            codes = np.zeros_like(pool) if term.codes is None else term.codes
            parts.append(csr_array((moves, (pool, codes)), (len(free), term.size)))
        pooled = hstack(parts, format="csr")
        give = free / np.bincount(pool, bend)
        return csr_array(pooled.T @ pooled.multiply(give[:, None])).toarray()

    def order_prices(self, point: Point, rows: list[Row]) -> dict[str, Floats]:
        """The price of keeping each person from passing the next, on `Monotone`'s rows."""
        slope, bend = derivatives(*self._traits(point.prices, 1.0), point.p)
        aim, order = self._aim(point.p, slope, bend), self.queue.order
        push = bend * (point.p - aim) - slope
        each = np.where(np.diff(aim[order]) == 0, np.cumsum(push[order])[:-1], 0.0)
        each[np.abs(each) < _SETTLED * np.median(bend * point.p)] = 0.0  # mere rounding
        ties, rises = 0.0 - each[self.queue.run == 0], each[self.queue.run > 0]
        return {row.name: ties if row.equality else rises for row in rows}

    def _traits(self, prices: Floats, own: float) -> tuple[Floats, Floats, Floats]:
        """Each person's a0, a1 and charge at these prices, times their weight."""
        people = self.people
        factor, charge = people.charges_on_people(self.charges(prices), own)
        weight = np.broadcast_to(people.weight, people.size)
        return weight * factor * people.a0, weight * factor * people.a1, weight * charge

    def _aim(self, p: Floats, slope: Floats, bend: Floats) -> Floats:
        """The ordered p that is best for the quadratic with these derivatives, with no bounds."""
        from scipy.optimize import isotonic_regression

        weight = np.bincount(self._levels, bend)
        aim = np.bincount(self._levels, bend * p - slope) / weight
        starts = self._levels[self.queue.order[1:][np.isnan(self.queue.run)]]
        groups = zip(np.split(aim, starts), np.split(weight, starts), strict=True)
        fits = [isotonic_regression(values, weights=weights).x for values, weights in groups]
        return np.asarray(np.concatenate(fits)[self._levels])

    def _pools(self, values: Floats) -> Ints:
        """A number for each person, shared with the neighbours who have the same value."""
        return self._numbered((np.diff(values[self.queue.order]) != 0) | np.isnan(self.queue.run))

    @cached_property
    def _levels(self) -> Ints:
        """The same for the score."""
        return self._numbered(self.queue.run != 0)

    def _numbered(self, breaks: Flags) -> Ints:
        numbers = np.zeros(self.people.size, np.intp)
        numbers[self.queue.order[1:]] = np.cumsum(breaks)
        return numbers

    @property
    def _bounds(self) -> tuple[float, float]:
        return float(np.max(self.people.lower)), float(np.min(self.people.upper))
