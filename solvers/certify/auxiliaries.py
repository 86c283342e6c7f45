"""Values for the auxiliary variables, when only the decision itself is known."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from ...base.arrays import Floats
from ...base.deadline import check_time
from ...models.language.affine import Affine, Block, concatenate
from ...models.language.program import Program, Row

# The cost of breaking a row by its own magnitude. A soft row costs at most 1.
_BREAKING_A_DEFINITION = 1e9
_BREAKING_A_HARD_ROW = 1e4
# With weights so far apart, HiGHS needs its usual tolerances. They are looser than the recheck's,
# so the rows are stretched to make up for it.
_STRETCH = 1e3
_OPTIONS = {
    "mip_rel_gap": 0.0,
    "mip_feasibility_tolerance": 1e-6,
    "primal_feasibility_tolerance": 1e-7,
    "dual_feasibility_tolerance": 1e-7,
}


def best_auxiliaries(program: Program[Any], values: Mapping[Block, Floats]) -> dict[Block, Floats]:
    """Choose the auxiliary variables that best keep the rows, with the decision held fixed.

    Definitions come first, then hard rows, then the objective with its penalties.

    Args:
        program: The problem's rows and variables.
        values: The blocks that are known. All other variables are chosen.

    Returns:
        A value for each block that is not in `values`. It may break rows: the caller rechecks it.
    """
    blocks = [block for block in program.variables if block not in values]
    rows = [row for row in program.rows if any(block in row.excess.terms for block in blocks)]
    zeros = {block: np.zeros(block.size) for block in blocks}
    nearest_zero = {block: np.clip(zero, block.lower, block.upper) for block, zero in zeros.items()}
    cost = _objective_cost(program, blocks)
    if not rows and not cost.any():
        return nearest_zero
    from ..lp.highs import Highs

    # The columns are the blocks, each in units of its scale, and then one violation for each entry.
    scale = np.concatenate([program.scales[block] for block in blocks])
    penalties = [(row.penalty or 0) * program.magnitude(row).max() for row in rows]
    unit = max([*penalties, np.abs(cost * scale).max()]) or 1.0
    excess, weights = _weighted_excess(program, rows, unit)
    count, sizes = len(excess), [block.size for block in blocks]
    parts = [excess.terms.get(block, sparse.csr_array((count, block.size))) for block in blocks]
    search = Highs(
        cost=cost * scale / unit,
        lower=np.repeat([block.lower for block in blocks], sizes) / scale,
        upper=np.repeat([block.upper for block in blocks], sizes) / scale,
        matrix=_STRETCH * sparse.hstack(parts) @ sparse.diags_array(scale),
        row_upper=-_STRETCH * excess.value({**values, **zeros}),
        integer=np.repeat([block.integer for block in blocks], sizes) & (scale == 1),
        options=_OPTIONS,
    )
    search.add_columns(weights, matrix=-_STRETCH * sparse.eye_array(count))
    found = search.run()
    check_time()
    if found.values is None:
        return nearest_zero
    chosen = np.split(found.values[: len(scale)] * scale, np.cumsum(sizes)[:-1])
    return {
        block: np.round(value) if block.integer else value
        for block, value in zip(blocks, chosen, strict=True)
    }


def _objective_cost(program: Program[Any], blocks: list[Block]) -> Floats:
    """What a unit more of each variable of these blocks costs in objective."""
    terms = {} if program.objective is None else program.objective.terms
    parts = (terms[b].toarray()[0] if b in terms else np.zeros(b.size) for b in blocks)
    return np.concatenate([[], *parts]) * (-1 if program.view.maximises else 1)


def _weighted_excess(program: Program[Any], rows: list[Row], unit: float) -> tuple[Affine, Floats]:
    """The rows as one `excess <= 0`, free of units, and the cost of breaking each entry."""
    sides: list[Affine] = [Affine.of(0.0)]
    weights: list[Floats] = [np.zeros(1)]
    for row in rows:
        magnitude = program.magnitude(row)
        if row.penalty is None:
            cost = _BREAKING_A_DEFINITION if row.defining else _BREAKING_A_HARD_ROW
            weight = np.full(len(magnitude), cost)
        else:
            weight = row.penalty * magnitude / unit
        for sign in (1, -1) if row.equality else (1,):
            sides.append(row.excess * (sign / magnitude))
            weights.append(weight)
    return concatenate(sides), np.concatenate(weights)
