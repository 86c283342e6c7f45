"""Few events, few clusters, and results that cannot be true."""

import numpy as np
import pandas as pd
import pytest

from forestall.fieldwork import AnalysisPlan, Draw, Ledger, TrialLayout, estimate
from forestall.fieldwork.ledger.entry import LedgerEntry
from forestall.models import InputError

UNBOUNDED = (-np.inf, np.inf)


def covers(found, truth):
    return found.interval[0] <= truth <= found.interval[1]


def test_a_subgroup_with_no_events_gets_no_interval_and_makes_no_difference():
    rng, site = np.random.default_rng(0), np.repeat(["a", "b", "small"], [300, 276, 24])
    treated = np.arange(600) % 2
    y = (rng.random(600) < 0.4 - 0.25 * treated) & (site != "small")
    trial = {"treated": treated, "y": y, "site": site}
    found = estimate(trial, "y", probability=0.5, subgroups="site")
    small = found.subgroups["small"]
    assert small.interval == small.difference.interval == UNBOUNDED
    assert "the same for everyone with site 'small'" in repr(found)
    assert found.subgroup_p_value == pytest.approx(found.subgroups["b"].difference.p_value)
    assert found.to_dict()["subgroups"]["small"]["interval"] == [None, None]


@pytest.mark.parametrize(("size", "chance", "ratio"), [(24, 0.5, 0.5), (60, 0.2, 1)])
def test_small_subgroups_are_covered_and_seldom_differ(size, chance, ratio):
    rng, covered, differs = np.random.default_rng(1), [], []
    for _ in range(300):
        treated = rng.random(600) < chance
        y = rng.random(600) < np.where(treated, 0.1 * ratio, 0.1)
        trial = {"treated": treated, "y": y, "small": (np.arange(600) < size) * 1}
        found = estimate(trial, "y", probability=chance, subgroups="small")
        if not found.subgroups["1"].withheld:
            covered.append(covers(found.subgroups["1"], 0.1 * (ratio - 1)))
            differs.append(found.subgroup_p_value < 0.05)
    assert len(covered) > 200 and np.mean(covered) >= 0.94 and np.mean(differs) <= 0.06


@pytest.mark.parametrize("size_of_event", [1, (100, 150, 400)])
def test_twenty_places_with_a_rare_outcome_are_covered(size_of_event):
    rng, treated, covered = np.random.default_rng(2), np.arange(200) < 20, []
    for _ in range(400):
        sizes = rng.choice(np.atleast_1d(size_of_event), 200)
        y = (rng.random(200) < np.where(treated, 0.1, 0.2)) * sizes
        found = estimate({"treated": treated, "y": y}, "y", probability="equal")
        covered.append(covers(found, -0.1 * np.mean(size_of_event)))
    assert 0.93 <= np.mean(covered) <= 0.98


def test_twenty_clusters_with_a_rare_outcome_are_covered():
    rng, covered = np.random.default_rng(3), []
    for _ in range(600):
        cluster = np.repeat(np.arange(20), rng.integers(5, 61, 20))
        treated, risk = cluster < 10, rng.beta(0.4, 3.6, 20)[cluster]
        y = rng.random(len(cluster)) < np.where(treated, risk / 2, risk)
        trial = {"treated": treated, "y": y, "class": cluster}
        covered.append(covers(estimate(trial, "y", probability=0.5, cluster="class"), -0.05))
    assert 0.935 <= np.mean(covered) <= 0.975


@pytest.fixture
def sites():
    """Two sites, treated at 20% and 80%, whose outcomes differ by 5. There is no effect."""
    site = np.arange(400) // 200
    treated = np.arange(400) % 10 < np.where(site, 8, 2)
    y = 5 * site + np.random.default_rng(4).normal(size=400)
    return pd.DataFrame({"site": site, "treated": treated * 1, "y": y})


@pytest.mark.parametrize("estimator", ["aipw", "hajek"])
def test_equal_chances_are_a_share_for_each_stratum(sites, estimator, cli, tmp_path):
    sites.to_csv(tmp_path / "sites.csv", index=False)
    words = "--outcome", "y", "--probability", "equal", "--strata", "site", "--estimator", estimator
    found = cli("estimate", tmp_path / "sites.csv", *words, "--json").json
    within = sites.groupby(["site", "treated"]).y.mean().unstack().diff(axis=1)[1].mean()
    assert found["effect"] == pytest.approx(within, abs=0.02 if estimator == "aipw" else 1e-12)
    assert found["interval"][0] < 0 < found["interval"][1]


@pytest.mark.parametrize("options", [{"draw": Draw(strata=("site",))}, {"subgroups": "site"}])
def test_one_chance_for_strata_that_had_several_is_refused(sites, options):
    with pytest.raises(InputError, match=r"40 people in one stratum .* --probability equal"):
        estimate(sites, "y", probability=0.5, **options)


@pytest.mark.parametrize(
    ("column", "options", "cause"),
    [("treated", {}, "a copy of the arm"), ("copy", {"covariates": "copy"}, "'copy'")],
)
def test_an_interval_of_no_width_is_withheld(column, options, cause):
    trial = {"treated": np.arange(400) % 2, "copy": np.random.default_rng(5).random(400) < 0.3}
    found = estimate({**trial, "y": trial[column]}, "y", probability=0.5, **options)
    assert found.interval == UNBOUNDED and np.isnan(found.p_value)
    assert found.verdict.startswith("No conclusion") and cause in found.verdict


def test_a_yes_or_no_outcome_changes_by_at_most_one():
    trial = {"treated": [1, 1, 1, 0, 0, 0], "y": [1, 1, 0, 0, 0, 0], "came": [1, 0, 0, 0, 0, 0]}
    found = estimate(trial, "y", probability=0.5, take_up="came")
    assert found.interval[1] == 1
    assert "more than a yes-or-no outcome can change" in found.take_up.withheld


@pytest.fixture
def term():
    """A ledger of six steps, and records in which people fail at every step."""
    ledger, rng = Ledger(), np.random.default_rng(6)
    for step in range(1, 7):
        ids = range(40 * step - 40, 40 * step)
        arms = ("control", "offered")
        rows = [LedgerEntry(arms[id % 2], step, str(id), chance=0.5, prediction=0.3) for id in ids]
        ledger = ledger.with_run(step, rows)
    fails_at = np.arange(240) // 40 + rng.geometric(0.15, 240)
    rows = [(id, t, t == at) for id, at in enumerate(fails_at) for t in range(1, min(at, 6) + 1)]
    return ledger, pd.DataFrame(rows, columns=["id", "step", "failed"])


@pytest.mark.parametrize("last", [1, 3, 5])
@pytest.mark.parametrize("missing", ["refuse", "at-random"])
def test_records_that_end_before_the_ledger_does_are_refused(term, last, missing):
    ledger, records = term
    with pytest.raises(InputError, match=f"end at step {last}, but the ledger ran to step 6"):
        estimate(ledger, "failed", outcomes=records[records.step <= last], missing=missing)


def test_one_groups_records_that_end_early_are_refused(term):
    ledger, records = term
    records = records.assign(group=records.id % 3).query("group > 0 or step < 4")
    with pytest.raises(InputError, match="one group's records end at step 3"):
        estimate(ledger, "failed", outcomes=records)


def test_someone_who_left_safely_did_not_fail(term):
    ledger, records = term
    whole = estimate(ledger, "failed", outcomes=records)
    leaves = ~records.groupby("id").failed.transform("any") & (records.id < 120)
    records = records.assign(left=leaves & (records.step == 4))[~leaves | (records.step <= 4)]
    assert estimate(ledger, "failed", outcomes=records, exited="left").interval == whole.interval
    with pytest.raises(InputError, match="followed to the end"):
        estimate(ledger, "failed", outcomes=records)


def test_a_draw_takes_records_by_step_too(term):
    records, draw = term[1], {"id": np.arange(240), "treated": np.arange(240) % 2}
    by_person = records.groupby("id", as_index=False).failed.any()
    one, other = (
        estimate(draw, "failed", outcomes=t, probability=0.5) for t in (records, by_person)
    )
    assert one.interval == other.interval


def test_options_come_in_groups_or_one_by_one(sites):
    layout = TrialLayout(probability="equal", draw=Draw(strata=("site",)))
    grouped = estimate(sites, "y", layout=layout, plan=AnalysisPlan(confidence=0.9), seed=3)
    flat = estimate(sites, "y", **vars(layout), confidence=0.9, seed=3)
    assert grouped.to_dict() == flat.to_dict()
    with pytest.raises(InputError, match="subgroups"):
        estimate(sites, "y", subgroup="site")


@pytest.mark.parametrize(
    ("change", "better", "opening"),
    [
        (0.3, None, "The programme did harm, if “y” is something to prevent. It raised “y” by"),
        (0.3, "lower", "The programme did harm. It raised"),
        (0.3, "higher", "The programme helped. It raised"),
        (-0.3, "lower", "The programme helped. It lowered"),
        (0, "lower", "The trial does not show whether the programme works."),
    ],
)
def test_the_text_opens_with_the_verdict(change, better, opening):
    treated = np.arange(400) % 2
    y = np.arange(400) // 2 % 10 < 5 + 10 * change * treated
    found = estimate({"treated": treated, "y": y}, "y", probability=0.5, better=better)
    assert " ".join(repr(found).split()).startswith(opening)
    assert f"by {100 * abs(change):.1f} percentage points" in found.verdict
