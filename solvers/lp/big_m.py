"""Shrinking a user's big-M to the least that has the same effect.

`spend <= 1e9 * on` lets a binary that is 0 within tolerance open the whole step. No total can
exceed its block's scale, so the coefficient can come down to that with no plan gained or lost.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from ...base.fields import LARGEST
from ...models.language.affine import Affine, Block
from ...models.language.program import Program, Row


def tightened_rows(program: Program[Any]) -> list[Row]:
    """A program's rows, with each big-M shrunk that was written by hand and not worked out."""
    worked_out = {switch.row for switch in program.switches}
    return [r if r.name in worked_out else _tightened(r, program.variables) for r in program.rows]


def _tightened(row: Row, auxiliaries: Collection[Block]) -> Row:
    """The row with a smaller coefficient in each entry that one binary switches off."""
    terms = row.excess.terms
    binaries = {b: m for b, m in terms.items() if b.is_binary}
    if row.equality or not binaries:
        return row
    most = row.excess.constant.copy()  # the excess can reach this without the binaries
    for block, matrix in terms.items():
        if block not in binaries:
            declared = min(max(-block.lower, block.upper), LARGEST)
            limit = declared if block in auxiliaries or block.scale is None else 2 * block.scale
            most += abs(matrix) @ np.broadcast_to(limit, block.size)
    alone = sum(abs(matrix).sign().sum(axis=1) for matrix in binaries.values()) == 1
    big = sum(matrix.sum(axis=1) for matrix in binaries.values())
    off_at_one = alone & (most > 0) & (most + big < 0)
    off_at_zero = alone & (most < 0) & (most + big > 0)
    smaller = np.select([off_at_one, off_at_zero], [-most, most + big], big)
    factor = np.divide(smaller, big, out=np.ones(len(most)), where=off_at_one | off_at_zero)
    switches = Affine(binaries, np.zeros(len(most))) * factor
    constant = row.excess.constant - most * off_at_zero
    return replace(row, excess=Affine({**terms, **switches.terms}, constant, row.excess.labels))
