import pickle
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest
from scipy import stats

from forestall.models import (
    BetaPrior,
    Blackout,
    DiscretePrior,
    Group,
    GroupCap,
    InputError,
    OverTimeAllocation,
    RateParity,
    Signal,
    StepCap,
    TreatmentParity,
    WholeTreatments,
)
from forestall.solvers import solve

BASE = OverTimeAllocation(prior=BetaPrior(1, 5), horizon=4, budget=0.1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"horizon": 0}, "horizon must be at least 1"),
        ({"horizon": 2.5}, "horizon must be a whole number"),
        ({"horizon": 10**6}, "at most 3,000"),
        ({"budget": -1}, "budget must be at least 0"),
        ({"budget": np.nan}, "budget must be finite"),
        ({"budget": "5%"}, "budget must be a number"),
        ({"size": 0}, "size must be"),
        ({"prior": None}, "needs a prior"),
        ({"prior": stats.norm()}, r"within \[0, 1\]"),
        ({"prior": 0.3}, "prior must be"),
        ({"prior": DiscretePrior([1])}, "everyone fails before step 1"),
        ({"prior_step": 2}, "prior_step must be"),
        ({"efficacy": 70}, "For 70%, write 0.7"),
        ({"cost": [1, 2]}, "one for each of 4 steps"),
        ({"objective": "maxmin"}, "Did you mean 'max-min'"),
        ({"utility": "risk"}, "utility must be"),
        ({"utility": lambda t, p: p * np.nan}, "not finite"),
        ({"groups": [Group("a", 1), Group("a", 2)]}, "different name"),
        ({"groups": [Group(str(n), 1) for n in range(9)], "horizon": 2000}, "over the limit"),
        ({"constraints": [StepCap([1, 2])]}, "'step-cap': limit has 2 numbers"),
        ({"constraints": [StepCap]}, "constraint objects or functions"),
        ({"constraints": [WholeTreatments()]}, "needs the cohort.s size"),
        ({"constraints": [Blackout([9])]}, "at most 4"),
        ({"constraints": [GroupCap("al", 1)]}, "Did you mean 'all'"),
        ({"constraints": [TreatmentParity()]}, "two or more groups"),
        ({"constraints": [RateParity("sex", 0)]}, "for the other problem"),
        ({"constraints": [lambda view: view.spend]}, "must yield comparisons"),
        ({"constraints": [lambda view: view.spend <= np.nan]}, "NaN"),
    ],
)
def test_bad_input_names_its_field(change, message):
    with pytest.raises(InputError, match=message):
        solve(replace(BASE, **change))


@pytest.mark.parametrize("signal", [{"noise": 0.5}, {"exponent": 0}, {"function": lambda p: 1 - p}])
def test_bad_signals(signal):
    with pytest.raises(InputError):
        Signal(**signal)


def test_a_problem_is_an_immutable_value():
    limits = [1.0] * 4
    problem = replace(BASE, constraints=[StepCap(limits)])
    limits[0] = 0
    plan = solve(problem)
    assert plan.spend[0] > 0
    assert pickle.loads(pickle.dumps(problem)) == problem
    assert hash(problem) == hash(replace(problem))
    assert pickle.loads(pickle.dumps(plan)).to_dict() == plan.to_dict()
    with pytest.raises(FrozenInstanceError):
        problem.budget = 1
    with pytest.raises(ValueError, match="read-only"):
        plan.spend[0] = 1


def test_constraints_of_one_kind_get_their_own_names():
    assert replace(BASE, constraints=[StepCap(1), StepCap(2)]).constraint_names == (
        "budget",
        "step-cap",
        "step-cap 2",
    )


def test_a_budget_above_the_population_says_so():
    assert "covers everyone" in str(solve(replace(BASE, budget=1.5)))
    assert "covers everyone" not in str(solve(BASE))
