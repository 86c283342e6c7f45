"""Seeded records of synthetic people over time, for examples, tests and benchmarks of fitting."""

import numpy as np

from ..base import fields
from ..models.over_time.priors import BetaPrior, Prior, as_prior
from ..models.over_time.problem import MOST_STEPS
from ..models.over_time.signal import Signal
from ..tables.files import MOST_ROWS
from ..tables.table import Table

_PRIOR, _SIGNAL = BetaPrior(0.5, 8.0), Signal(noise=0.05, exponent=6.0)
_ROUTES = ("school", "college", "mature")


def synthetic_panel(
    size: int = 1200,
    steps: int = 6,
    *,
    prior: Prior = _PRIOR,
    signal: Signal = _SIGNAL,
    relapse: float = 0.0,
    censoring: float = 0.0,
    exiting: float = 0.0,
    seed: int = 0,
) -> Table:
    """Records of warnings and failures from the paper's model, with the prior at step 1.

    The bundled term-records.csv and next-term-records.csv have a relapse of 0.2, and seeds 1 and 2.

    Args:
        size: The number of people.
        steps: How many steps they are followed for.
        prior: The distribution of their risks of failing at each step.
        signal: How a risk gives warnings.
        relapse: The chance that a person draws a new risk after each step, which the paper's
            model does not allow.
        censoring: The chance that a person is followed no further after each step.
        exiting: The chance that a person who does not fail leaves out of danger after each step.
        seed: Fixes the draw.

    Returns:
        A table with the columns id, step, signal and failed, and with `exiting` also exited.
    """
    steps = fields.whole("steps", steps, least=1, most=MOST_STEPS - 1)
    size = fields.whole("size", size, least=1, most=MOST_ROWS // steps)
    relapse, censoring = fields.share("relapse", relapse), fields.share("censoring", censoring)
    exiting = fields.share("exiting", exiting)
    random = np.random.default_rng(fields.whole("seed", seed))
    nodes = as_prior(prior).nodes(2.0**-9)
    risks, weights = nodes.p, np.exp(nodes.log_weight)
    chances, weights = signal.chance(risks), weights / weights.sum()

    person, kind, rows = np.arange(1, size + 1), random.choice(len(risks), size, p=weights), []
    for step in range(1, steps + 1):
        warned, failed, lost, changed = random.random((4, len(person)))
        failed = failed < risks[kind]
        exited = ~failed & (lost < exiting)
        rows.append([person, np.full_like(person, step), warned < chances[kind], failed, exited])
        kind[changed < relapse] = random.choice(len(risks), np.sum(changed < relapse), p=weights)
        staying = ~failed & (lost >= exiting + (1 - exiting) * censoring)
        person, kind = person[staying], kind[staying]
    columns = np.hstack(rows)
    columns = columns[:, np.argsort(columns[0], kind="stable")]
    names = ["id", "step", "signal", "failed", *["exited"] * (exiting > 0)]
    return Table.of(dict(zip(names, columns, strict=False)))


def synthetic_marks(
    size: int = 1200, steps: int = 6, *, late: float = 0.05, persistence: float = 0.8, seed: int = 0
) -> Table:
    """Records of students with marks and traits, for fitting a risk score.

    Each student has a hidden level of trouble, which drifts from step to step. It lowers marks,
    makes missed work likelier and, with the traits, sets the chance of withdrawing. The bundled
    term-marks.csv and next-term-marks.csv have the defaults, and seeds 1 and 2.

    Args:
        size: The number of students.
        steps: The length of the term.
        late: The share who enrol at step 2 or 3.
        persistence: The correlation of a student's trouble between one step and the next.
        seed: Fixes the draw.

    Returns:
        A table with the columns id, step, signal (the work was missed, or marked under 40),
        failed, mark (blank if it was missed), entry_route and part_time.
    """
    steps = fields.whole("steps", steps, least=1, most=MOST_STEPS - 1)
    size = fields.whole("size", size, least=1, most=MOST_ROWS // steps)
    late, persistence = fields.share("late", late), fields.share("persistence", persistence)
    random = np.random.default_rng(fields.whole("seed", seed))
    route = random.choice(len(_ROUTES), size, p=[0.6, 0.25, 0.15])
    part_time = (random.random(size) < 0.3).astype(int)
    entry = np.minimum(1 + (random.random(size) < late) * random.integers(1, 3, size), steps)
    usual_log_odds = -4.8 + 0.35 * route + 0.5 * part_time

    trouble, enrolled, rows = random.normal(size=size), np.ones(size, bool), []
    for step in range(1, steps + 1):
        mark = np.clip(np.rint(random.normal(66 - 11 * trouble, 8)), 0, 100)
        missed = random.logistic(size=size) < 1.3 * trouble - 3
        failed = random.logistic(size=size) < usual_log_odds + 1.4 * trouble
        here = enrolled & (entry <= step)
        row = [np.arange(1, size + 1), np.full(size, step), missed | (mark < 40), failed]
        rows.append(np.array([*row, np.where(missed, -1, mark), route, part_time], int)[:, here])
        enrolled &= ~(here & failed)
        trouble = random.normal(persistence * trouble, np.sqrt(1 - persistence**2))
    stacked = np.hstack(rows)
    names = ("id", "step", "signal", "failed", "mark", "entry_route", "part_time")
    columns = dict(zip(names, stacked[:, np.argsort(stacked[0], kind="stable")], strict=True))
    columns["mark"] = np.where(columns["mark"] < 0, np.nan, columns["mark"])
    columns["entry_route"] = np.array(_ROUTES)[columns["entry_route"]]
    return Table.of(columns)
