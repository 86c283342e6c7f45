"""A trial over time with real people: rosters, the ledger and the estimate."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from forestall.fieldwork import Ledger, estimate, fit, roster
from forestall.fieldwork.ledger import LedgerEntry
from forestall.fieldwork.rosters.trial.drawing import draw_people
from forestall.fieldwork.rosters.trial.planning import TrialPlanner
from forestall.instances import read_ledger, save
from forestall.models import (
    BetaPrior,
    Group,
    GroupCap,
    InputError,
    OverTimeTrial,
    StepCap,
    StepFloor,
)
from forestall.plots.pages import report_page

TRIAL = OverTimeTrial(
    prior=BetaPrior(1, 4),
    prior_step=1,
    horizon=4,
    size=400,
    budget=80,
    efficacy=0.4,
    utility_share=0.8,
)


def records(seed, size=400, beta=4):
    """A term with no treatment in it: a row for each person and step, until they fail."""
    rng, rows = np.random.default_rng(seed), []
    for person, risk in enumerate(rng.beta(1, beta, size)):
        for step in (1, 2, 3):
            warned, failed = rng.random(2) < risk
            rows.append(
                (f"s{person}", step, int(warned), int(failed), "ab"[person % 2], person % 25)
            )
            if failed:
                break
    return pd.DataFrame(rows, columns=["id", "step", "signal", "failed", "group", "class"])


def run_term(trial, panel, seed=0, **options):
    ledger, listed = Ledger(), []
    for step in (1, 2, 3):
        today = roster(trial, panel, at=step, ledger=ledger, seed=seed, **options)
        ledger, listed = today.ledger, [*listed, *today.ids]
    return ledger, listed


def drawn(rng, size, effect=0.4, bias=0.0, name="p"):
    """A ledger of independent draws at uneven chances, with its outcomes."""
    risk, chance = rng.uniform(0.3, 0.8, size), rng.uniform(0.4, 0.9, size)
    won, ids = rng.random(size) < chance, [f"{name}{at}" for at in range(size)]
    entries = [
        LedgerEntry("offered" if w else "control", 1, id, chance=p, prediction=m)
        for w, id, p, m in zip(won, ids, chance, risk - bias, strict=True)
    ]
    failed = (rng.random(size) < risk) & ~(won & (rng.random(size) < effect))
    return Ledger().with_run(1, entries), pd.DataFrame({"id": ids, "y": failed.astype(int)})


def test_a_term_keeps_the_budget_and_never_lists_a_control():
    ledger, listed = run_term(replace(TRIAL, utility_share=0.9), records(0))
    controls = {entry.id for entry in ledger.enrolled if entry.in_control_arm}
    assert 76 <= len(listed) <= 80 and len(set(listed)) == len(listed)
    assert len(controls) > 20 and not controls & set(listed)
    assert len({entry.id for entry in ledger.enrolled}) == len(ledger.enrolled)
    assert all(0.01 <= e.chance <= 0.99 and 0 < e.prediction < 1 for e in ledger.enrolled)
    # Nor does a roster with no trial, however much money it has.
    rich = replace(TRIAL.allocation, budget=400)
    later = roster(rich, records(0), at=3, ledger=ledger).ids
    assert len(later) and not controls & set(later)


@pytest.mark.parametrize("seed", range(3))
def test_caps_and_floors_hold_however_the_lottery_falls(seed):
    def few_controls(view):
        return view.controls.sum() <= 30

    rules = [StepCap(40.5), StepFloor([10, 10, 10, 0]), GroupCap("b", 31), few_controls]
    groups = [Group("a", 200), Group("b", 200, cost=1.5)]
    trial = replace(TRIAL, size=None, groups=groups, constraints=rules, utility_share=0.7)
    ledger, _ = run_term(trial, records(seed), seed)
    by_step, by_group = Counter(), Counter()
    for entry in filter(lambda entry: entry.had_treatment, ledger.enrolled):
        by_step[entry.step] += 1.5 if entry.group == "b" else 1
        by_group[entry.group] += 1.5 if entry.group == "b" else 1
    assert all(10 <= by_step[step] <= 40.5 for step in (1, 2, 3))
    assert by_group["b"] <= 31 and 55 < by_group.total() <= 80
    assert 20 < sum(entry.in_control_arm for entry in ledger.entries) <= 30


def test_each_recorded_chance_is_the_true_one():
    planner = TrialPlanner(replace(TRIAL, size=20, budget=5, constraints=[StepCap(3.5)]))
    plan = planner.plan(1, np.array([13.0, 7.0]), *np.zeros((2, TRIAL.lattice.size)))
    rng, states = np.random.default_rng(0), np.repeat([1, 0], [7, 13])
    draws = [draw_people(plan, states, np.zeros(2, int), 0.01, rng) for _ in range(1000)]
    assert max(draw.treated.sum() for draw in draws) == 3
    assert all((draw.chances == draws[0].chances).all() for draw in draws)
    assert np.mean([d.treated for d in draws], axis=0) == pytest.approx(draws[0].chances, abs=0.05)


def test_a_step_is_drawn_once_and_needs_the_ledger():
    panel = records(1)
    first = roster(TRIAL, panel, at=1, seed=3)
    again = roster(TRIAL, panel, at=1, ledger=first.ledger.mark("declined", first.ids[:5]))
    assert len(first.ids) > 5 and len(again.ids) == len(again.controls) == 0
    assert list(roster(TRIAL, panel, at=1, seed=3).ids) == list(first.ids)
    assert roster(TRIAL, panel, at=1).seed != roster(TRIAL, panel, at=1).seed
    with pytest.raises(InputError, match="needs its ledger"):
        roster(TRIAL, panel, at=2, earlier=[first])
    assert "goes without this help" in report_page(first)


def test_a_design_that_cannot_be_met_lists_nobody():
    today = roster(replace(TRIAL, utility_share=1), records(1), at=1)
    assert not len(today.ids) and "out of reach" in today.obstacle


def test_a_cluster_stays_in_its_arm():
    panel = records(2)
    ledger, listed = run_term(TRIAL, panel, cluster="class")
    arms = {(entry.cluster, entry.in_control_arm, entry.chance) for entry in ledger.enrolled}
    assert len(arms) == len({cluster for cluster, *_ in arms}) > 20
    assert len({entry.step for entry in ledger.enrolled}) > 1 and 70 <= len(listed) <= 80
    assert estimate(ledger, "failed", outcomes=panel).clusters == len(arms)
    with pytest.raises(InputError, match="drew clusters"):
        roster(TRIAL, panel, at=3, ledger=ledger)


def test_the_estimate_is_the_weighted_comparison():
    ledger, outcomes = drawn(np.random.default_rng(0), 300)
    p, m = np.array([(entry.chance, entry.prediction) for entry in ledger.enrolled]).T
    won = np.array([entry.had_treatment for entry in ledger.enrolled])
    y = outcomes["y"].to_numpy()
    without = m[won].mean() + np.average((y - m)[~won], weights=(p / (1 - p))[~won])
    found = estimate(ledger, "y", outcomes=outcomes.sample(frac=1, random_state=0))
    assert found.effect == pytest.approx(y[won].mean() - without)
    assert found.prevented == pytest.approx(without * won.sum() - y[won].sum())
    assert found.efficacy == pytest.approx(1 - y[won].mean() / without)
    assert found.efficacy_interval[0] < found.efficacy < found.efficacy_interval[1]
    assert "Failures prevented" in report_page(found)


def test_it_agrees_with_weighted_least_squares():
    api = pytest.importorskip("statsmodels.api")
    ledger, outcomes = drawn(np.random.default_rng(1), 400)
    p = np.array([entry.chance for entry in ledger.enrolled])
    won = np.array([entry.had_treatment for entry in ledger.enrolled])
    weights = np.where(won, 1, p / (1 - p))
    theirs = api.WLS(outcomes["y"].to_numpy(), api.add_constant(won * 1.0), weights).fit(
        cov_type="HC2"
    )
    ours = estimate(ledger, "y", outcomes=outcomes, estimator="hajek")
    assert (ours.effect, ours.standard_error) == pytest.approx((theirs.params[1], theirs.bse[1]))


def test_re_planned_terms_are_unbiased_and_covered_under_a_wrong_prior():
    """Whole terms through `roster`. The benchmark runs 2,000 of them, on a faster path."""
    errors, covered = [], 0
    for seed in range(20):
        panel, rng = records(seed, beta=7), np.random.default_rng(seed)
        ledger, listed = run_term(TRIAL, panel, seed)
        ended = panel.groupby("id", as_index=False)["failed"].max()
        saved = ended["id"].isin([id for id in listed if rng.random() < 0.7])
        truth = ended["failed"][saved].sum()
        found = estimate(ledger, "failed", outcomes=ended.assign(failed=ended["failed"] * ~saved))
        errors.append(found.prevented - truth)
        covered += found.prevented_interval[0] <= truth <= found.prevented_interval[1]
    assert abs(np.mean(errors)) < 3 * np.std(errors) / len(errors) ** 0.5
    assert covered >= 17


def test_several_terms():
    rng = np.random.default_rng(2)
    (one, first), (two, second) = drawn(rng, 300), drawn(rng, 300)
    both = estimate([one, two], "y", outcomes=[first, second], subgroups="term")
    alone = estimate(one, "y", outcomes=first)
    assert (both.terms, both.people) == (2, 600)
    assert both.standard_error < 0.8 * alone.standard_error
    assert both.subgroups["1"].effect == pytest.approx(alone.effect)
    with pytest.raises(InputError, match="enrolled in two terms"):
        estimate([one, two], "y", outcomes=first)
    with pytest.raises(InputError, match="same lottery"):
        estimate([one, one], "y", outcomes=[first, first])


def test_take_up_is_read_from_the_ledger():
    ledger, outcomes = drawn(np.random.default_rng(3), 300)
    offered = [entry.id for entry in ledger.enrolled if entry.had_treatment]
    plain = estimate(ledger, "y", outcomes=outcomes)
    found = estimate(ledger.mark("declined", offered[:50]), "y", outcomes=outcomes)
    assert plain.take_up is None and found.effect == plain.effect
    assert found.take_up.effect == pytest.approx(plain.effect / (1 - 50 / len(offered)))


def test_slips_in_the_outcomes():
    ledger, outcomes = drawn(np.random.default_rng(4), 900)
    more = outcomes.assign(cluster=outcomes.index % 30, treated=1)
    assert estimate(ledger, "y", outcomes=more, cluster="cluster").clusters == 30
    with pytest.raises(InputError, match="Rename"):
        estimate(ledger, "y", outcomes=more, take_up="treated")
    with pytest.raises(InputError, match="mark success"):
        estimate(ledger, "y", outcomes=outcomes.assign(y=1 - outcomes["y"]))
    with pytest.raises(InputError, match="such as id p0"):
        estimate(ledger, "y", outcomes=outcomes[1:])
    assert estimate(ledger, "y", outcomes=outcomes[1:], missing="at-random").missing == 1
    assert estimate(ledger, "y", outcomes=outcomes.assign(y=outcomes["y"] * 7)).prevented is None
    with pytest.raises(InputError, match="records no lottery"):
        estimate(Ledger().with_run(1, [LedgerEntry("offered", 1, "a")]), "y", outcomes=outcomes)


def test_records_that_stop_at_the_treatment_are_no_outcomes():
    panel = records(6)
    ledger, _ = run_term(TRIAL, panel)
    by_person = panel.groupby("id", as_index=False)["failed"].max()
    whole = estimate(ledger, "failed", outcomes=panel.sample(frac=1, random_state=0))
    assert whole.effect == estimate(ledger, "failed", outcomes=by_person).effect
    renamed = panel.rename(columns={"id": "Patient No", "step": "Visit"})
    for options, advice in (({}, "--id"), ({"id": "Patient No"}, "--step")):
        with pytest.raises(InputError, match=advice):
            estimate(ledger, "failed", outcomes=renamed, **options)
    named = estimate(ledger, "failed", outcomes=renamed, id="Patient No", step="Visit")
    assert named.effect == whole.effect
    cut = panel[~(panel["step"] > panel["id"].map(ledger.treated_at()))]
    with pytest.raises(InputError, match="followed to the end"):
        estimate(ledger, "failed", outcomes=cut)


def test_records_of_courses_that_differ_in_length_and_share_students():
    panel = records(8).rename(columns={"group": "course"}).query("course == 'a' or step < 3")
    trial = replace(TRIAL, size=None, groups=[Group("a", 200), Group("b", 200, horizon=3)])
    ledger, _ = run_term(trial, panel, group="course")
    right = estimate(ledger, "failed", outcomes=panel.groupby("id", as_index=False)["failed"].max())
    assert estimate(ledger, "failed", outcomes=panel).effect == right.effect
    second = panel.query("course == 'a' and step == 1").assign(course="b", failed=1)
    both = pd.concat([second, panel], ignore_index=True)
    assert estimate(ledger, "failed", outcomes=both, group="course").effect == right.effect
    with pytest.raises(InputError, match="two groups"):
        estimate(ledger, "failed", outcomes=both)


def test_fit_learns_from_the_controls():
    """Treatment prevents every failure here, so only controls show the risk after a warning."""
    panel = records(7, size=3000)
    ledger, listed = run_term(replace(TRIAL, size=3000, budget=900, utility_share=0.9), panel)
    after = panel.assign(failed=panel["failed"] * (~panel["id"].isin(listed)))
    risks = [
        fit(rows, ledger=record, bootstrap=0).problem(budget=0.1).lattice.risk[1]
        for rows, record in ((panel, None), (after, ledger))
    ]
    assert risks[1] == pytest.approx(risks[0], abs=0.05) and risks[0] > 0.25


def test_commands(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(TRIAL, "trial.toml")
    records(5).to_csv("panel.csv", index=False)
    assert "--ledger" in cli("roster", "trial.toml", "panel.csv", "--at", 1).err
    for step in (1, 2, 3):
        words = "--at", step, "--ledger", "term.xlsx", "--out", f"{step}.csv", "--seed", 1
        assert cli("roster", "trial.toml", "panel.csv", *words).status == 0
    ledger = read_ledger("term.xlsx")
    assert set(pd.read_csv("1.csv")["id"]) == {
        id for id, at in ledger.treated_at().items() if at == 1
    }
    words = "--outcomes", "panel.csv", "--outcome", "failed", "--subgroups", "group"
    found = cli("estimate", "term.xlsx", *words, "--json", "--out", "effect.csv").json
    in_memory = estimate(run_term(TRIAL, records(5), 1)[0], "failed", outcomes=records(5))
    assert found["effect"] == pytest.approx(in_memory.effect)
    assert {"standard_error", "interval", "prevented", "efficacy"} <= found.keys()
