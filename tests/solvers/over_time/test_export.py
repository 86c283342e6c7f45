"""An exported file gives the problem's optimum in four solvers, each at its own defaults."""

import shutil
import subprocess
from dataclasses import replace

import highspy
import pyomo.environ as pyo
import pytest

from forestall.instances import load, save
from forestall.models import BetaPrior, Group, NativeRule, OverTimeAllocation, Refusal, StepCap
from forestall.solvers import solve
from forestall.solvers.over_time.export import write_model


def highs(path):
    solver = highspy.Highs()
    solver.silent()
    assert solver.readModel(str(path)) != highspy.HighsStatus.kError
    solver.setOptionValue("mip_rel_gap", 1e-8)
    solver.run()
    return solver.getInfo().objective_function_value


def scip(path):
    model = pytest.importorskip("pyscipopt").Model()
    model.hideOutput()
    model.readProblem(str(path))
    model.optimize()
    return model.getObjVal()


def cbc(path):
    lines = written_by("cbc", path, "solve", "solution", path.with_suffix(".txt"))
    assert lines[0].startswith("Optimal")
    return float(lines[0].split()[-1])


def glpk(path):
    form = "--lp" if path.suffix == ".lp" else "--freemps"
    lines = written_by("glpsol", form, path, "--write", path.with_suffix(".txt"))
    return float(next(line for line in lines if line.startswith("s ")).split()[-1])


def written_by(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    subprocess.run([program, *arguments], check=True, capture_output=True)
    return arguments[-1].read_text().splitlines()


def awkward_names():
    names = ["a b", "a,b", "é\nEnd"]
    rules = [
        StepCap(0.1, name="x: >= 1\nEnd"),
        StepCap(0.05, name="3e rule", penalty=0.1),
        *(StepCap(0.2, name=name) for name in ("spend", "spend 2", "clone", "utility")),
        StepCap(0.2, name="negative utility"),
    ]
    groups = [Group(name, 1, BetaPrior(1, 4 + at)) for at, name in enumerate(names)]
    return OverTimeAllocation(groups=groups, horizon=4, budget=0.3, constraints=rules)


@pytest.mark.parametrize("reader", [highs, scip, cbc, glpk])
@pytest.mark.parametrize(("ending", "sign"), [("mps", -1), ("lp", 1)])
@pytest.mark.parametrize("name", ["dropout", "three-rounds", "districts", "awkward"])
def test_an_exported_file_gives_the_same_objective(tmp_path, name, ending, sign, reader):
    problem, path = awkward_names() if name == "awkward" else load(name), tmp_path / f"m.{ending}"
    write_model(problem, path, full=False)
    assert sign * reader(path) == pytest.approx(solve(problem).objective, rel=1e-6)


@pytest.mark.parametrize("full", [[], ["--full"]])
@pytest.mark.parametrize(
    "units",
    [
        {"size": 1e6, "cost": 2500, "budget": 1.25e8},
        {"size": 1e7, "cost": 2500, "budget": 1.25e9},
        {"budget": 1e-3},
    ],
)
def test_an_export_in_large_or_small_units(cli, tmp_path, units, full):
    problem = replace(load("dropout"), **units, constraints=[StepCap(units["budget"] / 6)])
    save(problem, tmp_path / "money.toml")
    assert cli("export", tmp_path / "money.toml", "--out", tmp_path / "m.mps", *full).status == 0
    assert -highs(tmp_path / "m.mps") == pytest.approx(solve(problem).objective, rel=1e-6)


@pytest.mark.parametrize("ending", ["mps", "lp"])
def test_a_rule_that_no_file_can_hold_is_refused(tmp_path, ending):
    rule = NativeRule(lambda model: pyo.exp(model.spend[1]) <= 2)
    with pytest.raises(Refusal, match="cannot be written"):
        write_model(replace(load("dropout"), constraints=[rule]), tmp_path / f"m.{ending}")


@pytest.mark.parametrize(
    ("ranked", "flags", "is_left_out"),
    [(True, [], True), (True, ["--full"], False), (False, [], False)],
)
def test_an_export_says_when_it_leaves_out_the_rank_binaries(
    cli, tmp_path, ranked, flags, is_left_out
):
    save(replace(load("dropout"), ranked=ranked), tmp_path / "own.toml")
    said = cli("export", tmp_path / "own.toml", "--out", tmp_path / "m.lp", *flags).out
    assert ("rank binaries" in said) == is_left_out
    assert ("rank_open" in (tmp_path / "m.lp").read_text()) == (ranked and not is_left_out)
