"""A program as scaled numbers, and the way back from a solution to the problem's own units.

Solvers' tolerances are absolute. So each variable is measured in its typical size, and each row and
the objective is divided by its largest term.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ...base.arrays import Floats
from ...models.language.affine import Affine, Block, concatenate
from ...models.language.program import Program, Row

_SMALLEST = 1e-12  # of a row's largest term; smaller ones are not worth writing


class Matrices:
    """Maximise `objective @ v + constant`, with `matrix @ v` at most `limits`, or equal to them.

    Args:
        program: The rows and the objective. A soft row gains columns for its violation, which
            the objective pays for.
        natural: Whether to keep the objective in the user's units, for export, and the variables
            too where that is safe.

    Attributes:
        rows: The program's rows, in the order of the matrix.
        entries: Each row's part of the matrix, by name.
        columns: Each block's columns.
        units: For each block, the amount that 1 in each of its columns stands for.
        sizes: What each row of the matrix was divided by.
        unit: What the objective was divided by.
    """

    def __init__(self, program: Program[Any], natural: bool = False) -> None:
        assert program.objective is not None
        goal, self.unit = program.objective, 1.0 if natural else program.unit
        sizes = [program.magnitude(row) for row in program.rows]
        self.rows, scales = list(program.rows), dict(program.scales)
        for at, (row, size) in enumerate(zip(program.rows, sizes, strict=True)):
            for sign, block in _violation_blocks(row, size):
                violation, scales[block] = Affine.of(block), size
                self.rows[at] = replace(row, excess=self.rows[at].excess - sign * violation)
                goal = goal - (row.penalty or 0.0) * violation.sum()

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
        self.objective = self._scaled(goal, np.array([self.unit]))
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

    def of(self, expression: Affine) -> sparse.csr_array:
        """An expression's coefficients on the columns, in the expression's own units."""
        parts = [
            expression.terms.get(b, sparse.csr_array((len(expression), b.size))) for b in self.units
        ]
        matrix = sparse.csr_array(sparse.hstack(parts, format="csr"))
        matrix.data *= np.concatenate(list(self.units.values()))[matrix.indices]
        return matrix

    def _scaled(self, expression: Affine, divisor: Floats) -> sparse.csr_array:
        matrix = self.of(expression)
        matrix.data /= divisor.repeat(np.diff(matrix.indptr))
        matrix.data[np.abs(matrix.data) <= _SMALLEST] = 0
        matrix.eliminate_zeros()
        return matrix


def _violation_blocks(row: Row, size: Floats) -> list[tuple[int, Block]]:
    """A sign and variables for each direction in which a soft row can be broken."""
    if row.penalty is None:
        return []
    ways = [(1, "over"), (-1, "under")] if row.equality else [(1, "over")]
    labels = row.excess.labels
    return [(sign, Block(f"{row.name} {way}", len(size), 0, labels=labels)) for sign, way in ways]


def _is_moderate(scale: Floats) -> bool:
    """Beyond this range, HiGHS at its defaults returns wrong optima."""
    return bool(((scale > 1e-3) & (scale < 1e4)).all())


def _slices(lengths: Iterable[int]) -> list[slice]:
    ends = np.cumsum(list(lengths)).tolist()
    return list(map(slice, [0, *ends], ends))
