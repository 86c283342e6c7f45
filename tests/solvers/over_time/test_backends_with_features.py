"""The general model's features reach other solvers, exported files and native rules intact."""

from dataclasses import replace

import highspy
import pytest

from forestall.models import (
    BetaPrior,
    Chain,
    Group,
    InputError,
    NativeRule,
    OverTimeAllocation,
    Scenario,
    StepCap,
    Treatment,
)
from forestall.solvers import solve
from forestall.solvers.over_time.export import write_model

CHAIN = Chain(
    ["fine", "shaky", "crisis"],
    [0.8, 0.17, 0.03],
    [0.005, 0.04, 0.25],
    [[0.9, 0.09, 0.01], [0.3, 0.55, 0.15], [0.05, 0.35, 0.6]],
)
TREATMENTS = [Treatment("call", 1, 0.3), Treatment("tutor", 4, 0.9)]
PRIOR = BetaPrior(1, 6)
FEATURES = {
    "chain": {"chain": CHAIN, "size": 200},
    "arrivals": {"prior": PRIOR, "arrivals": [100, 50, 0, 50]},
    "treatments": {"chain": CHAIN, "size": 200, "treatments": TREATMENTS},
    "groups": {
        "groups": [Group("a", 120, PRIOR), Group("b", 80, chain=CHAIN, horizon=3)],
        "treatments": TREATMENTS,
    },
    "objective": {"prior": PRIOR, "size": 200, "objective": lambda view: 7 - view.failures.sum()},
    "scenarios": {
        "prior": PRIOR,
        "size": 200,
        "objective": "worst-share",
        "scenarios": [Scenario("mild", prior=BetaPrior(1, 30)), Scenario("harsh", prior=PRIOR)],
    },
}


def capped(feature):
    return OverTimeAllocation(horizon=4, budget=60, constraints=[StepCap(22)], **FEATURES[feature])


@pytest.mark.parametrize("backend", ["highs", "cbc", "glpk", "scip", "gurobi", "cplex"])
@pytest.mark.parametrize("feature", FEATURES)
def test_each_backend_agrees(feature, backend):
    try:
        plan = solve(capped(feature), "milp", backend=backend)
    except InputError as error:
        if "not installed" not in str(error):
            raise
        pytest.skip(str(error))
    expected = solve(capped(feature))
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(expected.objective, rel=1e-6))


@pytest.mark.parametrize(("ending", "sign"), [("mps", -1), ("lp", 1)])
@pytest.mark.parametrize("feature", FEATURES)
def test_the_exported_file_agrees(tmp_path, feature, ending, sign):
    problem, path = capped(feature), tmp_path / f"model.{ending}"
    write_model(problem, path)
    highs = highspy.Highs()
    highs.silent()
    highs.readModel(str(path))
    highs.setOptionValue("mip_rel_gap", 1e-8)
    highs.run()
    assert sign * highs.getObjectiveValue() == pytest.approx(solve(problem).objective, rel=1e-6)


@pytest.mark.parametrize("feature", [name for name in FEATURES if name != "scenarios"])
def test_a_native_cap_agrees(feature):
    def cap(model):
        for t in range(1, 5):
            in_groups = (model.spend[t, group] for group in "ab")
            yield (sum(in_groups) if feature == "groups" else model.spend[t]) <= 22

    plan = solve(replace(capped(feature), constraints=[NativeRule(cap)]))
    expected = solve(capped(feature))
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(expected.objective, rel=1e-6))
