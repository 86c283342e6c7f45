"""What a planner who knew everyone's risk p would gain, under the budget alone.

Signals then tell nothing, and each person offers a choice of steps and treatments: a knapsack. With
one cost and Eq. (2)'s utility, it treats the highest risks as they enter.
"""

import numpy as np

from ...base.arrays import Floats, Ints
from ...models.over_time.group import Group
from ...models.over_time.posterior import log_joint
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.quadrature import Nodes
from ...models.over_time.queues import fill
from ...models.over_time.signal import Signal
from ...models.over_time.utilities import Utility
from ..playing.world import World

_CLASSES = 600  # of risk, over all who enter; finer ones change the result by less than its noise
LEAST_CLASSES = 60  # for those who enter one group at one step


def risk_decides_all(truth: OverTimeAllocation) -> bool:
    """Whether everyone has a hidden risk p, and it alone says what a treatment is worth."""
    return all(
        group.prior is not None
        and isinstance(group.efficacy, float)
        and all(isinstance(treatment.efficacy, float) for treatment in group.treatments)
        for group in truth.all_groups
    )


def full_knowledge(
    truth: OverTimeAllocation,
    world: World,
    entrants: Ints,
    budget: float,
    random: np.random.Generator,
) -> Floats:
    """Each cohort's utility, where `entrants` is what `world.draw_entrants` gave."""
    lattice, states = world.lattice, world.entry_states
    cells = np.unique(lattice.cell[states])
    people, costs, gains = [], [], []
    for cell in cells:
        entry, group = divmod(int(cell), lattice.groups)
        classes = _RiskClasses(truth, group, max(_CLASSES // len(cells), LEAST_CLASSES))
        own = lattice.cell[states] == cell
        first_signal = lattice.count[states[own]]
        counts = random.multinomial(entrants[:, own], classes.chances[first_signal]).sum(axis=1)
        for which, extra_cost, extra_gain in _upgrades(*classes.options(entry + 1)):
            people.append(counts[:, which])
            costs.append(extra_cost)
            gains.append(extra_gain)
    if not people:
        return np.zeros(len(entrants))
    cost, gain = np.concatenate(costs), np.concatenate(gains)
    order = np.argsort(-gain / cost, kind="stable")
    queue = np.hstack(people).T[order]
    return np.asarray(gain[order] @ (queue * fill(queue * cost[order, None], np.array(budget))))


class _RiskClasses:
    """One group's entrants, in narrow classes of risk.

    Attributes:
        chances: The chance of each class, without a warning at the first signal and with one.
    """

    def __init__(self, truth: OverTimeAllocation, number: int, most: int) -> None:
        self._truth, self._number = truth, number
        self._group: Group = truth.all_groups[number]
        assert self._group.prior is not None
        signal = self._group.signal or Signal()
        nodes = self._group.prior.nodes(2.0**-7, signal.breakpoints)
        joint = np.exp(log_joint(nodes, signal, 1, truth.prior_step))
        kept = np.flatnonzero(joint.sum(axis=0) > 1e-14 * joint.sum())
        kept = kept[np.argsort(nodes.log_p[kept] - nodes.log_q[kept])]
        self._nodes = Nodes(nodes.log_p[kept], nodes.log_q[kept], nodes.log_weight[kept])
        self._weights = joint[:, kept].sum(axis=0)

        count = min(most, len(kept))
        self._starts = np.arange(count) * len(kept) // count
        by_signal = np.add.reduceat(joint[:, kept], self._starts, axis=1)
        totals = by_signal.sum(axis=1, keepdims=True)
        self.chances = by_signal / np.where(totals > 0, totals * (1 + 1e-14), 1)

    def options(self, entry: int) -> tuple[Floats, Floats]:
        """Each class's expected cost and gain, for each step from `entry` and each treatment."""
        truth, group = self._truth, self._group
        assert isinstance(group.utility, Utility) and group.horizon is not None
        efficacies = np.array(group.efficacy) * np.array([own.efficacy for own in group.treatments])
        costs, gains = [], []
        for step in range(entry, group.horizon + 1):
            surviving = np.exp((step - entry) * self._nodes.log_q)
            utility = group.utility.value(step, self._nodes.p, group.horizon)
            prices = truth.treatment_costs[step - 1, self._number]
            discounted = efficacies * truth.discount ** (step - 1)
            costs.append(np.outer(self._mean(surviving), prices))
            gains.append(np.outer(self._mean(surviving * utility), discounted))
        return np.hstack(costs), np.hstack(gains)

    def _mean(self, by_node: Floats) -> Floats:
        totals = np.add.reduceat(by_node * self._weights, self._starts)
        return np.asarray(totals / np.add.reduceat(self._weights, self._starts))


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
