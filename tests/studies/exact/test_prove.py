from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from numpy.polynomial import Polynomial
from scipy import stats

from forestall.base.errors import Refusal
from forestall.instances.files import load
from forestall.instances.generators import random_over_time
from forestall.models import (
    BetaPrior,
    Chain,
    DiscretePrior,
    Eligibility,
    Group,
    OverTimeAllocation,
    Prevention,
    Scenario,
    Signal,
    Treatment,
)
from forestall.solvers import evaluate, solve
from forestall.studies.exact import prove, verify

DROPOUT = OverTimeAllocation(prior=BetaPrior(0.028, 0.35), horizon=5, budget=0.05)


@pytest.mark.parametrize(
    ("alpha", "beta", "horizon", "budget", "prior_step", "objective"),
    [
        (0.028, 0.35, 5, 0.05, 0, 0.02137212805038341),
        (0.028, 0.35, 5, 0.05, 1, 0.04616214982706489),
        (0.028, 0.35, 12, 0.05, 0, 0.0327142798818314),
        (0.5, 20, 52, 0.1, 0, 0.08113961840332068),
        (0.1, 200, 30, 0.0001, 0, 1.947923519274522e-05),
        (2, 3, 4, 1.5, 0, 0.6428571428571429),
        (2, 3, 4, 0, 0, 0.0),
        (1, 8, 1, 0.1, 0, 0.0),
        (1, 2, 4, 0.25, 0, 0.17857142857142858),
    ],
)
def test_reference_values_to_the_last_bit(alpha, beta, horizon, budget, prior_step, objective):
    problem = OverTimeAllocation(
        prior=BetaPrior(alpha, beta), horizon=horizon, budget=budget, prior_step=prior_step
    )
    assert float(prove(problem).objective) == objective


def test_a_decimal_means_itself_and_not_the_nearest_float():
    # With two steps, the best is to treat those who warned: their risk is Beta(α + 1, β + 1).
    proof = prove(replace(DROPOUT, horizon=2, budget=0.01))
    assert proof.objective == Fraction(1, 100) * Fraction("1.028") / Fraction("2.378")
    assert proof.to_dict()["exact_objective"] == "257/59450"


def test_it_equals_the_best_mix_of_all_policies_on_whole_histories():
    risks, weights, budget = [Fraction(1, 20), Fraction(1, 2)], [9, 1], Fraction(1, 20)
    histories = [h for t in (1, 2, 3) for h in product((0, 1), repeat=t)]

    def totals(history):
        spend = gain = 0
        for p, weight in zip(risks, weights, strict=True):
            warning = Fraction(1, 10) + Fraction(4, 5) * (3 * p**2 - 2 * p**3)
            mass = Fraction(weight, 10) * (1 - p) ** (len(history) - 1)
            mass *= warning ** sum(history) * (1 - warning) ** (len(history) - sum(history))
            spend, gain = spend + mass, gain + mass * (1 - (1 - p) ** (4 - len(history)))
        return spend, gain

    def policies(history):
        later = [(0, 0)]
        if (*history, 0) in histories:
            pairs = product(policies((*history, 0)), policies((*history, 1)))
            later = [(a[0] + b[0], a[1] + b[1]) for a, b in pairs]
        return [*later, totals(history)] if history else later

    under = [policy for policy in policies(()) if policy[0] <= budget]
    over = [policy for policy in policies(()) if policy[0] > budget]
    best = max(u + (v - u) * (budget - s) / (t - s) for (s, u), (t, v) in product(under, over))
    problem = OverTimeAllocation(
        prior=DiscretePrior([0.05, 0.5], weights),
        signal=Signal(noise=0.1, function=Polynomial([0, 0, 3, -2])),
        horizon=4,
        budget=0.05,
        prior_step=1,
    )
    assert prove(problem).objective == best


def test_the_proved_plan_is_optimal_for_the_solvers_too():
    rng = np.random.default_rng(0)
    for seed in range(120):
        drawn = random_over_time(seed)
        problem = replace(
            drawn,
            utility=Prevention(),
            signal=Signal(drawn.signal.noise, rng.choice([1, 1, 3]), rng.choice([1, 1, 2])),
            discount=rng.choice([1, 0.8]),
            efficacy=rng.choice([1, 0.3]),
            cost=rng.choice([1, 2.5]),
        )
        proof = prove(problem)
        plan = evaluate(
            problem, thresholds=proof.thresholds, split_step=proof.split_step, rho=float(proof.rho)
        )
        assert float(proof.objective) == pytest.approx(solve(problem).objective, rel=1e-9, abs=0)
        assert float(proof.objective) == pytest.approx(plan.objective, rel=1e-7, abs=0)


def test_a_single_groups_own_fields_are_the_ones_proved():
    group = Group("a", arrivals=[3, 0, 0, 0, 0], prior=BetaPrior(1, 4), cost=2, efficacy=0.5)
    problem = replace(DROPOUT, groups=[group])
    assert float(prove(problem).objective) == pytest.approx(solve(problem).objective, rel=1e-12)


def test_numbers_past_the_digits_that_python_will_print(tmp_path):
    proof = prove(
        replace(DROPOUT, prior=BetaPrior(1 / 7, 1 / 3), horizon=52, signal=Signal(0.1, 4))
    )
    top, bottom = proof.to_dict()["exact_objective"].split("/")
    assert len(bottom) > 4300 and "digits" in repr(proof)
    assert Fraction(int(Decimal(top)), int(Decimal(bottom))) == proof.objective
    proof.save(tmp_path / "proof.json")
    assert verify(tmp_path / "proof.json").objective == proof.objective


@pytest.mark.parametrize(
    ("problem", "why"),
    [
        (replace(DROPOUT, utility=Eligibility(0.5)), "this utility"),
        (replace(DROPOUT, signal=Signal(exponent=1.5)), "polynomial"),
        (replace(DROPOUT, signal=Signal(function=np.sqrt)), "polynomial"),
        (replace(DROPOUT, prior=stats.triang(0.2)), "this prior"),
        (replace(DROPOUT, cost=[1, 2, 3, 4, 5]), "varies by step"),
        (replace(DROPOUT, horizon=401), "from 1 to 400"),
        (replace(DROPOUT, horizon=365, prior=BetaPrior(1 / 7, 1)), "digits"),
        (load("weekly-cap"), "step-cap"),
        (replace(DROPOUT, arrivals=[1, 1, 0, 0, 0]), "arrivals"),
        (replace(DROPOUT, treatments=[Treatment("call", efficacy=0.5)]), "treatments"),
        (replace(DROPOUT, efficacy=[0.2, 0.5]), "efficacy by state"),
        (replace(DROPOUT, prior=None, chain=Chain(["a"], [1], [0.1], [[1]])), "chain"),
        (replace(DROPOUT, groups=[Group("a", 1, horizon=4)]), "own horizon"),
        (replace(DROPOUT, groups=[Group("a", 1, utility=Eligibility(0.5))]), "this utility"),
        (replace(DROPOUT, scenarios=[Scenario("a", efficacy=0.5)]), "scenarios"),
        (replace(DROPOUT, objective=lambda view: view.treated.sum()), "objective"),
        (load("outreach"), "over-time"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_says_why(problem, why):
    with pytest.raises(Refusal, match=f"exact arithmetic does not apply.*{why}"):
        prove(problem)


def test_a_certificate_with_no_budget_says_so(tmp_path):
    proof = prove(OverTimeAllocation(prior=BetaPrior(1, 1), horizon=2))
    proof.save(tmp_path / "proof.json")
    for report in proof, verify(tmp_path / "proof.json"):
        assert "horizon 2, no budget, size 1" in report.title
        assert "e+100" not in str(report)
    assert "budget 0.05," in prove(DROPOUT).title
