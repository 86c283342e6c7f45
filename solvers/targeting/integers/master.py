"""The mixed-integer linear program in which cuts stand in for the variance.

Importing this module imports highspy.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from ....base.arrays import Floats
from ...interface import Answer
from ...lp.highs import Highs
from ..standard_form import StandardForm

NEGLIGIBLE = 1e-8  # HiGHS would drop a much smaller coefficient, and so make a cut invalid


class CutRelaxation(ABC):
    """A relaxation of the problem, so that its optimum is a bound. Each cut makes it tighter.

    Its columns are the standard form's, then the soft rows' overshoots, and then the penalty of any
    constraints that it knows only through cuts.

    Attributes:
        highs: The program itself.
        unit: What one unit of its objective is in the problem's own terms.
        is_exact: Whether its objective is the true one, and not just the cuts' estimate of it.
    """

    def __init__(self, form: StandardForm, options: Mapping[str, Any]) -> None:
        self.form, self.is_exact = form, False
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
        self.penalty_column = self.highs.shape[1] - 1

    @abstractmethod
    def learn(self, answer: Answer, proposal: Floats | None) -> None:
        """Add the cuts that stop this program from underrating a continuous solve's integers.

        `proposal` is the solution that they came from, or None for the first, relaxed solve.
        """

    def exclude(self, values: Floats) -> bool:
        """Rule out the integers of this solution. That can be done only if all are binary."""
        integer = np.flatnonzero(self.form.integer)
        if self.form.lower[integer].min() < 0 or self.form.upper[integer].max() > 1:
            return False
        chosen, row = values[integer].round(), np.zeros(len(values))
        row[integer] = 2 * chosen - 1
        self.highs.add_rows(row, upper=chosen.sum() - 1)
        return True
