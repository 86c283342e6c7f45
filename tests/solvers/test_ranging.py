from dataclasses import replace

import numpy as np
import pytest

from forestall.models import (
    BetaPrior,
    Chain,
    Group,
    InputError,
    LearningTargeting,
    MaxRounds,
    OverTimeAllocation,
    Refusal,
    Rule,
)
from forestall.solvers import price_ranges, solve

GROUPS = [Group("north", 600, BetaPrior(0.5, 4)), Group("south", 400, BetaPrior(1, 3))]
LIMITS = {"budget": [150.0], "cap": [70.0, 45.0, 30.0, 500.0], "floor": [5.0], "last": [2.0]}


def problem_with(limits, penalty=None):
    rules = [
        Rule(lambda view: view.spend[:4] <= limits["cap"], name="cap", penalty=penalty),
        Rule(lambda view: view.spend.at(4) >= limits["floor"], name="floor"),
        Rule(lambda view: view.spend.at(5) == limits["last"], name="last"),
    ]
    return OverTimeAllocation(
        groups=GROUPS, horizon=5, budget=limits["budget"][0], constraints=rules, ranked=False
    )


@pytest.mark.parametrize("solver", ["columns", "milp"])
@pytest.mark.parametrize("penalty", [None, 0.02])
def test_the_objective_follows_the_price_inside_each_range_and_not_outside(solver, penalty):
    plan = solve(problem_with(LIMITS, penalty), solver)
    ranges = price_ranges(plan)
    assert ranges.keys() == LIMITS.keys()

    def shortfall(name, entry, price, loosening):
        moved = np.array(LIMITS[name])
        moved[entry] += -loosening if name == "floor" else loosening
        if name == "budget" and moved[0] < 0:
            return np.inf
        again = solve(problem_with({**LIMITS, name: moved}, penalty), "milp")
        return plan.objective + price * loosening - (again.objective or -np.inf)

    for name, found in ranges.items():
        assert found.price == pytest.approx(plan.prices[name], abs=1e-7)
        for entry, (price, tighter, looser) in enumerate(np.reshape(found, (3, -1)).T):
            for end in (-tighter, looser):
                inside = np.clip(0.999 * end, -1000, 1000)
                assert abs(shortfall(name, entry, price, inside)) < 1e-7
                if np.isfinite(end):
                    assert shortfall(name, entry, price, end + np.copysign(0.05, end)) > 1e-6


def test_an_end_that_rank_order_would_move_is_not_given():
    free = problem_with(LIMITS)
    ends = [price_ranges(solve(own)) for own in (free, replace(free, ranked=True))]
    unranked, ranked = (np.concatenate([np.ravel(r) for r in own.values()]) for own in ends)
    is_given = ~np.isnan(ranked)
    assert 0 < (~is_given).sum() < 3
    assert ranked[is_given] == pytest.approx(unranked[is_given])


def test_one_relation_can_be_asked_for_by_name():
    plan = solve(problem_with(LIMITS))
    assert list(price_ranges(plan, "cap")) == ["cap"]
    with pytest.raises(InputError, match="cap"):
        price_ranges(plan, "caps")


def test_what_has_no_ranges_is_refused():
    linear = problem_with(LIMITS)
    wrong_way = Chain(["ill", "well"], [0.5, 0.5], [0.3, 0.01], np.eye(2))
    for problem, reason in [
        (replace(linear, constraints=[MaxRounds(2)]), "no integers"),
        (replace(linear, budget=1), "infeasible"),
        (OverTimeAllocation(chain=wrong_way, horizon=3, budget=0.1, ranked=True), "ranked"),
        (LearningTargeting(data={"risk": [0.1, 0.7]}, utility="risk", budget=0.4), "price ranges"),
    ]:
        with pytest.raises(Refusal, match=reason):
            price_ranges(solve(problem))


LOW_AND_HIGH = Chain(["low", "high"], [0.8, 0.2], [0.02, 0.3], [[0.9, 0.1], [0.2, 0.8]])


@pytest.mark.parametrize(
    "fields",
    [
        {"objective": lambda view: view.state("low").treated.sum()},
        {"constraints": [lambda view: view.state("low").treated[1] >= 3], "budget": 29},
    ],
    ids=["the objective", "a floor"],
)
def test_an_order_that_raises_the_gain_can_still_bind(fields):
    given = {"chain": LOW_AND_HIGH, "size": 100, "horizon": 3, "budget": 40, **fields}
    plan, free = (solve(OverTimeAllocation(**given, ranked=ranked)) for ranked in (True, False))
    assert plan.objective < free.objective - 1e-3
    with pytest.raises(Refusal, match="'ranked', which binds"):
        price_ranges(plan)
