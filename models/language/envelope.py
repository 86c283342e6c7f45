"""A curve in a program: a variable for its argument, one for its height, and tangents between."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ...base.arrays import Floats, Ints
from ...base.errors import Refusal
from ...base.fields import store
from .affine import Affine, Block
from .functions import Power
from .ranges import NoLimit, Ranges
from .row import StandIn
from .spelling import spell

_IN_A_ROUND, _FOR_AN_ENTRY = 600, (9, 24)  # new tangents in all, and the fewest and most for each
# Two of them go this share of the space beyond its ends. Otherwise the price settles on the coarse
# tangents of one entry after another, and each takes a round.
_BEYOND = 0.25
# As shares of the most that an argument can be:
_FIRST_SPAN = 1e-3  # the first tangents reach down to this, and each round this much further
_LEAST_POINT = 1e-15  # but never below this
_TYPICAL = 1e-2  # the height there is the size against which its rounding is measured
_LEAST_SIZE = 1e-6  # the least unit in which an argument is measured
_ROUNDING = 1e-11  # an argument that can fall this far below 0 cannot really

_CLOSEST = 1e-7  # tangents whose points differ by less than this share are as good as one


class Infinite(Refusal):
    """A logarithm or a reciprocal is infinite at every decision, since its argument is 0."""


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

    @classmethod
    def of(
        cls, owner: str, power: Power, argument: StandIn, height: StandIn, ranges: Ranges
    ) -> Self:
        """The envelope over the argument's range.

        Raises:
            Refusal: That range is not finite, or not one on which the function can be used.
        """
        inner, text = argument.meaning, spell(height.meaning, 0)
        upper = ranges.finite_most(inner, text)
        lower = -ranges.finite_most(-inner, text) if power.is_even else ranges.least(inner)
        if not power.is_even:
            if power.is_convex and (lower < -_ROUNDING * np.abs(upper)).any():
                raise NoLimit(
                    f"{text} is convex only from 0 upwards, and its base can be less. Give the base"
                    " a lower limit, or take the power of abs(x) or np.maximum(x, 0)."
                )
            lower, upper = np.maximum(lower, 0), np.maximum(upper, 0)
        envelope = cls(owner, power, argument, height, np.minimum(lower, upper), upper)
        if power.exponent <= 0:
            envelope.require_finite(upper)
        typical = _TYPICAL * envelope.reach if power.exponent > 0 else envelope.reach
        store(height, scale=power(typical) if power.exponent else np.ones(height.size))
        return envelope

    @property
    def reach(self) -> Floats:
        """How far from 0 each argument can be, or 1 if it can only be 0."""
        farthest = np.maximum(-self.lower, self.upper)
        return np.where(farthest > 0, farthest, 1.0)

    def require_finite(self, arguments: Floats) -> None:
        """Refuse the curve if it is infinite at these arguments, the most that there can be."""
        if (infinite := np.isinf(self.power(arguments))).any():
            raise Infinite(
                f"{self.text(int(infinite.argmax()))} is infinite, since its argument cannot be"
                " above 0. Leave it out, or add a constant to it."
            )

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
        lower, upper, size, count = envelope.lower, envelope.upper, envelope.reach, _count(envelope)
        if envelope.power.is_even:
            table = np.linspace(lower, upper, count, axis=1)
        else:
            table = np.geomspace(np.maximum(lower, _FIRST_SPAN * size), size, count, axis=1)
        return cls(envelope, np.arange(len(size)).repeat(count), table.ravel(), size)

    def refined(self, solution: Floats) -> Self:
        """These, and more that fill the space between the two on either side of a solution."""
        envelope, size, count = self.envelope, self.envelope.reach, _count(self.envelope)
        solution = solution.clip(envelope.lower, envelope.upper)
        offsets = self.points - solution[self.entries]
        below, above = np.full(len(size), -np.inf), np.full(len(size), np.inf)
        np.maximum.at(below, self.entries[offsets < 0], self.points[offsets < 0])
        np.minimum.at(above, self.entries[offsets >= 0], self.points[offsets >= 0])
        above = np.where(np.isfinite(above), above, solution)
        shares = np.r_[-_BEYOND, np.linspace(0, 1, count)[1:-1], 1 + _BEYOND]
        if envelope.power.is_even:
            below = np.where(np.isfinite(below), below, solution)
            table = below[:, None] + (above - below)[:, None] * shares
            near = np.maximum(np.abs(solution), _FIRST_SPAN * size)
        else:
            least = np.maximum(_FIRST_SPAN * above, _LEAST_POINT * size)
            below = np.where(np.isfinite(below), below, least)
            table = below[:, None] * np.maximum(above / below, 1)[:, None] ** shares
            table = np.maximum(table, _LEAST_POINT * size[:, None])
            solution = np.maximum(solution, below)
            near = np.maximum(solution, _LEAST_SIZE * size)
        table = np.c_[table, solution]
        chosen = np.flatnonzero(np.ptp(table, axis=1) > _CLOSEST * np.abs(table).max(axis=1))
        entries = np.r_[self.entries, chosen.repeat(table.shape[1])]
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
