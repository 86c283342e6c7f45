from dataclasses import replace

import numpy as np
import pytest

from forestall.fieldwork.playing.play import play
from forestall.fieldwork.playing.simulated import SimulatedCohorts
from forestall.fieldwork.playing.world import World
from forestall.fieldwork.replanning.replanner import Planner
from forestall.fieldwork.simulation.simulate import simulate
from forestall.models import (
    BetaPrior,
    DiscretePrior,
    Group,
    InputError,
    MaxRounds,
    OverTimeAllocation,
    Rates,
    SetupCost,
    Signal,
    StepCap,
    StepFloor,
)
from forestall.plots import plot
from forestall.solvers import evaluate, solve

PROBLEM = OverTimeAllocation(prior=BetaPrior(0.5, 6), horizon=6, budget=0.2, prior_step=1)


def as_rates(problem):
    """The same chain, written with a memory that it does not need."""
    lattice, layers = problem.lattice, map(problem.lattice.layer, range(1, problem.horizon))
    moves = lattice.transition.data.reshape(-1, 2)
    warning = moves[:, 1] / moves.sum(axis=1)
    tables = zip(*((lattice.risk[at], warning[at]) for at in layers), strict=True)
    paired = ([np.c_[step, step].tolist() for step in table] for table in tables)
    return replace(problem, prior=None, rates=Rates(lattice.arrivals[1], *paired), ranked=False)


def test_large_cohorts_reach_the_large_population_values():
    size = 1_000_000
    result = simulate(PROBLEM, size=size, cohorts=100)
    shares = {name: mean / size for name, mean in result.means.items()}
    once = max(evaluate(PROBLEM, spend=0.2 * step).objective for step in np.eye(6))
    risks = np.sort(np.random.default_rng(0).beta(0.5, 6, size))
    utility = 1 - (1 - risks) ** 5
    assert shares == pytest.approx(
        {
            "replanned": solve(PROBLEM).objective,
            "fixed_plan": solve(PROBLEM).objective,
            "one_time": once,
            "random": 0.2 * utility.mean(),
            "full_knowledge": 0.2 * utility[-size // 5 :].mean(),
        },
        rel=3e-3,
    )
    assert all(o.spent.max() <= 0.2 * size for o in result.outcomes.values() if o.spent is not None)


def test_counts_agree_with_individuals_when_the_planner_is_wrong():
    truth = replace(PROBLEM, prior=BetaPrior(1, 5), signal=Signal(noise=0.1), efficacy=0.8)
    result = simulate(PROBLEM, size=30, cohorts=4000, truth=truth)
    random, plan = np.random.default_rng(1), solve(PROBLEM)
    risk = random.beta(1, 5, (4000, 30))
    count, active, left, utility = np.zeros(risk.shape, int), risk > 0, np.full(4000, 6), 0
    for step in range(1, 6):
        count += random.random(risk.shape) < 0.1 + 0.8 * risk
        for k in range(step, -1, -1):
            here = active & (count == k)
            state = PROBLEM.lattice.index(step, k)
            planned = 30 if plan.policy[state] == 1 else 30 * plan.treated[state]
            places = np.minimum(np.floor(planned + random.random(4000)), left)
            treated = here & (here.cumsum(axis=1) <= places[:, None])
            utility += 0.8 * (treated * (1 - (1 - risk) ** (6 - step))).sum(axis=1)
            active, left = active & ~treated, left - treated.sum(axis=1)
        active &= random.random(risk.shape) >= risk
    error = 4 * utility.std() * (2 / 4000) ** 0.5
    assert result.means["fixed_plan"] == pytest.approx(utility.mean(), abs=error)
    assert result.bound == pytest.approx(30 * solve(truth).objective)
    assert result.promised == pytest.approx(30 * plan.objective)


@pytest.mark.parametrize("planner_remembers", [False, True])
def test_either_model_may_remember_the_latest_signal(planner_remembers):
    pair = (as_rates(PROBLEM), PROBLEM)[:: 1 if planner_remembers else -1]
    result = simulate(pair[0], truth=pair[1], caution=0, size=100_000, cohorts=100)
    assert result.means["replanned"] == pytest.approx(1e5 * solve(PROBLEM).objective, rel=3e-3)
    assert ("full_knowledge" in result.outcomes) == planner_remembers


def test_full_knowledge_waits_when_a_later_step_is_cheaper():
    prior = DiscretePrior([0.1, 0.5], [3, 1])
    problem = replace(PROBLEM, prior=prior, horizon=3, budget=0.1, cost=[10, 1, 1])
    result = simulate(problem, size=10_000, cohorts=20)
    assert result.means["full_knowledge"] == pytest.approx(1000 * 0.5)


def test_policies_that_act_alike_meet_the_same_cohorts():
    def late(snapshot):
        return snapshot.waiting[:, None] * (snapshot.step == 4)

    def early(snapshot):
        return np.minimum(snapshot.waiting[:, None], 3)

    random, world = np.random.default_rng(0), World.of(PROBLEM.lattice, PROBLEM.lattice)
    entrants = world.draw_entrants(np.array([[200]]), 50, random)
    cohorts = SimulatedCohorts(Planner(PROBLEM), PROBLEM, world, entrants, random)
    one, _, twin = play({"one": late, "other": early, "twin": late}, cohorts).values()
    assert (one.utility == twin.utility).all() and one.utility.std() > 0


def test_groups_with_their_own_costs_approach_the_bound():
    groups = [Group("a", 0.7, BetaPrior(0.5, 6)), Group("b", 0.3, BetaPrior(1, 6), cost=2.5)]
    problem = OverTimeAllocation(horizon=5, budget=0.25, groups=groups)
    result = simulate(problem, size=100_001, cohorts=100)
    assert result.means["replanned"] == pytest.approx(result.bound, rel=3e-3)
    assert all(o.spent.max() <= result.budget for o in list(result.outcomes.values())[:4])


def test_every_policy_keeps_the_constraints():
    rules = [StepCap(0.07), MaxRounds(2), SetupCost(0.01)]
    result = simulate(replace(PROBLEM, horizon=4, constraints=rules), size=100, cohorts=3)
    spent = {name: outcome.spent.max() for name, outcome in result.outcomes.items()}
    assert spent == pytest.approx({"replanned": 16, "fixed_plan": 16, "one_time": 8, "random": 16})
    assert not any(outcome.broken.any() for outcome in result.outcomes.values())


def test_an_infeasible_problem_is_reported():
    result = simulate(replace(PROBLEM, constraints=[StepFloor(0.1)]))
    assert not result.succeeded and "step-floor" in str(result)
    assert result.to_dict()["policies"] == {}


def test_a_cap_in_people_with_no_size_is_refused():
    with pytest.raises(InputError, match="'step-cap' has 150, which is more than everyone"):
        simulate(replace(PROBLEM, constraints=[StepCap(150)]), size=1200)


def test_the_seed_fixes_the_result():
    first, again, other = (simulate(PROBLEM, cohorts=20, seed=seed).means for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"size": 0}, "size must be at least 1"),
        ({"cohorts": 10**9}, "cohorts must be at least 2 and at most"),
        ({"seed": -1}, "seed"),
        ({"truth": "dropout"}, "truth. needs an over-time"),
        ({"truth": replace(PROBLEM, groups=[Group("x", 1)])}, "truth has the groups"),
    ],
)
def test_bad_input_is_named(options, words):
    with pytest.raises(InputError, match=words):
        simulate(PROBLEM, **options)


def test_the_command_gives_intervals_beside_the_bound(cli):
    report = cli("simulate", "dropout", "--size", 2000, "--truth", "uniform", "--json").json
    best = report["policies"]["replanned"]
    assert report["budget"] == 100 and report["cohorts"] == 1000
    assert best["low"] < best["mean"] < best["high"] < report["bound"]
    assert cli("simulate", "outreach").status == 2


def test_the_plot_has_a_row_for_each_policy():
    (ax,) = plot(simulate(PROBLEM, cohorts=10)).axes
    assert len(ax.get_yticks()) == 5
