"""Integer variables by outer approximation, against linear models and trying every choice."""

from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import LinearConstraint, milp

from forestall.models import GroupRate, LearningTargeting, Monotone, NativeRule, VarianceCap
from forestall.solvers import solve
from forestall.solvers.targeting.integers import master_by_group

LEVELS = np.array([0.1, 0.4, 0.7])


def people(size, *constraints, **fields):
    random = np.random.default_rng(1)
    data = {"u": random.beta(1, 2, size), "cost": random.uniform(0.5, 2, size)}
    data |= {"g": np.arange(size) % 4, "a": random.uniform(0.05, 0.25, size)}
    fields = {"budget": 0.3, "utility_share": 0.7, **fields}
    return LearningTargeting(data=data, utility="u", constraints=constraints, **fields)


def one_binary_a_level(view):
    chosen = [view.binary(f"at {level}", len(view.p)) for level in LEVELS]
    yield sum(chosen) == 1
    yield view.p == sum(level * binary for level, binary in zip(LEVELS, chosen, strict=True))


def one_unbounded_integer(view):
    yield view.p == 0.1 + 0.3 * view.variable("steps", len(view.p), integer=True)


def big_m(view):
    chosen = [view.binary(f"at {level}", len(view.p)) for level in LEVELS]
    yield sum(chosen) == 1
    for level, binary in zip(LEVELS, chosen, strict=True):
        yield view.p <= level + 1 - binary
        yield view.p >= level * binary


def offices(view):
    office = view.binary("office", 4)
    yield view.mean(by="g") <= 0.2 + office
    yield office.sum() <= 2


def as_a_linear_model(problem):
    n, (a0, a1) = len(problem.table), problem.variances
    spend, utility = (np.outer(np.ones(n) * x, LEVELS).ravel() for x in (1, problem.utilities))
    costs = a1 / LEVELS + np.outer(np.ones(n) * a0, 1 / (1 - LEVELS))
    rows = [
        LinearConstraint(sparse.kron(sparse.eye(n), np.ones((1, 3))), 1, 1),
        LinearConstraint(spend, ub=0.3 * n),
        LinearConstraint(utility, lb=problem.target * n),
    ]
    return milp(costs.ravel(), constraints=rows, integrality=1, options={"mip_rel_gap": 0}).fun / n


@pytest.mark.parametrize("rule", [one_binary_a_level, one_unbounded_integer, big_m])
@pytest.mark.parametrize(("size", "a0"), [(200, 0.25), (30, "a")])
def test_three_levels_match_the_linear_model_however_they_are_written(rule, size, a0):
    problem = people(size, rule, a0=a0)
    design = solve(problem, time_limit=30)
    assert (design.status, design.proof, design.integers_fixed) == ("optimal", "search", True)
    assert design.objective == pytest.approx(as_a_linear_model(problem), rel=1e-7)
    assert set(design.probabilities.round(8)) <= set(LEVELS)


BESIDE = {
    "nothing": [],
    "monotone": [Monotone(within="g")],
    "soft monotone": [Monotone(penalty=1e-3)],
    "variance cap": [VarianceCap("g", 1.9)],
    "native": [NativeRule(lambda model: cp.norm(model.p - 0.3, "inf") <= 0.45)],
    "soft native": [NativeRule(lambda model: cp.max(model.p) <= 0.5).soft(0.1)],
}


@pytest.mark.parametrize("few_people", [0, 300], ids=["cut by group", "cut by person"])
@pytest.mark.parametrize("beside", BESIDE)
def test_offices_match_trying_every_choice(monkeypatch, few_people, beside):
    monkeypatch.setattr(master_by_group, "FEW_PEOPLE", few_people)
    tried = {}
    for closed in combinations(range(4), 2):
        rule = GroupRate("g", most=dict.fromkeys(closed, 0.2))
        design = solve(people(40, rule, *BESIDE[beside], cost="cost"))
        tried[closed] = design.objective or np.inf
    best = min(tried, key=tried.get)
    design = solve(people(40, offices, *BESIDE[beside], cost="cost"))
    assert (design.status, design.objective) == ("optimal", pytest.approx(tried[best], rel=1e-6))
    assert tuple(np.flatnonzero(design.variables["office"] == 0)) == best


@pytest.mark.parametrize("few_people", [0, 300])
def test_a_native_constraint_can_rule_out_every_choice(monkeypatch, few_people):
    monkeypatch.setattr(master_by_group, "FEW_PEOPLE", few_people)
    floor = NativeRule(lambda model: cp.min(model.p) >= 0.25, name="floor")
    design = solve(people(40, offices, floor, utility_share=None))
    assert (design.status, design.conflict) == ("infeasible", ("offices", "floor"))


def test_progress_brackets_the_optimum():
    seen = []
    design = solve(people(400, offices), progress=lambda *figures: seen.append(figures))
    objectives, bounds = (
        [x for x in column if x is not None] for column in zip(*seen, strict=True)
    )
    assert max(bounds) <= design.objective * (1 + 1e-7)
    assert min(objectives) == design.objective
    assert objectives == sorted(objectives, reverse=True)


def test_ctrl_c_returns_the_best_design_so_far(ctrl_c):
    def interrupt(objective, bound):
        if objective is not None:
            ctrl_c()

    def little_or_much(view):
        high = view.binary("high", len(view.p))
        yield view.p <= 0.1 + high
        yield view.p >= 0.4 * high

    design = solve(people(30, little_or_much, a0="a", cost="cost"), progress=interrupt)
    assert design.status == "interrupted"
    assert design.bound < design.objective
    assert ((design.probabilities <= 0.1 + 1e-8) | (design.probabilities >= 0.4 - 1e-8)).all()


def test_a_gap_in_the_options_ends_the_search_with_a_true_bound():
    problem = people(60, one_binary_a_level, a0="a", cost="cost")
    rough = solve(problem, backend="highs", options={"mip_rel_gap": 0.2})
    assert rough.status == "feasible"
    assert rough.bound < solve(problem).objective <= rough.objective


def test_no_time_gives_no_design():
    design = solve(people(40, offices), time_limit=1e-9)
    assert (design.status, design.probabilities) == ("time_limit", None)
