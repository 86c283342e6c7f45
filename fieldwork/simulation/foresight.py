"""What a planner who knew everyone's risk p would gain, under the budget alone.

Signals then tell nothing, and each person offers one step or another at which to be treated: a
knapsack. With one cost and Eq. (2)'s utility, it treats the highest risks at step 1.
"""

import numpy as np

from ...models.arrays import Floats, Ints
from ...models.over_time.posterior import log_joint
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.quadrature import Nodes
from ...models.over_time.queues import fill
from ...models.over_time.signal import Signal
from ...models.over_time.utilities import Utility

_CLASSES = 600  # of risk, over all groups; finer ones change the result by less than its noise


def full_knowledge(
    truth: OverTimeAllocation, arrivals: Ints, budget: float, random: np.random.Generator
) -> Floats:
    """Each cohort's utility, where `arrivals[cohort, signal, group]` counts its people."""
    people, costs, gains = [], [], []
    for group in range(truth.grid.groups):
        chances, cost, gain = _classes(truth, group)
        counts = random.multinomial(arrivals[:, :2, group], chances).sum(axis=1)
        for which, extra_cost, extra_gain in _upgrades(cost, gain):
            people.append(counts[:, which])
            costs.append(extra_cost)
            gains.append(extra_gain)
    if not people:
        return np.zeros(len(arrivals))
    cost, gain = np.concatenate(costs), np.concatenate(gains)
    order = np.argsort(-gain / cost, kind="stable")
    queue = np.hstack(people).T[order]
    return np.asarray(gain[order] @ (queue * fill(queue * cost[order, None], np.array(budget))))


def _classes(truth: OverTimeAllocation, number: int) -> tuple[Floats, Floats, Floats]:
    """Each class's chance given the first signal, and its expected cost and gain by step."""
    group, utility, horizon = truth.all_groups[number], truth.utility, truth.horizon
    assert group.prior is not None and isinstance(utility, Utility)
    signal = group.signal or Signal()
    nodes = group.prior.nodes(2.0**-7, signal.breakpoints)
    joint = np.exp(log_joint(nodes, signal, 1, truth.prior_step))
    kept = np.flatnonzero(joint.sum(axis=0) > 1e-14 * joint.sum())
    kept = kept[np.argsort(nodes.log_p[kept] - nodes.log_q[kept])]
    nodes = Nodes(nodes.log_p[kept], nodes.log_q[kept], nodes.log_weight[kept])
    joint, count = joint[:, kept], min(max(_CLASSES // truth.grid.groups, 60), len(kept))
    starts = np.arange(count) * len(kept) // count
    chances = np.add.reduceat(joint, starts, axis=1)

    def by_class(values: Floats) -> Floats:
        return np.asarray(np.add.reduceat(values * joint.sum(axis=0), starts) / chances.sum(axis=0))

    cost, gain = np.empty((2, count, horizon))
    for at in range(horizon):
        there = np.exp(at * nodes.log_q)
        worth = truth.efficacy * truth.discount**at
        cost[:, at] = by_class(there) * truth.costs[at, number]
        gain[:, at] = by_class(there * utility.value(at + 1, nodes.p, horizon)) * worth
    totals = chances.sum(axis=1, keepdims=True)
    return chances / np.where(totals > 0, totals * (1 + 1e-14), 1), cost, gain


def _upgrades(cost: Floats, gain: Floats) -> list[tuple[Ints, Floats, Floats]]:
    """Each class's concave hull from (0, 0), edge by edge: the class, and what the edge adds."""
    which = np.arange(len(cost))
    edges: list[tuple[Ints, Floats, Floats]] = []
    while True:
        better = (cost > 1e-200) & (gain > 0)
        if not (going := better.any(axis=1)).any():
            return edges
        slope = np.divide(gain, cost, out=np.zeros_like(gain), where=better)
        which, cost, gain = which[going], cost[going], gain[going]
        best = np.arange(len(which)), slope[going].argmax(axis=1)
        edges.append((which, cost[best], gain[best]))
        cost, gain = cost - cost[best][:, None], gain - gain[best][:, None]
