"""Clusters, take-up and subgroups, against statsmodels and by simulation."""

import numpy as np
import pytest

from forestall.fieldwork import assign, estimate
from forestall.models import InputError


def pupils(rng, classes=20, targeted=False, **lottery):
    """Classes of 5 to 60. Seven in ten take up the offer, and gain 1 by it."""
    room = np.repeat(np.arange(classes), rng.integers(5, 61, classes))
    size = len(room)
    score = rng.random(classes)[room] if "cluster" in lottery else rng.random(size)
    people = {"id": np.arange(size), "room": room, "year": rng.integers(3, size=size)}
    people |= {"pair": room // 2, "probability": 0.2 + 0.6 * score if targeted else [0.5] * size}
    trial = assign(people, seed=int(rng.integers(2**40)), keep=True, **lottery).to_frame()
    keen, age = rng.random(size) < 0.7, rng.normal(size=size)
    took = trial.treated * keen
    y = 0.5 * rng.normal(size=classes)[room] + keen + age + took + rng.normal(size=size)
    weight = 1 / np.where(trial.treated, trial.probability, 1 - trial.probability)
    return trial.assign(took=took, y=y, age=age, weight=weight)


@pytest.fixture(scope="module")
def smf():
    return pytest.importorskip("statsmodels.formula.api")


@pytest.mark.parametrize("targeted", [False, True])
def test_clusters_agree_with_statsmodels(smf, targeted):
    trial = pupils(np.random.default_rng(0), targeted=targeted, cluster="room")
    found = estimate(trial, "y", estimator="hajek")
    # CR2 on the pupils is HC2 on the classes' means, weighted by what each class stands for.
    rooms = trial.groupby("room").agg({"y": "mean", "treated": "first", "weight": "sum"})
    theirs = smf.wls("y ~ treated", rooms, weights=rooms.weight).fit(cov_type="HC2")
    assert found.effect == pytest.approx(theirs.params["treated"], rel=1e-10)
    assert found.standard_error == pytest.approx(theirs.bse["treated"], rel=1e-10)
    assert (found.cluster, found.clusters) == ("room", 20)


@pytest.mark.parametrize("lottery", [{"cluster": "room"}, {"method": "independent"}])
def test_with_many_clusters_everything_agrees_with_the_usual_sandwich(smf, lottery):
    trial = pupils(np.random.default_rng(1), classes=400, **lottery)
    trial["y"] += 0.1 * trial.treated * trial.year
    found = estimate(trial, "y", cluster="room", take_up="took", subgroups="year")

    def fit(formula):
        return smf.ols(formula, trial).fit(cov_type="cluster", cov_kwds={"groups": trial.room})

    def check(ours, theirs, term):
        assert ours.effect == pytest.approx(theirs.params[term], rel=1e-9)
        assert ours.standard_error == pytest.approx(theirs.bse[term], rel=0.005)

    check(found, fit("y ~ treated"), "treated")
    each, interacted = fit("y ~ C(year) + C(year):treated"), fit("y ~ C(year) * treated")
    for year in "12":
        check(found.subgroups[year], each, f"C(year)[{year}]:treated")
        check(found.subgroups[year].difference, interacted, f"C(year)[T.{year}]:treated")
    joint = interacted.f_test(np.eye(6)[4:])
    assert np.log(found.subgroup_p_value) == pytest.approx(np.log(joint.pvalue), rel=0.03)
    # Two-stage least squares: at the right ratio, the offer has no effect on y − ratio × took.
    trial["rest"] = trial.y - found.take_up.effect * trial.took
    rest, rise = fit("rest ~ treated"), fit("took ~ treated").params["treated"]
    assert rest.params["treated"] == pytest.approx(0, abs=1e-10)
    assert found.take_up.standard_error == pytest.approx(rest.bse["treated"] / rise, rel=0.005)


def test_subgroups_of_people_agree_with_statsmodels_exactly(smf):
    trial = pupils(np.random.default_rng(2), targeted=True, method="independent")
    found = estimate(trial, "y", estimator="hajek", subgroups="year")
    theirs = smf.wls("y ~ C(year) * treated", trial, weights=trial.weight).fit(cov_type="HC2")
    ours, term = found.subgroups["2"].difference, "C(year)[T.2]:treated"
    assert (ours.effect, ours.standard_error) == pytest.approx(
        (theirs.params[term], theirs.bse[term])
    )


def test_take_up_in_both_arms_agrees_with_two_stage_least_squares():
    gmm = pytest.importorskip("statsmodels.sandbox.regression.gmm")
    trial = pupils(np.random.default_rng(3), method="independent")
    trial["took"] |= trial.id % 7 == 0
    ones = np.ones(len(trial))
    theirs = gmm.IV2SLS(
        trial.y.to_numpy(), np.c_[ones, trial.took], np.c_[ones, trial.treated]
    ).fit()
    found = estimate(trial, "y", take_up="took").take_up
    assert found.effect == pytest.approx(theirs.params[1], rel=1e-9)
    assert found.standard_error == pytest.approx(theirs.bse[1], rel=0.02)
    rates = trial.groupby("treated").took.mean().tolist()
    assert [found.rate_if_not, found.rate_if_offered] == pytest.approx(rates)
    for end in found.interval:  # Fieller's ends are where the test for that ratio is at 5%
        shifted = estimate(trial.assign(y=trial.y - end * trial.took), "y")
        assert shifted.p_value == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("lottery", "settings"),
    [({}, {}), ({"targeted": True}, {"covariates": "age"}), ({"strata": "pair"}, {})],
)
def test_intervals_cover_with_twenty_unequal_clusters(lottery, settings):
    rng, covered = np.random.default_rng(4), []
    for _ in range(150):
        trial = pupils(rng, cluster="room", **lottery)
        found = estimate(trial, "y", take_up="took", subgroups="year", **settings)
        year = found.subgroups["1"]
        truths = [(found, 0.7), (found.take_up, 1), (year, 0.7), (year.difference, 0)]
        covered.append([each.interval[0] <= truth <= each.interval[1] for each, truth in truths])
    assert np.min(np.mean(covered, axis=0)) >= 0.9
    assert 0.93 <= np.mean(covered) <= 0.98


def test_matched_pairs_of_clusters_give_the_paired_standard_error():
    rng, room = np.random.default_rng(5), np.arange(200) // 10
    people = {"room": room, "pair": room // 2, "probability": [0.5] * 200}
    drawn = assign(people, seed=0, cluster="room", strata="pair")
    y = 10 * rng.normal(size=10)[room // 2] + rng.normal(size=200)
    differences = (y * (2 * drawn.treated - 1)).reshape(10, 20).sum(axis=1) / 10
    found = estimate(drawn.table.with_columns({"y": y}), "y", estimator="hajek")
    assert found.standard_error == pytest.approx(differences.std(ddof=1) / 10**0.5)
    assert found.degrees_of_freedom == pytest.approx(9)


@pytest.fixture
def trial():
    return pupils(np.random.default_rng(6), cluster="room")


def test_the_other_table_can_hold_every_column_that_the_draw_lacks(trial):
    settings = {"take_up": "took", "subgroups": "year", "covariates": "age"}
    drawn = trial[["id", "room", "probability", "treated", "lottery"]]
    later = trial[["id", "y", "took", "year", "age"]].sample(frac=1, random_state=0)
    later["took"] = later.took.where(trial.treated == 1)  # nobody asked the controls
    whole = estimate(trial, "y", **settings)
    assert estimate(drawn, "y", outcomes=later, **settings).to_dict() == whole.to_dict()
    assert whole.to_frame().subgroup.tolist()[1:] == ["0", "1", "2"]


def test_missing_outcomes_work_with_clusters_take_up_and_subgroups(trial):
    settings = {"take_up": "took", "subgroups": "year", "probability": "equal"}
    gaps = trial.assign(y=trial.y.where(trial.id % 9 > 0))
    found = estimate(gaps, "y", missing="at-random", **settings)
    complete = estimate(gaps.dropna().drop(columns="lottery"), "y", cluster="room", **settings)
    assert found.take_up.interval == pytest.approx(complete.take_up.interval)
    assert found.subgroup_p_value == pytest.approx(complete.subgroup_p_value)


def test_an_offer_that_may_not_raise_take_up_gives_an_unbounded_interval(trial):
    for took in (trial.id % 2, 0):
        found = estimate(trial.assign(took=took), "y", take_up="took")
        assert found.take_up.interval == (-np.inf, np.inf)
        assert "unbounded" in str(found)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda t: t.drop(columns="room"), {}, "drew by 'room', but that column is gone"),
        (lambda t: t, {"cluster": "year"}, "splits a cluster that was drawn whole"),
        (lambda t: t, {"subgroups": "pair"}, "two untreated clusters .* with pair '0'"),
        (lambda t: t, {"subgroups": "age"}, "from 2 to 30 labels"),
        (lambda t: t, {"subgroups": "took", "take_up": "took"}, "no covariate, cluster or"),
        (lambda t: t, {"take_up": "year"}, "is not 1 or 0"),
        (lambda t: t.assign(took=t.took.where(t.id % 2 > 0)), {"take_up": "took"}, "no value"),
        (lambda t: t, {"subgroups": "sex"}, "put it in the table of outcomes"),
    ],
)
def test_what_cannot_be_estimated_is_named(trial, change, settings, message):
    with pytest.raises(InputError, match=message):
        estimate(change(trial), "y", **settings)
