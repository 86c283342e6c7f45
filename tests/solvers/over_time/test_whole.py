"""`whole`: its beams against every schedule, and its answers against other solvers."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from forestall.instances import load
from forestall.models import (
    BenefitParity,
    BetaPrior,
    Chain,
    Group,
    GroupFloor,
    MaxRounds,
    NativeRule,
    OverTimeAllocation,
    Refusal,
    Rule,
    Scenario,
    SetupCost,
    StepCap,
    Treatment,
    TreatmentParity,
    WholeTreatments,
)
from forestall.models.over_time.progress import Progress
from forestall.solvers import Comparison, check, solve
from forestall.solvers.interface import Settings
from forestall.solvers.over_time.whole import beam, cover
from forestall.solvers.over_time.whole.groups import GroupQueues
from forestall.solvers.solving import solve_with

THREE = [(700, 0.5, 20), (450, 0.3, 6), (330, 1, 50)]
FIVE = [*THREE, (210, 0.8, 15), (170, 0.2, 9)]
MOVES = [[0.9, 0.09, 0.01], [0.3, 0.55, 0.15], [0.05, 0.35, 0.6]]
CHAIN = Chain(["fine", "shaky", "crisis"], [0.8, 0.17, 0.03], [0.005, 0.04, 0.25], MOVES)
# Its ranks go against its risks, so the best plans must pass through states that gain little.
MISRANKED = Chain(["fine", "shaky", "crisis"], [0.5, 0.3, 0.2], [0.3, 0.02, 0.15], MOVES)


def whole(*rules, groups=THREE, horizon=12, budget=150, **changes):
    groups = [
        group if isinstance(group, Group) else Group(f"g{at}", group[0], BetaPrior(*group[1:]))
        for at, group in enumerate(groups)
    ]
    rules = [WholeTreatments(), *rules]
    return OverTimeAllocation(
        groups=groups, horizon=horizon, budget=budget, constraints=rules, **changes
    )


def every_schedule(lattice, most):
    """The benefit of each schedule of one group, by the lattice's own roll-out."""
    benefits = {}
    for schedule in product(range(most + 1), repeat=lattice.horizon):
        if sum(schedule) <= most:
            policy = lattice.by_rank(np.array(schedule, float))
            treated = policy * lattice.present(policy)
            if np.allclose(lattice.by_cell(treated).ravel(), schedule, rtol=0, atol=1e-9):
                benefits[schedule] = treated @ lattice.gain
    return benefits


# The beam


@pytest.mark.parametrize(
    "group",
    [
        Group("prior", 30, BetaPrior(0.6, 3)),
        Group("few", 6, BetaPrior(1, 2)),
        Group("late", chain=CHAIN, arrivals=[0, 20, 0, 9]),
        Group("misranked", 7, chain=MISRANKED, horizon=3),
    ],
    ids=lambda group: group.name,
)
def test_a_beam_finds_or_bounds_every_schedule(group, monkeypatch):
    monkeypatch.setattr(beam, "_BATCH", 5)
    lattice = whole(groups=[group], horizon=4).lattice
    benefits, queues = every_schedule(lattice, 6), GroupQueues(lattice, 0)
    for (least, most), price in product([(0, 6), (3, 3), (5, 6)], [0.0, 0.15, 0.6]):
        scores = {s: b - price * sum(s) for s, b in benefits.items() if least <= sum(s) <= most}
        search = beam.Beam(queues, least, most, price).search
        floor = np.median(list(scores.values())) - 1e-7
        reached = search(floor, 1000)
        found = {tuple(reached.schedule(at)): score for at, score in enumerate(reached.scores)}
        assert found == pytest.approx({s: score for s, score in scores.items() if score > floor})
        assert reached.highest_dropped == -np.inf
        for width in 1, 3:
            narrow = search(-np.inf, width)
            bound = narrow.scores.max(initial=narrow.highest_dropped)
            assert bound >= max(scores.values()) - 1e-12


# Answers


def small(seed):
    """A problem that `search` can enumerate, whose rows see only each group's totals."""
    rng = np.random.default_rng(seed)
    priors = [BetaPrior(rng.uniform(0.2, 2), rng.uniform(1, 12)) for _ in range(2)]
    groups = [
        Group(f"g{at}", int(rng.integers(4, 60)), prior, cost=rng.choice([1, 1.3]))
        for at, prior in enumerate(priors)
    ]
    rules = [
        [],
        [BenefitParity(0.004)],
        [BenefitParity(0.001, penalty=30)],
        [TreatmentParity(0.05)],
        [GroupFloor("g0", 5)],
        [],
    ]
    objective = "max-min" if seed % 6 == 5 else "total"
    budget = rng.uniform(4, 8)
    return whole(*rules[seed % 6], groups=groups, horizon=4, budget=budget, objective=objective)


@pytest.mark.parametrize("seed", range(18))
def test_rows_on_totals_are_proved_without_milp(seed, monkeypatch):
    monkeypatch.setattr(cover, "_FIRST_WIDTH", 2)  # so that the beams must widen
    problem = small(seed)
    plan, best = solve(problem, "whole"), solve(problem, "search")
    assert plan.status == best.status
    assert (plan.objective or 0) == pytest.approx(best.objective or 0, rel=1e-6, abs=1e-9)


def under_way(problem):
    """The problem at step 3, with two people treated at step 1."""
    lattice = problem.lattice
    treated = np.zeros((1, lattice.layer(3).start))
    treated[0, 1] = 2
    return replace(problem, progress=Progress(3, lattice.mass[lattice.layer(3)], treated))


def general(*rules, **changes):
    groups = [
        Group("chain", chain=CHAIN, arrivals=[0, 40, 0, 20, 10], cost=1.5),
        Group("prior", 50, BetaPrior(1, 6), horizon=4),
    ]
    return whole(*rules, **{"groups": groups, "horizon": 5, "budget": 17, **changes})


def at_least(view):
    share = view.variable("share", upper=0.2)
    yield view.by_group.treated >= share * view.sizes
    yield view.by().benefit + 10 * share


GENERAL = {
    "arrivals and a short horizon": general(),
    "parity": general(BenefitParity(0.005)),
    "under way": under_way(general(TreatmentParity(0.05))),
    "an objective of one's own": general(objective=at_least),
    "costs by step": general(groups=[Group("a", 40, BetaPrior(1, 6), cost=[3, 2, 1, 1, 1])]),
    "a cap and parity": general(StepCap(5.5), BenefitParity(0.005)),
    "a soft cap": general(StepCap(3.5, penalty=0.1)),
    "rounds": general(MaxRounds(2), SetupCost(0.7)),
    "cohorts": general(groups=[Group("a", prior=BetaPrior(1, 6), arrivals=[20, 0, 25, 0, 0])]),
    "ranks against risks": general(groups=[Group("a", 30, chain=MISRANKED)]),
    "not ranked": general(groups=[Group("a", 30, chain=MISRANKED)], ranked=False),
    "no budget": general(budget=0),
    "an ample budget": general(budget=1000),
}


@pytest.mark.parametrize("name", GENERAL)
def test_it_agrees_with_the_full_milp_on_the_general_model(name):
    alone, plan = solve(GENERAL[name], "whole"), solve(GENERAL[name])
    best = solve(GENERAL[name], "milp-full")
    assert alone.objective - 1e-9 <= best.objective <= alone.bound * (1 + 1e-6)
    assert (plan.status, best.status) == ("optimal", "optimal")
    assert plan.objective == pytest.approx(best.objective, rel=1e-6)
    assert plan.integers_fixed and "budget" in plan.prices and plan.nodes


@pytest.mark.parametrize(
    ("problem", "reached", "bound"),
    [  # what HiGHS reaches and proves on the MILP in 30 s
        (whole(BenefitParity(1e-4)), 54.236917, 54.271374),
        (whole(groups=FIVE, budget=200, objective="max-min"), 0.03926674, 0.03953759),
        (whole(BenefitParity(1e-3), groups=FIVE, horizon=24, budget=200), 119.21, 120.868892),
        (whole(horizon=52, budget=200), 161.844582, 162.114593),
    ],
)
def test_auto_proves_what_the_milp_leaves_open(problem, reached, bound):
    plan = solve(problem)
    assert (plan.solver, plan.status) == ("whole", "optimal")
    assert reached <= plan.objective <= bound


def test_local_search_alone_keeps_a_cap_and_parity():
    problem = whole(StepCap(25), BenefitParity(0.001), horizon=8)
    plan = solve(problem, "whole")
    assert (plan.status, plan.tried[-1]) == ("feasible", "whole")
    assert 0.98 * plan.bound <= plan.objective <= plan.bound


def test_auto_goes_on_to_milp_where_a_gap_is_left_and_says_so():
    problem = load("three-rounds")
    plan, alone = solve(problem), solve(problem, "whole")
    assert (alone.status, plan.status) == ("feasible", "optimal")
    assert (plan.solver, plan.tried) == ("milp", ("dates", "whole", "milp"))


def test_a_method_that_leaves_a_gap_does_not_count_as_agreeing():
    problem = load("three-rounds")
    assert Comparison((solve(problem, "whole"), solve(problem, "milp")), {}).agree is None
    assert check(problem).agree


def test_prices_are_those_of_the_milp_with_its_integers_fixed():
    problem = general(objective=at_least, budget=6)
    prices, expected = solve(problem, "whole").prices, solve(problem, "milp").prices
    assert prices["whole-treatments"].max() > 0.1
    assert prices["whole-treatments"] == pytest.approx(expected["whole-treatments"])


def test_a_conflict_is_named():
    between = Rule(lambda view: view.by().treated == 2.5, name="half")
    plan = solve(general(between))
    assert plan.status == "infeasible"
    assert set(plan.conflict) == {"whole-treatments", "half"}


def other_integer(view):
    yield view.spend.at(1) == 2 * view.variable("pairs", integer=True)


@pytest.mark.parametrize(
    ("problem", "words"),
    [
        (general().without("whole-treatments"), "needs the constraint 'whole-treatments'"),
        (general(other_integer), "'other_integer', which has other integers"),
        (general(Rule(lambda view: view.left.at(2) <= 80, name="wait")), "'wait', which reads"),
        (general(NativeRule(lambda model: [], name="own")), "'own', which is native"),
        (general(scenarios=[Scenario("a"), Scenario("b", efficacy=0.5)]), "scenarios"),
        (general(treatments=[Treatment("a", 1, 0.3), Treatment("b", 2, 0.9)]), "several"),
    ],
)
def test_it_refuses_by_name(problem, words):
    with pytest.raises(Refusal, match=words):
        solve(problem, "whole")


# Stopping early

LONG = whole(BenefitParity(1e-3), groups=FIVE, horizon=24, budget=200)
LONG_OPTIMUM = 120.18568


def test_ctrl_c_keeps_the_best_plan_and_a_true_bound(ctrl_c):
    seen = []

    def progress(objective, bound):
        seen.append(objective)
        if objective is not None:
            ctrl_c()

    plan = solve(LONG, progress=progress)
    assert (plan.status, plan.objective) == ("interrupted", seen[-1])
    assert 119 < plan.objective < LONG_OPTIMUM < plan.bound


def test_a_deadline_keeps_the_best_plan_and_a_true_bound(monkeypatch):
    seen = [None]
    monkeypatch.setattr(Settings, "seconds_left", property(lambda _: 0.0 if seen[-1] else 60.0))
    plan = solve(LONG, progress=lambda objective, _: seen.append(objective))
    assert (plan.status, plan.objective) == ("time_limit", seen[-1])
    assert 119 < plan.objective < LONG_OPTIMUM < plan.bound


def test_any_feasible_plan_ends_the_search():
    plan = solve_with(LONG, "whole", Settings(any_feasible=True))
    assert plan.status == "feasible" and plan.objective < LONG_OPTIMUM < plan.bound
