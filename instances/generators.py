"""Seeded random instances, with the edges on which solvers go wrong drawn often."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from ..models import fields
from ..models.over_time.passes import Backward
from ..models.over_time.priors import BetaPrior, DiscretePrior, MixturePrior, Prior
from ..models.over_time.problem import MOST_STEPS, OverTimeAllocation
from ..models.over_time.signal import Signal
from ..models.over_time.utilities import Eligibility, Prevention

# How often each kind is drawn.
PRIOR_KINDS = {"beta": 0.3, "near-0": 0.2, "near-1": 0.1, "mixture": 0.2, "discrete": 0.2}
BUDGET_KINDS = {"share": 0.65, "breakpoint": 0.2, "zero": 0.04, "everyone": 0.04, "above": 0.07}


def random_over_time(
    seed: int | Sequence[int],
    *,
    most_steps: int = 10,
    horizon: int | None = None,
    prior: str | None = None,
    budget: str | None = None,
) -> OverTimeAllocation:
    """The paper's own problem, for one group under a budget. It can always be saved as a file.

    The horizon is from 1 to `most_steps` unless it is given. `prior` and `budget` fix the kind,
    from `PRIOR_KINDS` and `BUDGET_KINDS`. A seed may be several numbers, such as (campaign, item).
    """
    seeds = fields.items("seed", seed) if fields.is_list(seed) else (seed,)
    rng = np.random.default_rng([fields.whole("seed", part) for part in seeds])
    steps = rng.integers(1, 1 + fields.whole("most_steps", most_steps, least=1, most=MOST_STEPS))
    problem = OverTimeAllocation(
        horizon=int(steps) if horizon is None else horizon,
        budget=0,
        prior=_prior(rng, _kind(rng, "prior", prior, PRIOR_KINDS)),
        size=None if rng.random() < 0.8 else round(_spread(rng, 10, 1e6)),
        prior_step=int(rng.random() < 0.3),
        signal=Signal(
            noise=0 if rng.random() < 0.5 else _spread(rng, 0.005, 0.49),
            exponent=1 if rng.random() < 0.6 else _spread(rng, 0.3, 8),
        ),
        utility=Prevention() if rng.random() < 0.7 else Eligibility(_spread(rng, 0.02, 0.95)),
    )
    kind = _kind(rng, "budget", budget, BUDGET_KINDS)
    return replace(problem, budget=_budget(rng, kind, problem))


def _kind(rng: Generator, field: str, given: str | None, chances: dict[str, float]) -> str:
    drawn = str(rng.choice(list(chances), p=list(chances.values())))
    return drawn if given is None else fields.choice(field, given, chances)


def _prior(rng: Generator, kind: str) -> Prior:
    if kind == "beta":
        return BetaPrior(_spread(rng, 0.1, 10), _spread(rng, 0.3, 30))
    if kind == "near-0":
        return BetaPrior(_spread(rng, 0.01, 0.5), _spread(rng, 0.3, 300))
    if kind == "near-1":
        return BetaPrior(_spread(rng, 1, 100), _spread(rng, 0.02, 0.5))
    count = int(rng.integers(2, 4) if kind == "mixture" else rng.integers(1, 7))
    weights = [_spread(rng, 0.02, 1) for _ in range(count)]
    if kind == "mixture":
        parts = rng.choice(["beta", "near-0", "near-1", "discrete"], count, p=[0.5, 0.3, 0.1, 0.1])
        return MixturePrior([_prior(rng, part) for part in parts], weights)
    # The first risk is never an end, so that someone is still there at step 1.
    ends = [place > 0 and rng.random() < 0.15 for place in range(count)]
    risks = [int(rng.integers(2)) if end else _spread(rng, 0.003, 0.99) for end in ends]
    return DiscretePrior(risks, weights)


def _budget(rng: Generator, kind: str, problem: OverTimeAllocation) -> float:
    if kind == "breakpoint":
        return _spend_at_price(problem, rng.uniform(0.02, 1) * problem.lattice.gain.max())
    shares = {
        "share": _spread(rng, 1e-4, 0.1) if rng.random() < 0.4 else _spread(rng, 0.03, 0.99),
        "zero": 0.0,
        "everyone": 1.0,
        "above": _spread(rng, 1.01, 10),
    }
    return float(f"{shares[kind] * problem.sizes[0]:.12g}")


def _spend_at_price(problem: OverTimeAllocation, price: float) -> float:
    """What the best policy at a price spends. It splits no state, so this is a breakpoint."""
    lattice = problem.lattice
    reward = lattice.gain - price
    treat = (Backward(problem.grid, lattice.move)(reward) == reward).astype(float)
    return float(lattice.present(treat) @ treat)


def _spread(rng: Generator, low: float, high: float) -> float:
    """A log-uniform number of three digits, as a person would type it."""
    return float(f"{np.exp(rng.uniform(np.log(low), np.log(high))):.3g}")
