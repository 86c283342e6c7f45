"""Every backend gives its true status and bound, keeps the time limit, and is safe in threads."""

import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyomo.environ as pyo
import pytest

from forestall.base.deadline import giving_up_at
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
from forestall.solvers import solve
from forestall.solvers.interface import Settings
from forestall.solvers.lp import backends
from forestall.solvers.lp.backends.through_pyomo import Request, run_through_pyomo
from forestall.solvers.over_time.milp.formulation import Submodel, formulate
from forestall.solvers.over_time.milp.pyomo_model import PyomoModel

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


def run(model, backend, seconds=None, integer=True, **options):
    return backends.run(model, Settings(backend=backend, options=options), seconds, integer)


def knapsacks(items, rows):
    """A Pyomo model that any solver nearly solves at once. With 200 items, none finishes."""
    random = np.random.default_rng(0)
    weights = random.uniform(0, 1, (rows, items))
    values = weights.mean(axis=0) + random.uniform(0, 0.1, items)
    model = pyo.ConcreteModel()
    x = model.x = pyo.Var(range(items), domain=pyo.Binary)
    model.rows = pyo.ConstraintList()
    for row in weights.tolist():
        model.rows.add(sum(w * x[i] for i, w in enumerate(row)) <= sum(row) / 2)
    total = sum(v * x[i] for i, v in enumerate(values.tolist()))
    model.total = pyo.Objective(expr=total + 3, sense=pyo.maximize)
    return model


@each([*INSTALLED, *OTHER_NAMES])
def test_the_optimum_is_not_lost_in_a_default_gap(backend):
    plan = solve(WHOLE, "milp", backend=backend, time_limit=60)
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(1413.8266, abs=1e-4))


@each()
def test_prices_prove_a_linear_optimum(backend):
    plan = solve(CAPPED, "milp", backend=backend)
    assert (plan.status, plan.proof) == ("optimal", "prices")
    assert plan.objective == pytest.approx(0.0304630801, rel=1e-8)


@each()
def test_three_rounds(backend):
    plan = solve(load("three-rounds"), "milp", backend=backend)
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(2.30205, abs=1e-5))


@each()
def test_duals_are_slopes_for_every_kind_of_row(backend):
    model = pyo.ConcreteModel()
    x = model.x = pyo.Var(range(5))
    model.most = pyo.Constraint(expr=2 * x[0] <= 4)
    model.least = pyo.Constraint(expr=x[1] >= -1)
    model.equal = pyo.Constraint(expr=x[2] == 3)
    model.between = pyo.Constraint(expr=(1, x[3] + x[0], 7))
    model.total = pyo.Objective(expr=x[0] - 2 * x[1] - 3 * x[2] - 4 * x[3], sense=pyo.maximize)
    ended = run(model, backend, integer=False)
    assert (ended.outcome, ended.bound) == ("finished", pytest.approx(-1))
    rows = model.most, model.least, model.equal, model.between
    assert [ended.duals[row] for row in rows] == pytest.approx([2.5, -2, -3, -4])


@each()
@pytest.mark.parametrize("domain", [pyo.Reals, pyo.Integers])
@pytest.mark.parametrize(("least", "outcome"), [(1, "unbounded"), (4, "infeasible")])
def test_infeasible_and_unbounded_are_told_apart(backend, domain, least, outcome):
    model = pyo.ConcreteModel()
    x = model.x = pyo.Var(range(3), domain=domain, bounds=(0, None))
    model.least = pyo.Constraint(expr=x[0] + x[1] >= least)
    model.most = pyo.Constraint(expr=x[0] + 2 * x[1] <= 3)
    model.total = pyo.Objective(expr=x[0] + x[2], sense=pyo.maximize)
    assert run(model, backend, integer=domain is pyo.Integers).outcome == outcome


@each()
def test_an_infeasible_problem(backend):
    problem = replace(BASE, horizon=3, constraints=[StepFloor(0.5)])
    assert solve(problem, "milp", backend=backend).status == "infeasible"


@each()
def test_a_loose_gap_gives_the_solvers_own_bound(backend):
    exact, loose = knapsacks(18, 4), knapsacks(18, 4)
    optimum = run(exact, "highs").bound
    ended = run(loose, backend, **{GAP[backend]: 0.3})
    assert (ended.outcome, ended.found) == ("finished", True)
    assert pyo.value(loose.total) < ended.bound < 1.3 * optimum
    assert ended.bound > optimum - 1e-9


@each()
def test_the_time_limit_ends_a_search_with_its_bound(backend):
    model = knapsacks(200, 20)
    ended = run(model, backend, seconds=1)
    assert (ended.outcome, ended.found) == ("time_limit", True)
    assert pyo.value(model.total) < ended.bound < 1.1 * pyo.value(model.total)
    assert min(row.slack() for row in model.rows.values()) > -1e-6


@each()
@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_ends_a_search(backend):
    model = knapsacks(200, 20)
    timer = threading.Timer(0.7, os.kill, (os.getpid(), signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a CI runner may ignore it
    clock = Settings(time_limit=60)
    timer.start()
    try:
        outcome = run(model, backend, seconds=60).outcome
    except KeyboardInterrupt:  # on a slow machine, it came before the search began
        outcome = "interrupted"
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)
    assert (outcome, clock.out_of_time) == ("interrupted", False)


@each(["gurobi", "cplex"])
def test_a_licences_size_limit_says_so(backend):
    try:
        plan = solve(replace(CAPPED, horizon=70), "milp-full", backend=backend, time_limit=60)
    except Refusal as refusal:
        assert f"size limit of your {backend} licence" in str(refusal).casefold()
    else:  # the licence is a full one
        assert plan.status in ("optimal", "time_limit")


@each()
@pytest.mark.parametrize("wrong", ["name", "value"])
def test_a_wrong_option_is_an_error(backend, wrong):
    options = {"nosuch": 1} if wrong == "name" else {GAP[backend]: "wide"}
    with pytest.raises(InputError, match=r"unknown HiGHS option|does not accept"):
        solve(WHOLE, "milp", backend=backend, options=options)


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


@each(["cbc", "glpk"])
def test_pyomos_own_interface_is_not_believed_on_a_gap_of_zero(backend):
    """These two stand in for the solvers that have no adapter."""
    model, optimum = knapsacks(18, 4), run(knapsacks(18, 4), "highs").bound
    ended = run_through_pyomo(
        model, Request(backend, backend, {GAP[backend]: 0.3}, np.inf, True, True)
    )
    assert (ended.outcome, ended.found) == ("finished", True)
    assert pyo.value(model.total) < optimum - 1e-3
    assert ended.bound is None or ended.bound >= optimum

    model.x.domain = pyo.UnitInterval
    expected = run(model, "highs", integer=False)
    ended = run_through_pyomo(model, Request(backend, backend, {}, np.inf, True, False))
    assert ended.bound == pytest.approx(expected.bound)
    assert ended.duals == pytest.approx(expected.duals, abs=1e-6)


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
    model, seen = knapsacks(18, 4), []
    optimum = run(model, "highs").bound
    settings = Settings(options={"mip_rel_gap": 0.5})
    backends.run(model, settings, None, True, start=True, progress=lambda *now: seen.append(now))
    assert pyo.value(model.total) == pytest.approx(optimum)
    assert seen[-1][0] == pytest.approx(optimum)


def test_a_false_verdict_of_infeasible_is_not_passed_on(monkeypatch):
    monkeypatch.setattr(backends, "run", lambda *_, **__: backends.Run("infeasible"))
    assert solve(CAPPED, "milp").status == "inaccurate"
    assert solve(replace(CAPPED, budget=0), "milp").status == "optimal"


def test_building_and_compiling_stop_at_the_deadline():
    formulation = formulate(CAPPED, Submodel())
    with pytest.raises(TimeoutError), giving_up_at(0.0):
        PyomoModel(formulation)
    ended = run(PyomoModel(formulation).model, "highs", seconds=0, integer=False)
    assert (ended.outcome, ended.found) == ("time_limit", False)
