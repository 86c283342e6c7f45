"""Constraints and objectives drawn at random, which nest everything that the language offers.

A formula is written once, on a `Kit`. One kit is the view, another holds plain numbers, and a third
is the second model's. All three take NumPy's own slices, sums and broadcasting.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.random import Generator

from ....base.arrays import Floats

BINARIES = 2  # in the variable "on". The variable "level" is one number from 0 to 2.


class Kit(Protocol):
    """What a formula is written with.

    A `sign` of 1 is for the largest, and −1 for the smallest. `ceiling` is the largest of some
    convex entries, for where less is better. The `exponent` 0 is for the logarithm.
    """

    def read(self, name: str) -> Any: ...
    def extreme(self, x: Any, axis: int | None, sign: int) -> Any: ...
    def ceiling(self, parts: Sequence[Any]) -> Any: ...
    def pairwise(self, x: Any, y: Any, sign: int) -> Any: ...
    def absolute(self, x: Any) -> Any: ...
    def power(self, x: Any, exponent: float) -> Any: ...
    def compare(self, x: Any, sign: str, limit: Floats) -> Any: ...
    def join(self, word: str, relations: Sequence[Any]) -> Any: ...
    def reduce(self, word: str, relation: Any) -> Any: ...
    def implies(self, binary: Any, relation: Any) -> Any: ...


@dataclass(frozen=True)
class Formula:
    """An expression or a relation: as a user would type it, and as a function of a kit."""

    text: str
    on: Callable[[Kit], Any]

    def then(self, text: str, apply: Callable[[Kit, Any], Any]) -> "Formula":
        """A function of this one. `text` has {} in its place."""
        return Formula(text.format(self.text), lambda kit: apply(kit, self.on(kit)))


class Formulas:
    """Draws formulas whose entries are of order 1, and whose limits lie near one decision.

    Args:
        rng: The source of randomness.
        at_a_decision: The kit of plain numbers at that decision.
        sizes: The typical size of each amount that is linear, by name. None can be negative.
        convex: The same for amounts that can only be capped, such as a variance.

    Attributes:
        features: What has been drawn so far.
    """

    def __init__(
        self,
        rng: Generator,
        at_a_decision: Kit,
        sizes: Mapping[str, float],
        convex: Mapping[str, float],
    ) -> None:
        self._rng, self._numbers, self._sizes, self._convex = rng, at_a_decision, sizes, convex
        self.features: set[str] = set()

    def relation(self, depth: int, unit: float, shape: tuple[int, ...] | None = None) -> Formula:
        """Comparisons in this `unit`, joined by logic to this `depth`. It broadcasts to `shape`."""
        kind = self._pick(["either", "either", "both", "implies", "any", "all"]) if depth else ""
        if not kind:
            return self._comparison(unit, shape)
        self.features.add(kind)
        if kind in ("any", "all"):
            whole = self.relation(depth - 1, unit)
            return whole.then(f"({{}}).{kind}()", lambda kit, r: kit.reduce(kind, r))
        first = self.relation(self._below(depth), unit, shape)
        shape = self._shape(first) if shape is None else shape
        if kind == "implies":
            binary = self._binary(shape)
            text = f"implies({binary.text}, {first.text})"
            return Formula(text, lambda kit: kit.implies(binary.on(kit), first.on(kit)))
        more = [
            self.relation(self._below(depth), unit, shape) for _ in range(self._pick([1, 1, 2]))
        ]
        text = f"{kind}({', '.join(part.text for part in (first, *more))})"
        return Formula(text, lambda kit: kit.join(kind, [part.on(kit) for part in (first, *more)]))

    def expression(self, depth: int) -> Formula:
        """Something piecewise linear, with functions nested to this `depth`."""
        if not depth:
            return self._amount()
        x, sign = self.expression(depth - 1), self._pick([1, -1])
        word, shape = "max" if sign > 0 else "min", self._shape(x)
        kind = self._pick(["abs", "extreme", "pairwise", "sum", "product"])
        self.features.add({"extreme": word, "pairwise": f"{word}imum"}.get(kind, kind))
        if kind == "abs":
            centre = round(float(np.mean(x.on(self._numbers))), 2)
            return x.then(f"abs({{}} - {centre})", lambda kit, v: kit.absolute(v - centre))
        if kind == "extreme":
            axis = self._pick([None, *range(len(shape))])
            return x.then(f"np.{word}({{}}, {axis})", lambda kit, v: kit.extreme(v, axis, sign))
        if kind == "product":
            binary = self._binary(shape)
            return x.then(f"{binary.text} * ({{}})", lambda kit, v: binary.on(kit) * v)
        y = self._fitted(self.expression(self._below(depth)), shape)
        if kind == "pairwise":
            text = f"np.{word}imum({x.text}, {y.text})"
            return Formula(text, lambda kit: kit.pairwise(x.on(kit), y.on(kit), sign))
        weight = round(sign * self._rng.uniform(0.3, 1.5), 2)
        return Formula(
            f"({x.text} + {weight} * {y.text})", lambda kit: x.on(kit) + weight * y.on(kit)
        )

    def concave(self) -> Formula:
        """One entry that is concave and smooth in some amount, to maximise or to give a floor."""
        if self._convex and self._rng.random() < 0.5:
            return self.worst_variance()
        exponent = self._pick([0, 0, 0.5, 0.5, 0.8, 2, 2, 1.5, -1])
        self.features.add({0: "log", 0.5: "sqrt"}.get(exponent, "power"))
        if exponent == 2:
            x = self.expression(self._pick([0, 0, 1]))
        else:
            x = self._amount(positive=True)
            if self._rng.random() < 0.3:
                y, sign = (
                    self._fitted(self._amount(positive=True), self._shape(x)),
                    self._pick([1, -1]),
                )
                text = f"np.{'max' if sign > 0 else 'min'}imum({{}}, {y.text})"
                x = x.then(text, lambda kit, v: kit.pairwise(v, y.on(kit), sign))
        shift = -0.3 if exponent == 2 else self._pick([0.01, 0.2, 1])
        way = 1 if 0 <= exponent < 1 else -1
        name = f"({{}} + {shift}) ** {exponent}" if exponent else f"np.log({{}} + {shift})"
        return x.then(
            f"{way} * np.sum({name})", lambda kit, v: way * np.sum(kit.power(v + shift, exponent))
        )

    def worst_variance(self) -> Formula:
        """Minus one of the convex amounts, or minus the largest of them."""
        names = list(self._convex) if self._rng.random() < 0.6 else [self._pick(list(self._convex))]
        self.features.add("worst outcome" if len(names) > 1 else "variance")

        def on(kit: Kit) -> Any:
            parts = [kit.read(name) / self._convex[name] for name in names]
            return -kit.ceiling(parts)

        return Formula(f"-max({', '.join(f'{n} / {self._convex[n]}' for n in names)})", on)

    def _comparison(self, unit: float, shape: tuple[int, ...] | None) -> Formula:
        if self._rng.random() < 0.12:
            x, sign = self.concave(), ">="
        else:
            x = self.expression(self._pick([0, 0, 1, 1, 2]))
            x = self._fitted(x, self._shape(x) if shape is None else shape)
            may_equal = not self._shape(x) and self._rng.random() < 0.15
            sign = "==" if may_equal else self._pick(["<=", ">="])
        value = np.asarray(x.on(self._numbers), dtype=float)
        room = self._rng.uniform(-0.15, 0.3, value.shape) * {"<=": 1, ">=": -1, "==": 0}[sign]
        limit = unit * (value + room).round(3)
        text = f"{unit} * {{}} {sign} {limit.tolist()}"
        return x.then(text, lambda kit, v: kit.compare(unit * v, sign, limit))

    def _amount(self, positive: bool = False) -> Formula:
        """One of the amounts or the variable "level", rearranged or summed in some way."""
        name = self._pick([*self._sizes, *self._sizes, "level"])
        size = self._sizes.get(name, 1.0)
        x = Formula(f"({name} / {size})", lambda kit: kit.read(name) / size)
        shape = self._shape(x)
        steps: list[tuple[str, Callable[[Any], Any]]] = [
            ("np.sum({})", np.sum),
            ("np.reshape({}, -1)[-2:]", lambda v: np.reshape(v, -1)[-2:]),
            ("np.ravel(np.transpose({}))[0]", lambda v: np.ravel(np.transpose(v))[0]),
        ]
        if len(shape) == 1:
            steps += [("{}[:3]", lambda v: v[:3]), ("{}.cumsum()[::2]", lambda v: v.cumsum()[::2])]
        if len(shape) == 2:
            self.features.add("table")
            steps += [
                ("{}.sum(axis=0)", lambda v: v.sum(axis=0)),
                ("{}.sum(axis=1)", lambda v: v.sum(axis=1)),
                ("{}[:, -1]", lambda v: v[:, -1]),
                ("{}[-2:, :2]", lambda v: v[-2:, :2]),
                ("{}.cumsum(axis=0)[-2]", lambda v: v.cumsum(axis=0)[-2]),
            ]
            if not positive:
                steps.append(("np.diff({}.sum(axis=1))", lambda v: np.diff(v.sum(axis=1))))
        text, apply = self._pick(steps)
        return x.then(text, lambda _, v: apply(v))

    def _binary(self, shape: tuple[int, ...]) -> Formula:
        """Entries of "on", or their opposites, that broadcast to a shape."""
        places = self._rng.integers(BINARIES, size=shape[-1:])
        if self._rng.random() < 0.5:
            return Formula(f"on[{places.tolist()}]", lambda kit: kit.read("on")[places])
        return Formula(f"(1 - on[{places.tolist()}])", lambda kit: 1 - kit.read("on")[places])

    def _fitted(self, x: Formula, shape: tuple[int, ...]) -> Formula:
        """An expression, or its mean if it does not broadcast to this shape."""
        own = self._shape(x)
        if own == shape[len(shape) - len(own) :] and len(shape) < 2:
            return x
        count = int(np.prod(own))
        return x.then(f"(np.sum({{}}) / {count})", lambda _, v: np.sum(v) / count)

    def _shape(self, x: Formula) -> tuple[int, ...]:
        return tuple(np.shape(x.on(self._numbers)))

    def _below(self, depth: int) -> int:
        return int(self._rng.integers(depth))

    def _pick(self, options: Sequence[Any]) -> Any:
        return options[int(self._rng.integers(len(options)))]
