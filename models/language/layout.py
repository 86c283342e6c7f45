"""The shape of an expression and the labels along its axes, and how two of them line up."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from ...base import labels as by_label
from ...base.arrays import Ints
from ...base.errors import InputError, unknown

Labels = tuple[str, ...] | None
Along = int | str | tuple[int | str, ...] | None  # axes by number or by name, or None for all


@dataclass(frozen=True, eq=False)
class Axis:
    """The labels along one axis.

    The view's own axes match each other by position, as in NumPy, so that `x[1:] - x[:-1]` is a
    change from step to step. Labels that the user brings are matched by label.

    Attributes:
        labels: One for each entry.
        name: What the view calls the axis, such as "step". None if the labels are the user's.
        origin: Shared by every slice of one axis.
        of_data: Whether the labels came with plain numbers, as in a Series.
        needs_labels: Whether its order means nothing, so that it cannot be matched by position.
    """

    labels: tuple[str, ...]
    name: str | None = None
    origin: object = field(default_factory=object)
    of_data: bool = False
    needs_labels: bool = False

    def taken(self, places: Iterable[int]) -> Axis:
        """The axis of these entries."""
        return replace(self, labels=tuple(self.labels[place] for place in places))

    def matches_by_label(self, other: Axis) -> bool:
        """Whether the two must have the same labels, in any order."""
        return None in (self.name, other.name) and self.origin is not other.origin

    def stands_for(self, other: Axis | None) -> bool:
        """Whether the two are axes of the same thing."""
        if other is None or not self.matches_by_label(other):
            return other is not None and self.name == other.name
        return set(self.labels) == set(other.labels)


@dataclass(frozen=True, eq=False)
class Layout:
    """How a flat vector is arranged, row by row.

    Attributes:
        shape: As in NumPy.
        axes: Each axis's labels, or None where it has none.
        label: For a single entry that was picked out of an array, what it was called there.
        may_be_flat: Whether a model may take this table for one long vector, as it may those of
            `view.by`. Whatever would differ between the two readings is then refused.
    """

    shape: tuple[int, ...]
    axes: tuple[Axis | None, ...]
    label: str | None = None
    may_be_flat: bool = False

    @staticmethod
    def plain(*shape: int) -> Layout:
        """A layout with no labels."""
        return Layout(shape, (None,) * len(shape))

    @staticmethod
    def along(*axes: Axis) -> Layout:
        """The layout with an entry for each combination of labels."""
        return Layout(tuple(len(axis.labels) for axis in axes), axes)

    @staticmethod
    def vector(size: int, labels: Labels, name: str = "") -> Layout:
        """One axis, which may have labels."""
        return Layout((size,), (Axis(labels, name) if labels else None,))

    @property
    def size(self) -> int:
        """The number of entries."""
        return math.prod(self.shape)

    @property
    def places(self) -> Ints:
        """Each entry's place in the flat vector, in this shape."""
        return np.arange(self.size).reshape(self.shape)

    @cached_property
    def labels(self) -> Labels:
        """A name for each entry, such as "3,north". In a table, a plain axis counts from 1."""
        if not self.shape:
            return None if self.label is None else (self.label,)
        if len(self.shape) == 1:
            return self.axes[0].labels if self.axes[0] else None
        return tuple(map(",".join, product(*map(self.labels_along, range(len(self.shape))))))

    def labels_along(self, number: int) -> tuple[str, ...]:
        """An axis's labels, or else its entries counted from 1."""
        axis = self.axes[number]
        return axis.labels if axis else tuple(map(str, range(1, self.shape[number] + 1)))

    def number_of(self, axis: int | str) -> int:
        """The place of an axis that is given by its number or its name."""
        names = [(own and own.name) or "" for own in self.axes]
        if isinstance(axis, str):
            if axis not in names:
                raise unknown("axis", axis, filter(None, names))
            return names.index(axis)
        if not -len(self.shape) <= axis < len(self.shape):
            raise InputError(f"an expression of shape {self.shape} has no axis {axis}.")
        return axis % len(self.shape)

    def only(self, numbers: Sequence[int]) -> Layout:
        """The layout with just these axes, in this order."""
        return Layout(tuple(self.shape[n] for n in numbers), tuple(self.axes[n] for n in numbers))

    def reduced(self, axis: Along, keepdims: bool = False) -> tuple[Ints, Layout]:
        """For a sum or the like along an axis: a row of places for each entry, and their layout."""
        numbers = range(len(self.shape))
        given = numbers if axis is None else axis if isinstance(axis, tuple) else [axis]
        gone = sorted({self.number_of(one) for one in given})
        rest = [n for n in numbers if n not in gone]
        layout = self.only(rest)
        table = self.places.transpose([*rest, *gone]).reshape(layout.size, self.only(gone).size)
        if keepdims:
            shape = tuple(1 if n in gone else self.shape[n] for n in numbers)
            layout = Layout(shape, tuple(None if n in gone else self.axes[n] for n in numbers))
        return table, layout

    def matched(self, index: Any) -> Any:
        """An index, with each mask in it that is a Series or a DataFrame put in this order."""
        parts = list(index) if isinstance(index, tuple) else [index]
        if not any(map(by_label.is_pandas, parts)):
            return index
        labels = [axis.labels if axis else None for axis in self.axes]
        widths = [0 if part is None or part is ... else _axes_taken(part) for part in parts]
        number = 0
        for at, (part, width) in enumerate(zip(parts, widths, strict=True)):
            if part is ...:
                number += len(labels) - sum(widths)
            elif np.asarray(part).dtype == bool and number < len(labels):
                parts[at] = by_label.aligned("a mask", part, *labels[number : number + width])
            number += width
        return tuple(parts)

    def taken(self, places: Ints) -> Layout:
        """The layout of the entries at these places, whose labels follow them where they can."""
        if not any(self.axes) or not places.size:
            return Layout.plain(*places.shape)
        if places.ndim <= 1 and self.labels:
            first = self.axes[0]
            if not places.ndim:
                return Layout((), (), self.labels[places])
            if len(self.shape) == 1 and first:
                return Layout(places.shape, (first.taken(places.tolist()),))
        positions = np.unravel_index(places, self.shape)
        moves_along = [_axes_of_change(position) for position in positions]
        # An axis that has been cut down to one entry moves along none, and is paired off in order.
        still = [source for source, along in enumerate(moves_along) if not along]
        if len(still) == places.shape.count(1):
            single = [number for number, length in enumerate(places.shape) if length == 1]
            for source, number in zip(still, single, strict=True):
                moves_along[source] = [number]
        axes = []
        for number in range(places.ndim):
            line = tuple(slice(None) if n == number else 0 for n in range(places.ndim))
            sources = {s: positions[s][line] for s, at in enumerate(moves_along) if at == [number]}
            axes.append(self._merged(sources))
        return Layout(places.shape, tuple(axes))

    def _merged(self, sources: dict[int, Ints]) -> Axis | None:
        """The one axis along which each of these axes runs through these positions."""
        parts = [axis.taken(at) for number, at in sources.items() if (axis := self.axes[number])]
        if not parts or len(parts) < len(sources):
            return None
        if len(parts) == 1:
            return parts[0]
        return Axis(tuple(map(",".join, zip(*(part.labels for part in parts), strict=True))), "")

    def to_pandas(self, entries: Any, name: str) -> Any:
        """These entries as a labelled Series, or as a DataFrame if there are two axes."""
        import pandas as pd

        if not self.shape:
            return pd.Series(np.ravel(entries), self.labels, name=name)
        indexes: list[Any] = [
            pd.Index(self.labels_along(number), name=(axis and axis.name) or None)
            for number, axis in enumerate(self.axes)
        ]
        for number, axis in enumerate(self.axes):
            if axis is None or axis.name == "step":
                indexes[number] = indexes[number].astype(int)
        if len(indexes) == 2:
            return pd.DataFrame(np.reshape(entries, self.shape), indexes[0], indexes[1])
        index = indexes[0] if len(indexes) == 1 else pd.MultiIndex.from_product(indexes)
        return pd.Series(np.ravel(entries), index, name=name)


def broadcast(layouts: Sequence[Layout]) -> tuple[Layout, list[Ints | None]]:
    """The layout that operands share, and the entries of each that fill it: None if all, in order.

    It follows NumPy's rules, except that labels say where they belong.
    """
    widest = max(layouts, key=lambda layout: len(layout.shape))
    placed = [_placed_beside(layout, widest) for layout in layouts]
    ndim = len(widest.shape)
    shape, axes = [], []
    for number in range(ndim):
        axis = _leading_axis([(own.shape[number], own.axes[number]) for own in placed])
        lengths = {own.shape[number] for own in placed}
        axes.append(axis)
        shape.append(len(axis.labels) if axis else max(lengths - {1}, default=1))
    label = None if ndim else next(filter(None, (layout.label for layout in layouts)), None)
    shared = Layout(tuple(shape), tuple(axes), label, any(own.may_be_flat for own in layouts))
    filling = [_filling(layout, shared) for layout in placed]
    if any(n not in (1, m) for own in placed for n, m in zip(own.shape, shape, strict=True)):
        sizes = (" by ".join(map(str, layout.shape)) for layout in layouts if layout.shape)
        hint = " Use x[:, None] to add an axis, or x.ravel() for one long vector." * (ndim > 1)
        raise InputError(f"cannot combine {' entries with '.join(sizes)}.{hint}")
    picks = [
        None
        if places is None and own.shape == shared.shape
        else np.broadcast_to(own.places if places is None else places, shape).ravel()
        for own, places in zip(placed, filling, strict=True)
    ]
    return shared, picks


def _placed_beside(layout: Layout, table: Layout) -> Layout:
    """The layout with as many axes as the table. A vector goes along the axis of the same thing."""
    ndim, after = len(table.shape), 0
    has_a_spare_axis = table.shape[-1:] == (1,) and table.axes[-1] is None  # as in x[:, None]
    if len(layout.shape) == 1 < ndim and not has_a_spare_axis:
        own = layout.axes[0]
        alike = [n for n, axis in enumerate(table.axes) if own and own.stands_for(axis)]
        if alike:
            after = ndim - 1 - alike[-1]
        elif own is None and layout.size == table.size and all(table.axes):
            return Layout.plain(*table.shape)  # a number for each cell, row by row
    before = ndim - len(layout.shape) - after
    if not before and not after:
        return layout
    return Layout(
        (1,) * before + layout.shape + (1,) * after,
        (None,) * before + layout.axes + (None,) * after,
    )


def _leading_axis(operands: list[tuple[int, Axis | None]]) -> Axis | None:
    """The axis whose order the result takes: the view's, else a variable's, else the first."""
    labelled = [axis for _, axis in operands if axis]
    ranks = [2 if axis.of_data else int(axis.name is None) for axis in labelled]
    if len(set(ranks)) > 1:
        return labelled[ranks.index(min(ranks))]
    longest = max(length for length, _ in operands)
    is_stretched = longest > 1 or any(length == 0 for length, _ in operands)
    return next((axis for axis in labelled if len(axis.labels) > 1 or not is_stretched), None)


def _filling(layout: Layout, shared: Layout) -> Ints | None:
    """The layout's places in the order of the shared labels, or None if they are in that order."""
    places = None
    names = [axis and axis.name for axis in shared.axes]
    for number, (own, wanted) in enumerate(zip(layout.axes, shared.axes, strict=True)):
        if own is None or wanted is None:
            continue
        if own.matches_by_label(wanted) and own.labels != wanted.labels:
            order = by_label.places(
                "a Series, dict or labelled variable", own.labels, wanted.labels
            )
            places = np.take(layout.places if places is None else places, order, number)
        elif own.name and own.name != wanted.name and own.name in names:
            raise InputError(f"{own.name} would be matched with {wanted.name}. Turn one with x.T.")
    return places


def _axes_taken(index: Any) -> int:
    """How many axes one part of an index stands for."""
    array = np.asarray(index)
    return array.ndim if array.dtype == bool else 1


def _axes_of_change(position: Ints) -> list[int]:
    return [number for number in range(position.ndim) if np.diff(position, axis=number).any()]


def joined(layouts: Sequence[Layout], number: int) -> tuple[Layout, Ints]:
    """The layout of arrays put end to end along an axis, and their places in it."""
    ndim = len(layouts[0].shape)
    others = [n for n in range(ndim) if n != number]
    crosswise = {own.shape[:number] + own.shape[number + 1 :] for own in layouts}
    if len(crosswise) > 1 or any(len(layout.shape) != ndim for layout in layouts):
        raise InputError(f"cannot join the shapes {[layout.shape for layout in layouts]}.")
    rest, picks = broadcast([layout.only(others) for layout in layouts])
    parts, start = [], 0
    for layout, pick in zip(layouts, picks, strict=True):
        length = layout.shape[number]
        places = np.moveaxis(layout.places, number, 0).reshape(length, layout.only(others).size)
        parts.append(start + (places if pick is None else places[:, pick]))
        start += layout.size
    stacked = np.concatenate(parts)
    places = np.moveaxis(stacked.reshape(len(stacked), *rest.shape), 0, number)
    along = [layout.axes[number] for layout in layouts]
    labels = tuple(label for axis in along if axis for label in axis.labels)
    axis = replace(along[0], labels=labels) if along[0] and all(along) else None
    axes = (*rest.axes[:number], axis, *rest.axes[number:])
    return Layout(places.shape, axes, None, any(own.may_be_flat for own in layouts)), places
