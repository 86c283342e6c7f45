"""Random learning-targeting instances, each stated for `solve` and as a plain second model."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.random import Generator

from ...base.arrays import Flags, Floats
from ...models.targeting.design import Design
from ...models.targeting.limits import Bounds, Eligible, Guaranteed, Ineligible
from ...models.targeting.problem import LearningTargeting
from ...models.targeting.variance import BaselineRisk, BoundedOutcome, PilotVariances
from .case import Score
from .targeting_model import PlainModel
from .targeting_rules import INTEGER_RULES, OBJECTIVES, RULES, Sketch, pick


@dataclass(frozen=True, repr=False)
class TargetingCase:
    """One instance. See `Case`."""

    problem: LearningTargeting
    features: frozenset[str]
    model: PlainModel

    @property
    def resolution(self) -> float:
        """A difference in the objective that rounding can explain."""
        return 1e-8 * float(self.model.size(self.model.objective)[0])

    def optimum(self) -> float | None:
        """The second model's optimum, or None if it is infeasible."""
        return self.model.optimum()

    def score(self, result: Design) -> Score:
        """A design's objective and broken constraints, by the second model."""
        return self.model.score(np.asarray(result.probabilities), result.variables)

    def __repr__(self) -> str:
        given = {field.name: getattr(self.problem, field.name) for field in fields(self.problem)}
        return ", ".join(f"{name}={value!r}" for name, value in given.items() if value is not None)


def draw(rng: Generator) -> TargetingCase:
    """Draw people, fields, constraints and an objective, in units from 1e-8 to 1e8.

    Limits are set near their values at one guessed design, so that most bind and some clash.
    """
    n = int(pick(rng, 4, 8, 12, 20, 30))
    data, given = _draw_people(rng, n)
    counts = data["w"] if "weight" in given else np.ones(n)
    limits, lower, upper = _draw_limits(rng, data, given["gamma"])
    in_trial = (upper > 0) & (lower < 1)
    a0, a1 = _draw_variances(rng, data, given)
    if "cluster" in given:
        a0, a1 = (
            _with_clusters(a, data["class"], counts * in_trial, given["icc"]) for a in (a0, a1)
        )
    guess = _draw_guess(rng, data, given).clip(lower, upper)
    model = PlainModel(a0, a1, lower, upper, guess)
    sketch = Sketch(rng, model, data, counts / counts.sum(), in_trial, "cost" in given)
    sketch.constraints += limits

    model.objective = sketch.variance()
    if rng.random() < 0.25:
        objective = pick(rng, *OBJECTIVES)
        given["objective"] = objective(sketch)
        sketch.features.add(f"objective: {objective.__name__.replace('_', ' ')}")
    _draw_budget_and_target(sketch, given, counts)
    if "cluster" in given:
        for label in sorted(set(data["class"][in_trial])):
            members = model.p[in_trial & (data["class"] == label)]
            sketch.require("cluster", members[1:] - members[:1], equality=True)
    for number in rng.permutation(len(RULES))[: pick(rng, 0, 1, 1, 2, 2, 3, 4)]:
        RULES[number](sketch)
    if rng.random() < 0.15:
        pick(rng, *INTEGER_RULES)(sketch)

    problem = LearningTargeting(data=data, utility="u", constraints=sketch.constraints, **given)
    features = {*given, *sketch.features, *(limit.kind for limit in limits)} - {"objective"}
    return TargetingCase(problem, frozenset(features), model)


def _unit(rng: Generator) -> float:
    return float(pick(rng, 1.0, 1.0, 10.0 ** rng.integers(-8, 9)))


def _draw_people(rng: Generator, n: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """A table, and the fields that name its columns."""
    risk = pick(rng, rng.random(n), rng.beta(0.4, 0.8, n), rng.integers(1, 6, n) / 6)
    data = {
        "risk": risk,
        "u": (risk + 0.001) * _unit(rng),
        "x": rng.normal(size=n).round(1) * _unit(rng),
        "w": pick(rng, rng.integers(1, 50, n) * 1.0, rng.lognormal(0, 1.5, n) * _unit(rng)),
        "cost": rng.integers(0, 5, n).clip(np.arange(n) == 0) * _unit(rng),
        "g": rng.permutation(np.resize(["a", "b", "c"], n)),
        "h": rng.permutation(np.resize(["p", "q"], n)),
        "class": rng.integers(n // 2 + 1, size=n),
    }
    given: dict[str, Any] = {"gamma": pick(rng, 0.01, 0.01, 0.05, 1e-3, 1e-6, 0.0)}
    if rng.random() < 0.5:
        given["weight"] = "w"
    if rng.random() < 0.4:
        given["cost"] = "cost"
    if rng.random() < 0.15 and ("weight" not in given or data["w"].min() >= 1):
        given |= {"cluster": "class", "icc": pick(rng, 0.0, 0.05, 0.4, 1.0)}
    return data, given


def _draw_limits(
    rng: Generator, data: dict[str, Any], gamma: float
) -> tuple[list[Any], Floats, Floats]:
    """Hard limits on each person, and the least and most probability that they leave."""
    n, margin = len(data["u"]), max(gamma, 1e-9)
    roles = np.where(np.arange(n) < 2, 9, rng.integers(10, size=n))  # two stay in the trial
    data |= {"eligible": roles != 0, "ineligible": roles == 1, "guaranteed": roles == 2}
    flags = [Eligible("eligible"), Ineligible("ineligible"), Guaranteed("guaranteed")]
    chosen = [role for role in range(3) if rng.random() < 0.15]
    limits: list[Any] = [flags[role] for role in chosen]
    held: Flags = np.isin(roles, chosen)
    lower, upper = np.full(n, margin), np.full(n, 1 - margin)
    data["low"] = np.where(held, 0.0, rng.uniform(0, 0.15, n).round(2))
    data["high"] = np.where(held, 1.0, rng.uniform(0.15, 1, n).round(2))
    if rng.random() < 0.15:
        limits.append(Bounds("low", "high"))
        lower, upper = np.maximum(lower, data["low"]), np.minimum(upper, data["high"])
    lower[held] = upper[held] = roles[held] == 2
    return limits, lower, upper


def _draw_variances(
    rng: Generator, data: dict[str, Any], given: dict[str, Any]
) -> tuple[Floats, Floats]:
    """a0 and a1, by any of the ways to give them."""
    n, unit, risk = len(data["u"]), _unit(rng), data["risk"]
    way = pick(rng, "default", "numbers", "columns", "columns", "bounded", "risk", "pilot")
    a0: Any = 0.25
    a1: Any = 0.25
    if way == "numbers":
        a0, a1 = unit * np.array(pick(rng, (1, 3), (0, 1), (1, 0), (100, 1)))
        given |= {"a0": a0, "a1": a1}
    elif way == "columns":
        a0, a1 = unit * rng.random((2, n)) * ((rng.random((2, n)) > 0.1) | (np.arange(n) == 0))
        data |= {"a0": a0, "a1": a1}
        given |= {"a0": "a0", "a1": "a1"}
    elif way == "bounded":
        a0 = a1 = unit**2
        given["variance"] = BoundedOutcome(-unit, unit)
    elif way == "risk":
        treated = np.where(risk > 0.5, np.maximum(risk - 0.1, 0.5), risk)
        a0, a1 = risk * (1 - risk), treated * (1 - treated)
        given["variance"] = BaselineRisk("risk", max_decrease=0.1)
    elif way == "pilot":
        a0, a1 = np.where(data["h"] == "p", unit, 5 * unit), 2 * unit
        given["variance"] = PilotVariances({"p": unit, "q": 5 * unit}, 2 * unit, "h")
    return np.full(n, a0, dtype=float), np.full(n, a1, dtype=float)


def _with_clusters(variances: Floats, labels: Any, counts: Floats, icc: float) -> Floats:
    """Each person's variance, plus their covariance with every other person of their cluster."""
    covariances = icc * np.sqrt(np.outer(variances, variances)) * (labels[:, None] == labels)
    others = counts - np.eye(len(counts))
    return np.asarray(variances + (covariances * others).sum(axis=1))


def _draw_guess(rng: Generator, data: dict[str, Any], given: dict[str, Any]) -> Floats:
    """A design that rises with risk, at a level from a few in a thousand to most people."""
    level = max(pick(rng, 0.002, 0.03, 0.1, 0.3, 0.3, 0.5, 0.7), 2 * given["gamma"])
    risk = data["risk"]
    if "cluster" in given:
        risk = np.array([risk[data["class"] == label].mean() for label in data["class"]])
    odds = level / (1 - level) * np.exp(pick(rng, 0, 1, 3, 8) * (risk - risk.mean()))
    return np.asarray(odds / (1 + odds))


def _draw_budget_and_target(sketch: Sketch, given: dict[str, Any], counts: Floats) -> None:
    rng, model, one = sketch.rng, sketch.model, sketch.model.one
    spend = sketch.spend()
    budget = min(float(model.at_guess(spend)[0]) * rng.uniform(0.97, 1.3), 1.0)
    people = budget * counts.sum()
    if "cost" not in given and counts.min() >= 1 and people >= 1 and rng.random() < 0.3:
        given["budget_people"] = people
        excess = spend * counts.sum() - people * one
    else:
        given["budget"] = budget
        excess = spend - budget * one
    given["budget_penalty"] = sketch.require("budget", excess, soft=0.12)

    utility, need = sketch.mean(sketch.data["u"]), _need_based_utility(sketch, budget)
    way = pick(rng, "none", "share", "share", "amount", "amount")
    target = float(model.at_guess(utility)[0]) * rng.uniform(0.8, 1.1)
    if way == "share":
        share = pick(rng, min(target / need, 1.0), rng.uniform(0.5, 1))
        given["utility_share"], target = share, share * need
    elif way == "amount":
        given["min_utility"] = target
    if way != "none":
        given["utility_penalty"] = sketch.require("utility", target * one - utility, soft=0.12)
    for name in [name for name, value in given.items() if value is None]:
        del given[name]


def _need_based_utility(sketch: Sketch, budget: float) -> float:
    """Spend the budget on one person after another, by falling utility for their cost."""
    left, total = budget * sketch.weights @ sketch.costs, 0.0
    people = zip(sketch.data["u"], sketch.costs, sketch.weights, strict=True)
    for utility, cost, weight in sorted(people, key=lambda person: person[1] / person[0]):
        treated = min(weight, left / cost) if cost else weight
        left, total = left - treated * cost, total + treated * utility
    return total
