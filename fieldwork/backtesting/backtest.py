"""`backtest`: fit on one cohort, and replay each policy on the records of another."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...models import fields
from ...models.arrays import Floats
from ...models.errors import InputError
from ...models.over_time.problem import MOST_STEPS, OverTimeAllocation
from ...models.over_time.queues import fill
from ...solvers.solving import solve
from ..fitting.fit import fit
from ..fitting.report import Fit
from ..panel import Panel
from ..replanning.replanner import Planner, Policy, Standing
from ..rosters import records
from ..simulation.policies import fixed_plan
from .report import Backtest, Replay

BUDGETS = (0.05, 0.1, 0.25)
MOST_BUDGETS = 100


def backtest(
    train: Any,
    test: Any,
    budget: float | Sequence[float] = BUDGETS,
    *,
    horizon: int | None = None,
    caution: float | None = None,
) -> Backtest:
    """The failures that each policy would have prevented, with budgets as shares of `test`.

    `train` is a panel or a `Fit`. A failure counts as prevented if the person was treated before
    it, which assumes that treatment always works and that nobody in the records had any. Ties count
    in expectation. The horizon is the test cohort's last step plus one, unless given.
    `caution` is that of `Planner`, for the default policy.
    """
    given = fields.items("budget", budget) if fields.is_list(budget) else [budget]
    shares = sorted({fields.share("budget", share) for share in given})
    if not 1 <= len(shares) <= MOST_BUDGETS:
        raise InputError(f"budget must hold 1 to {MOST_BUDGETS} shares, not {len(shares)}.")
    test = Panel.of(test)
    test.require_outcomes()
    horizon = test.last_step + 1 if horizon is None else horizon
    horizon = fields.whole("horizon", horizon, least=2, most=MOST_STEPS)
    fitted = train if isinstance(train, Fit) else fit(train, bootstrap=0)
    default, paper = (_problem(fitted, model, test, horizon) for model in (None, "prior"))
    ends, planner = test.last_row, Planner(default, whole=False, caution=caution)
    return Backtest(
        model=fitted.model,
        people=len(test.ids),
        failures=int(_failing(test, horizon).sum()),
        censored=int((~test.failed[ends] & (test.step[ends] < horizon - 1)).sum()),
        horizon=horizon,
        replays=tuple(run for share in shares for run in _replays(planner, paper, test, share)),
    )


def replay(problem: OverTimeAllocation, policy: Policy, test: Panel) -> tuple[Floats, Floats]:
    """The people treated and the failures prevented at each step.

    The policy is shown only counts of the signals so far. Outcomes serve to score it.
    """
    grid, groups = problem.grid, records.group_numbers(problem, test)
    failing, last = _failing(test, problem.horizon), test.step[test.last_row]
    untreated = np.ones(len(test.ids))  # each person's chance of being so, over the draws for ties
    treated, prevented = np.zeros((2, problem.horizon - 1))
    standing = Standing.at_start(np.zeros((1, 0)))
    for step in range(1, problem.horizon):
        layer, active = grid.layer(step), untreated * (last >= step)
        states = records.states_at(grid, test, groups, step) - layer.start
        waiting = np.bincount(states, active, layer.stop - layer.start).astype(float)
        counts = policy(replace(standing, waiting=waiting[None]))
        chance = active * np.minimum(counts[0] / np.where(waiting > 0, waiting, 1), 1)[states]
        treated[step - 1], prevented[step - 1] = chance.sum(), chance @ failing
        untreated -= chance
        standing = standing.after(counts, problem.lattice.cost[layer], waiting[None])
    return treated, prevented


def _failing(test: Panel, horizon: int) -> Floats:
    return (test.failed & (test.step < horizon))[test.last_row].astype(float)


def _problem(fitted: Fit, model: str | None, test: Panel, horizon: int) -> OverTimeAllocation:
    """The fitted model, for a cohort of the test's size and groups, which step 1 reveals."""
    problem = fitted.problem(budget=0, horizon=horizon, model=model)
    sizes = np.bincount(records.group_numbers(problem, test), minlength=problem.grid.groups)
    if not problem.groups:
        return replace(problem, size=float(sizes[0]))
    groups = zip(problem.groups, sizes.tolist(), strict=True)
    return replace(problem, groups=[replace(group, size=n) for group, n in groups if n])


def _replays(
    planner: Planner, paper: OverTimeAllocation, test: Panel, share: float
) -> Iterator[Replay]:
    budget = share * len(test.ids)
    default, paper = replace(planner.problem, budget=budget), replace(paper, budget=budget)
    best, plan = solve(default), solve(paper)
    by_paper = Planner(paper, whole=False)
    runs = {
        "default": (default, replace(planner, problem=default).replan, best.objective),
        "replanned": (paper, by_paper.replan, plan.objective),
        "fixed_plan": (paper, fixed_plan(by_paper, plan), plan.objective),
        "act_at_once": _at_once(default, by_rank=True),
        "random": _at_once(default, by_rank=False),
    }
    for name, (problem, policy, promised) in runs.items():
        yield Replay(name, share, promised, *replay(problem, policy, test))


def _at_once(
    problem: OverTimeAllocation, by_rank: bool
) -> tuple[OverTimeAllocation, Policy, float]:
    """The whole budget at step 1, by no model: to those with a warning first, or to anyone."""
    lattice, first = problem.lattice, problem.grid.layer(1)
    place = ((problem.grid.count[first] == 0) & by_rank).astype(np.intp)

    def treat(standing: Standing) -> Floats:
        if standing.step > 1:
            return np.zeros_like(standing.waiting)
        queue = np.bincount(place, standing.waiting[0]).astype(float)
        return np.asarray(standing.waiting * fill(queue, np.array(problem.budget))[place])

    expected = treat(Standing.at_start(lattice.arrivals[None]))
    return problem, treat, float(expected[0] @ lattice.gain[first])
