"""The search for whole treatments, from the fractional optimum to a plan and a bound."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ....base.arrays import Floats, Ints
from ....base.deadline import OutOfTime, giving_up_at
from ....models.over_time.lattice import Lattice
from ....models.over_time.plan import Plan
from ....models.over_time.problem import OverTimeAllocation
from ....models.result import Status
from ...interface import Answer, Settings
from ..pricing.scope import budget_left
from ..simple_plans import leaving_time_for_a_plan
from .cover import Cover
from .groups import SLIVER, GroupQueues
from .incumbent import Incumbent
from .matching import matched_schedules
from .moves import LocalSearch
from .rows import ScaledRows
from .totals import search_totals

_FEW_GROUPS = 8  # with more, local search has a good plan long before the exact search does
_MOST_IN_A_BEAM = 20_000  # people treated in one group. Past it, rounding loses next to nothing.
_SHORT_OF_ONE = 1e-6  # of a treatment, by which dividing the budget may fall short through rounding
_QUICK_DRAWS, _THOROUGH_DRAWS = 10_000, 200_000  # before the other searches, and if they fail


def find_plan(problem: OverTimeAllocation, settings: Settings) -> Answer:
    """The best plan and the lowest bound that the searches find. Either may be missing."""
    fractional = settings.start
    if not isinstance(fractional, Plan):
        return Answer(None, outcome="failed", message="the fractional problem is too large.")
    if fractional.status == Status.INFEASIBLE:
        return Answer(None, outcome="infeasible")
    settings = leaving_time_for_a_plan(problem, settings)
    incumbent = Incumbent(problem, settings)
    incumbent.nodes = fractional.nodes or 0
    if fractional.bound is not None:
        incumbent.tighten(fractional.bound)
    if fractional.policy is not None:
        with suppress(OutOfTime), giving_up_at(settings.deadline):
            _search(problem, fractional, settings, incumbent)
    if incumbent.bound == -np.inf and incumbent.schedules is None:
        return incumbent.answer("infeasible")
    answer = incumbent.answer("time_limit" if settings.out_of_time else "finished")
    if answer.decision is None and not answer.stopped_early:
        return replace(answer, message="its search found no plan, and no proof that there is none.")
    return answer


def _search(
    problem: OverTimeAllocation, fractional: Plan, settings: Settings, incumbent: Incumbent
) -> None:
    people = fractional.by_step_and_group("treated")[problem.lattice.first_step - 1 :]
    lattice, rows = problem.lattice, ScaledRows(fractional.problem)
    groups = [GroupQueues(lattice, number) for number in range(lattice.groups)]
    affordable = budget_left(problem) / problem.treatment_costs.min(axis=(0, 2)) + _SHORT_OF_ONE
    most = np.minimum(affordable, [group.entrants for group in groups]).astype(int)

    local_search = LocalSearch(rows, groups, settings)
    has_exact_search = rows.read_only_totals and most.max() <= _MOST_IN_A_BEAM

    def match_benefits(draws: int) -> None:
        if incumbent.schedules is None and rows.benefit[:-1].nnz:
            benefits = fractional.by_step_and_group("benefit").sum(axis=0)
            plans = matched_schedules(rows, people, benefits, groups, draws)
            local_search.offer_first_feasible(plans, incumbent)

    if not has_exact_search:
        match_benefits(_QUICK_DRAWS)
    if not has_exact_search or len(groups) > _FEW_GROUPS:
        local_search.improve(_rounded(people, groups), incumbent)
    if has_exact_search and not incumbent.is_enough:
        by_group = zip(groups, most.tolist(), people.sum(axis=0), strict=True)
        covers = [Cover(group, limit, total) for group, limit, total in by_group]
        try:
            is_exact = problem.ranked and _has_one_strict_queue_in_each_cell(lattice)
            search_totals(rows, covers, incumbent, settings, is_exact)
        finally:
            incumbent.nodes += sum(cover.nodes for cover in covers)
        if not incumbent.is_enough:
            start = _rounded(people, groups) if incumbent.schedules is None else incumbent.schedules
            local_search.improve(start, incumbent)
    if not incumbent.is_enough:
        match_benefits(_THOROUGH_DRAWS)


def _rounded(people: Floats, groups: list[GroupQueues]) -> Ints:
    """Round each group's running total. Where too few people are there for that, round down."""
    schedules = np.diff(people.cumsum(axis=0).round(), axis=0, prepend=0).astype(np.intp)
    for number, group in enumerate(groups):
        if np.isnan(group.benefits(schedules[None, :, number])).any():
            schedules[:, number] = people[:, number] + SLIVER
    return schedules


def _has_one_strict_queue_in_each_cell(lattice: Lattice) -> bool:
    """Whether the numbers treated by step and group leave a ranked plan no choice."""
    is_held = lattice.mass > 0
    cell, queues = lattice.cell[is_held], lattice.queues
    places = cell * lattice.size + queues.place[is_held]
    has_one_queue = len(np.unique(queues.queue[is_held])) == len(np.unique(cell))
    return has_one_queue and len(np.unique(places)) == len(places)
