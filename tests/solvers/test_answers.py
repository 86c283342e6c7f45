"""Evaluating, rechecking and explaining."""

from dataclasses import replace

import numpy as np
import pytest

from forestall.base.deadline import GRACE, seconds_left
from forestall.instances import load
from forestall.models import (
    BetaPrior,
    Blackout,
    FundingRelease,
    InputError,
    MaxRounds,
    NativeRule,
    OverTimeAllocation,
    OverTimeTrial,
    Refusal,
    SetupCost,
    StepCap,
    StepFloor,
    WholeTreatments,
)
from forestall.solvers import (
    Answer,
    Comparison,
    check,
    constraint_costs,
    evaluate,
    least_budget,
    running,
    solve,
)

BASE = OverTimeAllocation(prior=BetaPrior(1, 1), horizon=5, budget=0.1)


def test_a_schedule_is_scored_against_the_bound():
    at_once = evaluate(BASE, spend=[0.1, 0, 0, 0, 0])
    assert at_once.objective == pytest.approx(0.1 * 6 / 7)  # Beta(2, 2) fails within 4 steps
    late = evaluate(BASE, spend=[0, 0, 0, 0.1, 0])
    assert (at_once.status, late.status) == ("optimal", "feasible")
    assert late.objective < late.bound == pytest.approx(at_once.objective)


def test_a_decision_that_breaks_a_rule_is_infeasible():
    plan = evaluate(replace(BASE, constraints=[MaxRounds(1)]), spend=[0.05, 0.05, 0, 0, 0])
    assert plan.status == "infeasible"
    assert "max-rounds" in plan.message
    assert evaluate(BASE, thresholds=[0] * 5).slacks["budget"] == pytest.approx(-0.9)


def test_probabilities_are_scored():
    problem = replace(load("outreach"), utility_share=None)
    assert evaluate(problem, probabilities=np.full(2000, 0.2)).objective == pytest.approx(
        0.25 / 0.2 + 0.25 / 0.8
    )


@pytest.mark.parametrize(
    "decision",
    [
        {},
        {"spend": [1]},
        {"spend": [-1] * 5},
        {"probabilities": [0.5]},
        {"thresholds": [1] * 5, "rho": 0.5},
        {"policy": [np.nan] * 20},
        {"policy": [[1], [1, 0]]},
        {"spend": [0.1, 0, 0, 0, 0], "split_step": 1, "rho": 0.5},
    ],
)
def test_a_malformed_decision(decision):
    with pytest.raises(InputError):
        evaluate(BASE, **decision)


class TestOwnSolver:
    def test_a_right_answer_is_certified(self):
        assert solve(BASE, lambda problem, _: Answer(solve(problem).policy)).status == "optimal"

    def test_its_bound_is_not_believed(self):
        idle = np.zeros(BASE.lattice.size)
        plan = solve(BASE, lambda *_: Answer(idle, bound=0.0))
        assert (plan.status, plan.objective) == ("feasible", 0)

    @pytest.mark.parametrize(
        "slip",
        [{"prices": None}, {"prices": [0.4]}, {"prices": {"budget": "a"}}, {"outcome": "optimal"}],
    )
    def test_a_malformed_answer_is_an_error(self, slip):
        with pytest.raises(InputError, match=next(iter(slip))):
            solve(BASE, lambda *_: Answer(np.zeros(BASE.lattice.size), **slip))

    def test_an_overspent_plan_is_not_accepted(self):
        plan = solve(BASE, lambda *_: Answer(np.ones(BASE.lattice.size)))
        assert plan.status == "inaccurate"
        assert "budget" in plan.message

    def test_a_broken_order_is_not_accepted(self):
        policy = np.r_[0.1, np.zeros(BASE.lattice.size - 1)]
        assert "ranked" in solve(BASE, lambda *_: Answer(policy)).message

    def test_it_cannot_skip_a_native_constraint(self):
        problem = replace(BASE, constraints=[NativeRule(lambda m: m.spend[1] <= 0, name="wait")])
        with pytest.raises(Refusal, match="'wait'"):
            solve(problem, lambda *_: Answer(solve(BASE).policy))


@pytest.mark.parametrize(
    ("rules", "conflict"),
    [
        ([StepCap(0.05), StepFloor(0.03, name="staff")], ("budget", "staff")),
        (
            [MaxRounds(5), StepFloor(0.01), FundingRelease(0.5), Blackout([2], name="holiday")],
            ("step-floor", "holiday"),
        ),
        ([StepFloor(0.9)], ("step-floor",)),
    ],
)
def test_a_conflict_is_minimal_and_in_the_users_names(rules, conflict):
    plan = solve(replace(BASE, constraints=rules))
    assert (plan.status, plan.conflict, plan.objective) == ("infeasible", conflict, None)
    assert plan.to_dict()["spend"] is None
    assert conflict[-1] in str(plan)


def test_what_each_constraint_costs():
    plan = solve(replace(BASE, constraints=[StepCap(0.04), StepCap(0.5, name="loose")]))
    costs = constraint_costs(plan).costs
    assert costs["step-cap"] == pytest.approx(solve(BASE).objective - plan.objective)
    assert costs["loose"] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("rules", [[], [StepCap(0.1)], [MaxRounds(2), SetupCost(0.01)]])
@pytest.mark.parametrize("budget", [0.05, 0.25])
def test_the_least_budget_inverts_solving(rules, budget):
    problem = replace(BASE, prior=BetaPrior(1, 6), budget=budget, constraints=rules)
    plan = least_budget(replace(problem, budget=9), solve(problem).objective)
    assert (plan.status, plan.problem.budget) == ("optimal", pytest.approx(budget, rel=1e-6))


def test_the_least_budget_in_whole_treatments():
    problem = replace(BASE, size=100, budget=7, constraints=[WholeTreatments()])
    assert least_budget(problem, solve(problem).objective - 0.3).problem.budget == pytest.approx(7)


def test_a_utility_out_of_reach_says_the_most():
    plan = least_budget(BASE, 0.9)
    assert plan.status == "infeasible"
    assert "0.6666667" in plan.message


def test_a_schedule_that_cannot_be_spent_says_so():
    plan = evaluate(replace(BASE, budget=2), spend=[1, 0, 0.5, 0, 0])
    assert "0.5 of the schedule is left out" in plan.message


def test_thresholds_by_group_can_be_given_back():
    plan = solve(load("districts"))
    again = evaluate(plan.problem, thresholds=plan.thresholds)
    assert again.to_dict()["thresholds"]["north"][0] == plan.thresholds["north"][0]


def test_methods_that_run_out_of_time_neither_agree_nor_disagree():
    late = check(BASE, time_limit=1e-9)
    assert late.agree is None
    assert Comparison((solve(BASE), late.results[-1]), {}).agree is None


def test_one_verdict_on_the_plan_with_no_trial_does_not_agree_with_itself():
    trial = OverTimeTrial.of(replace(BASE, constraints=[StepFloor(0.5)]), efficacy=0.5)
    comparison = check(trial)
    assert {result.status for result in comparison.results} == {"infeasible"}
    assert comparison.agree is None


@pytest.mark.parametrize("outcome", ["time_limit", "failed", "infeasible"])
def test_a_plan_with_a_poor_proof_outlives_a_later_method_that_finds_none(stand_in, outcome):
    problem = replace(BASE, constraints=[StepFloor([0, 0, 0, 0.09, 0])])
    good = evaluate(problem, spend=[0, 0, 0.01, 0.09, 0])
    stand_in("columns", lambda *_: Answer(good.policy, {"budget": np.zeros(1)}))
    stand_in("milp", lambda *_: Answer(None, outcome=outcome))
    plan = solve(problem)
    assert (plan.tried, plan.objective) == (("columns", "milp"), good.objective)


def test_a_solver_that_is_built_in_may_still_give_one_number_as_a_price(stand_in):
    best = solve(BASE)
    stand_in("dp", lambda *_: Answer(best.policy, {"budget": float(best.prices["budget"])}))
    assert solve(BASE, "dp").status == "optimal"


def test_after_ctrl_c_a_simple_plan_has_only_the_grace(stand_in, monkeypatch):
    allowed = []
    monkeypatch.setattr(running, "simple_plan", lambda _: allowed.append(seconds_left()))
    stand_in("dp", lambda *_: Answer(None, outcome="interrupted"))
    assert solve(BASE).status == "interrupted"
    assert 0 <= allowed[0] <= GRACE


def test_a_later_method_is_not_optimal_below_a_plan_already_found(stand_in):
    problem = replace(BASE, constraints=[StepCap(0.03)])
    best, poor = solve(problem), evaluate(problem, spend=[0.02] * 5)
    stand_in("columns", lambda *_: Answer(best.policy))
    stand_in("milp", lambda *_: Answer(poor.policy, bound=poor.objective))
    stand_in("milp-full", lambda *_: Answer(None, outcome="failed"))
    plan = solve(problem)
    assert "milp" in plan.tried and plan.objective == pytest.approx(best.objective)
    assert poor.objective < 0.99 * best.objective
