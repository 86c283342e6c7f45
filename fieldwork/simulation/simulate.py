"""`simulate`: how the policies fare on finite cohorts, under a hard budget."""

from typing import Any

import numpy as np

from ...base import fields
from ...base.arrays import Ints
from ...base.errors import InputError
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ...solvers import Settings
from ...solvers.parts import from_plan, solve_with
from ..playing.priority import require_a_priority_rule
from ..playing.simulated import Outcome, objective_unit
from ..replanning.adapting import expected_entrants, for_cohort
from ..replanning.checks import in_shares, over_time
from ..replanning.replanner import Planner
from .contest import contests_by_index, contests_in
from .report import Simulation
from .truth import cohorts_in_each, scenario_weights, true_problems

MOST_PEOPLE = 100_000_000
MOST_COHORTS = 1_000_000
MOST_DRAWS = 10**9  # cohorts times states


def simulate(
    problem: OverTimeAllocation,
    *,
    size: int | None = None,
    cohorts: int | None = None,
    truth: OverTimeAllocation | None = None,
    plan: Plan | None = None,
    caution: float | None = None,
    seed: int = 0,
) -> Simulation:
    """Run re-planning, a fixed plan and simpler policies on the same simulated cohorts.

    Where people stay after a treatment, the policies are the plan's index and a greedy rule. At
    each step the index serves the states where it is above 0, then the plan's places in those where
    it is 0, and then others, as far as the plan will not need the money later.

    Args:
        problem: The planner's model. With scenarios, the cohorts are drawn from them by weight.
        size: The people in each cohort, late entrants included. By default the problem's size, or
            1,000 if its amounts are shares. The budget and constraints grow in proportion.
        cohorts: How many to draw, at least 2. By default 1,000, and fewer under constraints.
        truth: A problem whose risks, signals and efficacy are the real ones, if the planner's are
            wrong. By default the planner is right.
        plan: A result of `solve` for another problem, to follow as the policy `fixed_plan` until
            the money runs out. By default that policy follows this problem's own best plan.
        caution: The share by which re-planning marks down the benefit of later steps. By default
            0.05 with `rates`, and otherwise 0.
        seed: Fixes every random draw. By default 0.

    Returns:
        Each policy's utility in each cohort, beside the large-population bound. If the problem has
        no plan in whole people, there are no outcomes and `obstacle` says why.

    Raises:
        InputError: An argument is malformed, or there are over 100,000,000 people, 1,000,000
            cohorts, or 10⁹ cohorts times states.
        Refusal: Re-planning cannot honour part of the problem, which the message names.

    Example:
        >>> from forestall.models import BetaPrior, OverTimeAllocation
        >>> problem = OverTimeAllocation(prior=BetaPrior(1, 5), horizon=4, budget=0.1)
        >>> means = simulate(problem, size=500, cohorts=100).means
        >>> means["random"] < means["replanned"] < means["full_knowledge"]
        True
    """
    problem, seed = over_time("problem", problem, may_stay=True), fields.whole("seed", seed)
    people_stay = bool(problem.repeatable_treatments)
    if plan is not None:
        problem.require_that_the_treated_leave("simulate with another `plan`")
        from_plan(problem, plan)  # refuses a plan for other steps, groups or treatments
    if caution is not None:
        problem.require_that_the_treated_leave("re-planning with `caution`")
    entrants = _whole_entrants(problem, size)
    scale = float(entrants.sum() / problem.sizes.sum())
    problem = for_cohort(problem, entrants, scale)
    if people_stay:
        require_a_priority_rule(problem)
    best = _solved(problem)
    report: dict[str, Any] = {
        "size": int(entrants.sum()),
        "seed": seed,
        "budget": problem.budget * scale if problem.has_budget else None,
        "misspecified": truth is not None or plan is not None,
    }
    if best.policy is None:
        count = _cohort_count(problem, cohorts, default=2)
        return Simulation(
            **report, cohorts=count, bound=None, promised=None, outcomes={}, obstacle=best.message
        )

    schedule = best.spend if problem.scenarios else None
    planner = Planner(problem, scale, caution=caution, schedule=schedule)
    count = _cohort_count(planner.problem, cohorts, _default_cohorts(planner))
    source = problem if truth is None else over_time("truth", truth, may_stay=people_stay)
    is_right = truth is None and not problem.scenarios
    truths = [planner.problem] if is_right else true_problems(planner.problem, source)
    random = np.random.default_rng(seed)
    if people_stay:
        contests = contests_by_index(planner, truths, best)
    else:
        contests = contests_in(planner, truths, best, plan, entrants, random)
    drawn = cohorts_in_each(source, count, random)
    parts = [
        batch
        for contest, own in zip(contests, drawn.tolist(), strict=False)
        for batch in contest.batches(own, entrants, random)
    ] or [{}]
    names = [name for name in parts[0] if all(name in part for part in parts)]
    scenarios = [
        own.name for own, n in zip(source.scenarios, drawn, strict=False) for _ in range(n)
    ]
    unit = objective_unit(planner.problem, scale)
    bound = _bound(best, truths, source, is_planners=truth is None)
    return Simulation(
        **report,
        cohorts=count,
        bound=None if bound is None else bound * unit,
        promised=_promise(best if plan is None else plan) * unit,
        outcomes={name: Outcome.joined([part[name] for part in parts]) for name in names},
        scenarios=tuple(scenarios) if contests else (),
        obstacle=None if contests else "no plan treats whole people.",
    )


def _whole_entrants(problem: OverTimeAllocation, size: int | None) -> Ints:
    """Whole people by step of entry and group, in the problem's proportions."""
    if size is None:
        size = 1000 if in_shares(problem) else round(problem.sizes.sum())
    total = fields.whole("size", size, least=1, most=MOST_PEOPLE)
    expected = expected_entrants(problem).T
    so_far = np.round(expected.cumsum() / expected.sum() * total)
    entrants = np.diff(so_far, prepend=0).astype(np.intp).reshape(expected.shape).T
    if not (sizes := entrants.sum(axis=0)).all():
        empty = problem.all_groups[sizes.argmin()].name
        raise InputError(f"a size of {total:,} leaves nobody in group {empty!r}. Raise it.")
    return np.ascontiguousarray(entrants)


def _default_cohorts(planner: Planner) -> int:
    """As many as take some seconds, given how each step is decided."""
    if planner.problem.repeatable_treatments:
        return min(max(10_000_000 // planner.problem.lattice.size, 10), 500)
    if planner.budget_only:
        return 1000
    by_milp = max(200 // planner.problem.horizon, 5)
    by_rounding = min(40_000 // planner.problem.lattice.size, 200)
    return max(by_rounding, by_milp) if planner.rounds_a_linear_program else by_milp


def _cohort_count(problem: OverTimeAllocation, cohorts: int | None, default: int) -> int:
    most = min(MOST_DRAWS // problem.lattice.size, MOST_COHORTS)
    if cohorts is None:
        return min(default, most)
    return fields.whole("cohorts", cohorts, least=2, most=most)


def _solved(problem: OverTimeAllocation) -> Plan:
    return solve_with(problem, "auto", Settings())


def _bound(
    best: Plan, truths: list[OverTimeAllocation], source: OverTimeAllocation, is_planners: bool
) -> float | None:
    """The large-population optimum. For "worst-share" it is that of total utility."""
    if is_planners:
        is_share = source.objective == "worst-share"
        return (_solved(source.with_changes(objective="total")) if is_share else best).bound
    bounds = [_solved(truth).bound for truth in truths]
    return None if None in bounds else float(scenario_weights(source) @ np.array(bounds))


def _promise(plan: Plan) -> float:
    assert plan.objective is not None
    if plan.problem.objective == "worst-share":
        return float(plan.totals()["benefit"][0])
    return plan.objective
