"""From a solver's shares to a policy, without the solver's noise."""

import numpy as np

from ...base.arrays import Floats, Ints
from ...models.over_time.problem import OverTimeAllocation
from .order import in_order
from .pricing.scope import budget_left

_NOISE = 1e-12  # of a variable's typical size
_SLIVER = 2e-9  # of the most people for a cell: what a search's tolerance lets through
_PASSING = 1e-10  # of everyone treated: fewer than this out of order are rounding


def read_policy(
    problem: OverTimeAllocation, states: Ints, shares: Floats, left: Floats, integer: bool = False
) -> tuple[Floats, frozenset[int]]:
    """Turn a solution of the MILP into a policy.

    Args:
        problem: The problem.
        states: The states that had variables.
        shares: For each treatment in turn, the share of each of those states that is given it.
        left: The share of each that is left untreated.
        integer: Whether the MILP has integers.

    Returns:
        The policy, which is put in rank order if the problem is ranked, and the queues in which
        the solution itself broke that order.
    """
    lattice, decision = problem.lattice, problem.decision
    share, untreated = np.zeros(lattice.gains.shape), np.zeros(lattice.size)
    share[:, states] = shares.reshape(lattice.treatments, len(states))
    share[share <= _NOISE * np.reshape(np.asarray(decision.share.scale), share.shape)] = 0
    untreated[states] = np.where(left > _NOISE, left, 0)
    if integer:  # where a whole number or a closed round means nobody, leave no sliver
        people = decision.tally(lattice.mass * share, decision.treated)
        share[(people < _SLIVER * decision.scale.ravel())[decision.tally_index]] = 0
    # A solver may overspend by its tolerance, which is all there is when the budget is 0.
    by_part = lattice.by_cell(lattice.mass * share * lattice.costs).sum(axis=0)
    spend, budget = by_part.reshape(lattice.scenarios, -1).sum(axis=1).max(), budget_left(problem)
    share *= budget / spend if spend > budget else 1

    present = share.sum(axis=0) + untreated
    policy = lattice.as_policy(np.divide(share, present, np.zeros(share.shape), where=share > 0))
    if not problem.imposes_order:
        return policy, frozenset()
    if not (integer or lattice.disorder(policy, lattice.present(policy))):
        return policy, frozenset()
    treated = lattice.mass * share
    passing = lattice.queues.out_of_order(treated.sum(axis=0), lattice.mass * untreated)
    disordered = lattice.queues.queue[passing > _PASSING * treated.sum()]
    return in_order(lattice, treated), frozenset(disordered.tolist())
