"""Small problems for formulas to be written on. Each is stated for `solve`, and again by hand."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.random import Generator

from ....base.arrays import Floats
from ....models.over_time.chain import Chain
from ....models.over_time.group import Group
from ....models.over_time.problem import OverTimeAllocation
from ....models.over_time.treatment import Treatment
from ....models.targeting.problem import LearningTargeting
from .kits import Reader


@dataclass(frozen=True)
class Setting:
    """A problem with no constraints of its own yet, whose decision is an array x of order 1.

    Attributes:
        problem: The problem, for `solve`.
        kind: What the report's table of coverage calls it.
        on_view: Each amount as a function of its view, by name.
        by_hand: From x, the same amounts as functions of a kit, and what must be at most 0.
        limits: The least and the most of each entry of x.
        typical: Some x that keeps the problem's own rules.
        decision_in: The x in a result.
        convex: The amounts that are not linear.
    """

    problem: Any
    kind: str
    on_view: Mapping[str, Reader]
    by_hand: Callable[[Any], tuple[Mapping[str, Reader], Sequence[Any]]]
    limits: tuple[float, float]
    typical: Floats
    decision_in: Callable[[Any], Floats]
    convex: tuple[str, ...] = ()


def over_time(rng: Generator) -> Setting:
    """Groups with two states each. x is the share treated, by step, group and state.

    In some, the treated stay, with a lower risk for that step.
    """
    horizon, count = int(rng.integers(2, 5)), int(rng.integers(2, 4))
    sizes = 10.0 ** rng.choice([0, 3, 6]) * rng.integers(1, 4, count)
    costs = 10.0 ** rng.choice([0, 0, 3]) * rng.integers(1, 4, count)
    start, moves = rng.dirichlet([3, 1], count), rng.dirichlet([2, 2], (count, 2))
    failure = np.sort(rng.uniform(0.02, 0.4, (count, 2)))
    budget = rng.uniform(0.15, 0.7) * float(sizes @ costs)
    stays = bool(rng.random() < 0.3)
    treated_failure = stays * 0.2 * failure

    def group(at: int) -> Group:
        chain = Chain(["low", "high"], start[at].tolist(), failure[at].tolist(), moves[at].tolist())
        visit = Treatment(
            "visit", failure=treated_failure[at].tolist(), transition=chain.transition
        )
        plain = Group("ABC"[at], sizes[at], chain=chain, cost=costs[at])
        return replace(plain, treatments=[visit]) if stays else plain

    onward = (1 - failure)[..., None] * moves
    gain = np.zeros((horizon, count, 2))  # the chance of failing later. Nobody fails at the end.
    for step in range(horizon - 2, -1, -1):
        gain[step] = failure + np.einsum("gij,gj->gi", onward, gain[step + 1])
    counts = (np.arange(horizon) < horizon - 1)[:, None, None]
    risk, treated_risk = failure * counts, treated_failure * counts
    treated_onward = stays * (1 - treated_failure)[..., None] * moves
    gain[:-1] -= treated_failure + np.einsum("gij,tgj->tgi", treated_onward, gain[1:])

    def arriving(left: Any, treated: Any) -> Any:
        return (left[..., None] * onward + treated[..., None] * treated_onward).sum(axis=1)

    def by_hand(x: Any) -> tuple[Mapping[str, Reader], Sequence[Any]]:
        left = [start - x[0]]
        for before, treated in pairwise(x):
            left.append(arriving(left[-1], before) - treated)
        shares = {"treated": x, "spend": x * costs[:, None], "benefit": x * gain}
        shares["failures"] = np.array(left) * risk + x * treated_risk
        shares["present"] = np.array(left) + x
        tables = {name: share.sum(axis=2) * sizes for name, share in shares.items()}
        rules = [*-np.ravel(left), tables["spend"].sum() / budget - 1]
        return {name: _constant(table) for name, table in tables.items()}, rules

    typical, present = np.zeros(gain.shape), start
    for step in range(horizon):
        typical[step] = (
            present * rng.uniform(0, 0.5, present.shape) * (rng.random((count, 1)) < 0.8)
        )
        present = arriving(present - typical[step], typical[step])
    typical *= min(1, 0.95 * budget / (typical.sum(axis=(0, 2)) @ (sizes * costs) + 1e-9))

    def decision_in(plan: Any) -> Floats:
        lattice, x = plan.problem.lattice, np.zeros(gain.shape)
        codes, names = lattice.label_codes["state"]
        is_high = (np.array(names) == "high")[codes].astype(int)
        x[lattice.step - 1, lattice.group, is_high] = plan.policy * plan.present
        return np.asarray(x / sizes[:, None])

    def table(name: str) -> Reader:
        return lambda view: getattr(view.by("step", "group"), name)

    on_view = {name: table(name) for name in by_hand(typical)[0]}
    problem = OverTimeAllocation(groups=[*map(group, range(count))], horizon=horizon, budget=budget)
    kind = "people stay" if stays else "over time"
    return Setting(problem, kind, on_view, by_hand, (0, 1), typical, decision_in)


def targeting(rng: Generator) -> Setting:
    """A few people in two groups, with two outcomes. x is each one's probability."""
    count, gamma, budget = int(rng.choice([4, 6, 12])), 0.05, rng.uniform(0.3, 0.6)
    data = {name: rng.uniform(0.05, 1, count) for name in ("u", "a0", "a1", "b0", "b1")}
    group = np.arange(count) % 2

    def by_hand(x: Any) -> tuple[Mapping[str, Reader], Sequence[Any]]:
        def variance(control: str, treated: str) -> Reader:
            return lambda kit: (
                np.sum(data[treated] * kit.power(x, -1) + data[control] * kit.power(1 - x, -1))
                / count
            )

        by_group = (data["u"] * x).reshape(-1, 2).sum(axis=0) / (count / 2)
        amounts = {
            "p": x[:4].reshape(2, 2),
            "utility": by_group,
            "rate": x.reshape(-1, 2).sum(axis=0) / (count / 2),
        }
        readers = {name: _constant(amount) for name, amount in amounts.items()}
        readers |= {"first": variance("a0", "a1"), "second": variance("b0", "b1")}
        return readers, [x.sum() / count - budget]

    on_view: dict[str, Reader] = {
        "p": lambda view: view.p[:4].reshape(2, 2),
        "utility": lambda view: view.mean("u", by="group"),
        "rate": lambda view: view.mean(by="group"),
        "first": lambda view: view.variance(),
        "second": lambda view: view.variance(a0="b0", a1="b1"),
    }
    people = {**data, "group": np.array(["a", "b"])[group]}
    problem = LearningTargeting(
        data=people, utility="u", a0="a0", a1="a1", budget=budget, gamma=gamma
    )
    typical = rng.uniform(0.5, 1, count) * budget
    limits = gamma, 1 - gamma
    convex = "first", "second"
    return Setting(
        problem, "targeting", on_view, by_hand, limits, typical, lambda d: d.probabilities, convex
    )


def _constant(amount: Any) -> Reader:
    return lambda _: amount
