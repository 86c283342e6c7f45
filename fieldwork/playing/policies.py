"""The policies that re-planning is compared with. Each decides everything in advance.

A table of `places` holds whole people by step, group and treatment.
"""

from dataclasses import replace

import numpy as np

from ...base.arrays import Floats, Ints
from ...base.errors import Refusal
from ...models.over_time.constraints import MaxRounds, WholeTreatments
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ...solvers import Settings
from ...solvers.parts import planned_schedule, solve_once
from ..replanning.constrained import feasible_plan
from ..replanning.replanner import Planner
from ..replanning.snapshot import Policy, Snapshot
from ..replanning.waiting_list import SLIVER, totals_by
from .seeing import states_as_seen
from .world import draw_lots


def fixed_plan(planner: Planner, plan: Plan, random: np.random.Generator | None = None) -> Policy:
    """A plan for the planner's own problem, while the money lasts.

    A state that the plan treats in part gets its planned number of places. Taking the share ρ of
    whoever comes would leave places empty while people in that very state go without. `random`
    rounds to whole people.
    """
    rule, planned = np.atleast_2d(plan.rule), np.atleast_2d(plan.treated).sum(axis=0)
    fraction = rule.sum(axis=0)
    most = np.where(fraction > 1 - SLIVER, np.inf, planned * planner.scale)
    mix = np.divide(rule, fraction, np.zeros(rule.shape), where=fraction > 0)
    return _by_state(planner, mix, most, plan.fees, random)


def given_plan(planner: Planner, plan: Plan, random: np.random.Generator) -> Policy:
    """A plan for another problem, while the money lasts, as `evaluate` follows it.

    It treats the plan's fraction of each state. If the plan is for scenarios, or for states of
    another kind, it follows the plan's schedule of spending.
    """
    states = states_as_seen(planner.problem.lattice, plan.problem.lattice)
    if plan.problem.scenarios or states is None:
        return by_schedule(planner, scheduled_places(planner, plan))
    rule = np.atleast_2d(plan.rule)[:, states]
    return _by_state(planner, rule, np.full(len(states), np.inf), plan.fees, random)


def _by_state(
    planner: Planner,
    fractions: Floats,
    most: Floats,
    fees: float,
    random: np.random.Generator | None,
) -> Policy:
    """Give each treatment to its fraction of those in each state, counting at most `most`."""

    def treat(snapshot: Snapshot) -> Floats:
        layer, waiting = planner.problem.lattice.layer(snapshot.step), snapshot.waiting[:, None]
        if not fractions[:, layer].any():
            return planner.waiting_list(snapshot.step).nobody(len(waiting))
        wanted = np.minimum(waiting, most[layer]) * fractions[:, layer]
        if random is not None:
            so_far = np.floor(wanted.cumsum(axis=1) + random.random(waiting.shape))
            wanted = np.diff(np.minimum(so_far, waiting), axis=1, prepend=0)
        money = planner.money_left(snapshot) - fees * planner.scale
        return planner.waiting_list(snapshot.step).within(money, wanted)

    return treat


def with_timing(planner: Planner, timing: str) -> Planner:
    """The same planner under another of a problem's timings, such as "at-once"."""
    return replace(planner, problem=planner.problem.with_changes(timing=timing))


def at_best_step(planner: Planner) -> Policy:
    """The timing "at-once", held back until the step at which it does most."""
    at_once, lattice = with_timing(planner, "at-once"), planner.problem.lattice
    large = replace(at_once, whole=False)

    def utility(step: int) -> float:
        everyone = lattice.mass[None, lattice.layer(step)] * planner.scale
        treated = large.replan(Snapshot(step, everyone, np.zeros(1)))
        return float((treated * lattice.gains[:, lattice.layer(step)]).sum())

    best = max(range(1, lattice.horizon + 1), key=utility)

    def treat(snapshot: Snapshot) -> Floats:
        if snapshot.step == best:
            return at_once.replan(snapshot)
        return at_once.waiting_list(snapshot.step).nobody(len(snapshot.waiting))

    return treat


def best_places(planner: Planner, one_round: bool = False) -> Floats | None:
    """The places of the best plan in whole people under the constraints, or None if none fit."""
    rules = [*planner.problem.rules, *[MaxRounds(1)] * one_round]
    problem = planner.problem.with_changes(constraints=rules)
    plan = _without_a_milp(problem) if planner.scale == 1 else None
    plan = plan or feasible_plan(problem, planner.scale)
    if plan is None:
        return None
    treated = np.array(plan.totals("step", "group", "treatment")["treated"])
    return np.reshape(np.round(treated * planner.scale), plan.problem.treatment_costs.shape)


def _without_a_milp(problem: OverTimeAllocation) -> Plan | None:
    """A plan for a problem in people, if the quicker search for whole treatments finds one."""
    problem = problem.with_changes(constraints=[*problem.rules, WholeTreatments()])
    try:
        plan = solve_once(problem, "whole", Settings()) if problem.ranked else None
    except Refusal:
        return None
    return None if plan is None or plan.policy is None else plan


def scheduled_places(planner: Planner, plan: Plan) -> Floats:
    """The places that a plan's spending buys."""
    people = planned_schedule(plan) * planner.scale / planner.problem.treatment_costs
    if planner.problem.rules:  # change that is kept for the next step could break a cap there
        return np.asarray(np.floor(people + 1e-6))
    return np.asarray(np.diff(np.floor(people.cumsum(axis=0) + 1e-6), axis=0, prepend=0))


def equal_places(planner: Planner, entrants: Ints) -> Floats:
    """The same share of everyone as they enter, with the treatment that does most for the money."""
    problem, lattice = planner.problem, planner.problem.lattice
    best = int((lattice.gains @ lattice.arrivals / (lattice.costs @ lattice.arrivals)).argmax())
    for_everyone = (entrants * problem.treatment_costs[..., best]).sum()
    share = min(problem.budget * planner.scale / for_everyone, 1.0)
    places = np.zeros(problem.treatment_costs.shape)
    so_far = np.ceil(share * entrants.cumsum() - SLIVER)
    places[..., best] = np.diff(so_far, prepend=0).reshape(entrants.shape)
    return places


def by_schedule(planner: Planner, places: Floats) -> Policy:
    """Fill each group's places from the front of its line, while the money lasts."""

    def treat(snapshot: Snapshot) -> Floats:
        line = planner.waiting_list(snapshot.step)
        wanted = line.fill(snapshot.waiting, places[snapshot.step - 1].T[None])
        return line.within(planner.money_left(snapshot), wanted)

    return treat


def by_lottery(planner: Planner, places: Floats, random: np.random.Generator) -> Policy:
    """Fill each group's places with no regard to anyone's state, while the money lasts."""

    def treat(snapshot: Snapshot) -> Floats:
        line, today = planner.waiting_list(snapshot.step), places[snapshot.step - 1].T[None]
        if not today.any():
            return line.nobody(len(snapshot.waiting))
        # Places that cannot be paid for are cut before the draw, so that ranks play no part.
        paid_for = line.within(planner.money_left(snapshot), line.fill(snapshot.waiting, today))
        today = totals_by(line.group, paid_for, today.shape[-1]).astype(np.intp)
        return draw_lots(snapshot.waiting.astype(np.intp), line.group, today, random).astype(float)

    return treat
