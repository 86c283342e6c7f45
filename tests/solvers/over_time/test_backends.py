"""Other solvers, exported files, the native hook and time limits."""

import os
import shutil
import signal
import threading
from dataclasses import replace

import highspy
import pyomo.environ as pyo
import pytest

from forestall.instances import load, save
from forestall.models import (
    BetaPrior,
    Group,
    InputError,
    MaxRounds,
    MinBatch,
    NativeRule,
    OverTimeAllocation,
    Refusal,
    SetupCost,
    StepCap,
    StepFloor,
)
from forestall.solvers import solve, to_pyomo
from forestall.solvers.over_time import backends

BASE = OverTimeAllocation(prior=BetaPrior(0.5, 20), horizon=10, budget=0.1)
CAPPED = replace(BASE, constraints=[StepCap(0.02)])


@pytest.mark.parametrize(("backend", "program"), [("cbc", "cbc"), ("glpk", "glpsol")])
def test_a_second_pyomo_solver(backend, program):
    if not shutil.which(program):
        pytest.skip(f"{backend} is not installed")
    for problem in CAPPED, replace(BASE, constraints=[MaxRounds(2)]):
        plan = solve(problem, backend=backend)
        assert plan.status == "optimal"
        assert plan.objective == pytest.approx(solve(problem).objective, rel=1e-6)
    assert (
        solve(replace(BASE, constraints=[StepFloor(0.5)]), backend=backend).status == "infeasible"
    )


def solved_by_highs_alone(path):
    highs = highspy.Highs()
    highs.silent()
    assert highs.readModel(str(path)) != highspy.HighsStatus.kError
    highs.setOptionValue("mip_rel_gap", 1e-8)
    highs.run()
    return highs.getInfo().objective_function_value


@pytest.mark.parametrize("ending", ["mps", "lp"])
@pytest.mark.parametrize("name", ["dropout", "three-rounds", "districts", "weekly-cap"])
def test_an_exported_file_gives_the_same_objective(cli, tmp_path, name, ending):
    path = tmp_path / f"model.{ending}"
    assert cli("export", name, "--out", path).status == 0
    assert solved_by_highs_alone(path) == pytest.approx(solve(load(name)).objective, rel=1e-6)


@pytest.mark.parametrize("ending", ["mps", "lp"])
def test_awkward_names_stay_names(cli, tmp_path, ending):
    groups = [
        Group(name, 1, BetaPrior(1, 4 + at)) for at, name in enumerate(["a b", "a,b", "é\nEnd"])
    ]
    rules = [
        StepCap(0.1, name="x: >= 1\nEnd"),
        StepCap(0.2, name="spend"),
        StepCap(0.05, name="clone", penalty=0.1),
    ]
    problem = OverTimeAllocation(groups=groups, horizon=4, budget=0.3, constraints=rules)
    save(problem, tmp_path / "odd.toml")
    assert cli("export", tmp_path / "odd.toml", "--out", tmp_path / f"odd.{ending}").status == 0
    assert solved_by_highs_alone(tmp_path / f"odd.{ending}") == pytest.approx(
        solve(problem).objective, rel=1e-6
    )


def test_the_pyomo_model_is_in_the_users_units():
    model = to_pyomo(BASE)
    model.cap = pyo.Constraint(range(1, 11), rule=lambda m, t: m.spend[t] <= 0.02)
    pyo.SolverFactory("highs").solve(model, options={"mip_rel_gap": 1e-8})
    assert pyo.value(model.utility) == pytest.approx(solve(CAPPED).objective, rel=1e-6)
    assert 0 <= model.share[3, 1].value <= 1


def test_a_native_constraint():
    native = NativeRule(lambda model: [model.spend[t] <= 0.02 for t in model.spend], name="cap")
    plan = solve(replace(BASE, constraints=[native]))
    assert (plan.status, plan.solver) == ("optimal", "milp")
    assert plan.objective == pytest.approx(solve(CAPPED).objective, rel=1e-6)
    with pytest.raises(Refusal, match="linear"):
        solve(replace(BASE, constraints=[NativeRule(lambda m: m.spend[1] ** 2 <= 1)]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"options": {"mip_rel_gaps": 0}}, "Did you mean 'mip_rel_gap'"),
        ({"options": {"presolve": "sometimes"}}, "does not accept"),
        ({"backend": "cbcc"}, "Did you mean 'cbc'"),
        ({"time_limit": -1}, "time_limit must be above 0"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        solve(CAPPED, **settings)


def test_a_time_limit_returns_a_plan_and_a_bound():
    problem = replace(BASE, horizon=60, constraints=[SetupCost(0.002), MinBatch(0.01)])
    plan = solve(problem, time_limit=1e-3)
    assert (plan.status, plan.succeeded) == ("time_limit", False)
    assert plan.spend.sum() + plan.fees <= 0.1 * (1 + 1e-9)
    assert (
        plan.objective
        < plan.bound
        <= solve(replace(problem, constraints=[])).objective * (1 + 1e-9)
    )


MONEY = [
    {"size": 1e6, "cost": 2500, "budget": 1.25e8},
    {"size": 1e7, "cost": 2500, "budget": 1.25e9},
    {"budget": 1e-3},
]


@pytest.mark.parametrize("full", [[], ["--full"]])
@pytest.mark.parametrize("units", MONEY)
def test_an_export_in_large_or_small_units(cli, tmp_path, units, full):
    problem = replace(load("dropout"), **units, constraints=[StepCap(units["budget"] / 6)])
    save(problem, tmp_path / "money.toml")
    assert cli("export", tmp_path / "money.toml", "--out", tmp_path / "m.mps", *full).status == 0
    assert solved_by_highs_alone(tmp_path / "m.mps") == pytest.approx(
        solve(problem).objective, rel=1e-6
    )


@pytest.mark.parametrize("factor", [1e-12, 1, 1e12])
@pytest.mark.parametrize("units", MONEY)
def test_a_native_constraint_in_any_units(units, factor):
    problem, limit = replace(load("dropout"), **units), units["budget"] / 6
    native = NativeRule(lambda m: [factor * m.spend[t] <= factor * limit for t in m.spend])
    plan, expected = (solve(replace(problem, constraints=[c])) for c in (native, StepCap(limit)))
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(expected.objective, rel=1e-6))


HARD = replace(BASE, horizon=104, constraints=[SetupCost(0.002)])


def test_ctrl_c_reaches_the_caller():
    solve(CAPPED)  # so that the interruption comes in the search, not in an import
    timer = threading.Timer(1.5, os.kill, (os.getpid(), signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a CI runner may ignore it
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            solve(replace(HARD, horizon=300), time_limit=30)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)


def test_a_looser_gap_gives_a_feasible_plan():
    plan = solve(replace(HARD, horizon=30), options={"mip_rel_gap": 0.5})
    assert (plan.status, plan.succeeded) == ("feasible", True)
    assert 1e-6 < plan.gap <= 0.5


def test_a_backend_that_stops_with_an_error():
    if not shutil.which("glpsol"):
        pytest.skip("glpk is not installed")
    plan = solve(CAPPED, backend="glpk", options={"nosuch": 1})
    assert (plan.status, "glpk stopped with an error" in plan.message) == ("inaccurate", True)


def test_a_false_verdict_of_infeasible_is_not_passed_on(monkeypatch):
    monkeypatch.setattr(backends, "run", lambda *_: backends.Run("infeasible"))
    assert solve(CAPPED).status == "inaccurate"
    assert solve(replace(CAPPED, budget=0)).status == "optimal"
