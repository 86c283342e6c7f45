"""The policies that re-planning is compared with. Each decides everything in advance."""

from dataclasses import replace

import numpy as np

from ...models.arrays import Floats
from ...models.over_time.constraints import MaxRounds
from ...models.over_time.plan import Plan
from ...models.over_time.queues import fill
from ..replanning.replanner import SLIVER, Planner, Policy, Standing
from ..replanning.rules import feasible_plan


def fixed_plan(planner: Planner, plan: Plan, random: np.random.Generator | None = None) -> Policy:
    """The plan's thresholds, while the budget lasts. `random` rounds to whole people.

    A state that the plan splits gets its planned number of places. Taking the share ρ of whoever
    comes would leave places empty while people in that very state go without.
    """
    assert plan.policy is not None
    most = np.where(plan.policy > 1 - SLIVER, np.inf, plan.treated * planner.scale)

    def treat(standing: Standing) -> Floats:
        wanted = np.minimum(standing.waiting, most[plan.problem.grid.layer(standing.step)])
        if random is not None:
            wanted = np.minimum(np.floor(wanted + random.random(wanted.shape)), standing.waiting)
        return planner.within_budget(standing, wanted)

    return treat


def all_at(planner: Planner, step: int) -> Policy:
    """The whole budget at one step, from the head of the queue."""
    lattice = planner.problem.lattice
    worthwhile = lattice.gain[lattice.layer(step)] >= 0

    def treat(standing: Standing) -> Floats:
        if standing.step != step:
            return np.zeros_like(standing.waiting)
        return planner.within_budget(standing, standing.waiting * worthwhile)

    return treat


def best_single_step(planner: Planner) -> int:
    """The step at which `all_at` does best in a large population."""
    problem, lattice = planner.problem, planner.problem.lattice

    def utility(step: int) -> float:
        states = planner.queue(step) + problem.grid.layer(step).start
        mass = lattice.mass[states] * (lattice.gain[states] >= 0)
        covered = fill(mass * lattice.cost[states], np.array(problem.budget))
        return float(covered * mass @ lattice.gain[states])

    return max(range(1, problem.horizon + 1), key=utility)


def places(planner: Planner, one_round: bool = False) -> Floats | None:
    """The whole people to treat by step and group under the constraints, or None if none fit."""
    rules = [*planner.problem.rules, *[MaxRounds(1)] * one_round]
    plan = feasible_plan(replace(planner.problem, constraints=rules), planner.scale)
    return None if plan is None else np.round(plan.by_step_and_group("treated") * planner.scale)


def equal_places(planner: Planner) -> Floats:
    """The same share of every group at step 1, as near as whole people and the budget allow."""
    problem = planner.problem
    sizes = np.round(problem.sizes * planner.scale)
    share = min(problem.budget / (problem.sizes @ problem.costs[0]), 1.0)
    start = Standing.at_start(np.zeros((1, problem.grid.starts[1])))
    wanted = np.zeros_like(start.waiting)
    wanted[0, : len(sizes)] = np.diff(np.ceil((share * sizes).cumsum()), prepend=0)
    table = np.zeros(problem.costs.shape)
    table[0] = planner.within_budget(start, wanted)[0, : len(sizes)]
    return table


def by_schedule(planner: Planner, schedule: Floats) -> Policy:
    """Fill `schedule[step − 1, group]` places from the head of each group's queue."""

    def treat(standing: Standing) -> Floats:
        open_now = np.tile(schedule[standing.step - 1], (len(standing.waiting), 1))
        return planner.from_the_top(standing, open_now)

    return treat


def by_lottery(schedule: Floats, random: np.random.Generator) -> Policy:
    """Fill `schedule[step − 1, group]` places with no regard to anyone's signals."""

    def treat(standing: Standing) -> Floats:
        treated = np.zeros_like(standing.waiting)
        if (open_now := schedule[standing.step - 1]).any():
            waiting = standing.waiting.reshape(len(treated), -1, len(open_now)).astype(int)
            others = waiting.sum(axis=1)
            to_draw = np.minimum(open_now.astype(int), others)
            for position in range(waiting.shape[1]):
                others -= waiting[:, position]
                drawn = random.hypergeometric(waiting[:, position], others, to_draw)
                treated.reshape(waiting.shape)[:, position] = drawn
                to_draw -= drawn
        return treated

    return treat
