"""Algorithms 1 and 2 as the paper prints them, to show what each mending is for."""

from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from ...base import fields
from ...base.arrays import Floats, Ints
from ...base.report import Columns, Report, records
from ...instances.generators import random_over_time
from ...models.over_time.lattice import Lattice
from ...models.over_time.problem import OverTimeAllocation
from .form import TIE, free_optimum, relative_gap
from .instances import on_random_instances

MOST_STEPS = 12  # it shares no work between candidates
OUTCOMES = ("right", "overspends", "finds nothing", "falls short", "divides by zero")
CHANGES = {  # all that Algorithm 1 needs, each with its reason
    "line 2": "q(t) must be allowed to reach T + 1, or budget is wasted at the last step",
    "line 4": "E_max must count the N(1, q(1)) treated at step 1, or the plan overspends",
    "line 7": "ΔE is 0 where the split state is empty, as it is whenever t̂ = 1 and q(1) = 2",
    "line 8": "ρ must be allowed to be 0, or a budget on a breakpoint or above the need is missed",
}
VERSIONS = {  # the lines that are mended in each
    "as printed": frozenset[str](),
    **{f"{line} unmended": frozenset(CHANGES) - {line} for line in CHANGES},
    "mended": frozenset(CHANGES),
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
        spared = "keeps q(t) ≤ T, and skips the candidates on which it would divide by zero"
        return {**CHANGES, "as printed": spared}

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
    """Run Algorithm 1 as printed, mended, and with each of its four mendings left out in turn.

    Args:
        count: How many instances to draw, up to 1,000,000.
        seed: Fixes the instances.
        most_steps: The longest horizon to draw, up to 12.
        workers: The number of local processes. By default one for each core, if there are
            100 instances for each.
        executor: Where to run the instances in place of local processes, such as a Dask cluster.

    Returns:
        For each version, on how many instances it is right, overspends, finds nothing, falls short
        or divides by zero.

    Raises:
        InputError: If a number is out of range.
    """
    most_steps = fields.whole("most_steps", most_steps, least=1, most=MOST_STEPS)
    draw = partial(random_over_time, most_steps=most_steps)
    outcomes = on_random_instances(judge_versions, draw, count, seed, workers, executor)
    return Mendings(seed, tuple(outcomes))


def judge_versions(problem: OverTimeAllocation) -> dict[str, str]:
    """Each version's outcome on one instance of the paper's problem."""
    lattice, steps = problem.lattice, range(1, problem.horizon + 1)
    moves = [lattice.moves(step).toarray() for step in steps[:-1]]
    candidates = _Candidates(*np.hstack([_candidates_split_at(lattice, moves, t) for t in steps]))
    optimum, outcomes = free_optimum(problem).objective or 0.0, {}
    for version, mended in VERSIONS.items():
        utility, spend = _best(candidates, problem.budget, mended)
        if version == "line 7 unmended" and not candidates.split_spend.all():
            outcomes[version] = "divides by zero"
        elif spend > problem.budget * (1 + TIE):
            outcomes[version] = "overspends"
        elif relative_gap(utility, optimum) <= TIE:
            outcomes[version] = "right"
        else:
            outcomes[version] = "falls short" if utility else "finds nothing"
    return outcomes


class _Candidates(NamedTuple):
    """The totals of Algorithm 1's candidates, with an entry for each t̂ and q."""

    excess: Floats  # by how much q(T) is above T
    omitted: Floats  # the spending at step 1 that line 4 leaves out
    split_spend: Floats  # ΔE, what treating the whole split state adds to the spending
    split_utility: Floats  # and to U
    least_spend: Floats  # at ρ = 1
    least_utility: Floats


def _best(candidates: _Candidates, budget: float, mended: frozenset[str]) -> tuple[float, float]:
    """Lines 2, 7, 8 and 11: U_opt, and what its plan really spends."""
    excess, omitted, split_spend, split_utility, least_spend, least_utility = candidates
    # Line 7 as 1 − ρ = (B − E_min) / ΔE, since E_max − B would round a small budget away.
    room = budget - least_spend + omitted * ("line 4" not in mended)
    rounding = _ROUNDING * budget
    if "line 8" in mended:
        kept = (room >= -rounding) & ((split_spend > 0) | ("line 7" in mended))
    else:
        kept = (room > rounding) & (room < split_spend - rounding)
    kept &= excess <= (1 if "line 2" in mended else 0)
    share = room.clip(0, split_spend) / np.where(split_spend > 0, split_spend, 1)
    utilities = np.r_[0, (least_utility + share * split_utility)[kept]]  # line 1 starts U_opt at 0
    spends = np.r_[0, (least_spend + share * split_spend)[kept]]
    return float(utilities.max()), float(spends[utilities.argmax()])


def _candidates_split_at(lattice: Lattice, moves: list[Floats], split: int) -> _Candidates:
    """Lines 3 to 6, 9 and 10, for every q with this t̂."""
    steps = np.arange(1, lattice.horizon + 1)
    rises = product(range(3), *[range(2)] * (lattice.horizon - 1))
    q = np.array(list(rises)).cumsum(axis=1) + (steps > split)
    raised = q + (steps == split)  # the thresholds at ρ = 1, which leave the split state

    def gain_at(thresholds: Ints) -> Floats:
        return np.asarray(lattice.gain[lattice.starts[:-1] + np.minimum(thresholds, steps)])

    cohort = np.tile(lattice.arrivals[lattice.layer(1)], (len(q), 1))
    reached, reached_if_left = (_simulate(moves, 1, cohort, each) for each in (q, raised))
    at_split = reached[:, split - 1]
    split_state = at_split[:, None] * (np.arange(split + 1) == q[:, [split - 1]])
    treated_later = _simulate(moves, split, split_state, raised)
    gain = gain_at(q)
    above_threshold = (raised[:, 0] == 0) * lattice.arrivals[1]  # possible only at step 1
    return _Candidates(
        excess=(q[:, -1] - lattice.horizon).astype(float),
        omitted=reached[:, 0],
        split_spend=np.maximum(at_split - treated_later.sum(axis=1), 0),
        split_utility=at_split * gain[:, split - 1] - (treated_later * gain).sum(axis=1),
        least_spend=above_threshold + reached_if_left.sum(axis=1),
        least_utility=above_threshold * lattice.gain[1]
        + (reached_if_left * gain_at(raised)).sum(axis=1),
    )


def _simulate(moves: list[Floats], first_step: int, present: Floats, q: Ints) -> Floats:
    """Algorithm 2: N(t, q(t)) for each sequence and step, from a table of sequences by counts."""
    horizon, reached = q.shape[1], np.zeros(q.shape)
    for step in range(first_step, horizon + 1):
        counts, threshold = np.arange(step + 1), q[:, [step - 1]]
        reached[:, step - 1] = (present * (counts == threshold)).sum(axis=1)
        if step < horizon:
            present = (present * (counts < threshold)) @ moves[step - 1]
    return reached
