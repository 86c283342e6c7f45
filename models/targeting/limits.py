"""Constraints that bound each person's probability on its own, and so need no shared price."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ...base import fields
from ...base.arrays import Floats
from ...base.errors import InputError
from ...tables.table import Table
from ..language.relation import Relation
from . import columns
from .response import Values
from .view import Interval, TargetingConstraint, TargetingView


@dataclass(frozen=True)
class PersonLimit(TargetingConstraint):
    """Bounds for each person. Someone held at 0 or 1 is not randomized, and leaves the trial.

    Made soft, it keeps everyone in the trial, and charges for the mean overshoot.
    """

    def bounds(self, table: Table) -> tuple[Values, Values]:
        """The least and the most probability for each person."""
        raise InputError(f"{type(self).__name__} must define bounds(self, table).")

    @property
    def in_words(self) -> str:
        """What it says, for `problem.algebra()`."""
        return "p lies within each person's own bounds"

    def relations(self, view: TargetingView) -> Iterable[Relation]:
        if self.penalty is None:
            return  # the view has it already, as part of each person's interval
        lower, upper = (np.broadcast_to(side, len(view.table)) for side in self.bounds(view.table))
        if np.isin(lower, (0, 1)).all() and np.isin(upper, (0, 1)).all():
            # The overshoot is p where p should be 0, and 1 − p where it should be 1: one moment.
            yield view.mean((upper == 0) * 1.0 - lower) + view.average(lower) <= 0
        else:
            weights = np.broadcast_to(view.weights, len(lower))
            yield ((view.p - lower) * weights >= 0).named("lower")
            yield ((view.p - upper) * weights <= 0).named("upper")


@dataclass(frozen=True)
class Bounds(PersonLimit):
    """lower ≤ p ≤ upper for each person.

    Args:
        lower: The least probability: a number, or a column's name. Default: 0.
        upper: The greatest probability, in the same way. Default: 1.
    """

    kind = "bounds"

    lower: float | str = 0.0
    upper: float | str = 1.0

    def __post_init__(self) -> None:
        lower = columns.number_or_column("lower", self.lower, least=0, most=1)
        upper = columns.number_or_column("upper", self.upper, least=0, most=1)
        fields.store(self, lower=lower, upper=upper)

    @property
    def in_words(self) -> str:
        return f"{self.lower} <= p <= {self.upper}"

    def bounds(self, table: Table) -> tuple[Values, Values]:
        lower, upper = (columns.read(table, b, least=0, most=1) for b in (self.lower, self.upper))
        return lower, upper


@dataclass(frozen=True)
class _Flagged(PersonLimit):
    column: str

    def __post_init__(self) -> None:
        fields.text("column", self.column)

    def _flags(self, table: Table) -> Floats:
        return table.flags(self.column).astype(float)


@dataclass(frozen=True)
class Eligible(_Flagged):
    """Only those flagged in `column` can be treated: p = 0 for the rest, who leave the trial.

    Args:
        column: A column of 1 and 0, yes and no, or true and false.
    """

    kind = "eligible"

    @property
    def in_words(self) -> str:
        return f"p == 0 unless {self.column}"

    def bounds(self, table: Table) -> tuple[Values, Values]:
        return 0.0, self._flags(table)


@dataclass(frozen=True)
class Ineligible(_Flagged):
    """Those flagged in `column` are never treated: p = 0, and they leave the trial.

    Args:
        column: A column of 1 and 0, yes and no, or true and false.
    """

    kind = "ineligible"

    @property
    def in_words(self) -> str:
        return f"p == 0 where {self.column}"

    def bounds(self, table: Table) -> tuple[Values, Values]:
        return 0.0, 1.0 - self._flags(table)


@dataclass(frozen=True)
class Guaranteed(_Flagged):
    """Those flagged in `column` are always treated: p = 1, and they leave the trial.

    Args:
        column: A column of 1 and 0, yes and no, or true and false.
    """

    kind = "guaranteed"

    @property
    def in_words(self) -> str:
        return f"p == 1 where {self.column}"

    def bounds(self, table: Table) -> tuple[Values, Values]:
        return self._flags(table), 1.0


def hard_limits(constraints: Iterable[object]) -> tuple[PersonLimit, ...]:
    """The constraints that make up each person's interval."""
    return tuple(c for c in constraints if isinstance(c, PersonLimit) and c.penalty is None)


def interval(table: Table, gamma: float, limits: tuple[PersonLimit, ...]) -> Interval:
    """Where each person's probability may lie: [γ, 1 − γ], narrowed by the limits."""
    margin = max(gamma, 1e-9)  # the variance is infinite at 0 and 1
    if not limits:
        return Interval(margin, 1 - margin)
    lower, upper = np.zeros(len(table)), np.ones(len(table))
    for limit in limits:
        least, most = limit.bounds(table)
        lower, upper = np.maximum(lower, least), np.minimum(upper, most)
    held = (upper == 0) | (lower == 1)
    lower = np.where(held, lower, np.maximum(lower, margin))
    upper = np.where(held, upper, np.minimum(upper, 1 - margin))
    if (empty := lower > upper).any():
        row = int(empty.argmax())
        raise InputError(
            f"{table.where(row)} needs a probability of at least {lower[row]:g} and at most "
            f"{upper[row]:g}, under gamma {gamma:g} and {', '.join(c.title for c in limits)}."
        )
    return Interval(lower, upper, np.flatnonzero(~held) if held.any() else slice(None))
