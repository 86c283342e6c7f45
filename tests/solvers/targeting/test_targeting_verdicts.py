"""Verdicts that were once wrong, the deadline, other backends, threads and immutability."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import cvxpy as cp
import numpy as np
import pytest

from forestall.instances import load
from forestall.models import (
    Bounds,
    GroupRate,
    Ineligible,
    LearningTargeting,
    Monotone,
    NativeRule,
    PilotVariances,
    RateParity,
    Refusal,
    SlopeLimit,
)
from forestall.models.targeting import view as view_module
from forestall.solvers import Answer, Settings, solve
from forestall.solvers.targeting.conic import solver as conic_solver
from forestall.solvers.targeting.reach import most_utility

INSTANCES = Path(__file__).parent / "instances"
each_solver = pytest.mark.parametrize("solver", ["dual", "interior", "cvxpy"])


def people(size, groups=4, **fields):
    random = np.random.default_rng(0)
    data = {"u": random.random(size), "a": random.uniform(0.05, 0.25, size)}
    data |= {"g": np.arange(size) % groups, "out": np.arange(size) % 7 == 0}
    fields = {"budget": 0.3, "utility_share": 0.7, **fields}
    return LearningTargeting(data=data, utility="u", **fields)


def offices(view):
    office = view.binary("office", 4)
    yield view.mean(by="g") <= 0.2 + office
    yield office.sum() <= 2


def levels(view):
    yield view.p == 0.1 + 0.3 * view.variable("level", len(view.p), lower=0, upper=2, integer=True)


def installed(backend):
    if backend not in cp.installed_solvers():
        pytest.skip(f"{backend} is not installed")
    return backend


@each_solver
@pytest.mark.parametrize("source", ["p", "mean"])
def test_an_expression_that_is_used_twice_keeps_its_meaning(solver, source):
    weights = np.array([5.0, 1, 1, 1])

    def band(view):
        x = weights @ (view.p if source == "p" else view.mean(by="g"))
        yield x >= 0.5
        yield x <= 1.6

    design = solve(people(4, utility_share=None, constraints=[band]), solver)
    p = cp.Variable(4)
    variance = cp.sum(cp.inv_pos(p) + cp.inv_pos(1 - p)) / 16
    best = cp.Problem(cp.Minimize(variance), [cp.sum(p) <= 1.2, weights @ p <= 1.6]).solve()
    assert design.status == "optimal"
    assert weights @ design.probabilities == pytest.approx(1.6)
    assert design.objective == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("least", [0.25, 0.32], ids=["solved", "falsely infeasible"])
def test_the_recheck_alone_catches_a_fault_in_the_moments(monkeypatch, least):
    problem = people(40, budget=0.33, constraints=[GroupRate("g", least=least)])
    assert solve(problem).status == "optimal"
    sound = view_module._scaled

    def faulty(block, factors, constant):
        return sound(block, factors * (0.9 if block.by else 1), constant)

    monkeypatch.setattr(view_module, "_scaled", faulty)
    design = solve(replace(problem))
    assert (design.status, design.probabilities) == ("inaccurate", None)
    assert "'group-rate' disagree" in design.message


def test_a_verdict_of_infeasible_needs_prices_that_prove_it():
    claim = Answer(None, {"budget": np.ones(1), "utility": np.ones(1)}, outcome="infeasible")
    assert solve(people(20), lambda *_: claim).status == "inaccurate"


def test_the_most_that_is_reported_is_the_most():
    problem = load(INSTANCES / "false-most.toml")
    most = most_utility(problem, Settings())
    assert most > 0.00177
    assert f"the most is {np.floor(most * 1e6) / 1e6:g}." in solve(problem).message
    assert solve(replace(problem, min_utility=0.00177)).status == "optimal"
    assert solve(replace(problem, min_utility=most * 1.0001)).status == "infeasible"


def test_an_instance_that_clarabel_gives_up_on_has_a_verdict():
    from scipy.optimize import linprog

    problem = load(INSTANCES / "gave-up.toml")
    w, u, x, cost = (problem.table.numbers(name) for name in ("w", "u", "x", "cost"))
    in_p = w * (problem.table.texts("h") == "p")
    most = -linprog(
        -w * u / w.sum(),
        A_ub=[w * cost / (w @ cost)],
        b_ub=[problem.budget],
        A_eq=[in_p * x / in_p.sum()],
        b_eq=[0.005624617414673073],
        bounds=(1e-6, 1 - 1e-6),
    ).fun
    assert solve(problem).status == ("optimal" if most > problem.min_utility else "infeasible")


def test_a_native_constraint_does_not_rest_on_clarabels_own_bound():
    problem = people(30, gamma=0, a1=0, objective=lambda v: v.variance() - 2e3 * v.mean("u"))
    capped = solve(replace(problem, constraints=[NativeRule(lambda model: model.p <= 0.6)]))
    best = solve(replace(problem, constraints=[Bounds(upper=0.6)])).objective
    assert capped.status == "optimal"
    assert capped.bound <= best + 1e-8 * abs(best)


@pytest.mark.parametrize("solver", ["auto", "dual"])
def test_the_time_limit_covers_explaining(solver):
    rules = [GroupRate("g", least=0.31), Monotone(), RateParity("g")]
    problem, began = people(2000, groups=200, constraints=rules), perf_counter()
    design = solve(problem, solver, time_limit=1)
    assert design.status in ("infeasible", "time_limit")
    assert perf_counter() - began < 20  # without the limit it takes minutes


@pytest.mark.parametrize("backend", ["SCIP", "GUROBI", "CPLEX", "SCS", "HIGHS"])
def test_each_backend_solves_integers_with_its_own_bound(backend):
    problem = people(12, constraints=[offices])
    design = solve(problem, backend=installed(backend), time_limit=60)
    assert (design.status, design.proof, design.solver) == ("optimal", "search", "cvxpy")
    assert design.objective == pytest.approx(solve(problem).objective, rel=1e-6)


@pytest.mark.parametrize("backend", ["SCIP", "CPLEX"])
def test_a_backend_that_builds_slowly_keeps_the_limit(backend):
    design = solve(people(5000, constraints=[offices]), backend=installed(backend), time_limit=0.5)
    assert design.status == "time_limit"


def test_scip_stopped_in_its_search_gives_a_true_bound():
    problem = people(40, a0="a", constraints=[levels])
    design = solve(problem, backend=installed("SCIP"), options={"limits/nodes": 1})
    assert design.status == "feasible"
    assert design.bound < solve(problem).objective <= design.objective * (1 + 1e-7)


@pytest.mark.parametrize("backend", ["SCIP", "GUROBI", "CPLEX"])
def test_each_backend_finds_integers_infeasible(backend):
    half = people(8, constraints=[lambda view: view.binary("b", 2).sum() == 0.5])
    assert solve(half, backend=installed(backend)).conflict == ("lambda",)


def test_a_licence_that_is_too_small_is_named(monkeypatch):
    from cvxpy.reductions.solvers.solving_chain import SolvingChain

    def refuse(*_):
        raise cp.SolverError("Model too large for size-limited license")

    monkeypatch.setattr(SolvingChain, "solve_via_data", refuse)
    with pytest.raises(Refusal, match=r"^Model too large"):
        solve(people(8), "cvxpy")


@pytest.mark.parametrize(
    ("backend", "options", "status"),
    [
        ("CLARABEL", {"time_limit": 1e-9}, "time_limit"),
        ("CLARABEL", {"max_iter": 12, "max_step_fraction": 0.3}, "inaccurate"),
        ("SCS", {"time_limit_secs": 1e-9}, "time_limit"),
    ],
)
def test_a_backends_own_limit_is_not_a_finished_solve(backend, options, status):
    design = solve(people(300), backend=backend, options=options)
    assert design.status == status


@pytest.mark.parametrize("rules", [[], [offices]], ids=["continuous", "integer"])
@pytest.mark.parametrize(
    ("backend", "options"),
    [
        ("SCIP", {"limits/time": 0}),
        ("GUROBI", {"TimeLimit": 0}),
        ("CPLEX", {"cplex_params": {"timelimit": 0}}),
    ],
)
def test_each_backends_code_for_its_time_limit_is_read(backend, options, rules):
    design = solve(people(12, constraints=rules), backend=installed(backend), options=options)
    assert design.status == "time_limit"


def test_solves_in_threads_match_solves_in_turn():
    rules = [[], [Monotone()], [SlopeLimit(1)], [offices], [levels]]
    problems = [people(24, constraints=chosen) for chosen in rules]
    jobs = [(problem, solver) for problem in problems for solver in ("auto", "cvxpy")] * 2
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda job: solve(*job), jobs))
    assert {design.status for design in together} == {"optimal"}
    assert [d.objective for d in together[:10]] == [solve(*job).objective for job in jobs[:10]]


def test_writing_a_constraint_leaves_the_view_as_it_was():
    view = people(12).program.view
    before = dict(vars(view))
    own = view.for_one_constraint(())
    first, again = own.mean("a", by="g"), view.mean("A", by="g")
    own.variance(by="g"), own.p, own.binary("b")
    assert vars(view).keys() == before.keys()
    assert not view.record.variables
    assert first.affine.terms.keys() == again.affine.terms.keys()


@pytest.mark.parametrize("copied", [False, True])
def test_nothing_in_a_problem_a_design_or_a_policy_can_be_changed(copied):
    given = {"1": 0.2}
    rules = [GroupRate("g", least=given), RateParity("g", 0.01), Ineligible("out")]
    variance = PilotVariances(dict.fromkeys("0123", 1), 2, "g")
    design = solve(people(24, weight="a", variance=variance, constraints=rules))
    given["1"] = 0.9
    problem = pickle.loads(pickle.dumps(design.problem)) if copied else design.problem
    view = problem.program.view
    arrays = [problem.weights, problem.variances[0], view.interval.lower, view.trial.weight]
    arrays += [design.probabilities, *(row.slack for row in design.constraints)]
    assert not any(array.flags.writeable for array in arrays)
    by_group = [price.price for price in design.policy().prices if price.group]
    for mapping in (problem.constraints[0].least, problem.variance.control, *by_group):
        with pytest.raises(TypeError):
            mapping["1"] = 0.9
    assert problem.constraints[0].least == {"1": 0.2}
    assert hash(problem) == hash(design.problem)


def test_a_design_is_kept_if_time_runs_out_while_cvxpy_refines_it(monkeypatch):
    rough = solve(people(20, utility_share=0.8))
    first = Answer(rough.probabilities, {"budget": np.zeros(1)})
    answers = iter([first, Answer(None, outcome="time_limit")])
    monkeypatch.setattr(conic_solver, "_answer", lambda *_: next(answers))
    design = solve(people(20), "cvxpy")
    assert (design.status, design.objective) == ("time_limit", pytest.approx(rough.objective))
