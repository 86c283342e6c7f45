"""Everything about a random instance but its budget, constraints and objective."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....base.arrays import Floats
from .dice import Dice
from .histories import MOST_STEPS_IN_A_TREE

STATES = ("fine", "shaky", "crisis")
_KINDS = {"prior": 6, "rates": 1, "chain": 4, "population": 1}  # how often each is drawn
_LARGE = {"prior": 0.08, "chain": 0.4}  # how often it has a long horizon or many states
_MOST_HISTORIES = 260  # about; the horizon is cut to keep the second model this small
_MOST_MERGED = 130  # the same, for a chain's states at all steps
_MOST_RANKED_COUNTS = 12  # steps; the second model needs a binary for each count at each


@dataclass(frozen=True)
class CustomValue:
    """The utility unit · tᵃ · p · (1 − p)ᵇ, which need not rise with p nor fall with t."""

    unit: float
    a: float
    b: float

    def __call__(self, step: int, p: Floats) -> Floats:
        return np.asarray(self.unit * step**self.a * p * (1 - p) ** self.b)


def smooth_step(p: Floats) -> Floats:
    """A signal function that no exponent and power give."""
    return 3 * p**2 - 2 * p**3


class RandomFields:
    """Draws the fields of one instance. Its choices of shape come first, and the numbers follow.

    With `trees_only`, it keeps to those whose histories the second model need not merge.
    """

    def __init__(self, dice: Dice, trees_only: bool = False) -> None:
        self.dice = dice
        self.kind = dice.weighted(_KINDS)
        self.groups = dice.weighted({0: 5, 2: 4, 3: 2})
        self.scenarios = dice.weighted({0: 10, 2: 2, 3: 0.5})
        self.mixed = bool(self.groups or self.scenarios) and dice.chance(0.15)  # in kind
        self.has_arrivals = dice.chance(0.3)
        self.states: Sequence[str] = STATES[: dice.whole(2, 3)]
        self.horizon = self._horizon()
        self.is_large = not (trees_only or self.mixed) and dice.chance(_LARGE.get(self.kind, 0))
        if self.is_large:
            self._enlarge()
        # Whether chains have rewards, and whether people stay after some treatments.
        may_vary = self._all_have("chain") and not trees_only
        self.has_rewards, self.people_stay = (may_vary and dice.chance(p) for p in (0.35, 0.5))
        self.countable = not self.is_large and dice.chance(0.2)  # so whole treatments matter
        self.people = 10.0 if self.countable else self._unit(-6, 9)
        self.money = self._unit(-6, 8)
        self.value = self._unit(-3, 3) if self.has_rewards else self._unit(-8, 8)

    def draw(self) -> dict[str, Any]:
        """The fields, under the keys of an instance file."""
        dice = self.dice
        fields: dict[str, Any] = {"horizon": self.horizon, **self._population()}
        fields |= self._some(0.35, prior_step=1)
        if self._all_have("prior"):
            fields |= self._some(0.35, signal=self._signal(), utility=self._utility())
        if self.money != 1 or dice.chance(0.3):
            fields["cost"] = self._cost()
        fields |= self._some(0.25, discount=dice.number(0.5, 1), efficacy=self._efficacy())
        fields |= self._some(0.6, ranked=dice.chance(0.5))
        is_slow = self.people_stay and self.is_large and dice.chance(0.8)  # if it were ranked
        if is_slow or (self.kind == "prior" and self.horizon > _MOST_RANKED_COUNTS):
            fields["ranked"] = False
        fields |= self._some(1 if self.people_stay else 0.3, treatments=self._treatments())
        if self.groups:
            fields["groups"] = [self._group(number, fields) for number in range(self.groups)]
        elif self.has_arrivals or self.people != 1:
            fields |= self._entrants(self.horizon)
        if self.scenarios:
            fields["scenarios"] = [
                self._scenario(number, fields) for number in range(self.scenarios)
            ]
        elif self.horizon > 2 and not self.countable and self._is_a_tree and dice.chance(0.1):
            fields["progress"] = self._progress()
        return fields

    def _horizon(self) -> int:
        outcomes = {"chain": len(self.states), "population": 3}.get(self.kind, 2 + self.mixed)
        copies = (self.groups or 1) * (self.scenarios or 1) * (1.5 if self.has_arrivals else 1)
        horizon = self.dice.weighted({1: 0.2, 2: 1, 3: 4, 4: 8, 5: 6, 6: 2})
        while horizon > 3 and 2 * copies * outcomes**horizon > _MOST_HISTORIES:
            horizon -= 1
        return horizon

    @property
    def _is_a_tree(self) -> bool:
        return not (self.is_large or self.has_rewards or self.people_stay)

    def _enlarge(self) -> None:
        """Take up to 30 steps and up to 30 states, with as many groups as leave it quick."""
        dice = self.dice
        self.groups, self.scenarios = min(self.groups, 2), min(self.scenarios, 2)
        copies = (self.groups or 1) * (self.scenarios or 1)
        if self.kind == "prior":
            self.has_arrivals = False
            self.horizon = dice.whole(MOST_STEPS_IN_A_TREE + 1, int(30 / copies**0.7))
            return
        sides = [dice.whole(4, 30), 0]
        sides[1] = max(2, min(30, _MOST_MERGED // (copies * sides[0])))
        self.horizon, count = sides if dice.chance(0.5) else reversed(sides)
        self.states = [f"s{number}" for number in range(count)]

    def _unit(self, least: int, most: int) -> float:
        return 1.0 if self.dice.chance(0.55) else 10.0 ** self.dice.whole(least, most)

    def _some(self, probability: float, **fields: Any) -> dict[str, Any]:
        """Each of these fields, with this probability."""
        return {key: value for key, value in fields.items() if self.dice.chance(probability)}

    def _all_have(self, kind: str) -> bool:
        return self.kind == kind and not self.mixed

    def _group(self, number: int, fields: dict[str, Any]) -> dict[str, Any]:
        dice = self.dice
        site = ("north", "south", dice.one_of(["north", "south"]))[number]
        group: dict[str, Any] = {"name": "ABC"[number], "labels": {"site": site}}
        if dice.chance(0.8):
            group |= self._population(dice.weighted(_KINDS) if self.mixed else None)
        if self._all_have("prior"):
            group |= self._some(0.2, signal=self._signal(), utility=self._utility())
        group |= self._some(0.25, cost=self._cost(), efficacy=self._efficacy())
        if "treatments" in fields and dice.chance(0.4):
            group["treatments"] = [self._treatment(dice.one_of(fields["treatments"])["name"])]
        if self.horizon > 2 and dice.chance(0.2):
            group["horizon"] = dice.whole(2, self.horizon - 1)
        return group | self._entrants(group.get("horizon", self.horizon))

    def _scenario(self, number: int, fields: dict[str, Any]) -> dict[str, Any]:
        """It may change a field for everyone only if some group leaves that to the problem."""
        scenario: dict[str, Any] = {"name": ("mild", "harsh", "odd")[number]}
        scenario |= self._some(0.4, weight=self.dice.number(0.2, 5))
        groups = fields.get("groups", [{}])
        if self.people_stay and not self.groups and self.dice.chance(0.5):
            scenario["treatments"] = [{"name": "call", "transition": self._transition()}]
        changed = [{"name": g["name"], **self._changes()} for g in groups[: self.groups]]
        if self.groups and self.dice.chance(0.6):
            return scenario | {"groups": changed[: self.dice.whole(1, self.groups)]}
        for key, value in self._changes().items():
            rivals = _KINDS if key in _KINDS else [key]
            if any(group.keys().isdisjoint(rivals) for group in groups):
                scenario[key] = value
        return scenario

    def _changes(self) -> dict[str, Any]:
        changes = self._population(self.dice.weighted(_KINDS) if self.mixed else None)
        if self._all_have("prior"):
            changes |= self._some(0.25, signal=self._signal())
        return changes | self._some(0.3, efficacy=self._efficacy())

    def _entrants(self, horizon: int) -> dict[str, Any]:
        dice = self.dice
        size = self.people * dice.number(0.4, 3)
        if not self.countable and dice.chance(0.08):
            size *= 1e-3
        if self.has_arrivals and dice.chance(0.8):
            later = [0.0] * (self.horizon - horizon)
            return {"arrivals": [size * share for share in dice.shares(horizon)] + later}
        return {"size": float(round(size)) if self.countable else size}

    def _population(self, kind: str | None = None) -> dict[str, Any]:
        kind = kind or self.kind
        draws = {
            "prior": self._prior,
            "rates": self._rates,
            "chain": self._chain,
            "population": self._discrete,
        }
        return {kind: draws[kind]()}

    def _prior(self) -> dict[str, Any]:
        dice = self.dice
        kind = dice.weighted({"beta": 6, "discrete": 2, "mixture": 1.5, "scipy": 0.5})
        alpha, beta = dice.number(0.1, 4), dice.number(0.6, 30)
        if kind == "beta":
            return {"kind": kind, "alpha": alpha, "beta": beta}
        if kind == "scipy":
            return {"kind": kind, "distribution": "beta", "parameters": {"a": alpha, "b": beta}}
        if kind == "discrete":
            return {"kind": kind, **self._discrete()}
        components = [self._prior(), self._prior()]
        return {"kind": kind, "components": components, "weights": dice.numbers(2, 0.1, 1)}

    def _discrete(self) -> dict[str, Any]:
        count = self.dice.whole(1, 4)
        risks = self.dice.numbers(count, 0.01, 0.9)
        if count > 1 and self.dice.chance(0.15):
            risks[-1] = self.dice.one_of([0.0, 1.0])
        return {"risks": risks, "weights": self.dice.numbers(count, 0.05, 1)}

    def _rates(self) -> dict[str, Any]:
        def table(low: float, high: float) -> list[list[list[float]]]:
            steps = range(1, self.horizon)
            return [[self.dice.numbers(2, low, high) for _ in range(step + 1)] for step in steps]

        first = self.dice.number(0.05, 0.7)
        return {"first_warning": first, "failure": table(0.01, 0.5), "warning": table(0.05, 0.9)}

    def _chain(self) -> dict[str, Any]:
        dice, count = self.dice, len(self.states)

        def reward() -> list[float]:
            return [self.value * (number - 0.2) for number in dice.numbers(count, 0.05, 1)]

        chain = {
            "states": list(self.states),
            "start": self._once_or_by_step(0.2, lambda: dice.shares(count)),
            "transition": self._transition(),
        }
        if self.has_rewards:
            chain["reward"] = self._once_or_by_step(0.3, reward)
        return chain | self._some(0.6 if self.has_rewards else 1, failure=self._failure())

    def _failure(self) -> Any:
        def risks() -> list[float]:
            drawn = self.dice.numbers(len(self.states), 0.01, 0.6 if self.horizon < 8 else 0.2)
            return sorted(drawn) if self.dice.chance(0.7) else drawn

        return self._once_or_by_step(0.3, risks)

    def _transition(self) -> Any:
        count = len(self.states)
        return self._once_or_by_step(0.3, lambda: [self.dice.shares(count) for _ in range(count)])

    def _once_or_by_step(self, chance_by_step: float, draw: Callable[[], Any]) -> Any:
        return [draw() for _ in range(self.horizon)] if self.dice.chance(chance_by_step) else draw()

    def _signal(self) -> dict[str, Any]:
        dice = self.dice
        noise = self._some(0.6, noise=dice.number(0.01, 0.4))
        if dice.chance(0.15):
            return noise | {"function": smooth_step}
        return noise | self._some(0.5, exponent=dice.number(0.5, 6), power=dice.number(0.5, 2))

    def _utility(self) -> dict[str, Any]:
        dice = self.dice
        if dice.chance(0.4):
            return {"kind": "eligibility", "threshold": dice.number(0.05, 0.7)}
        function = CustomValue(self.value, dice.one_of([-1, 0, 0.5]), dice.one_of([0, 1, 3]))
        return {"kind": "custom", "function": function}

    def _cost(self) -> float | list[float]:
        costs = self.dice.numbers(self.horizon, 0.5 * self.money, 2 * self.money)
        return costs if self.dice.chance(0.4) else costs[0]

    def _efficacy(self) -> float | list[float] | dict[str, float]:
        if self._all_have("chain") and self.dice.chance(0.4):
            return {state: self.dice.number(0.1, 1) for state in self.states}
        if (self._all_have("prior") or self._all_have("rates")) and self.dice.chance(0.2):
            return self.dice.numbers(self.dice.whole(2, 3), 0.1, 1)
        return self.dice.number(0.1, 1)

    def _treatments(self) -> list[dict[str, Any]]:
        count = self.dice.weighted({1: 1, 2: 4, 3: 1})
        return [self._treatment(name) for name in ("call", "visit", "tutor")[:count]]

    def _treatment(self, name: str) -> dict[str, Any]:
        treatment = {"name": name, "cost": self.dice.number(0.5, 4), "efficacy": self._efficacy()}
        if self.people_stay:
            treatment |= self._some(0.7, transition=self._transition())
            treatment |= self._some(0.3, failure=self._failure())
        return treatment

    def _progress(self) -> dict[str, Any]:
        """The share treated at each earlier step, and factors on those who wait, by rank."""
        dice = self.dice
        step = dice.whole(2, self.horizon - 1)
        treated = [dice.number(0.005, 0.05) * dice.chance(0.7) for _ in range(1, step)]
        waiting = [*dice.numbers(2, 0.5, 1.2), dice.number(0.5, 1.2) * dice.chance(0.7)]
        return {"step": step, "treated": treated, "waiting": waiting}
