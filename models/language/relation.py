"""Comparisons of expressions, and the logic that joins them: `either` and `implies`."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...base.arrays import Flags, Ints
from ...base.errors import InputError
from ...base.labels import is_pandas
from .affine import Affine, side_by_side
from .functions import at_zero_and_one, extreme, extreme_of, one_binary_each, product, resolved
from .layout import Along, Layout, broadcast
from .operands import numbers_and_layout
from .slips import NotATruth
from .spelling import LATEX, TEXT, Text, shortened, spell

_unused: ContextVar[dict[object, Relation] | None] = ContextVar("unused", default=None)


@dataclass(frozen=True, eq=False, repr=False)
class Relation(NotATruth):
    """What comparing two expressions gives: `excess <= 0`, or `excess == 0`, entry by entry.

    `a | b` is `either(a, b)`, and `a & b` holds where both do. It can be indexed like an array, and
    prints as algebra.

    Args:
        excess: By how much the smaller side exceeds the larger.
        layout: Its shape and labels.
        spelling: Gives one entry in words, from its place and a style.
        equality: Whether the two sides must be equal.
        is_compound: Whether it joins other relations.
        never: Which entries are plainly false, whatever the decision. None if there are none.
        name: See `named`.
        defining: See `as_definition`.
    """

    excess: Affine
    layout: Layout
    spelling: Callable[[int, Text], str]
    equality: bool = False
    is_compound: bool = False
    never: Flags | None = None
    name: str = ""
    defining: bool = False
    _identity: object = field(default_factory=object)  # which its renamed copies share

    __array_ufunc__ = None

    def __post_init__(self) -> None:
        if (unused := _unused.get()) is not None:
            unused[self._identity] = self

    @staticmethod
    def comparing(left: Affine, sign: str, right: Affine, layout: Layout) -> Relation:
        """`left` and `right`, each with an entry for each of the `layout`, set against each other.

        The `sign` is "<=", ">=" or "==".
        """

        def spelling(place: int, style: Text) -> str:
            return spell(left, place, style) + style.sign(sign) + spell(right, place, style)

        excess = (
            resolved(right) - resolved(left) if sign == ">=" else resolved(left) - resolved(right)
        )
        return Relation(excess, layout, spelling, equality=sign == "==")

    @staticmethod
    def of(given: object) -> Relation:
        """What a user has `given` as a relation. It then counts as used."""
        is_plain = isinstance(given, bool | np.bool_ | np.ndarray) or is_pandas(given)
        if is_plain and np.asarray(given).dtype == bool:  # as from comparing plain numbers
            truths, layout = numbers_and_layout(given)
            holds = truths.ravel() == 1
            given = Relation(
                Affine.of(~holds),
                layout,
                lambda at, style: style.words(str(holds[at])),
                never=~holds,
            )
        if not isinstance(given, Relation):
            shown = getattr(given, "brief", None) or reprlib.repr(given)
            hint = " Put yield or return in front of each." * (given is None)
            if callable(given) or hasattr(given, "relations"):
                hint = " List a whole constraint in `constraints`, or call a function on the view."
            raise InputError(f"it must yield comparisons such as x <= 1, not {shown}.{hint}")
        if (unused := _unused.get()) is not None:
            unused.pop(given._identity, None)
        return given

    def named(self, name: str) -> Relation:
        """Tell this relation from the others that its constraint yields, by a `name`."""
        return replace(self, name=name)

    def as_definition(self) -> Relation:
        """Mark it as giving an auxiliary variable its meaning: never softened, never reported."""
        return replace(self, defining=True)

    def any(self, axis: Along = None) -> Relation:
        """At least one entry holds: in all, or along an `axis`."""
        return self._reduced("or", axis)

    def all(self, axis: Along = None) -> Relation:
        """Every entry holds, in all or along an `axis`: one option for `either` or `implies`."""
        return self._reduced("and", axis)

    @property
    def shape(self) -> tuple[int, ...]:
        """As in NumPy."""
        return self.layout.shape

    @property
    def brief(self) -> str:
        """Its first entry, for messages."""
        return self.spelling(0, TEXT) if self.layout.size else "an empty relation"

    def lines(self, style: Text = TEXT, places: Ints | None = None) -> list[str]:
        """Its entries, or those at some `places`, in a `style`. Of many, the middle is left out."""
        chosen = range(self.layout.size) if places is None else places
        dots = f"{style.dots} {style.words(f'({len(chosen):,} in all)')}"
        return shortened(len(chosen), lambda n: self.spelling(int(chosen[n]), style), dots)

    def __repr__(self) -> str:
        return "\n".join(self.lines())

    def _repr_latex_(self) -> str:
        return r"$$\begin{array}{l}" + r" \\ ".join(self.lines(LATEX)) + r"\end{array}$$"

    def __or__(self, other: object) -> Relation:
        return _joined("or", [self, other])

    def __and__(self, other: object) -> Relation:
        return _joined("and", [self, other])

    __ror__, __rand__ = __or__, __and__

    def __getitem__(self, index: Any) -> Relation:
        places = np.asarray(np.atleast_1d(self.layout.places)[self.layout.matched(index)])
        return Relation.of(self)._taken(places.ravel(), self.layout.taken(places))

    def __iter__(self) -> Iterator[Relation]:
        return (self[place] for place in range(len(np.atleast_1d(self.layout.places))))

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.any, np.all):
            return getattr(self, function.__name__)(*args[1:], **kwargs)
        return self.__array__()

    def _taken(self, places: Ints | None, layout: Layout) -> Relation:
        if places is None:
            return self
        return replace(
            self,
            excess=self.excess[places],
            layout=layout,
            spelling=lambda at, style: self.spelling(int(places[at]), style),
            never=self._plainly_false[places],
            _identity=object(),
        )

    @property
    def _plainly_false(self) -> Flags:
        return np.zeros(self.layout.size, bool) if self.never is None else self.never

    def _breach(self) -> Affine:
        """What is at most 0 just where the relation holds."""
        if not self.equality:
            return self.excess
        return extreme_of("abs", [self.excess, -self.excess], sign=1)

    def _as_part(self, place: int, style: Text) -> str:
        text = self.spelling(place, style)
        return style.bracketed(text) if self.is_compound else text

    def _reduced(self, word: str, axis: Along) -> Relation:
        table, layout = Relation.of(self).layout.reduced(axis)
        if not table.size:
            return Relation.of(np.full(layout.shape, word == "and"))

        def spelling(place: int, style: Text) -> str:
            parts = shortened(
                len(table[0]), lambda n: self._as_part(table[place, n], style), style.dots
            )
            return style.sign(word).join(parts)

        breaches, never = self._breach()[table.ravel()], self._plainly_false[table]
        return _compound(word, breaches, never, layout, spelling)


def either(*options: Relation | Sequence[Relation]) -> Relation:
    """At least one of the `options` holds, entry by entry. Each big-M is worked out for you.

    An option is a relation, or a list of relations that must all hold. They broadcast as in NumPy.
    Made soft, it charges for the option that is broken least.

    Example:
        >>> def all_or_nothing(view):
        ...     yield either(view.spend <= 0, view.spend >= 30)
    """
    if len(options) < 2:
        raise InputError(
            "either needs two or more options. For a list of them, write either(*options). For at"
            " least one entry of a relation, write relation.any()."
        )
    return _joined("or", [_one_option(option) for option in options])


def implies(binary: Any, relation: Relation | Sequence[Relation]) -> Relation:
    """The `relation` holds wherever `binary` is 1, entry by entry. The big-M is worked out for you.

    Args:
        binary: Variables from `view.binary`, or `1 - on` for their opposite. Or `view.rounds`.
        relation: A relation, or a list of relations that must all hold.

    Example:
        >>> def never_twice_running(view):
        ...     on = view.binary("on", view.horizon)
        ...     yield implies(1 - on, view.spend <= 0)
        ...     yield on[1:] + on[:-1] <= 1
    """
    if isinstance(binary, Relation):
        raise InputError(
            f"implies needs a binary, and {binary.brief} is a relation. For on == 1 write on, and"
            " for on == 0 write 1 - on. For 'if x > 5 then rule', write either(x <= 5, rule)."
        )
    if hasattr(binary, "written"):
        written, own_layout = binary.written, binary.layout
    else:
        numbers, own_layout = numbers_and_layout(binary)
        written = Affine.of(numbers)
    if written.terms or not hasattr(binary, "written"):  # the recheck may try any number
        _require_binary(written)
    then = _one_option(relation)
    layout, (own, theirs) = broadcast([own_layout, then.layout])
    switch, then = (
        written if own is None else written[own],
        Relation.of(then._taken(theirs, layout)),
    )

    def spelling(place: int, style: Text) -> str:
        return spell(switch, place, style) + style.sign("implies") + then._as_part(place, style)

    return Relation(resolved(product(switch, then._breach())), layout, spelling, is_compound=True)


@contextmanager
def none_left_out() -> Iterator[None]:
    """A block in which every relation that is made must be used, since one left out is a slip."""
    unused: dict[object, Relation] = {}
    token = _unused.set(unused)
    try:
        yield
    finally:
        _unused.reset(token)
    for relation in unused.values():
        raise InputError(
            f"it compares {relation.brief} and never yields that. Put yield in front of it, or"
            " compare only where the rule applies."
        )


def _require_binary(written: Affine) -> None:
    if one_binary_each(written) is None or not np.isin(at_zero_and_one(written), (0, 1)).all():
        raise InputError(
            f"implies needs a binary, and {spell(written, 0)} may not be 0 or 1. Give it variables"
            " from view.binary, or 1 - on. For several at once, put one implies within another."
        )


def _one_option(option: object) -> Relation:
    if isinstance(option, list | tuple) or hasattr(option, "__next__"):
        return _joined("and", [*map(_one_option, option)] or [True])  # type: ignore[call-overload]
    return Relation.of(option)


def _joined(word: str, given: Sequence[object]) -> Relation:
    parts = [Relation.of(part) for part in given]
    if len(parts) == 1:
        return parts[0]
    layout, picks = broadcast([part.layout for part in parts])
    parts = [Relation.of(part._taken(at, layout)) for part, at in zip(parts, picks, strict=True)]

    def spelling(place: int, style: Text) -> str:
        texts = shortened(len(parts), lambda n: parts[n]._as_part(place, style), style.dots)
        return style.sign(word).join(texts)

    breaches = side_by_side([part._breach() for part in parts])
    never = np.stack([part._plainly_false for part in parts], axis=1)
    return _compound(word, breaches, never, layout, spelling)


def _compound(
    word: str, breaches: Affine, never: Flags, layout: Layout, spelling: Callable[[int, Text], str]
) -> Relation:
    """Parts joined by "and" or "or". `breaches` and `never` hold each entry's parts in a row."""
    count, hopeless = never.shape[1], np.asarray(never.any(1) if word == "and" else never.all(1))
    if word == "and":
        excess = extreme("both", breaches, count, 1)
    else:
        # A part that is plainly false is no option, however far the others are from holding.
        if (left_out := never & ~hopeless[:, None]).any():
            breaches = breaches + np.where(left_out, np.inf, 0.0)
        excess = extreme("either", breaches, count, -1)
    return Relation(excess, layout, spelling, is_compound=True, never=hopeless)
