"""Figures by entry keep the shape that was written, though some entries need no row."""

import json
from dataclasses import replace

import numpy as np
import pytest

from forestall.models import (
    BetaPrior,
    Group,
    LearningTargeting,
    OverTimeAllocation,
    Progress,
    Rule,
    Scenario,
)
from forestall.solvers import Answer, price_ranges, solve

INF = np.inf
TERM = OverTimeAllocation(prior=BetaPrior(1, 3), size=1000, horizon=4, budget=400)
CAPS = [[30, INF, 20, 5], [INF, 20, INF, INF], [INF] * 4]


def capped(caps, problem=TERM, amount=lambda view: view.spend):
    rule = Rule(lambda view: amount(view) <= np.array(caps), name="cap")
    return replace(problem, constraints=[rule])


@pytest.mark.parametrize("amount", [lambda view: view.spend, lambda view: abs(view.spend - 1)])
@pytest.mark.parametrize("caps", CAPS)
def test_each_price_is_the_gain_from_loosening_its_own_entry(caps, amount):
    plan = solve(capped(caps, amount=amount))
    looser = [solve(capped(caps + 0.01 * entry, amount=amount)) for entry in np.eye(4)]
    gains = [(other.objective - plan.objective) / 0.01 for other in looser]
    assert plan.prices["cap"] == pytest.approx(gains, abs=1e-6)
    assert plan.slacks["cap"] == pytest.approx(caps - amount(plan), abs=1e-6)
    assert plan.price_frame("cap").tolist() == plan.prices["cap"].tolist()


@pytest.mark.parametrize("caps", CAPS)
def test_an_unlimited_entry_keeps_its_price_however_far_it_moves(caps):
    is_free = np.isinf(caps)
    found = np.array(price_ranges(solve(capped(caps)))["cap"])
    ample = np.array(price_ranges(solve(capped(np.minimum(caps, 1e4))))["cap"])
    assert found[:, ~is_free] == pytest.approx(ample[:, ~is_free], rel=1e-5, abs=1e-9)
    assert (found[:, is_free].T == [0, INF, INF]).all()


def test_json_has_a_label_for_every_entry():
    plan = solve(capped(CAPS[1]))
    written = json.loads(plan.to_json())
    assert written["labels"]["cap"] == ["1", "2", "3", "4"]
    assert written["slacks"]["cap"] == [None, 0, None, None]
    assert written["prices"]["cap"] == plan.prices["cap"].tolist()


def test_text_counts_unlimited_entries_too():
    plan = solve(capped([INF, 20], amount=lambda view: np.eye(2, 4) @ view.spend))
    assert "cap[2]" in str(plan) and "cap[1]" not in str(plan)


def test_a_table():
    groups = [Group(name, 500, BetaPrior(1, 3 + at)) for at, name in enumerate("AB")]
    problem = OverTimeAllocation(groups=groups, horizon=3, budget=300)
    caps = np.where(np.eye(3, 2), 5, INF)
    plan, ample = (
        solve(capped(own, problem, lambda view: view.by_step_and_group.spend))
        for own in (caps, np.minimum(caps, 1e4))
    )
    assert plan.prices["cap"] == pytest.approx(ample.prices["cap"], abs=1e-9)


def test_targeting():
    data = {"u": np.linspace(0.1, 1, 30), "site": np.array(["a", "b", "c"]).repeat(10)}
    problem = LearningTargeting(data=data, utility="u", budget=0.4)
    design, ample = (
        solve(capped([most, 0.2, most], problem, lambda view: view.mean(by="site")))
        for most in (INF, 2)
    )
    assert design.prices["cap"] == pytest.approx(ample.prices["cap"], rel=1e-5, abs=1e-7)
    assert design.policy().probabilities(data) == pytest.approx(design.probabilities, abs=1e-6)


@pytest.mark.parametrize("caps", CAPS)
def test_scenarios(caps):
    scenarios = [Scenario("mild", prior=BetaPrior(1, 6)), Scenario("harsh", prior=BetaPrior(1, 2))]
    plan = solve(capped(caps, replace(TERM, scenarios=scenarios), lambda view: view.treated))
    assert np.isinf(plan.slacks["cap in harsh"]).tolist() == np.isinf(caps).tolist()
    assert not plan.prices["cap in harsh"][np.isinf(caps)].any()


@pytest.mark.parametrize("caps", [[30, INF, 20, 5], [30, 30, INF, INF]])
def test_past_steps_keep_their_places(caps):
    done = Progress(step=3, waiting=[400, 100, 20, 5], treated=[0, 10, 0, 0, 0])
    plan = solve(capped(caps, replace(TERM, progress=done)))
    assert plan.status == "optimal" and "nan" not in str(plan)
    assert np.isnan(plan.slacks["cap"][0]) and not plan.prices["cap"][:2].any()
    assert plan.slacks["cap"][2:] == pytest.approx(caps[2:] - plan.spend[2:], abs=1e-9)


@pytest.mark.parametrize("before", CAPS)
@pytest.mark.parametrize("after", [*CAPS, [INF, 30, 20, 5]])
def test_a_warm_start_from_other_unlimited_entries(before, after):
    warm, cold = solve(capped(after), start=solve(capped(before))), solve(capped(after))
    assert warm.status == "optimal" and warm.objective == pytest.approx(cold.objective)


@pytest.mark.parametrize("caps", CAPS)
def test_a_solver_of_your_own_may_give_prices_as_a_result_does(caps):
    plan = solve(capped(caps))
    again = solve(plan.problem, lambda problem, settings: Answer(plan.policy, plan.prices))
    assert again.status == "optimal" and again.prices["cap"] == pytest.approx(plan.prices["cap"])
