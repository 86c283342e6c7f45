from dataclasses import replace
from fractions import Fraction
from itertools import combinations
from math import comb

import numpy as np
import pytest
from scipy import integrate, special, stats

from forestall.base.errors import InputError, Refusal
from forestall.models.over_time.group import Group
from forestall.models.over_time.priors import BetaPrior, DiscretePrior, MixturePrior, ScipyPrior
from forestall.models.over_time.problem import OverTimeAllocation
from forestall.models.over_time.rates import Rates
from forestall.models.over_time.signal import Signal
from forestall.studies.waiting.ranking import RULES, ranking


def study(prior, horizon=10, **more):
    return ranking(OverTimeAllocation(prior=prior, horizon=horizon, budget=0.1, **more))


@pytest.mark.parametrize(
    ("step", "free", "half"),
    [
        (1, 0.08888888888888886, 0.36666666666666664),
        (2, 0.10571428571428573, 0.33571428571428574),
        (5, 0.11587219065808592, 0.3102885246848096),
        (10, 0.11905832643366641, 0.3000574876109839),
    ],
)
def test_reference_values(step, free, half):
    found = study(BetaPrior(1, 1))
    assert found.ties_free[step - 1] == pytest.approx(free, rel=1e-10)
    assert found.ties_half[step - 1] == pytest.approx(half, rel=1e-10)


def uniform_risks(survived, signals):
    """In fractions. Given k, p is an order statistic, so P(p₁ < p₂) is a hypergeometric tail."""
    n = survived + signals
    mass = [
        Fraction(comb(signals, k) * (survived + 1), comb(n, k) * (n + 1))
        for k in range(signals + 1)
    ]
    free = 0
    for low, high in combinations(range(signals + 1), 2):
        ways = sum(
            comb(low + high + 1, j) * comb(2 * n - low - high + 1, n + 1 - j)
            for j in range(high + 1, low + high + 2)
        )
        free += 2 * mass[low] * mass[high] * Fraction(ways, comb(2 * n + 2, n + 1))
    return np.array([free, free + sum(m * m for m in mass) / 2], dtype=float)


@pytest.mark.parametrize("prior_step", [0, 1])
@pytest.mark.parametrize("step", [1, 7, 40])
def test_both_effects_against_exact_arithmetic(step, prior_step):
    found = study(BetaPrior(1, 1), 104, prior_step=prior_step)
    survived = step - prior_step
    now, reweighted = uniform_risks(survived, step), uniform_risks(survived + 1, step)
    following = uniform_risks(survived + 1, step + 1)
    for at, rule in enumerate(RULES[:2]):
        effects = found.population_effect[rule], found.observation_effect[rule]
        got = [column[step - 1] for column in (getattr(found, rule), *effects)]
        wanted = np.diff([0, now[at], reweighted[at], following[at]])
        assert got == pytest.approx(wanted, abs=1e-10)


@pytest.mark.parametrize("prior", [BetaPrior(0.028, 0.35), stats.beta(0.028, 0.35)])
@pytest.mark.parametrize("prior_step", [0, 1])
def test_poles_against_closed_forms(prior, prior_step):
    found = study(prior, 30, prior_step=prior_step)
    a, b = 0.028, 0.35 + found.steps - prior_step
    mean = a / (a + b)
    gini = 2 * special.beta(2 * a, 2 * b[0]) / (a * special.beta(a, b[0]) ** 2)
    assert found.ties_half[0] == pytest.approx(0.5 - gini * mean[0], rel=1e-9)
    assert found.mean == pytest.approx(mean, rel=1e-9)
    assert found.variance == pytest.approx(stats.beta.var(a, b), rel=1e-8)
    tied = [(stats.betabinom.pmf(range(t + 1), t, a, b[t - 1]) ** 2).sum() for t in found.steps]
    assert found.ties_half - found.ties_free == pytest.approx(np.divide(tied, 2), rel=1e-9)


def test_a_mixture_that_is_uniform_in_disguise():
    parts = [BetaPrior(1, 2), stats.beta(2, 1), stats.uniform(0, 0.3), stats.uniform(0.3, 0.7)]
    found, plain = study(MixturePrior(parts, [0.5, 0.5, 0.3, 0.7]), 30), study(BetaPrior(1, 1), 30)
    for rule in RULES:
        assert getattr(found, rule) == pytest.approx(getattr(plain, rule), rel=1e-8)


@pytest.mark.parametrize("prior_step", [0, 1])
@pytest.mark.parametrize(
    "risks",
    [
        [0, 0.1, 0.1, 0.5, 1],
        np.random.default_rng(0).beta(0.5, 3, 600).round(3),
        [0.01, *np.linspace(0.8, 0.9, 100)],  # one risk outlasts the rest by a factor of 1e40
    ],
)
def test_discrete_priors_against_every_pair_of_unequal_risk(risks, prior_step):
    found = study(DiscretePrior(risks), 60, signal=Signal(noise=0.1), prior_step=prior_step)
    p = np.array(risks)
    for step in (1, 9, 60):
        people = (1 - p) ** (step - prior_step)
        pairs = np.outer(people, people) * (p[:, None] < p)
        counts = stats.binom(step, 0.1 + 0.8 * p[:, None])
        k = np.arange(step + 1)
        wrong, tied = counts.pmf(k) @ counts.cdf(k - 1).T, counts.pmf(k) @ counts.pmf(k).T
        for rule, loss in (("ties_free", wrong), ("ties_half", wrong + tied / 2)):
            wanted = (pairs * loss).sum() / pairs.sum()
            assert getattr(found, rule)[step - 1] == pytest.approx(wanted, rel=1e-8, abs=1e-12)
        equal = 1 - 2 * pairs.sum() / people.sum() ** 2
        assert found.equal_risks[step - 1] == pytest.approx(equal, abs=1e-9)


def mixed(rng, n):
    parts = [rng.beta(0.5, 9, n), rng.triangular(0.1, 0.25, 0.6, n), rng.choice([0, 0.2], n)]
    return np.choose(rng.integers(3, size=n), parts)


def jump(p):
    return 0.3 * p + 0.5 * (p >= 0.2)


TRIANGLE = ScipyPrior("triang", {"c": 0.3, "loc": 0.1, "scale": 0.5}, [0.25])
SIMULATED = [
    (
        BetaPrior(0.028, 0.35),
        lambda rng, n: rng.beta(0.028, 0.35, n),
        Signal(0.1, power=0.5),
        np.sqrt,
    ),
    (
        MixturePrior([BetaPrior(0.5, 9), TRIANGLE, DiscretePrior([0, 0.2])]),
        mixed,
        Signal(0.05, 3),
        lambda p: 1 - (1 - p) ** 3,
    ),
    (
        BetaPrior(1, 3),
        lambda rng, n: rng.beta(1, 3, n),
        Signal(function=jump, breakpoints=[0.2]),
        jump,
    ),
]


@pytest.mark.parametrize("prior_step", [0, 1])
@pytest.mark.parametrize(("prior", "draw", "signal", "f"), SIMULATED)
def test_against_simulated_people(prior, draw, signal, f, prior_step):
    found, rng = study(prior, 5, signal=signal, prior_step=prior_step), np.random.default_rng(1)
    p = draw(rng, 400_000)
    count = np.zeros(len(p))
    for step in range(1, 6):
        if step > prior_step:
            stays = rng.random(len(p)) >= p
            p, count = p[stays], count[stays]
        count += (rng.random(len(p)) < f(p)) ^ (rng.random(len(p)) < signal.noise)
        half = len(p) // 2
        order = np.sign(p[:half] - p[-half:])
        lead = ((count[:half] - count[-half:]) * order)[order != 0]
        for rule, loss in (("ties_free", lead < 0), ("ties_half", (1 - np.sign(lead)) / 2)):
            margin = 4.5 * loss.std() / np.sqrt(len(loss))
            assert getattr(found, rule)[step - 1] == pytest.approx(loss.mean(), abs=margin)


def test_the_normal_approximation_against_a_double_integral():
    def loss(low, high):
        one, two = 0.1 + 0.8 * low, 0.1 + 0.8 * high
        z = (two - one) / np.sqrt(one * (1 - one) + two * (1 - two)) * np.sqrt(4)
        return 2 * special.ndtr(-z) * 25 * ((1 - low) * (1 - high)) ** 4

    wanted, _ = integrate.dblquad(loss, 0, 1, 0, lambda high: high, epsabs=1e-11)
    assert study(BetaPrior(1, 1), signal=Signal(0.1)).normal[3] == pytest.approx(wanted, rel=1e-8)


def test_an_undeclared_jump_is_not_passed_off_as_accurate():
    found = study(BetaPrior(1, 3), 2, signal=Signal(function=jump))
    assert not found.succeeded
    assert "breakpoints" in repr(found)


def test_steps_with_no_unequal_pair_have_no_risk():
    assert study(DiscretePrior([0.3, 1]), 2, prior_step=1).to_dict()["ties_half"] == [
        pytest.approx(0.15),
        None,
    ]
    with pytest.raises(InputError, match="same risk"):
        study(DiscretePrior([0.3, 0.3, 1]))


def test_people_are_ranked_within_a_named_group():
    groups = [Group("north", 5, BetaPrior(1, 9)), Group("south", 2, BetaPrior(1, 1))]
    problem = OverTimeAllocation(horizon=2, budget=1, groups=groups)
    assert ranking(problem, "south").ties_free[0] == pytest.approx(4 / 45)
    with pytest.raises(Refusal, match="north, south"):
        ranking(problem)
    with pytest.raises(InputError, match="Did you mean 'south'"):
        ranking(problem, "sout")


def test_rates_and_long_horizons_are_refused():
    rates = Rates(0.5, [[[0.1] * 2] * 2], [[[0.5] * 2] * 2])
    problem = OverTimeAllocation(horizon=2, budget=1, rates=rates)
    with pytest.raises(Refusal, match="'rates'"):
        ranking(problem)
    with pytest.raises(Refusal, match="at most 1,000"):
        ranking(replace(problem, rates=None, prior=BetaPrior(1, 1), horizon=1001))
