import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.optimize import brentq, linprog

from forestall.base.errors import InputError
from forestall.models.targeting.constraints import GroupRate, Moment, RateParity
from forestall.models.targeting.limits import Bounds, Guaranteed, Ineligible
from forestall.models.targeting.problem import LearningTargeting
from forestall.models.targeting.response import best_probability
from forestall.models.targeting.variance import (
    BaselineRisk,
    BinaryOutcome,
    BoundedOutcome,
    PilotVariances,
)
from forestall.solvers import solve

DATA = {
    "id": ["007", "008", "009", "010", "011"],
    "risk": [0.1, 0.9, 0.4, 0.4, 0.7],
    "sex": ["f", "m", "f", "m", "f"],
    "cost": [1, 4, 0, 2, 1],
    "n": [3, 1, 2, 1, 5],
    "flag": [1, 0, 0, 0, 0],
    "zero": [0, 0, 0, 0, 0],
}
BASE = LearningTargeting(data=DATA, utility="risk", budget=0.5, utility_share=0.9)


def test_equation_3_is_the_root_of_the_derivative_from_any_start():
    random = np.random.default_rng(0)
    a0, a1 = 10.0 ** random.uniform(-6, 2, (2, 300)) * (random.random((2, 300)) > 0.1)
    charge = random.choice([-1, 1], 300) * 10.0 ** random.uniform(-4, 6, 300)

    def expected(a0, a1, charge):
        def slope(p):
            return a0 / (1 - p) ** 2 - a1 / p**2 + charge

        if slope(1e-3) >= 0 or slope(0.999) <= 0:
            return 1e-3 if slope(1e-3) >= 0 else 0.999
        return brentq(slope, 1e-3, 0.999, xtol=1e-15)

    found = best_probability(a0, a1, charge, 1e-3, 0.999, random.uniform(1e-3, 0.999, 300))
    assert found == pytest.approx(list(map(expected, a0, a1, charge)), rel=1e-10)


@pytest.mark.parametrize("budget", [0, 0.13, 0.4, 0.5, 1])
@pytest.mark.parametrize("weight", [None, "n"])
@pytest.mark.parametrize("cost", [None, "cost"])
def test_need_based_utility_is_the_most_that_the_budget_buys(budget, weight, cost):
    w, c = (np.array(DATA[name]) if name else np.ones(5) for name in (weight, cost))
    w = w / w.sum()
    best = -linprog(-w * DATA["risk"], [w * c], [budget * w @ c], bounds=(0, 1)).fun
    problem = replace(BASE, budget=budget, weight=weight, cost=cost)
    assert problem.need_based_utility == pytest.approx(best)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_any_frame_gives_the_same_design(frame):
    assert solve(replace(BASE, data=frame(DATA))).objective == solve(BASE).objective


def test_dropping_the_budget_leaves_the_target_where_it_was():
    problem = replace(BASE, constraints=[RateParity("sex", 0.1)])
    assert problem.constraint_names == ("budget", "utility", "rate-parity")
    free = problem.without("budget")
    assert (free.target, free.constraint_names) == (problem.target, ("utility", "rate-parity"))
    assert solve(problem.without(*problem.constraint_names)).probabilities == pytest.approx(0.5)


def test_a_design_survives_pickling_with_its_problem():
    design = solve(replace(BASE, constraints=[RateParity("sex", 0.1)]))
    copy = pickle.loads(pickle.dumps(design))
    assert copy.problem == design.problem
    assert copy.policy() == design.policy()
    assert solve(copy.problem).objective == design.objective


def test_a_design_keeps_its_rows_as_typed_and_its_json_small():
    design = solve(BASE)
    frame = design.to_frame()
    assert list(frame) == [*DATA, "probability"]
    assert list(frame["id"]) == DATA["id"]
    assert frame["probability"].mean() == pytest.approx(design.spend)
    assert design.to_dict()["utility_share"] == pytest.approx(0.9)
    assert "probabilities" not in design.to_dict()
    assert "Probability by utility" in repr(design)
    assert not design.probabilities.flags.writeable


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"budget": 30}, "For 30%, write 0.3"),
        ({"budget": float("nan")}, "budget must be finite"),
        ({"utility_share": 90}, "write 0.9"),
        ({"min_utility": 0.1}, "not both"),
        ({"gamma": 0.5}, "gamma must be"),
        ({"utility": "rsk"}, "Did you mean 'risk'"),
        ({"utility": "sex"}, "column 'sex'"),
        ({"utility": "zero"}, "Give min_utility"),
        ({"a0": -1}, "a0 must be at least 0"),
        ({"a0": 0, "a1": "zero"}, "no variance"),
        ({"weight": "cost"}, "row 2 .*'cost'.*above 0"),
        ({"cost": "zero"}, "0 for everyone"),
        ({"variance": "binary"}, "variance must be a bound"),
        ({"variance": BinaryOutcome(), "a0": 1}, "not both"),
        ({"variance": BaselineRisk("cost")}, "row 1 .*at most 1"),
        ({"variance": PilotVariances({"f": 1}, 1, "sex")}, "row 1 .*'m'.*groups of control"),
        ({"data": {"risk": []}}, "0 rows"),
        ({"constraints": [GroupRate("sex", least={"x": 0.1})]}, "'group-rate'.*group 'x'"),
        ({"constraints": [Ineligible("flag"), Guaranteed("flag")]}, "row 0 .*guaranteed"),
        ({"constraints": [Bounds(upper=0.001)]}, "under gamma 0.01"),
        ({"constraints": [Bounds(upper=0)]}, "nobody is left"),
        ({"constraints": [lambda view: view.mean([1, 2]) <= 1]}, "5 finite numbers"),
    ],
)
def test_bad_input_is_named(change, words):
    with pytest.raises(InputError, match=words):
        solve(replace(BASE, **change))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: RateParity("sex", 2), "write 0.02"),
        (lambda: GroupRate("sex", most=30), "write 0.3"),
        (lambda: Moment("risk"), "needs least, most or equal"),
        (lambda: BoundedOutcome(1, 1), "high must be above 1"),
        (lambda: PilotVariances({"f": 1}, 1), "group must be some text"),
    ],
)
def test_a_bad_field_is_named_at_once(make, words):
    with pytest.raises(InputError, match=words):
        make()


def test_gamma_0_is_allowed():
    assert solve(replace(BASE, gamma=0)).objective == pytest.approx(solve(BASE).objective)


def test_worst_cases_are_the_variance_of_a_fair_coin_on_the_extremes():
    assert replace(BASE, variance=BinaryOutcome()).variances == (0.25, 0.25)
    assert replace(BASE, variance=BoundedOutcome(-2, 10)).variances == (np.var([-2, 10]),) * 2


@pytest.mark.parametrize(("down", "up"), [(1, 0), (0.1, 0.05), (0, 0)])
def test_baseline_risk_takes_the_worst_effect_allowed(down, up):
    risk = np.array(DATA["risk"])
    treated = np.clip(risk + np.linspace(-down, up, 2001)[:, None], 0, 1)
    a0, a1 = replace(BASE, variance=BaselineRisk("risk", down, up)).variances
    assert a0 == pytest.approx(risk * (1 - risk))
    assert a1 == pytest.approx((treated * (1 - treated)).max(axis=0))


def test_pilot_variances_from_records():
    pilot = {"y": [1, 3, 0, 4, 5, 6, 0, 10], "t": [0, 0, 1, 1] * 2, "sex": [*"FFFFMMMM"]}
    bound = PilotVariances.from_records(pilot, outcome="y", treated="t", group="sex")
    a0, a1 = replace(BASE, variance=bound).variances
    assert (list(a0), list(a1)) == ([2, 0.5, 2, 0.5, 2], [8, 50, 8, 50, 8])
    pooled = PilotVariances.from_records(pilot, outcome="y", treated="t")
    assert pooled.control == pytest.approx(np.var([1, 3, 5, 6], ddof=1))
    with pytest.raises(InputError, match="needs 2 control people"):
        PilotVariances.from_records(pilot, outcome="y", treated="t", group="y")
