"""Custom objectives, groups by several columns, a budget in people, and clusters."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

from forestall.instances import load, load_policy, save, save_policy
from forestall.models import GroupRate, InputError, LearningTargeting, RateParity, Refusal
from forestall.solvers import check, evaluate, solve, to_cvxpy

N = 60
_random = np.random.default_rng(4)
U, A0 = _random.random(N), _random.uniform(0.05, 0.5, N)
GROUP, SEX, CLASS = np.arange(N) % 3, np.arange(N) % 2, _random.integers(12, size=N)
DATA = {"u": U, "a0": A0, "g": np.array(list("abc"))[GROUP], "sex": np.array(list("fm"))[SEX]}
DATA |= {"class": CLASS, "n": 1 + GROUP}
BASE = LearningTargeting(data=DATA, utility="u", budget=0.3, min_utility=0.19, a0="a0")


def by_hand(objective, rows=lambda p: []):
    p = cp.Variable(N)
    variances = 0.25 * cp.inv_pos(p) + cp.multiply(A0, cp.inv_pos(1 - p))
    always = [cp.mean(p) <= 0.3, U @ p / N >= 0.19, p >= 0.01, p <= 0.99]
    model = cp.Problem(cp.Minimize(objective(p, variances)), always + rows(p))
    return model.solve(solver=cp.CLARABEL, tol_feas=1e-9)


def worst_group(view):
    worst = view.variable("worst")
    yield view.variance(by="g") <= worst
    return worst


def unmet_need(view):
    threshold, beyond = view.variable("threshold"), view.variable("beyond", N, lower=0)
    yield beyond >= U * (1 - view.p) - threshold
    return threshold + beyond.sum() / 6 + 0.01 * view.variance()


def weighted(view):
    return np.array([3, 1, 1]) @ view.variance(by="g") - 40 * view.mean("u")


def in_groups(values):
    return cp.hstack([cp.mean(values[group == GROUP]) for group in range(3)])


OBJECTIVES = [
    (worst_group, "interior", lambda p, v: cp.max(in_groups(v))),
    (
        unmet_need,
        "interior",
        lambda p, v: cp.sum_largest(cp.multiply(U, 1 - p), 6) / 6 + 0.01 * cp.mean(v),
    ),
    (weighted, "dual", lambda p, v: np.array([3, 1, 1]) @ in_groups(v) - 40 * U @ p / N),
    (lambda view: view.mean(), "dual", lambda p, v: cp.mean(p)),
]


@pytest.mark.parametrize(("objective", "fastest", "plain"), OBJECTIVES)
def test_a_custom_objective_is_certified_by_prices(objective, fastest, plain):
    problem, expected = replace(BASE, objective=objective), by_hand(plain)
    assert solve(problem).solver == fastest
    comparison = check(problem)
    assert comparison.agree
    for design in comparison.results:
        assert (design.status, design.proof) == ("optimal", "prices")
        assert design.objective == pytest.approx(expected, rel=1e-6)
    assert to_cvxpy(problem).solve(solver=cp.CLARABEL) == pytest.approx(expected, rel=1e-5)


def test_own_variables_and_the_variance_are_in_the_result():
    design = solve(replace(BASE, objective=worst_group))
    p = design.probabilities
    variances = 0.25 / p + A0 / (1 - p)
    assert design.variables["worst"] == pytest.approx(max(np.bincount(GROUP, variances) / 20))
    assert design.variance == pytest.approx(variances.mean())
    assert design.to_dict()["variables"]["worst"] == pytest.approx([design.objective])


def test_given_probabilities_are_scored_by_the_custom_objective():
    p = solve(BASE).probabilities
    scored = evaluate(replace(BASE, objective=worst_group), probabilities=p)
    assert scored.objective == pytest.approx(max(np.bincount(GROUP, 0.25 / p + A0 / (1 - p)) / 20))


def test_an_objective_whose_optimum_is_zero_is_optimal():
    def spread(view):
        width = view.variable("width")
        yield view.mean(by="g").differences() <= width
        return width

    design = solve(replace(BASE, objective=spread))
    assert (design.status, design.objective) == ("optimal", pytest.approx(0, abs=1e-8))


@pytest.mark.parametrize(
    ("objective", "words"),
    [
        (lambda view: -view.variance(), "not convex"),
        (lambda view: view.mean(by="g"), "one entry"),
        (lambda view: view.variance() + view.variable("free"), "no limit"),
        ("variance", "Python function"),
    ],
)
def test_a_bad_objective_is_named(objective, words):
    with pytest.raises(InputError, match=words):
        solve(replace(BASE, objective=objective))


@pytest.mark.parametrize("objective", [None, weighted])
def test_a_policy_carries_an_objective_and_combined_groups(objective, tmp_path):
    design = solve(replace(BASE, objective=objective, constraints=[RateParity(["g", "sex"], 0.1)]))
    save_policy(design.policy(), tmp_path / "policy.json")
    again = load_policy(tmp_path / "policy.json").probabilities(DATA)
    assert again == pytest.approx(design.probabilities, abs=1e-5)


def test_a_policy_refuses_an_objective_that_prices_cannot_follow():
    with pytest.raises(Refusal, match=r"'objective'.*no weight"):
        solve(replace(BASE, objective=lambda view: view.mean())).policy()


def test_groups_by_two_columns_stand_beside_groups_by_one(tmp_path):
    rules = [GroupRate(["g", "sex"], least={"A & f": 0.45}), RateParity("sex", 0.01)]
    save(replace(BASE, constraints=rules), tmp_path / "two.toml")

    def rows(p):
        gap = cp.mean(p[SEX == 0]) - cp.mean(p[SEX == 1])
        return [cp.mean(p[(GROUP == 0) & (SEX == 0)]) >= 0.45, cp.abs(gap) <= 0.01]

    expected = by_hand(lambda p, v: cp.mean(v), rows)
    assert solve(load(tmp_path / "two.toml")).objective == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("weight", "people"), [(None, 18), ("n", 36)])
def test_a_budget_in_people_is_the_same_budget(weight, people, tmp_path):
    as_share = solve(replace(BASE, weight=weight))
    save(replace(BASE, weight=weight, budget=None, budget_people=people), tmp_path / "p.toml")
    design = solve(load(tmp_path / "p.toml"))
    assert design.objective == pytest.approx(as_share.objective)
    assert design.expected_treated == pytest.approx(people)
    assert design.prices["budget"] * people / 0.3 == pytest.approx(as_share.prices["budget"])
    assert design.policy().probabilities(DATA) == pytest.approx(design.probabilities)
    assert solve(design.problem.without("budget")).spend > 0.4


def test_too_few_people_says_the_least_in_people():
    design = solve(replace(BASE, budget=None, budget_people=2, gamma=0.05))
    assert "budget_people 2 is too small: with gamma 0.05 the least is 3." in design.message


@pytest.mark.parametrize("solver", ["dual", "interior", "cvxpy"])
def test_clusters_match_a_model_of_their_totals(solver):
    design = solve(replace(BASE, cluster="class", icc=0.2, min_utility=0.16), solver)
    members = np.array([label == CLASS for label in range(12)]) * 1.0
    correlations = 0.8 * np.eye(N) + 0.2
    a0, a1 = (np.diag(s @ correlations @ s.T) for s in (members * np.sqrt(A0), members * 0.5))
    p = cp.Variable(12)
    rows = [members.sum(axis=1) @ p <= 0.3 * N, members @ U @ p >= 0.16 * N]
    best = cp.Problem(cp.Minimize(a1 @ cp.inv_pos(p) + a0 @ cp.inv_pos(1 - p)), rows).solve()
    assert (design.status, design.objective) == ("optimal", pytest.approx(best / N, rel=1e-6))
    assert len(set(zip(CLASS, design.probabilities, strict=True))) == 12


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"budget": None}, "budget is missing"),
        ({"budget": 600}, "use budget_people"),
        ({"budget_people": 10}, "not both"),
        ({"budget": None, "budget_people": 0.3}, "For a share, use budget"),
        ({"budget": None, "budget_people": 9, "cost": "n"}, "Drop cost"),
        ({"budget": None, "budget_people": 9, "weight": "u"}, "must be a number of people"),
        ({"cluster": "class"}, "cluster needs icc"),
        ({"icc": 0.1}, "icc needs cluster"),
        ({"cluster": "clas", "icc": 0.1}, "Did you mean 'class'"),
    ],
)
def test_bad_fields_are_named(change, words):
    with pytest.raises(InputError, match=words):
        replace(BASE, **change)
