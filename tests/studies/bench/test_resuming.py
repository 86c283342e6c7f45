import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from forestall.base.errors import InputError
from forestall.instances.files import load
from forestall.instances.library import LIBRARY
from forestall.solvers import solve
from forestall.studies.bench import Contender, benchmark
from forestall.studies.bench.contender import contenders
from forestall.studies.bench.fingerprint import Fingerprints
from forestall.studies.bench.isolation import Processes
from forestall.studies.bench.journal import read_journal
from forestall.studies.bench.run import RunRecord


def fingerprint(*values):
    return Fingerprints().of(*values)


@pytest.fixture
def made(monkeypatch):
    """The runs that were asked for, answered at once. Ctrl-C comes in the third."""
    names = []

    def run(_, task):
        names.append(task.entry.name)
        if len(names) == 3:
            raise KeyboardInterrupt
        best = task.entry.best.objective
        return task.key, RunRecord(status="optimal", objective=best, violation=0.0, seconds=0.1)

    monkeypatch.setattr(Processes, "run", run)
    return names


def test_an_interrupted_command_resumes_with_no_options(cli, made, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = "bench", "horizon", "--solver", "dp", "--json"
    assert cli(*words).status == 130
    outcome = cli(*words)
    assert made[-2:] == ["horizon-365", "horizon-2000"]
    assert (outcome.status, outcome.json["resumed"], len(outcome.json["runs"])) == (0, 2, 4)
    assert list(tmp_path.iterdir()) == []


def test_only_runs_that_would_differ_are_made_again(made, tmp_path):
    made += ["Ctrl-C is past"] * 3
    journal = tmp_path / "runs.jsonl"

    def resumed(solvers="milp", **changes):
        return benchmark("cap-8", solvers, journal=journal, **changes).resumed

    assert [resumed(), resumed(), resumed("milp,milp-full"), resumed(shift=3)] == [0, 1, 1, 1]
    assert resumed(time_limit=5) == resumed(force=True) == 0
    assert resumed(Contender("milp", options={"presolve": "off"}, name="milp")) == 0
    journal.write_text(journal.read_text()[:-40])  # a line cut short
    assert [resumed(memory_limit=900), resumed(memory_limit=900), resumed()] == [0, 1, 1]


@pytest.mark.parametrize(
    "text",
    [
        '{"mine": 1}\n',
        "notes",
        '{"forestall": "bench", "version": 2}\n',
        '{"forestall": "bench", "version": 1, "key": "", "run": {"status": "", "seconds": "a"}}',
    ],
)
def test_another_file_is_not_taken_for_a_journal(tmp_path, text):
    (journal := tmp_path / "runs.jsonl").write_text(text)
    with pytest.raises(InputError, match="line 1"):
        benchmark("cap-8", "milp", journal=journal, force=True)
    assert journal.read_text() == text


def test_a_fingerprint_follows_data_and_code():
    problem = load("outreach-fair")
    assert fingerprint(problem) == fingerprint(load("outreach-fair"))
    risk = np.array(problem.table.numbers("risk"))
    one = replace(problem, data={"risk": risk})
    risk[1000] += 1e-9
    assert fingerprint(one) != fingerprint(replace(problem, data={"risk": risk}))

    def capped(limit):
        return lambda view: view.spend <= limit

    rules = [capped(1), capped(2), lambda view: view.spend <= 1, lambda view: view.spend >= 1]
    assert len({fingerprint(rule) for rule in (*rules, capped(1))}) == 4
    digests = Fingerprints()
    assert len({digests.of(entry.build) for entry in LIBRARY.values()}) == len(LIBRARY)


HELPER = """
LIMITS = {"share": 11}
class Method:
    order = [12]
    @staticmethod
    def scale():
        return 13
    @property
    def share(self):
        return 14
"""


@pytest.mark.parametrize("number", ["11", "12", "13", "14"])
@pytest.mark.parametrize(
    "solver",
    [
        "import helper\ndef solver(problem, settings): return helper.Method(), helper.LIMITS",
        "def solver(problem, settings):\n    from helper import Method",
    ],
    ids=["imported first", "imported inside"],
)
def test_an_edit_to_a_module_that_a_solver_uses_is_noticed(tmp_path, monkeypatch, solver, number):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "mine.py").write_text(solver)

    def key(helper):
        (tmp_path / "helper.py").write_text(helper)
        try:
            return fingerprint(contenders(f"{tmp_path / 'mine.py'}:solver"))
        finally:
            sys.modules.pop("helper", None)

    assert key(HELPER) == key(HELPER) != key(HELPER.replace(number, "99"))


def test_a_fingerprint_is_the_same_in_another_process(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "from forestall.studies.bench import list_instances\n"
        "from forestall.studies.bench.fingerprint import Fingerprints\n"
        "def solver(name): return name in ('a', 'b') or solver(name)\n"
        "entries = list_instances(['outreach-fair', 'districts', 'tiny']).entries\n"
        "print(Fingerprints().of(solver, [entry.build for entry in entries]))"
    )
    assert len({subprocess.check_output([sys.executable, script]) for _ in range(2)}) == 1


def test_the_referee_keeps_the_time_limit(monkeypatch):
    limits = {}

    def run(_, task):
        limits[task.contender.name] = task.limits.seconds
        return task.key, RunRecord(status="feasible", objective=1.0, violation=0.0, seconds=0.1)

    monkeypatch.setattr(Processes, "run", run)
    benchmark("dropout", "milp", time_limit=2)
    assert limits == {"milp": 2, "auto": 2}


def test_a_journal_from_before_cpu_time_was_recorded_opens(tmp_path):
    (path := tmp_path / "runs.jsonl").write_text(
        '{"forestall": "bench", "version": 1, "key": "k", "run": {"status": "ok", "seconds": 2}}'
    )
    assert read_journal(path) == {"k": RunRecord(status="ok", seconds=2)}


def test_an_edit_to_forestall_itself_is_noticed(made, tmp_path, monkeypatch):
    journal = tmp_path / "runs.jsonl"
    benchmark("cap-8", "milp", journal=journal)
    monkeypatch.setattr("forestall.studies.bench.fingerprint._digest", lambda _: b"edited")
    assert benchmark("cap-8", "milp", journal=journal).resumed == 0


@pytest.mark.parametrize("name", ["dropout", "outreach-fair", "dropout-trial"])
def test_a_problem_that_was_solved_meanwhile_resumes(monkeypatch, tmp_path, name):
    monkeypatch.setattr(Processes, "run", lambda _, task: (task.key, RunRecord(status="failed")))
    problem, journal = load(name), tmp_path / "runs.jsonl"
    benchmark(problem, "auto", journal=journal)
    solve(problem)
    assert benchmark(problem, "auto", journal=journal).resumed == 1


def test_repeats_count_by_their_median_on_the_chosen_clock(monkeypatch, tmp_path):
    walls, cpus = iter([9, 1, 2, 4, 5]), iter([1, 7, 3, 2, 2])

    def run(_, task):
        objective, times = task.entry.best.objective, (next(walls), next(cpus))
        measured = dict(zip(("seconds", "cpu_seconds"), times, strict=True))
        return task.key, RunRecord(status="optimal", objective=objective, violation=0.0, **measured)

    monkeypatch.setattr(Processes, "run", run)

    def timed(**options):
        result = benchmark("cap-8", "milp", journal=tmp_path / "runs.jsonl", **options)
        return result.resumed, result.rows[0].samples, round(result.summary()["mean_seconds"][0], 9)

    assert timed(repeats=3) == (0, (9, 1, 2), 2)
    assert timed(repeats=3, clock="cpu") == (3, (1, 7, 3), 3)
    assert timed(repeats=5) == (3, (9, 1, 2, 4, 5), 4)


def test_one_bad_repeat_is_the_outcome_and_the_last(monkeypatch):
    statuses = iter(["optimal", "crashed"])

    def run(_, task):
        found = {"objective": task.entry.best.objective, "violation": 0.0, "seconds": 1}
        return task.key, RunRecord(status=next(statuses), **found)

    monkeypatch.setattr(Processes, "run", run)
    assert benchmark("cap-8", "milp", repeats=9).columns()["outcome"] == ["crashed"]
