"""The three kits that a formula is run on: the view, plain numbers, and one set of choices.

In the last two, a relation is its breach: an array that is at most 0 where the relation holds.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from ....base.arrays import Floats
from ....models.language.relation import either, implies

Reader = Callable[[Any], Any]  # from a view, or from a kit of the second model, to an amount

_FAR = 1e4  # beyond any height that is drawn


@dataclass
class OnTheView:
    """Writes a formula as a user would."""

    read: Callable[[str], Any]

    def extreme(self, x: Any, axis: int | None, sign: int) -> Any:
        return x.max(axis) if sign > 0 else np.min(x, axis=axis)

    def ceiling(self, parts: Sequence[Any]) -> Any:
        return reduce(np.maximum, parts)

    def pairwise(self, x: Any, y: Any, sign: int) -> Any:
        return np.maximum(x, y) if sign > 0 else np.minimum(x, y)

    def absolute(self, x: Any) -> Any:
        return abs(x)

    def power(self, x: Any, exponent: float) -> Any:
        return np.sqrt(x) if exponent == 0.5 else x**exponent if exponent else np.log(x)

    def compare(self, x: Any, sign: str, limit: Floats) -> Any:
        return {"<=": operator.le, ">=": operator.ge, "==": operator.eq}[sign](x, limit)

    def join(self, word: str, relations: Sequence[Any]) -> Any:
        return either(*relations) if word == "either" else reduce(operator.and_, relations)

    def reduce(self, word: str, relation: Any) -> Any:
        return relation.any() if word == "any" else relation.all()

    def implies(self, binary: Any, relation: Any) -> Any:
        return implies(binary, relation)


class Plain:
    """Works a formula out entry by entry, given each amount as a function of this kit."""

    def __init__(self, amounts: Mapping[str, Reader]) -> None:
        self._amounts, self._read = amounts, dict[str, Any]()

    def read(self, name: str) -> Any:
        if name not in self._read:
            self._read[name] = self._amounts[name](self)
        return self._read[name]

    def extreme(self, x: Any, axis: int | None, sign: int) -> Any:
        options = np.ravel(x) if axis is None else np.moveaxis(x, axis, 0)
        return _each(lambda *entries: self._exactly(entries, sign), *options)

    def ceiling(self, parts: Sequence[Any]) -> Any:
        return _each(lambda *entries: self._at_least_all(entries), *parts)

    def pairwise(self, x: Any, y: Any, sign: int) -> Any:
        return _each(lambda *entries: self._exactly(entries, sign), x, y)

    def absolute(self, x: Any) -> Any:
        return self.pairwise(x, -x, 1)

    def power(self, x: Any, exponent: float) -> Any:
        return _each(lambda entry: self._height(entry, exponent), x)

    def compare(self, x: Any, sign: str, limit: Floats) -> Any:
        over = _each(operator.sub, x, limit)
        return self.ceiling([over, -over]) if sign == "==" else over if sign == "<=" else -over

    def join(self, word: str, relations: Sequence[Any]) -> Any:
        if word in ("either", "any"):
            return _each(lambda *entries: self._at_least_one(entries), *relations)
        return self.ceiling(relations)

    def reduce(self, word: str, relation: Any) -> Any:
        return self.join(word, list(np.ravel(relation)))

    def implies(self, binary: Any, relation: Any) -> Any:
        return _each(lambda on, breach: breach * float(on), binary, relation)

    def _exactly(self, entries: Sequence[Any], sign: int) -> Any:
        return max(entries) if sign > 0 else min(entries)

    def _at_least_all(self, entries: Sequence[Any]) -> Any:
        return max(entries)

    def _at_least_one(self, entries: Sequence[Any]) -> Any:
        return min(entries)

    def _height(self, entry: Any, exponent: float) -> Any:
        return height(entry, exponent)


def height(x: float, exponent: float) -> float:
    """x to this power, or with the exponent 0 its logarithm."""
    return float(x**exponent if exponent else np.log(x))


@dataclass(frozen=True)
class Line:
    """Σ weight · column, where the column None is the constant 1."""

    weights: Mapping[int | None, float]

    def __add__(self, other: Any) -> "Line":
        if isinstance(other, np.ndarray):
            return NotImplemented
        total = dict(self.weights)
        for column, weight in as_line(other).weights.items():
            total[column] = total.get(column, 0.0) + weight
        return Line(total)

    def __mul__(self, factor: float) -> "Line":
        if isinstance(factor, np.ndarray):
            return NotImplemented
        return Line({column: weight * factor for column, weight in self.weights.items()})

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Line":
        return self * -1.0

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __truediv__(self, divisor: float) -> "Line":
        return self * (1 / divisor)

    def at(self, point: Floats) -> float:
        """Its value, given each column's."""
        return float(sum(w if c is None else w * point[c] for c, w in self.weights.items()))


def as_line(value: Any) -> Line:
    """A line, or a number as one."""
    return value if isinstance(value, Line) else Line({None: float(value)})


@dataclass
class Program:
    """Columns with limits, lines that must be at most 0, and columns that are powers of lines."""

    limits: list[tuple[float, float]] = field(default_factory=list)
    rows: list[Line] = field(default_factory=list)
    powers: list[tuple[Line, Line, float]] = field(default_factory=list)  # height, base, exponent

    def column(self, lower: float = -np.inf, upper: float = np.inf) -> Line:
        """A new column."""
        self.limits.append((lower, upper))
        return Line({len(self.limits) - 1: 1.0})


class Chosen(Plain):
    """Writes a formula as lines, once it is told which way each choice goes.

    Every maximum is a choice of which entry is the largest, whether it is convex or not. So nothing
    here needs a big-M, or knows in which direction a function is used.

    Args:
        amounts: As for `Plain`.
        choices: Which way each choice goes. Once they run out, the first.
        program: Where to write.
        options: Where to note how many ways each choice could have gone.
    """

    def __init__(
        self,
        amounts: Mapping[str, Reader],
        choices: Iterator[int],
        program: Program,
        options: list[int],
    ) -> None:
        super().__init__(amounts)
        self._choices, self.program, self.options = choices, program, options

    def choose(self, count: int) -> int:
        """The next choice, among so many options."""
        self.options.append(count)
        return next(self._choices, 0)

    def _exactly(self, entries: Sequence[Any], sign: int) -> Any:
        chosen = entries[self.choose(len(entries))]
        self.program.rows += [as_line(other - chosen) * sign for other in entries]
        return chosen

    def _at_least_all(self, entries: Sequence[Any]) -> Any:
        ceiling = self.program.column()
        self.program.rows += [entry - ceiling for entry in entries]
        return ceiling

    def _at_least_one(self, entries: Sequence[Any]) -> Any:
        return entries[self.choose(len(entries))]

    def _height(self, entry: Any, exponent: float) -> Any:
        column = self.program.column(-_FAR, _FAR)
        self.program.powers.append((column, as_line(entry), exponent))
        return column


def _each(function: Callable[..., Any], *arrays: Any) -> Any:
    return np.frompyfunc(function, len(arrays), 1)(*arrays)
