"""Seeded records of synthetic people over time, for examples, tests and benchmarks of fitting."""

import numpy as np

from ..models import fields
from ..models.over_time.priors import BetaPrior, Prior, as_prior
from ..models.over_time.problem import MOST_STEPS
from ..models.over_time.signal import Signal
from ..models.table import Table
from .tables import MOST_ROWS

_PRIOR, _SIGNAL = BetaPrior(0.5, 8.0), Signal(noise=0.05, exponent=6.0)


def synthetic_panel(
    size: int = 1200,
    steps: int = 6,
    *,
    prior: Prior = _PRIOR,
    signal: Signal = _SIGNAL,
    relapse: float = 0.0,
    censoring: float = 0.0,
    seed: int = 0,
) -> Table:
    """Columns id, step, signal and failed, from the paper's model with the prior at step 1.

    After each step a person draws a new risk with chance `relapse`, which the paper's model does
    not allow, and is followed no further with chance `censoring`. The bundled term-records.csv
    and next-term-records.csv have a relapse of 0.2, and seeds 1 and 2.
    """
    steps = fields.whole("steps", steps, least=1, most=MOST_STEPS - 1)
    size = fields.whole("size", size, least=1, most=MOST_ROWS // steps)
    relapse, censoring = fields.share("relapse", relapse), fields.share("censoring", censoring)
    random = np.random.default_rng(fields.whole("seed", seed))
    nodes = as_prior(prior).nodes(2.0**-9)
    risks, weights = nodes.p, np.exp(nodes.log_weight)
    chances, weights = signal.chance(risks), weights / weights.sum()

    person, kind, rows = np.arange(1, size + 1), random.choice(len(risks), size, p=weights), []
    for step in range(1, steps + 1):
        warned, failed, lost, changed = random.random((4, len(person)))
        failed = failed < risks[kind]
        rows.append([person, np.full_like(person, step), warned < chances[kind], failed])
        kind[changed < relapse] = random.choice(len(risks), np.sum(changed < relapse), p=weights)
        staying = ~failed & (lost >= censoring)
        person, kind = person[staying], kind[staying]
    columns = np.hstack(rows)
    columns = columns[:, np.argsort(columns[0], kind="stable")]
    return Table.of(dict(zip(("id", "step", "signal", "failed"), columns, strict=True)))
