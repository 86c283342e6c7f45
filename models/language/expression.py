"""Arrays whose entries depend on the decision: what constraints and objectives are written in."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import Any

import numpy as np
from scipy import sparse

from ...base import fields
from ...base.arrays import Floats, Ints
from ...base.errors import InputError, unknown
from . import numpy_functions
from .affine import Affine, Block, net
from .affine import concatenate as end_to_end
from .functions import (
    Power,
    at_zero_and_one,
    curve,
    extreme,
    extreme_of,
    one_binary_each,
    resolved,
    times_either_of,
)
from .layout import Along, Axis, Labels, Layout, broadcast, joined
from .operands import numbers_and_layout
from .relation import Relation
from .slips import TABLE, NotANumber, names_every_axis
from .spelling import LATEX, TEXT, Text, shortened, spell, spell_factor


@dataclass(frozen=True, eq=False, repr=False)
class Expression(NotANumber):
    """An array whose entries are not known until the problem is solved. It comes from a view.

    It acts as a NumPy array does: arithmetic, `@`, slices and masks, broadcasting, sums by axis,
    and NumPy's own functions, such as `abs`, `np.maximum` and `np.log`. A Series, DataFrame or dict
    is matched by label. `<=`, `>=` and `==` give a `Relation`. It never changes once it is made.

    Args:
        written: The entries, row by row, in the view's amounts and the user's variables.
        layout: The shape and the labels.
    """

    written: Affine
    layout: Layout

    __pandas_priority__ = 5000  # above a DataFrame's, so that `series >= x` comes here
    __hash__ = None  # type: ignore[assignment]

    @staticmethod
    def of(value: Any) -> Expression:
        """Any `value` that an expression can be combined with, as an expression."""
        if isinstance(value, Expression):
            return value
        if isinstance(value, Affine):
            return Expression(replace(value, labels=None), Layout.vector(len(value), value.labels))
        if isinstance(value, list | tuple) and any(isinstance(v, Expression) for v in value):
            parts = [Expression.of(part) for part in value]
            is_table = any(part.size != 1 for part in parts)
            return concatenate([part[None] for part in parts] if is_table else parts)
        numbers, layout = numbers_and_layout(value)
        return Expression(Affine({}, numbers.ravel()), layout)

    # What it holds

    @cached_property
    def affine(self) -> Affine:
        """The entries as one flat vector, in the problem's own variables."""
        inner = resolved(self.written)
        return inner if self.labels is None else replace(inner, labels=self.labels)

    def value(self, values: Mapping[Block, Floats]) -> Floats:
        """The entries as one flat vector, given the `values` of the problem's variables."""
        return self.affine.value(values)

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self.layout.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of entries."""
        return len(self.written)

    @property
    def labels(self) -> Labels:
        """A name for each entry, row by row."""
        return self.layout.labels

    def __len__(self) -> int:
        self._require_one_reading()
        return self.shape[0] if self.shape else 1

    def _require_one_reading(self) -> None:
        if self.layout.may_be_flat:
            raise InputError(TABLE.format(f"the expression that begins {self.brief}"))

    # Picking out and rearranging

    def __getitem__(self, index: Any) -> Expression:
        if isinstance(index, str):
            return self.at(index).reshape(())
        if not names_every_axis(index):
            self._require_one_reading()
        whole = self if self.ndim or index is None else self.ravel()
        try:
            return whole.rearranged(lambda places: places[self.layout.matched(index)])
        except IndexError as error:
            hint = "Entries count from 0, and x.at(label) picks one by its label."
            raise InputError(f"{self.brief}: {str(error).rstrip('.')}. {hint}") from None

    def __iter__(self) -> Iterator[Expression]:
        return (self[place] for place in range(len(self)))

    def at(self, *labels: object, **along: Any) -> Expression:
        """The entries with these `labels`: step numbers from 1, or group names.

        In a table, name each axis to pick `along`: `x.at(step=3)`, `x.at(group=["A", "B"])`.
        """
        picked = self if along else self.ravel()[_places(labels, self.labels)]
        if labels and along:
            raise InputError("give at either labels, or axes by name, and not both.")
        for name, wanted in along.items():
            number = picked.layout.number_of(name)
            places = _places(np.ravel(wanted), picked.layout.labels_along(number))
            picked = picked[(slice(None),) * number + (places if np.ndim(wanted) else places[0],)]
        return picked

    def labelled(self, labels: Iterable[object]) -> Expression:
        """The same entries as one vector, under the `labels` that reports and exports will show."""
        names = tuple(map(str, labels))
        if len(names) != self.size:
            raise InputError(f"{self.brief} has {self.size} entries, and {len(names)} labels.")
        return Expression(self.written, Layout.vector(self.size, names))

    def reshape(self, *shape: Any) -> Expression:
        """The same entries, row by row, in another `shape`."""
        try:
            return self.rearranged(lambda places: places.reshape(*shape))
        except ValueError as error:
            raise InputError(f"{self.brief}: {error}.") from None

    def ravel(self) -> Expression:
        """The entries as one vector, row by row."""
        if self.ndim == 1:
            return self
        return Expression(self.written, Layout.vector(self.size, self.labels))

    flatten = ravel

    def transpose(self, *axes: Any) -> Expression:
        """The same entries with the `axes` in another order. By default they are reversed."""
        return self.rearranged(lambda places: places.transpose(*axes))

    @property
    def T(self) -> Expression:
        """The transpose."""
        return self.transpose()

    def rearranged(self, rearrange: Callable[[Ints], Any]) -> Expression:
        """What a NumPy function that only moves entries about, `rearrange`, would give."""
        places = np.asarray(rearrange(self.layout.places))
        return Expression(self.written[places.ravel()], self.layout.taken(places))

    # Along axes. Each takes an axis's number or its name, such as "step", and by default all.

    def sum(self, axis: Along = None, *, keepdims: bool = False) -> Expression:
        """The total along an `axis`, which `keepdims` keeps with a length of 1."""
        if axis is None and not keepdims and self.written.terms:
            return Expression(self.written.sum(), Layout.plain())
        table, layout = self.layout.reduced(axis, keepdims)
        if not self.written.terms:
            entries = self.written.constant[table]
            return Expression(Affine({}, net(entries.sum(1), abs(entries).sum(1))), layout)
        ends = table.shape[1] * np.arange(len(table) + 1)
        adding = sparse.csr_array(
            (np.ones(table.size), table.ravel(), ends), (len(table), self.size)
        )
        return Expression(self.written.transform(adding), layout)

    def mean(self, axis: Along = None, *, keepdims: bool = False) -> Expression:
        """The average along an `axis`, which `keepdims` keeps with a length of 1."""
        total = self.sum(axis, keepdims=keepdims)
        return total / (self.size // max(total.size, 1))

    def max(self, axis: Along = None, *, keepdims: bool = False) -> Expression:
        """The largest entry along an `axis`, which `keepdims` keeps with a length of 1."""
        return self._extreme("max", 1, axis, keepdims)

    def min(self, axis: Along = None, *, keepdims: bool = False) -> Expression:
        """The smallest entry along an `axis`, which `keepdims` keeps with a length of 1."""
        return self._extreme("min", -1, axis, keepdims)

    def cumsum(self, axis: int | str | None = None) -> Expression:
        """The running totals along an `axis`."""
        whole = self.ravel() if axis is None else self
        number, layout = whole.layout.number_of(axis or 0), replace(whole.layout, may_be_flat=False)
        if not self.written.terms:
            return Expression(Affine.of(whole._numbers.cumsum(number)), layout)
        triangle = sparse.csr_array(np.tri(whole.shape[number], dtype=bool), dtype=float)
        return Expression(whole._along(number, triangle), layout)

    def diff(self, n: int = 1, axis: int | str | None = None, prepend: Any = None) -> Expression:
        """Each entry less the one before along an `axis`, by default the last, `n` times over.

        A vector's first entry is left out, unless there is something to `prepend` to it.
        """
        change = self if self.ndim else self.ravel()
        if prepend is not None:
            if change.ndim > 1:
                raise InputError("prepend is for vectors. For a table, use np.concatenate first.")
            longer = concatenate([prepend, change]).diff(n)
            return Expression(longer.written, change.layout) if longer.size == self.size else longer
        if axis is None:
            self._require_one_reading()
        before = (slice(None),) * change.layout.number_of(-1 if axis is None else axis)
        for _ in range(fields.whole("the n of diff", n)):
            change = change[(*before, slice(1, None))] - change[(*before, slice(-1))]
        return change

    def differences(self) -> Expression:
        """Every entry less every other, labelled "a - b": what a parity rule bounds."""
        first, second = np.nonzero(~np.eye(self.size, dtype=bool))
        pairs = permutations(self.ravel().layout.labels_along(0), 2)
        layout = Layout.vector(len(first), tuple(map(" - ".join, pairs)))
        return Expression(self.written[first] - self.written[second], layout)

    def _extreme(self, name: str, sign: int, axis: Along, keepdims: bool) -> Expression:
        table, layout = self.layout.reduced(axis, keepdims)
        if not table.shape[1]:
            raise InputError(f"an expression with no entries has no {name}.")
        return Expression(extreme(name, self.written[table.ravel()], table.shape[1], sign), layout)

    def _along(self, number: int, matrix: Any) -> Affine:
        """The entries after a matrix is applied along one axis."""
        before = self.layout.only(range(number)).size
        after = self.layout.only(range(number + 1, self.ndim)).size
        if before > 1 or after > 1:
            matrix = sparse.kron(
                sparse.eye_array(before), sparse.kron(matrix, sparse.eye_array(after))
            )
        return self.written.transform(matrix)

    # Entry by entry

    def __add__(self, other: Any) -> Expression:
        (left, right), layout = lined_up(self, other)
        return Expression(left + right, layout)

    def __sub__(self, other: Any) -> Expression:
        (left, right), layout = lined_up(self, other)
        return Expression(left - right, layout)

    def __rsub__(self, other: Any) -> Expression:
        return Expression.of(other) - self

    def __neg__(self) -> Expression:
        return Expression(-self.written, self.layout)

    def __pos__(self) -> Expression:
        return self

    def __mul__(self, other: Any) -> Expression:
        (left, right), layout = lined_up(self, other)
        if not left.terms or not right.terms:
            return Expression(
                right * left.constant if right.terms else left * right.constant, layout
            )
        for factor, rest in ((left, right), (right, left)):
            if (binary := one_binary_each(factor)) is not None:
                return Expression(times_either_of(*at_zero_and_one(factor), binary, rest), layout)
        raise InputError(
            f"{spell_factor(left, 0)} * {spell_factor(right, 0)} is a product of two decisions."
            " One factor must be a number or a binary. For a square write x ** 2, to maximise a"
            " product add the factors' np.log, and otherwise use a native constraint."
        )

    def __truediv__(self, other: Any) -> Expression:
        divisor = Expression.of(other)
        if divisor.written.terms and self.written.terms:
            raise InputError(
                f"{self.brief} is divided by {divisor.brief}, and both are decisions. Multiply"
                " through: for a / b >= share, write a >= share * b."
            )
        if self.written.terms and not divisor.written.constant.all():
            raise InputError(f"{self.brief} is divided by zero.")
        return self * divisor**-1

    def __rtruediv__(self, other: Any) -> Expression:
        return Expression.of(other) / self

    __radd__, __rmul__ = __add__, __mul__

    def __pow__(self, exponent: Any) -> Expression:
        given = Expression.of(exponent)
        if given.written.terms:
            given.__rpow__(self)
        if given.size != 1 or not np.isfinite(power := float(given.written.constant[0])):
            raise InputError(f"{self.brief} takes one finite exponent. Raise each entry apart.")
        if power in (0, 1):
            return self if power else self * 0 + 1
        return Expression(curve(Power(power), self.written), self.layout)

    def log(self) -> Expression:
        """The natural logarithm of each entry, as `np.log` gives."""
        return Expression(curve(Power(0), self.written), self.layout)

    def __abs__(self) -> Expression:
        return Expression(extreme_of("abs", [self.written, -self.written], 1), self.layout)

    def clip(self, min: Any = None, max: Any = None) -> Expression:
        """Each entry, raised to `min` if it is below, and then lowered to `max` if it is above."""
        clipped = self
        for name, sign, limit in (("max", 1, min), ("min", -1, max)):
            if limit is not None:
                parts, layout = lined_up(clipped, limit)
                clipped = Expression(extreme_of(name, parts, sign), layout)
        return clipped

    def where(self, mask: Any, other: Any) -> Expression:
        """These entries where a `mask` of plain truths holds, and those of `other` elsewhere."""
        (chosen, rest, flags), layout = lined_up(self, other, mask)
        if flags.terms:
            raise InputError(
                f"np.where cannot test {spell(flags, 0)}, which is not a plain truth. For a binary,"
                " write on * a + (1 - on) * b."
            )
        places = np.arange(layout.size) + layout.size * (flags.constant == 0)
        return Expression(end_to_end([chosen, rest])[places], layout)

    def __matmul__(self, other: Any) -> Expression:
        return _matrix_product(self, other)

    def __rmatmul__(self, other: Any) -> Expression:
        return _matrix_product(other, self)

    dot = __matmul__

    def __le__(self, other: Any) -> Relation:
        return self._compared("<=", other)

    def __ge__(self, other: Any) -> Relation:
        return self._compared(">=", other)

    def __eq__(self, other: Any) -> Relation:  # type: ignore[override]
        return self._compared("==", other)

    def _compared(self, sign: str, other: Any) -> Relation:
        (left, right), layout = lined_up(self, other)
        return Relation.comparing(left, sign, right, layout)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return numpy_functions.apply_ufunc(self, ufunc, method, map(Expression.of, inputs), options)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        return numpy_functions.apply(self, function, args, options, concatenate)

    # Reading it back

    @property
    def brief(self) -> str:
        """Its first entry, for messages."""
        return spell(self.written, 0) if self.size else "an empty expression"

    def lines(self, style: Text = TEXT) -> list[str]:
        """Its entries in a `style`, with the middle ones left out if there are many."""
        return shortened(self.size, lambda place: spell(self.written, place, style), style.dots)

    def __repr__(self) -> str:
        entries = ", ".join(self.lines())
        return f"[{entries}]" if self.ndim else entries

    def _repr_latex_(self) -> str:
        entries = r",\; ".join(self.lines(LATEX))
        return rf"$$\left[{entries}\right]$$" if self.ndim else f"$${entries}$$"

    @property
    def _numbers(self) -> Floats:
        return self.written.constant.reshape(self.shape)


def lined_up(*operands: Any) -> tuple[list[Affine], Layout]:
    """The entries of each operand in the layout that they share, and that layout."""
    first, second = operands[:2]
    if len(operands) == 2 and isinstance(first, Expression) and isinstance(second, int | float):
        return [first.written, Affine({}, np.full(first.size, float(second)))], first.layout
    parts = [Expression.of(operand) for operand in operands]
    layout, picks = broadcast([part.layout for part in parts])
    for part in parts:
        if part.written.terms and None in part.layout.axes:
            _require_labels(part, layout)
    pairs = zip(parts, picks, strict=True)
    return [part.written if at is None else part.written[at] for part, at in pairs], layout


def concatenate(parts: Iterable[Any], axis: int = 0) -> Expression:
    """One array from the expressions and numbers in `parts`, end to end along an `axis`."""
    listed = [part if part.ndim else part.ravel() for part in map(Expression.of, parts)]
    if not listed:
        raise InputError("there is nothing to concatenate.")
    layout, places = joined([part.layout for part in listed], listed[0].layout.number_of(axis))
    entries = end_to_end(part.written for part in listed)
    return Expression(entries if places.ndim == 1 else entries[places.ravel()], layout)


def _require_labels(x: Expression, shared: Layout) -> None:
    """Refuse to match entries that have no labels, by position, with labels in no set order."""
    for length, own, axis in zip(
        x.shape[::-1], x.layout.axes[::-1], shared.axes[::-1], strict=False
    ):
        if length > 1 and own is None and axis and axis.needs_labels:
            raise InputError(
                f"{x.brief} has no labels to match {reprlib.repr(list(axis.labels))} with. Give a"
                ' variable its labels, as in view.variable("x", view.groups), or match by position'
                " with series.to_numpy()."
            )


def _places(wanted: Iterable[object], labels: Sequence[str] | None) -> list[int]:
    place_of = {label: place for place, label in enumerate(labels or ())}
    for label in (names := [str(label) for label in wanted]):
        if label not in place_of:
            raise unknown("step or group", label, place_of)
    return [place_of[label] for label in names]


def _matrix_product(first: Any, second: Any) -> Expression:
    """`first @ second`, for vectors and matrices."""
    if sparse.issparse(second):
        weights = sparse.csr_array(second).T  # type: ignore[call-overload]
        given = Expression.of(first)
        x = given.T if given.ndim else given.ravel()
        return _weighted(weights, Layout.plain(*weights.shape), x).T
    left, right = (x if x.ndim else x.ravel() for x in map(Expression.of, (first, second)))
    if left.ndim > 2 or right.ndim > 2:
        raise InputError("@ takes vectors and matrices. Write (a * b).sum(axis=...).")
    if left.layout.may_be_flat and right.shape[0] == left.size:
        left = left.ravel()
    if right.layout.may_be_flat and left.shape[-1] == right.size:  # a weight for each entry
        right = right.ravel()
    if not left.written.terms:
        return _weighted(left._numbers, left.layout, right)
    if not right.written.terms:
        return _weighted(right._numbers.T, right.layout.only(range(right.ndim)[::-1]), left.T).T
    if left.shape[-1] != right.shape[0]:
        raise InputError(f"cannot combine {left.shape[-1]} weights with {right.shape[0]} entries.")
    return (left[..., None] * right).sum(-2) if right.ndim == 2 else (left * right).sum(-1)


def _weighted(weights: Any, layout: Layout, x: Expression) -> Expression:
    """`weights @ x`, where the weights are plain numbers in this layout."""
    if weights.shape[-1] != x.shape[0] and not (layout.axes[-1] and x.layout.axes[0]):
        raise InputError(f"cannot combine {weights.shape[-1]} weights with {x.shape[0]} entries.")
    shared, (columns, rows) = broadcast([layout.only([-1]), x.layout.only([0])])
    if x.written.terms and x.layout.axes[0] is None:
        _require_labels(x[:, 0] if x.ndim > 1 else x, shared)
    weights = weights if columns is None else weights[..., columns]
    x = x if rows is None else x[rows, ...]
    axes: tuple[Axis | None, ...] = (*layout.axes[:-1], *x.layout.axes[1:])
    result = Layout((*layout.shape[:-1], *x.shape[1:]), axes)
    if not x.written.terms:
        totals = net(weights @ x._numbers, abs(weights) @ abs(x._numbers))
        return Expression(Affine.of(totals), result)
    return Expression(x._along(0, weights[None] if weights.ndim == 1 else weights), result)
