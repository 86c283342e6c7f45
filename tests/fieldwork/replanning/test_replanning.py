from dataclasses import replace
from functools import cache
from itertools import product
from math import comb

import numpy as np
import pytest

from forestall.fieldwork.replanning.replanner import Planner
from forestall.fieldwork.replanning.snapshot import Snapshot
from forestall.fieldwork.simulation.simulate import simulate
from forestall.models import (
    BenefitParity,
    BetaPrior,
    Blackout,
    FundingRelease,
    Group,
    GroupCap,
    GroupFloor,
    MaxRounds,
    MinBatch,
    OverTimeAllocation,
    Progress,
    Ramp,
    Rates,
    SetupCost,
    Signal,
    StepCap,
    StepFloor,
    TreatmentParity,
    WholeTreatments,
)
from forestall.solvers import solve

TWO = [Group("a", 60, BetaPrior(0.5, 8)), Group("b", 40, BetaPrior(0.5, 16), cost=1.5)]


def random_problem(random):
    horizon = int(random.integers(2, 8))

    def group(name):
        cost = random.uniform(0.5, 2, horizon).tolist() if random.random() < 0.5 else 1.0
        if memory:
            failure, warning = (
                [random.uniform(0, most, (t + 1, 2)).tolist() for t in range(1, horizon)]
                for most in (0.3, 1)
            )
            return Group(name, 100, rates=Rates(0.3, failure, warning), cost=cost)
        prior = BetaPrior(random.uniform(0.1, 2), random.uniform(1, 20))
        return Group(name, 100, prior, Signal(noise=random.uniform(0, 0.2)), cost)

    memory = random.random() < 0.4
    groups = [group(name) for name in "abc"[: random.integers(1, 4)]]
    return OverTimeAllocation(horizon=horizon, budget=60, groups=groups, ranked=False)


@pytest.mark.parametrize("seed", range(25))
def test_one_search_for_many_cohorts_begins_each_cohorts_own_best_plan(seed):
    random = np.random.default_rng(seed)
    problem = random_problem(random)
    step = int(random.integers(1, problem.horizon))
    layer, lattice = problem.lattice.layer(step), problem.lattice
    waiting = random.integers(0, 30, (6, layer.stop - layer.start)) * (lattice.mass[layer] > 0)
    snapshot = Snapshot(step, waiting.astype(float), random.uniform(0, 60, 6))
    chosen = Planner(problem, whole=False, caution=0).replan(snapshot)[:, 0]
    for people, spent, now in zip(waiting, snapshot.spent, chosen, strict=True):
        start = Progress(step, people, np.zeros(layer.start))
        best = solve(replace(problem, budget=60 - spent, progress=start))
        assert now == pytest.approx(best.treated[layer], abs=1e-7)


@pytest.mark.parametrize("seed", range(10))
def test_whole_people_are_treated_within_the_budget(seed):
    random = np.random.default_rng(seed)
    problem = random_problem(random)
    step = problem.horizon - 1
    layer = problem.lattice.layer(step)
    waiting = random.integers(5, 60, (50, layer.stop - layer.start)).astype(float)
    snapshot = Snapshot(step, waiting, random.uniform(50, 60, 50))
    chosen = Planner(problem).replan(snapshot)[:, 0]
    left = 60 - snapshot.spent - chosen @ problem.lattice.cost[layer]
    assert (chosen == chosen.round()).all() and (chosen <= waiting).all()
    assert left.min() >= -1e-9
    assert left.max() < problem.costs[step - 1].min()  # the last useful step leaves only change


@pytest.mark.parametrize(
    "rule",
    [
        StepCap(4),
        StepFloor(1.5),
        FundingRelease(3),
        Blackout([2, 3]),
        Ramp(up=1, down=2),
        WholeTreatments(),
        MaxRounds(2),
        SetupCost(1),
        MinBatch(5),
        GroupCap("a", 6),
        GroupFloor("b", 9),
        TreatmentParity(0.01),
        BenefitParity(0.005),
        StepCap(2).soft(0.5),
    ],
    ids=lambda rule: rule.kind,
)
def test_a_cohort_that_goes_as_expected_keeps_the_plans_value(rule):
    problem = OverTimeAllocation(horizon=5, budget=15, groups=TWO, constraints=[rule])
    plan = solve(problem)
    for step in (2, 4):
        layer = problem.lattice.layer(step)
        progress = Progress(step, plan.present[layer], plan.treated[: layer.start])
        rest = solve(replace(problem, progress=progress))
        assert rest.status == "optimal"
        assert rest.objective == pytest.approx(plan.objective, rel=1e-6)


@pytest.mark.parametrize("rules", [[], [StepCap(50)]], ids=["by price", "by milp"])
@pytest.mark.parametrize(("lead", "waits"), [(1.04, False), (1.06, True)])
def test_with_rates_waiting_must_promise_five_percent_more(rules, lead, waits):
    # Everyone's gain at step 1 is 0.2. Half then give a warning, and have `lead` times that.
    failure = [[[0, 0]] * 2, [[0.4 - 0.2 * lead] * 2, [0.2 * lead] * 2, [0, 0]]]
    rates = Rates(0, failure, [[[0.5, 0.5]] * 2, [[0, 0]] * 3])
    problem = OverTimeAllocation(
        rates=rates, horizon=3, size=100, budget=10, ranked=False, constraints=rules
    )
    start = Snapshot.at_start(np.array([[100.0, 0, 0]]))
    assert Planner(problem).replan(start).sum() == (0 if waits else 10)
    assert Planner(problem, caution=0).replan(start).sum() == 0


def finite_value(alpha, beta, horizon, people, budget, choices):
    """The exact mean utility of the best of `choices(step, counts, budget)` at every turn."""

    def chance(a, b, warnings, quiet):  # E[p^warnings (1 − p)^quiet] under Beta(a, b)
        rising = np.r_[a + np.arange(warnings), b + np.arange(quiet)]
        return float(np.prod(rising / (a + b + np.arange(warnings + quiet))))

    @cache
    def futures(step, counts):
        reached = {(0,) * (step + 2): 1.0}
        for k in np.repeat(range(step + 1), counts):
            a, b = alpha + k, beta + 2 * step - k
            moves = {None: chance(a, b, 1, 0), k: chance(a, b, 0, 2), k + 1: chance(a, b, 1, 1)}
            before, reached = reached, {}
            for (state, weight), (to, odds) in product(before.items(), moves.items()):
                after = tuple(n + (at == to) for at, n in enumerate(state))
                reached[after] = reached.get(after, 0) + weight * odds
        return reached.items()

    @cache
    def value(step, counts, left):
        if step == horizon or not left:
            return 0.0
        k = range(step + 1)
        gain = [1 - chance(alpha + i, beta + 2 * step - i, 0, horizon - step) for i in k]
        return max(
            np.dot(gain, treated)
            + sum(
                odds * value(step + 1, later, left - sum(treated))
                for later, odds in futures(step, tuple(np.subtract(counts, treated)))
            )
            for treated in choices(step, counts, left)
        )

    warned = chance(alpha, beta + 1, 1, 0)
    return sum(
        comb(people, n)
        * warned**n
        * (1 - warned) ** (people - n)
        * value(1, (people - n, n), budget)
        for n in range(people + 1)
    )


def every_choice(step, counts, left):
    return (c for c in product(*(range(n + 1) for n in counts)) if sum(c) <= left)


def exact_values(alpha, beta, horizon, people, budget):
    """Re-planning, the finite-population optimum and the large-population bound."""
    problem = OverTimeAllocation(
        prior=BetaPrior(alpha, beta), horizon=horizon, size=people, budget=budget
    )
    planner = Planner(problem)

    def replanned(step, counts, left):
        snapshot = Snapshot(step, np.array([counts], float), np.array([budget - left], float))
        return [planner.replan(snapshot)[0, 0].astype(int)]

    case = alpha, beta, horizon, people, budget
    values = finite_value(*case, replanned), finite_value(*case, every_choice)
    return problem, *values, solve(problem).objective


@pytest.mark.parametrize(
    "case", [(0.2, 2, 4, 5, 2), (1, 1, 3, 4, 1), (0.028, 0.35, 4, 6, 1), (0.5, 4, 4, 3, 2)]
)
def test_the_finite_optimum_lies_between_replanning_and_the_bound(case):
    problem, replanned, optimum, bound = exact_values(*case)
    assert 0.95 * optimum <= replanned <= optimum + 1e-12
    assert optimum < bound
    drawn = simulate(problem, cohorts=4_000).outcomes["replanned"].utility
    assert drawn.mean() == pytest.approx(replanned, abs=4 * drawn.std() / 4_000**0.5)


def test_the_gap_to_the_bound_shrinks_as_the_cohort_grows():
    small = [exact_values(0.2, 2, 4, 3 * n, n) for n in (1, 2)]
    assert 1 - small[1][2] / small[1][3] < 1 - small[0][2] / small[0][3]
    runs = [simulate(small[0][0], size=size, cohorts=3_000) for size in (3, 30, 3000)]
    gaps = [1 - run.means["replanned"] / run.bound for run in runs]
    assert gaps[0] > 2 * gaps[1] > 4 * abs(gaps[2])
