"""The solvers against each other, on seeded instances and at the edges."""

from dataclasses import replace

import numpy as np
import pytest

from forestall.instances.generators import random_over_time
from forestall.models import (
    BetaPrior,
    DiscretePrior,
    Group,
    NativeRule,
    OverTimeAllocation,
    Refusal,
    Rule,
    StepCap,
)
from forestall.solvers import check, evaluate, solve

BASE = OverTimeAllocation(prior=BetaPrior(1, 5), horizon=7, budget=0.1)


def assert_agree(problem, solvers=("dp", "enumeration", "milp")):
    plans = [solve(problem, solver) for solver in solvers]
    assert [plan.status for plan in plans] == ["optimal"] * len(plans)
    for plan in plans[1:]:
        tolerance = 1e-9 if plan.solver == "enumeration" else 1e-6
        assert plan.objective == pytest.approx(plans[0].objective, rel=tolerance, abs=1e-15)
    return plans[0]


@pytest.mark.parametrize("seed", range(80))
def test_random_instances(seed):
    assert_agree(random_over_time(seed))


@pytest.mark.parametrize(
    "prior",
    [BetaPrior(1e-3, 1e3), BetaPrior(50, 0.01), BetaPrior(0.01, 0.01), DiscretePrior([0, 0.5, 1])],
)
@pytest.mark.parametrize("horizon", [1, 2, 9])
@pytest.mark.parametrize("budget", [0, 1e-9, 0.2, 1, 3])
def test_edges(prior, horizon, budget):
    assert_agree(OverTimeAllocation(prior=prior, horizon=horizon, budget=budget, prior_step=1))


@pytest.mark.parametrize("budget", [0.03, 0.2, 0.5])
def test_a_budget_on_a_breakpoint_splits_no_state(budget):
    plan = solve(replace(BASE, budget=budget))
    whole = evaluate(BASE, policy=np.ceil(plan.policy))
    assert assert_agree(replace(BASE, budget=whole.spend.sum())).split_step is None


@pytest.mark.parametrize("seed", range(25))
def test_groups_with_costs_that_vary_by_step(seed):
    rng = np.random.default_rng(seed)
    horizon = int(rng.integers(2, 9))
    groups = [
        Group(
            name,
            rng.uniform(1, 9),
            BetaPrior(*10 ** rng.uniform(-1, 1, 2)),
            cost=rng.uniform(0.3, 3, horizon),
        )
        for name in "abc"
    ]
    problem = OverTimeAllocation(
        groups=groups, horizon=horizon, budget=rng.uniform(0, 9), ranked=False
    )
    assert_agree(problem, ("dp", "milp"))


def test_thresholds_have_the_form_of_theorem_5_1():
    for budget in np.linspace(0.01, 0.9, 30):
        plan = solve(replace(BASE, budget=budget))
        rises = np.diff(plan.thresholds) - (np.arange(1, BASE.horizon) == plan.split_step)
        assert set(rises) <= {0, 1}
        again = evaluate(
            plan.problem, thresholds=plan.thresholds, split_step=plan.split_step, rho=plan.rho
        )
        assert again.objective == pytest.approx(plan.objective, rel=1e-12)


def test_many_near_ties_do_not_overspend():
    budget = 6.878756741245099e-05
    plan = solve(OverTimeAllocation(prior=BetaPrior(0.5, 20), horizon=365, budget=budget), "dp")
    assert plan.spend.sum() == pytest.approx(budget, rel=1e-12, abs=0)


def test_a_long_horizon_survives_masses_that_underflow():
    plan = solve(OverTimeAllocation(prior=BetaPrior(0.5, 20), horizon=1500, budget=0.1))
    assert plan.status == "optimal"
    assert (plan.problem.lattice.mass == 0).any()


class TestOrder:
    problem = OverTimeAllocation(
        prior=BetaPrior(1, 1),
        horizon=6,
        budget=0.1,
        utility=lambda t, p: (1 - p) ** 2 * (1 - (1 - p) ** (6 - t)),
    )

    def test_ranking_has_a_cost_outside_the_theorem(self):
        assert solve(replace(self.problem, ranked=False), "dp").objective == pytest.approx(0.03)
        ranked = assert_agree(self.problem, ("auto", "milp-full"))
        assert (ranked.solver, ranked.objective) == ("milp", pytest.approx(0.02525, abs=5e-6))

    @pytest.mark.parametrize(
        ("solver", "why"), [("dp", "'ranked'"), ("enumeration", "rises with p")]
    )
    def test_the_others_refuse(self, solver, why):
        with pytest.raises(Refusal, match=why):
            solve(self.problem, solver)

    def test_a_rule_on_one_state_needs_rank_binaries(self):
        problem = replace(BASE, constraints=[Rule(lambda view: view.treated_in(3, 1) >= 0.02)])
        free, ranked = (
            solve(replace(problem, ranked=False)),
            assert_agree(problem, ("milp", "milp-full")),
        )
        assert ranked.thresholds is not None
        assert ranked.objective <= free.objective

    def test_a_cap_on_a_high_count_holds_back_those_below_it(self):
        problem = replace(
            BASE,
            budget=0.3,
            constraints=[
                Rule(lambda view: view.treated_in(1, 1) <= 0.05),
                Rule(lambda view: view.treated_in(2, 2) <= 0.005),
            ],
        )
        free, ranked = (
            solve(replace(problem, ranked=False)),
            assert_agree(problem, ("milp", "milp-full")),
        )
        assert free.thresholds is None
        assert (ranked.proof, ranked.thresholds is not None) == ("search", True)
        assert ranked.objective < free.objective * 0.999


@pytest.mark.parametrize("solver", ["dp", "enumeration"])
def test_a_constraint_is_refused_by_name(solver):
    with pytest.raises(Refusal, match="'staff'"):
        solve(replace(BASE, constraints=[StepCap(0.01, name="staff")]), solver)


def test_check_says_when_only_one_solver_applies():
    assert check(BASE).agree is True
    capped = check(replace(BASE, constraints=[StepCap(0.01)]))
    assert capped.agree is True
    assert set(capped.refusals) == {"dp", "enumeration", "search", "dates", "whole", "branch"}
    native = NativeRule(lambda model: model.spend[1] <= 0.01)
    assert check(replace(BASE, constraints=[native])).agree is None
