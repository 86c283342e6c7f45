"""The one rule that a plan for scenarios follows, without knowing which of them holds."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...base.arrays import Floats, Ints, frozen
from .lattice import Lattice
from .queues import Queues

_DIGITS = 7  # fractions that agree to this many digits differ only by a solver's rounding


@dataclass(frozen=True, eq=False)
class SharedRule:
    """Spend the schedule in one order of the states, as far as there are people to treat.

    Attributes:
        lattice: The states of every scenario.
        schedule: The money to spend, as a table of steps by groups by treatments.
        sequence: The treatments' numbers, in the order in which their places are given out.
        priority: By treatment and state, who goes first within a step and group: the highest.
            A state has the same priority in every scenario.
    """

    lattice: Lattice
    schedule: Floats
    sequence: Ints
    priority: Ints

    @classmethod
    def like(cls, lattice: Lattice, schedule: Floats, policy: Floats, ranked: bool) -> Self:
        """The rule that comes closest to what each scenario would choose for itself.

        States go by the fraction treated there, and then by gain, each as a mean over scenarios.

        Args:
            lattice: The states of every scenario.
            schedule: The money to spend.
            policy: What the scenarios would choose.
            ranked: Whether the order must also respect the ranks.
        """
        (kind,) = _kinds_of_state(lattice)
        example = np.unique(kind, return_index=True)[1]
        cell = (lattice.step[example] - 1) * lattice.groups + lattice.group[example]
        entry = lattice.labels["entry"][example] if "entry" in lattice.labels else 0
        cohort = np.unique(cell * (lattice.horizon + 2) + entry + 1, return_inverse=True)[1]
        queues = Queues(cohort, lattice.rank[example] * ranked)

        def mean(values: Floats, counted: Floats) -> Floats:
            return np.bincount(kind, values * counted) / np.maximum(np.bincount(kind, counted), 1)

        fractions, sequence = np.atleast_2d(policy), lattice.strongest_first
        is_reached, unserved = lattice.present(policy) > 0, np.ones(lattice.size)
        priority = np.empty(lattice.gains.shape, np.intp)
        for treatment in sequence:
            is_offered = is_reached & (unserved > 10.0**-_DIGITS)
            served = fractions[treatment] / np.where(is_offered, unserved, 1)
            usual_share = mean(served, is_offered.astype(float)).round(_DIGITS)
            usual_gain = mean(lattice.gains[treatment], np.ones(lattice.size))
            worth = np.lexsort((usual_gain, usual_share)).argsort()
            priority[treatment] = queues.merged(cell, worth.astype(float)).rank[kind]
            unserved = unserved - fractions[treatment]
        return cls(lattice, frozen(np.array(schedule)), sequence, frozen(priority))

    def policy_on(self, lattice: Lattice, costs: Floats) -> Floats:
        """What following the rule does in a lattice, where treatments have these `costs`.

        If that has states which the rule does not know, the schedule goes by its own ranks.
        """
        people = np.tile(self.schedule / costs, (1, lattice.scenarios, 1))
        known, met = _kinds_of_state(self.lattice, lattice)
        example = np.full(max(known.max(), met.max()) + 1, -1)
        example[known] = np.arange(len(known))
        if example[met].min() < 0:
            return lattice.by_rank(people)
        queues = {
            int(a): Queues(lattice.cell, self.priority[a, example[met]]) for a in self.sequence
        }
        return lattice.serve(people, queues)

    def in_words(self) -> list[str]:
        """For each entry of the schedule that has any money, the named states in order."""
        lattice, orders = self.lattice, np.full(self.schedule.shape, "", object)
        for step, group, treatment in zip(*np.nonzero(self.schedule), strict=True):
            layer = lattice.layer(step + 1)
            own = layer.start + np.flatnonzero(lattice.group[layer] == group)
            names = lattice.labels["state"][own[np.argsort(-self.priority[treatment, own])]]
            orders[step, group, treatment] = ", ".join(dict.fromkeys(filter(None, names)))
        return list(orders.ravel())


def _kinds_of_state(*lattices: Lattice) -> list[Ints]:
    """Numbers for each lattice's states, equal where the step, group and labels are the same."""
    kind = np.concatenate([(own.step - 1) * own.groups + own.group for own in lattices])
    for name in dict.fromkeys(name for own in lattices for name in own.labels):
        absent = "" if name == "state" else "-1"
        numbers, columns = {absent: 0}, []
        for own in lattices:
            codes, values = own.label_codes.get(name, (np.zeros(own.size, np.intp), (absent,)))
            columns.append(np.array([numbers.setdefault(v, len(numbers)) for v in values])[codes])
        kind = np.unique(kind * len(numbers) + np.concatenate(columns), return_inverse=True)[1]
    return np.split(kind, np.cumsum([own.size for own in lattices])[:-1])
