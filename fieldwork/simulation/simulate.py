"""`simulate`: how the policies fare on finite cohorts, under a hard budget."""

from collections.abc import Iterator

import numpy as np

from ...models import fields
from ...models.arrays import Floats, Ints
from ...models.errors import InputError
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ...solvers.solving import solve
from ..replanning.checks import in_shares, over_time
from ..replanning.replanner import Planner, Policy, Standing
from ..replanning.rules import audit_of
from . import policies
from .foresight import full_knowledge
from .report import Outcome, Simulation
from .world import World, with_true_people

MOST_PEOPLE = 100_000_000
MOST_COHORTS = 1_000_000
MOST_DRAWS = 10**9  # cohorts times states
_HELD = 200_000  # cohorts times the states of one step, at once


def simulate(
    problem: OverTimeAllocation,
    *,
    size: int | None = None,
    cohorts: int | None = None,
    truth: OverTimeAllocation | None = None,
    caution: float | None = None,
    seed: int = 0,
) -> Simulation:
    """Run re-planning and its rivals on the same `cohorts`, each of `size` people.

    `size` is the problem's by default, or 1,000 if its budget is a share. The budget and the
    constraints grow in proportion with it. `cohorts` is 1,000 by default, or a few where every
    step of each needs the MILP. `truth` gives the real risks, signals and efficacy, if the
    planner's are wrong. `caution` is that of `Planner`.
    """
    problem, seed = over_time("problem", problem), fields.whole("seed", seed)
    sizes = _sizes(problem, size)
    scale = sizes.sum() / problem.sizes.sum()
    planner = Planner.of(problem, sizes, scale, caution)
    count, planned = _cohorts(planner, cohorts), planner.problem
    real = planned if truth is None else with_true_people(planned, over_time("truth", truth))
    plan = solve(planned)
    ideal = plan if truth is None else solve(real)

    random = np.random.default_rng(seed)
    rivals = _policies(planner, plan, random) if plan.policy is not None else {}
    parts = list(_batches(planner, real, rivals, sizes, count, random)) if rivals else [{}]
    unit = scale if problem.objective == "total" else 1.0
    return Simulation(
        size=int(sizes.sum()),
        cohorts=count,
        seed=seed,
        budget=planned.budget * scale,
        bound=None if ideal.bound is None else ideal.bound * unit,
        promised=None if plan.objective is None else plan.objective * unit,
        misspecified=truth is not None,
        outcomes={name: Outcome.joined([part[name] for part in parts]) for name in parts[0]},
        obstacle=None if rivals else plan.message or "no plan treats whole people.",
    )


def _sizes(problem: OverTimeAllocation, size: int | None) -> Ints:
    """Whole people in each group, in the problem's proportions."""
    if size is None:
        size = 1000 if in_shares(problem) else round(problem.sizes.sum())
    total = fields.whole("size", size, least=1, most=MOST_PEOPLE)
    ends = np.round(problem.sizes.cumsum() / problem.sizes.sum() * total)
    if not (sizes := np.diff(ends, prepend=0).astype(np.intp)).all():
        empty = problem.all_groups[sizes.argmin()].name
        raise InputError(f"a size of {total:,} leaves nobody in group {empty!r}. Raise it.")
    return np.asarray(sizes)


def _cohorts(planner: Planner, cohorts: int | None) -> int:
    most = min(MOST_DRAWS // planner.problem.grid.size, MOST_COHORTS)
    if cohorts is None:
        return min(1000 if planner.budget_only else max(200 // planner.problem.horizon, 5), most)
    return fields.whole("cohorts", cohorts, least=2, most=most)


def _policies(planner: Planner, plan: Plan, random: np.random.Generator) -> dict[str, Policy]:
    if planner.budget_only:
        return {
            "replanned": planner.replan,
            "fixed_plan": policies.fixed_plan(planner, plan, random),
            "one_time": policies.all_at(planner, policies.best_single_step(planner)),
            "random": policies.by_lottery(policies.equal_places(planner), random),
        }
    # Thresholds treat however many reach them, which no cap or floor would stand. Places do not.
    if (schedule := policies.places(planner)) is None:
        return {}
    once = policies.places(planner, one_round=True)
    return {
        "replanned": planner.replan,
        "fixed_plan": policies.by_schedule(planner, schedule),
        **({} if once is None else {"one_time": policies.by_schedule(planner, once)}),
        "random": policies.by_lottery(schedule, random),
    }


def _batches(
    planner: Planner,
    truth: OverTimeAllocation,
    rivals: dict[str, Policy],
    sizes: Ints,
    cohorts: int,
    random: np.random.Generator,
) -> Iterator[dict[str, Outcome]]:
    from tqdm import tqdm

    world, horizon = World(planner.problem, truth), truth.horizon
    widest = max(world.grid.starts[-1] - world.grid.starts[-2], 60 * len(sizes))
    batch = max(_HELD // widest, 1) if planner.budget_only else 1
    with tqdm(total=cohorts * horizon, desc="simulate", disable=None, leave=False, delay=1) as bar:
        for done in range(0, cohorts, batch):
            arrivals = world.arrivals(sizes, min(batch, cohorts - done), random)
            benefit = np.zeros((len(rivals), len(arrivals), len(sizes)))
            for standings, gained in world.play(list(rivals.values()), arrivals, random):
                benefit, ends = benefit + gained, standings
                bar.update(len(arrivals))
            played = zip(rivals, ends, benefit, strict=True)
            outcomes = {name: _outcome(planner, end, gains, sizes) for name, end, gains in played}
            if planner.budget_only and not truth.grid.memory:  # rates say nothing of anyone's p
                budget = float(planner.left(Standing.at_start(np.zeros((1, 0))))[0])
                outcomes["full_knowledge"] = Outcome(
                    full_knowledge(truth, arrivals, budget, random)
                )
            yield outcomes


def _outcome(planner: Planner, end: Standing, benefit: Floats, sizes: Ints) -> Outcome:
    """The problem's own objective, less penalties, with every constraint rechecked."""
    problem, scale = planner.problem, planner.scale
    total = problem.objective == "total"
    utility = benefit.sum(axis=1) if total else (benefit / sizes).min(axis=1)
    if not problem.rules:
        return Outcome(utility, end.spent, np.zeros(len(utility), bool))
    checked = [audit_of(problem, end.history(cohort) / scale) for cohort in range(len(utility))]
    penalty, fees, broken = np.array([(a.penalty, f, bool(a.broken)) for a, f in checked]).T
    return Outcome(
        utility - penalty * (scale if total else 1),
        end.spent + fees * scale,
        None if problem.program.natives else broken > 0,  # only Pyomo could recheck those
    )
