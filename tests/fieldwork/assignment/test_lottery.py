import math

import numpy as np
import pytest

from forestall.base.errors import InputError
from forestall.fieldwork.assignment.lottery import lottery, pivotal


def every_draw(p, stratum, cost):
    """Each result with its exact chance, from playing out every sequence of coins."""
    pending = [[]]
    while pending:
        script, chances = pending.pop(), []

        def toss(odds, script=script, chances=chances):
            for chance in odds:
                if len(chances) == len(script):
                    if 0 < chance < 1:
                        pending.append([*script, False])
                    script.append(chance > 0)
                chances.append(chance if script[len(chances)] else 1 - chance)
            return np.array(script[len(chances) - len(odds) : len(chances)], bool)

        yield pivotal(p, stratum, cost, toss), math.prod(chances)


def test_the_case_that_swap_rounding_gets_wrong_as_printed():
    draws = list(every_draw(np.array([0.9, 0.6, 0.5]), np.zeros(3, int), np.ones(3)))
    assert sum(w * chance for w, chance in draws) == pytest.approx([0.9, 0.6, 0.5], abs=1e-14)
    assert {w.sum() for w, _ in draws} == {2}


@pytest.mark.parametrize("seed", range(40))
def test_marginals_are_exact_and_totals_are_fixed(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 8)
    p = np.clip(rng.uniform(-0.1, 1.1, size), 0, 1).round(rng.integers(1, 4))
    stratum = np.sort(rng.integers(rng.integers(1, 4), size=size))
    cost = np.ones(size) if seed % 2 else rng.choice([0, 0.5, 1, 7], size)
    draws = list(every_draw(p, stratum, cost))
    assert sum(w * chance for w, chance in draws) == pytest.approx(p, abs=1e-12)
    for w, chance in draws:
        off = np.append(np.bincount(stratum, cost * (w - p)), cost @ (w - p))
        assert chance < 1e-12 or np.abs(off).max() <= cost.max() * (1 - 1e-9)


@pytest.mark.parametrize(
    "settings",
    [{}, {"method": "independent"}, {"strata": list("babab"), "order": [3, 1, 1, 0, 2]}],
)
def test_each_person_keeps_their_own_probability(settings):
    p, rng = np.array([0.9, 0.05, 0.5, 0.3, 0.7]), np.random.default_rng(0)
    rates = np.mean([lottery(p, rng, **settings) for _ in range(1500)], axis=0)
    assert (np.abs(rates - p) < 4 * np.sqrt(p * (1 - p) / 1500)).all()


def test_large_totals_hold_overall_and_in_each_stratum():
    rng = np.random.default_rng(1)
    p, strata = rng.random(50_000), rng.integers(300, size=50_000)
    p *= 20_000 / p.sum()
    treated = lottery(p, seed=3, strata=strata)
    assert treated.sum() == 20_000
    assert np.abs(np.bincount(strata, treated - p)).max() < 1


def test_a_total_that_is_whole_but_for_rounding_tosses_no_last_coin():
    for error in (-1e-8, 1e-8):
        draws = every_draw(np.array([0.5, 0.25, 0.25 + error]), np.zeros(3, int), np.ones(3))
        assert {w.sum() for w, _ in draws} == {1}


def test_an_ordered_draw_is_balanced_along_the_order():
    score = np.random.default_rng(2).permutation(1000)
    treated = lottery(np.full(1000, 0.25), seed=0, order=score)
    assert set(np.bincount(score // 4, treated)) == {1}


def test_the_seed_fixes_the_draw_for_good():
    pinned = [0, 1, 1, 0, 0, 0, 1, 1, 0, 1, 0, 1]  # recorded seeds must replay in later versions
    assert lottery([0.5] * 12, seed=7).tolist() == pinned
    assert lottery([0.5] * 12, seed=8).tolist() != pinned


@pytest.mark.parametrize(
    ("p", "settings", "message"),
    [
        ([0.5, 30], {}, "row 1 .* not a probability"),
        ([0.5, np.nan], {}, "row 1 .* no value"),
        ([0.5], {"seed": -1}, "seed"),
        ([0.5], {"strata": [1, 2]}, "same number of rows"),
        ([0.5], {"costs": [-1]}, "negative"),
        ([0.5], {"method": "independent", "order": [1]}, "takes no order"),
        (None, {}, "probabilities"),
    ],
)
def test_bad_input_is_named(p, settings, message):
    with pytest.raises(InputError, match=message):
        lottery(p, **settings)
