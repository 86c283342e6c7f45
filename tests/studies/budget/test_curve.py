from dataclasses import replace

import numpy as np
import pytest

from forestall.base.errors import InputError
from forestall.instances.generators import random_over_time
from forestall.models import (
    BetaPrior,
    Group,
    MaxRounds,
    OverTimeAllocation,
    Scenario,
    StepCap,
    StepFloor,
)
from forestall.models.over_time.problem import Progress
from forestall.plots import plot
from forestall.solvers import least_budget, solve
from forestall.studies.budget.curve import budget_curve

DROPOUT = OverTimeAllocation(prior=BetaPrior(0.028, 0.35), horizon=5, budget=0.05)
GROUPS = [Group("a", 1), Group("b", 2, BetaPrior(1, 4), cost=2)]


def optimum(problem, budget, solver="auto"):
    return solve(replace(problem, budget=budget), solver).objective


def test_a_curve_worked_by_hand():
    # Of a uniform cohort a third warn, with mean risk 1/2. The rest have mean risk 1/4.
    curve = budget_curve(OverTimeAllocation(prior=BetaPrior(1, 1), horizon=2, budget=0.5))
    assert curve.exact and curve.budgets == pytest.approx([0, 1 / 3, 1])
    assert curve.utilities == pytest.approx([0, 1 / 6, 1 / 3])
    assert [curve.marginal(b) for b in (0, 0.5, 1, 7)] == pytest.approx([1 / 2, 1 / 4, 0, 0])


def test_reference_values():
    curve = budget_curve(DROPOUT)
    expected = [0.02137212805038341, 0.022669389725121933, 0.02526391307459898]
    assert [curve.utility(b) for b in (0.05, 0.1, 0.2)] == pytest.approx(expected, rel=1e-12)
    year = budget_curve(replace(DROPOUT, prior=BetaPrior(0.5, 20), horizon=52))
    assert year.utility(0.1) == pytest.approx(0.08113961840332068, rel=1e-12)


@pytest.mark.parametrize("seed", range(15))
def test_no_breakpoint_is_missed_or_made_up(seed):
    problem = random_over_time(seed, most_steps=7)
    curve = budget_curve(problem)
    assert (np.diff(curve.marginals) < 0).all()
    middles = (curve.budgets[1:] + curve.budgets[:-1]) / 2
    for budget in [*curve.budgets, *middles, 2 * problem.sizes[0]]:
        expected = optimum(problem, budget, "enumeration")
        assert curve.utility(budget) == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    "change",
    [
        {"groups": GROUPS},
        {"cost": [2, 1, 0.5, 1]},
        {"progress": Progress(2, [0.7, 0.05, 0.01], [0, 0.02])},
        {"constraints": [StepCap(0.01)]},
        {"constraints": [StepCap(0.01, penalty=0.2)]},
        {"constraints": [StepFloor(0.002)]},
        {"groups": GROUPS, "objective": "max-min"},
    ],
    ids=lambda change: repr(change)[:30],
)
def test_linear_variants_are_traced(change):
    problem = replace(DROPOUT, horizon=4, **change)
    curve = budget_curve(problem)
    assert curve.exact and (np.diff(curve.marginals) < 0).all()
    for budget in (0.023, 0.031, 0.11, 0.6, 9):
        assert curve.utility(budget) == pytest.approx(optimum(problem, budget, "milp"), rel=1e-7)


def test_a_floor_sets_the_least_feasible_budget():
    curve = budget_curve(replace(DROPOUT, horizon=3, constraints=[StepFloor(0.002)]))
    assert curve.budgets[0] == pytest.approx(0.006) and np.isnan(curve.utility(0.005))


@pytest.mark.parametrize(
    ("change", "settings"),
    [({"horizon": 30}, {"tolerance": 1e-3}), ({"constraints": [StepCap(0.01)]}, {"points": 5})],
)
def test_a_rough_curve_is_within_the_tolerance_that_it_states(change, settings):
    problem = replace(DROPOUT, **change)
    rough, fine = budget_curve(problem, **settings), budget_curve(problem)
    assert not rough.exact and len(rough.budgets) < len(fine.budgets)
    ends = rough.utilities[np.searchsorted(rough.budgets[:-1], fine.budgets)]
    missed = fine.utilities - [rough.utility(budget) for budget in fine.budgets]
    assert (missed <= rough.tolerance * ends).all()


def test_the_own_budget_is_right_when_the_solves_run_out():
    problem = replace(DROPOUT, horizon=12, constraints=[StepCap(0.01)], budget=0.03)
    curve, plan = budget_curve(problem, points=12), solve(problem)
    assert not curve.exact
    assert curve.utility(0.03) == pytest.approx(plan.objective, rel=1e-9)
    assert curve.marginal(0.03) == pytest.approx(plan.prices["budget"], rel=1e-6)


def test_up_to_cuts_the_curve_and_claims_nothing_beyond():
    curve = budget_curve(DROPOUT, up_to=0.03)
    assert curve.budgets[-1] == 0.03 and np.isnan(curve.utility(0.04))
    assert curve.utilities[-1] == pytest.approx(optimum(DROPOUT, 0.03), rel=1e-12)


def capped_by_a_variable(view):
    yield view.spend <= view.variable("cap", upper=view.budget / 4)


def overheads(view):
    view.charge(view.budget / 2)
    yield view.spend <= 1


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"constraints": [MaxRounds(1)]}, "integer"),
        ({"constraints": [lambda view: view.spend <= view.budget / 4]}, "changes with the budget"),
        ({"constraints": [capped_by_a_variable]}, "changes with the budget"),
        ({"constraints": [overheads]}, "changes with the budget"),
        ({"objective": lambda view: np.log(view.benefit.sum())}, "not piecewise linear"),
        ({"utility": lambda t, p: (1 - p) ** 2 * p, "prior": BetaPrior(1, 1)}, "higher ranks"),
    ],
)
def test_a_curve_that_need_not_be_concave_is_only_sampled(change, why):
    problem = replace(DROPOUT, horizon=3, **change)
    curve = budget_curve(problem, points=3, up_to=0.2)
    assert why in curve.why_sampled and curve.budgets.tolist() == [0, 0.05, 0.1, 0.2]
    assert curve.utility(0.1) == pytest.approx(optimum(problem, 0.1, "milp-full"), rel=1e-6)
    assert np.isnan(curve.utility(0.07)) and np.isnan(curve.marginal(0.1))
    assert len(plot(curve).axes) == 1


@pytest.mark.parametrize(
    "rule", [capped_by_a_variable, overheads, lambda view: view.spend <= view.budget / 4]
)
def test_the_least_budget_refuses_a_rule_that_moves_with_it(rule):
    with pytest.raises(InputError, match=r"reads view\.budget.*budget_curve"):
        least_budget(replace(DROPOUT, constraints=[rule]), 0.01)


def test_scenarios_that_each_pay_their_own_fee_have_one_curve():
    def doubled(view):
        view.charge(view.treated)
        yield view.spend <= 1

    scenarios = [Scenario("mild", BetaPrior(2, 20)), Scenario("harsh", BetaPrior(0.3, 1))]
    plain = OverTimeAllocation(scenarios=scenarios, horizon=3, budget=0.1)
    charged, reached = replace(plain, constraints=[doubled]), optimum(plain, 0.05)
    assert budget_curve(charged, up_to=0.12).utility(0.1) == pytest.approx(reached, rel=1e-6)
    assert least_budget(charged, reached).problem.budget == pytest.approx(0.1, rel=1e-6)


def test_running_out_of_time_is_no_success():
    problem = replace(DROPOUT, horizon=30, constraints=[StepCap(0.001)])
    curve = budget_curve(problem, points=2, time_limit=1e-9)
    assert problem.budget in curve.budgets and not curve.succeeded


def test_no_feasible_budget():
    curve = budget_curve(replace(DROPOUT, constraints=[StepFloor(5)]), points=2)
    assert not curve.succeeded and "step-floor" in curve.why_sampled


def test_too_much_work_is_refused_with_a_tolerance_that_would_do():
    with pytest.raises(InputError, match="Give a tolerance of 1e-08"):
        budget_curve(replace(DROPOUT, horizon=2000))


def test_the_command(cli, tmp_path):
    outcome = cli("curve", "dropout", "--json", "--plot", tmp_path / "curve.png")
    solved = cli("solve", "dropout", "--json").json
    assert outcome.json["objective"] == pytest.approx(solved["objective"], rel=1e-12)
    assert outcome.json["marginal_value"] == pytest.approx(solved["prices"]["budget"], rel=1e-9)
    assert (tmp_path / "curve.png").stat().st_size > 10_000
    assert "frontier" in cli("curve", "outreach").err
