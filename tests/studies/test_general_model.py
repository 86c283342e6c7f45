"""`variant`, `sweep` and `benchmark` with chains, arrivals, treatments, scenarios and labels."""

from dataclasses import replace

import pytest

from forestall.instances import save, variant
from forestall.models import (
    BetaPrior,
    Chain,
    Group,
    InputError,
    OverTimeAllocation,
    Scenario,
    Treatment,
    TreatmentParity,
)
from forestall.solvers import solve
from forestall.studies import benchmark, sweep


def chain(crisis=0.25):
    return Chain(["fine", "crisis"], [0.8, 0.2], [0.01, crisis], [[0.9, 0.1], [0.3, 0.7]])


def tutoring(crisis=0.25, cost=4, late=0.5):
    return OverTimeAllocation(
        horizon=4,
        budget=0.3,
        chain=chain(crisis),
        arrivals=[0.5, late, 0, 0],
        treatments=[Treatment("call", 1, 0.3), Treatment("tutor", cost, 0.9)],
    )


def uncertain(beta=5):
    scenarios = [Scenario("mild", prior=BetaPrior(1, 20)), Scenario("harsh", BetaPrior(1, beta))]
    return OverTimeAllocation(horizon=4, budget=0.1, scenarios=scenarios, objective="worst-share")


def labelled(course="B"):
    groups = [
        Group(name, 1, BetaPrior(1, beta), labels={"course": label})
        for name, beta, label in [("north", 3, "A"), ("south", 9, "B"), ("east", 20, course)]
    ]
    parity = TreatmentParity(0.01, by="course")
    return OverTimeAllocation(horizon=4, budget=0.3, groups=groups, constraints=[parity])


def early(alpha=1):
    def objective(view):
        return view.benefit.sum() - 0.1 * view.spend[2]

    return OverTimeAllocation(horizon=4, budget=0.1, prior=BetaPrior(alpha, 5), objective=objective)


@pytest.mark.parametrize(
    ("make", "argument", "path", "values"),
    [
        (tutoring, "crisis", "chain.failure.crisis", [0.1, 0.4]),
        (tutoring, "cost", "tutor.cost", [1.5, 8]),
        (tutoring, "late", "arrivals.2", [0, 2]),
        (uncertain, "beta", "harsh.prior.beta", [1, 8]),
        (labelled, "course", "east.labels.course", ["A", "B"]),
        (early, "alpha", "prior.alpha", [0.5, 2]),
    ],
)
def test_a_sweep_equals_the_problems_written_out(make, argument, path, values):
    expected = [solve(make(**{argument: value})).objective for value in values]
    assert expected[0] != pytest.approx(expected[1])
    assert sweep(make(), {path: values}).objectives.tolist() == pytest.approx(expected)


def test_whole_objects_are_spelt_as_in_a_file_at_any_depth():
    prior = {"kind": "beta", "alpha": 1, "beta": 8}
    assert variant(uncertain(), {"harsh.prior": prior}) == uncertain(8)
    assert variant(early(), {"prior": prior}).prior == BetaPrior(1, 8)
    only = variant(tutoring(), {"treatments": [{"name": "call", "cost": 2}]})
    assert only.treatments == (Treatment("call", 2),)
    with pytest.raises(InputError, match="Did you mean 'crisis'"):
        variant(tutoring(), {"chain.failure.crisys": 0.1})


def test_the_command_sweeps_and_draws_a_chain(cli, tmp_path):
    save(tutoring(), path := tmp_path / "tutoring.toml")
    outcome = cli("sweep", path, "--vary", "budget=0.1,0.3", "--plot", tmp_path / "sweep.png")
    assert (outcome.status, "prior" in outcome.out) == (0, False)


def test_a_benchmark_solves_and_resumes_them(tmp_path):
    def instances():
        return {"mixed": replace(tutoring(), objective=early().objective), "worst": uncertain()}

    first = benchmark(instances(), "auto", journal=tmp_path / "runs.jsonl")
    assert first.columns()["outcome"] == ["solved"] * 2
    expected = [solve(problem).objective for problem in instances().values()]
    assert first.columns()["objective"] == pytest.approx(expected)
    assert benchmark(instances(), "auto", journal=tmp_path / "runs.jsonl").resumed == 2
