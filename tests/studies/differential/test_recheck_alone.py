"""With a fault put back into `Affine`, the recheck alone refuses to call a plan optimal.

The fault multiplies a vector of expressions by weights in the wrong order.
"""

import numpy as np
import pytest

from forestall.models import BetaPrior, LearningTargeting, OverTimeAllocation
from forestall.models.language import affine
from forestall.solvers import solve
from forestall.solvers.certify import evaluation
from forestall.studies import differential_case
from forestall.studies.differential.comparing import compare

RANDOM_RULES = {"over-time": "constraint: random", "targeting": "reused expressions"}


def reverse_the_weights(monkeypatch):
    transform = affine.Affine.transform

    def faulty(self, matrix, labels=None):
        is_dense = isinstance(matrix, np.ndarray)
        return transform(self, matrix[:, ::-1] if is_dense else matrix, labels)

    monkeypatch.setattr(affine.Affine, "transform", faulty)


def over_time():
    weights = np.array([5, 1, 1, 1])

    def band(view):
        x = weights @ view.spend
        yield x >= 0.05
        yield x <= 0.2

    problem = OverTimeAllocation(prior=BetaPrior(1, 3), horizon=4, budget=0.3, constraints=[band])
    return problem, lambda plan: weights @ plan.spend / 0.2


def targeting():
    utility = np.linspace(0.05, 0.95, 20)
    weights = utility**2

    def band(view):
        x = weights @ view.p
        yield x >= 0.5
        yield x <= 2.25

    problem = LearningTargeting(
        data={"u": utility}, utility="u", budget=0.3, utility_share=0.7, constraints=[band]
    )
    return problem, lambda design: weights @ design.probabilities / 2.25


@pytest.mark.parametrize("make", [over_time, targeting])
def test_the_recheck_refuses_what_the_fault_would_pass(make, monkeypatch):
    problem, share_of_the_cap = make()
    sound = solve(problem)
    assert sound.status == "optimal" and share_of_the_cap(sound) <= 1 + 1e-7

    reverse_the_weights(monkeypatch)
    refused = solve(make()[0])
    assert refused.status == "inaccurate" and refused.objective is None
    assert "'band'" in refused.message and "plain numbers" in refused.message

    # It is the run on plain numbers that catches it.
    monkeypatch.setattr(evaluation, "_miswritten", lambda *_: ())
    passed = solve(make()[0])
    assert passed.status == "optimal" and share_of_the_cap(passed) > 1.05


@pytest.mark.parametrize("problem", ["over-time", "targeting"])
def test_the_differential_test_catches_it_without_the_recheck(problem, monkeypatch):
    reverse_the_weights(monkeypatch)
    monkeypatch.setattr(evaluation, "_miswritten", lambda *_: ())
    cases = (differential_case(problem, number) for number in range(400))
    with_random_rules = (case for case in cases if RANDOM_RULES[problem] in case.features)
    assert any(compare(case, ["auto"])["auto"].grade == "wrong" for case in with_random_rules)
