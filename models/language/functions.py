"""Blocks that stand for something: an amount of the view, or a function that is not linear.

With these as its variables, every expression is an `Affine`. Where a function's argument holds no
variable, NumPy works it out at once. That is how the recheck gets each function's true value.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...base.arrays import Floats
from ...base.errors import InputError
from .affine import Affine, Block, side_by_side


@dataclass(frozen=True, eq=False, kw_only=True)
class Amount(Block):
    """One of the view's amounts, such as `failures`, under the name by which it is printed.

    Attributes:
        meaning: The same in the problem's variables.
        among: The conditions that narrow it, such as "group=north".
    """

    meaning: Affine
    among: tuple[str, ...] = ()

    @cached_property
    def itself(self) -> Affine:
        """Its entries as an expression."""
        return Affine.of(self)


def resolved(written: Affine) -> Affine:
    """An expression with each amount replaced by its meaning."""
    others = {b: matrix for b, matrix in written.terms.items() if not isinstance(b, Amount)}
    if len(others) == len(written.terms):
        return written
    parts = [
        block.meaning if matrix is block.itself.terms[block] else block.meaning.transform(matrix)
        for block, matrix in written.terms.items()
        if isinstance(block, Amount)
    ]
    if others or written.constant.any():
        parts.insert(0, Affine(others, written.constant))
    return sum(parts[1:], parts[0])


@dataclass(frozen=True, eq=False, kw_only=True)
class Function(Block):
    """A function of the decision, entry by entry. `argument` is as it was written."""

    argument: Affine

    @cached_property
    def inner(self) -> Affine:
        """The argument in the problem's variables."""
        return resolved(self.argument)

    def at(self, values: dict[Block, Floats]) -> Floats:
        """Its true value, given the variables'."""
        raise NotImplementedError


def complete_functions(expression: Affine, values: dict[Block, Floats]) -> None:
    """Add the true value of each function in an expression to the variables' `values`."""
    for block in expression.terms:
        if isinstance(block, Function) and block not in values:
            values[block] = block.at(values)


def true_value(expression: Affine, values: dict[Block, Floats]) -> Floats:
    """An expression's entries, once its functions have been added to `values`."""
    complete_functions(expression, values)
    return expression.value(values)


@dataclass(frozen=True, eq=False, kw_only=True)
class Extreme(Function):
    """The largest (`sign` 1) or smallest (`sign` −1) of each `count` entries of the argument.

    That is also `abs`, and `either`: by how much the option that comes closest is broken.
    """

    count: int
    sign: int

    def at(self, values: dict[Block, Floats]) -> Floats:
        options = true_value(self.inner, values).reshape(-1, self.count)
        return np.asarray(options.max(axis=1) if self.sign > 0 else options.min(axis=1))


def extreme(name: str, options: Affine, count: int, sign: int) -> Affine:
    """The largest or the smallest of each `count` entries, for an `Extreme` of this name."""
    inner = resolved(options)
    table = sign * inner.constant.reshape(-1, count)
    best = table.max(axis=1)
    decided = inner.holds_variables().reshape(-1, count).any(axis=1) & np.isfinite(best)
    known = np.where(decided, 0.0, sign * best)
    if not decided.any():
        return Affine.of(known)
    # An infinite limit can never be the extreme, so a finite option is repeated in its place.
    columns = np.where(np.isfinite(table), np.arange(count), table.argmax(axis=1)[:, None])
    places = (count * np.arange(len(table))[:, None] + columns)[decided].ravel()
    block = Extreme(name, int(decided.sum()), argument=options[places], count=count, sign=sign)
    return Affine.of(block).spread(decided) + known


def extreme_of(name: str, parts: Sequence[Affine], sign: int) -> Affine:
    """The largest or the smallest of several vectors, entry by entry."""
    return extreme(name, side_by_side(parts), len(parts), sign)


@dataclass(frozen=True, eq=False, kw_only=True)
class Product(Function):
    """The argument where `binary` is 1, and 0 where it is 0. That is also `implies`."""

    binary: Affine

    def at(self, values: dict[Block, Floats]) -> Floats:
        return _switched(resolved(self.binary).value(values), true_value(self.inner, values))


def product(binary: Affine, other: Affine) -> Affine:
    """`binary * other`, where each entry of `binary` is 0 or 1."""
    switch, inner = resolved(binary), resolved(other)
    if not switch.terms and not inner.terms:
        unlimited = np.isneginf(inner.constant)
        return Affine.of(np.where(unlimited, -np.inf, _switched(switch.constant, inner.constant)))
    finite = np.isfinite(inner.constant)
    switches, varies = switch.holds_variables() & finite, inner.holds_variables() & finite
    total = Affine.of(np.where(finite, 0.0, inner.constant))
    if (known := finite & ~varies).any():
        total = total + binary * np.where(known, inner.constant, 0.0)
    if (fixed := varies & ~switches).any():
        total = total + (other[fixed] * switch.constant[fixed]).spread(fixed)
    if (both := switches & varies).any():
        block = Product("product", int(both.sum()), argument=other[both], binary=binary[both])
        total = total + Affine.of(block).spread(both)
    return total


def times_either_of(at_zero: Floats, at_one: Floats, binary: Affine, other: Affine) -> Affine:
    """`other`, times one number where `binary` is 0 and another where it is 1.

    The product is taken on the side of the larger number. As a difference, `(1 - on) * x` would
    hold x with both signs, and so would not be convex where x is.
    """
    is_turned = np.abs(at_one) < np.abs(at_zero)
    smaller, larger = np.where(is_turned, [at_one, at_zero], [at_zero, at_one])
    switch = binary * np.where(is_turned, -1, 1) + is_turned
    rise: Affine = product(switch, other) * (larger - smaller)
    return rise + other * smaller if smaller.any() else rise


def at_zero_and_one(expression: Affine) -> tuple[Floats, Floats]:
    """An expression's entries where all its variables are 0, and where all are 1."""
    inner = resolved(expression)
    return inner.constant, inner.value({block: np.ones(block.size) for block in inner.terms})


def one_binary_each(expression: Affine) -> Affine | None:
    """The one binary variable that each entry holds, or 0. None if it holds anything else."""
    terms = {block: abs(matrix).sign() for block, matrix in resolved(expression).terms.items()}
    terms = {block: pattern for block, pattern in terms.items() if pattern.count_nonzero()}
    if not all(block.integer and block.lower >= 0 and block.upper <= 1 for block in terms):
        return None
    counts = sum((pattern.sum(axis=1) for pattern in terms.values()), np.zeros(len(expression)))
    return Affine(terms, np.zeros(len(expression))) if (counts <= 1).all() else None


def _switched(binary: Floats, entries: Floats) -> Floats:
    return np.multiply(binary, entries, out=np.zeros(len(entries)), where=binary != 0)


@dataclass(frozen=True)
class Power:
    """The function x ** exponent, where the exponent 0 stands for the logarithm."""

    exponent: float

    @property
    def name(self) -> str:
        """What it is called."""
        return {0: "log", 0.5: "sqrt"}.get(self.exponent, "power")

    @property
    def is_convex(self) -> bool:
        """Whether it bends upwards. If not, it is concave."""
        return not 0 <= self.exponent < 1

    @property
    def is_even(self) -> bool:
        """Whether it is convex on all numbers. The others are taken from 0 upwards."""
        return self.exponent > 0 and self.exponent % 2 == 0

    def __call__(self, x: Floats) -> Floats:
        x = x if self.is_even else np.maximum(x, 0)  # rounding can leave an amount below 0
        with np.errstate(divide="ignore", over="ignore"):
            return np.asarray(x**self.exponent if self.exponent else np.log(x))

    def slope(self, x: Floats) -> Floats:
        """The derivative."""
        return np.asarray((self.exponent or 1) * x ** (self.exponent - 1))

    def with_slope(self, slope: Floats) -> Floats:
        """Where the derivative has this value. NaN if nowhere."""
        with np.errstate(all="ignore"):
            base = slope / (self.exponent or 1)
            x = np.abs(base) ** (1 / (self.exponent - 1))
            return np.where(base >= 0, x, -x if self.is_even else np.nan)


@dataclass(frozen=True, eq=False, kw_only=True)
class Curve(Function):
    """A power or the logarithm of the argument."""

    power: Power

    def at(self, values: dict[Block, Floats]) -> Floats:
        return self.power(true_value(self.inner, values))


def curve(power: Power, argument: Affine) -> Affine:
    """A power or the logarithm of each entry."""
    inner = resolved(argument)
    varies = inner.holds_variables()
    if not varies.any() and not inner.terms:
        if power.exponent and power.exponent % 1 == 0:  # which NumPy defines below 0 as well
            with np.errstate(divide="ignore"):
                return Affine.of(inner.constant**power.exponent)
        return Affine.of(power(inner.constant))
    if not np.isfinite(inner.constant).all():
        raise InputError(f"the argument of {power.name} holds a NaN or an infinite number.")
    if not power.is_even and (inner.constant[~varies] < 0).any():
        raise InputError(f"the argument of {power.name} is below 0.")
    known = np.where(varies, 0.0, power(inner.constant))
    if not varies.any():
        return Affine.of(known)
    block = Curve(power.name, int(varies.sum()), argument=argument[varies], power=power)
    return Affine.of(block).spread(varies) + known
