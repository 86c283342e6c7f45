from dataclasses import replace

import pytest

from forestall.base.errors import InputError
from forestall.instances.files import load
from forestall.instances.variants import variant
from forestall.models.over_time.constraints import StepCap
from forestall.models.over_time.priors import BetaPrior, MixturePrior
from forestall.models.over_time.problem import OverTimeAllocation
from forestall.models.over_time.utilities import Eligibility

CAPPED = OverTimeAllocation(
    prior=BetaPrior(1, 5), horizon=3, budget=0.1, constraints=[StepCap(0.05, name="cap v1.2")]
)


def test_nested_fields_and_named_constraints():
    changed = variant(CAPPED, {"prior.alpha": 2, "Prior.Beta": 3, "cap v1.2.limit": 0.01})
    cap = StepCap(0.01, name="cap v1.2")
    assert changed == replace(CAPPED, prior=BetaPrior(2, 3), constraints=[cap])
    assert variant(CAPPED, {"constraints.cap v1.2.penalty": 4}).constraints[0].penalty == 4


def test_groups_places_and_keys():
    north, south = variant(load("districts"), {"south.prior.beta": 7}).groups
    assert (north.prior.beta, south.prior.beta) == (8, 7)
    mixed = replace(CAPPED, prior=MixturePrior([BetaPrior(1, 2), BetaPrior(3, 4)]))
    assert variant(mixed, {"prior.components.2.alpha": 9}).prior.components[1] == BetaPrior(9, 4)
    fair = variant(load("outreach-fair"), {"group-rate.least.55 and over": 0.2})
    assert fair.constraints[1].least == {"55 and over": 0.2}


def test_changes_that_are_valid_only_together():
    listed = replace(CAPPED, cost=[1, 2, 3])
    assert variant(listed, {"horizon": 2, "cost": [1, 2]}).cost == (1, 2)


def test_whole_objects_are_spelt_as_in_a_file():
    changes = {"utility": {"kind": "eligibility", "threshold": 0.5}, "constraints": []}
    assert variant(CAPPED, changes) == replace(CAPPED, utility=Eligibility(0.5), constraints=[])
    assert variant(load("outreach"), {"variance": "binary"}).variance.kind == "binary"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"prior.alpah": 1}, "Did you mean 'alpha'"),
        ({"budget.low": 1}, "budget is 0.1"),
        ({"prior": BetaPrior(1, 1), "prior.alpha": 1}, "overlap"),
        ({"cap v1.2.limit": -1}, "limit must be at least 0"),
        ({"cap v1.2.penalty": "a"}, "penalty must be a number"),
        ({"prior.__class__": 1}, "unknown field"),
    ],
)
def test_bad_changes_are_named(changes, words):
    with pytest.raises(InputError, match=words):
        variant(CAPPED, changes)
