"""From a solver's shares to a policy, without the solver's noise."""

from collections.abc import Mapping

import numpy as np

from ....base.arrays import Floats
from ....models.language.affine import Block
from ....models.over_time.problem import OverTimeAllocation
from ..pricing.scope import budget_left
from .formulation import Formulation
from .order import in_order


def read_policy(
    problem: OverTimeAllocation,
    formulation: Formulation,
    values: Mapping[Block, Floats],
    integer: bool = False,
) -> tuple[Floats, frozenset[int]]:
    """Turn a solution of the MILP into a policy.

    Args:
        problem: The problem.
        formulation: The MILP that was solved.
        values: The solution, by block.
        integer: Whether the MILP has integers.

    Returns:
        The policy, which is put in rank order if the problem is ranked, and the queues in which
        the solution itself broke that order.
    """
    lattice, decision = problem.lattice, problem.decision
    share, left = np.zeros(lattice.gains.shape), np.zeros(lattice.size)
    for shares, block in (share, formulation.share), (left, formulation.left):
        value = np.where(values[block] > 1e-12 * np.asarray(block.scale), values[block], 0)
        shares[..., formulation.states] = value.reshape(*shares.shape[:-1], len(formulation.states))
    if integer:  # where a whole number or a closed round means nobody, leave no sliver
        people = decision.tally(lattice.mass * share, decision.treated)
        share[(people < 2e-9 * decision.scale.ravel())[decision.tally_index]] = 0
    # A solver may overspend by its tolerance, which is all there is when the budget is 0.
    by_part = lattice.by_cell(lattice.mass * share * lattice.costs).sum(axis=0)
    spend, budget = by_part.reshape(lattice.scenarios, -1).sum(axis=1).max(), budget_left(problem)
    share *= budget / spend if spend > budget else 1

    if not problem.ranked:
        present = share.sum(axis=0) + left
        policy = np.divide(share, present, np.zeros(share.shape), where=share > 0)
        return lattice.as_policy(policy), frozenset()
    treated = lattice.mass * share
    passing = lattice.queues.out_of_order(treated.sum(axis=0), lattice.mass * left)
    disordered = lattice.queues.queue[passing > 1e-10 * treated.sum()]
    return in_order(lattice, treated), frozenset(disordered.tolist())
