"""A population, constraints and objectives, as a user would write them."""

from collections.abc import Generator, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ....base.arrays import Floats
from ....models import NativeRule, Population, Rule
from ....models.language.constraint import Constraint
from .priors import Description


class TwoLooks(Population):
    """Each step looks at a person twice. A state is (steps so far, warnings so far)."""

    def __init__(self, risks: Sequence[float], weights: Sequence[float]) -> None:
        self.risks, self.weights = np.array(risks), np.array(weights)

    def start(self) -> dict[tuple[int, int], float]:
        return self._next_states((0, 0), self.weights)

    def failure(self, step: int, state: tuple[int, int]) -> float:
        return float(np.average(self.risks, weights=self._posterior(state)))

    def moves(self, step: int, state: tuple[int, int]) -> dict[tuple[int, int], float]:
        survivors = self._posterior(state) * (1 - self.risks)
        return self._next_states(state, survivors) if survivors.any() else {state: 1.0}

    def rank(self, state: tuple[int, int]) -> int:
        return state[1]

    def _posterior(self, state: tuple[int, int]) -> Floats:
        steps, warnings = state
        quiet_looks, survivals = 2 * steps - warnings, steps - 1
        likelihood = self.risks**warnings * (1 - self.risks) ** (quiet_looks + survivals)
        return np.asarray(self.weights * likelihood)

    def _next_states(self, state: tuple[int, int], weights: Floats) -> dict[tuple[int, int], float]:
        steps, warnings = state
        p, q = self.risks, 1 - self.risks
        chances = np.average([q * q, 2 * p * q, p * p], axis=1, weights=weights)
        return {(steps + 1, warnings + more): float(chances[more]) for more in range(3)}


def users_constraint(rule: Description) -> Constraint | None:
    """The constraint that a description names, or None if it is a built-in one."""
    if rule["kind"] == "native":
        return NativeRule(partial(_native, rule), name="native")
    function = _CONSTRAINTS.get(rule["kind"])
    return Rule(partial(function, rule), name=rule["kind"]) if function else None


def users_objective(objective: Description, view: Any) -> Iterator[Any]:
    """Amounts weighted by step; or the total benefit, with another use of money or a bonus."""
    if objective["kind"] == "weighted":
        weights = objective["weights"]
        yield sum(np.array(weights[amount]) @ getattr(view, amount) for amount in weights)
    elif objective["kind"] == "other-use":
        units = yield from _limited(view, objective, objective["size"])
        if objective["limited_by"] != "nothing":
            yield view.spend.sum() + objective["price"] * units <= objective["purse"]
        yield view.benefit.sum() + objective["worth"] * units
    else:
        worst = view.variable("worst")
        yield worst <= view.benefit[: objective["steps"]]
        yield view.benefit.sum() + objective["bonus"] * worst


def _limited(view: Any, given: Description, limit: float) -> Generator[Any, None, Any]:
    """A variable from 0 to the limit: by its own bounds, by rows, or with no upper limit at all."""
    how = given["limited_by"]
    bounds = {"bounds": {"lower": 0, "upper": limit}, "rows": {}}.get(how, {"lower": 0})
    units = view.variable("units", integer=given["integer"], **bounds)
    if how == "rows":
        yield units >= 0
    if how in ("rows", "a row"):
        yield units <= limit
    return units


def _metered(rule: Description, view: Any) -> Iterator[Any]:
    units = yield from _limited(view, rule, rule["limit"])
    yield rule["rate"] * view.spend.sum() <= units


def _random(rule: Description, view: Any) -> Iterator[Any]:
    yield from rule["rule"].relations(lambda name: _read(rule["reads"][name], view))


def _never_twice_running(rule: Description, view: Any) -> Iterator[Any]:
    on = view.binary("on", view.horizon)
    yield (view.spend <= view.budget * on).as_definition()
    yield on[1:] + on[:-1] <= 1


def _total_variation(rule: Description, view: Any) -> Iterator[Any]:
    change = view.treated.diff()
    size = view.variable("size", len(change), lower=0)
    yield (change <= size).as_definition()
    yield (-change <= size).as_definition()
    yield size.sum() <= rule["limit"]


def _overtime_pay(rule: Description, view: Any) -> Iterator[Any]:
    extra = view.variable("extra", view.horizon, lower=0)
    view.charge(rule["rate"] * extra)
    yield view.spend - rule["above"] <= extra


def _native(rule: Description, model: Any) -> Iterator[Any]:
    terms = (weight * model.spend[step] for step, weight in enumerate(rule["weights"], 1))
    yield sum(terms) <= rule["limit"]


def _read(source: Description, view: Any) -> Any:
    if "count" in source:
        return np.concatenate([view.treated_in(step, source["count"]) for step in view.steps])
    if per := source.get("per"):
        totals = view.by(per) if per == "site" else getattr(view, f"by_{per}")
        return getattr(totals, source["amount"])
    only = {
        key: source[key] for key in ("group", "treatment", "state", "scenario") if key in source
    }
    if "by" in source:
        only[source["by"]] = only.pop("group")
    if len(only) > 1 or "by" in source:
        view = view.where(**only)
    elif only:
        ((method, name),) = only.items()
        view = getattr(view, method)(name)
    return getattr(view, source["amount"])


_CONSTRAINTS = {
    "random": _random,
    "never-twice-running": _never_twice_running,
    "total-variation": _total_variation,
    "metered": _metered,
    "overtime-pay": _overtime_pay,
}
