"""The typical size of each variable, by which solvers scale it. No bound or verdict rests on it."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...base.arrays import Floats
from .affine import Affine, Block

Scales = Mapping[Block, Floats]

# An integer is measured in ones up to this size. Past it a solver would lose its coefficient, so it
# gets a scale like any other variable, is solved for as a fraction, and is rounded.
LARGEST_INTEGER = 1e7


def typical_sizes(
    blocks: Sequence[Block], rows: Sequence[Affine], gain: Affine | None
) -> dict[Block, Floats]:
    """A size for every variable of these blocks.

    A block that does not state one gets the size that would balance the other terms in its `rows`.
    Failing that it goes by their constants, and then by the objective, the `gain` to raise.
    """
    scales = {b: np.broadcast_to(b.scale, b.size) for b in blocks if b.scale is not None}
    integers = [block for block in blocks if block.integer and block not in scales]
    in_ones = {block: np.ones(block.size) for block in integers}
    while missing := [block for block in blocks if block not in scales and not block.integer]:
        # An integer's coefficient may be a big-M, so it is the last term to go by.
        found = _balancing(missing, rows, scales) or _balancing(missing, rows, scales | in_ones)
        scales |= found or {missing[0]: _on_its_own(missing[0], rows, gain, scales)}
    scales |= {block: _of_an_integer(block, rows, scales) for block in integers}
    return {block: scales[block] for block in blocks}


def largest_term(expression: Affine, scales: Scales) -> Floats:
    """The size of each entry's largest term, among the blocks that have a scale."""
    largest = np.zeros(len(expression))
    for block, matrix in expression.terms.items():
        if block in scales and matrix.nnz:
            sizes = np.abs(matrix.data) * scales[block][matrix.indices]
            filled = np.flatnonzero(np.diff(matrix.indptr))
            in_block = np.maximum.reduceat(sizes, matrix.indptr[filled])
            largest[filled] = np.maximum(largest[filled], in_block)
    return largest


def _balancing(blocks: list[Block], rows: Sequence[Affine], known: Scales) -> dict[Block, Floats]:
    """For each block that shares a row with a known one, the size that would balance it."""
    found = {}
    for block in blocks:
        ratios: list[float] = []
        for row, own in _holding(block, rows):
            others = largest_term(row, known)
            if not others.any() and known.keys() & row.terms.keys():
                others = np.abs(row.constant)  # such as amounts that are now in the past
            both = (own > 0) & (others > 0)
            ratios += list(others[both] / own[both])
        if ratios:
            found[block] = _within_its_limits(block, float(np.median(ratios)))
    return found


def _on_its_own(block: Block, rows: Sequence[Affine], gain: Affine | None, known: Scales) -> Floats:
    """The size of a block that shares no row with a known one."""
    sizes = [
        size
        for row, own in _holding(block, rows)
        for size in np.abs(row.constant[own > 0]) / own[own > 0]
        if size
    ]
    if gain is not None and block in gain.terms and (pull := gain.terms[block].data).any():
        limits = np.abs(np.where(pull > 0, block.upper, block.lower))
        sizes += limits[(limits > 0) & np.isfinite(limits)].tolist()
        if not sizes and (others := float(largest_term(gain, known)[0])):
            sizes = [others / np.abs(pull).max()]
    return _within_its_limits(block, min(sizes, default=1.0))


def _of_an_integer(block: Block, rows: Sequence[Affine], continuous: Scales) -> Floats:
    """1 for each entry, unless it would take more than `LARGEST_INTEGER` to balance a row."""
    needed, most = np.ones(block.size), max(-block.lower, block.upper)
    for row, _ in _holding(block, rows if most > LARGEST_INTEGER else ()):
        matrix = row.terms[block].tocoo()
        held = matrix.data != 0
        ratios = largest_term(row, continuous)[matrix.row[held]] / np.abs(matrix.data[held])
        np.maximum.at(needed, matrix.col[held], ratios)
    return np.where(needed > LARGEST_INTEGER, np.minimum(needed, most), 1.0)


def _holding(block: Block, rows: Sequence[Affine]) -> Iterator[tuple[Affine, Floats]]:
    """The rows that hold a block, each with the block's largest coefficient in each entry."""
    for row in rows:
        if block in row.terms:
            yield row, largest_term(row, {block: np.ones(block.size)})


def _within_its_limits(block: Block, size: float) -> Floats:
    least, most = max(block.lower, -block.upper, 0), max(-block.lower, block.upper)
    return np.full(block.size, np.clip(size, least, most or size))
