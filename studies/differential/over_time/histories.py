"""Every history that a person can have: their step of entry, and all that is seen of them since.

Histories form a tree. Nothing is merged, so the claim that a lattice's states hold all that matters
is itself put to the test. Where that tree would be too large, `merged` stands in for it.
"""

from collections.abc import Callable
from math import comb
from typing import Any, Protocol

import numpy as np

from ....base.arrays import Floats
from .history import PersonHistory
from .merged import chain_histories, count_histories
from .priors import Description, jumps_of, points_and_weights, utility_of, warning_chance

Path = tuple[int, ...]  # what was seen at each step since entry

MOST_STEPS_IN_A_TREE, MOST_STATES_IN_A_TREE = 6, 3
_DEFAULTS: dict[str, Any] = {
    "name": "all",
    "size": 1.0,
    "signal": {},
    "cost": 1.0,
    "efficacy": 1.0,
    "utility": {"kind": "prevention"},
    "treatments": [{"name": "treatment"}],
}


def _in_scenario(instance: Description, scenario: Description) -> dict[str, Any]:
    """The instance as it would be if this scenario were known to hold."""
    changes = {key: scenario[key] for key in scenario.keys() - {"name", "weight", "groups"}}
    known = _overlaid({key: instance[key] for key in instance.keys() - {"scenarios"}}, changes)
    if "groups" in known:
        changed = {group["name"]: group for group in scenario.get("groups", ())}
        known["groups"] = [_overlaid(g, changed.get(g["name"], {})) for g in known["groups"]]
    return known


def groups_in(instance: Description, scenario: Description) -> list[dict[str, Any]]:
    """Each group in one scenario, with whatever it leaves out taken from the instance."""
    shared = _DEFAULTS | _in_scenario(instance, scenario)
    groups = []
    for own in shared.get("groups") or [{}]:
        group = _overlaid(shared, own)
        group.setdefault("arrivals", [group["size"]])
        groups.append(group)
    return groups


def all_histories(instance: Description) -> list[PersonHistory]:
    """The histories that anyone can have, each after its parent."""
    histories: list[PersonHistory] = []
    scenarios: list[Description] = instance.get("scenarios") or [{}]
    for scenario_number, scenario in enumerate(scenarios):
        for group_number, group in enumerate(groups_in(instance, scenario)):
            histories += _histories_of(scenario_number, group_number, group)
    if "progress" in instance:
        histories = _from_progress(histories, instance["progress"])
    for number, history in enumerate(histories):
        history.number = number
    return histories


def _overlaid(below: Description, above: Description) -> dict[str, Any]:
    """The upper description, filled in from the lower. A population replaces one of any kind."""
    replaced = _COHORTS if any(key in above for key in _COHORTS) else ()
    both = {**{key: value for key, value in below.items() if key not in replaced}, **above}
    if "treatments" in below and "treatments" in above:
        own = {kind["name"]: kind for kind in above["treatments"]}
        both["treatments"] = [kind | own.get(kind["name"], {}) for kind in below["treatments"]]
    return both


def _histories_of(scenario: int, number: int, group: Description) -> list[PersonHistory]:
    is_long = group["horizon"] > MOST_STEPS_IN_A_TREE
    if "chain" in group:
        people_stay = any(kind.keys() & {"transition", "failure"} for kind in group["treatments"])
        is_wide = len(group["chain"]["states"]) > MOST_STATES_IN_A_TREE
        if is_long or is_wide or people_stay or "reward" in group["chain"]:
            return chain_histories(scenario, number, group)
    elif is_long and "prior" in group and len(group["arrivals"]) == 1:
        return count_histories(scenario, number, group, _Prior(group, 1))
    entries = range(1, len(group["arrivals"]) + 1)
    return [history for entry in entries for history in _cohort(scenario, number, group, entry)]


class _Cohort(Protocol):
    """The people of one group who enter at one step."""

    outcomes: int  # how many different things can be seen at a step
    ranked_apart: bool  # whether the order of treatment holds only within the cohort

    def chance(self, path: Path) -> float:
        """That an entrant shows this path, and so is still active at its last step."""

    def risk(self, path: Path) -> float:
        """The chance of failing at the path's last step."""

    def labels(self, path: Path) -> dict[str, Any]: ...

    def rank(self, path: Path) -> float: ...


def _cohort(scenario: int, number: int, group: Description, entry: int) -> list[PersonHistory]:
    (cohort,) = (kind(group, entry) for key, kind in _COHORTS.items() if key in group)
    horizon, histories = group["horizon"], []

    def grow(path: Path, parent: PersonHistory | None) -> float:
        """List this history and all that follow it. Returns how many of its people ever fail."""
        step = entry + len(path) - 1
        people = group["arrivals"][entry - 1] * cohort.chance(path) if step <= horizon else 0
        if people == 0:
            return 0.0
        queue = (scenario, number, step, entry if cohort.ranked_apart else 0)
        risk = cohort.risk(path) if step < horizon else 0.0
        history = PersonHistory(
            scenario=scenario,
            group=number,
            step=step,
            labels=cohort.labels(path),
            queue=queue,
            rank=cohort.rank(path),
            people=people,
            entering=0.0 if parent else people,
            risk=risk,
            utility=0.0,
            sources=[(parent, None, people / parent.people)] if parent else [],
        )
        histories.append(history)
        failing = people * risk
        failing += sum(grow((*path, seen), history) for seen in range(cohort.outcomes))
        history.utility = cohort.utility(path) if isinstance(cohort, _Prior) else failing / people
        return float(failing)

    for seen in range(cohort.outcomes):
        grow((seen,), None)
    return histories


def _from_progress(histories: list[PersonHistory], progress: Description) -> list[PersonHistory]:
    """Scale each history at the step in hand, and all that follow it, by its factor `waiting`."""
    factors = progress["waiting"]
    for history in histories:
        for earlier in history.lineage():
            if earlier.step == progress["step"]:
                history.people *= factors[int(earlier.rank) % len(factors)]
    for history in histories:
        if history.step == progress["step"]:
            history.entering, history.sources = history.people, []
    return [history for history in histories if history.people > 0]


class _HiddenRisk:
    """People with a fixed risk, and signals that are independent given that risk."""

    def __init__(self, risks: Floats, weights: Floats, signal_chances: Floats) -> None:
        self.risks, self.weights = risks, weights / weights.sum()
        self.signal_chances, self.outcomes = signal_chances, len(signal_chances)

    def joint(self, path: Path) -> Floats:
        """The chance of having each risk, showing this path, and being active at its last step."""
        survival = (1 - self.risks) ** (len(path) - 1)
        return np.asarray(self.weights * survival * self.signal_chances[list(path)].prod(axis=0))

    def chance(self, path: Path) -> float:
        return float(self.joint(path).sum())

    def risk(self, path: Path) -> float:
        return float(np.average(self.risks, weights=self.joint(path)))

    def rank(self, path: Path) -> float:
        return sum(path)


class _Prior(_HiddenRisk):
    """The paper's model."""

    ranked_apart = True

    def __init__(self, group: Description, entry: int) -> None:
        self.group, self.entry = group, entry
        jumps = jumps_of(group["utility"], group["horizon"])
        risks, weights = points_and_weights(group["prior"], jumps)
        if group.get("prior_step", 0) == 0:  # the entrants have survived one step already
            weights = weights * (1 - risks)
        warning = warning_chance(group["signal"], risks)
        super().__init__(risks, weights, np.array([1 - warning, warning]))

    def utility(self, path: Path) -> float:
        step = self.entry + len(path) - 1
        by_risk = utility_of(self.group["utility"], step, self.group["horizon"], self.risks)
        return float(np.average(by_risk, weights=self.joint(path)))

    def labels(self, path: Path) -> dict[str, Any]:
        return {"count": sum(path), "entry": self.entry}


class _Levels(_HiddenRisk):
    """A user's population: a signal of 0, 1 or 2, the number of warnings in two looks."""

    ranked_apart = False

    def __init__(self, group: Description, entry: int) -> None:
        risks, weights = (np.array(group["population"][key]) for key in ("risks", "weights"))
        chances = [comb(2, level) * risks**level * (1 - risks) ** (2 - level) for level in range(3)]
        super().__init__(risks, weights, np.array(chances))

    def labels(self, path: Path) -> dict[str, Any]:
        return {"state": str((len(path), sum(path)))}


class _Chain:
    """A Markov chain, whose state is what is seen."""

    ranked_apart = False

    def __init__(self, group: Description, entry: int) -> None:
        self.chain, self.entry = group["chain"], entry
        self.is_ranked = group.get("ranked", False)
        self.outcomes = len(self.chain["states"])
        self.failure, self.transition = (np.array(self.chain[k]) for k in ("failure", "transition"))

    def chance(self, path: Path) -> float:
        if len(path) == 1:
            start = np.array(self.chain["start"])
            return float((start[self.entry - 1] if start.ndim == 2 else start)[path[0]])
        before = path[:-1]
        by_step = self.transition.ndim == 3
        moves = self.transition[self.entry + len(before) - 2] if by_step else self.transition
        return float(self.chance(before) * (1 - self.risk(before)) * moves[before[-1], path[-1]])

    def risk(self, path: Path) -> float:
        by_step = self.failure.ndim == 2
        risks = self.failure[self.entry + len(path) - 2] if by_step else self.failure
        return float(risks[path[-1]])

    def labels(self, path: Path) -> dict[str, Any]:
        return {"state": self.chain["states"][path[-1]]}

    def rank(self, path: Path) -> float:
        return path[-1] if self.is_ranked else 0


class _Rates:
    """Chances of failing and of a warning, by step, count and latest signal."""

    outcomes = 2
    ranked_apart = False

    def __init__(self, group: Description, entry: int) -> None:
        self.rates, self.entry = group["rates"], entry

    def chance(self, path: Path) -> float:
        before = path[:-1]
        warning = self._rate("warning", before) if before else self.rates["first_warning"]
        reached = self.chance(before) * (1 - self.risk(before)) if before else 1.0
        return reached * (warning if path[-1] else 1 - warning)

    def risk(self, path: Path) -> float:
        return self._rate("failure", path)

    def labels(self, path: Path) -> dict[str, Any]:
        return {"count": sum(path), "latest": path[-1]}

    def rank(self, path: Path) -> float:
        return 2 * sum(path) + path[-1]

    def _rate(self, table: str, path: Path) -> float:
        return float(self.rates[table][self.entry + len(path) - 2][sum(path)][path[-1]])


_COHORTS: dict[str, Callable[[Description, int], _Cohort]] = {  # by the key that describes it
    "prior": _Prior,
    "population": _Levels,
    "chain": _Chain,
    "rates": _Rates,
}
