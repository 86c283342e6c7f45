"""The Pyomo model as users read it, in a native rule or through `to_pyomo`."""

from dataclasses import replace

import numpy as np
import pyomo.environ as pyo
import pytest

from forestall.fieldwork import simulate
from forestall.instances import load
from forestall.models import BetaPrior, Group, NativeRule, OverTimeAllocation, Refusal, StepCap
from forestall.models.over_time.progress import Progress
from forestall.solvers import solve, to_pyomo

BASE = OverTimeAllocation(prior=BetaPrior(0.5, 20), horizon=10, budget=0.1)
CAPPED = replace(BASE, constraints=[StepCap(0.02)])
# At step 1, 200 of these people have had a warning.
PEOPLE = OverTimeAllocation(prior=BetaPrior(1, 3), horizon=4, size=1000, budget=300)


def under(problem, rule):
    return replace(problem, constraints=[NativeRule(rule, name="mine")])


def test_the_pyomo_model_is_in_the_users_units():
    model = to_pyomo(BASE)
    model.cap = pyo.Constraint(range(1, 11), rule=lambda m, t: m.spend[t] <= 0.02)
    pyo.SolverFactory("highs").solve(model, options={"mip_rel_gap": 1e-8})
    assert pyo.value(model.utility) == pytest.approx(solve(CAPPED).objective, rel=1e-6)
    assert 0 <= model.share[3, 1].value <= 1
    everyone = model.left[1, 0] + model.left[1, 1] + model.treated[1]
    assert pyo.value(everyone) == pytest.approx(1)


def test_a_native_constraint():
    plan = solve(under(BASE, lambda model: [model.spend[t] <= 0.02 for t in model.spend]))
    assert (plan.status, plan.proof) == ("optimal", "prices")
    assert plan.objective == pytest.approx(solve(CAPPED).objective, rel=1e-6)
    with pytest.raises(Refusal, match="'mine' is not linear"):
        solve(under(BASE, lambda model: model.spend[1] ** 2 <= 1))


MILLIONS = replace(PEOPLE, size=1e7, budget=3e6)


@pytest.mark.parametrize("problem", [PEOPLE, MILLIONS], ids=["people", "millions"])
def test_linear_natives_go_to_the_fast_solvers_and_agree_with_pyomo(problem):
    def mixed(model):
        unit = problem.budget / 300
        yield model.spend[1] + 5 * unit == 2 * model.treated[2]
        yield pyo.inequality(10 * unit, model.spend[3], 40 * unit)
        yield model.left[1, 1] + model.benefit[2] >= 160 * unit
        yield model.share[2, 2] <= 0.5

    problem = under(problem, mixed)
    plan, whole = solve(problem), solve(problem, "milp-full")
    assert (plan.status, whole.status) == ("optimal", "optimal")
    assert plan.solver != "milp-full"
    assert plan.problem is problem
    assert plan.objective == pytest.approx(whole.objective, rel=1e-6)


def fixes_a_variable(model):
    model.spend[1].fix(50)


def narrows_a_variable(model):
    model.spend[1].setub(50)


def adds_a_row(model):
    model.more = pyo.Constraint(expr=model.spend[1] <= 50)


def changes_a_row(model):
    next(iter(model.budget.values())).set_value(sum(model.spend.values()) <= 50)


@pytest.mark.parametrize(
    "change", [fixes_a_variable, narrows_a_variable, adds_a_row, changes_a_row]
)
def test_a_native_that_changes_the_model_gets_the_whole_model(change):
    def rule(model):
        change(model)
        yield model.spend[2] <= 300

    plan = solve(under(PEOPLE, rule))
    assert plan.solver == "milp-full"
    assert plan.spend[0] <= 50 + 1e-6


@pytest.mark.parametrize(
    "rule",
    [
        lambda model: model.left[1, 1] >= 150,
        lambda model: model.share[1, 1] <= 0.25,
        lambda model: model.share[1, 1] * model.mass[1, 1] <= 50,
    ],
)
def test_left_and_mass_are_people_and_share_is_a_share(rule):
    plan = solve(under(PEOPLE, rule))
    assert solve(PEOPLE).spend[0] > 100
    assert (plan.status, plan.spend[0]) == ("optimal", pytest.approx(50))


def test_a_cap_on_people_left_binds_no_more_than_it_says():
    assert solve(under(PEOPLE, lambda model: model.left[1, 0] <= 720)).spend[0] == pytest.approx(
        280
    )


@pytest.mark.parametrize("factor", [1e-12, 1, 1e12])
@pytest.mark.parametrize(
    "units",
    [
        {"size": 1e6, "cost": 2500, "budget": 1.25e8},
        {"size": 1e7, "cost": 2500, "budget": 1.25e9},
        {"budget": 1e-3},
    ],
)
def test_a_native_constraint_in_any_units(units, factor):
    problem, limit = replace(load("dropout"), **units), units["budget"] / 6
    plan = solve(under(problem, lambda m: [factor * m.spend[t] <= factor * limit for t in m.spend]))
    expected = solve(replace(problem, constraints=[StepCap(limit)]))
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(expected.objective, rel=1e-6))


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (lambda model: model.spend[9] <= 1, r"spend\[9\]"),
        (lambda model: model.left[1, 3] <= 1, r"left\[1, 3\]"),
        (lambda model: model.spend[1, "north"] <= 1, r"spend\[1, 'north'\]"),
    ],
)
def test_an_absent_step_or_state_is_refused_by_name(rule, words):
    with pytest.raises(Refusal, match=f"'mine' reads {words}, which is not in the model"):
        solve(under(PEOPLE, rule))


def test_replanning_refuses_a_rule_on_a_past_state():
    with pytest.raises(Refusal, match=r"share\[1, 1\]"):
        simulate(under(PEOPLE, lambda model: model.share[1, 1] <= 0.2), cohorts=2)


def test_replanning_counts_what_was_spent_in_the_past():
    """The view, which counts the past, says the same in another way."""
    native = under(PEOPLE, lambda m: [m.spend[1] <= 100, m.spend[1] + m.spend[2] <= 130])
    on_view = replace(PEOPLE, constraints=[lambda view: view.spend[:2].sum() <= 130])
    progress = Progress(2, waiting=np.array([500, 100, 60]), treated=np.array([0, 120]))
    plans = [solve(replace(problem, progress=progress)) for problem in (native, on_view)]
    assert [plan.status for plan in plans] == ["optimal", "optimal"]
    assert plans[0].objective == pytest.approx(plans[1].objective, rel=1e-6)
    assert plans[0].spend[1] == pytest.approx(10)


@pytest.mark.parametrize("names", [("北", "南"), ("a b", "a-b"), ("a,b", "c")])
def test_a_step_alone_is_never_taken_for_a_key_with_a_group(names):
    groups = [Group(name, 1, BetaPrior(1, 3)) for name in names]
    problem = OverTimeAllocation(groups=groups, horizon=3, budget=0.5)
    with pytest.raises(Refusal, match="Its keys look like"):
        solve(under(problem, lambda model: model.spend[2] <= 0.1))
