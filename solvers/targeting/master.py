"""The mixed-integer linear program in which cuts stand in for the variance.

Importing this module imports highspy.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from ...models.arrays import Floats, Ints
from ...models.targeting.response import best_probability, variance
from ..highs import Highs
from .levels import choices_by_person
from .standard_form import StandardForm

_NEGLIGIBLE = 1e-8  # HiGHS would drop a smaller coefficient, and so make a cut invalid
_FIRST_ODDS = (1 / 8, 1 / 2, 2, 8)  # first tangents, as multiples of the relaxation's odds
_FIRST_CHARGES = (0.01, 0.03, 0.1, 0.3, 1, 3, 30)  # and for groups, as shares of its charges


@dataclass(frozen=True, eq=False)
class NativeCut:
    """What the native constraints imply: `slopes @ p + constant` is at most their penalty.

    If `hard`, it is at most 0. Here p is for the people in the trial.
    """

    slopes: Floats
    constant: float
    hard: bool


@dataclass
class _Equalities:
    """Rows, and new binary columns for them, gathered so that HiGHS takes them in one call."""

    columns: int
    places: list[int] = field(default_factory=list)
    entries: list[float] = field(default_factory=list)
    starts: list[int] = field(default_factory=lambda: [0])
    sides: list[float] = field(default_factory=list)

    def new_binaries(self, count: int) -> list[int]:
        self.columns += count
        return list(range(self.columns - count, self.columns))

    def add(self, places: list[int], entries: list[float], side: float) -> None:
        self.places += places
        self.entries += entries
        self.starts.append(len(self.places))
        self.sides.append(side)

    def add_to(self, highs: Highs) -> None:
        if self.sides:
            highs.add_columns(np.zeros(self.columns - highs.shape[1]), upper=1, integer=True)
            shape = (len(self.sides), self.columns)
            matrix = csr_array((self.entries, self.places, self.starts), shape)
            highs.add_rows(matrix, self.sides, self.sides)


class Master:
    """A relaxation of the problem, so that its optimum is a bound. Each cut makes it tighter.

    Its columns are the standard form's, then the soft rows' overshoots, the penalty of any native
    constraints, and last any binaries that choose a person's level.

    Attributes:
        highs: The program itself.
        unit: What one unit of its objective is in the problem's own terms.
    """

    def __init__(self, form: StandardForm, options: Mapping[str, Any]) -> None:
        self.form = form
        over = np.flatnonzero(np.isfinite(form.most_price))
        under = over[form.least_price[over] < 0]
        identity = sparse.eye_array(len(form.constant), format="csc")
        parts = [form.matrix, -identity[:, over], identity[:, under]]
        parts.append(csr_array((len(form.constant), 1)))
        penalties = np.concatenate([form.most_price[over], -form.least_price[under], [1.0]])
        added = (0, len(penalties))
        scale = max(form.cells.count, 100)  # so that each cell's cost is well above the tolerance
        self.unit = form.unit / scale
        self.highs = Highs(
            scale * np.concatenate([form.cost, penalties]),
            np.pad(form.lower, added),
            np.pad(form.upper, added, constant_values=np.inf),
            sparse.hstack(parts),
            np.where(form.least_price < 0, -form.constant, -np.inf),
            -form.constant,
            integer=np.pad(form.integer, added),
            offset=scale * form.offset,
            options=options,
        )
        self._native_penalty = self.highs.shape[1] - 1
        # The people whose variance counts, and is not yet exact at every p that they can take.
        cells = form.cells.count
        self._inexact = (form.cost[:cells] > 0) | (form.matrix[:, :cells].sum(axis=0) > 0)
        if form.cells.are_people:
            shares = form.cells.variances.diagonal()
            self._a0, self._a1 = form.people.a0 * shares, form.people.a1 * shares
            self._use_levels()

    def probabilities(self, values: Floats) -> Floats:
        """The p in a solution, where each person is a cell."""
        span = slice(self.form.people.size, 2 * self.form.people.size)
        return values[span].clip(self.form.lower[span], self.form.upper[span])

    @property
    def is_exact(self) -> bool:
        """Whether a solution's objective is the true one, and not just the cuts' estimate of it."""
        return self.form.cells.are_people and not self._inexact.any()

    def add_tangents(self, p: Floats, *, first: bool = False) -> None:
        """Bound each person's variance by its tangent at p, and on the `first` call at more."""
        who = np.flatnonzero(self._inexact)
        lower, upper = (side[len(p) + who] for side in (self.form.lower, self.form.upper))
        for odds in (1, *_FIRST_ODDS) if first else (1,):
            at = (odds * p / (1 - p + odds * p))[who].clip(lower, upper)
            self._add_chords(who, at, at)

    def add_price_cuts(
        self, prices: Mapping[str, Floats], *, feasible: bool, first: bool = False
    ) -> None:
        """Bound each cell by Eq. (3) at these prices, and on the `first` call at nearby ones.

        Prices that are not of a `feasible` solve are a proof that its integers cannot work.
        """
        form = self.form
        scaled = [prices[name] * units / form.unit for name, (_, units) in form.rows.items()]
        charges = np.concatenate(scaled) @ form.matrix + form.cost * feasible
        by_cell = charges[: form.cells.count + form.cells.means.shape[0]]
        by_cell = by_cell.reshape(-1, form.cells.count)
        self._add_cell_cuts(by_cell)
        if first:
            size = np.abs(by_cell).sum(axis=0)
            for kind in range(1, len(by_cell)):
                for share in np.outer([1, -1], _FIRST_CHARGES).ravel():
                    changed = by_cell.copy()
                    changed[kind] += share * np.where(size > 0, size, 1.0)
                    self._add_cell_cuts(changed)

    def add_native_cut(self, cut: NativeCut) -> None:
        """Add what the native constraints were found to imply."""
        people, row = self.form.people.size, np.zeros(self.highs.shape[1])
        row[people : 2 * people] = cut.slopes
        row[self._native_penalty] = 0.0 if cut.hard else -self.form.unit
        if size := np.abs(row).max():
            self.highs.add_rows(row / size, upper=-cut.constant / size)

    def exclude(self, values: Floats) -> bool:
        """Rule out the integers of this solution. That can be done only if all are binary."""
        integer = np.flatnonzero(self.form.integer)
        if self.form.lower[integer].min() < 0 or self.form.upper[integer].max() > 1:
            return False
        chosen, row = values[integer].round(), np.zeros(len(values))
        row[integer] = 2 * chosen - 1
        self.highs.add_rows(row, upper=chosen.sum() - 1)
        return True

    def _use_levels(self) -> None:
        """Tighten the variance of those whose p the integers restrict: see `levels`."""
        who: list[int] = []
        gaps: list[Floats] = []
        equalities = _Equalities(self.highs.shape[1])
        for person, integers, choices in choices_by_person(self.form):
            if not self._inexact[person]:
                continue
            if not choices.are_levels:
                who += [person] * (len(choices.ranges) - 1)
                gaps.append(choices.ranges.ravel()[1:-1])
                continue
            self._inexact[person] = False
            a0, a1 = self._a0[person], self._a1[person]
            if choices.reciprocals is not None:
                *factors, constant = np.array([a1, a0]) @ choices.reciprocals
                equalities.add([person, *integers], [-1.0, *factors], -constant)
                continue
            chosen = equalities.new_binaries(len(choices.combinations))
            equalities.add(chosen, [1.0] * len(chosen), 1.0)
            equalities.add([person, *chosen], [-1.0, *variance(a0, a1, choices.least)], 0.0)
            for integer, values in zip(integers, choices.combinations.T, strict=True):
                equalities.add([integer, *chosen], [-1.0, *values], 0.0)
        equalities.add_to(self.highs)
        if who:
            ends = np.concatenate(gaps)
            self._add_chords(np.array(who), ends[::2], ends[1::2])

    def _add_chords(self, who: Ints, left: Floats, right: Floats) -> None:
        """Keep each one's variance above the line through its values at `left` and `right`."""
        people, a0, a1 = self.form.people, self._a0[who], self._a1[who]
        height = variance(a0, a1, left)
        slope = a0 / ((1 - left) * (1 - right)) - a1 / (left * right)
        size = np.clip(height, 1.0, 1 / _NEGLIGIBLE)
        rows = np.tile(np.arange(len(who)), 2)
        entries = np.concatenate([1 / size, -slope / size])
        places = (rows, np.concatenate([who, people.size + who]))
        matrix = csr_array((entries, places), (len(who), self.highs.shape[1]))
        self.highs.add_rows(matrix, lower=(height - slope * left) / size)

    def _add_cell_cuts(self, charges: Floats) -> None:
        """Keep each cell's columns, at these charges, from costing less than its people can."""
        size = (np.abs(charges * self._cheapest(charges))).sum(axis=0)
        charges = charges / np.maximum(size, 1e-6 * np.abs(charges).max(axis=0) + 1e-300)
        charges[np.abs(charges) < _NEGLIGIBLE] = 0.0
        least = (charges * self._cheapest(charges)).sum(axis=0)
        kinds, cells = charges.shape
        places = (np.tile(np.arange(cells), kinds), np.arange(charges.size))
        matrix = csr_array((charges.ravel(), places), (cells, self.highs.shape[1]))
        self.highs.add_rows(matrix, lower=least)

    def _cheapest(self, charges: Floats) -> Floats:
        """The cells' columns when everyone follows Eq. (3), laid out like the charges."""
        people, cells = self.form.people, self.form.cells
        factor, charge = charges[0] @ cells.variances, charges[1:].ravel() @ cells.means
        a0, a1, start = factor * people.a0, factor * people.a1, np.full(people.size, 0.5)
        p = best_probability(a0, a1, charge, people.lower, people.upper, start)
        columns = [cells.variances @ variance(people.a0, people.a1, p), cells.means @ p]
        return np.concatenate(columns).reshape(charges.shape)
