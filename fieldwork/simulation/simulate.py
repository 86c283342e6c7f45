"""`simulate`: how the policies fare on finite cohorts, under a hard budget."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...models import fields
from ...models.arrays import Floats, Ints
from ...models.errors import InputError
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ...solvers.interface import Settings
from ...solvers.over_time.given import from_plan
from ...solvers.solving import solve_with
from ..replanning.adapting import expected_entrants, for_cohort
from ..replanning.checks import in_shares, over_time
from ..replanning.replanner import Planner
from ..replanning.snapshot import Policy, Snapshot
from . import policies
from .foresight import LEAST_CLASSES, full_knowledge, risk_decides_all
from .report import Outcome, Simulation
from .scoring import Scorer, objective_unit
from .truth import with_true_people
from .world import World

MOST_PEOPLE = 100_000_000
MOST_COHORTS = 1_000_000
MOST_DRAWS = 10**9  # cohorts times states
_NUMBERS_AT_ONCE = 1_000_000  # that a batch of cohorts holds for each policy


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
            0.05 with `rates` or a fitted score, and otherwise 0.
        seed: Fixes every random draw. By default 0.

    Returns:
        Each policy's utility in each cohort, beside the large-population bound. If the problem has
        no plan in whole people, there are no outcomes and `obstacle` says why.

    Raises:
        InputError: An argument is malformed or past a size limit.
        Refusal: Re-planning cannot honour part of the problem, which the message names.

    Example:
        >>> from forestall.models import BetaPrior, OverTimeAllocation
        >>> problem = OverTimeAllocation(prior=BetaPrior(1, 5), horizon=4, budget=0.1)
        >>> means = simulate(problem, size=500, cohorts=100).means
        >>> means["random"] < means["replanned"] < means["full_knowledge"]
        True
    """
    problem, seed = over_time("problem", problem), fields.whole("seed", seed)
    if plan is not None:
        from_plan(problem, plan)  # refuses a plan for other steps, groups or treatments
    entrants = _whole_entrants(problem, size)
    scale = float(entrants.sum() / problem.sizes.sum())
    problem = for_cohort(problem, entrants, scale)
    best = _solved(problem)
    report: dict[str, Any] = {
        "size": int(entrants.sum()),
        "seed": seed,
        "budget": problem.budget * scale,
        "misspecified": truth is not None or plan is not None,
    }
    if best.policy is None:
        count = _cohort_count(problem, cohorts, default=2)
        nothing = {"bound": None, "promised": None, "outcomes": {}, "obstacle": best.message}
        return Simulation(cohorts=count, **report, **nothing)  # type: ignore[arg-type]

    schedule = best.spend if problem.scenarios else None
    planner = Planner(problem, scale, caution=caution, schedule=schedule)
    count = _cohort_count(planner.problem, cohorts, _default_cohorts(planner))
    source = problem if truth is None else over_time("truth", truth)
    truths = _truths(planner, source, is_planners=truth is None)
    random = np.random.default_rng(seed)
    contests = _contests(planner, truths, best, plan, entrants, random)
    drawn = _cohorts_in_each(source, count, random)
    parts = list(_play(contests, drawn, entrants, random)) if contests else [{}]
    names = [name for name in parts[0] if all(name in part for part in parts)]
    unit = objective_unit(planner.problem, scale)
    bound = _bound(best, truths, source, is_planners=truth is None)
    return Simulation(
        **report,
        cohorts=count,
        bound=None if bound is None else bound * unit,
        promised=_promise(best if plan is None else plan) * unit,
        outcomes={name: Outcome.joined([part[name] for part in parts]) for name in names},
        scenarios=tuple(
            scenario.name
            for scenario, own in zip(source.scenarios, drawn, strict=False)
            for _ in range(own * bool(contests))
        ),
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


# The models that cohorts are drawn from: the truth, or each of its scenarios


def _truths(
    planner: Planner, source: OverTimeAllocation, is_planners: bool
) -> list[OverTimeAllocation]:
    if is_planners and not source.scenarios:
        return [planner.problem]
    models = [source.in_scenario(scenario.name) for scenario in source.scenarios] or [source]
    return [with_true_people(planner.problem, model) for model in models]


def _weights(source: OverTimeAllocation) -> Floats:
    weights = np.array([scenario.weight for scenario in source.scenarios] or [1.0])
    return np.asarray(weights / weights.sum())


def _cohorts_in_each(source: OverTimeAllocation, count: int, random: np.random.Generator) -> Ints:
    """Each scenario's share of the cohorts, rounded at random so that means stay unbiased."""
    if not source.scenarios:
        return np.array([count])
    so_far = np.floor(_weights(source).cumsum()[:-1] * count + random.random())
    return np.diff(so_far, prepend=0, append=count).astype(np.intp)


def _bound(
    best: Plan, truths: list[OverTimeAllocation], source: OverTimeAllocation, is_planners: bool
) -> float | None:
    """The large-population optimum. For "worst-share" it is that of total utility."""
    if is_planners:
        is_share = source.objective == "worst-share"
        return (_solved(source.with_changes(objective="total")) if is_share else best).bound
    bounds = [_solved(truth).bound for truth in truths]
    return None if None in bounds else float(_weights(source) @ np.array(bounds))


def _promise(plan: Plan) -> float:
    assert plan.objective is not None
    if plan.problem.objective == "worst-share":
        return float(plan.totals()["benefit"][0])
    return plan.objective


# Playing the policies


@dataclass(frozen=True, eq=False)
class _Contest:
    """The policies, and one world in which they meet."""

    planner: Planner
    truth: OverTimeAllocation
    world: World
    policies: dict[str, Policy]


def _contests(
    planner: Planner,
    truths: list[OverTimeAllocation],
    best: Plan,
    given: Plan | None,
    entrants: Ints,
    random: np.random.Generator,
) -> list[_Contest]:
    """One for each truth. Empty if the constraints allow no plan in whole people."""
    places = None
    if not planner.budget_only and (places := policies.best_places(planner)) is None:
        return []
    lottery = policies.equal_places(planner, entrants) if places is None else places
    contests = []
    for truth in truths:
        acting, world = planner, World.of(truth.lattice, planner.problem.lattice)
        if (
            world is None
        ):  # the planner cannot place these people, so only its schedule carries over
            acting, world = replace(planner, problem=truth), World.of(truth.lattice, truth.lattice)
            assert world is not None
        if planner.schedule is None and acting is planner:
            rivals = _with_own_model(planner, best, places, random)
        else:
            scheduled = policies.by_schedule(acting, policies.scheduled_places(acting, best))
            rivals = {} if planner.schedule is None else {"replanned": acting.replan}
            rivals["fixed_plan"] = scheduled
        if given is not None:
            rivals["fixed_plan"] = policies.given_plan(acting, given, random)
        rivals["random"] = policies.by_lottery(acting, lottery, random)
        contests.append(_Contest(acting, truth, world, rivals))
    return contests


def _with_own_model(
    planner: Planner, best: Plan, places: Floats | None, random: np.random.Generator
) -> dict[str, Policy]:
    """The policies of a planner who can place each person in a state of its model."""
    if places is None:
        return {
            "replanned": planner.replan,
            "fixed_plan": policies.fixed_plan(planner, best, random),
            "one_time": policies.all_at(planner, policies.best_single_step(planner)),
        }
    # Thresholds treat however many reach them, which no cap or floor would stand. Places do not.
    rivals = {"replanned": planner.replan, "fixed_plan": policies.by_schedule(planner, places)}
    if (once := policies.best_places(planner, one_round=True)) is not None:
        rivals["one_time"] = policies.by_schedule(planner, once)
    return rivals


def _play(
    contests: list[_Contest], drawn: Ints, entrants: Ints, random: np.random.Generator
) -> Iterator[dict[str, Outcome]]:
    """Every policy's outcome in each batch of cohorts, with `drawn[n]` cohorts in contest n."""
    from tqdm import tqdm

    steps = int(drawn.sum()) * len(entrants)
    with tqdm(total=steps, desc="simulate", disable=None, leave=False, delay=1) as bar:
        for contest, cohorts in zip(contests, drawn.tolist(), strict=True):
            planner, truth, world = contest.planner, contest.truth, contest.world
            batch = _batch_size(contest, entrants)
            for done in range(0, cohorts, batch):
                people = world.draw_entrants(entrants, min(batch, cohorts - done), random)
                scorer = Scorer(planner, truth, world)
                acting = list(contest.policies.values())
                for played in world.play(acting, people, random, not planner.budget_only):
                    scorer.add(played)
                    bar.update(len(people))
                outcomes = {name: scorer.outcome(at) for at, name in enumerate(contest.policies)}
                if planner.budget_only and risk_decides_all(truth):
                    budget = float(planner.money_left(Snapshot.at_start(np.zeros((1, 0))))[0])
                    utility = full_knowledge(truth, world, people, budget, random)
                    outcomes["full_knowledge"] = Outcome(utility)
                yield outcomes


def _batch_size(contest: _Contest, entrants: Ints) -> int:
    for_one = max(contest.world.most_moves, 3 * LEAST_CLASSES * np.count_nonzero(entrants))
    if not contest.planner.budget_only:  # every step is kept for the recheck
        for_one = max(for_one, contest.world.lattice.gains.size)
    return max(_NUMBERS_AT_ONCE // for_one, 1)
