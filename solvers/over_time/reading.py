"""From a solver's shares to a policy, without the solver's noise."""

from collections.abc import Mapping

import numpy as np

from ...models.affine import Block
from ...models.arrays import Floats
from ...models.over_time.problem import OverTimeAllocation
from .formulation import Formulation
from .scope import budget_left


def read_policy(
    problem: OverTimeAllocation,
    formulation: Formulation,
    values: Mapping[Block, Floats],
    integer: bool = False,
) -> tuple[Floats, frozenset[int]]:
    """The policy, by rank if the problem is ranked, and the cells where the solution was not."""
    lattice, cell = problem.lattice, problem.grid.cell
    share, left = shares = np.zeros((2, problem.grid.size))
    for row, block in zip(shares, (formulation.share, formulation.left), strict=True):
        value = values[block]
        row[formulation.states] = np.where(value > 1e-12 * np.asarray(block.scale), value, 0)
    if integer:  # where a whole number or a closed round means nobody, leave no sliver
        slivers = lattice.by_cell(lattice.mass * share) < 2e-9 * problem.program.view.typical
        share[slivers.ravel()[cell]] = 0
    # A solver may overspend by its tolerance, which is all there is when the budget is 0.
    spend, budget = (lattice.mass * share) @ lattice.cost, budget_left(problem)
    share *= budget / spend if spend > budget else 1

    treated = lattice.mass * share
    if not problem.ranked:
        return np.divide(
            share, share + left, out=np.zeros_like(share), where=share > 0
        ), frozenset()
    passing = lattice.out_of_order(treated, lattice.mass * left)
    disordered = frozenset(cell[passing > 1e-10 * treated.sum()].tolist())
    return lattice.by_rank(lattice.by_cell(treated)), disordered
