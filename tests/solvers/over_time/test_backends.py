"""Every backend gives its true status and bound, keeps the time limit, and is safe in threads."""

import importlib.util
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyomo.environ as pyo
import pytest

from forestall.base.deadline import catching_ctrl_c, giving_up_at
from forestall.instances import load
from forestall.models import (
    BetaPrior,
    InputError,
    MinBatch,
    NativeRule,
    OverTimeAllocation,
    Refusal,
    SetupCost,
    StepCap,
    StepFloor,
    WholeTreatments,
)
from forestall.models.language.affine import Affine, Block
from forestall.models.language.expression import Expression
from forestall.models.language.program import Program, Row
from forestall.models.language.view import View
from forestall.solvers import solve
from forestall.solvers.interface import Settings
from forestall.solvers.lp import program as linear_programs
from forestall.solvers.lp.highs import Solution
from forestall.solvers.lp.program import LinearProgram
from forestall.solvers.lp.through_pyomo import run_through_pyomo
from forestall.solvers.over_time.paper.pyomo_rows import PyomoProblem

BASE = OverTimeAllocation(prior=BetaPrior(0.5, 20), horizon=10, budget=0.1)
CAPPED = replace(BASE, constraints=[StepCap(0.02)])
WHOLE = OverTimeAllocation(
    prior=BetaPrior(0.5, 8),
    horizon=7,
    size=20_000,
    budget=4000,
    constraints=[WholeTreatments(), SetupCost(2)],
)
INSTALLED = {
    "highs": True,
    "cbc": shutil.which("cbc"),
    "glpk": shutil.which("glpsol"),
    "scip": importlib.util.find_spec("pyscipopt"),
    "gurobi": importlib.util.find_spec("gurobipy"),
    "cplex": importlib.util.find_spec("cplex"),
}
OTHER_NAMES = [
    *("appsi_highs", "appsi_cbc", "scip_direct", "scip_persistent", "gurobi_direct"),
    *("gurobi_persistent", "appsi_gurobi", "gurobi_direct_v2", "gurobi_persistent_v2"),
    *("cplex_direct", "cplex_persistent", "appsi_cplex"),
]
GAP = {
    "highs": "mip_rel_gap",
    "cbc": "ratioGap",
    "glpk": "mipgap",
    "scip": "limits/gap",
    "gurobi": "MIPGap",
    "cplex": "mipgap",
}


def each(names=INSTALLED):
    """Run a test on each of these backends that is installed."""

    def case(name):
        present = any(found for solver, found in INSTALLED.items() if solver in name)
        return pytest.param(name, marks=pytest.mark.skipif(not present, reason="not installed"))

    return pytest.mark.parametrize("backend", [case(name) for name in names])


class Maximising(View):
    maximises = True


def variables(block):
    return Expression.of(Affine.of(block))


def program_of(objective, *relations):
    rows = [Row(str(at), "", own.excess, own.equality) for at, own in enumerate(relations)]
    blocks = tuple(relations[0].excess.terms)
    return Program(Maximising(), tuple(rows), (), blocks, objective=objective.affine)


def run(program, backend, seconds=None, **options):
    solved = LinearProgram(program).solve(Settings(seconds, backend, options))
    objective = None if solved.values is None else program.objective.value(solved.values)[0]
    return solved.answer(None, program), objective


def knapsacks(items, rows):
    """A program that any solver nearly solves at once. With 200 items, none finishes."""
    random = np.random.default_rng(0)
    weights = random.uniform(0, 1, (rows, items))
    values = weights.mean(axis=0) + random.uniform(0, 0.1, items)
    x = variables(Block("x", items, 0, 1, integer=True))
    return program_of(values @ x + 3, weights @ x <= weights.sum(axis=1) / 2)


def in_pyomo(program):
    (row,), (block,) = program.rows, program.variables
    model = pyo.ConcreteModel()
    x = model.x = pyo.Var(range(block.size), domain=pyo.Binary)
    model.rows = pyo.ConstraintList()
    for weights, limit in zip(row.excess.terms[block].toarray(), -row.excess.constant, strict=True):
        model.rows.add(sum(w * x[i] for i, w in enumerate(weights.tolist())) <= float(limit))
    values = program.objective.terms[block].toarray()[0].tolist()
    total = sum(v * x[i] for i, v in enumerate(values))
    model.total = pyo.Objective(expr=total + 3, sense=pyo.maximize)
    return model


BOTH_MILPS = pytest.mark.parametrize("solver", ["milp", "milp-full"])


@each([*INSTALLED, *OTHER_NAMES])
def test_the_optimum_is_not_lost_in_a_default_gap(backend):
    plan = solve(WHOLE, "milp", backend=backend, time_limit=60)
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(1413.8266, abs=1e-4))


@each()
@BOTH_MILPS
def test_prices_prove_a_linear_optimum(solver, backend):
    plan = solve(CAPPED, solver, backend=backend)
    has_duals = (solver, backend) != ("milp-full", "scip")  # Pyomo's interface to it reads none
    assert (plan.status, plan.proof) == ("optimal", "prices" if has_duals else "search")
    assert plan.objective == pytest.approx(0.0304630801, rel=1e-8)


@each()
@BOTH_MILPS
def test_three_rounds(solver, backend):
    plan = solve(load("three-rounds"), solver, backend=backend)
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(2.30205, abs=1e-5))


@each()
def test_duals_are_slopes_for_every_kind_of_row(backend):
    x = variables(Block("x", 5, scale=1.0))
    rows = 2 * x[0] <= 4, x[1] >= -1, x[2] == 3, x[3] + x[0] >= 1
    answer, objective = run(program_of(x[0] - 2 * x[1] - 3 * x[2] - 4 * x[3], *rows), backend)
    assert (answer.outcome, objective) == ("finished", pytest.approx(-1))
    assert np.concatenate([*answer.prices.values()]) == pytest.approx([2.5, 2, -3, 4])


@each()
@pytest.mark.parametrize("integer", [False, True])
@pytest.mark.parametrize(("least", "outcome"), [(1, "unbounded"), (4, "infeasible")])
def test_infeasible_and_unbounded_are_told_apart(backend, integer, least, outcome):
    x = variables(Block("x", 3, 0, integer=integer))
    program = program_of(x[0] + x[2], x[0] + x[1] >= least, x[0] + 2 * x[1] <= 3)
    assert run(program, backend)[0].outcome == outcome


@each()
@BOTH_MILPS
@pytest.mark.parametrize("rules", [[], [SetupCost(0.001)]])
def test_an_infeasible_problem(rules, solver, backend):
    problem = replace(BASE, horizon=3, constraints=[StepFloor(0.5), *rules])
    assert solve(problem, solver, backend=backend).status == "infeasible"


@each()
def test_a_loose_gap_gives_the_solvers_own_bound(backend):
    optimum = run(knapsacks(18, 4), "highs")[1]
    answer, objective = run(knapsacks(18, 4), backend, **{GAP[backend]: 0.3})
    assert answer.outcome == "finished"
    assert objective < answer.bound < 1.3 * optimum
    assert answer.bound > optimum - 1e-9


@each()
def test_pyomos_interfaces_are_not_believed_on_a_gap_of_zero(backend):
    model, optimum = in_pyomo(knapsacks(18, 4)), run(knapsacks(18, 4), "highs")[1]
    ended = run_through_pyomo(model, Settings(backend=backend, options={GAP[backend]: 0.3}))
    assert (ended.outcome, ended.found) == ("finished", True)
    assert ended.bound is None or ended.bound > max(optimum - 1e-9, pyo.value(model.total) + 1e-3)


@each()
def test_the_time_limit_ends_a_search_with_its_bound(backend):
    answer, objective = run(knapsacks(200, 20), backend, seconds=1)
    assert answer.outcome == "time_limit"
    assert objective < answer.bound < 1.1 * objective


@each(["glpk", "cbc"])
def test_a_search_that_ran_out_of_time_through_pyomo_is_not_its_own_bound(backend):
    model = in_pyomo(knapsacks(200, 20))
    ended = run_through_pyomo(model, Settings(time_limit=1.4, backend=backend))
    assert ended.outcome == "time_limit"
    assert ended.bound is None or ended.bound > pyo.value(model.total) + 1e-3


@each()
@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_ends_a_search(backend, ctrl_c):
    program, clock = knapsacks(200, 20), Settings(time_limit=60)
    with catching_ctrl_c() as keys:
        threading.Timer(0.7, ctrl_c).start()
        outcome = run(program, backend, seconds=60)[0].outcome
    assert (outcome, keys.pressed, clock.out_of_time) == ("time_limit", True, False)


@each(["scip", "gurobi", "cplex"])
@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
@pytest.mark.usefixtures("ctrl_c")
def test_a_library_that_takes_ctrl_c_through_pyomo_passes_it_on(backend):
    run_through_pyomo(in_pyomo(knapsacks(3, 1)), Settings(backend=backend))  # which imports it
    model = in_pyomo(knapsacks(200, 20))
    # SCIP holds Python's lock, so no thread could send the signal.
    press = ["sh", "-c", f"sleep 1.5; kill -INT {os.getpid()}"]
    with catching_ctrl_c() as keys, subprocess.Popen(press):
        ended = run_through_pyomo(model, Settings(time_limit=60, backend=backend))
    assert (ended.outcome, keys.pressed) == ("time_limit", True)


def test_ctrl_c_ends_a_search_through_pyomo(ctrl_c):
    model, clock = in_pyomo(knapsacks(200, 20)), Settings(time_limit=60)
    with catching_ctrl_c():
        threading.Timer(0.7, ctrl_c).start()
        outcome = run_through_pyomo(model, Settings(time_limit=60)).outcome
    assert (outcome, clock.out_of_time) == ("time_limit", False)


FIRST_SOLUTION = {
    "highs": {"mip_max_improving_sols": 1},
    "cbc": {"maxSolutions": 1},
    "scip": {"limits/solutions": 1},
    "gurobi": {"SolutionLimit": 1},
    "cplex": {"mip_limits_solutions": 1},
}


@each(FIRST_SOLUTION)
@BOTH_MILPS
def test_a_search_stopped_by_its_own_option_is_feasible(solver, backend):
    problem = replace(BASE, horizon=16, ranked=False, constraints=[SetupCost(0.002)])
    plan = solve(problem, solver, backend=backend, options=FIRST_SOLUTION[backend])
    assert plan.status == "feasible"
    assert plan.objective <= solve(problem).objective * (1 + 1e-9) < plan.bound


@each(["gurobi", "cplex"])
def test_a_licences_size_limit_says_so(backend):
    try:
        plan = solve(replace(CAPPED, horizon=70), "milp-full", backend=backend, time_limit=60)
    except Refusal as refusal:
        assert f"size limit of your {backend} licence" in str(refusal).casefold()
    else:  # the licence is a full one
        assert plan.status in ("optimal", "time_limit")


@each()
@BOTH_MILPS
@pytest.mark.parametrize("wrong", ["name", "value"])
def test_a_wrong_option_is_an_error(solver, backend, wrong):
    options = {"nosuch": 1} if wrong == "name" else {GAP[backend]: "wide"}
    with pytest.raises(InputError, match=r"unknown HiGHS option|does not accept"):
        solve(WHOLE, solver, backend=backend, options=options)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"options": {"mip_rel_gaps": 0}}, "Did you mean 'mip_rel_gap'"),
        ({"backend": "cbcc"}, "Did you mean 'cbc'"),
        ({"time_limit": -1}, "time_limit must be above 0"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        solve(CAPPED, "milp", **settings)


def test_a_backend_that_is_not_installed(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="not installed"):
        solve(CAPPED, "milp", backend="baron")


@each(["scip", "gurobi", "cplex_persistent"])
def test_a_quadratic_rule_in_two_threads(backend):
    circle = NativeRule(lambda m: m.spend[1] ** 2 <= 0.01**2)
    problem = replace(BASE, horizon=2, constraints=[circle])
    with ThreadPoolExecutor(2) as pool:
        plans = list(pool.map(lambda _: solve(problem, backend=backend, time_limit=60), range(2)))
    expected = solve(replace(problem, constraints=[lambda view: view.spend[0] <= 0.01]))
    for plan in plans:
        assert plan.status == "optimal"
        assert plan.objective == pytest.approx(expected.objective, rel=1e-6)


CIRCLE = NativeRule(lambda m: m.spend[1] ** 2 + m.spend[2] ** 2 <= 0.01**2)


@each(["gurobi"])
def test_a_backends_own_time_limit_on_a_nonlinear_rule(backend):
    plan = solve(replace(BASE, constraints=[CIRCLE]), backend=backend, options={"TimeLimit": 0})
    assert (plan.status, plan.objective) == ("time_limit", None)


@each(["scip", "gurobi", "cplex"])
def test_a_wrong_option_on_a_nonlinear_rule(backend):
    with pytest.raises(InputError, match="does not accept"):
        solve(replace(BASE, constraints=[CIRCLE]), backend=backend, options={"nosuch": 1})


@pytest.mark.parametrize(("backend", "option"), [("highs", "log_file"), ("gurobi", "LogFile")])
def test_a_log_goes_to_its_file_alone(tmp_path, capfd, backend, option):
    if not INSTALLED[backend]:
        pytest.skip("not installed")
    run(knapsacks(18, 4), backend, **{option: str(tmp_path / "log")})
    assert "Optimal" in (tmp_path / "log").read_text()
    assert capfd.readouterr() == ("", "")


def test_twelve_solves_in_two_threads_of_a_new_process():
    names = [name for name, found in INSTALLED.items() if found]
    script = f"""
from concurrent.futures import ThreadPoolExecutor
from forestall.instances import load
from forestall.solvers import solve
def status(backend):
    return str(solve(load("three-rounds"), "milp", backend=backend).status)
with ThreadPoolExecutor(2) as pool:
    print(*pool.map(status, {["highs"] * (12 - len(names)) + names}))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (done.stdout.split(), done.stderr) == ([b"optimal"] * 12, b"")


def test_highs_threads_may_change_in_one_process():
    for threads in 2, 1:
        assert solve(CAPPED, "milp", options={"threads": threads}).status == "optimal"


def test_a_time_limit_returns_a_plan_and_a_bound():
    problem = replace(BASE, horizon=60, constraints=[SetupCost(0.002), MinBatch(0.01)])
    plan = solve(problem, "milp", time_limit=1e-3)
    assert (plan.status, plan.succeeded) == ("time_limit", False)
    assert plan.spend.sum() + plan.fees <= 0.1 * (1 + 1e-9)
    unconstrained = solve(replace(problem, constraints=[])).objective
    assert plan.objective < plan.bound <= unconstrained * (1 + 1e-9)


def test_a_looser_gap_gives_a_feasible_plan():
    problem = replace(BASE, horizon=30, constraints=[SetupCost(0.002)])
    plan = solve(problem, "milp", options={"mip_rel_gap": 0.5})
    assert (plan.status, plan.succeeded) == ("feasible", True)
    assert 1e-6 < plan.gap <= 0.5


def test_a_start_and_progress_reach_highs():
    program, seen = knapsacks(18, 4), []
    best = LinearProgram(program).solve(Settings())
    optimum = program.objective.value(best.values)[0]
    settings = Settings(options={"mip_rel_gap": 0.5}, progress=lambda *now: seen.append(now))
    again = LinearProgram(program).solve(settings, best.values)
    assert program.objective.value(again.values)[0] == pytest.approx(optimum)
    assert seen[-1][0] == pytest.approx(optimum)


def test_a_false_verdict_of_infeasible_is_not_passed_on(monkeypatch):
    def gives_up(program, *_):
        return linear_programs.Solved(program, Solution("infeasible"))

    monkeypatch.setattr(LinearProgram, "solve_relaxation", gives_up)
    assert solve(CAPPED, "milp").status == "inaccurate"
    assert solve(replace(CAPPED, budget=0), "milp").status == "optimal"


def test_building_stops_at_the_deadline():
    with pytest.raises(TimeoutError), giving_up_at(0.0):
        PyomoProblem(CAPPED, ranked=True)


def test_milp_does_not_import_pyomo():
    script = (
        "import sys, forestall; forestall.solve(forestall.load('three-rounds'), 'milp');"
        " print('pyomo' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stdout.split() == [
        b"False"
    ]
