"""Tables on which a plain analysis gives a wrong estimate or too narrow an interval."""

import numpy as np
import pandas as pd
import pytest

from forestall.fieldwork import Draw, assign, estimate
from forestall.models import InputError

INDEPENDENT = Draw(method="independent")


def thin_band(seed, people=90, chance=0.01, mirrored=False):
    """The band has no effect, and the rest have an effect of 2."""
    rng, in_band = np.random.default_rng(seed), np.arange(300) < people
    p = np.where(in_band, chance, 0.4)
    trial = assign({"probability": 1 - p if mirrored else p}, seed=seed).to_frame()
    arm = trial.treated - mirrored  # -1 for controls, if they are the rare arm
    return trial.assign(y=2 * arm * ~in_band + rng.normal(size=300))


@pytest.mark.parametrize(("people", "mirrored"), [(90, False), (90, True), (40, False)])
def test_a_band_with_a_small_chance_is_covered_or_refused(people, mirrored):
    truth, misses = 2 * (1 - people / 300), []
    for seed in range(100):
        try:
            trial = thin_band(seed, people, mirrored=mirrored)
            low, high = estimate(trial, "y", estimator="hajek").interval
            misses.append(not low <= truth <= high)
        except InputError as error:
            assert f"none of the {people} people with a probability of" in str(error)
    assert len(misses) > 40
    assert np.mean(misses) <= 0.07


def test_the_refusal_names_the_band_and_a_setting_that_estimates_for_the_rest():
    trial = next(t for t in map(thin_band, range(20)) if not t.treated[:90].any())
    with pytest.raises(InputError, match=r"0\.00989 or less .* 30% .* min_probability") as refusal:
        estimate(trial, "y")
    found = estimate(trial, "y", min_probability=float(str(refusal.value).split()[-1][:-1]))
    assert (found.people, found.below_min_probability) == (210, 90)
    assert found.effect == pytest.approx(2, abs=0.4)
    assert "among the 210 people" in found.title


def test_several_rows_of_one_person_are_refused_unless_they_are_a_cluster():
    y = np.random.default_rng(0).normal(size=100)
    people = pd.DataFrame({"id": range(100), "treated": np.arange(100) % 2, "y": y})
    rows = pd.concat([people] * 5)
    with pytest.raises(InputError, match="the id '0' is in column 'id' twice"):
        estimate(rows, "y", probability=0.5)
    once, five = (estimate(t, "y", probability=0.5, cluster="id") for t in (people, rows))
    assert five.interval == pytest.approx(once.interval)


@pytest.mark.parametrize("settings", [{}, {"draw": INDEPENDENT}, {"cluster": "id"}])
def test_controls_who_are_drawn_again_are_refused(settings):
    first = assign({"id": range(100), "probability": [0.3] * 100}, seed=1).to_frame()
    second = assign(first.loc[first.treated == 0, ["id", "probability"]], seed=2).to_frame()
    stacked = pd.concat([first, second]).assign(y=np.arange(170))
    with pytest.raises(InputError, match=r"'id' twice|is in both arms"):
        estimate(stacked, "y", **settings)


@pytest.mark.parametrize("settings", [{}, {"draw": INDEPENDENT}])
@pytest.mark.parametrize("name", ["class", "id"])
def test_a_draw_of_classes_that_is_merged_to_pupils_needs_its_clusters(name, settings):
    classes = assign({name: range(20), "probability": [0.5] * 20}, seed=0, keep=True).to_frame()
    pupils = classes.loc[classes.index.repeat(range(5, 25))].assign(y=np.arange(290))
    with pytest.raises(InputError, match="--cluster") as refusal:
        estimate(pupils, "y", **settings)
    assert "independent" not in str(refusal.value)
    assert estimate(pupils, "y", cluster=name, **settings).clusters == 20


@pytest.fixture
def targeted():
    rng = np.random.default_rng(0)
    risk, site = rng.random(400), rng.integers(3, size=400)
    people = {"risk": risk, "site": site, "probability": 0.1 + 0.7 * risk}
    trial = assign(people, seed=0, strata="site", order="risk").to_frame()
    return trial.assign(y=4 * risk + 3 * site + rng.normal(size=400))


@pytest.mark.parametrize("probability", ["equal", 0.45, "risk"])
def test_probabilities_that_contradict_the_draw_are_refused(targeted, probability):
    with pytest.raises(InputError, match=r"records chances from 0\.1"):
        estimate(targeted, "y", probability=probability)


def test_a_subgroup_that_counts_as_independent_keeps_the_draws_covariates(targeted):
    found = estimate(targeted[::2], "y", draw=INDEPENDENT)
    assert (found.covariates, found.lottery) == (("risk", "site"), "independent")
    assert found.standard_error < 0.25
