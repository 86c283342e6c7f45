"""With a fault put back into `Affine`, the recheck alone refuses to call a plan optimal.

The fault multiplies an expression by sharing its index arrays, which SciPy later sorts in place.
So using an expression once can change it for its next use.
"""

import numpy as np
import pytest
from scipy.sparse import csr_array

from forestall.models import BetaPrior, LearningTargeting, OverTimeAllocation
from forestall.models.language import affine
from forestall.solvers import solve
from forestall.solvers.certify import evaluation
from forestall.studies import differential_case
from forestall.studies.differential.comparing import compare

RANDOM_RULES = {"over-time": "constraint: random", "targeting": "reused expressions"}


def share_index_arrays(monkeypatch):
    def multiply(self, other):
        given = affine.as_vector(other)
        base = self._stretched(len(given))
        factor = np.broadcast_to(given, len(base))
        terms = {
            block: csr_array(
                (m.data * factor.repeat(np.diff(m.indptr)), m.indices, m.indptr), m.shape
            )
            for block, m in base.terms.items()
        }
        return affine.Affine(terms, base.constant * factor, base.labels)

    monkeypatch.setattr(affine, "frozen_matrix", lambda matrix: matrix)
    monkeypatch.setattr(affine.Affine, "__mul__", multiply)
    monkeypatch.setattr(affine.Affine, "__rmul__", multiply)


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

    share_index_arrays(monkeypatch)
    refused = solve(make()[0])
    assert refused.status == "inaccurate" and refused.objective is None
    assert "'band'" in refused.message and "plain numbers" in refused.message

    # It is the run on plain numbers that catches it.
    monkeypatch.setattr(evaluation, "_miswritten", lambda *_: ())
    passed = solve(make()[0])
    assert passed.status == "optimal" and share_of_the_cap(passed) > 1.05


@pytest.mark.parametrize("problem", ["over-time", "targeting"])
def test_the_differential_test_catches_it_without_the_recheck(problem, monkeypatch):
    share_index_arrays(monkeypatch)
    monkeypatch.setattr(evaluation, "_miswritten", lambda *_: ())
    cases = (differential_case(problem, number) for number in range(400))
    with_random_rules = (case for case in cases if RANDOM_RULES[problem] in case.features)
    assert any(compare(case, ["auto"])["auto"].grade == "wrong" for case in with_random_rules)
