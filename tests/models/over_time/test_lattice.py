"""The posterior bookkeeping, against simulated individuals and closed forms."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from forestall.models import (
    BetaPrior,
    CustomUtility,
    DiscretePrior,
    Eligibility,
    MixturePrior,
    OverTimeAllocation,
    Rates,
    Signal,
)
from forestall.solvers import solve

PEOPLE = 400_000
PRIORS = {
    "beta": (BetaPrior(0.5, 3), lambda rng: rng.beta(0.5, 3, PEOPLE)),
    "mixture": (
        MixturePrior([BetaPrior(1, 20), DiscretePrior([0.4])], [3, 1]),
        lambda rng: np.where(rng.random(PEOPLE) < 0.75, rng.beta(1, 20, PEOPLE), 0.4),
    ),
    "scipy": (stats.triang(0.2, scale=0.6), lambda rng: rng.triangular(0, 0.12, 0.6, PEOPLE)),
}


@pytest.mark.parametrize("name", PRIORS)
@pytest.mark.parametrize("prior_step", [0, 1])
@pytest.mark.parametrize(("noise", "exponent"), [(0, 1), (0.1, 2.5)])
def test_simulated_individuals_follow_the_plan(name, prior_step, noise, exponent):
    """Nobody here knows a posterior: people signal, are treated by state, and would have failed."""
    prior, draw = PRIORS[name]
    problem = OverTimeAllocation(
        prior=prior, horizon=6, budget=0.15, prior_step=prior_step, signal=Signal(noise, exponent)
    )
    plan, rng = solve(problem), np.random.default_rng(1)
    p = draw(rng)
    p = p if prior_step else p[rng.random(PEOPLE) > p]
    size, count, prevented = len(p), np.zeros(len(p), int), 0
    for step in range(1, 7):
        count += (rng.random(len(p)) < 1 - (1 - p) ** exponent) ^ (rng.random(len(p)) < noise)
        layer = problem.lattice.layer(step)
        assert np.bincount(count, minlength=step + 1) / size == pytest.approx(
            plan.present[layer], abs=4e-3
        )
        treated = rng.random(len(p)) < plan.policy[layer][count]
        prevented += (rng.random((6 - step, treated.sum())) < p[treated]).any(axis=0).sum()
        stay = ~treated & (rng.random(len(p)) > p)
        p, count = p[stay], count[stay]
    assert prevented / size == pytest.approx(plan.objective, abs=2e-3)


@pytest.mark.parametrize(("alpha", "beta"), [(0.028, 0.35), (0.5, 200), (3e4, 1e6), (1e-3, 1e-2)])
def test_quadrature_at_a_long_horizon(alpha, beta):
    closed = OverTimeAllocation(prior=BetaPrior(alpha, beta), horizon=300, budget=0.1)
    exact, integrated = closed.lattice, replace(closed, prior=MixturePrior([closed.prior])).lattice
    held = exact.mass > 1e-40
    assert integrated.mass[held] == pytest.approx(exact.mass[held], rel=1e-8, abs=0)
    assert integrated.gain[held] == pytest.approx(exact.gain[held], rel=1e-9, abs=0)


def test_eligibility_against_the_incomplete_beta():
    problem = OverTimeAllocation(
        prior=BetaPrior(0.028, 0.35), horizon=20, budget=1, utility=Eligibility(0.3)
    )
    t, k = (axis[:-21] for axis in (problem.lattice.step, problem.lattice.count))
    expected = 0.3 * special.betaincc(0.028 + k, 0.35 + 2 * t - k, 1 - 0.7 ** (1 / (20 - t)))
    assert problem.lattice.gain == pytest.approx(np.r_[expected, np.zeros(21)], abs=1e-12)


def test_an_undeclared_jump_is_never_called_optimal():
    problem = OverTimeAllocation(
        prior=BetaPrior(1, 2), horizon=3, budget=0.1, utility=lambda t, p: p > 0.3
    )
    plan = solve(problem)
    assert plan.status == "inaccurate"
    assert "breakpoints" in plan.message
    declared = replace(problem, utility=CustomUtility(lambda t, p: p > 0.3, breakpoints=[0.3]))
    assert solve(declared).status == "optimal"


def test_functions_written_for_one_number():
    plain = OverTimeAllocation(
        prior=BetaPrior(1, 2), horizon=4, budget=0.1, signal=Signal(power=0.5)
    )
    scalar = replace(
        plain, signal=Signal(function=math.sqrt), utility=lambda t, p: 1 - math.pow(1 - p, 4 - t)
    )
    assert scalar.lattice.gain == pytest.approx(plain.lattice.gain, abs=1e-12)


@pytest.mark.parametrize(
    "law",
    [
        stats.Uniform(a=0, b=1),
        stats.truncnorm(-1, 9, 0.1, 0.1),
        stats.trapezoid(0.1, 0.3),
        stats.arcsine(),
    ],
)
def test_scipy_distributions(law):
    problem = OverTimeAllocation(prior=law, horizon=8, budget=0.1, prior_step=1)
    assert problem.lattice.arrivals[1] == pytest.approx(law.mean(), rel=1e-9)
    assert solve(problem).status == "optimal"


def test_rates_that_ignore_the_latest_signal_are_the_papers_model():
    def table(rate):
        return [[[rate(1 + k, 5 + 2 * t - k)] * 2 for k in range(t + 1)] for t in range(1, 7)]

    rates = Rates(1 / 7, table(lambda a, b: a / (a + b)), table(lambda a, b: a / (a + b + 1)))
    best = solve(OverTimeAllocation(prior=BetaPrior(1, 5), horizon=7, budget=0.2)).objective
    for solver in "dp", "milp":
        plan = solve(OverTimeAllocation(rates=rates, horizon=7, budget=0.2), solver)
        assert plan.objective == pytest.approx(best, rel=1e-9)
