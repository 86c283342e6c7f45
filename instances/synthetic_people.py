"""Seeded tables of synthetic people, for examples, tests and benchmarks of targeting."""

import numpy as np
from scipy.special import expit

from ..base import fields
from ..models.targeting.problem import MOST_PEOPLE
from ..tables.table import Table

_REGIONS = np.array(["north", "east", "south", "west"], object)
_AGES = np.array(["under 25", "25 to 54", "55 and over"], object)


def synthetic_people(size: int = 2000, seed: int = 0) -> Table:
    """A table with the columns id, risk, region, age, cost and eligible.

    Risk differs by region and age, and cost by region, so that parity and budgets have a price.

    Args:
        size: The number of people.
        seed: The seed of the draw. The defaults give the bundled outreach.csv.
    """
    size = fields.whole("size", size, least=1, most=MOST_PEOPLE)
    random = np.random.default_rng(fields.whole("seed", seed))
    region = random.choice(4, size, p=[0.35, 0.3, 0.2, 0.15])
    age = random.choice(3, size, p=[0.3, 0.5, 0.2])
    log_odds = np.array([-1.5, -1.3, -0.9, -1.7])[region] + np.array([0.4, 0.0, -0.3])[age]
    risk = expit(log_odds + random.normal(0, 1.1, size))
    cost = np.array([100, 100, 120, 160])[region] * random.lognormal(0, 0.25, size)
    return Table.of(
        {
            "id": np.arange(1, size + 1),
            "risk": risk.round(4),
            "region": _REGIONS[region],
            "age": _AGES[age],
            "cost": cost.round().astype(int),
            "eligible": (random.random(size) < 0.92).astype(int),
        }
    )
