"""Whole places: rounding, strata, and remainders that are carried over."""

import numpy as np
import pandas as pd
import pytest

from forestall.fieldwork import Draw, assign, estimate
from forestall.instances.synthetic_people import synthetic_people
from forestall.models import InputError, LearningTargeting
from forestall.solvers import solve


def arrivals(week, count=12):
    return {"id": 100 * week + np.arange(count), "probability": np.full(count, 0.3)}


def term(draw_week, weeks=10):
    draws = []
    for week in range(weeks):
        draws.append(draw_week(week, draws))
    return draws


@pytest.mark.parametrize(
    ("p", "places"),
    [
        (np.full(300, 0.333333), 100),
        (np.full(300, 0.333), 100),
        (np.full(300, 0.3333), 100),
        (np.full(1000, 0.7, np.float32), 700),
        (np.full(303, 0.33), 99),  # 99.99 is what was meant
    ],
)
def test_a_total_that_is_whole_to_the_precision_typed_loses_no_place(p, places):
    assert {assign({"probability": p}, seed=seed).treated.sum() for seed in range(5)} == {places}


def test_a_share_that_is_typed_to_six_decimals_loses_no_place():
    drawn = assign({"probability": np.full(300, 0.333333)}, budget=0.333333, seed=0)
    assert drawn.treated.sum() == 100
    assert "probability_input" not in drawn.table


@pytest.mark.parametrize("settings", [{}, {"budget": 0.5}, {"budget_people": 50}])
def test_each_pair_gets_one_though_a_person_is_left_over(settings):
    pair = np.arange(101) // 2
    for seed in range(10):
        people = {"pair": pair, "probability": np.full(101, 0.5)}
        drawn = assign(people, seed=seed, strata="pair", **settings)
        assert np.bincount(pair, drawn.treated).tolist() == [1] * 50 + [0]


@pytest.mark.parametrize("seed", range(25))
def test_fitting_the_budget_keeps_each_stratum_within_its_own_rounding(seed):
    rng = np.random.default_rng(seed)
    stratum = rng.integers(rng.integers(1, 30), size=80)
    p = rng.choice([0, 0.25, 0.5, rng.random(), 1], 80)
    people = {"id": np.arange(80), "s": stratum, "probability": p}
    first = assign(arrivals(1), seed=0, budget=0.3)  # leaves 0.6
    for earlier, extra in ((None, 0), ([first], 0.6)):
        drawn = assign(people, seed=seed, strata="s", budget=p.mean(), earlier=earlier)
        assert drawn.treated.sum() == int(p.sum() + extra + 1e-9)
        assert np.abs(np.bincount(stratum, drawn.treated - p)).max() < 1 - 1e-9
        assert (drawn.treated == p)[p % 1 == 0].all()


def test_small_weekly_tables_keep_their_probabilities_by_default():
    draws = [assign(arrivals(week), seed=week) for week in range(200)]
    assert {p for drawn in draws for p in drawn.probabilities} == {0.3}
    counts = [drawn.treated.sum() for drawn in draws]
    assert set(counts) == {3, 4}
    assert np.mean(counts) == pytest.approx(3.6, abs=0.11)


@pytest.mark.parametrize("kind", ["table", "table with a budget", "problem", "design"])
def test_the_remainder_is_carried_over_and_the_running_budget_is_never_passed(kind):
    def draw_week(week, earlier):
        source = arrivals(week)
        if kind in ("problem", "design"):
            people = {"id": source["id"], "risk": np.linspace(0.1, 0.9, 12)}
            source = LearningTargeting(data=people, utility="risk", budget=0.3, utility_share=0.7)
            source = solve(source) if kind == "design" else source
        budget = 0.3 if kind == "table with a budget" else None
        return assign(source, seed=1, budget=budget, earlier=earlier)

    draws = term(draw_week)
    running = np.cumsum([drawn.treated.sum() for drawn in draws])
    assert running.tolist() == [36 * week // 10 for week in range(1, 11)]
    assert [d.probabilities.sum() for d in draws] == pytest.approx(np.diff(running, prepend=0))


def test_unspent_money_is_carried_over():
    def draw_week(week, earlier):
        people = arrivals(week) | {"cost": np.arange(5, 17)}
        return assign(people, seed=week, cost="cost", earlier=earlier)

    spent = np.cumsum([drawn.spent for drawn in term(draw_week, 20)])
    left = 0.3 * 126 * np.arange(1, 21) - spent
    assert -1e-6 <= left.min() <= left.max() <= 2 * 16


def test_carrying_over_biases_no_estimate_though_one_seed_is_used_throughout():
    rng, errors = np.random.default_rng(0), []
    for seed in range(60):
        draws = term(lambda w, earlier, s=seed: assign(arrivals(w), seed=s, earlier=earlier), 5)
        trial = pd.concat([drawn.to_frame() for drawn in draws])
        # The weeks that round up are far worse, and they are given higher chances.
        y = 20 * (trial.probability > 0.3) + trial.treated + rng.normal(size=60)
        errors.append(estimate(trial.assign(y=y), "y", estimator="hajek").effect - 1)
    assert abs(np.mean(errors)) < 3 * np.std(errors) / 60**0.5 < 0.2


def test_a_series_is_given_whole_and_draws_nobody_twice():
    first, second = term(lambda week, earlier: assign(arrivals(week), earlier=earlier), 2)
    for week, earlier, message in [
        (2, [second], "who was listed at step 1,"),
        (2, [first, first, second], "given twice"),
        (1, [first, second], "'100', which was in an earlier draw"),
        (2, [arrivals(0)], "holds no draw"),
    ]:
        with pytest.raises(InputError, match=message):
            assign(arrivals(week), earlier=earlier)


def test_a_record_of_version_1_is_read_whole():
    record = "version=1&seed=1&method=hard-budget&people=9&strata=a&strata=b&order=r&costs=c&risk=r"
    assert Draw.from_record(record) == Draw(
        seed=1, people=9, strata=("a", "b"), order="r", costs="c", risk="r"
    )


def test_repeated_ids_are_refused_unless_they_are_drawn_together():
    people = {"ID": [1, 2, 2, 3, 4, 4], "probability": [0.5] * 6}
    with pytest.raises(InputError, match=r"'2' is in column 'ID' twice, at row 1 .* and row 2"):
        assign(people)
    treated = assign(people, cluster="id").treated
    assert (treated[1], treated[4]) == (treated[2], treated[5])
    twice = pd.DataFrame(dict(synthetic_people(20).columns)).rename(columns={"id": "student"})
    problem = LearningTargeting(data=pd.concat([twice, twice]), utility="risk", budget=0.3)
    with pytest.raises(InputError, match="'student' twice"):
        assign(problem, id="student")
