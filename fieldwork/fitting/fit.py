"""From last year's records to a model of this year's people."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ...models import fields
from ...models.errors import InputError
from ...models.over_time.problem import MOST_GROUPS
from ...models.over_time.states import MOST_STATES
from ..fitting.grid import Grid
from ..panel import Panel
from .candidates import RATES, Candidates, choose, compare
from .estimates import GroupFit
from .families import FAMILIES
from .histories import Histories, Tally
from .report import DESCRIPTIONS, Fit

MODELS = ("auto", "prior", *DESCRIPTIONS)
MOST_FITTED_STEPS = 730  # the most whose rates fit in an instance file
FEWEST_RESAMPLES, MOST_RESAMPLES = 40, 100_000


def fit(panel: Any, *, model: str = "auto", bootstrap: int = 200, seed: int = 0) -> Fit:
    """Fit every model to a panel, or to a table with a panel's usual columns, and choose one.

    "auto" takes the simplest model whose held-out likelihood is within one standard error of the
    best, and "prior" does so among the paper's models. Each group gets its own parameters.
    Intervals come from `bootstrap` resamples of people; 0 leaves them out.
    """
    model, seed = fields.choice("model", model, MODELS), fields.whole("seed", seed)
    bootstrap = _resamples(bootstrap)
    panel = _fittable(Panel.of(panel))
    with threadpool_limits(1):  # on thousands of small products, threads only wait for each other
        return _fit(panel, model, bootstrap, seed)


def _fit(panel: Panel, model: str, bootstrap: int, seed: int) -> Fit:
    random = np.random.default_rng(seed)
    parts = [Candidates.of(Histories.of(panel, at), random) for at in range(len(panel.groups))]

    held_out = {name: np.concatenate([p.held_out(name) for p in parts]) for name in FAMILIES}
    paper_model = choose(held_out)
    held_out[RATES] = np.concatenate([part.held_out(RATES, paper_model) for part in parts])
    model = {"auto": choose(held_out), "prior": paper_model}.get(model, model)

    groups = []
    for name, part in zip(panel.groups, parts, strict=True):
        tally = part.histories.tally(part.histories.people)
        group = GroupFit(name, tally, part.priors, model, paper_model)
        groups.append(group.bootstrapped(_resampled(part.histories, bootstrap, random)))
    return Fit(tuple(groups), panel.grouped, compare(held_out), bootstrap, seed)


def _resampled(histories: Histories, count: int, random: np.random.Generator) -> Iterator[Tally]:
    from tqdm import trange

    for _ in trange(count, desc="bootstrap", delay=1, leave=False, disable=None):
        yield histories.tally(histories.resample(random))


def _resamples(bootstrap: object) -> int:
    count = fields.whole("bootstrap", bootstrap, most=MOST_RESAMPLES)
    if 0 < count < FEWEST_RESAMPLES:
        raise InputError(
            f"bootstrap of {count} is too few for an interval. Give {FEWEST_RESAMPLES} or more"
            " resamples, or 0 for none."
        )
    return count


def _fittable(panel: Panel) -> Panel:
    panel.require_outcomes()
    if panel.last_step > MOST_FITTED_STEPS:
        raise InputError(
            f"the panel has {panel.last_step:,} steps, and the most that can be fitted is"
            f" {MOST_FITTED_STEPS:,}. Use longer steps."
        )
    most = min(MOST_GROUPS, MOST_STATES // Grid(panel.last_step + 1, memory=True).size)
    if len(panel.groups) > most:
        raise InputError(
            f"the panel has {len(panel.groups):,} groups, and the most for {panel.last_step:,}"
            f" steps is {most}. Merge those that are alike."
        )
    people = np.bincount(panel.group)
    failures = np.bincount(panel.group, panel.failed[panel.last_row]).astype(int)
    for name, size, failed in zip(panel.groups, people, failures, strict=True):
        if size < 2 or not failed:
            whose, remedy = "the panel", "Check the column that marks failures, or add records."
            if panel.grouped:
                whose, remedy = f"group {name!r}", "Merge it with another, or fit without groups."
            lack = "only one person" if failed else "no failures"
            raise InputError(f"{whose} has {lack}, so its risks cannot be estimated. {remedy}")
    return panel
