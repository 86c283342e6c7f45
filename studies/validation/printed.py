"""Algorithms 1 and 2 as the paper prints them, to show what each mending is for."""

from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import product

import numpy as np

from ...models import fields
from ...models.arrays import Floats, Ints
from ...models.over_time.lattice import Lattice
from ...models.over_time.problem import OverTimeAllocation
from ...models.report import Columns, Report, records
from .form import TIE, free_optimum, relative_gap
from .instances import on_random_instances

MOST_STEPS = 12  # it shares no work between candidates
OUTCOMES = ("right", "overspends", "finds nothing", "falls short", "divides by zero")
VERSIONS = {  # the lines that are mended in each
    "as printed": (),
    "line 4 unmended": (7, 8),
    "line 7 unmended": (4, 8),
    "line 8 unmended": (4, 7),
    "mended": (4, 7, 8),
}
PURPOSES = {
    4: "E_max must count the N(1, q(1)) treated at step 1, or the plan overspends",
    7: "ΔE is 0 where the split state is empty, as it is whenever t̂ = 1 and q(1) = 2",
    8: "ρ must be allowed to be 0, or a budget on a breakpoint or above the need is missed",
}
_ROUNDING = 1e-12  # so that a budget on a breakpoint behaves as it would in exact arithmetic


@dataclass(frozen=True, eq=False, repr=False)
class Mendings(Report):
    """How each version of Algorithm 1 fared on each instance."""

    seed: int
    outcomes: tuple[Mapping[str, str], ...]

    def tally(self, version: str) -> Counter[str]:
        """The number of instances with each outcome."""
        return Counter(outcome[version] for outcome in self.outcomes)

    @property
    def succeeded(self) -> bool:
        return self.tally("mended")["right"] == len(self.outcomes)

    @property
    def title(self) -> str:
        return f"Algorithm 1 as printed: {len(self.outcomes):,} instances, seed {self.seed}"

    def facts(self) -> Mapping[str, object]:
        notes = {f"line {line}": purpose for line, purpose in PURPOSES.items()}
        return {**notes, "as printed": "is spared the division by zero: it skips those candidates"}

    def tables(self) -> Mapping[str, Columns]:
        tallies = [self.tally(version) for version in VERSIONS]
        counts = {outcome: [tally[outcome] for tally in tallies] for outcome in OUTCOMES}
        return {"Instances by outcome": {"version": list(VERSIONS), **counts}}

    def fields(self) -> Mapping[str, object]:
        versions = records(self.columns())
        return {"instances": len(self.outcomes), "seed": self.seed, "versions": versions}


def validate_as_printed(
    count: int = 300,
    *,
    seed: int = 0,
    most_steps: int = 10,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Mendings:
    """Run Algorithm 1 as printed, mended, and with each mending left out in turn.

    Args:
        count: How many instances to draw, up to 1,000,000.
        seed: Fixes the instances.
        most_steps: The longest horizon to draw, up to 12.
        workers: The number of local processes. By default one for each core, if that pays.
        executor: Where to run the instances in place of local processes, such as a Dask cluster.

    Returns:
        For each version, on how many instances it is right, overspends, finds nothing, falls short
        or divides by zero.

    Raises:
        InputError: If a number is out of range.
    """
    most_steps = fields.whole("most_steps", most_steps, least=1, most=MOST_STEPS)
    outcomes = on_random_instances(judge_versions, count, seed, most_steps, workers, executor)
    return Mendings(seed, tuple(outcomes))


def judge_versions(problem: OverTimeAllocation) -> dict[str, str]:
    """Each version's outcome on one instance of the paper's problem."""
    totals = np.hstack([_totals(problem.lattice, t) for t in range(1, problem.horizon + 1)])
    optimum, outcomes = free_optimum(problem).objective or 0.0, {}
    for version, mended in VERSIONS.items():
        utility, spend = _best(totals, problem.budget, mended)
        if version == "line 7 unmended" and not totals[1].all():
            outcomes[version] = "divides by zero"
        elif spend > problem.budget * (1 + TIE):
            outcomes[version] = "overspends"
        elif relative_gap(utility, optimum) <= TIE:
            outcomes[version] = "right"
        else:
            outcomes[version] = "falls short" if utility else "finds nothing"
    return outcomes


def _best(totals: Floats, budget: float, mended: tuple[int, ...]) -> tuple[float, float]:
    """Lines 7, 8 and 11: U_opt, and what its plan really spends."""
    omitted, saving, loss, least_spend, least_utility = totals
    # Line 7 as 1 − ρ = (B − E_min) / ΔE, since E_max − B would round a small budget away.
    room = budget - least_spend + omitted * (4 not in mended)
    near = _ROUNDING * budget
    if 8 in mended:
        kept = (room >= -near) & ((saving > 0) | (7 in mended))
    else:
        kept = (room > near) & (room < saving - near)
    share = np.divide(room.clip(0, saving), saving, out=np.zeros_like(room), where=saving > 0)
    utilities = np.r_[0, (least_utility + share * loss)[kept]]  # line 1 starts U_opt at 0
    spends = np.r_[0, (least_spend + share * saving)[kept]]
    return float(utilities.max()), float(spends[utilities.argmax()])


def _totals(lattice: Lattice, split: int) -> Floats:
    """Lines 3 to 6, 9 and 10, for every q with this t̂.

    The rows are what line 4 omits, ΔE, the like change in U, and the spend and U at ρ = 1.
    """
    horizon = lattice.horizon
    steps = np.arange(1, horizon + 1)
    q = np.array(list(product(range(3), *[range(2)] * (horizon - 1)))).cumsum(axis=1)
    q += steps > split
    raised, first = q + (steps == split), np.tile(lattice.arrivals[:2], (len(q), 1))
    reached, spared = _simulate(lattice, 1, first, q), _simulate(lattice, 1, first, raised)
    at_split = reached[:, split - 1]
    alone = at_split[:, None] * (np.arange(split + 1) == q[:, [split - 1]])
    change = _simulate(lattice, split, alone, raised)
    gain, raised_gain = (
        lattice.gain[lattice.index(steps, np.minimum(at, steps))] for at in (q, raised)
    )
    above = (raised[:, 0] == 0) * lattice.arrivals[1]
    return np.array(
        [
            reached[:, 0],
            np.maximum(at_split - change.sum(axis=1), 0),
            at_split * gain[:, split - 1] - (change * gain).sum(axis=1),
            above + spared.sum(axis=1),
            above * lattice.gain[1] + (spared * raised_gain).sum(axis=1),
        ]
    )


def _simulate(lattice: Lattice, first_step: int, present: Floats, q: Ints) -> Floats:
    """Algorithm 2: N(t, q(t)) for each sequence and step, from a table of sequences by counts."""
    reached = np.zeros(q.shape)
    for step in range(first_step, lattice.horizon + 1):
        counts, threshold = np.arange(step + 1), q[:, [step - 1]]
        reached[:, step - 1] = (present * (counts == threshold)).sum(axis=1)
        left = present * (threshold > counts)
        if step == lattice.horizon:
            break
        stay, rise = lattice.transition.data.reshape(-1, 2)[lattice.layer(step)].T
        present = np.zeros((len(q), step + 2))
        present[:, :-1] = left * stay
        present[:, 1:] += left * rise
    return reached
