"""The people in a trial as plain numbers, and the moments that constraints are written on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...base.arrays import Floats, Ints, frozen
from .response import Values, best_probability, derivatives, variance

Outcome = tuple[Values, Values]  # its variance without treatment, and with it

_CHUNK = 8192  # people at a time, so that every temporary array stays in the processor's cache


@dataclass(frozen=True, eq=False)
class MomentTerm:
    """The moments E[values · p · 1(group = k)], one for each k below `size`.

    With `of_variance`, the person's a1/p + a0/(1 − p) takes the place of p. `outcome` then holds
    a0 and a1, if they are not the problem's own.
    """

    values: Values = 1.0
    codes: Ints | None = None  # each person's group, where there are several
    size: int = 1
    of_variance: bool = False
    outcome: Outcome | None = None

    def __post_init__(self) -> None:
        for values in (self.values, self.codes, *(self.outcome or ())):
            read_only(values)

    def total(self, amounts: Floats) -> Floats:
        """Σ values · amounts over each group."""
        if self.codes is None:
            return np.array([dot(self.values, amounts)])
        return np.bincount(self.codes, times(self.values, amounts), self.size).astype(float)

    def spread(self, charges: Floats) -> Values:
        """What each person pays, given the charge on each moment."""
        each: Values = charges[0] if self.codes is None else charges[self.codes]
        return each if _is_one(self.values) else each * self.values


@dataclass(frozen=True, eq=False)
class People:
    """People whose probability is to be chosen.

    Attributes:
        size: How many there are.
        weight: Each one's share of them all.
        a0: Each one's variance without treatment.
        a1: Each one's variance with treatment.
        lower: Each one's least probability.
        upper: Each one's greatest probability.
        terms: The moments that can be measured, and charged for.
    """

    size: int
    weight: Values
    a0: Values
    a1: Values
    lower: Values
    upper: Values
    terms: tuple[MomentTerm, ...] = ()

    def __post_init__(self) -> None:
        for values in (self.weight, self.a0, self.a1, self.lower, self.upper):
            read_only(values)

    def outcome_of(self, term: MomentTerm) -> Outcome:
        """The a0 and a1 of a term that is a variance."""
        return term.outcome or (self.a0, self.a1)

    def slopes(self, term: MomentTerm, p: Floats) -> Values:
        """How fast each person's part in a term rises with their p."""
        if not term.of_variance:
            return term.values
        return term.values * derivatives(*self.outcome_of(term), 0.0, p)[0]

    def charges_on_people(
        self, charges: Sequence[Floats], variance_weight: float
    ) -> tuple[Values, Values, Values]:
        """What each person pays for 1/(1 − p), for 1/p and for p, given each term's charges."""
        on_variance: Values = variance_weight
        on_p: Values = 0.0
        others = []
        for term, charge in zip(self.terms, charges, strict=True):
            if term.outcome:
                others.append((term.spread(charge), term.outcome))
            elif term.of_variance:
                on_variance = on_variance + term.spread(charge)
            else:
                on_p = on_p + term.spread(charge)
        a0, a1 = times(on_variance, self.a0), times(on_variance, self.a1)
        for factor, outcome in others:
            a0, a1 = a0 + factor * outcome[0], a1 + factor * outcome[1]
        return a0, a1, on_p

    def respond(
        self, charges: Sequence[Floats], start: Floats | None = None, variance_weight: float = 1.0
    ) -> Floats:
        """Eq. (3): the p that minimises `variance_weight` times the variance, plus the charges.

        `start` is a guess at the answer, and only saves time.
        """
        p = np.empty(self.size)
        for rows, part in self.chunks:
            a0, a1, charge = part.charges_on_people(charges, variance_weight)
            guess = np.full(part.size, 0.5) if start is None else start[rows]
            p[rows] = best_probability(a0, a1, charge, part.lower, part.upper, guess)
        return p

    def measure(self, p: Floats) -> tuple[float, list[Floats]]:
        """The variance that program (1) minimises, and each term's moments."""
        total, moments = 0.0, [np.zeros(term.size) for term in self.terms]
        for rows, part in self.chunks:
            treated = part.weight * p[rows]
            variances = part.weight * variance(part.a0, part.a1, p[rows])
            total += variances.sum()
            for moment, term in zip(moments, part.terms, strict=True):
                if term.outcome:
                    moment += term.total(part.weight * variance(*term.outcome, p[rows]))
                else:
                    moment += term.total(variances if term.of_variance else treated)
        return float(total), moments

    @cached_property
    def chunks(self) -> tuple[tuple[slice, People], ...]:
        """The same people, a few thousand at a time."""
        step = max([_CHUNK, *(term.size for term in self.terms)])
        starts = range(0, self.size, step)
        slices = (slice(start, min(start + step, self.size)) for start in starts)
        return tuple((rows, self._sliced(rows)) for rows in slices)

    @cached_property
    def outcome_variance(self) -> float:
        """E[a0 + a1]: the unit in which the objective is of order 1."""
        return self.mean(self.a0) + self.mean(self.a1)

    def mean(self, values: Values) -> float:
        """E[values]."""
        return dot(self.weight, values) if isinstance(values, np.ndarray) else values

    def smoothed(self, unit: float) -> People:
        """Give 1e-9 of `unit` to those with less variance, whose Eq. (3) would be a step."""
        least = 1e-9 * unit
        if np.min(self.a0) >= least or np.min(self.a1) >= least:
            return self
        added = least * (self.a0 + self.a1 < least)
        return replace(self, a0=self.a0 + added, a1=self.a1 + added)

    def traits(self) -> Iterator[Floats | Ints]:
        """Every array that can set two people apart, each once."""
        held: list[object] = [self.a0, self.a1, self.lower, self.upper]
        held += [trait for term in self.terms for trait in (term.values, term.codes)]
        held += [trait for term in self.terms for trait in term.outcome or ()]
        arrays = {id(trait): trait for trait in held if isinstance(trait, np.ndarray)}
        return iter(arrays.values())

    def merged(self, cells: Ints) -> tuple[People, Ints]:
        """One average person for each occupied cell, and each cell's place among them.

        The people in a cell must share their groups.
        """
        weights = self.weight if isinstance(self.weight, np.ndarray) else None
        mass = np.bincount(cells, weights)
        occupied = mass > 0

        def average(trait: Any) -> Any:
            totals = np.bincount(cells, trait if weights is None else weights * trait)
            means = totals[occupied] / mass[occupied]
            return means if trait.dtype.kind == "f" else means.round().astype(np.intp)

        averages = {id(trait): average(trait) for trait in self.traits()}
        weight = mass[occupied] / mass.sum()
        merged = self._mapped(len(weight), weight, lambda trait: averages[id(trait)])
        return merged, occupied.cumsum() - 1

    def _sliced(self, rows: slice) -> People:
        return self._mapped(rows.stop - rows.start, pick(self.weight, rows), lambda a: a[rows])

    def _mapped(self, size: int, weight: Values, change: Callable[[Any], Any]) -> People:
        """Other people, whose arrays are `change` of these people's."""

        def new(trait: Any) -> Any:
            return change(trait) if isinstance(trait, np.ndarray) else trait

        def changed(term: MomentTerm) -> MomentTerm:
            outcome = term.outcome and (new(term.outcome[0]), new(term.outcome[1]))
            return MomentTerm(
                new(term.values), new(term.codes), term.size, term.of_variance, outcome
            )

        terms = tuple(map(changed, self.terms))
        a0, a1, lower, upper = map(new, (self.a0, self.a1, self.lower, self.upper))
        return People(size, weight, a0, a1, lower, upper, terms)


def pick(values: Any, rows: Any) -> Any:
    """Some people's values, whether everyone has their own or not."""
    return values[rows] if isinstance(values, np.ndarray) else values


def read_only(values: Any) -> Any:
    """The same values, which can no longer be changed if they are an array."""
    return frozen(values) if isinstance(values, np.ndarray) and values.flags.writeable else values


def times(first: Values, second: Values) -> Any:
    """The product, with no pass over an array to multiply it by 1."""
    return second if _is_one(first) else first * second


def dot(values: Values, amounts: Floats) -> float:
    """Σ values · amounts. Not by `@`, whose threads cost more than they save on a busy machine."""
    if isinstance(values, np.ndarray):
        return float(np.einsum("i,i", values, amounts))
    return float(values * amounts.sum())


def _is_one(values: Values) -> bool:
    return isinstance(values, float) and values == 1
