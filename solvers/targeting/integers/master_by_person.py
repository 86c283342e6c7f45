"""Tangent cuts on each person's variance: for small tables, and for integers tied to people."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ....base.arrays import Floats, Ints
from ....models.language.program import Program
from ....models.targeting.response import variance
from ....models.targeting.view import TargetingView
from ...interface import Answer
from ...lp.highs import Highs
from ..cuts import AnswerWithCut, NativeCut
from ..standard_form import StandardForm
from .levels import choices_by_person
from .master import NEGLIGIBLE, CutRelaxation

_FIRST_ODDS = (1 / 8, 1 / 2, 1, 2, 8)  # first tangents, as multiples of the relaxation's odds


class MasterByPerson(CutRelaxation):
    """A master program with a column for each person's variance and for their p."""

    def __init__(self, program: Program[TargetingView], options: Mapping[str, Any]) -> None:
        form = StandardForm.of(program)
        super().__init__(form, options)
        first, self._people = form.cells.curved, form.people.size
        self._in_trial, self._p = program.view.interval.rows, slice(first, first + self._people)
        self._a0, self._a1 = (a.ravel() for a in form.cells.scaled_outcomes)
        # The variance columns that count, and are not yet exact at every p that they can take.
        self._inexact = (form.cost[:first] > 0) | (form.matrix[:, :first].sum(axis=0) > 0)
        self._use_levels()
        self.is_exact = not (self._inexact.any() or program.natives)

    def learn(self, answer: Answer, proposal: Floats | None) -> None:
        if isinstance(answer, AnswerWithCut) and answer.cut is not None:
            self._add_native_cut(answer.cut)
        if answer.decision is not None:
            p = answer.decision[self._in_trial]
            for odds in _FIRST_ODDS if proposal is None else (1,):
                self._add_tangents(odds * p / (1 - p + odds * p))
        elif proposal is not None:
            self._add_tangents(proposal[self._p])

    def _add_tangents(self, p: Floats) -> None:
        who = np.flatnonzero(self._inexact)
        at = p.clip(self.form.lower[self._p], self.form.upper[self._p])[who % self._people]
        self._add_chords(who, at, at)

    def _add_native_cut(self, cut: NativeCut) -> None:
        row = np.zeros(self.highs.shape[1])
        row[self._p] = cut.slopes
        row[self.penalty_column] = 0.0 if cut.hard else -self.form.unit
        if size := np.abs(row).max():
            self.highs.add_rows(row / size, upper=-cut.constant / size)

    def _use_levels(self) -> None:
        """Tighten the variance of those whose p the integers restrict: see `levels`."""
        who: list[int] = []
        gaps: list[Floats] = []
        equalities = _Equalities(self.highs.shape[1])
        for person, integers, choices in choices_by_person(self.form):
            own = [at for at in range(person, self._p.start, self._people) if self._inexact[at]]
            if not own:
                continue
            if not choices.are_levels:
                who += np.repeat(own, len(choices.ranges) - 1).tolist()
                gaps += [choices.ranges.ravel()[1:-1]] * len(own)
                continue
            self._inexact[own] = False
            outcomes = [(column, self._a0[column], self._a1[column]) for column in own]
            # p is stated again, since rows with a big-M tie it to the integers only loosely.
            p = self._p.start + person
            if choices.linear_forms is not None:
                of_p, of_treated, of_control = choices.linear_forms
                forms = [(at, a1 * of_treated + a0 * of_control) for at, a0, a1 in outcomes]
                for column, form in ((p, of_p), *forms):
                    equalities.add([column, *integers], [-1.0, *form[:-1]], -form[-1])
                continue
            chosen = equalities.new_binaries(len(choices.combinations))
            equalities.add(chosen, [1.0] * len(chosen), 1.0)
            equalities.add([p, *chosen], [-1.0, *choices.least], 0.0)
            for column, a0, a1 in outcomes:
                equalities.add([column, *chosen], [-1.0, *variance(a0, a1, choices.least)], 0.0)
            for integer, values in zip(integers, choices.combinations.T, strict=True):
                equalities.add([integer, *chosen], [-1.0, *values], 0.0)
        equalities.add_to(self.highs)
        if who:
            ends = np.concatenate(gaps)
            self._add_chords(np.array(who), ends[::2], ends[1::2])

    def _add_chords(self, who: Ints, left: Floats, right: Floats) -> None:
        """Keep each variance column above the line through its values at `left` and `right`."""
        a0, a1 = self._a0[who], self._a1[who]
        height = variance(a0, a1, left)
        slope = a0 / ((1 - left) * (1 - right)) - a1 / (left * right)
        size = np.clip(height, 1.0, 1 / NEGLIGIBLE)
        rows = np.tile(np.arange(len(who)), 2)
        entries = np.concatenate([1 / size, -slope / size])
        places = (rows, np.concatenate([who, self._p.start + who % self._people]))
        matrix = csr_array((entries, places), (len(who), self.highs.shape[1]))
        self.highs.add_rows(matrix, lower=(height - slope * left) / size)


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
