"""The search for whole treatments, from the fractional optimum to a plan and a bound."""

import numpy as np

from ....base.arrays import Floats, Ints
from ....base.deadline import giving_up_at
from ....base.errors import Refusal
from ....models.over_time.constraints import WholeTreatments
from ....models.over_time.lattice import Lattice
from ....models.over_time.plan import Plan
from ....models.over_time.problem import OverTimeAllocation
from ....models.result import Status
from ...interface import Answer, Outcome, Settings
from ..certify import certify
from ..columns import is_quick_enough_to_check, solve_columns
from ..dates.solver import is_worth_branching, solve_dates
from ..milp.runs import leaving_time_for_a_plan
from ..pricing.scope import budget_left
from .cover import Cover
from .groups import SLIVER, GroupQueues
from .incumbent import Incumbent
from .matching import matched_schedules
from .moves import LocalSearch
from .rows import ScaledRows
from .totals import search_totals

_FEW_GROUPS = 8  # with more, local search has a good plan long before the exact search does
_MOST_IN_A_BEAM = 20_000  # people treated in one group. Past it, rounding loses next to nothing.
_QUICK_DRAWS, _THOROUGH_DRAWS = 10_000, 200_000  # before the other searches, and if they fail


def why_not(problem: OverTimeAllocation) -> str:
    """The end of a sentence that names what the method cannot do here. Empty if it can do all."""
    titles = _titles_of_whole_treatments(problem)
    if not titles:
        return "needs the constraint 'whole-treatments', with no penalty."
    program, decision = problem.program, problem.decision
    obstacles = [f"{native.title!r}, which is native" for native in program.natives]
    obstacles += ["scenarios"] * bool(problem.scenarios)
    obstacles += ["several treatments"] * (problem.lattice.treatments > 1)
    assert program.objective is not None
    expressions = [(row.owner, row.excess) for row in program.rows if row.owner not in titles]
    for owner, expression in *expressions, ("objective", program.objective):
        for block in expression.terms:
            if block.integer and block is not decision.rounds:
                obstacles.append(f"{owner!r}, which has other integers")
            elif block not in program.variables and block not in decision.tallies:
                obstacles.append(f"{owner!r}, which reads single states, or who is left or fails")
    return f"cannot honour {obstacles[0]}. Use milp." if obstacles else ""


def is_worth_searching(problem: OverTimeAllocation) -> bool:
    """Whether the method takes the problem, and its relaxation is likely to be solved quickly."""
    if why_not(problem):
        return False
    relaxed = _relaxed(problem)
    is_quick = is_worth_branching if relaxed.program.has_integers else is_quick_enough_to_check
    return is_quick(relaxed)


def find_plan(
    problem: OverTimeAllocation, settings: Settings, patience: float = 1.0
) -> tuple[Answer, bool]:
    """Search the schedules of a problem to which `why_not` has no objection.

    Args:
        problem: The problem.
        settings: The deadline, where to report progress, and whether any feasible plan will do.
        patience: The share of the time left after which it stops as soon as it has a plan.

    Returns:
        The best plan and the lowest bound, either of which may be missing; and whether they are
        enough, so that no further search is called for.
    """
    settings = leaving_time_for_a_plan(problem, settings)
    incumbent = Incumbent(problem, settings, patience)
    outcome: Outcome = "finished"
    try:
        with giving_up_at(settings.deadline):
            _search(problem, settings, incumbent)
    except TimeoutError:
        outcome = "time_limit"
    except KeyboardInterrupt:
        outcome = "interrupted"
    if outcome == "finished" and settings.out_of_time:
        outcome = "time_limit"
    if incumbent.bound == -np.inf and incumbent.schedules is None:
        outcome = "infeasible"
    return incumbent.answer(outcome), incumbent.is_enough


def _search(problem: OverTimeAllocation, settings: Settings, incumbent: Incumbent) -> None:
    relaxed = _relaxed(problem)
    fractional = _solve_relaxation(relaxed, settings, incumbent)
    if fractional is None:
        return
    people = fractional.by_step_and_group("treated")[problem.lattice.first_step - 1 :]
    lattice, rows = problem.lattice, ScaledRows(relaxed)
    groups = [GroupQueues(lattice, number) for number in range(lattice.groups)]
    affordable = budget_left(problem) / problem.treatment_costs.min(axis=(0, 2)) + 1e-6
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


def _relaxed(problem: OverTimeAllocation) -> OverTimeAllocation:
    """The problem with treatments that may be split, and given in any order."""
    return problem.without(*_titles_of_whole_treatments(problem), "ranked")


def _solve_relaxation(
    relaxed: OverTimeAllocation, settings: Settings, incumbent: Incumbent
) -> Plan | None:
    """Bound the problem by fractional treatments. Returns their plan, if one is found."""
    quiet = Settings(deadline=settings.deadline, any_feasible=settings.any_feasible)
    try:
        if relaxed.program.has_integers:
            answer = solve_dates(relaxed, quiet.with_share_of_time(0.5))
        else:
            answer = solve_columns(relaxed, quiet)
    except Refusal:  # it is too large for them
        return None
    plan = certify(relaxed, answer, "whole")
    incumbent.nodes += answer.nodes or 0
    if plan.status == Status.INFEASIBLE:
        incumbent.tighten(-np.inf)
    elif plan.bound is not None and answer.outcome != "unbounded":
        incumbent.tighten(plan.bound)
    if answer.outcome == "interrupted":
        raise KeyboardInterrupt
    return None if plan.policy is None else plan


def _rounded(people: Floats, groups: list[GroupQueues]) -> Ints:
    """Round each group's running total. Where too few people are there for that, round down."""
    schedules = np.diff(people.cumsum(axis=0).round(), axis=0, prepend=0).astype(np.intp)
    for number, group in enumerate(groups):
        if np.isnan(group.benefits(schedules[None, :, number])).any():
            schedules[:, number] = people[:, number] + SLIVER
    return schedules


def _titles_of_whole_treatments(problem: OverTimeAllocation) -> list[str]:
    return [r.title for r in problem.rules if type(r) is WholeTreatments and r.penalty is None]


def _has_one_strict_queue_in_each_cell(lattice: Lattice) -> bool:
    """Whether the numbers treated by step and group leave a ranked plan no choice."""
    is_held = lattice.mass > 0
    cell, queues = lattice.cell[is_held], lattice.queues
    places = cell * lattice.size + queues.place[is_held]
    has_one_queue = len(np.unique(queues.queue[is_held])) == len(np.unique(cell))
    return has_one_queue and len(np.unique(places)) == len(places)
