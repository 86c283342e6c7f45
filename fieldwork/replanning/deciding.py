"""One step of a real programme, which may be decided more than once as people answer."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...base.arrays import Floats
from ...models.language.constraint import Constraint, Rule
from ...models.over_time.problem import OverTimeAllocation
from .constrained import best_plan, obstacle, treated_today
from .replanner import Planner
from .snapshot import Snapshot, cost_of

_URGENCY = 1e3  # an unfilled place costs this many times the most that a treatment gains


class NewOffers(NamedTuple):
    """The new offers of one step.

    Attributes:
        counts: The people to list, by treatment and state of the step.
        obstacle: Why nobody can be listed, if the constraints can no longer be met.
    """

    counts: Floats
    obstacle: str | None


def decide(
    planner: Planner, step: int, waiting: Floats, treated: Floats, freed: Floats
) -> NewOffers:
    """Re-plan a step, and pass on any places that were given up.

    Asked again once its offers are among the `treated`, it offers nothing more. A constraint that
    earlier steps have broken does not stop later ones, but no cap is passed any further.

    Args:
        planner: The problem, applied to the cohort.
        step: The step to decide.
        waiting: The people who can be listed, in each state of the step.
        treated: Everyone treated so far, by treatment and state. That includes earlier offers of
            this step, which count toward its caps and floors whatever their rank.
        freed: The places of this step that were declined and not refilled, by treatment and state.
            They go to the next in line now, as far as the budget and the constraints allow.
    """
    today = planner.problem.lattice.layer(step)
    offers = _offers_by_price if planner.budget_only else _offers_under_constraints
    after, places = treated.astype(float), freed.sum(axis=1)
    while True:  # each pass may round differently, so go on until one adds nobody
        offered = after[:, today] - treated[:, today]
        still_waiting = waiting - offered.sum(axis=0)
        more, blocked = offers(planner, step, still_waiting, after, places * (not offered.any()))
        if not more.any():
            break
        after[:, today] += more
    return NewOffers(offered, None if offered.any() else blocked)


def _snapshot(planner: Planner, step: int, waiting: Floats, treated: Floats) -> Snapshot:
    """The cohort as it stood before anyone was treated at this step."""
    lattice = planner.problem.lattice
    everyone = (waiting + treated[:, lattice.layer(step)].sum(axis=0))[None]
    snapshot = Snapshot.at_start(everyone)
    for layer in map(lattice.layer, range(1, step)):
        snapshot = snapshot.after(treated[None, :, layer], lattice.costs[:, layer], everyone)
    return snapshot


def _offers_by_price(
    planner: Planner, step: int, waiting: Floats, treated: Floats, places: Floats
) -> tuple[Floats, None]:
    line, lattice = planner.waiting_list(step), planner.problem.lattice
    spent_today = float((treated[:, lattice.layer(step)] * line.costs).sum())
    so_far = np.array([(treated * lattice.costs).sum()])
    snapshot = Snapshot(step, waiting[None], so_far, spent_today=spent_today)
    if places.any():
        worth_treating = snapshot.waiting * (line.gains.max(axis=0) > 0)
        next_in_line = line.fill(worth_treating, places[None, :, None], 0 * line.group)
        refilled = line.within(planner.money_left(snapshot), next_in_line)
        if refilled.any():
            return refilled[0], None
    return planner.replan(snapshot)[0], None


def _offers_under_constraints(
    planner: Planner, step: int, waiting: Floats, treated: Floats, places: Floats
) -> tuple[Floats, str | None]:
    line, layer = planner.waiting_list(step), planner.problem.lattice.layer(step)
    start, already = _snapshot(planner, step, waiting, treated), treated[:, layer]
    nobody = np.zeros_like(already)
    so_far = replace(start, spent=start.spent + cost_of(already[None], line.costs))
    if step > planner.problem.lattice.last_steps.max() or not planner.money_left(so_far):
        return nobody, None
    from_scratch = planner.replan(start)[0]
    more = from_scratch - already
    if from_scratch.any() and more.min() >= 0 and (more.sum(axis=1) >= places).all():
        return more, None

    rest = planner.remaining(step, start.waiting[0], treated[:, : layer.start])
    if already.any():
        rest = rest.with_changes(ranked=False)
    if not rest.lattice.arrivals.any():
        return nobody, None
    allowance = planner.allowance(start)
    limit = None if allowance is None else float(allowance[0]) / planner.scale

    def offers_with(rules: list[Constraint]) -> Floats | None:
        plan = best_plan(rest, planner.scale, planner.markdown, limit, rules)
        if plan is None:
            return None
        return np.asarray(np.round(np.atleast_2d(plan.treated)[:, layer] * planner.scale) - already)

    rules = _given_already(rest, already / planner.scale, places / planner.scale)
    more_or_none = offers_with(rules)
    if more_or_none is None:  # if today's offers alone pass a cap, there is just no more room
        is_full = already.any() and offers_with([]) is not None
        return nobody, None if is_full else obstacle(rest, planner.scale)
    in_order = line.in_rank_order(waiting[None], more_or_none[None])[0]
    if (in_order == more_or_none).all():
        return in_order, None
    # Other people gain other amounts, so a rule on benefit must be checked again. If it no longer
    # holds, fewer are tried, from the back of the list.
    while in_order.any():
        exactly = ((already + in_order) / planner.scale).ravel()
        if offers_with([Rule(lambda view, own=exactly: treated_today(view) == own)]) is not None:  # type: ignore[misc]
            break
        bill = cost_of(in_order[None], line.costs)
        in_order = line.within(0.9 * bill, in_order[None])[0]
    return in_order, None


def _given_already(rest: OverTimeAllocation, already: Floats, places: Floats) -> list[Constraint]:
    """Rules that keep today's earlier offers, and press for the freed places to be filled."""
    rules: list[Constraint] = []
    if already.any():
        least = already.ravel()
        rules.append(Rule(lambda view: treated_today(view) >= least, name="the offers made"))
    if places.any():
        step, wanted = rest.lattice.first_step, already.sum(axis=1) + places
        refill = Rule(lambda view: view.where(step=step).by("treatment").treated >= wanted)
        one_person = rest.program.unit / rest.decision.scale.min()
        rules.append(refill.named("freed places").soft(_URGENCY * one_person))
    return rules
