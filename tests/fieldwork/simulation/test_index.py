"""Following a plan's index on finite cohorts, where people stay after a treatment."""

from dataclasses import replace

import numpy as np
import pytest

from forestall.fieldwork import simulate
from forestall.fieldwork.playing.priority import Caps, by_index
from forestall.fieldwork.replanning.snapshot import Snapshot
from forestall.models import (
    Chain,
    FundingRelease,
    Group,
    GroupCap,
    MaxRounds,
    OverTimeAllocation,
    Refusal,
    Scenario,
    StepCap,
    Treatment,
    TreatmentCap,
)
from forestall.solvers import evaluate, solve

MOVES = [[0.9, 0.09, 0.01], [0.3, 0.55, 0.15], [0.05, 0.35, 0.6]]
CALLED = [[0.95, 0.05, 0], [0.5, 0.45, 0.05], [0.1, 0.45, 0.45]]
CHAIN = Chain(["fine", "shaky", "crisis"], [0.8, 0.17, 0.03], [0.005, 0.04, 0.25], MOVES)
CARE = OverTimeAllocation(
    groups=[Group("a", 600), Group("b", arrivals=[200, 0, 200, 0, 0, 0, 0, 0], efficacy=0.8)],
    chain=CHAIN,
    horizon=8,
    treatments=[Treatment("call", 1, transition=CALLED), Treatment("cure", 9, 0.7)],
    constraints=[StepCap(60)],
)


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"budget": 200},
        {"budget": 300, "constraints": []},
        {"constraints": [StepCap(60), StepCap(20, group="a"), GroupCap("b", 90)]},
        {"constraints": [FundingRelease(40)]},
    ],
)
def test_it_keeps_every_cap_and_nears_the_bound_as_cohorts_grow(change):
    problem, shares = replace(CARE, **change), []
    for size in 200, 200_000:
        result = simulate(problem, size=size, cohorts=100)
        assert not any(outcome.broken.any() for outcome in result.outcomes.values())
        assert result.outcomes["index"].spent.max() <= problem.budget * size / 1000 + 1e-6
        shares.append(result.means["index"] / result.bound)
    assert 0.85 < shares[0] < shares[1] and shares[1] == pytest.approx(1, abs=3e-3)


def test_the_index_waits_where_greed_spends_too_soon():
    means = simulate(replace(CARE, budget=900, constraints=[]), cohorts=50).means
    assert means["index"] > 1.5 * means["greedy"]


def test_a_tied_state_gets_only_its_places_while_another_waits():
    def group(name, start):
        chain = Chain(["lapsed", "engaged"], start, transition=np.eye(2), reward=[0, 1])
        return Group(name, 100, chain=chain)

    problem = OverTimeAllocation(
        groups=[group("a", [0.1, 0.9]), group("b", [0.5, 0.5])],
        horizon=2,
        treatments=[Treatment("call", transition=[[0, 1], [0, 1]])],
        constraints=[StepCap(30)],
    )
    # Every call to the lapsed is worth the same. This plan calls all 10 in a, and 20 in b.
    plan = solve(problem)
    policy = np.r_[1, 0.4, np.zeros(6)]
    rule = by_index(replace(plan, policy=policy), 1.0, Caps.of(problem))
    chosen = rule(Snapshot(1, np.array([[25.0, 50, 75, 50]]), np.zeros(1)))
    assert chosen[0, 0].tolist() == [10, 20, 0, 0]


def test_what_only_replanning_cannot_honour_is_simulated():
    fewest = solve(CARE).totals()["failures"][0]
    rules = [StepCap(60), lambda view: view.failures.sum() <= 1.01 * fewest]
    result = simulate(replace(CARE, constraints=rules), size=200_000, cohorts=10)
    assert result.means["index"] == pytest.approx(result.bound, rel=3e-3)
    with pytest.raises(Refusal, match="caution"):
        simulate(CARE, caution=0.1)


@pytest.mark.filterwarnings("error")
def test_a_rule_that_leaves_a_logarithm_at_nothing_has_no_interval():
    problem = replace(CARE, objective=lambda view: np.log(view.by_group.benefit).sum())
    table = simulate(replace(problem, constraints=[StepCap(5)]), cohorts=5).columns()
    assert np.isfinite(table["low"][0]) and table["mean"][1] == -np.inf


def test_a_cap_in_shares_may_be_several_calls_a_head():
    problem = replace(CARE, groups=(), treatments=CARE.treatments[:1])
    result = simulate(replace(problem, constraints=[TreatmentCap("call", 2)]), cohorts=5)
    assert result.outcomes["index"].spent.max() == 2000


def test_a_truth_in_which_calls_do_less():
    problem = replace(CARE, treatments=CARE.treatments[:1], constraints=[])
    weaker = Treatment("call", transition=(np.array(MOVES) + CALLED) / 2)
    truth = replace(problem, treatments=[weaker])
    result = simulate(problem, truth=truth, size=100_000, cohorts=20)
    followed = evaluate(truth, plan=solve(problem)).objective
    assert result.means["index"] == pytest.approx(100 * followed, rel=0.01)
    assert result.promised > 1.5 * result.means["index"]


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"constraints": [MaxRounds(2)]}, "max-rounds"),
        ({"ranked": True}, "ranked"),
        ({"scenarios": [Scenario("s", chain=CHAIN)], "objective": "worst-share"}, "scenarios"),
        ({"groups": (), "horizon": 401, "constraints": [FundingRelease(0.1)]}, "funding-release"),
    ],
)
def test_what_an_index_cannot_keep_is_refused(change, name):
    with pytest.raises(Refusal, match=name):
        simulate(replace(CARE, **change))
