from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linprog

from forestall.base.errors import InputError, Refusal
from forestall.models.targeting.constraints import Moment, RateParity
from forestall.models.targeting.limits import Ineligible
from forestall.models.targeting.problem import LearningTargeting
from forestall.models.targeting.shape import Monotone, SlopeLimit
from forestall.solvers import Answer, Settings, evaluate, solve, to_cvxpy
from forestall.solvers.targeting.conic.model import ConvexModel
from forestall.solvers.targeting.reach import most_utility

MIDPOINTS = (np.arange(1000) + 0.5) / 1000
each_solver = pytest.mark.parametrize("solver", ["dual", "interior", "cvxpy"])


def problem(u=MIDPOINTS, columns=(), **fields):
    fields = {"budget": 0.3, "utility_share": 0.9, **fields}
    return LearningTargeting(data={"u": u, **dict(columns)}, utility="u", **fields)


def check_reference(design, objective, budget_price, utility_price):
    assert design.status == "optimal"
    assert design.objective == pytest.approx(objective, rel=1e-6)
    assert design.prices["budget"] == pytest.approx(budget_price, rel=1e-4)
    assert design.prices["utility"] == pytest.approx(utility_price, rel=1e-4)


@each_solver
@pytest.mark.parametrize(
    ("share", "figures"),
    [(0.8, (1.627240707, 16.98781, 21.45949)), (0.9, (2.792312531, 69.0675, 93.93637))],
)
def test_reference_values(solver, share, figures):
    check_reference(solve(problem(utility_share=share), solver), *figures)


@each_solver
@pytest.mark.parametrize(("budget", "p"), [(0.3, 0.3), (0.9, 2 / 3)])
def test_a_slack_target_gives_neyman_allocation_within_the_budget(solver, budget, p):
    design = solve(problem(budget=budget, utility_share=0.1, a0=1, a1=4), solver)
    assert design.probabilities == pytest.approx(p, abs=1e-4)
    assert design.objective == pytest.approx(4 / p + 1 / (1 - p), rel=1e-6)


def random_problem(seed, size):
    random = np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    deciles = np.ceil(random.random(size) * 10) / 10
    u = pick(random.random(size), random.beta(0.1, 0.4, size), deciles) * pick(1, 1e-8, 1e8)
    unit = pick(1, 1e-8, 1e8)
    columns = {name: unit * random.random(size) * (random.random(size) > 0.1) for name in "ab"}
    columns |= {
        "g": random.integers(3, size=size),
        "w": random.lognormal(0, 1, size),
        "c": random.uniform(0.5, 2, size),
        "x": random.normal(size=size),
        "out": random.random(size) < 0.1,
    }
    redundant = [Moment("x", equal=0), Moment("x", equal=0), RateParity("g", 0)]
    a0, a1 = pick((unit, 3 * unit), ("a", "b"), (0, unit), (unit, 0))
    return problem(
        u,
        columns,
        a0=a0,
        a1=a1,
        budget=pick(0.1, 0.3, 0.7),
        utility_share=pick(0.5, 0.8, 0.9, 0.995),
        gamma=pick(0.01, 0.001),
        weight=pick(None, "w"),
        cost=pick(None, "c"),
        constraints=pick([], redundant, [RateParity("g", 0.02), Ineligible("out")]),
    )


@pytest.mark.parametrize("seed", range(30))
def test_the_solvers_agree_on_awkward_problems(seed):
    dual, convex = (solve(random_problem(seed, 80), solver) for solver in ("dual", "cvxpy"))
    assert dual.status == convex.status != "inaccurate"
    assert (dual.objective or 0) == pytest.approx(convex.objective or 0, rel=1e-6, abs=0)


@pytest.mark.parametrize("seed", range(16))
def test_pooling_agrees_with_a_row_for_each_person(seed):
    base = random_problem(seed, 80)
    rules = [*base.constraints, Monotone(within="g" if seed % 2 else None)]
    ordered = replace(base, constraints=rules, utility_share=0.7 * base.utility_share)
    dual, convex = (solve(ordered, solver) for solver in ("dual", "cvxpy"))
    assert dual.status == convex.status != "inaccurate"
    assert (dual.objective or 0) == pytest.approx(convex.objective or 0, rel=1e-6, abs=0)


def test_an_order_that_holds_by_itself_has_no_price():
    design = solve(problem(MIDPOINTS.round(2), constraints=[Monotone()]), "dual")
    assert not design.prices["monotone"].any()
    assert not design.prices["monotone.ties"].any()


@pytest.mark.parametrize("seed", range(12))
def test_dual_is_certified_from_a_coarse_start_over_several_chunks(seed):
    design = solve(replace(random_problem(seed, 20_000), utility_share=0.6), "dual")
    assert design.status == "optimal"
    assert design.proof == "prices"


@pytest.mark.parametrize("rule", [RateParity("g", 0.01), Monotone(), SlopeLimit(100)])
def test_the_most_utility_is_that_of_a_linear_program(rule):
    u, group = MIDPOINTS[::10], (np.arange(100) % 7 < np.arange(100) / 20) * 1
    gap = group / group.sum() - (1 - group) / (1 - group).sum()
    rows, sides = [np.full(100, 0.01), gap, -gap], [0.3, 0.01, 0.01]
    count = 3 if isinstance(rule, RateParity) else 1  # the greedy answer is monotone by itself
    best = -linprog(-u / 100, rows[:count], sides[:count], bounds=(0.01, 0.99)).fun
    assert most_utility(problem(u, {"g": group}, constraints=[rule]), Settings()) == pytest.approx(
        best, 1e-7
    )


def test_the_very_edge_is_solved_and_just_past_it_is_infeasible():
    top = (0.3 - 0.01) / 0.98 * 1000
    p = 0.01 + 0.98 * np.clip(top - np.arange(1000)[::-1], 0, 1)
    edge = problem(utility_share=None, min_utility=p @ MIDPOINTS / 1000)
    design = solve(edge, "dual")
    assert design.status == "optimal"
    assert design.probabilities == pytest.approx(p, abs=1e-4)
    assert solve(replace(edge, min_utility=edge.target * (1 + 1e-6)), "dual").status == "infeasible"


@each_solver
def test_an_infeasible_target_says_the_most_that_can_be_typed(solver):
    design = solve(problem(utility_share=0.999), solver)
    assert (design.status, design.conflict) == ("infeasible", ("budget", "utility"))
    assert "the most is 0.9885." in design.message
    assert solve(problem(utility_share=0.9885)).status == "optimal"
    assert solve(problem(utility_share=0.9886)).status == "infeasible"


def test_a_budget_below_gamma_says_the_least():
    design = solve(problem(budget=0.005))
    assert design.conflict == ("budget",)
    assert "the least is 0.01" in design.message


@each_solver
def test_weights_are_repeated_rows(solver):
    u, counts = MIDPOINTS[::50], np.arange(1, 21)
    weighted = solve(problem(u, {"n": counts}, weight="n"), solver)
    assert weighted.objective == pytest.approx(solve(problem(u.repeat(counts))).objective, 1e-6)


def test_cvxpy_gives_identical_people_one_variable():
    deciles = problem(np.ceil(MIDPOINTS * 10) / 10)
    assert ConvexModel(deciles).p.size == 10
    merged = solve(deciles, "cvxpy").probabilities
    assert merged == pytest.approx(solve(deciles, "dual").probabilities, abs=1e-4)


def test_to_cvxpy_has_the_same_value_and_readable_names():
    model = to_cvxpy(problem())
    assert model.solve(solver="CLARABEL") == pytest.approx(2.792312531, rel=1e-6)
    assert model.var_dict["p"].size == 1000
    assert {"budget", "utility"} <= {constraint.label for constraint in model.constraints}


def test_a_second_cvxpy_solver_agrees():
    small = problem(MIDPOINTS[::20])
    design = solve(small, "cvxpy", backend="scs")
    assert design.status == "optimal"
    assert design.objective == pytest.approx(solve(small, "dual").objective, rel=1e-6)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"backend": "clarabell"}, "Did you mean 'CLARABEL'"),
        ({"backend": "highs"}, "cannot solve a conic program"),
        ({"options": {"max_itre": 5}}, "max_itre"),
        ({"options": {"max_iter": "many"}}, "max_iter"),
        ({"options": {"direct_solve_method": "guess"}}, "direct_solve_method"),
        ({"backend": "scs", "options": {"epsilon": 1}}, "epsilon"),
    ],
)
def test_bad_settings_are_named(settings, words):
    with pytest.raises(InputError, match=words):
        solve(problem(MIDPOINTS[::50]), "cvxpy", **settings)


def test_dual_refuses_a_backend_and_auto_moves_on():
    with pytest.raises(Refusal, match="no backend"):
        solve(problem(), "dual", backend="SCS")
    assert solve(problem(MIDPOINTS[::50]), backend="CLARABEL").solver == "cvxpy"


def test_a_loose_solve_is_not_called_optimal():
    assert solve(problem(), "cvxpy", options={"max_iter": 4}).status == "inaccurate"


@each_solver
def test_a_time_limit_has_its_own_status(solver):
    design = solve(problem(), solver, time_limit=1e-9)
    assert (design.status, design.probabilities) == ("time_limit", None)
    assert design.bound is None or design.bound <= 2.792312531


def test_dual_stopped_midway_returns_its_bound(monkeypatch):
    readings = iter([False] * 12)
    monkeypatch.setattr(Settings, "out_of_time", property(lambda _: next(readings, True)))
    design = solve(problem(), "dual", time_limit=10)
    assert design.status == "time_limit"
    assert 1.2 < design.bound < 2.792312531


def test_a_large_solve_that_is_stopped_returns_a_feasible_design(monkeypatch):
    monkeypatch.setattr("forestall.base.deadline.GRACE", 600)
    random = np.random.default_rng(0)
    columns = {name: random.random(50_000) for name in "ac"}
    large = problem(random.random(50_000), columns, a0="a", cost="c", utility_share=0.8)
    stopped, best = solve(large, time_limit=1e-9), solve(large).objective
    assert stopped.status == "time_limit"
    assert stopped.violation <= 1e-7
    assert stopped.bound <= best < stopped.objective < 1.05 * best


def test_own_probabilities_are_scored_and_never_called_optimal():
    assert evaluate(problem(), probabilities=solve(problem()).probabilities).status == "feasible"
    uniform = evaluate(problem(), probabilities=np.full(1000, 0.3))
    assert uniform.objective == pytest.approx(0.25 / 0.3 + 0.25 / 0.7)
    assert uniform.status == "infeasible"
    assert uniform.slacks["utility"] == pytest.approx(0.15 - 0.2295)
    need_based = evaluate(problem(), probabilities=(MIDPOINTS > 0.7) * 1.0)
    assert (need_based.objective, need_based.status) == (np.inf, "infeasible")
    assert "gamma" in need_based.message
    assert need_based.utility_share == pytest.approx(1)


@pytest.mark.parametrize("given", [np.full(999, 0.3), np.full(1000, 30), np.full(1000, np.nan)])
def test_impossible_probabilities_are_an_error(given):
    with pytest.raises(InputError, match="probabilit"):
        evaluate(problem(), probabilities=given)


def test_a_solver_that_claims_too_much_is_caught():
    best, worse = solve(problem()), solve(problem(utility_share=0.91))
    prices = {name: np.array([price]) for name, price in best.prices.items()}
    claims = {
        "optimal": Answer(best.probabilities, prices),
        "inaccurate": Answer(worse.probabilities, prices, bound=worse.objective),
        "feasible": Answer(worse.probabilities, bound=worse.objective),
    }
    for status, answer in claims.items():
        assert solve(problem(), lambda *_, answer=answer: answer).status == status
