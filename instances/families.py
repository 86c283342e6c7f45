"""Seeded families of over-time instances, each drawn from a size and a seed."""

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from ..models.over_time import constraints as rules
from ..models.over_time.chain import Chain
from ..models.over_time.group import Group
from ..models.over_time.priors import BetaPrior
from ..models.over_time.problem import OverTimeAllocation
from ..models.over_time.scenario import Scenario
from ..models.over_time.treatment import Treatment


def regions(groups: int, random: Generator) -> OverTimeAllocation:
    """Groups of equal size over 52 steps, under a cap of twice the even share, and parity."""
    return OverTimeAllocation(
        groups=[Group(f"g{at + 1}", 1, _prior(random)) for at in range(groups)],
        horizon=52,
        budget=groups / 10,
        constraints=[rules.StepCap(groups / 260), rules.TreatmentParity(0.02)],
    )


def visits(steps: int, random: Generator) -> OverTimeAllocation:
    """At most eight rounds."""
    return OverTimeAllocation(
        prior=_prior(random), horizon=steps, budget=0.1, constraints=[rules.MaxRounds(8)]
    )


def fees(steps: int, random: Generator) -> OverTimeAllocation:
    """A set-up cost for each round, and a least batch."""
    limits = rules.SetupCost(round(random.uniform(0.5, 3), 2)), rules.MinBatch(8)
    return OverTimeAllocation(
        prior=_prior(random), horizon=steps, size=2000, budget=200, constraints=limits
    )


def clinic(states: int, random: Generator) -> OverTimeAllocation:
    """A chain with up to five moves from each state, arrivals, two treatments and two caps."""
    horizon, sources = 26, np.arange(states).repeat(5)
    reach = max(states // 10, 2)
    targets = np.clip(sources + random.integers(-reach, reach + 1, len(sources)), 0, states - 1)
    moves = csr_array(
        (random.dirichlet(np.ones(5), states).ravel(), (sources, targets)), (states,) * 2
    )
    moves.data = np.minimum(moves.data, 1)
    failure = np.sort(random.beta(0.4, 15, states))
    return OverTimeAllocation(
        chain=Chain(
            [str(at) for at in range(states)], random.dirichlet(np.ones(states)), failure, moves
        ),
        horizon=horizon,
        arrivals=random.integers(0, 100, horizon).tolist(),
        budget=400,
        treatments=[Treatment("call", 1, 0.3), Treatment("tutor", 4, 0.9)],
        constraints=[rules.StepCap(25), rules.TreatmentCap("tutor", 160)],
    )


def doubts(scenarios: int, random: Generator) -> OverTimeAllocation:
    """One schedule over 24 steps for several priors, by the worst share."""
    return OverTimeAllocation(
        scenarios=[Scenario(f"s{at + 1}", _prior(random)) for at in range(scenarios)],
        horizon=24,
        budget=0.1,
        objective="worst-share",
    )


def schools(groups: int, random: Generator) -> OverTimeAllocation:
    """Whole treatments in small groups, with parity of benefit. Larger ones have longer terms."""
    people = _small_groups(groups, random)
    return OverTimeAllocation(
        groups=people,
        horizon=4 + 2 * groups,
        budget=40 * groups,
        constraints=[rules.WholeTreatments(), rules.BenefitParity(0.002)],
    )


def campaigns(groups: int, random: Generator) -> OverTimeAllocation:
    """Whole treatments, set-up costs, a cap and parity all at once."""
    limits = rules.SetupCost(groups), rules.StepCap(12 * groups), rules.TreatmentParity(0.01)
    return OverTimeAllocation(
        groups=_small_groups(groups, random),
        horizon=2 + 4 * groups,
        budget=60 * groups,
        constraints=[rules.WholeTreatments(), *limits],
    )


def _prior(random: Generator) -> BetaPrior:
    return BetaPrior(round(random.uniform(0.3, 1), 2), round(random.uniform(15, 60), 1))


def _small_groups(count: int, random: Generator) -> list[Group]:
    sizes = random.integers(150, 700, count).tolist()
    return [Group(f"g{at + 1}", size, _prior(random)) for at, size in enumerate(sizes)]
