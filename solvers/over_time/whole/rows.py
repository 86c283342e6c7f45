"""A problem's rows in terms of the people treated and the benefit at each step in each group."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ....base.arrays import Flags, Floats
from ....base.deadline import OutOfTime
from ....models.language.affine import Block
from ....models.over_time.problem import OverTimeAllocation
from ...interface import Settings
from ...lp.program import LinearProgram

if TYPE_CHECKING:
    from ...lp.highs import Highs, Solution


class ScaledRows:
    """The scaled rows of a problem without `whole-treatments`, with the objective as the last.

    Attributes:
        people: What one person treated adds to each row. Columns go by open step, then group.
        benefit: What one unit of benefit adds, likewise.
        is_equality: Which rows must hold exactly.
        unit: What the objective was divided by.
    """

    def __init__(self, relaxed: OverTimeAllocation) -> None:
        decision, lattice = relaxed.decision, relaxed.lattice
        matrices = self._matrices = LinearProgram(relaxed.program)
        matrix = sparse.vstack([matrices.matrix, matrices.objective], format="csc")
        is_open = slice((lattice.first_step - 1) * lattice.groups, None)

        def effects(tally: Block, amounts: Floats | float = 1.0) -> sparse.csc_array:
            if tally not in matrices.columns:
                return sparse.csc_array((matrix.shape[0], tally.size))[:, is_open]
            per_unit = sparse.diags_array(amounts / matrices.units[tally])
            return sparse.csc_array(matrix[:, matrices.columns[tally]] @ per_unit)[:, is_open]

        self.people = effects(decision.treated) + effects(decision.spend, decision.costs.ravel())
        self.benefit = effects(decision.benefit)
        self.unit, self._groups = matrices.unit, lattice.groups
        self.is_equality = matrices.is_equality

        # The auxiliary variables, and the amounts by which soft rows are broken.
        free = [block for block in matrices.columns if block not in decision.tallies]
        self._free = matrix[:, np.r_[*(matrices.columns[block] for block in free), 0:0]]
        self._free_bounds = np.hstack([np.zeros((2, 0)), *map(matrices.bounds, free)])
        self._is_integer = np.repeat([b.integer for b in free], [b.size for b in free]).astype(bool)

    @property
    def read_only_totals(self) -> bool:
        """Whether every row treats all of a group's steps alike, and so sees only its totals."""
        first_step = np.arange(self.people.shape[1]) % self._groups
        return all(
            abs(effects - effects[:, first_step]).max() <= 1e-13 * abs(effects).max()
            for effects in (self.people, self.benefit)
        )

    def allow_benefits(self, totals: Floats) -> Flags:
        """Whether each column of benefits by group keeps the rows that read nothing else."""
        first_step = np.arange(self.benefit.shape[1]) % self._groups
        others = sparse.hstack(
            [self.people, self._free, self.benefit - self.benefit[:, first_step]]
        )
        chosen = np.flatnonzero(abs(others).sum(axis=1)[:-1] == 0)
        amounts = self.benefit[chosen, : self._groups] @ totals
        return np.asarray((amounts <= self._matrices.limits[chosen, None]).all(axis=0))

    def program(
        self,
        effects: Any,
        lower: ArrayLike = 0.0,
        upper: ArrayLike = 1.0,
        integer: ArrayLike = True,
        base: Floats | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> "Highs":
        """The rows over some new columns, which come first, and then the auxiliary variables.

        Args:
            effects: What one unit of each new column adds to each row.
            lower: Their least values.
            upper: Their greatest values.
            integer: Which of them are whole.
            base: What each row holds already. By default nothing.
            options: Further options for HiGHS.
        """
        from ...lp.highs import WITHOUT_HEURISTICS, Highs

        count = effects.shape[1]
        matrix = sparse.hstack([effects, self._free], format="csr")
        base = np.zeros(matrix.shape[0]) if base is None else base
        limits = self._matrices.limits - base[:-1]
        return Highs(
            matrix[[-1]].toarray()[0],
            np.r_[np.broadcast_to(lower, count), self._free_bounds[0]],
            np.r_[np.broadcast_to(upper, count), self._free_bounds[1]],
            matrix[:-1],
            np.where(self.is_equality, limits, -np.inf),
            limits,
            integer=np.r_[np.broadcast_to(integer, count), self._is_integer],
            maximize=True,
            offset=self._matrices.constant + base[-1],
            options={**WITHOUT_HEURISTICS, **(options or {})},
        )


def run(program: "Highs", settings: Settings) -> "Solution":
    """Solve a program. Raises `OutOfTime` at the deadline."""
    solution = program.run(settings.seconds_left)
    if solution.outcome == "time_limit":
        raise OutOfTime
    return solution
