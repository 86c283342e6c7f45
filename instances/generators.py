"""Seeded random instances, with the edges on which solvers go wrong drawn often."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from ..base import fields
from ..base.arrays import Floats
from ..models.over_time.priors import BetaPrior, DiscretePrior, MixturePrior, Prior
from ..models.over_time.problem import MOST_STEPS, OverTimeAllocation
from ..models.over_time.signal import Signal
from ..models.over_time.utilities import Eligibility, Prevention

# How often each kind is drawn.
PRIOR_KINDS = {"beta": 0.3, "near-0": 0.2, "near-1": 0.1, "mixture": 0.2, "discrete": 0.2}
BUDGET_KINDS = {
    "spread": 0.55,  # one that the optimum spreads over three steps or more
    "breakpoint": 0.2,  # the same, and it splits no state
    "share": 0.17,  # any share of the population
    "zero": 0.02,
    "everyone": 0.02,
    "above": 0.04,
}
SPREAD = 3  # the steps at which an optimum must spend to be a real test of Algorithm 1

_MOST_DRAWS = 30  # of a population on which some budget is spread
_PRICES_TRIED = 6  # on each population


def random_over_time(
    seed: int | Sequence[int],
    *,
    most_steps: int = 10,
    horizon: int | None = None,
    prior: str | None = None,
    budget: str | None = None,
) -> OverTimeAllocation:
    """A random instance of the paper's own problem: one group, under a budget alone.

    Most populations are best treated all at once, which tests little. So for the budgets "spread"
    and "breakpoint", the population is drawn again until the optimum spends at three steps or
    more, if the horizon and the kind of prior allow that.

    Args:
        seed: A whole number, or several, such as (campaign, instance).
        most_steps: The longest horizon to draw.
        horizon: The horizon, if it is not to be drawn.
        prior: The kind of prior, if it is not to be drawn: "beta", "near-0", "near-1", "mixture"
            or "discrete".
        budget: The kind of budget, if it is not to be drawn: "spread", "breakpoint", "share",
            "zero", "everyone" or "above".

    Returns:
        A problem that can always be saved as a file.

    Raises:
        InputError: If a seed is negative or a kind is unknown.

    Example:
        >>> random_over_time(0, horizon=6, budget="zero").budget
        0.0
    """
    seeds = fields.items("seed", seed) if fields.is_list(seed) else (seed,)
    rng = np.random.default_rng([fields.whole("seed", part) for part in seeds])
    most_steps = fields.whole("most_steps", most_steps, least=1, most=MOST_STEPS)
    budget_kind = _kind(rng, "budget", budget, BUDGET_KINDS)

    def population(least_steps: int) -> OverTimeAllocation:
        steps = int(rng.integers(min(least_steps, most_steps), most_steps + 1))
        prior_kind = _kind(rng, "prior", prior, PRIOR_KINDS)
        return _population(rng, steps if horizon is None else horizon, prior_kind)

    if budget_kind not in ("spread", "breakpoint"):
        problem = population(least_steps=1)
        return replace(problem, budget=_rounded(_share(rng, budget_kind) * problem.sizes[0]))
    for _ in range(_MOST_DRAWS):
        problem = population(least_steps=SPREAD + 1)  # the last step gains nothing
        spend = _most_spread_optimum(rng, problem)
        if np.count_nonzero(spend) >= SPREAD or problem.horizon <= SPREAD:
            break
    if budget_kind == "breakpoint":
        return replace(problem, budget=float(spend.sum()))
    return replace(problem, budget=_rounded(spend.sum() * rng.uniform(0.9, 1.1)))


def _population(rng: Generator, horizon: int, prior_kind: str) -> OverTimeAllocation:
    return OverTimeAllocation(
        horizon=horizon,
        budget=0,
        prior=_prior(rng, prior_kind),
        size=None if rng.random() < 0.8 else round(_log_uniform(rng, 10, 1e6)),
        prior_step=int(rng.random() < 0.3),
        signal=Signal(
            noise=0 if rng.random() < 0.5 else _log_uniform(rng, 0.005, 0.49),
            exponent=1 if rng.random() < 0.6 else _log_uniform(rng, 0.3, 8),
        ),
        utility=Prevention() if rng.random() < 0.7 else Eligibility(_log_uniform(rng, 0.02, 0.95)),
    )


def _kind(rng: Generator, field: str, given: str | None, chances: dict[str, float]) -> str:
    drawn = str(rng.choice(list(chances), p=list(chances.values())))
    return drawn if given is None else fields.choice(field, given, chances)


def _prior(rng: Generator, kind: str) -> Prior:
    if kind == "beta":
        return BetaPrior(_log_uniform(rng, 0.1, 10), _log_uniform(rng, 0.3, 30))
    if kind == "near-0":
        return BetaPrior(_log_uniform(rng, 0.01, 0.5), _log_uniform(rng, 0.3, 300))
    if kind == "near-1":
        return BetaPrior(_log_uniform(rng, 1, 100), _log_uniform(rng, 0.02, 0.5))
    count = int(rng.integers(2, 4) if kind == "mixture" else rng.integers(1, 7))
    weights = [_log_uniform(rng, 0.02, 1) for _ in range(count)]
    if kind == "mixture":
        parts = rng.choice(["beta", "near-0", "near-1", "discrete"], count, p=[0.5, 0.3, 0.1, 0.1])
        return MixturePrior([_prior(rng, part) for part in parts], weights)
    # The first risk is never an end, so that someone is still there at step 1.
    ends = [place > 0 and rng.random() < 0.15 for place in range(count)]
    risks = [int(rng.integers(2)) if end else _log_uniform(rng, 0.003, 0.99) for end in ends]
    return DiscretePrior(risks, weights)


def _share(rng: Generator, kind: str) -> float:
    """The budget, as a share of the population."""
    shares = {
        "share": _log_uniform(rng, 1e-4, 0.1)
        if rng.random() < 0.4
        else _log_uniform(rng, 0.03, 0.99),
        "zero": 0.0,
        "everyone": 1.0,
        "above": _log_uniform(rng, 1.01, 10),
    }
    return shares[kind]


def _most_spread_optimum(rng: Generator, problem: OverTimeAllocation) -> Floats:
    """The spending by step of the best policy at whichever of a few random prices is most spread.

    The best policy at a price splits no state, so its total is a breakpoint of the budget curve.
    """
    lattice, schedules = problem.lattice, []
    for price in rng.uniform(0.02, 1, _PRICES_TRIED) * lattice.gain.max():
        reward = lattice.gain - price
        best = lattice.best_values(reward)[0]
        policy = ((best == reward) & (reward > 0)).astype(float)
        schedules.append(lattice.by_cell(lattice.present(policy) * policy).ravel())
    return max(schedules, key=np.count_nonzero)


def _rounded(budget: float) -> float:
    return float(f"{budget:.12g}")


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    """A log-uniform number of three digits, as a person would type it."""
    return float(f"{np.exp(rng.uniform(np.log(low), np.log(high))):.3g}")
