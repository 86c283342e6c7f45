import pickle
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest

from forestall.base.errors import InputError, Refusal
from forestall.models.one_time import OneTimeAllocation
from forestall.models.over_time.constraints import StepCap
from forestall.models.over_time.group import Group
from forestall.models.over_time.priors import BetaPrior
from forestall.models.over_time.problem import OverTimeAllocation, Progress
from forestall.models.over_time.rates import Rates
from forestall.models.over_time.signal import Signal
from forestall.models.over_time.utilities import Eligibility

BASE = {"prior": BetaPrior(1, 8), "horizon": 2, "budget": 0.1}


def test_every_field_carries_over():
    given = BASE | {"size": 9, "prior_step": 1, "signal": Signal(noise=0.1), "cost": [1, 2]}
    given |= {"utility": Eligibility(0.3), "discount": 0.9, "efficacy": 0.5, "ranked": False}
    problem = OneTimeAllocation.of(OverTimeAllocation(**given))
    assert problem == OneTimeAllocation(**given)
    assert problem.over_time == OverTimeAllocation(**given)
    assert problem.places.tolist() == [0.1, 0.05]


def test_a_lone_group_is_the_population():
    group = Group("north", 50, BetaPrior(2, 3), Signal(noise=0.2), cost=4)
    problem = OneTimeAllocation.of(OverTimeAllocation(**BASE, groups=[group]))
    own = {"prior": group.prior, "size": 50, "signal": group.signal, "cost": 4}
    assert problem == OneTimeAllocation(**BASE | own)


def test_it_is_an_immutable_value():
    problem = OneTimeAllocation(**BASE, cost=[1, 2])
    assert {problem} == {pickle.loads(pickle.dumps(problem))}
    assert replace(problem, budget=0.2).over_time.budget == 0.2
    with pytest.raises(FrozenInstanceError):
        problem.budget = 1


def test_the_threshold_follows_the_utility_unless_it_is_given():
    problem = OneTimeAllocation(**BASE)
    assert problem.eligibility == Eligibility(0.5)
    problem = replace(problem, utility=Eligibility(0.3))
    assert problem.eligibility == Eligibility(0.3)
    assert OneTimeAllocation.of(replace(problem, threshold=0.8)).eligibility == Eligibility(0.8)
    assert OneTimeAllocation.of(problem, 0.9).eligibility == Eligibility(0.9)


@pytest.mark.parametrize(
    ("field", "value"),
    [("budget", -1), ("horizon", 0), ("prior", None), ("threshold", 0), ("cost", [1, 2, 3])],
)
def test_a_bad_field_is_named(field, value):
    with pytest.raises(InputError, match=field):
        OneTimeAllocation(**BASE | {field: value})


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("step-cap", {"constraints": [StepCap(0.01)]}),
        ("groups", {"groups": [Group("a", 1), Group("b", 1)]}),
        ("rates", {"prior": None, "rates": Rates(0.5, [[[0.1] * 2] * 2], [[[0.5] * 2] * 2])}),
        ("max-min", {"objective": "max-min"}),
        ("progress", {"progress": Progress(2, np.ones(3), np.zeros(2))}),
    ],
)
def test_what_does_not_carry_over_is_refused_by_name(name, change):
    with pytest.raises(Refusal, match=f"'{name}'"):
        OneTimeAllocation.of(OverTimeAllocation(**BASE | change))
