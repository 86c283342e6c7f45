"""A plan for scenarios promises in each just what following it there gives."""

from dataclasses import replace

import numpy as np
import pytest

from forestall.models import (
    BetaPrior,
    Chain,
    Group,
    InputError,
    OverTimeAllocation,
    Refusal,
    Scenario,
    Treatment,
)
from forestall.solvers import evaluate, solve

HIGH, LOW = BetaPrior(2, 8), BetaPrior(1, 200)
BY_GROUP = OverTimeAllocation(
    groups=[Group(name, 500, HIGH) for name in "AB"],
    scenarios=[Scenario(f"{name} is safe", groups=[Group(name, prior=LOW)]) for name in "AB"],
    horizon=6,
    budget=100,
    objective="worst-share",
)
BY_STATE = OverTimeAllocation(
    scenarios=[
        Scenario(name, chain=Chain(["a", "b"], [0.5, 0.5], failure, np.eye(2)))
        for name, failure in {"1": [0.2, 0.001], "2": [0.001, 0.15]}.items()
    ],
    horizon=6,
    budget=0.1,
)
BY_TREATMENT = replace(
    BY_STATE,
    treatments=[Treatment("call", efficacy={"a": 1, "b": 0}), Treatment("visit", 1.1)],
)


def assert_followable(plan):
    problem = plan.problem
    followed = [evaluate(problem.in_scenario(own.name), plan=plan) for own in problem.scenarios]
    for amount in "benefit", "spend":
        got = [own.totals()[amount][0] for own in followed]
        assert plan.totals("scenario")[amount] == pytest.approx(got, rel=1e-9)


@pytest.mark.parametrize("solver", ["auto", "milp", "columns"])
def test_the_schedule_is_shared_by_group(solver):
    plan = solve(BY_GROUP, solver)
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(0.526762, abs=1e-6))
    assert plan.schedule.sum(axis=(0, 2)) == pytest.approx([50, 50])
    assert_followable(plan)


@pytest.mark.parametrize("problem", [BY_STATE, BY_TREATMENT])
def test_scenarios_that_would_choose_different_states_leave_a_gap(problem):
    plan = solve(problem)
    assert plan.status == "feasible" and plan.gap > 0.3 and "one rule" in plan.message
    assert {row["order"] for row in plan.to_dict()["schedule"]} == {"", "a, b"}
    assert_followable(plan)


def test_a_given_schedule_goes_by_one_order():
    assert_followable(evaluate(BY_STATE, spend=[0.1, 0, 0, 0, 0, 0]))


def test_a_policy_that_knows_the_scenario_cannot_be_followed():
    knowing = evaluate(BY_STATE, policy=0.01 * (BY_STATE.lattice.risk > 0.1))
    with pytest.raises(InputError, match="differs by scenario"):
        evaluate(BY_STATE.in_scenario("1"), plan=knowing)


def test_no_scenario_keeps_a_constraint_by_holding_money_back():
    problem = OverTimeAllocation(
        scenarios=[Scenario("high", HIGH), Scenario("low", LOW)],
        horizon=4,
        budget=0.2,
        constraints=[lambda view: view.benefit.sum() <= 0.03],
    )
    plan = solve(problem)
    assert plan.succeeded and max(plan.totals("scenario")["benefit"]) <= 0.03 + 1e-9
    assert_followable(plan)


def test_a_constraint_that_no_one_rule_keeps_is_refused():
    problem = replace(BY_STATE, constraints=[lambda view: view.benefit.sum() >= 0.05])
    with pytest.raises(Refusal, match=r"'scenarios'.*breaks lambda"):
        solve(problem)
