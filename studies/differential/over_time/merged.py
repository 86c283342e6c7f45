"""Histories merged by what is seen last, for instances whose tree would be too large.

A chain is merged by its state, which is all that matters by definition. Only here can people stay
after a treatment, or earn a reward.
"""

from typing import Any

import numpy as np

from ....base.arrays import Floats
from .history import Aftermath, PersonHistory
from .priors import Description


def chain_histories(scenario: int, number: int, group: Description) -> list[PersonHistory]:
    """One for each state of a group's chain, at each step at which anyone can be in it."""
    chain, horizon = group["chain"], group["horizon"]
    names, size = chain["states"], len(chain["states"])
    staying = {
        at: {**chain, **treatment}
        for at, treatment in enumerate(group["treatments"])
        if treatment.keys() & {"transition", "failure"}
    }
    ways: dict[int | None, Description] = {None: chain}
    ways.update(staying.items())
    # The papers' discount goes by the step of the treatment, and this one by that of the outcome.
    discount = group.get("discount", 1) if staying or "reward" in chain else 1

    def risk(way: Description, step: int) -> Floats:
        return _at(way.get("failure", [0] * size), step, 1) if step < horizon else np.zeros(size)

    def moves(way: Description, step: int) -> Floats:
        if step == horizon:
            return np.zeros((size, size))
        return np.asarray((1 - risk(way, step))[:, None] * _at(way["transition"], step, 2))

    to_come = {horizon + 1: np.zeros(size)}  # rewards less failures, if nobody is treated

    def outlook(way: Description, step: int) -> Floats:
        return np.asarray(discount * moves(way, step) @ to_come[step + 1] - risk(way, step))

    for step in range(horizon, 0, -1):
        to_come[step] = _at(chain.get("reward", [0] * size), step, 1) + outlook(chain, step)

    found: dict[tuple[int, int], PersonHistory] = {}
    arrivals, people = [*group["arrivals"], *[0] * horizon], np.zeros(size)
    for step in range(1, horizon + 1):
        entering = arrivals[step - 1] * _at(chain["start"], step, 1)
        people = np.minimum(people + entering, sum(arrivals[:step]))
        untreated = outlook(chain, step)
        risks = {at: risk(way, step) for at, way in ways.items()}
        gains = {at: outlook(way, step) - untreated for at, way in staying.items()}
        for state in np.flatnonzero(people).tolist():
            found[step, state] = PersonHistory(
                scenario=scenario,
                group=number,
                step=step,
                labels={"state": names[state]},
                queue=(scenario, number, step, 0),
                rank=state if group.get("ranked", False) else 0,
                people=people[state],
                entering=entering[state],
                risk=risks[None][state],
                utility=-untreated[state],
                after={at: Aftermath(risks[at][state], gains[at][state]) for at in staying},
            )
        people = people @ np.max([moves(way, step) for way in ways.values()], axis=0)

    for step in range(1, horizon):
        for at, way in ways.items():
            chances = moves(way, step)
            for state, later in np.argwhere(chances).tolist():
                if (step, state) in found:
                    source = found[step, state], at, chances[state, later]
                    found[step + 1, later].sources.append(source)
    return list(found.values())


def count_histories(
    scenario: int, number: int, group: Description, cohort: Any
) -> list[PersonHistory]:
    """One for each count of warnings, where a `cohort` with a prior enters at step 1."""
    found: dict[tuple[int, int], PersonHistory] = {}
    for step in range(1, group["horizon"] + 1):
        for count in range(step + 1):
            path = (0,) * (step - count) + (1,) * count
            if not (chance := cohort.chance(path)):
                continue
            sources = [
                (earlier, None, chance / cohort.chance((0,) * (step - 1 - before) + (1,) * before))
                for before in (count - 1, count)
                if (earlier := found.get((step - 1, before)))
            ]
            entering = group["arrivals"][0] * chance * (step == 1)
            found[step, count] = PersonHistory(
                scenario=scenario,
                group=number,
                step=step,
                labels=cohort.labels(path),
                queue=(scenario, number, step, 1),
                rank=count,
                people=entering + sum(earlier.people * share for earlier, _, share in sources),
                entering=entering,
                risk=cohort.risk(path) if step < group["horizon"] else 0.0,
                utility=cohort.utility(path),
                sources=list(sources),
            )
    return list(found.values())


def _at(given: Any, step: int, dimensions: int) -> Floats:
    """A field's value at one step, whether it is given once or for each."""
    by_step = np.ndim(given[0]) == dimensions
    return np.array(given[step - 1] if by_step else given, dtype=float)
