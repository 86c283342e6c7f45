"""How many to treat in each state of a step, given all who were treated so far."""

from dataclasses import dataclass, replace

import numpy as np

from ...models.affine import Relation
from ...models.arrays import Floats
from ...models.constraint import Rule
from ...models.over_time.view import OverTimeView
from ..replanning.replanner import Planner, Standing
from ..replanning.rules import audit_of, obstacle


@dataclass(frozen=True, eq=False)
class Decision:
    """New offers by treatment and state of the step, or what stands in the way of any."""

    counts: Floats
    obstacle: str | None
    spent_before: float
    spent_now: float


def decide(
    planner: Planner, step: int, waiting: Floats, treated: Floats, freed: Floats
) -> Decision:
    """Re-plan, and fill the places in `freed`."""
    grid = planner.problem.grid
    standing = Standing.at_start(waiting[None])
    for earlier in range(1, step):
        past = treated[:, grid.layer(earlier)]
        standing = standing.after(past, planner.cost(earlier), waiting[None])
    counts, blocked = _counts(planner, standing, treated[:, grid.layer(step)], freed)
    after = treated.copy()
    after[:, grid.layer(step)] += counts
    before = spent(planner, treated)
    return Decision(counts, blocked, before, spent(planner, after) - before)


def spent(planner: Planner, treated: Floats) -> float:
    """What these treatments take from the budget, with set-up costs."""
    total = float(treated[0] @ planner.problem.lattice.cost)
    if planner.problem.rules:
        fees = audit_of(planner.problem.without("budget"), treated[0] / planner.scale)[1]
        total += fees * planner.scale
    return float(f"{total:.12g}")  # without the solver's last digits


def _counts(
    planner: Planner, standing: Standing, today: Floats, freed: Floats
) -> tuple[Floats, str | None]:
    if planner.budget_only:
        rest = replace(standing, spent=standing.spent + today @ planner.cost(standing.step))
        places = freed.reshape(1, -1, planner.problem.grid.groups).sum(axis=1)
        wanted = np.maximum(planner.replan(rest), planner.from_the_top(rest, places))
        return planner.within_budget(rest, wanted), None
    bound, everyone = planner, replace(standing, waiting=standing.waiting + today)
    if today.any():  # they count toward this step's caps and floors, whatever their rank

        def treated_already(view: OverTimeView) -> Relation:
            now = view.grid.layer(standing.step)
            least: Floats = today[0] / planner.scale
            return view.share[now] * view.lattice.mass[now] >= least

        rules = [*planner.problem.rules, Rule(treated_already)]
        bound = replace(planner, problem=replace(planner.problem, constraints=rules, ranked=False))
    counts = np.maximum(bound.replan(everyone) - today, 0)
    if not counts.any():
        return counts, obstacle(bound.remaining(everyone), planner.scale)
    return planner.in_order(standing, counts), None
