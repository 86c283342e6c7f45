"""Cuts on whole groups at once, which keep HiGHS's program small at any number of people.

The columns are the totals of each cell of people who share their groups. At any charges on a cell's
totals, Eq. (3) gives the least that its people can pay, and that is a cut. Rows on single people,
and native constraints, stay outside the program: their prices go into one more cut, on all cells.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from ....base.arrays import Floats
from ....models.language.program import Program, Row
from ....models.targeting.response import Values, best_probability, variance
from ....models.targeting.view import TargetingView
from ...certify.charges import charge_for
from ...interface import Answer
from ..cuts import AnswerWithCut
from ..standard_form import StandardForm
from .master import NEGLIGIBLE, CutRelaxation

FEW_PEOPLE = 300  # up to here, rows on single people are better kept in HiGHS's program
_FIRST_CHARGES = (0.01, 0.03, 0.1, 0.3, 1, 3, 30)  # changes, as shares of the relaxation's charges
# The program is small and is solved many times, so these searches cost more than they find.
_NO_HEURISTICS = {
    f"mip_heuristic_run_{name}": False
    for name in ("rins", "rens", "root_reduced_cost", "feasibility_jump")
}


class MasterByGroup(CutRelaxation):
    """A master program with columns for each cell's variance and means."""

    def __init__(
        self, form: StandardForm, outside: Program[TargetingView], options: Mapping[str, Any]
    ) -> None:
        super().__init__(form, {**_NO_HEURISTICS, **options})
        self._outside = outside

    @classmethod
    def of(cls, program: Program[TargetingView], options: Mapping[str, Any]) -> Self | None:
        """The master program, or None if one by person would serve better."""

        def is_outside(row: Row) -> bool:
            blocks = row.excess.terms.keys()
            return program.view.individual in blocks and blocks.isdisjoint(program.variables)

        rows = tuple(filter(is_outside, program.rows))
        if (rows or program.natives) and program.view.trial.size <= FEW_PEOPLE:
            return None
        inside = replace(program, rows=tuple(row for row in program.rows if row not in rows))
        form = StandardForm.of(inside, by_group=True)
        outside = replace(program, rows=rows, variables=(), objective=None)
        return None if form.cells.are_people else cls(form, outside, options)

    def learn(self, answer: Answer, proposal: Floats | None) -> None:
        form, cells = self.form, self.form.cells
        if not answer.prices.keys() >= form.rows.keys():
            return
        # The prices of an infeasible solve are a proof, in which the objective has no part.
        prices = [answer.prices[name] * units / form.unit for name, (_, units) in form.rows.items()]
        charges = np.concatenate(prices).clip(form.least_price, None) @ form.matrix
        charges += form.cost * (answer.outcome != "infeasible")
        charges = charges[: cells.curved + cells.means.shape[0]].reshape(-1, cells.count)
        self._add_cell_cuts(charges)
        if self._outside.rows or self._outside.natives:
            self._add_overall_cut(charges, answer)
        if proposal is None:
            size = np.abs(charges).sum(axis=0)
            for kind in range(len(cells.a0), len(charges)):
                for share in np.outer([1, -1], _FIRST_CHARGES).ravel():
                    changed = charges.copy()
                    changed[kind] += share * np.where(size > 0, size, 1.0)
                    self._add_cell_cuts(changed)

    def _add_cell_cuts(self, charges: Floats) -> None:
        """Keep each cell's columns, at these charges, from costing less than its people can."""
        size = np.abs(charges * self._columns(self._cheapest(charges))).sum(axis=0)
        charges = charges / np.maximum(size, 1e-6 * np.abs(charges).max(axis=0) + 1e-300)
        charges[np.abs(charges) < NEGLIGIBLE] = 0.0
        least = (charges * self._columns(self._cheapest(charges))).sum(axis=0)
        kinds, cells = charges.shape
        places = (np.tile(np.arange(cells), kinds), np.arange(charges.size))
        matrix = csr_array((charges.ravel(), places), (cells, self.highs.shape[1]))
        self.highs.add_rows(matrix, lower=least)

    def _add_overall_cut(self, charges: Floats, answer: Answer) -> None:
        """The same for all cells together, where people also pay the outside rows' prices."""
        people, unit, feasible = self.form.people, self.form.unit, answer.outcome != "infeasible"
        counted = {row.name for row in self._outside.rows if feasible or row.penalty is None}
        prices = {name: price for name, price in answer.prices.items() if name in counted}
        constant, by_block = charge_for(self._outside, prices, {})
        priced = self._outside.view.people(list(by_block))
        paid = priced.charges_on_people(list(by_block.values()), 0.0)
        a0, a1, on_p = (charge * people.weight / unit for charge in paid)
        if isinstance(answer, AnswerWithCut) and answer.cut is not None:
            on_p, constant = on_p + answer.cut.slopes / unit, constant + answer.cut.constant

        p = self._cheapest(charges, a0, a1, on_p)
        if not (size := np.abs(charges * self._columns(p)).sum() + feasible):
            return
        charges = np.where(np.abs(charges) < NEGLIGIBLE * size, 0.0, charges)
        p = self._cheapest(charges, a0, a1, on_p)
        least = (charges * self._columns(p)).sum() + constant / unit
        least += np.sum(variance(a0, a1, p) + on_p * p)
        row = np.zeros(self.highs.shape[1])
        row[: charges.size] = charges.ravel() / size
        row[self.penalty_column] = max(1 / size, NEGLIGIBLE) * feasible
        self.highs.add_rows(row, lower=least / size)

    def _cheapest(
        self, charges: Floats, a0: Values = 0.0, a1: Values = 0.0, on_p: Values = 0.0
    ) -> Floats:
        """Eq. (3), at these charges on the cells' columns and these others on each person."""
        people, cells = self.form.people, self.form.cells
        on_variances, on_means = np.split(charges.ravel(), [cells.curved])
        factors = (on_variances @ cells.variances).reshape(cells.a0.shape)
        a0, a1 = a0 + (factors * cells.a0).sum(axis=0), a1 + (factors * cells.a1).sum(axis=0)
        on_p, start = on_p + on_means @ cells.means, np.full(people.size, 0.5)
        return best_probability(a0, a1, on_p, people.lower, people.upper, start)

    def _columns(self, p: Floats) -> Floats:
        """The cells' columns at these probabilities: a row for each variance and for each mean."""
        cells = self.form.cells
        columns = [cells.variances @ variance(cells.a0, cells.a1, p).ravel(), cells.means @ p]
        return np.concatenate(columns).reshape(-1, cells.count)
