"""Values for the auxiliary variables, when only the decision itself is known."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from ..models.affine import Affine, Block, concatenate
from ..models.arrays import Floats
from ..models.program import Program


def best_auxiliaries(program: Program[Any], values: Mapping[Block, Floats]) -> dict[Block, Floats]:
    """Choose those not in `values`: meet the definitions, then the hard rows, then the soft."""
    from scipy.optimize import Bounds, LinearConstraint, milp

    blocks = [block for block in program.variables if block not in values]
    rows = [row for row in program.rows if any(block in row.excess.terms for block in blocks)]
    zeros = {block: np.zeros(block.size) for block in blocks}
    if not rows:
        return {block: np.clip(zero, block.lower, block.upper) for block, zero in zeros.items()}

    dearest = max((row.penalty or 0) * program.magnitude(row).max() for row in rows) or 1.0
    sides: list[Affine] = []
    weights: list[Floats] = []
    for row in rows:
        magnitude = program.magnitude(row)
        hard = np.full(len(magnitude), 1e9 if row.defining else 1e4)
        for sign in (1, -1) if row.equality else (1,):
            sides.append(row.excess * (sign / magnitude))
            weights.append(hard if row.penalty is None else row.penalty * magnitude / dearest)
    excess = concatenate(sides)
    count = len(excess)

    def column(field: str, for_violations: float) -> Floats:
        parts = (np.full(block.size, getattr(block, field), dtype=float) for block in blocks)
        return np.concatenate([*parts, np.full(count, for_violations)])

    scale = np.concatenate([*(program.scales[block] for block in blocks), np.ones(count)])
    parts = [excess.terms.get(block, sparse.csr_array((count, block.size))) for block in blocks]
    matrix = sparse.hstack([*parts, -sparse.eye_array(count)]) @ sparse.diags_array(scale)
    # HiGHS's tolerance is looser than the audit's, so the rows are stretched to make up for it.
    found = milp(
        np.concatenate([*zeros.values(), *weights]),
        constraints=LinearConstraint(1e3 * matrix, ub=-1e3 * excess.value({**values, **zeros})),
        integrality=column("integer", 0).astype(int),
        bounds=Bounds(column("lower", 0) / scale, column("upper", np.inf) / scale),
        options={"mip_rel_gap": 0},
    )
    chosen = np.zeros(len(scale)) if found.x is None else found.x * scale
    split = np.split(chosen, np.cumsum([block.size for block in blocks]))
    return {b: np.round(v) if b.integer else v for b, v in zip(blocks, split, strict=False)}
