"""A curve in a program: a variable for its argument, one for its height, and tangents between."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ...base.arrays import Floats, Ints
from .affine import Affine, Block
from .functions import Power
from .row import StandIn
from .spelling import spell

_IN_A_ROUND, _FOR_AN_ENTRY = 600, (5, 24)  # new tangents in all, and the fewest and most for each
# As shares of the most that an argument can be:
_FIRST_SPAN = 1e-3  # the first tangents reach down to this, and each round this much further
_LEAST_POINT = 1e-15  # but never below this
_LEAST_SIZE = 1e-6  # the least unit in which an argument is measured
_CLOSEST = 1e-7  # tangents whose points differ by less than this share are as good as one


@dataclass(frozen=True, eq=False)
class Envelope:
    """`height` is `power(argument)`, which no row can say.

    A program uses a concave curve only where more is better, and a convex one only where less is.
    So the height may lie anywhere on one side of the curve, and every tangent is a valid row.

    Attributes:
        owner: The title of the constraint that uses it.
        power: The function.
        argument: The variables that it is applied to.
        height: The variables that stand for its values.
        lower: The least that each argument can be.
        upper: The most that each can be, which is finite.
    """

    owner: str
    power: Power
    argument: StandIn
    height: StandIn
    lower: Floats
    upper: Floats

    def text(self, entry: int) -> str:
        """One entry, as the user wrote it."""
        return spell(self.height.meaning, entry)

    def least_paid(self, on_argument: Floats, on_height: Floats) -> float:
        """The least that these charges come to anywhere on the curve, which prices rest on."""
        with np.errstate(all="ignore"):
            level = self.power.with_slope(-on_argument / on_height)
            level = np.where(np.isnan(level), self.upper, level.clip(self.lower, self.upper))
            points = np.array([self.lower, level, self.upper])
            for_height = np.where(on_height == 0, 0.0, on_height * self.power(points))
        return float((on_argument * points + for_height).min(axis=0).sum())


@dataclass(frozen=True, eq=False)
class Tangents:
    """The tangents that stand for an envelope in one solve.

    Attributes:
        envelope: The curve.
        entries: The entry to which each tangent belongs.
        points: Where each touches the curve.
        near: For each entry, the likely size of its argument.
    """

    envelope: Envelope
    entries: Ints
    points: Floats
    near: Floats

    @classmethod
    def first(cls, envelope: Envelope) -> Self:
        """Tangents over the whole range: evenly for a square, and otherwise by ratio."""
        lower, upper, count = envelope.lower, envelope.upper, _count(envelope)
        size = np.maximum(-lower, upper)
        size = np.where(size > 0, size, 1.0)
        if envelope.power.is_even:
            table = np.linspace(lower, upper, count, axis=1)
        else:
            table = np.geomspace(np.maximum(lower, _FIRST_SPAN * size), size, count, axis=1)
        return cls(envelope, np.arange(len(size)).repeat(count), table.ravel(), size)

    def refined(self, solution: Floats) -> Self:
        """These, and more that fill the space between the two on either side of a solution."""
        envelope, count = self.envelope, _count(self.envelope)
        size = np.where((size := np.maximum(-envelope.lower, envelope.upper)) > 0, size, 1.0)
        solution = solution.clip(envelope.lower, envelope.upper)
        offsets = self.points - solution[self.entries]
        below, above = np.full(len(size), -np.inf), np.full(len(size), np.inf)
        np.maximum.at(below, self.entries[offsets < 0], self.points[offsets < 0])
        np.minimum.at(above, self.entries[offsets >= 0], self.points[offsets >= 0])
        above = np.where(np.isfinite(above), above, solution)
        if envelope.power.is_even:
            table = np.linspace(np.where(np.isfinite(below), below, solution), above, count, axis=1)
            near = np.maximum(np.abs(solution), _FIRST_SPAN * size)
        else:
            least = np.maximum(_FIRST_SPAN * above, _LEAST_POINT * size)
            below = np.where(np.isfinite(below), below, least)
            table = np.geomspace(below, np.maximum(above, below), count, axis=1)
            solution = np.maximum(solution, below)
            near = np.maximum(solution, _LEAST_SIZE * size)
        table[:, -1] = solution  # in place of a point that is there already
        chosen = np.flatnonzero(np.ptp(table, axis=1) > _CLOSEST * np.abs(table).max(axis=1))
        entries = np.r_[self.entries, chosen.repeat(count)]
        return type(self)(envelope, entries, np.r_[self.points, table[chosen].ravel()], near)

    def variables(self) -> dict[Block, Block]:
        """Plain variables for the argument and the height, in the sizes that are now likely."""
        envelope = self.envelope
        sizes = {
            envelope.argument: self.near,
            envelope.height: np.abs(self.near * envelope.power.slope(self.near)),
        }
        return {b: Block(b.name, b.size, b.lower, b.upper, scale=size) for b, size in sizes.items()}

    def excess(self) -> Affine:
        """What is at most 0 where each height is on the right side of its tangents."""
        power, points = self.envelope.power, self.points
        slopes, ends = power.slope(points), np.arange(len(points) + 1)
        shape = (len(points), self.envelope.argument.size)
        terms: dict[Block, csr_array] = {
            self.envelope.argument: csr_array((slopes, self.entries, ends), shape),
            self.envelope.height: csr_array((-np.ones(len(points)), self.entries, ends), shape),
        }
        above_the_height = Affine(terms, power(points) - slopes * points)
        return above_the_height if power.is_convex else -above_the_height


def _count(envelope: Envelope) -> int:
    """How many tangents each entry gains in a round."""
    return int(np.clip(_IN_A_ROUND // envelope.argument.size, *_FOR_AN_ENTRY))
