"""Verdicts that hold whatever the size of a user's variables, and whatever a solver's mood."""

from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from forestall.instances import load
from forestall.models import (
    BetaPrior,
    Group,
    GroupCap,
    InputError,
    LearningTargeting,
    OverTimeAllocation,
    OverTimeTrial,
    Progress,
    Refusal,
    StepCap,
    WholeTreatments,
)
from forestall.solvers import Answer, constraint_costs, solve

NATION = OverTimeAllocation(prior=BetaPrior(0.5, 8), horizon=8, size=1e7, cost=1000, budget=1e9)
TERM = OverTimeAllocation(prior=BetaPrior(0.3, 2), horizon=5, size=1000, budget=100)
TRIAL = OverTimeTrial(prior=BetaPrior(1, 5), horizon=5, budget=0.1, efficacy=0.5)
LINEAR = pytest.mark.parametrize("solver", ["auto", "columns", "milp", "milp-full"])


def second_pot(view):
    dollars = view.variable("dollars", 2, lower=0)
    yield dollars.sum() <= 1e9
    return view.benefit.sum() + [5e-5, 1e-4] @ dollars


@LINEAR
def test_a_variable_far_above_any_guess_is_used_in_full(solver):
    plan = solve(replace(NATION, objective=second_pot), solver)
    assert plan.status == "optimal"
    assert plan.objective == pytest.approx(solve(NATION).objective + 1e5)


def test_prices_that_leave_a_charge_on_an_unlimited_variable_prove_nothing():
    plain = solve(NATION)
    answer = Answer(plain.policy, plain.prices, {"dollars": np.zeros(2)})
    plan = solve(replace(NATION, objective=second_pot), lambda *_: answer)
    assert plan.status != "optimal"
    assert plan.bound is None or plan.bound >= plain.objective + 1e5


def test_a_trace_of_a_charge_is_mended_and_not_forgiven():
    groups = [Group(name, 500, BetaPrior(0.3, beta)) for name, beta in (("a", 2), ("b", 5))]
    problem = replace(TERM, size=None, groups=groups, objective="max-min")
    best = solve(problem)
    rough = {name: price * (1 + 1e-8) for name, price in best.prices.items()}
    plan = solve(problem, lambda *_: Answer(best.policy, rough, best.variables))
    assert (plan.status, plan.proof) == ("optimal", "prices")


@LINEAR
@pytest.mark.parametrize("worth", [1e-4, 1e-13])
def test_an_objective_with_no_limit_is_noticed(worth, solver):
    def objective(view):
        return view.benefit.sum() + worth * view.variable("dollars", lower=0)

    with pytest.raises(InputError, match="no limit"):
        solve(replace(NATION, objective=objective), solver)


def test_an_integer_near_a_billion_keeps_its_coefficient():
    def rule(view):
        return view.spend.sum() <= view.variable("cents", lower=0, integer=True)

    problem = replace(NATION, size=1e4, cost=1e6)
    plan = solve(replace(problem, constraints=[rule]))
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(solve(problem).objective))
    assert plan.variables["cents"] % 1 == 0


def test_whole_treatments_among_billions():
    problem = OverTimeAllocation(prior=BetaPrior(0.5, 8), horizon=8, size=2e10, budget=2e9)
    plan = solve(replace(problem, constraints=[WholeTreatments()]))
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(solve(problem).objective))


def test_targeting_refuses_an_integer_that_it_cannot_scale():
    def rule(view):
        return 1e10 * view.mean() <= view.variable("cents", lower=0, integer=True)

    people = LearningTargeting(data={"u": [0.1, 0.9]}, utility="u", budget=0.5, constraints=[rule])
    with pytest.raises(Refusal, match="'rule', which has integers past ten million"):
        solve(people)


@pytest.mark.parametrize(
    ("name", "optimum"), [("false-infeasible", 19.487929), ("two-chains", 16.58146)]
)
def test_ranked_chains_that_highs_first_calls_infeasible(name, optimum):
    plan = solve(load(Path(__file__).parent / "over_time" / "instances" / f"{name}.toml"))
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(optimum, rel=1e-6))


@pytest.mark.parametrize("price", [np.inf, np.nan, 1e300])
def test_a_price_that_is_no_number_is_an_error(price):
    with pytest.raises(InputError, match="finite"):
        solve(TERM, lambda *_: Answer(np.zeros(TERM.lattice.size), {"budget": price}))


@pytest.mark.parametrize("problem", [TERM, TRIAL])
def test_a_budget_too_small_to_divide_by_is_an_error(problem):
    with pytest.raises(InputError, match="0 or at least"):
        replace(problem, budget=5e-324)


def share_of_the_budget(view):
    return view.spend <= 0.3 * view.budget


def test_a_trial_without_its_budget_still_shows_it_to_constraints():
    costs = [
        constraint_costs(solve(replace(TRIAL, constraints=[rule]))).costs["budget"]
        for rule in (share_of_the_budget, StepCap(0.03))
    ]
    assert costs == pytest.approx([0.002706, 0.002706], abs=1e-6)


def test_a_rule_on_a_budget_that_was_never_given_is_an_error():
    with pytest.raises(InputError, match="has none"):
        solve(replace(TERM, budget=None, constraints=[share_of_the_budget]))


def test_a_trial_is_not_called_infeasible_on_rows_that_change():
    calls = count(1)
    problem = replace(TRIAL, constraints=[lambda view: view.controls.sum() >= 50 + next(calls)])
    assert solve(problem).status == "inaccurate"


def test_a_cap_that_an_ended_group_has_passed_is_not_held_against_the_rest():
    groups = [Group("short", 100, BetaPrior(1, 3), horizon=1), Group("long", 100, BetaPrior(1, 3))]
    problem = OverTimeAllocation(groups=groups, horizon=3, budget=50)
    lattice = problem.lattice
    treated = 10.0 * (lattice.group[lattice.layer(1)] == 0)
    under_way = replace(problem, progress=Progress(2, lattice.mass[lattice.layer(2)], treated))
    capped = solve(replace(under_way, constraints=[GroupCap("short", 5)]))
    assert (capped.status, capped.objective) == (
        "optimal",
        pytest.approx(solve(under_way).objective),
    )


@pytest.mark.parametrize("solver", ["milp", "milp-full"])
def test_an_infeasible_problem_stays_so_beside_an_objective_with_no_limit(solver):
    def coins(view):
        counts = view.variable("counts", 3, lower=0, upper=20, integer=True)
        yield counts @ np.array([6, 10, 15]) == 29

    def endless(view):
        return view.benefit.sum() + view.variable("extra", lower=0).sum()

    plan = solve(replace(TERM, constraints=[coins], objective=endless), solver)
    assert (plan.status, plan.conflict) == ("infeasible", ("coins",))


@pytest.mark.parametrize("field", ["utility", "cost", "a0"])
def test_a_column_too_small_to_divide_by_is_refused(field):
    people = {"risk": [0.1, 0.5, 0.9], "tiny": [1e-300, 2e-300, 3e-300]}
    with pytest.raises(InputError, match="'tiny' must be 0 or at least 1e-100"):
        LearningTargeting(data=people, budget=0.5, **{"utility": "risk", field: "tiny"})
