"""A formulation as scaled numbers, and the way back from a solution to the problem's own units.

Solvers' tolerances are absolute. So each variable is measured in its typical size, and each row and
the objective is divided by its largest term.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse

from ...models.affine import Affine, Block, concatenate
from ...models.arrays import Floats
from ...models.program import Row
from .formulation import Formulation

_SMALLEST = 1e-12  # of a row's largest term; smaller ones are not worth writing


class Matrices:
    """Maximise `worth` · v + `constant`, with `matrix` · v at most `limits`, or equal to them.

    A `natural` model, for export, keeps the objective in the user's units, and the variables too
    where that is safe.
    """

    def __init__(self, formulation: Formulation, natural: bool = False) -> None:
        program, goal = formulation.program, formulation.objective
        self.unit = 1.0 if natural else float(program.magnitude(Row("", "", goal))[0])
        sizes = [program.magnitude(row) for row in program.rows]
        self.rows, scales = list(program.rows), dict(program.scales)
        for at, (row, size) in enumerate(zip(program.rows, sizes, strict=True)):
            for sign, block in _breaches(row, size):
                breach, scales[block] = Affine.of(block), size
                self.rows[at] = replace(row, excess=self.rows[at].excess - sign * breach)
                goal = goal - (row.penalty or 0.0) * breach.sum()

        self.units = {
            block: np.ones(block.size) if natural and _is_moderate(scale) else scale
            for block, scale in scales.items()
        }
        self.columns = dict(zip(scales, _slices(block.size for block in scales), strict=True))
        names = (row.name for row in self.rows)
        self.entries = dict(zip(names, _slices(map(len, sizes)), strict=True))
        self.sizes = np.concatenate(sizes)
        excess = concatenate(replace(row.excess, labels=None) for row in self.rows)
        self.matrix, self.limits = self._scaled(excess, self.sizes), -excess.constant / self.sizes
        self.worth = self._scaled(goal, np.array([self.unit]))
        self.constant = float(goal.constant[0]) / self.unit

    def bounds(self, block: Block) -> Floats:
        """The lower and the upper limits of a block's columns."""
        return np.outer([block.lower, block.upper], 1 / self.units[block])

    def values(self, solution: Floats) -> dict[Block, Floats]:
        """Each block's value, from that of each column."""
        return {
            block: np.clip(solution[columns] * self.units[block], block.lower, block.upper)
            for block, columns in self.columns.items()
        }

    def prices(self, duals: Floats, rows: Iterable[Row]) -> Mapping[str, Floats]:
        """These rows' prices, from the objective's slope in each of `limits`."""
        prices = duals * self.unit / self.sizes
        return {r.name: prices[self.entries[r.name]] for r in rows if r.name in self.entries}

    def _scaled(self, expression: Affine, divisor: Floats) -> sparse.csr_array:
        parts = [
            expression.terms.get(b, sparse.csr_array((len(divisor), b.size))) for b in self.units
        ]
        matrix = sparse.csr_array(sparse.hstack(parts, format="csr"))
        matrix.data *= np.concatenate(list(self.units.values()))[matrix.indices]
        matrix.data /= divisor.repeat(np.diff(matrix.indptr))
        matrix.data[np.abs(matrix.data) <= _SMALLEST] = 0
        matrix.eliminate_zeros()
        return matrix


def _breaches(row: Row, size: Floats) -> list[tuple[int, Block]]:
    """Variables for each way in which a soft row can be broken."""
    ways = [] if row.penalty is None else [(1, "over"), (-1, "under")][: 1 + row.equality]
    labels = row.excess.labels
    return [(sign, Block(f"{row.name} {way}", len(size), 0, labels=labels)) for sign, way in ways]


def _is_moderate(scale: Floats) -> bool:
    """Beyond this range, HiGHS at its defaults returns wrong optima."""
    return bool(((scale > 1e-3) & (scale < 1e4)).all())


def _slices(lengths: Iterable[int]) -> list[slice]:
    ends = np.cumsum(list(lengths)).tolist()
    return list(map(slice, [0, *ends], ends))
