"""Random constraints and objectives for targeting. Each is written for both models at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise, permutations
from typing import Any

import numpy as np
from numpy.random import Generator

from ...base.arrays import Flags, Floats
from ...models.language.constraint import Constraint, NativeRule, Rule
from ...models.targeting import constraints as built_in
from ...models.targeting.limits import Bounds, Eligible, Guaranteed, Ineligible
from ...models.targeting.shape import Monotone, SlopeLimit
from .expressions import random_rule
from .targeting_model import PlainModel, Rows

Grouping = tuple[str, ...]


def pick(rng: Generator, *options: Any) -> Any:
    """One of the options, each with the same chance."""
    return options[rng.integers(len(options))]


@dataclass
class Sketch:
    """An instance as it is being drawn: the plain model, and the product's constraints."""

    rng: Generator
    model: PlainModel
    data: dict[str, Any]
    weights: Floats
    in_trial: Flags
    has_costs: bool
    constraints: list[Constraint] = field(default_factory=list)
    features: set[str] = field(default_factory=set)

    @property
    def costs(self) -> Floats:
        """What it costs to treat each person."""
        return self.data["cost"] if self.has_costs else np.ones(len(self.weights))

    def members(self, by: Grouping) -> dict[str, Flags]:
        """Who is in each group, by its label, in the labels' order."""
        labels = np.array(
            [" & ".join(self.data[c][i] for c in by) for i in range(len(self.weights))]
        )
        return {str(label): labels == label for label in sorted(set(labels))}

    def mean(self, values: Any = 1.0, by: Grouping = ()) -> Floats:
        """E[values · p | group]."""
        weights = np.array([self.weights * inside for inside in self.members(by).values()])
        return np.asarray((weights * values / weights.sum(axis=1)[:, None]) @ self.model.p)

    def variance(self, by: Grouping = ()) -> Floats:
        """The mean variance of each group's people in the trial."""
        weights = np.array([self.weights * self.in_trial * m for m in self.members(by).values()])
        totals = np.maximum(weights.sum(axis=1), 1e-300)
        return np.asarray((weights / totals[:, None]) @ self.model.variances)

    def spend(self, by: Grouping = ()) -> Floats:
        """The spend on each group, as a share of the cost of treating everyone."""
        spends = self.weights * self.costs / (self.weights @ self.costs)
        return np.array([(spends * inside) @ self.model.p for inside in self.members(by).values()])

    def grouping(self) -> Grouping:
        """A column of groups, or now and then two."""
        by: Grouping = pick(self.rng, ("g",), ("g",), ("h",), ("g", "h"))
        self.features.update(["groups by two columns"] * (len(by) - 1))
        return by

    def penalty(self, excess: Floats, chance: float) -> float | None:
        """With this chance a penalty, from one that hardly matters to one that acts as a ban."""
        if not len(excess) or self.rng.random() >= chance:
            return None
        worth = self.model.size(self.model.objective)[0] / self.model.size(excess).sum()
        return float(worth * 10 ** self.rng.uniform(-2, 3))

    def require(
        self, name: str, excess: Floats, *, equality: bool = False, soft: float = 0.0
    ) -> float | None:
        """Add rows to the plain model alone. With the chance `soft`, return their penalty."""
        penalty = self.penalty(excess, soft)
        self.model.rows.append(Rows(name, excess, equality, penalty))
        return penalty

    def add(
        self,
        constraint: Constraint,
        *caps: Floats,
        zeros: tuple[Floats, ...] = (),
        soft: float = 0.3,
    ) -> None:
        """Add a constraint, which says that `caps` are at most 0 and that `zeros` are 0."""
        penalty = self.penalty(np.vstack([*caps, *zeros]), soft)
        name = constraint.title.replace("_", " ")
        self.model.rows += [Rows(name, excess, False, penalty) for excess in caps]
        self.model.rows += [Rows(name, excess, True, penalty) for excess in zeros]
        self.constraints.append(constraint if penalty is None else constraint.soft(penalty))
        self.features.add(name if penalty is None else f"{name}, soft")


def _parity(sketch: Sketch) -> None:
    by, of_utility = sketch.grouping(), sketch.rng.random() < 0.5
    means = sketch.mean(sketch.data["u"] if of_utility else 1.0, by)
    tolerance = np.ptp(sketch.model.at_guess(means)) * pick(sketch.rng, 0, 0.3, 1)
    kind = built_in.UtilityParity if of_utility else built_in.RateParity
    gaps = np.array([first - second for first, second in permutations(means, 2)])
    sketch.add(kind(by, tolerance), gaps - tolerance * sketch.model.one)


def _range(sketch: Sketch, make: Any, entries: Floats, by: Grouping, shares: bool) -> None:
    """A floor, a cap, both, or an exact value: for every group, or for one by name."""
    rng, one = sketch.rng, sketch.model.one
    label = None
    if by and rng.random() < 0.6:
        place = rng.integers(len(entries))
        label, entries = list(sketch.members(by))[place], entries[place : place + 1]
    values, room = sketch.model.at_guess(entries), sketch.model.size(entries).mean()
    limits = {
        "least": values.min() - room * rng.uniform(-0.1, 0.1),
        "most": values.max() + room * rng.uniform(-0.1, 0.1),
        "equal": values.mean(),
    }
    sides = pick(rng, ["least"], ["most"], ["least", "most"], ["equal"])
    limits = {
        side: float(np.clip(limits[side], 0, 1) if shares else limits[side]) for side in sides
    }
    signs = {"least": -1, "most": 1}
    sketch.add(
        make(**{side: {label: limit} if label else limit for side, limit in limits.items()}),
        *(signs[side] * (entries - limits[side] * one) for side in sides if side in signs),
        zeros=(entries - limits["equal"] * one,) if "equal" in limits else (),
    )


def _group_rate(sketch: Sketch) -> None:
    by = sketch.grouping()
    _range(sketch, lambda **sides: built_in.GroupRate(by, **sides), sketch.mean(1.0, by), by, True)


def _group_budget(sketch: Sketch) -> None:
    by = sketch.grouping()
    _range(sketch, lambda **sides: built_in.GroupBudget(by, **sides), sketch.spend(by), by, True)


def _moment(sketch: Sketch) -> None:
    by = pick(sketch.rng, (), sketch.grouping())
    means = sketch.mean(sketch.data["x"], by)
    _range(sketch, lambda **sides: built_in.Moment("x", by or None, **sides), means, by, False)


def _variance_cap(sketch: Sketch) -> None:
    by = sketch.grouping()
    variances = sketch.variance(by)
    limit = sketch.model.at_guess(variances).max() * sketch.rng.uniform(0.85, 1.2)
    sketch.add(built_in.VarianceCap(by, limit), variances - limit * sketch.model.one)


def _neighbours(sketch: Sketch) -> tuple[dict[str, Any], Floats, Floats]:
    """The fields of a shape rule, and the rise in p and in score between neighbours by score."""
    column, within = pick(sketch.rng, None, None, "x"), pick(sketch.rng, (), sketch.grouping())
    score, pairs = sketch.data[column or "u"], list[tuple[int, int]]()
    for inside in sketch.members(within).values():
        pairs += pairwise(sorted(np.flatnonzero(inside & sketch.in_trial), key=score.__getitem__))
    low, high = np.array(pairs, dtype=int).reshape(-1, 2).T
    rises = sketch.model.p[high] - sketch.model.p[low]
    return {"column": column, "within": within or None}, rises, score[high] - score[low]


def _monotone(sketch: Sketch) -> None:
    given, rises, steps = _neighbours(sketch)
    sketch.add(Monotone(**given), -rises[steps > 0], zeros=(rises[steps == 0],))


def _slope_limit(sketch: Sketch) -> None:
    given, rises, steps = _neighbours(sketch)
    spread = np.ptp(sketch.model.at_guess(sketch.model.p)) + 0.01
    limit = sketch.rng.uniform(0.3, 3) * spread / (np.ptp(sketch.data[given["column"] or "u"]) or 1)
    room, apart = limit * steps[:, None] * sketch.model.one, steps > 0
    caps = (rises - room)[apart], (-rises - room)[apart]
    sketch.add(SlopeLimit(limit, **given), *caps, zeros=(rises[~apart],))


def _soft_limit(sketch: Sketch) -> None:
    data, everyone = sketch.data, np.ones(len(sketch.weights))
    limit, lower, upper = pick(
        sketch.rng,
        (Eligible("eligible"), 0 * everyone, data["eligible"]),
        (Ineligible("ineligible"), 0 * everyone, ~data["ineligible"]),
        (Guaranteed("guaranteed"), data["guaranteed"], everyone),
        (Bounds("low", "high"), data["low"], data["high"]),
    )
    p, one, weights = sketch.model.p, sketch.model.one, sketch.weights[:, None]
    caps = weights * (lower[:, None] * one - p), weights * (p - upper[:, None] * one)
    sketch.add(limit, *caps, soft=1.0)


def _reused_expressions(sketch: Sketch) -> None:
    by, x = sketch.grouping(), sketch.data["x"]
    sources: dict[str, tuple[Floats, Callable[[Any], Any]]] = {
        "view.p": (sketch.model.p, lambda view: view.p),
        f"view.mean(by={by})": (sketch.mean(1.0, by), lambda view: view.mean(by=by)),
        f"view.mean('u', {by})": (sketch.mean(sketch.data["u"], by), lambda v: v.mean("u", by)),
        "view.mean(x)": (sketch.mean(x), lambda view: view.mean(x)),
    }
    names = [str(name) for name in sketch.rng.permutation(list(sources))[: pick(sketch.rng, 1, 2)]]
    rule = random_rule(sketch.rng, {n: sketch.model.at_guess(sources[n][0]) for n in names})
    inputs = np.vstack([sources[name][0] for name in names])
    sides: dict[str, list[Floats]] = {"<=": [], ">=": [], "==": []}
    for comparison in rule.comparisons:
        excess = comparison.matrix @ inputs - comparison.limit[:, None] * sketch.model.one
        sides[comparison.sense].append(-excess if comparison.sense == ">=" else excess)

    class Written:
        def __call__(self, view: Any) -> Iterator[Any]:
            return rule.relations(lambda name: sources[name][1](view))

        def __repr__(self) -> str:
            return repr(rule)

    written = Rule(Written(), name="reused expressions")
    sketch.add(written, *sides["<="], *sides[">="], zeros=tuple(sides["=="]))


def _own_variable(sketch: Sketch) -> None:
    by, unit = sketch.grouping(), 10.0 ** pick(sketch.rng, 0, 0, -6, 6)
    rates = sketch.mean(1.0, by)
    width = np.ptp(sketch.model.at_guess(rates)) * sketch.rng.uniform(0.2, 1)

    def band_of_rates(view: Any) -> Iterator[Any]:
        lowest, rates = view.variable("lowest") / unit, view.mean(by=by)
        yield rates >= lowest
        yield rates <= lowest + width

    lowest = sketch.model.variable("lowest", 1, unit * sketch.model.size(rates).mean()) / unit
    sketch.add(Rule(band_of_rates), lowest - rates, rates - lowest - width * sketch.model.one)


def _native(sketch: Sketch) -> None:
    if sketch.rng.random() < 0.5:  # CVXPY is slow, so these are drawn less often
        return
    model, who = sketch.model, np.flatnonzero(sketch.in_trial)
    cap = model.at_guess(model.p)[who].max() * sketch.rng.uniform(0.8, 1.1)
    on_each = sketch.rng.random() < 0.5

    def native(given: Any) -> Any:
        return given.p[who] <= cap if on_each else given.p[who].max() <= cap

    sketch.add(NativeRule(native), model.p[who] - cap * model.one, soft=0.5 * on_each)


def _offices(sketch: Sketch) -> None:
    rates, one = sketch.mean(1.0, ("g",)), sketch.model.one
    trickle = np.median(sketch.model.at_guess(rates)) * sketch.rng.uniform(0.5, 1.1)
    big, most = pick(sketch.rng, 1, 1, 1000), pick(sketch.rng, 1, 2)

    def offices(view: Any) -> Iterator[Any]:
        is_open = view.binary("open", 3)
        yield view.mean(by="g") <= trickle + big * is_open
        yield is_open.sum() <= most

    is_open = sketch.model.variable("open", 3, 1.0, range(2))
    caps = rates - trickle * one - big * is_open, is_open.sum(axis=0) - most * one
    sketch.add(Rule(offices), *caps)


def _batches(sketch: Sketch) -> None:
    rates = sketch.mean(1.0, ("h",))
    batch = sketch.model.at_guess(rates) / sketch.rng.uniform(1.5, 3, 2)

    def batches(view: Any) -> Any:
        count = view.variable("batches", 2, lower=1, upper=4, integer=True)
        return view.mean(by="h") == batch * count

    count = sketch.model.variable("batches", 2, 1.0, range(1, 5))
    sketch.add(Rule(batches), zeros=(rates - batch[:, None] * count,))


def _levels(sketch: Sketch) -> None:
    model = sketch.model
    levels = np.minimum(model.at_guess(model.p)[:2].mean() * np.array([0.5, 1, 1.7]), 0.9)
    choose = np.kron(np.eye(2), np.ones(3))

    def levels_of_p(view: Any) -> Iterator[Any]:
        chosen = view.binary("level", 6)
        yield (choose @ chosen == 1).as_definition()
        yield view.p[:2] == (choose * np.tile(levels, 2)) @ chosen

    chosen = model.variable("level", 6, 1.0, range(2))
    sketch.require("one level", choose @ chosen - model.one, equality=True)
    sketch.add(Rule(levels_of_p), zeros=(model.p[:2] - (choose * np.tile(levels, 2)) @ chosen,))


def _all_or_little(sketch: Sketch) -> None:
    model = sketch.model
    little, much = np.minimum(model.at_guess(model.p)[:3].mean() * np.array([0.7, 1.4]), 0.9)

    def little_or_much(view: Any) -> Iterator[Any]:
        high = view.binary("high", 3)
        yield view.p[:3] <= little + high
        yield view.p[:3] >= much * high

    high = model.variable("high", 3, 1.0, range(2))
    caps = model.p[:3] - little * model.one - high, much * high - model.p[:3]
    sketch.add(Rule(little_or_much), *caps)


def worst_variance(sketch: Sketch) -> Callable[[Any], Any]:
    """Minimise the largest of the groups' variances."""
    by = sketch.grouping()
    variances = sketch.variance(by)
    worst = sketch.model.variable("worst", 1, sketch.model.size(sketch.variance())[0])
    sketch.require("objective", variances - worst)
    sketch.model.objective = worst

    def objective(view: Any) -> Any:
        worst = view.variable("worst")
        yield view.variance(by=by) <= worst
        return worst

    return objective


def variance_less_utility(sketch: Sketch) -> Callable[[Any], Any]:
    """Minimise a weighted sum of the groups' variances, less a multiple of the utility."""
    variances, utility = sketch.variance(("h",)), sketch.mean(sketch.data["u"])
    weights = np.array(pick(sketch.rng, (1, 1), (1, 5), (0, 1), (0, 0))) * 1.0
    rate = sketch.model.size(sketch.variance())[0] / sketch.model.size(utility)[0]
    rate *= 10 ** sketch.rng.uniform(-1, 1)
    sketch.model.objective = weights[None] @ variances - rate * utility
    return lambda view: weights @ view.variance(by="h") - rate * view.mean("u")


def tail_of_unmet_need(sketch: Sketch) -> Callable[[Any], Any]:
    """Minimise the CVaR of u(1 − p) in its worst fifth, with or without some of the variance."""
    model, u, weights = sketch.model, sketch.data["u"], sketch.weights
    rate = pick(sketch.rng, 0, 0.1) * u.max() / model.size(sketch.variance())[0]
    threshold = model.variable("threshold", 1, u.max())
    beyond = model.variable("beyond", len(u), u.max())
    unmet = u[:, None] * (model.one - model.p)
    sketch.require("objective", np.vstack([unmet - threshold - beyond, -beyond]))
    model.objective = threshold + 5 * weights[None] @ beyond + rate * sketch.variance()

    def objective(view: Any) -> Iterator[Any]:
        threshold, beyond = view.variable("threshold"), view.variable("beyond", len(u), lower=0)
        yield beyond >= u * (1 - view.p) - threshold
        yield threshold + 5 * weights @ beyond + rate * view.variance()

    return objective


RULES = (
    _parity,
    _group_rate,
    _group_budget,
    _moment,
    _variance_cap,
    _monotone,
    _slope_limit,
    _soft_limit,
    _reused_expressions,
    _reused_expressions,
    _own_variable,
    _native,
)
INTEGER_RULES = (_offices, _batches, _levels, _all_or_little)
OBJECTIVES = (worst_variance, variance_less_utility, tail_of_unmet_need)
