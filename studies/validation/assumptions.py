"""How far Theorem 5.1's form is from optimal once each of its assumptions is dropped."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator

from ...base import fields
from ...base.arrays import Floats
from ...base.report import Columns, Report, records
from ...instances.generators import random_over_time
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.utilities import CustomUtility, Prevention, Utility
from ...solvers.parts import MOST_STEPS
from ..jobs import run_campaign
from .form import TIE, threshold_shortfall
from .instances import instance_numbers


def _staircase(rng: Generator, horizon: int) -> Utility:
    """Any shape that the theorem allows: steps up in p, each of which shrinks over time."""
    cuts = np.sort(np.r_[0, rng.random(3) ** 3])
    drops = rng.random((horizon, len(cuts))) ** 4 * (rng.random((horizon, len(cuts))) < 0.5)
    heights = drops[::-1].cumsum(axis=0)[::-1] + 1e-3 * rng.random(len(cuts))
    return CustomUtility(lambda t, p: (p[:, None] >= cuts) @ heights[t - 1], cuts[1:].tolist())


def _fading(rng: Generator, horizon: int) -> Utility:
    """Treatment works less well at high risk: (1 − p)^a times Eq. (2), for a from 0.5 to 4."""
    power = rng.uniform(0.5, 4)
    return CustomUtility(lambda t, p: (1 - p) ** power * Prevention().value(t, p, horizon))


def _ripening(rng: Generator, horizon: int) -> Utility:
    """Treatment works better later: (t / T)^a times Eq. (2), for a from 0.5 to 4."""
    power = rng.uniform(0.5, 4)
    return CustomUtility(lambda t, p: (t / horizon) ** power * Prevention().value(t, p, horizon))


@dataclass(frozen=True)
class _Draws:
    """A way to draw instances, and whether the form should be optimal on them."""

    utility: Callable[[Generator, int], Utility]
    priors: tuple[str, ...]
    holds: bool


_SMOOTH = ("beta", "near-0", "near-1")
CASES = {
    "none": _Draws(_staircase, _SMOOTH, holds=True),
    "no point mass": _Draws(_staircase, ("discrete",), holds=True),
    "utility rises with p": _Draws(_fading, _SMOOTH, holds=False),
    "utility falls with t": _Draws(_ripening, _SMOOTH, holds=False),
}


@dataclass(frozen=True, eq=False, repr=False)
class Shortfalls(Report):
    """By the assumption dropped, the share of each instance's optimum that the form loses."""

    seed: int
    shortfalls: Mapping[str, Floats]

    @property
    def succeeded(self) -> bool:
        """False if there is a counterexample where the form should be optimal."""
        return all(self.shortfalls[name].max() <= TIE for name, c in CASES.items() if c.holds)

    @property
    def title(self) -> str:
        count = len(self.shortfalls["none"])
        return f"Theorem 5.1 without its assumptions: {count:,} instances of each, seed {self.seed}"

    def facts(self) -> Mapping[str, object]:
        return {"loss": "the share of the optimum that the best plan of threshold form misses"}

    def tables(self) -> Mapping[str, Columns]:
        losses = [np.where(shares > TIE, shares, 0) for shares in self.shortfalls.values()]
        return {
            "By the assumption dropped": {
                "dropped": list(self.shortfalls),
                "suboptimal": [np.count_nonzero(loss) for loss in losses],
                "mean_loss": [loss.mean() for loss in losses],
                "worst_loss": [loss.max() for loss in losses],
                "worst_instance": [loss.argmax() if loss.any() else None for loss in losses],
            }
        }

    def fields(self) -> Mapping[str, object]:
        count = len(self.shortfalls["none"])
        return {"instances": count, "seed": self.seed, "cases": records(self.columns())}


def validate_without_assumptions(
    count: int = 300,
    *,
    seed: int = 0,
    most_steps: int = 10,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Shortfalls:
    """Measure what Algorithm 1 loses once each of Theorem 5.1's assumptions is dropped.

    Args:
        count: How many instances to draw for each assumption, up to 1,000,000.
        seed: Fixes the instances.
        most_steps: The longest horizon to draw, up to 24.
        workers: The number of local processes. By default one for each core, if there are
            100 instances for each.
        executor: Where to run the instances in place of local processes, such as a Dask cluster.

    Returns:
        By the assumption dropped, the share of each instance's optimum that Algorithm 1 misses.

    Raises:
        InputError: If a number is out of range.
    """
    most_steps = fields.whole("most_steps", most_steps, least=1, most=MOST_STEPS)
    job = partial(_shortfalls, fields.whole("seed", seed), most_steps)
    numbers = instance_numbers(count)
    rows = list(run_campaign(job, numbers, workers, executor))
    return Shortfalls(seed, dict(zip(CASES, np.array(rows).T, strict=True)))


def case_instance(dropped: str, seed: int, number: int, most_steps: int = 10) -> OverTimeAllocation:
    """The instance that the study draws under this number."""
    case = CASES[fields.choice("dropped", dropped, CASES)]
    rng = np.random.default_rng([number, seed, 1])
    prior = str(rng.choice(case.priors))
    problem = random_over_time((seed, number), most_steps=most_steps, prior=prior, budget="share")
    return replace(problem, utility=case.utility(rng, problem.horizon), ranked=False)


def _shortfalls(seed: int, most_steps: int, number: int) -> list[float]:
    return [threshold_shortfall(case_instance(name, seed, number, most_steps)) for name in CASES]
