"""Which populations are treated in rank order, and what a result says of it."""

from dataclasses import replace

import pytest

from forestall.instances import load, save
from forestall.models import BetaPrior, Chain, Group, OverTimeAllocation
from forestall.solvers import constraint_costs, evaluate, solve

WORST_FIRST = Chain(["bad", "good"], [0.3, 0.7], [0.2, 0.01], [[0.7, 0.3], [0.1, 0.9]])
WORST_LAST = Chain(["good", "bad"], [0.7, 0.3], [0.01, 0.2], [[0.9, 0.1], [0.3, 0.7]])
PROBLEM = OverTimeAllocation(chain=WORST_FIRST, horizon=8, budget=0.1)
AS_RELEASED = 0.0233795  # what 0.2.0 gives for this file
FILE = """problem = "over-time"
horizon = 8
budget = 0.1
[[groups]]
name = "all"
size = 1
chain.states = ["bad", "good"]
chain.start = [0.3, 0.7]
chain.failure = [0.2, 0.01]
chain.transition = [[0.7, 0.3], [0.1, 0.9]]
"""


def test_the_order_of_a_chains_states_does_not_matter():
    plan, turned = solve(PROBLEM), replace(PROBLEM, chain=WORST_LAST)
    assert plan.objective == pytest.approx(0.05275, abs=5e-6)
    assert plan.objective == pytest.approx(solve(turned).objective)
    assert "ranked" not in str(plan) and "ranked" not in constraint_costs(plan).costs
    at_once = [evaluate(own, spend=[0.1] + [0] * 7).objective for own in (PROBLEM, turned)]
    assert at_once[0] == pytest.approx(at_once[1])


def test_an_order_that_is_imposed_is_stated_and_priced():
    plan = solve(replace(PROBLEM, ranked=True))
    assert "higher ranks must be treated first" in str(plan) and plan.to_dict()["ranked"]
    loss = solve(PROBLEM).objective - plan.objective
    assert constraint_costs(plan).costs["ranked"] == pytest.approx(loss) and loss > 0.029


def test_a_prior_stays_ranked_beside_a_chain():
    groups = [Group("a", 1, chain=WORST_FIRST), Group("b", 1, BetaPrior(1, 5))]
    problem = replace(PROBLEM, groups=groups)
    lattice = problem.lattice
    assert problem.imposes_order and not lattice.rank[lattice.group == 0].any()


@pytest.mark.parametrize(
    ("version", "ranked"), [("", True), ("version = 1", True), ("version = 2", False)]
)
def test_a_file_of_version_1_keeps_its_chains_ranked(version, ranked, tmp_path):
    (tmp_path / "old.toml").write_text(f"{version}\n{FILE}")
    problem = load(tmp_path / "old.toml")
    assert solve(problem).objective == pytest.approx(AS_RELEASED if ranked else 0.05275, rel=1e-4)
    save(problem, tmp_path / "new.toml")
    assert load(tmp_path / "new.toml") == problem
