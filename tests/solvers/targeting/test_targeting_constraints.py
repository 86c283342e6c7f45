"""Each constraint against a CVXPY model written here from its definition."""

from dataclasses import replace
from itertools import permutations, product

import cvxpy as cp
import numpy as np
import pytest

from forestall.base.errors import InputError, Refusal
from forestall.models.language.constraint import NativeRule, Rule
from forestall.models.targeting.constraints import (
    BUILT_IN,
    GroupBudget,
    GroupRate,
    Moment,
    RateParity,
    UtilityParity,
    VarianceCap,
)
from forestall.models.targeting.limits import Bounds, Eligible, Guaranteed, Ineligible
from forestall.models.targeting.problem import LearningTargeting
from forestall.models.targeting.shape import Monotone, SlopeLimit
from forestall.solvers import Settings, solve
from forestall.solvers.targeting.dual.solver import solve_dual

N = 60
_random = np.random.default_rng(3)
GROUP = np.arange(N) % 3
U = (_random.random(N) * 0.7 + 0.15 * GROUP).round(2)
W, COST, A0, A1 = _random.uniform(0.5, 2, (4, N))
X, CAP = _random.normal(size=N) + U, _random.uniform(0.4, 1, N)
FLAG = np.arange(N) % 13 == 0
DATA = {"u": U, "g": np.array(list("abc"))[GROUP], "w": W, "cost": COST, "a0": A0, "a1": A1}
DATA |= {"x": X, "cap": CAP, "flag": FLAG, "rest": ~FLAG}
W = W / W.sum()
BASE = LearningTargeting(
    data=DATA, utility="u", budget=0.3, min_utility=0.19, a0="a0", a1="a1", weight="w", cost="cost"
)


def with_rules(*rules):
    return replace(BASE, constraints=rules)


def within(group, values):
    weights = W * (group == GROUP)
    return (weights / weights.sum()) @ values


def by_hand(rows=lambda p: [], penalty=lambda p: 0, fixed=None):
    p, trial = cp.Variable(N), np.ones(N, bool) if fixed is None else ~FLAG
    share = W[trial] / W[trial].sum()
    variance = (share * A1[trial]) @ cp.inv_pos(p[trial])
    variance += (share * A0[trial]) @ cp.inv_pos(1 - p[trial])
    always = [(W * COST) @ p <= 0.3 * (W @ COST), (W * U) @ p >= 0.19]
    always += [p[trial] >= 0.01, p[trial] <= 0.99, *([] if fixed is None else [p[FLAG] == fixed])]
    model = cp.Problem(cp.Minimize(variance + penalty(p)), always + rows(p))
    return model.solve(solver=cp.CLARABEL, tol_feas=1e-9)


def parity(values, tolerance):
    return [
        within(a, values) - within(b, values) <= tolerance for a, b in permutations(range(3), 2)
    ]


def pairs(p, related):
    """p[i] − p[j] for every two people who are related."""
    first, second = np.nonzero(related & ~np.eye(N, dtype=bool))
    return p[first] - p[second]


def group_variance(p, group):
    return within(group, cp.multiply(A1, cp.inv_pos(p)) + cp.multiply(A0, cp.inv_pos(1 - p)))


DISTANCE = np.abs(U[:, None] - U)
CASES = [
    (RateParity("g", 0.03), lambda p: parity(p, 0.03)),
    (UtilityParity("g", 0.1), lambda p: parity(cp.multiply(U, p), 0.1)),
    (GroupRate("g", least=0.34), lambda p: [within(g, p) >= 0.34 for g in range(3)]),
    (GroupRate("g", equal={"B": 0.2}), lambda p: [within(1, p) == 0.2]),
    (
        GroupBudget("g", most={"c": 0.1}),
        lambda p: [(W * COST * (GROUP == 2)) @ p <= 0.1 * (W @ COST)],
    ),
    (Moment("x", most=0.05), lambda p: [(W * X) @ p <= 0.05]),
    (Moment("x", least=0.35), lambda p: [(W * X) @ p >= 0.35]),
    (Moment("x", equal=0.05), lambda p: [(W * X) @ p == 0.05]),
    (VarianceCap("g", {"a": 6.5}), lambda p: [group_variance(p, 0) <= 6.5]),
    (Bounds(0.16, "cap"), lambda p: [p >= 0.16, p <= CAP]),
    (Monotone(), lambda p: [pairs(p, U[:, None] <= U) <= 0]),
    (
        Monotone(within="g"),
        lambda p: [pairs(p, (U[:, None] <= U) & (GROUP[:, None] == GROUP)) <= 0],
    ),
    (
        SlopeLimit(1.5),
        lambda p: [pairs(p, DISTANCE >= 0) <= 1.5 * DISTANCE[~np.eye(N, dtype=bool)]],
    ),
]
LEAVING = [(Ineligible("flag"), 0), (Eligible("rest"), 0), (Guaranteed("flag"), 1)]
FREE = solve(BASE).objective
each_solver = pytest.mark.parametrize("solver", ["dual", "interior", "cvxpy"])


def test_every_built_in_has_a_case():
    assert {type(rule) for rule, _ in CASES + LEAVING} == set(BUILT_IN)


@pytest.mark.parametrize(("rule", "rows"), CASES, ids=[rule.kind for rule, _ in CASES])
def test_built_ins(rule, rows):
    expected = by_hand(rows)
    assert expected > FREE * 1.001  # the rule binds
    for solver in ("auto", "interior", "cvxpy"):
        design = solve(with_rules(rule), solver)
        assert (design.status, design.proof) == ("optimal", "prices")
        assert design.objective == pytest.approx(expected, rel=1e-6)
        assert rule.title in {row.constraint for row in design.constraints}
    assert solve(with_rules(rule)).solver == (
        "interior" if isinstance(rule, SlopeLimit) else "dual"
    )


@each_solver
@pytest.mark.parametrize(("rule", "fixed"), LEAVING, ids=[rule.kind for rule, _ in LEAVING])
def test_people_held_at_0_or_1_leave_the_trial_and_still_count_in_parity(solver, rule, fixed):
    design = solve(with_rules(RateParity("g", 0.05), rule), solver)
    assert design.status == "optimal"
    assert design.objective == pytest.approx(by_hand(lambda p: parity(p, 0.05), fixed=fixed), 1e-6)
    assert (design.probabilities[FLAG] == fixed).all()
    assert design.trial_share == pytest.approx(W @ ~FLAG)


def test_monotone_skips_people_outside_the_trial():
    design = solve(with_rules(Monotone(), Ineligible("flag")))
    related = (U[:, None] <= U) & ~FLAG & ~FLAG[:, None]
    assert design.objective == pytest.approx(by_hand(lambda p: [pairs(p, related) <= 0], fixed=0))


@pytest.mark.parametrize(
    ("rule", "rows", "solver"),
    [
        (VarianceCap("g", {"b": 7.6}), lambda p: [group_variance(p, 1) <= 7.6], "dual"),
        (Bounds(0.16, 0.6), lambda p: [p >= 0.16, p <= 0.6], "dual"),
        (Bounds(0.1, "cap"), lambda p: [p >= 0.1, p <= CAP], "interior"),
    ],
)
def test_monotone_with_another_rule(rule, rows, solver):
    design = solve(with_rules(Monotone(), rule))
    assert (design.status, design.solver) == ("optimal", solver)
    expected = by_hand(lambda p: [pairs(p, U[:, None] <= U) <= 0, *rows(p)])
    assert design.objective == pytest.approx(expected, rel=1e-6)


LOOSENED = {
    "budget": lambda d: replace(BASE, budget=0.3 + d),
    "utility": lambda d: replace(BASE, min_utility=0.19 - d),
    "rate-parity": lambda d: with_rules(RateParity("g", 0.03 + d)),
    "utility-parity": lambda d: with_rules(UtilityParity("g", 0.1 + d)),
    "group-rate": lambda d: with_rules(GroupRate("g", least=0.34 - d)),
    "group-budget": lambda d: with_rules(GroupBudget("g", most={"c": 0.1 + d})),
    "moment": lambda d: with_rules(Moment("x", equal=0.35 + d)),
    "variance-cap": lambda d: with_rules(VarianceCap("g", {"a": 6.5 + d})),
    "bounds": lambda d: with_rules(Bounds(0.16 - d, 0.6 + d)),
}


@each_solver
@pytest.mark.parametrize("name", LOOSENED)
def test_a_price_lies_between_the_one_sided_slopes(solver, name):
    step = 1e-2 if name == "variance-cap" else 1e-3
    tight, middle, loose = (solve(LOOSENED[name](d)).objective for d in (-step, 0, step))
    price = np.sum(solve(LOOSENED[name](0), solver).prices[name])
    assert (middle - loose) / step < price < (tight - middle) / step


def test_the_slope_limit_is_priced_too():
    tight, middle, loose = (solve(with_rules(SlopeLimit(1.5 + d))) for d in (-0.02, 0, 0.02))
    runs = np.diff(np.unique(U))
    price = (middle.prices["slope-limit.rise"] + middle.prices["slope-limit.fall"]) @ runs
    assert middle.objective - loose.objective < 0.02 * price < tight.objective - middle.objective


SOFT = [
    (Moment("x", most=0.05), 1, lambda p: cp.pos((W * X) @ p - 0.05)),
    (Moment("x", equal=0.4), 1, lambda p: cp.abs((W * X) @ p - 0.4)),
    (RateParity("g", 0.03), 0.3, lambda p: sum(cp.pos(c.expr) for c in parity(p, 0.03))),
    (VarianceCap("g", {"a": 6}), 0.1, lambda p: cp.pos(group_variance(p, 0) - 6)),
    (Ineligible("flag"), 5, lambda p: (W * FLAG) @ p),
    (Guaranteed("flag"), 5, lambda p: (W * FLAG) @ (1 - p)),
    (Bounds(upper=0.5), 2, lambda p: W @ cp.pos(p - 0.5)),
]


@pytest.mark.parametrize("solver", ["auto", "cvxpy"])
@pytest.mark.parametrize(("rule", "rate", "over"), SOFT, ids=[rule.kind for rule, *_ in SOFT])
def test_soft_constraints(solver, rule, rate, over):
    design = solve(with_rules(rule.soft(rate)), solver)
    assert design.status == "optimal"
    assert design.penalty > 0
    assert design.objective == pytest.approx(by_hand(penalty=lambda p: rate * over(p)), rel=1e-6)


@each_solver
def test_a_soft_budget_or_target_is_broken_at_its_price(solver):
    for name in ("budget", "utility"):
        design = solve(replace(BASE, **{f"{name}_penalty": 3.0}), solver)
        assert design.prices[name] == pytest.approx(3, rel=1e-6)
        assert design.penalty == pytest.approx(-3 * design.slacks[name])
        assert design.penalty > 0


@each_solver
@pytest.mark.parametrize("unit", [1e-8, 1e8])
@pytest.mark.parametrize("form", ["column", "array", "p"])
def test_units_do_not_change_the_design(solver, unit, form):
    def rule(view):
        means = {"column": view.mean("x"), "array": view.mean(X), "p": (W * X) @ view.p}
        return means[form] * unit <= 0.05 * unit

    design, plain = solve(with_rules(rule), solver), solve(with_rules(Moment("x", most=0.05)))
    assert design.status == "optimal"
    assert design.probabilities == pytest.approx(plain.probabilities, abs=1e-4)
    assert design.prices["rule"] * unit == pytest.approx(plain.prices["moment"], rel=1e-3)


def spread(view):
    lowest, rates = view.variable("lowest"), view.mean(by="g")
    yield rates >= lowest
    yield rates <= lowest + 0.03


def test_own_continuous_variables():
    design = solve(with_rules(spread))
    assert (design.status, design.solver, design.proof) == ("optimal", "interior", "prices")
    assert design.objective == pytest.approx(by_hand(lambda p: parity(p, 0.03)), rel=1e-6)


def two_offices(view):
    """A group with no office reaches at most 10% of its people."""
    offices = view.binary("office", 3)
    yield view.mean(by="g") <= 0.1 + offices
    yield offices.sum() <= 2


def test_own_binary_variables_match_trying_every_choice():
    closed = [by_hand(lambda p, g=g: [within(g, p) <= 0.1]) for g in range(3)]
    design = solve(with_rules(two_offices))
    assert (design.status, design.proof, design.integers_fixed) == ("optimal", "search", True)
    assert design.objective == pytest.approx(min(closed), rel=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_whole_numbers_of_places_match_trying_every_choice(seed):
    step = np.random.default_rng(seed).uniform(0.1, 0.2, 3)

    def in_batches(view):
        return view.mean(by="g") == step * view.variable(
            "batches", 3, lower=1, upper=3, integer=True
        )

    choices = (dict(zip("abc", step * k, strict=True)) for k in product((1, 2, 3), repeat=3))
    tried = [solve_dual(with_rules(GroupRate("g", equal=c)), Settings()).decision for c in choices]
    best = min(W @ (A1 / p + A0 / (1 - p)) for p in tried if p is not None)
    design = solve(with_rules(in_batches))
    assert (design.status, design.objective) == ("optimal", pytest.approx(best, rel=1e-6))


def test_binaries_that_only_their_relaxation_can_meet_are_infeasible():
    design = solve(with_rules(Rule(lambda view: view.binary("b", 2).sum() == 0.5, name="half")))
    assert (design.status, design.conflict) == ("infeasible", ("half",))


def near_uniform(model):
    return cp.norm(model.p - 0.3) <= 1.1


def near_uniform_with_a_variable(model):
    radius = cp.Variable()
    return [cp.norm(model.p - 0.3) <= radius, radius <= 1.1]


@pytest.mark.parametrize("solver", ["interior", "cvxpy"])
@pytest.mark.parametrize("function", [near_uniform, near_uniform_with_a_variable])
def test_native_constraints(function, solver):
    expected = by_hand(lambda p: [cp.norm(p - 0.3) <= 1.1])
    design = solve(with_rules(NativeRule(function)), solver)
    assert expected > FREE * 1.001
    assert design.status == "optimal"
    assert design.objective == pytest.approx(expected, rel=1e-6)
    assert design.prices[function.__name__] > 0


@pytest.mark.parametrize("unit", [1e-8, 1e8])
@pytest.mark.parametrize("moved", [0, 1.1], ids=["limit on the right", "zero on the right"])
def test_a_native_constraints_units_do_not_matter(unit, moved):
    rule = NativeRule(lambda m: unit * (cp.norm(m.p - 0.3) - moved) <= unit * (1.1 - moved))
    design, plain = (solve(with_rules(r)) for r in (rule, NativeRule(near_uniform)))
    assert design.status == "optimal"
    assert design.objective == pytest.approx(plain.objective, rel=1e-6)
    assert design.prices["lambda"] * unit == pytest.approx(plain.prices["near_uniform"], rel=1e-3)
    assert solve(with_rules(rule), lambda _, s: solve_dual(BASE, s)).status == "inaccurate"


IN_ANY_UNIT = {
    "squares": lambda p, unit: [cp.sum_squares(unit * (p - 0.3)) <= 1.2 * unit**2],
    "a square": lambda p, unit: [cp.square(unit * (X @ p - 2)) <= unit**2],
    "a form": lambda p, unit: [cp.quad_form(unit * (p - 0.3), np.diag(COST)) <= 1.5 * unit**2],
    "nested": lambda p, unit: [cp.norm(cp.pos(unit * (p - 0.3))) <= 0.8 * unit],
    "huber": lambda p, unit: [cp.sum(cp.huber(unit * (p - 0.3), 0.2 * unit)) <= 1.1 * unit**2],
    "entropy": lambda p, unit: [cp.mean(cp.entr(unit * p) / unit + np.log(unit) * p) >= 0.332],
    "geometric mean": lambda p, unit: [cp.geo_mean(unit * p[:4]) >= 0.6 * unit],
    "logarithm": lambda p, unit: [cp.mean(cp.log(unit * p)) >= np.log(unit) - 1.14],
    "own variable": lambda p, unit: [
        cp.norm(unit * (p - 0.3)) <= (radius := cp.Variable(nonneg=True)),
        radius <= 1.1 * unit,
    ],
}


@pytest.mark.parametrize("solver", ["auto", "cvxpy"])
@pytest.mark.parametrize("unit", [1e-6, 1e7])
@pytest.mark.parametrize("rows", IN_ANY_UNIT.values(), ids=IN_ANY_UNIT)
def test_the_units_inside_a_native_atom_do_not_matter(rows, unit, solver):
    design = solve(with_rules(NativeRule(lambda model: rows(model.p, unit))), solver)
    expected = by_hand(lambda p: rows(p, 1))
    assert FREE * 1.0001 < expected < np.inf
    assert (design.status, design.objective) == ("optimal", pytest.approx(expected, rel=1e-6))


def test_a_native_constraint_sees_people_outside_the_trial():
    rule = NativeRule(lambda m: (m.weights * m.table.numbers("x")) @ m.p == 0.05)
    design = solve(with_rules(rule, Guaranteed("flag")))
    assert design.objective == pytest.approx(by_hand(lambda p: [(W * X) @ p == 0.05], fixed=1))


def test_a_soft_native_constraint():
    design = solve(with_rules(NativeRule(near_uniform).soft(0.3)))
    expected = by_hand(penalty=lambda p: 0.3 * cp.pos(cp.norm(p - 0.3) - 1.1))
    assert (design.status, design.penalty > 0) == ("optimal", True)
    assert design.objective == pytest.approx(expected, rel=1e-6)


def largest_move_with_a_variable(p):
    move = cp.Variable(nonneg=True)
    return [cp.abs(p - 0.3) <= move, move <= 0.2]


WITHOUT_A_CONIC_SOLVER = {
    "squares": lambda p: [cp.sum_squares(p - 0.3) <= 1.2],
    "two norms": lambda p: [cp.norm(p[:20] - 0.3) <= 0.4, 2 * cp.norm(p[10:] - 0.2) <= 3],
    "robust budget": lambda p: [W @ p + 0.01 * cp.norm(p) <= 0.32],
    "norm": lambda p: [1e6 * cp.norm1(p - 0.3) / p.size <= 0.1e6],
    "own variable": largest_move_with_a_variable,
    "equality": lambda p: [(W * X) @ p == 0.05],
    "table": lambda p: [cp.reshape(p[:6], (2, 3), order="F") >= np.linspace(0.3, 0.6, 3)[None]],
    "largest": lambda p: [cp.sum_largest(p, 10) <= 5, cp.min(p) >= 0.1],
}


@pytest.mark.parametrize("rows", WITHOUT_A_CONIC_SOLVER.values(), ids=WITHOUT_A_CONIC_SOLVER)
def test_interior_takes_piecewise_linear_natives_and_norms(rows):
    problem = with_rules(NativeRule(lambda model: rows(model.p), name="own"))
    design, expected = solve(problem), by_hand(rows)
    assert expected > FREE * 1.0001
    assert (design.status, design.tried) == ("optimal", ("interior",))
    assert design.objective == pytest.approx(expected, rel=1e-6)
    assert design.bound <= expected * (1 + 1e-6)


def test_a_piecewise_linear_native_can_be_soft_and_has_a_price():
    rule = NativeRule(lambda model: cp.norm1(model.p - 0.3) / model.p.size <= 0.1, name="near")
    hard = with_rules(rule)
    price = solve(hard, "cvxpy").prices["near"]
    assert solve(hard, "interior").prices["near"] == pytest.approx(price, rel=1e-3)
    design = solve(with_rules(rule.soft(price / 2)), "interior")
    expected = by_hand(penalty=lambda p: price / 2 * cp.pos(cp.norm1(p - 0.3) / p.size - 0.1))
    assert (design.status, design.penalty > 0) == ("optimal", True)
    assert design.objective == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("solver", ["auto", "cvxpy"])
@pytest.mark.parametrize(
    "rows", [lambda p: cp.sum_largest(p, 10) <= 1, lambda p: cp.norm(p - 0.9) <= 0.1]
)
def test_a_native_that_cannot_hold_is_in_the_conflict(rows, solver):
    design = solve(with_rules(NativeRule(lambda model: rows(model.p), name="own")), solver)
    assert design.status == "infeasible"
    assert "own" in design.conflict


def test_interior_finds_a_native_infeasible():
    floor = NativeRule(lambda model: cp.min(model.p) >= 0.9, name="floor")
    assert solve(with_rules(floor), "interior").conflict == ("budget", "floor")


@pytest.mark.parametrize(
    "rule",
    [
        NativeRule(near_uniform, name="own").soft(0.3),
        NativeRule(lambda model: cp.square(model.p - 0.3) <= 0.1, name="own"),
        NativeRule(lambda model: cp.log(model.p[0]) >= -1, name="own"),
    ],
    ids=["soft", "many cones", "another cone"],
)
def test_interior_leaves_other_curves_to_cvxpy(rule):
    with pytest.raises(Refusal, match=r"'own'.*cvxpy"):
        solve(with_rules(rule), "interior")
    assert solve(with_rules(rule)).tried == ("cvxpy",)


def test_a_solver_that_ignores_a_native_constraint_is_caught():
    design = solve(with_rules(NativeRule(near_uniform)), lambda _, s: solve_dual(BASE, s))
    assert design.status == "inaccurate"
    assert "near_uniform" in design.message


@pytest.mark.parametrize(
    "rule", [SlopeLimit(1.5), Monotone(penalty=1), Rule(spread), NativeRule(near_uniform)]
)
def test_dual_refuses_by_name_with_the_remedy(rule):
    with pytest.raises(Refusal, match=f"'{rule.title}'.*cvxpy"):
        solve(with_rules(rule), "dual")


@pytest.mark.parametrize(
    "rule",
    [
        Rule(lambda view: view.variance() >= 9, name="wrong"),
        NativeRule(lambda model: cp.norm(model.p) >= 1, name="wrong"),
    ],
)
def test_what_is_not_convex_is_named(rule):
    with pytest.raises(InputError, match=r"'wrong'.*convex"):
        solve(with_rules(rule))


@each_solver
def test_a_conflict_is_minimal(solver):
    rules = RateParity("g", 0.5), GroupRate("g", least=0.6, name="floors")
    assert solve(with_rules(*rules), solver).conflict == ("budget", "floors")


def test_an_atom_that_cannot_be_rescaled_is_refused_in_large_units():
    rule = NativeRule(lambda model: [cp.log_sum_exp(1e6 * model.p) <= 7e5])
    with pytest.raises(Refusal, match=r"log_sum_exp is about .* under 1,000"):
        solve(with_rules(rule))
