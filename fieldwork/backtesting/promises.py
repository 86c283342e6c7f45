"""The failures that a model expects each policy to reach, in the problem's own units."""

import numpy as np

from ...base.arrays import Floats
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ...solvers import Settings
from ...solvers.parts import solve_with
from ..replanning.replanner import Planner
from ..replanning.snapshot import Snapshot

RIVAL_TIMINGS = {"act_at_once": "at-once", "top_each_step": "evenly"}
_SECONDS_TO_PROMISE = 20  # a promise under constraints needs a solve, but not a proof


def promises(problem: OverTimeAllocation, budget_only: bool) -> dict[str, float | None]:
    """By policy, what the model expects. Unless only the budget binds, just a plan can say."""
    by_timing: dict[str, float | None] = {}
    if problem.timing == "replan" and not problem.scenarios:
        by_timing["replan"] = expected_reach(problem, plan_for(problem).policy)
    if not budget_only:
        return {"default": by_timing.get(problem.timing)}
    for timing in RIVAL_TIMINGS.values():
        by_timing[timing] = expected_reach(problem, _followed(problem.with_changes(timing=timing)))
    lattice = problem.lattice
    share_treated = min(problem.budget / (lattice.arrivals @ lattice.costs.min(axis=0)), 1)
    return {
        "default": by_timing[problem.timing],
        **{name: by_timing[timing] for name, timing in RIVAL_TIMINGS.items()},
        "random": float(share_treated * lattice.mass @ lattice.failure),
    }


def plan_for(problem: OverTimeAllocation) -> Plan:
    """The best plan that can be found in a short while."""
    plan: Plan = solve_with(problem, "auto", Settings(time_limit=_SECONDS_TO_PROMISE))
    return plan


def expected_reach(problem: OverTimeAllocation, policy: Floats | None) -> float | None:
    """The failures to come among those treated, if a policy treats this fraction of each state."""
    if policy is None:
        return None
    lattice = problem.lattice
    treated = lattice.present(policy) * np.atleast_2d(policy).sum(axis=0)
    return float(treated @ lattice.expected_total(lattice.failure))


def _followed(problem: OverTimeAllocation) -> Floats:
    """The fraction of each state that the problem's timing treats in a large cohort."""
    planner, lattice, spent = Planner(problem, whole=False), problem.lattice, np.zeros(1)

    def fractions(states: slice, present: Floats) -> Floats:
        (treated,) = planner.replan(Snapshot(int(lattice.step[states.start]), present[None], spent))
        spent[0] += (treated * lattice.costs[:, states]).sum()
        return np.asarray(treated / np.maximum(present, 1e-300))

    return lattice.roll_out(fractions)
