import csv
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest

from forestall.base.errors import InputError
from forestall.instances.files import load
from forestall.instances.library import LIBRARY
from forestall.solvers import Answer, solve
from forestall.studies.bench import Contender, benchmark
from forestall.studies.bench.contender import contenders


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def has_ended(pid):
    for _ in range(500):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.02)
    return False


def test_the_command_runs_built_in_solvers_and_one_from_a_file(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from forestall.solvers import Answer, solve\n"
        "def borrowed(problem, settings):\n"
        "    print('chatter')\n"
        "    return Answer(solve(problem).probabilities)\n"
    )
    solvers = "--solver", "dp,dual", "--solver", "mine.py:borrowed"
    outcome = cli("bench", "people-200", *solvers, "--out", "runs.csv", "--plot", "runs.png")
    rows = list(csv.DictReader((tmp_path / "runs.csv").read_text("utf-8-sig").splitlines()))
    assert outcome.status == 0
    assert [(r["solver"], r["outcome"]) for r in rows] == [
        ("dual", "solved"),
        ("borrowed", "solved"),
    ]
    for row in rows:
        parts = float(row["build_seconds"]) + float(row["solve_seconds"])
        assert 0 < parts <= float(row["seconds"])
        assert 0 < float(row["cpu_seconds"]) < float(row["seconds"]) + 0.1
        assert 20 < float(row["baseline_mb"]) <= float(row["peak_mb"]) < 1000
        assert f"numpy {np.__version__}" in row["versions"]
    assert {"runs.csv.jsonl", "runs.png"} <= {path.name for path in tmp_path.iterdir()}


def test_a_run_is_not_charged_for_the_libraries_that_others_loaded():
    """Pyomo takes tens of megabytes, and stays in the process that `dp` shares with it."""
    shown = benchmark("horizon-12", ["milp-full", "dp"]).tables()["Runs"]
    assert "peak_mb" not in shown
    assert 0 <= shown["added_mb"][1] < 10


def test_every_way_of_failing_is_a_row(tmp_path):
    def crashes(problem, settings):
        os.kill(os.getpid(), signal.SIGTERM)

    def raises(problem, settings):
        return 1 / 0

    def hangs(problem, settings):
        sleeper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(99)"])
        (tmp_path / "pid").write_text(str(sleeper.pid))
        sleeper.wait()

    def swells(problem, settings):
        return np.ones(50_000_000), time.sleep(99)

    def overspends(problem, settings):
        return Answer(np.ones(problem.lattice.size), bound=1.0)

    solvers = [crashes, raises, hangs, overspends]
    result = benchmark("horizon-12", solvers, time_limit=1, workers=2)
    assert result.columns()["outcome"] == ["crashed", "failed", "time_limit", "wrong"]
    assert "ZeroDivisionError" in result.columns()["message"][1]
    assert not result.succeeded
    assert has_ended(int((tmp_path / "pid").read_text()))
    assert benchmark("horizon-12", swells, memory_limit=300).columns()["outcome"] == [
        "memory_limit"
    ]


def test_a_false_bound_is_caught_with_no_known_value_and_no_rival():
    problem = replace(LIBRARY["rounds-12"].build(), horizon=6)
    poor = solve(replace(problem, budget=0.09))
    policy, bound = poor.policy, poor.objective
    liar = Contender(lambda problem, settings: Answer(policy, bound=bound), name="liar")
    (row,) = benchmark({"mine": problem}, liar).rows
    assert row.verdict.outcome == "wrong"
    assert row.best == pytest.approx(solve(problem).objective)


@pytest.mark.parametrize(
    ("instance", "solver", "program"),
    [("cap-8", "milp:cbc", "cbc"), ("people-200", "cvxpy:scs,max_iters=99999", None)],
)
def test_other_backends_by_name(instance, solver, program):
    if program and not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    (row,) = benchmark(instance, solver).rows
    assert row.solved
    assert row.run.backend_version.split()[0] in solver
    assert row.run.backend_version.split()[1][0].isdigit()


def test_nodes_are_recorded_and_waiting_is_not_cpu_time(tmp_path):
    def sleeps(problem, settings):
        time.sleep(0.5)
        return Answer(solve(problem).policy, nodes=17)

    for resumed in 0, 1:
        result = benchmark("horizon-12", sleeps, journal="runs.jsonl")
        (row,) = result.rows
        assert (result.resumed, result.columns()["nodes"]) == (resumed, [17])
        assert row.run.seconds - row.run.cpu_seconds > 0.4


def test_a_misspelt_option_is_bad_input_and_not_a_row():
    with pytest.raises(InputError, match="Did you mean 'presolve'"):
        benchmark("cap-8", "milp,presolv=off")


def test_solvers_as_text():
    one, two, three = contenders("DP, milp:highs,presolve=off,threads=1,milp-full")
    assert (one.name, three.name) == ("dp", "milp-full")
    assert (two.backend, two.options) == ("highs", {"presolve": "off", "threads": 1})


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("tyny", "Did you mean 'tiny'"),
        ("none.toml", "no such file"),
        ("--solver cbc", "milp:cbc"),
        ("--solver dp:cbc", "no backend"),
        ("--solver dp,dp", "two solvers"),
        ("--solver none.py:f", "no such file"),
        ("cap-8 --solver dual", "cannot solve that problem"),
        ("--time-limit 0", "time_limit"),
        ("--memory-limit 4", "in MB"),
        ("--workers 0", "workers"),
        ("--export taken", "Give a folder"),
    ],
)
def test_bad_words_exit_with_2(cli, tmp_path, words, message):
    (tmp_path / "taken").touch()
    outcome = cli("bench", *words.split())
    assert (outcome.status, message in outcome.err) == (2, True)


def test_an_exported_model_gives_highs_alone_the_best_known_value(cli, tmp_path):
    import highspy

    words = "bench", "cap-8", "people-200", "--export", "models"
    assert cli(*words).status == 0
    highs = highspy.Highs()
    highs.silent()
    highs.setOptionValue("mip_rel_gap", 1e-8)
    highs.setOptionValue("mip_abs_gap", 1e-10)
    highs.readModel("models/cap-8.mps")
    highs.run()
    assert -highs.getObjectiveValue() == pytest.approx(LIBRARY["cap-8"].best.objective, rel=1e-6)
    people = solve(load("models/people-200.toml"))
    assert people.objective == pytest.approx(LIBRARY["people-200"].best.objective)
    assert [cli(*words).status, cli(*words, "--force").status] == [2, 0]


def test_the_list_gives_each_value_with_its_source(cli):
    listed = cli("bench", "--list", "--json").json["instances"]
    assert [row["name"] for row in listed] == list(LIBRARY)
    assert all(row["best_known"] > 0 and row["source"] for row in listed)


def test_a_killed_benchmark_leaves_no_run_behind(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import os, pathlib, time\n"
        "def wait(problem, settings):\n"
        "    pathlib.Path(f'{os.getpid()}.pid').touch()\n"
        "    time.sleep(99)\n"
    )
    words = "-m", "forestall.cli", "bench", "horizon-12", "--solver", "slow.py:wait"
    with subprocess.Popen([sys.executable, *words], env=os.environ | {"TMPDIR": "."}) as parent:
        while parent.poll() is None and not list(tmp_path.glob("*.pid")):
            time.sleep(0.02)
        parent.kill()
    (mark,) = tmp_path.glob("*.pid")
    assert has_ended(int(mark.stem))


def test_a_process_makes_one_run_after_another_until_one_spoils_it(tmp_path):
    def notes_its_process(problem, settings):
        with (tmp_path / "pids").open("a") as file:
            print(os.getpid(), file=file)
        if problem.horizon == 3:
            os.kill(os.getpid(), signal.SIGKILL)
        return Answer(solve(problem).policy)

    problems = {str(steps): replace(load("dropout"), horizon=steps) for steps in (2, 3, 4)}
    result = benchmark(problems, notes_its_process, repeats=2)
    assert result.columns()["outcome"] == ["solved", "crashed", "solved"]
    assert result.columns()["repeats"] == [2, 1, 2]
    pids = list(map(int, (tmp_path / "pids").read_text().split()))
    assert pids == [pids[0]] * 2 + [pids[2]] * 3
    assert all(map(has_ended, pids))
