"""Everything about a random instance but its budget, constraints and objective."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ....models.arrays import Floats
from .dice import Dice

GENERAL = False

STATES = ("fine", "shaky", "crisis")
_MOST_HISTORIES = 260  # about; the horizon is cut to keep the second model this small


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
    """Draws the fields of one instance. Its choices of shape come first, and the numbers follow."""

    def __init__(self, dice: Dice) -> None:
        self.dice = dice
        kinds = {"prior": 6, "rates": 1, "chain": 4 * GENERAL, "population": 1 * GENERAL}
        self.kind = dice.weighted(kinds)
        self.groups = dice.weighted({0: 5, 2: 4, 3: 2})
        self.scenarios = dice.weighted({0: 10, 2: 2 * GENERAL, 3: 0.5 * GENERAL})
        self.has_arrivals = GENERAL and self.kind != "rates" and dice.chance(0.3)
        self.states = STATES[: dice.whole(2, 3)]
        self.horizon = self._horizon()
        self.countable = dice.chance(0.2)  # few enough people for whole treatments to matter
        self.people = 10.0 if self.countable else self._unit(-6, 9)
        self.money = self._unit(-6, 8)
        self.value = self._unit(-8, 8)

    def draw(self) -> dict[str, Any]:
        """The fields, under the keys of an instance file."""
        dice = self.dice
        fields: dict[str, Any] = {"horizon": self.horizon, **self._population(self.kind)}
        if self.kind == "prior":
            fields |= self._some(0.35, prior_step=1, signal=self._signal(), utility=self._utility())
        if self.money != 1 or dice.chance(0.3):
            fields["cost"] = self._cost()
        fields |= self._some(0.25, discount=dice.number(0.5, 1), efficacy=self._efficacy())
        fields |= self._some(0.3, ranked=False)
        fields |= self._some(0.3 * GENERAL, treatments=self._treatments())
        if self.groups:
            fields["groups"] = [self._group(number) for number in range(self.groups)]
        elif self.has_arrivals or self.people != 1:
            fields |= self._entrants(self.horizon)
        if self.scenarios:
            fields["scenarios"] = [self._scenario(number) for number in range(self.scenarios)]
        elif self.horizon > 2 and not self.countable and dice.chance(0.1):
            fields["progress"] = self._progress()
        return fields

    def _horizon(self) -> int:
        outcomes = {"chain": len(self.states), "population": 3}.get(self.kind, 2)
        copies = (self.groups or 1) * (self.scenarios or 1) * (1.5 if self.has_arrivals else 1)
        horizon = self.dice.weighted({1: 0.2, 2: 1, 3: 4, 4: 8, 5: 6, 6: 2})
        while horizon > 3 and 2 * copies * outcomes**horizon > _MOST_HISTORIES:
            horizon -= 1
        return horizon

    def _unit(self, least: int, most: int) -> float:
        return 1.0 if self.dice.chance(0.55) else 10.0 ** self.dice.whole(least, most)

    def _some(self, probability: float, **fields: Any) -> dict[str, Any]:
        """Each of these fields, with this probability."""
        return {key: value for key, value in fields.items() if self.dice.chance(probability)}

    def _group(self, number: int) -> dict[str, Any]:
        dice = self.dice
        group: dict[str, Any] = {"name": "ABC"[number]}
        if dice.chance(0.8):
            group |= self._population(self.kind)
        if self.kind == "prior":
            group |= self._some(0.25, signal=self._signal())
            group |= self._some(0.15 * GENERAL, utility=self._utility())
        group |= self._some(0.3, cost=self._cost())
        if GENERAL:
            group |= self._some(0.2, efficacy=self._efficacy(), treatments=self._treatments())
            group["labels"] = {"site": ("north", "south", dice.one_of(["north", "south"]))[number]}
            if self.horizon > 2 and dice.chance(0.2):
                group["horizon"] = dice.whole(2, self.horizon - 1)
        return group | self._entrants(group.get("horizon", self.horizon))

    def _scenario(self, number: int) -> dict[str, Any]:
        scenario = {"name": ("mild", "harsh", "odd")[number], **self._population(self.kind)}
        if self.kind == "prior":
            scenario |= self._some(0.25, signal=self._signal())
        return scenario | self._some(
            0.4, efficacy=self._efficacy(), weight=self.dice.number(0.2, 5)
        )

    def _entrants(self, horizon: int) -> dict[str, Any]:
        dice = self.dice
        size = self.people * dice.number(0.4, 3)
        if not self.countable and dice.chance(0.08):
            size *= 1e-3
        if self.has_arrivals and dice.chance(0.8):
            later = [0.0] * (self.horizon - horizon)
            return {"arrivals": [size * share for share in dice.shares(horizon)] + later}
        return {"size": float(round(size)) if self.countable else size}

    def _population(self, kind: str) -> dict[str, Any]:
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

        def failure() -> list[float]:
            risks = dice.numbers(count, 0.01, 0.6)
            return sorted(risks) if dice.chance(0.7) else risks

        def transition() -> list[list[float]]:
            return [dice.shares(count) for _ in range(count)]

        steps = range(self.horizon)
        return {
            "states": list(self.states),
            "start": dice.shares(count),
            "failure": [failure() for _ in steps] if dice.chance(0.3) else failure(),
            "transition": [transition() for _ in steps] if dice.chance(0.3) else transition(),
        }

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

    def _efficacy(self) -> float | dict[str, float]:
        if self.kind == "chain" and self.dice.chance(0.4):
            return {state: self.dice.number(0.1, 1) for state in self.states}
        return self.dice.number(0.1, 1)

    def _treatments(self) -> list[dict[str, Any]]:
        return [
            {"name": name, "cost": self.dice.number(0.5, 4), "efficacy": self._efficacy()}
            for name in ("call", "visit", "tutor")[: self.dice.weighted({1: 1, 2: 4, 3: 1})]
        ]

    def _progress(self) -> dict[str, Any]:
        """The share treated at each earlier step, and factors on those who wait, by rank."""
        dice = self.dice
        step = dice.whole(2, self.horizon - 1)
        treated = [dice.number(0.005, 0.05) * dice.chance(0.7) for _ in range(1, step)]
        waiting = [*dice.numbers(2, 0.5, 1.2), dice.number(0.5, 1.2) * dice.chance(0.7)]
        return {"step": step, "treated": treated, "waiting": waiting}
