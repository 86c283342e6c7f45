"""What a solve gives up when time runs out, and what it keeps."""

from dataclasses import replace

import numpy as np
import pytest

from forestall.base import deadline
from forestall.models import (
    BenefitParity,
    BetaPrior,
    Group,
    MaxRounds,
    OverTimeAllocation,
    Scenario,
    SetupCost,
    StepCap,
    WholeTreatments,
)
from forestall.solvers import Settings, check, interface, least_budget, solve
from forestall.solvers.lp.highs import Highs
from forestall.solvers.over_time.pricing import dp
from forestall.solvers.solving import solve_with
from forestall.studies import budget_curve

BASE = OverTimeAllocation(prior=BetaPrior(0.5, 20), horizon=40, size=1000, budget=100)
WORST_SHARE = {
    "scenarios": [Scenario("a"), Scenario("b", efficacy=0.5)],
    "objective": "worst-share",
}


@pytest.mark.parametrize(
    ("changes", "statuses"),
    [
        ({}, lambda problem: [solve(problem, time_limit=60).status]),
        (WORST_SHARE, lambda problem: [solve(problem, time_limit=60).status]),
        ({}, lambda problem: [least_budget(problem, 1, time_limit=60).status]),
        ({}, lambda problem: [r.status for r in check(problem, time_limit=60).results]),
        ({}, lambda problem: budget_curve(problem, points=2, time_limit=60).statuses),
    ],
)
def test_building_stops_once_time_has_run_out(changes, statuses, monkeypatch):
    steps = set()

    def utility(step, p):
        steps.add(step)
        return p

    problem = replace(BASE, utility=utility, **changes)
    with monkeypatch.context() as patch:
        patch.setattr(interface, "GRACE", -60.0)
        assert set(statuses(problem)) == {"time_limit"}
    assert steps == {1}
    assert solve(problem).status == "optimal"  # nothing that was half built has been kept


@pytest.mark.parametrize("horizon", [12, 300])
def test_dp_cut_short_has_a_feasible_plan_and_a_true_bound(horizon, monkeypatch):
    problem = replace(BASE, horizon=horizon)
    monkeypatch.setattr(dp, "GRACE", -120.0)
    plan = solve(problem, "dp", time_limit=60)
    assert plan.status == "time_limit"
    assert plan.outlay == pytest.approx(100)
    assert 0.5 * plan.bound < plan.objective < solve(problem).objective < plan.bound


def test_whole_treatments_have_a_simple_plan_when_there_is_no_time_to_search(monkeypatch):
    monkeypatch.setattr(interface, "GRACE", 60.0)
    monkeypatch.setattr(deadline, "GRACE", 60.0)
    plan = solve(replace(BASE, constraints=[WholeTreatments(), StepCap(3)]), time_limit=1e-9)
    assert plan.status == "time_limit"
    assert plan.spend == pytest.approx([2, 3] * 20)


@pytest.mark.parametrize("rule", [SetupCost(1.3), StepCap(60), MaxRounds(2)])
def test_a_tight_parity_beside_rows_on_single_steps_has_a_useful_plan(rule):
    groups = [
        Group("a", size=1500, prior=BetaPrior(0.5, 8)),
        Group("b", size=1100, prior=BetaPrior(0.6, 12), cost=1.37),
        Group("c", size=900, prior=BetaPrior(0.7, 10), cost=1.11),
    ]
    rules = [WholeTreatments(), rule, BenefitParity(1e-7)]
    problem = OverTimeAllocation(groups=groups, horizon=10, budget=403.7, constraints=rules)
    plan = solve_with(problem, "whole", Settings(60))
    treated = plan.by_step_and_group("treated")
    assert treated == pytest.approx(treated.round())
    assert np.ptp(plan.by_step_and_group("benefit").sum(axis=0) / problem.sizes) <= 1.001e-7
    assert plan.outlay <= 403.7
    assert plan.objective > 0.9 * plan.bound


def test_a_simple_plan_needs_no_search_for_its_rounds(monkeypatch):
    searched = []
    run = Highs.run

    def recording(highs, *arguments):
        searched.append(highs._has_integers)
        return run(highs, *arguments)

    monkeypatch.setattr(Highs, "run", recording)
    monkeypatch.setattr(deadline, "GRACE", 60.0)
    plan = solve(replace(BASE, constraints=[MaxRounds(2)]), "milp", time_limit=1e-9)
    assert plan.spend == pytest.approx([100] + [0] * 39)
    assert not any(searched)
