"""The benchmark library: named, seeded instances from tiny to hard, with best known values."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ..models.over_time import constraints as rules
from ..models.over_time.group import Group
from ..models.over_time.priors import BetaPrior
from ..models.over_time.problem import OverTimeAllocation
from ..models.over_time.signal import Signal
from ..models.targeting.constraints import RateParity
from ..models.targeting.problem import LearningTargeting
from ..models.targeting.shape import Monotone
from ..models.targeting.variance import BaselineRisk
from . import families
from .best_known import BEST_KNOWN, BestKnown
from .documents import Instance
from .synthetic_people import synthetic_people

TIERS = ("tiny", "small", "medium", "hard", "open")  # nothing proves an open one in a minute
OVER_TIME, TARGETING, TRIAL = "over-time", "learning-targeting", "over-time-trial"


@dataclass(frozen=True)
class Entry:
    """An instance, built on request. Those of one `series` differ in seed or in `size`."""

    name: str
    problem: str  # which kind
    series: str
    size: int
    unit: str
    build: Callable[[], Instance]
    tier: str = ""
    best: BestKnown | None = None


def _horizon(steps: int, *constraints: Any, **changes: Any) -> OverTimeAllocation:
    plain = OverTimeAllocation(prior=BetaPrior(0.5, 20), horizon=steps, budget=0.1)
    return replace(plain, constraints=constraints, **changes)


def _noisy(steps: int) -> OverTimeAllocation:
    """A prior with two poles and a signal with no closed form: the lattice needs quadrature."""
    return _horizon(steps, prior=BetaPrior(0.028, 0.35), budget=0.05, signal=Signal(0.1, 3))


def _cap(steps: int) -> OverTimeAllocation:
    return _horizon(steps, rules.StepCap(0.15 / steps))


def _rounds(steps: int) -> OverTimeAllocation:
    return _horizon(steps, rules.MaxRounds(3))


def _batches(steps: int) -> OverTimeAllocation:
    """Whole people, a fee for each round and a least batch: binaries and general integers."""
    limits = rules.WholeTreatments(), rules.SetupCost(0.75), rules.MinBatch(3)
    return _horizon(steps, *limits, size=20 * steps, budget=2 * steps)


def _groups(count: int) -> OverTimeAllocation:
    draws = np.random.default_rng(count).uniform((200, 0.3, 5, 1), (2000, 1, 30, 2), (count, 4))
    groups = [
        Group(f"g{at + 1}", round(size), BetaPrior(alpha, beta), cost=cost)
        for at, (size, alpha, beta, cost) in enumerate(draws.round(2).tolist())
    ]
    return OverTimeAllocation(
        groups=groups, horizon=12, budget=150 * count, constraints=[rules.TreatmentParity(0.02)]
    )


def _rare(steps: int) -> OverTimeAllocation:
    """Badly scaled: a budget of 1e-4, an objective near 1e-5, and masses below 1e-30."""
    return _horizon(steps, prior=BetaPrior(0.1, 200), budget=1e-4)


def _units(steps: int) -> OverTimeAllocation:
    """Badly scaled the other way: a hundred million people, and money in very small units."""
    return _horizon(steps, rules.StepCap(1.5e13 / steps), size=1e8, cost=1e6, budget=1e13)


def _people(count: int, *constraints: Any, **changes: Any) -> LearningTargeting:
    given = {"utility": "risk", "budget": 0.3, "utility_share": 0.9, **changes}
    return LearningTargeting(
        data=synthetic_people(count, seed=count), constraints=constraints, **given
    )


def _parity(count: int) -> LearningTargeting:
    parity = RateParity("region", 0.02), RateParity("age", 0.02)
    return _people(count, *parity, utility_share=0.85)


def _monotone(count: int) -> LearningTargeting:
    """A row for each person, which binds since the variances differ."""
    return _people(count, Monotone(), variance=BaselineRisk("risk"), cost="cost", utility_share=0.8)


def _edge(count: int) -> LearningTargeting:
    """Badly scaled: variances of 1e-8 and 1e-6, and a target close to the most within reach."""
    return _people(count, a0=1e-8, a1=1e-6, gamma=1e-4, utility_share=0.999)


# For each series: the problem, the unit of size, and the size in each tier.
_SERIES: dict[Callable[[int], Instance], tuple[str, str, tuple[int | None, ...]]] = {
    _horizon: (OVER_TIME, "steps", (12, 52, 365, 2000)),
    _noisy: (OVER_TIME, "steps", (None, 18, 104, 730)),
    _cap: (OVER_TIME, "steps", (8, 24, 104, 365)),
    _rounds: (OVER_TIME, "steps", (12, 24, 52, 104)),
    _batches: (OVER_TIME, "steps", (None, 6, 16, 52)),
    _groups: (OVER_TIME, "groups", (None, 3, 20, 100)),
    _rare: (OVER_TIME, "steps", (None, 30, 104, None)),
    _units: (OVER_TIME, "steps", (None, 24, 104, None)),
    _people: (TARGETING, "people", (200, 10_000, 100_000, 1_000_000)),
    _parity: (TARGETING, "people", (200, 10_000, 100_000, 1_000_000)),
    _monotone: (TARGETING, "people", (None, 1_000, 10_000, 50_000)),
    _edge: (TARGETING, "people", (None, 1_000, 100_000, None)),
}


# For each seeded family: the unit of size, and the size in each tier.
_FAMILIES: dict[Callable[[int, np.random.Generator], Instance], tuple[str, dict[str, int]]] = {
    families.regions: ("groups", {"small": 5, "medium": 50, "hard": 200}),
    families.visits: ("steps", {"small": 16, "medium": 52, "hard": 104}),
    families.fees: ("steps", {"small": 12, "medium": 52, "hard": 104}),
    families.clinic: ("states", {"small": 10, "medium": 100, "hard": 1000}),
    families.doubts: ("scenarios", {"small": 3, "medium": 10, "hard": 40}),
    families.schools: ("groups", {"small": 2, "medium": 4, "hard": 12, "open": 30}),
    families.campaigns: ("groups", {"small": 2, "medium": 3, "open": 10}),
}
_SEEDS = (1, 2, 3)


def _drawn(
    family: Callable[[int, np.random.Generator], Instance], size: int, seed: int
) -> Instance:
    return family(size, np.random.default_rng([size, seed]))


def _entries() -> Iterator[Entry]:
    for build, (problem, unit, sizes) in _SERIES.items():
        series = build.__name__.lstrip("_")
        for tier, size in zip(TIERS, sizes, strict=False):
            if size is not None:
                name = f"{series}-{size}"
                make = partial(build, size)
                yield Entry(name, problem, series, size, unit, make, tier, BEST_KNOWN.get(name))
    for family, (unit, by_tier) in _FAMILIES.items():
        for (tier, size), seed in product(by_tier.items(), _SEEDS):
            series, make = family.__name__, partial(_drawn, family, size, seed)
            name = f"{series}-{size}-{seed}"
            yield Entry(name, OVER_TIME, series, size, unit, make, tier, BEST_KNOWN.get(name))


LIBRARY = {entry.name: entry for entry in _entries()}


def matching(pattern: str) -> list[Entry]:
    """The entries that a name, a series, a tier, `all` or a pattern such as `cap-*` stands for."""
    wanted = pattern.strip().casefold()
    return [
        entry
        for entry in LIBRARY.values()
        if wanted in ("all", entry.tier, entry.series) or fnmatchcase(entry.name, wanted)
    ]


def library_names() -> Iterable[str]:
    """Every word that `matching` knows."""
    return ("all", *TIERS, *dict.fromkeys(entry.series for entry in LIBRARY.values()), *LIBRARY)
