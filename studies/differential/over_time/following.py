"""Following a plan's shared rule in every scenario, by the second model's own arithmetic."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from ....base.arrays import Floats
from .flows import Flows
from .history import PersonHistory


def follow(
    flows: Flows, schedule: Floats, sequence: Sequence[int], priorities: Floats
) -> Callable[[list[PersonHistory], Floats], Floats]:
    """The policy that gives out each step's and group's money, highest priority first.

    `priorities` has a row for each treatment and an entry for each history. Only the first
    scenario's entry for each state is used, so the policy cannot know which one holds.
    """
    seen: dict[object, Floats] = {}
    for history in flows.histories:
        seen.setdefault(_what_is_seen(history), priorities[:, history.number])

    def policy(histories: list[PersonHistory], present: Floats) -> Floats:
        first, unserved = histories[0], np.ones(len(histories))
        fractions = np.zeros((len(histories), len(sequence)))
        for treatment in sequence:
            money = schedule[first.step - 1, first.group, treatment]
            places = money / flows.per_treatment("spend", first, treatment)
            sliver = 1e-10 * places
            by_priority = defaultdict(list)
            for at, history in enumerate(histories):
                by_priority[seen[_what_is_seen(history)][treatment]].append(at)
            for _, alike in sorted(by_priority.items(), reverse=True):
                waiting = present[alike] @ unserved[alike]
                if waiting and places > sliver:
                    share = 1.0 if places >= waiting - sliver else places / waiting
                    fractions[alike, treatment] = share * unserved[alike]
                    unserved[alike] *= 1 - share
                    places -= waiting
        return fractions

    return policy


def _what_is_seen(history: PersonHistory) -> object:
    return history.step, history.group, tuple(history.labels.items())
