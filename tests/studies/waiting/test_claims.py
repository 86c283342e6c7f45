import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

from forestall.models.one_time import OneTimeAllocation
from forestall.models.over_time.priors import BetaPrior, DiscretePrior, MixturePrior
from forestall.models.over_time.signal import Signal
from forestall.studies.waiting.assumptions import slopes
from forestall.studies.waiting.claims import claims

LONG_TAIL = MixturePrior([BetaPrior(1, 100), BetaPrior(1, 1)], [9, 1])


def check(prior, horizon=8, budget=0.1, alpha=0.5, **more):
    problem = OneTimeAllocation(prior=prior, horizon=horizon, budget=budget, **more)
    return claims(problem, alpha=alpha)


def test_the_dropout_prior_refutes_proposition_4_3():
    found = check(BetaPrior(0.028, 0.35), 12, 0.01)
    assert found.refuted == ["Proposition 4.3"]
    assert found["4.3"].counterexamples == [2, 3, 4, 5, 6]
    a, b = 0.028, 2.35  # at step 2
    active = special.beta(a, b) / special.beta(a, b - 1)
    gini = 2 * special.beta(2 * a, 2 * b) / (a * special.beta(a, b) ** 2)
    assert active * stats.betabinom.sf(1, 2, a, b) <= 0.01 < active * stats.betabinom.sf(0, 2, a, b)
    assert found["4.3"].lower[0] == 1
    assert found["4.3"].upper[0] == pytest.approx(9 / 8 * active / 0.01 * (1 - gini) ** 2 + 1 / 2)


def test_proposition_4_3_fails_for_warning_chances_that_are_beta_at_step_20():
    # Risks are so small that hardly anyone leaves, and p̃ is Beta(0.05, 1) throughout.
    signal = Signal(function=lambda p: np.minimum(p * 1e7, 1), breakpoints=[1e-7])
    claim = check(stats.beta(0.05, 1, scale=1e-7), 20, 0.02, signal=signal)["4.3"]
    assert (claim.lower[-1], claim.upper[-1]) == pytest.approx((0.75, 0.515), abs=5e-4)
    assert 20 in claim.counterexamples


def test_a_long_tail_refutes_proposition_e_6():
    claim = check(LONG_TAIL)["E.6"]
    assert (claim.verdict, claim.counterexamples) == ("counterexample", [1, 2, 3, 4, 5, 6, 7])
    for step, gini in ((1, claim.lower[0]), (2, claim.upper[0])):
        weights, powers = np.array([900 / (100 + step), 1 / (1 + step)]), np.array([100, 1]) + step
        weights /= weights.sum()  # 1 − F is Σ weight (1 − p)^power
        square = weights @ (1 / (powers[:, None] + powers + 1)) @ weights
        assert gini == pytest.approx(1 - square / (weights @ (1 / (powers + 1))), rel=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_what_is_true_is_found_to_hold(seed):
    rng = np.random.default_rng(seed)
    prior = BetaPrior(rng.uniform(0.02, 1), rng.uniform(1, 4))
    given = {"budget": 10 ** rng.uniform(-2, -0.3), "threshold": 0.99, "prior_step": seed % 2}
    found = check(prior, 12, **given)
    assert [found[name].verdict for name in ("4.1", "4.4", "E.5", "E.6")] == ["holds"] * 4
    assert (found["4.3"].lower <= found["4.3"].details["mended_bound"]).all()


@pytest.mark.parametrize(
    ("prior", "more", "steps"),
    [
        (BetaPrior(1, 1), {"prior_step": 1}, [1, 2, 3]),  # flat at step 1
        (BetaPrior(0.028, 0.35), {"prior_step": 1}, [2, 3]),  # a pole at 1 until step 2
        (stats.uniform(0, 0.4), {}, [1, 2, 3]),
        (BetaPrior(2, 5), {"signal": Signal(power=2)}, [1, 2, 3]),
        (MixturePrior([BetaPrior(1, 2), DiscretePrior([1])]), {"prior_step": 1}, [2, 3]),
        (BetaPrior(1, 1), {"signal": Signal(exponent=3)}, [2, 3]),
        (BetaPrior(1.01, 8), {}, []),
        (stats.uniform(0.1, 0.4), {}, []),
        (BetaPrior(1, 8), {"signal": Signal(noise=0.1)}, []),  # no density below ε
        (DiscretePrior([0, 0, 0.1]), {}, []),
    ],
)
def test_where_the_density_of_the_warning_chance_is_non_increasing(prior, more, steps):
    claim = check(prior, 4, **more)["E.6"]
    assert claim.steps[claim.assumed].tolist() == steps


@pytest.mark.parametrize(
    ("signal", "wanted"),
    [
        (Signal(noise=0.3), (1, 1)),
        (Signal(exponent=3), (0, 3)),
        (Signal(power=0.5), (0.5, np.inf)),
        (Signal(function=lambda p: (p + p**2) / 2), (0.5, 1.5)),
    ],
)
def test_slopes_of_the_signal(signal, wanted):
    assert slopes(signal) == pytest.approx(wanted, rel=1e-4)


def test_lemma_4_4_against_its_formulas_by_another_quadrature():
    found = check(BetaPrior(1, 1), 8, 0.1, threshold=0.9)
    claim, norm = found["4.4"], stats.norm

    def cutoff(t):
        return 1 - 0.1 ** (1 / (8 - t))

    def treated(t, rate, low):
        def density(p):
            return 2 * (1 - p) ** t * special.ndtr((p - rate) * np.sqrt(t / (p * (1 - p))))

        return integrate.quad(density, low, 1, epsabs=1e-14)[0]

    def reached(t):
        return treated(t, optimize.brentq(lambda r: treated(t, r, 0) - 0.1, 0, 1), cutoff(t))

    assert claim.steps.tolist() == [6, 7]
    first = cutoff(6)
    for at, t in enumerate(claim.steps):
        slope = (reached(t + 1e-5) - reached(t - 1e-5)) / 2e-5
        assert claim.lower[at] == pytest.approx(slope / (2 / (t + 1)), rel=1e-4)
        ranks = 2 / (t + 1) * stats.betabinom.sf(np.arange(t + 1) - 1, t, 1, 1 + t)
        rate, age = (ranks <= 0.1).argmax() / t, np.sqrt(t / 6)
        gain = first / (2 * np.sqrt(first * (1 - first) * t)) * norm.pdf(age)
        rise = (cutoff(t + 1e-6) - cutoff(t - 1e-6)) / 2e-6
        loss = norm.cdf(age) * ((cutoff(t) - rate) / 2 + rise)
        assert claim.upper[at] == pytest.approx((1 - cutoff(t)) ** (t + 1) * (gain - loss))


@pytest.mark.parametrize(
    ("more", "needs"),
    [
        ({"signal": Signal(exponent=3)}, "a slope of f of at most 2.109"),
        ({"threshold": 0.2}, "broad targeting"),
        ({"cost": [2] + [1] * 7}, "one cost at every step"),
        ({"budget": 2}, "a budget of at most size"),
        ({"prior": BetaPrior(2, 2)}, "a non-increasing density of p"),
    ],
)
def test_theorem_4_1_names_the_assumption_that_fails(more, needs):
    claim = check(**{"prior": BetaPrior(1, 1), "threshold": 0.9} | more)["4.1"]
    assert (claim.verdict, claim.assumptions_hold) == ("does not apply", False)
    assert needs in claim.finding


def test_proposition_3_1_holds_up_to_the_largest_alpha():
    claim = check(BetaPrior(1, 1), 3)["3.1"]
    mean, variance, log = 1 / 3, 1 / 18, np.log(2)  # of Beta(1, 2), at step 1
    loss = variance / (1 - mean) ** 2 - np.sqrt(2 * log) / (1 - mean)
    assert claim.lower[0] == pytest.approx((loss - log / np.sqrt(2 * np.pi)) / np.sqrt(2 * log))
    assert claim.upper[0] == pytest.approx(0.10571428571428573 - 0.08888888888888886)
    largest = claim.details["largest_alpha"][0]
    assert check(BetaPrior(1, 1), 3, alpha=largest - 1e-5)["3.1"].holds[0]
    beyond = check(BetaPrior(1, 1), 3, alpha=largest + 1e-5)["3.1"]
    assert (beyond.holds[0], beyond.verdict, beyond.counterexamples) == (False, "undecided", [])


def test_a_conclusion_that_fails_without_its_assumption_is_no_counterexample():
    claim = check(BetaPrior(1, 1), utility=lambda step, p: 1 - p)["E.5"]
    assert (claim.assumptions_hold, claim.conclusion_holds) == (False, False)
    assert claim.counterexamples == []
    assert claim.upper[0] == pytest.approx(-1 / 4)  # E[p] is 1/4 with no warning and 1/2 with one


@pytest.mark.parametrize("more", [{"horizon": 1}, {"budget": 0}, {"prior": DiscretePrior([1])}])
def test_edges_give_a_report_and_no_counterexample(more):
    found = check(**{"prior": BetaPrior(1, 1), "prior_step": 1} | more)
    assert found.to_dict()["refuted"] == []
    assert all("prior at step 1" in repr(report) for report in (found, *found.claims.values()))
