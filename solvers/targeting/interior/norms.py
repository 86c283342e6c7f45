"""Second-order cones, as smooth rows for the interior-point method.

In the row named `NORMS`, the terms in the variables of that name count by their Euclidean norm, and
not by their sum. Those variables are the *legs*, and each is in one entry of the row. The row named
`LEGS` gives them their values.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from ....base.arrays import Flags, Floats
from ....models.language.program import Program
from ....models.targeting.view import TargetingView
from ...certify.charges import Prices
from ..standard_form import StandardForm

NORMS, LEGS = "_native.norms", "_native.legs"


class Norms:
    """The legs' terms in a standard form, on its columns after the variances. There may be none.

    Attributes:
        is_leg: Which columns are legs.
        terms: Their coefficients in the row `NORMS`, and 0 in every other row and column.
        squares: The squares of those.
    """

    def __init__(self, form: StandardForm) -> None:
        in_row, is_leg = (np.zeros(size, bool) for size in form.matrix.shape)
        if NORMS in form.rows:
            in_row[form.rows[NORMS][0]] = is_leg[form.variables[NORMS][0]] = True
        terms = sparse.diags_array(in_row * 1.0) @ form.matrix @ sparse.diags_array(is_leg * 1.0)
        self.is_leg: Flags = is_leg[form.cells.curved :]
        self.terms = csr_array(terms[:, form.cells.curved :])
        self.squares = self.terms.power(2)
        self._legs, self._rows = self.terms.indices, self.terms.tocoo().row

    def at(self, x: Floats) -> tuple[Floats, Floats]:
        """Each row's norm, and by column 1 over that of its row, or 0 if it is no leg."""
        lengths, inverses = np.sqrt(self.squares @ x**2), np.zeros(len(x))
        inverses[self._legs] = 1 / lengths[self._rows]
        return lengths, inverses

    def outweigh(self, charges: Floats, prices: Floats) -> bool:
        """Whether legs of 0 pay least, with these charges on the columns and prices on the rows."""
        pulls = (charges[self._legs] / self.terms.data) ** 2
        return bool((np.bincount(self._rows, pulls, len(prices)) <= prices**2).all())


def with_tangents(program: Program[TargetingView], prices: Prices) -> Program[TargetingView]:
    """The program with each norm replaced by a plane that is never above it.

    Any slopes whose own norm is at most 1 give such a plane. These cancel the legs' prices.
    """
    rows = {row.name: row for row in program.rows}
    if NORMS not in rows:
        return program
    excess = rows[NORMS].excess
    block = next(block for block in excess.terms if block.name == NORMS)
    sums, pulls = excess.terms[block], prices[LEGS]
    divisors = np.maximum(prices[NORMS], np.sqrt(sums @ pulls**2)) @ sums
    slopes = np.divide(pulls, divisors, out=np.zeros(len(pulls)), where=divisors > 0)
    terms = {**excess.terms, block: csr_array(sums @ sparse.diags_array(slopes))}
    rows[NORMS] = replace(rows[NORMS], excess=replace(excess, terms=terms))
    return replace(program, rows=tuple(rows.values()))
