"""The sample size for clusters of unequal size, against simulated trials."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import t

from forestall.models import LearningTargeting
from forestall.solvers import solve
from forestall.studies import Analysis, best_targeting, frontier


def classes(sizes, **fields):
    random = np.random.default_rng(2)
    label = np.arange(len(sizes)).repeat(sizes)
    risk = (random.uniform(0.1, 0.6, len(sizes))[label] + random.normal(0, 0.05, len(label))).clip(
        0
    )
    fields = {"budget": 0.4, "a0": 1, "a1": 1, "cluster": "class", "icc": 0.1, **fields}
    return LearningTargeting(data={"risk": risk, "class": label}, utility="risk", **fields)


def simulated_power(problem, p, effect, baseline, trials=4000):
    """Hájek's estimate from the clusters' totals, with a jackknife over clusters."""
    random, label = np.random.default_rng(0), problem.table.numbers("class").astype(int)
    sizes = np.bincount(label)
    p, shape = np.bincount(label, p) / sizes, (trials, len(sizes))
    treated = random.random(shape) < p
    totals = sizes * random.normal(0, 0.1**0.5, shape) + random.normal(
        0, (0.9 * sizes) ** 0.5, shape
    )
    totals += effect * sizes * treated + np.bincount(label, baseline)
    estimate, left_out = 0, 0
    for sign, weights in ((1, treated / p), (-1, ~treated / (1 - p))):
        top, bottom = (weights * x for x in (totals, sizes))
        estimate += sign * top.sum(axis=1) / bottom.sum(axis=1)
        left_out += sign * (top.sum(axis=1)[:, None] - top) / (bottom.sum(axis=1)[:, None] - bottom)
    error = np.sqrt((len(sizes) - 1) * left_out.var(axis=1))
    return np.mean(np.abs(estimate) > t.ppf(0.975, len(sizes) - 2) * error)


@pytest.mark.parametrize("count", [60, 300])
@pytest.mark.parametrize("estimator", ["aipw", "hajek"])
def test_simulated_trials_have_the_promised_power(count, estimator):
    sizes = np.random.default_rng(count).gamma(2, 10, count).astype(int) + 2
    problem = classes(sizes, utility_share=0.8)
    p, people = solve(problem).probabilities, sizes.sum()
    test = Analysis(estimator=estimator, baseline="risk" if estimator == "hajek" else None)
    effect = test.detectable_effect(test.variance(problem, p), people, test.freedom(problem, p))
    baseline = problem.utilities * (estimator == "hajek")
    assert 0.78 <= simulated_power(problem, p, effect, baseline) <= 0.85

    alone = replace(problem, cluster=None, icc=None)
    naive = test.detectable_effect(test.variance(alone, p), people)
    assert simulated_power(problem, p, naive, baseline) < 0.4


def test_the_design_effect_is_the_textbook_one():
    sizes = np.array([5, 10, 15, 50] * 5)
    plain = classes(sizes, cluster=None, icc=None)
    alone, together = (
        frontier(plain, 2, effect=0.02, **fields).marks["uniform trial"]
        for fields in ({}, {"cluster": "class", "icc": 0.1})
    )
    design_effect = 1 + ((1 + sizes.var() / sizes.mean() ** 2) * sizes.mean() - 1) * 0.1
    assert together.sample_size / alone.sample_size == pytest.approx(design_effect, rel=1e-3)
    assert (alone.clusters, together.clusters) == (None, np.ceil(together.sample_size / 20))


def test_equal_clusters_at_even_odds_take_a_two_sample_t_test():
    point = frontier(classes([10] * 20, budget=0.5), 2).marks["uniform trial"]
    error = np.sqrt((0.1 + 0.9 / 10) * (1 / 10 + 1 / 10))
    assert point.detectable_effect == pytest.approx(error * t.ppf([0.975, 0.8], 18).sum())


def test_the_best_targeting_for_clusters_uses_the_whole_sample():
    problem, test = classes([5, 10, 15, 50] * 5), Analysis(effect=0.3)
    p = best_targeting(problem, 3000, effect=0.3).probabilities
    assert test.sample_size(problem, test.variance(problem, p), test.freedom(problem, p)) == 3000


def test_one_deadline_covers_the_whole_curve():
    study = frontier(classes([10] * 20), 1000, time_limit=0.05)
    assert not study.succeeded
    assert "time ran out" in study.message
