"""Theorem 5.1's form: whether an optimum has it, and what insisting on it costs."""

from dataclasses import replace

import numpy as np

from ...base.errors import require
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.utilities import Prevention
from ...solvers import Settings
from ...solvers.parts import best_threshold_policy, require_theorem, solve_with

TIE = 1e-9  # a relative difference in utility that rounding can explain


def free_optimum(problem: OverTimeAllocation) -> Plan:
    """The best of all policies, in any order of treatment."""
    return solve_with(replace(problem, ranked=False), "dp", Settings())


def has_threshold_form(plan: Plan) -> bool:
    """Whether the plan is as Theorem 5.1 describes, on the states that anyone reaches.

    That is so if, once someone is left untreated, nobody with that count or a lower one is treated
    then or later, save for the rest of one split state.
    """
    assert plan.policy is not None and plan.present is not None
    lattice, reached = plan.problem.lattice, plan.present > 0
    treats, leaves = reached & (plan.policy > 0), reached & (plan.policy < 1)
    highest_left = np.full(lattice.horizon, -1)
    np.maximum.at(highest_left, lattice.step[leaves] - 1, lattice.count[leaves])
    # The least q(t) that spares everyone who was left, up to and including step t.
    threshold = 1 + np.maximum.accumulate(highest_left)
    below = np.flatnonzero(treats & (lattice.count < threshold[lattice.step - 1]))
    if len(below) != 1:
        return not len(below)
    (split,) = below
    step, count = lattice.step[split], lattice.count[split]
    earlier = threshold[: step - 1].max(initial=0)
    return bool(leaves[split] and earlier <= count == highest_left[step - 1])


def threshold_shortfall(problem: OverTimeAllocation) -> float:
    """The share of the optimum that Algorithm 1 loses, for a utility of any shape.

    Args:
        problem: The paper's problem, for one group under a budget, with a horizon of up to 24. Its
            utility need not rise with p or fall with t, as Theorem 5.1 assumes.

    Returns:
        A share from 0 to 1. It is 0, to rounding, wherever the theorem applies.

    Raises:
        Refusal: If the problem is outside Theorem 5.1 in any way but its utility.

    Example:
        >>> from forestall.models import BetaPrior
        >>> problem = OverTimeAllocation(prior=BetaPrior(1, 1), horizon=5, budget=0.1)
        >>> round(threshold_shortfall(problem), 9)
        0.0
    """
    require(problem, OverTimeAllocation, "Algorithm 1")
    groups = [replace(group, utility=None) for group in problem.groups]
    require_theorem(replace(problem, utility=Prevention(), groups=groups))  # all but the utility
    lattice, policy = problem.lattice, best_threshold_policy(problem)
    treated = lattice.present(policy) * policy
    return relative_gap(float(treated @ lattice.gain), free_optimum(problem).objective or 0.0)


def relative_gap(one: float, other: float) -> float:
    """The difference, as a share of the larger."""
    return abs(one - other) / (max(abs(one), abs(other)) or 1.0)
