"""Putting a plan into rank order, where that costs nothing."""

import numpy as np

from ...models.arrays import Floats
from ...models.over_time.lattice import Lattice


def in_order(lattice: Lattice, policy: Floats) -> Floats | None:
    """The policy, or else its numbers at each step given by rank, unless that loses utility."""
    if _is_threshold(lattice, policy):
        return policy
    present = lattice.present(policy)
    if not lattice.disorder(policy, present):
        return policy
    ordered = lattice.by_rank(lattice.by_cell(present * policy))
    before = (present * policy * lattice.gain).sum()
    after = (lattice.present(ordered) * ordered * lattice.gain).sum()
    return ordered if after >= before - 1e-11 * abs(before) else None


def _is_threshold(lattice: Lattice, policy: Floats) -> bool:
    """A quick sufficient test, which needs no pass over the lattice."""
    grid = lattice.grid
    lower, higher = slice(None, -grid.groups), slice(grid.groups, None)
    jumps = np.flatnonzero((policy[lower] > 0) & (policy[higher] < 1))
    return not grid.memory and bool((grid.step[jumps] != grid.step[jumps + grid.groups]).all())
