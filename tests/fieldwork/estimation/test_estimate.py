import numpy as np
import pandas as pd
import pytest

from forestall.base.errors import InputError
from forestall.fieldwork import Ledger
from forestall.fieldwork.assignment.assign import assign
from forestall.fieldwork.assignment.draw import Draw
from forestall.fieldwork.estimation.estimate import estimate


def trial(rng, size=400, **lottery):
    """A targeted trial whose outcome depends much on risk and site, and whose effect is 1.5."""
    risk, site = rng.random(size), rng.integers(4, size=size)
    people = {"id": np.arange(size), "risk": risk, "site": site, "probability": 0.1 + 0.7 * risk}
    drawn = assign(people, seed=int(rng.integers(2**40)), keep=True, **lottery)
    y = 4 * risk + site % 2 * 3 + drawn.treated * (1 + risk) + rng.normal(size=size)
    return drawn.to_frame().assign(y=y)


@pytest.fixture
def frame():
    return trial(np.random.default_rng(0))


@pytest.mark.parametrize(
    ("estimator", "lottery"),
    [
        ("hajek", {"method": "independent"}),
        ("hajek", {}),
        ("hajek", {"strata": "site"}),
        ("hajek", {"order": "risk"}),
        ("hajek", {"strata": "site", "order": "risk"}),
        ("aipw", {"method": "independent"}),
        ("aipw", {"strata": "site", "order": "risk"}),
    ],
)
def test_intervals_cover_and_are_no_wider_than_the_lottery_needs(estimator, lottery):
    rng, runs = np.random.default_rng(5), 300
    found = [estimate(trial(rng, **lottery), "y", estimator=estimator) for _ in range(runs)]
    effects = np.array([each.effect for each in found])
    assert abs(effects.mean() - 1.5) < 3.5 * effects.std() / runs**0.5
    assert 0.91 <= np.mean([each.interval[0] <= 1.5 <= each.interval[1] for each in found]) <= 0.99
    assert 0.87 < np.mean([each.standard_error for each in found]) / effects.std() < 1.17


def test_a_few_heavy_people_with_their_likely_outcome_do_not_narrow_the_interval():
    rng, low_risk = np.random.default_rng(0), np.arange(2000) < 1400
    p, chance = np.where(low_risk, 0.005, 0.5), np.where(low_risk, 0.2, 0.6)
    treated = np.arange(2000) % np.where(low_risk, 200, 2) == 0
    y = (rng.random(2000) < chance) & ~(low_risk & treated)  # none of the seven has it
    found = estimate({"probability": p, "treated": treated, "y": y}, "y")
    assert found.interval[0] < 0 < found.interval[1]


def test_equal_chances_give_neymans_difference_in_means(frame):
    found = estimate(frame[["treated", "y"]], "y", probability="equal", estimator="hajek")
    arms = frame.groupby("treated").y
    assert found.effect == pytest.approx(arms.mean().diff()[1], rel=1e-12)
    assert found.standard_error == pytest.approx((arms.var() / arms.size()).sum() ** 0.5, rel=1e-12)


def test_matched_pairs_give_the_paired_standard_error():
    rng = np.random.default_rng(1)
    drawn = assign({"pair": np.arange(400) // 2, "probability": [0.5] * 400}, seed=0, strata="pair")
    y = np.repeat(rng.normal(0, 10, 200), 2) + rng.normal(size=400)
    differences = (y * (2 * drawn.treated - 1)).reshape(-1, 2).sum(axis=1)
    found = estimate(drawn.table.with_columns({"y": y}), "y", estimator="hajek")
    assert found.standard_error == pytest.approx(differences.std(ddof=1) / 200**0.5, rel=1e-10)


def test_covariates_narrow_the_interval_and_units_do_not_matter(frame):
    plain, adjusted = estimate(frame, "y"), estimate(frame, "y", covariates="site")
    assert adjusted.standard_error < 0.7 * plain.standard_error
    scaled = frame.assign(y=1e6 * frame.y + 1e9, site=frame.site * 1e-8)
    assert estimate(scaled, "y", covariates="site").effect == pytest.approx(1e6 * adjusted.effect)


def test_the_order_of_rows_does_not_change_the_variance():
    frame = trial(np.random.default_rng(2), strata="site", order="risk")
    one, other = (estimate(f, "y", estimator="hajek") for f in (frame, frame.sort_values("y")))
    assert one.standard_error == pytest.approx(other.standard_error)
    draw = Draw(strata=("site",), order="risk")
    told = estimate(frame.drop(columns="lottery"), "y", estimator="hajek", draw=draw)
    assert told.standard_error == one.standard_error


def test_two_cohorts_each_keep_their_lottery(frame):
    later = trial(np.random.default_rng(3), order="risk")
    both = pd.concat([frame, later.assign(id=later.id + 400)])
    found = estimate(both, "y")
    assert set(found.lottery.split("; ")) == {"hard-budget", "hard-budget, ordered by risk"}
    assert found.interval[0] < 1.5 < found.interval[1]


def test_people_with_no_chance_either_way_are_counted_and_named():
    p = np.r_[np.zeros(3), np.ones(2), np.full(40, 0.5)]
    drawn = assign({"probability": p}, seed=0)
    found = estimate(drawn.table.with_columns({"y": np.where(p == 0.5, drawn.treated, 99)}), "y")
    assert (found.people, found.never_treated, found.always_treated) == (40, 3, 2)
    assert found.effect == pytest.approx(1)
    assert "among the 40 people left to chance" in repr(found)


@pytest.mark.parametrize("estimator", ["aipw", "hajek"])
def test_missing_outcomes_are_refused_or_made_up_for(estimator):
    rng = np.random.default_rng(4)
    frame = trial(rng, 20_000)
    frame.loc[(frame.treated == 1) & (rng.random(20_000) < 0.7 * frame.risk), "y"] = np.nan
    with pytest.raises(InputError, match=f"missing for {frame.y.isna().sum():,} of 20,000"):
        estimate(frame, "y")
    found = estimate(frame, "y", missing="at-random", estimator=estimator)
    assert found.missing_bounds[0] < found.interval[0] < 1.5 < found.interval[1]
    with pytest.raises(InputError, match="nobody may be left out"):
        estimate(frame.dropna(), "y", draw=Draw())


def test_outcomes_join_by_id(frame):
    later, drawn = frame[["id", "y"]].sample(frac=1, random_state=0), frame.drop(columns="y")
    assert estimate(drawn, "y", outcomes=later).effect == estimate(frame, "y").effect
    others = pd.concat([later, pd.DataFrame({"id": [999], "y": ["left"]})])
    assert estimate(drawn, "y", outcomes=others).effect == estimate(frame, "y").effect
    for outcomes, message in [
        (later[1:], "missing for 1 of 400"),
        (pd.concat([later, later[:1]]), "twice"),
        (later.assign(id=later.id + 1), "'400', which is not among .* while '0' has no row"),
    ]:
        with pytest.raises(InputError, match=message):
            estimate(drawn, "y", outcomes=outcomes)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda f: f[1:], {}, "had 400 people, but the table has 399"),
        (lambda f: f.assign(probability=0), {}, "cannot be at a probability of 0"),
        (lambda f: f.assign(treated=1), {}, "two treated and two untreated"),
        (lambda f: f.assign(treated=f.treated * (f.id % 3 == 0)), {}, "who was assigned"),
        (lambda f: f.drop(columns="probability"), {"probability": 0.9}, "too far off for chance"),
        (lambda f: f.assign(y=0), {}, "is 0 for everyone"),
        (lambda f: f.assign(lottery=f.lottery + "&strata=ward"), {}, "no column 'ward'. Put it"),
        (
            lambda f: f.assign(lottery="version=3&seed=1&method=independent&people=400"),
            {},
            "not a record",
        ),
        (lambda f: f.drop(columns="probability"), {}, "'equal'"),
        (lambda f: f, {"covariates": ["Y"]}, "no covariate"),
        (lambda f: f.assign(x=["?", *f.risk[1:]]), {"covariates": "x"}, "not a number"),
        (lambda f: f, {"confidence": 95}, r"write 0\.95"),
    ],
)
def test_bad_trials_are_named(frame, change, settings, message):
    with pytest.raises(InputError, match=message):
        estimate(change(frame), "y", **settings)


def test_a_ledger_of_draws_gives_the_estimate_of_its_lists():
    rng, ledger, lists = np.random.default_rng(7), Ledger(), []
    for week in range(3):
        risk, site = rng.random(100), rng.integers(2, size=100)
        people = {"id": 100 * week + np.arange(100), "risk": risk, "site": site}
        people["probability"] = 0.2 + 0.5 * risk
        drawn = assign(people, seed=week, strata="site", order="risk", ledger=ledger, at=week + 1)
        ledger, lists = drawn.ledger, [*lists, drawn.to_frame()]
    stacked, outcomes = pd.concat(lists), {"id": np.arange(300), "y": rng.normal(size=300)}
    right = estimate(stacked, "y", outcomes=outcomes)
    assert estimate(ledger, "y", outcomes=outcomes).interval == pytest.approx(right.interval)
    crossed = ledger.mark("treated", stacked.id[stacked.treated == 0][:15])
    found = estimate(crossed, "y", outcomes=outcomes)
    assert found.effect == pytest.approx(right.effect) and found.take_up.rate_if_not > 0
