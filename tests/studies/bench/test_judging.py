from dataclasses import replace

import numpy as np
import pytest

from forestall.instances.best_known import BestKnown
from forestall.instances.library import LIBRARY
from forestall.plots import plot
from forestall.studies.bench.contender import Contender
from forestall.studies.bench.judging import Evidence, Judgement
from forestall.studies.bench.report import Benchmark, JudgedRun
from forestall.studies.bench.run import Limits, RunRecord

OWN, BUILT_IN, TUNED = Contender(print), Contender("milp"), Contender("milp", "cbc")
UNKNOWN = replace(LIBRARY["rounds-12"], best=None)
KNOWN = replace(UNKNOWN, best=BestKnown(10.0, 10.0, "a test"))
INFEASIBLE = RunRecord(status="infeasible")


def found(objective, proof="search", **changes):
    usual = {"status": "optimal", "bound": objective, "violation": 0.0}
    return RunRecord(objective=objective, proof=proof, **usual | changes)


@pytest.mark.parametrize(
    ("entry", "runs", "outcomes"),
    [
        (KNOWN, [(OWN, found(10.0))], "solved"),
        (KNOWN, [(OWN, found(9.9999))], "wrong"),
        (KNOWN, [(BUILT_IN, found(9.0))], "wrong"),
        (KNOWN, [(OWN, found(9.0, bound=12.0, status="feasible"))], "suboptimal"),
        (KNOWN, [(OWN, found(10.0, bound=12.0, status="feasible"))], "solved"),
        (KNOWN, [(OWN, found(10.0, "prices", claimed_bound=8.0))], "wrong"),
        (KNOWN, [(OWN, found(11.0, violation=0.1)), (TUNED, found(10.0))], "wrong solved"),
        (KNOWN, [(OWN, found(10.0, violation=float("nan")))], "wrong"),
        (KNOWN, [(OWN, found(10.0, status="time_limit"))], "time_limit"),
        (KNOWN, [(BUILT_IN, INFEASIBLE)], "wrong"),
        (UNKNOWN, [(OWN, found(9.0)), (TUNED, found(9.0))], "unverified unverified"),
        (UNKNOWN, [(OWN, found(9.0, "prices"))], "solved"),
        (UNKNOWN, [(OWN, found(9.0)), (BUILT_IN, found(10.0))], "wrong solved"),
        (UNKNOWN, [(OWN, found(10.0)), (BUILT_IN, found(9.0))], "unverified wrong"),
        (UNKNOWN, [(OWN, found(10.0001)), (TUNED, found(10.0, "prices"))], "solved solved"),
        (UNKNOWN, [(OWN, INFEASIBLE)], "unverified"),
        (UNKNOWN, [(OWN, INFEASIBLE), (BUILT_IN, INFEASIBLE)], "solved solved"),
    ],
)
@pytest.mark.parametrize("problem", ["over-time", "learning-targeting"])
def test_outcomes(entry, runs, outcomes, problem):
    def mirrored(value):  # the same story when less is better
        return value if value is None or problem == "over-time" else 20 - value

    names = ("objective", "bound", "claimed_bound")
    runs = [(who, replace(r, **{n: mirrored(getattr(r, n)) for n in names})) for who, r in runs]
    evidence = Evidence.of(replace(entry, problem=problem), runs)
    assert [evidence.verdict(run).outcome for _, run in runs] == outcomes.split()


@pytest.fixture
def contest():
    def row(name, solver, seconds, outcome="solved"):
        return JudgedRun(
            LIBRARY[name], solver, RunRecord(status="", seconds=seconds), Judgement(outcome), None
        )

    rows = (
        *(row("cap-8", "a", 1.0), row("cap-8", "b", 3.0), row("cap-8", "c", 0.0, "refused")),
        *(row("cap-24", "a", 7.0), row("cap-24", "b", 0.1, "wrong"), row("cap-24", "c", 14.0)),
    )
    return Benchmark(rows, Limits(15, 1000), shift=1)


def test_a_quick_wrong_answer_is_charged_the_limit(contest):
    summary = contest.summary()
    assert summary["solver"] == ["a", "b", "c"]
    assert summary["mean_seconds"] == pytest.approx([3, 7, 240**0.5 - 1])
    assert summary["mean_accepted"] == pytest.approx([3, 7, 14])
    assert summary["relative"][:2] == pytest.approx([1, 7 / 3])
    ratios = {name: r.tolist() for name, r in contest.profile("over-time").items()}
    assert ratios == {"a": [1, 1], "b": [3, np.inf], "c": [np.inf, 2]}


def test_the_plot_has_a_profile_and_a_scaling_panel(contest):
    profile, scaling = plot(contest).axes
    assert [line.get_ydata()[-1] for line in profile.lines] == [1, 0.5, 0.5]
    assert np.array(scaling.lines[0].get_xydata()).tolist() == [[8, 1], [24, 7]]
