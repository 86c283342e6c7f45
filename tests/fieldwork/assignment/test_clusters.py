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


@pytest.mark.parametrize("settings", [{}, {"budget": 0.5}, {"method": "independent"}])
def test_each_class_has_the_chance_that_is_recorded(settings):
    people = PUPILS | {"probability": np.linspace(0.2, 0.7, 20)[CLASS]}
    draws = [assign(people, seed=seed, cluster="class", **settings) for seed in range(300)]
    p = np.bincount(CLASS, draws[0].probabilities) / SIZES
    rates = np.mean([by_class(drawn) for drawn in draws], axis=0)
    assert (np.abs(rates - p) < 4 * np.sqrt(p * (1 - p) / 300)).all()


def test_a_budget_of_people_holds_whatever_the_classes_sizes():
    budget = len(CLASS) / 2
    counts = [
        assign(PUPILS, seed=seed, cluster="class", budget_people=budget).treated.sum()
        for seed in range(60)
    ]
    assert budget - 2 * SIZES.max() <= min(counts) <= max(counts) <= budget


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
    assert np.mean(risk * drawn.probabilities) >= 0.2 - 1e-7
    assert (drawn.pooled, drawn.draw.cluster) == (0, "class")


def test_a_class_lies_in_one_stratum():
    people = PUPILS | {"sex": np.arange(len(CLASS)) % 2}
    with pytest.raises(InputError, match="differs within one class"):
        assign(people, cluster="class", strata="sex")
