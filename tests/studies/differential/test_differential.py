"""The differential test: a quick seeded part, and proof that it can fail."""

from dataclasses import fields, replace

import numpy as np
import pytest

from forestall.models import OverTimeAllocation, Status
from forestall.models.over_time.constraints import BUILT_IN
from forestall.plots import plot
from forestall.solvers import solve
from forestall.studies import differential_case, differential_test
from forestall.studies.differential import comparing
from forestall.studies.differential.case import Undecided
from forestall.studies.differential.comparing import Grade, judge
from forestall.studies.differential.expressions import random_rule
from forestall.studies.differential.over_time.case import OverTimeCase
from forestall.studies.differential.over_time.random_fields import CustomValue

CAPPED = OverTimeCase(
    {
        "prior": {"kind": "beta", "alpha": 1, "beta": 3},
        "horizon": 4,
        "budget": 0.3,
        "constraints": [{"kind": "step-cap", "limit": 0.15}],
    }
)


def test_every_solver_agrees_with_the_second_model():
    test = differential_test("over-time", 25, workers=1)
    assert not test.disagreements and not test.undecided and test.succeeded
    grades = test.grades("auto")
    assert grades[Grade.OPTIMAL] >= 18 and not grades[Grade.INACCURATE]
    assert len(plot(test).axes[0].patches) == len(Grade) * len(test.solvers)


def test_every_built_in_constraint_and_field_is_drawn():
    cases = [differential_case("over-time", number) for number in range(150)]
    drawn = set().union(*(case.features for case in cases))
    assert {f"constraint: {rule.kind}" for rule in BUILT_IN} <= drawn
    assert {
        "a long horizon",
        "a ranked chain of many states",
        "a variable limited by rows",
    } <= drawn
    given = set().union(*(case.instance for case in cases))
    ignored_by_solvers = {"timing", "columns"}
    assert {
        field.name for field in fields(OverTimeAllocation) if field.init
    } - ignored_by_solvers == given


@pytest.mark.parametrize(
    ("falsify", "reason"),
    [
        (lambda plan: replace(plan, objective=plan.objective * 1.00001), "its decision scores"),
        (lambda plan: replace(plan, bound=plan.bound * 0.99999), "its bound is"),
        (lambda plan: replace(plan, status=Status.INFEASIBLE), "the second model reaches"),
        (lambda plan: replace(plan, objective=None), "holds no decision"),
        (lambda plan: solve(plan.problem.without("step-cap")), "breaks step-cap"),
        (
            lambda plan: replace(solve(replace(plan.problem, budget=0.2999)), bound=1),
            "objective is",
        ),
    ],
)
def test_each_kind_of_false_claim_is_caught(falsify, reason):
    plan, optimum = solve(CAPPED.problem), CAPPED.optimum()
    assert judge(CAPPED, optimum, plan).grade == Grade.OPTIMAL
    finding = judge(CAPPED, optimum, falsify(plan))
    assert finding.grade == Grade.WRONG and reason in finding.reason


def test_a_second_model_that_is_beaten_decides_nothing():
    with pytest.raises(Undecided, match="its optimum is"):
        judge(CAPPED, 0.99 * CAPPED.optimum(), solve(CAPPED.problem))


def test_a_floor_still_to_come_binds_a_group_that_will_have_ended():
    groups = [{"name": "A", "size": 1, "horizon": 3}, {"name": "B", "size": 1}]
    floor = {"kind": "step-floor", "minimum": 0.01, "group": "A"}
    progress = {"step": 2, "treated": [0.0], "waiting": [1, 1, 1]}
    instance = CAPPED.instance | {"groups": groups, "progress": progress}
    for rule, grade in (floor, Grade.INFEASIBLE), (floor | {"penalty": 2.0}, Grade.OPTIMAL):
        case = OverTimeCase(instance | {"constraints": [rule]})
        assert comparing.compare(case, ["auto"])["auto"].grade == grade


def test_a_group_that_gains_nothing_in_one_scenario_keeps_its_own_unit():
    def group(name, alpha, beta, **more):
        return {"name": name, "prior": {"kind": "beta", "alpha": alpha, "beta": beta}, **more}

    safe = {"name": "A", "prior": {"kind": "discrete", "risks": [0.0], "weights": [1.0]}}
    dear = {"kind": "custom", "function": CustomValue(unit=1e10, a=0, b=0)}
    changes = {
        "groups": [group("A", 2, 13, size=1), group("B", 1, 5, size=1, utility=dear)],
        "scenarios": [{"name": "mild", "groups": [safe]}, {"name": "harsh"}],
        "objective": "max-min",
        "constraints": [{"kind": "max-rounds", "count": 1}],
    }
    case = OverTimeCase(CAPPED.instance | changes)
    assert case.optimum() > 0.01
    assert solve(case.problem).bound == pytest.approx(case.optimum(), rel=1e-6)


def test_a_seed_fixes_the_case():
    first, again, other = (repr(differential_case("over-time", 3, seed=seed)) for seed in (1, 1, 2))
    assert first == again != other


def test_random_rules_mean_the_same_on_plain_arrays():
    class Vector(np.ndarray):
        def diff(self):
            return self[1:] - self[:-1]

    for seed in range(200):
        rng = np.random.default_rng(seed)
        sources = {"a": rng.random(4), "b": 1e6 * rng.random(4)}
        rule, values = random_rule(rng, sources), list(sources.values())
        for operation in rule.operations:
            operands = (np.atleast_1d(values[n]).view(Vector) for n in operation.operands)
            values.append(operation.apply(*operands))
        point = np.concatenate(values[:2])
        for comparison in rule.comparisons:
            noise = 1e-12 * (np.abs(comparison.matrix) @ point).max()
            expected = pytest.approx(comparison.matrix @ point, abs=noise)
            assert np.atleast_1d(np.asarray(values[comparison.expression])) == expected


def test_the_command(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = ["validate", "--differential", "over-time", "--count", 2, "--solver", "auto"]
    outcome = cli(*words, "--out", "all.csv", "--json")
    assert outcome.status == 0 and outcome.json["agree"] and outcome.json["coverage"]
    assert (tmp_path / "all.csv").read_text("utf-8-sig").startswith("instance,auto,features")
    for more in (["--most-steps", 3], ["--solver", "nope"], ["--as-printed"]):
        assert cli(*words, *more).status == 2

    monkeypatch.setattr(comparing, "solve_with", lambda *_: 1 / 0)
    outcome = cli(*words)
    assert outcome.status == 1 and "ZeroDivisionError" in outcome.out
    assert 'differential_case("over-time", 0, seed=0)' in outcome.out
