import numpy as np
import pytest

from forestall.fieldwork import assign
from forestall.models import InputError, LearningTargeting
from forestall.solvers import solve

SIZES = np.random.default_rng(0).integers(5, 60, 20)
CLASS = np.repeat(np.arange(20), SIZES)
PUPILS = {"class": CLASS, "school": CLASS // 4, "probability": np.full(len(CLASS), 0.5)}


def by_class(drawn):
    return np.bincount(CLASS, drawn.treated) / SIZES


def test_classes_are_drawn_whole_and_both_their_number_and_their_people_are_steady():
    for seed in range(20):
        drawn = assign(PUPILS, seed=seed, cluster="class")
        assert sorted(by_class(drawn)) == [0] * 10 + [1] * 10
        assert abs(drawn.treated.sum() - len(CLASS) / 2) <= np.ptp(SIZES) / 2
    within = by_class(assign(PUPILS, seed=0, cluster="class", strata="school"))
    assert within.reshape(5, 4).sum(axis=1).tolist() == [2] * 5


@pytest.mark.parametrize(
    "settings", [{}, {"budget": 0.5}, {"cost": "one"}, {"method": "independent"}]
)
def test_each_class_has_the_chance_that_is_recorded(settings):
    people = PUPILS | {"probability": np.linspace(0.2, 0.7, 20)[CLASS], "one": CLASS * 0 + 1}
    draws = [assign(people, seed=seed, cluster="class", **settings) for seed in range(300)]
    p = np.mean([np.bincount(CLASS, drawn.probabilities) / SIZES for drawn in draws], axis=0)
    rates = np.mean([by_class(drawn) for drawn in draws], axis=0)
    assert (np.abs(rates - p) < 4 * np.sqrt(p * (1 - p) / 300)).all()


@pytest.mark.parametrize("settings", [{}, {"strata": "school"}, {"order": "class"}])
def test_a_budget_of_people_is_filled_and_never_passed(settings):
    budget = len(CLASS) / 2
    draws = [
        assign(PUPILS, seed=seed, cluster="class", budget_people=budget, **settings)
        for seed in range(30)
    ]
    counts = [drawn.treated.sum() for drawn in draws]
    assert 0.98 * budget <= np.mean(counts) <= max(counts) <= budget
    for drawn in draws if "strata" in settings else ():
        off = np.bincount(CLASS // 4, drawn.treated - drawn.probabilities)
        assert (np.abs(off) < SIZES.reshape(5, 4).max(axis=1)).all()


def test_the_chances_fall_where_whole_classes_cannot_fill_the_budget():
    # At most one of these fits in 35 places, so no equal chance can be over a third.
    own = np.repeat(range(3), [18, 20, 32])
    people = {"class": own, "probability": np.full(70, 0.5)}
    draws = [assign(people, seed=seed, cluster="class", budget_people=35) for seed in range(100)]
    assert max(drawn.treated.sum() for drawn in draws) == 32
    (chance,) = {p for drawn in draws for p in drawn.probabilities}
    assert 0.25 < chance <= 1 / 3
    assert np.mean([drawn.treated for drawn in draws], axis=0) == pytest.approx(chance, abs=0.15)


def test_weekly_draws_of_classes_keep_the_running_budget():
    draws = []
    for week in range(1, 6):
        people = PUPILS | {"class": CLASS + 20 * week}
        draws.append(assign(people, seed=0, cluster="class", budget=0.5, earlier=draws))
        assert 0 <= week * len(CLASS) / 2 - sum(drawn.treated.sum() for drawn in draws) < 20


def test_a_household_shares_its_mean_chance_but_the_ineligible_stay_out():
    people = {"home": list("aaabb"), "probability": [0.2, 0.6, 0, 0.6, 0.6]}
    drawn = assign(people, seed=0, cluster="home")
    assert drawn.probabilities == pytest.approx([0.4, 0.4, 0, 0.6, 0.6])
    assert drawn.pooled == 2


@pytest.mark.parametrize("stated", ["in the problem", "to assign", "with a design"])
def test_an_instance_is_solved_for_whole_classes_within_its_budget(stated):
    risk = (CLASS + 5 * np.random.default_rng(1).random(len(CLASS))) / 25
    given = {"data": {"class": CLASS, "risk": risk}, "utility": "risk", "budget_people": 250}
    if stated == "in the problem":
        source, cluster = (
            LearningTargeting(**given, min_utility=0.2, cluster="class", icc=0.1),
            None,
        )
    else:
        source, cluster = LearningTargeting(**given, min_utility=0.2), "class"
    drawn = assign(solve(source) if stated == "with a design" else source, cluster=cluster, seed=0)
    assert set(by_class(drawn)) == {0, 1}
    assert drawn.treated.sum() <= drawn.limit == pytest.approx(250)
    assert drawn.probabilities.sum() > 240
    assert np.mean(risk * drawn.probabilities) >= 0.2 - 1e-7
    assert (drawn.pooled, drawn.draw.cluster) == (0, "class")


def test_a_class_lies_in_one_stratum():
    people = PUPILS | {"sex": np.arange(len(CLASS)) % 2}
    with pytest.raises(InputError, match="differs within one class"):
        assign(people, cluster="class", strata="sex")
