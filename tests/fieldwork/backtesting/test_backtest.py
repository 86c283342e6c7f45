from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from forestall.fieldwork.backtesting.backtest import backtest
from forestall.fieldwork.fitting.fit import fit
from forestall.fieldwork.ledger import Ledger
from forestall.fieldwork.panel import Panel
from forestall.fieldwork.rosters.roster import roster
from forestall.instances.synthetic_panel import synthetic_marks, synthetic_panel
from forestall.models import (
    BetaPrior,
    Chain,
    Group,
    InputError,
    OverTimeAllocation,
    Signal,
    StepCap,
    Treatment,
    TreatmentParity,
)
from forestall.plots import plot


def cohort(size, seed, steps=5):
    return pd.DataFrame(dict(synthetic_panel(size, steps, relapse=0.2, seed=seed).columns))


def marks(*arguments, **options):
    table = synthetic_marks(*arguments, **options)
    return pd.DataFrame({name: column.tolist() for name, column in table.columns.items()})


def played(problem, records, **columns):
    """The ids that rosters list, each made with only the records up to its step."""
    ledger, listed = Ledger(), []
    for step in range(1, records["step"].max() + 1):
        today = records[records["step"] <= step]
        outcomes = today.columns.intersection(["failed", "exited"])
        today = today.assign(**today[outcomes].where(today["step"] < step, axis=0))
        week = roster(problem, today, ledger=ledger, **columns)
        ledger = week.ledger
        listed.append(list(week.ids))
    return listed


@pytest.fixture(scope="module")
def scored():
    return fit(marks(1500, 4, seed=1), covariates=["mark", "part_time"])


@pytest.fixture(scope="module")
def fitted():
    return fit(cohort(4000, 1), model="rates", bootstrap=0)


@pytest.fixture(scope="module")
def test():
    return cohort(1000, 2)


def test_the_policies_that_need_no_model_match_a_count_by_hand(fitted, test):
    people = test.groupby("id").agg(warned=("signal", "first"), failed=("failed", "max"))
    warned, quiet = (people["failed"][people["warned"] == value] for value in (1, 0))
    few, many = (backtest(fitted, test, share).prevented for share in (0.0505, 0.9))
    assert few["random"] == pytest.approx(0.0505 * people["failed"].sum())
    assert few["act_at_once"] == pytest.approx(50.5 * warned.mean())
    assert many["act_at_once"] == pytest.approx(warned.sum() + (900 - len(warned)) * quiet.mean())


def test_the_default_is_what_weekly_rosters_achieve_on_average(fitted, test):
    problem, failing = fitted.problem(budget=400, size=1000), set(test["id"][test["failed"] == 1])
    prevented = []
    for seed in range(8):
        weeks = []
        for step in range(1, 6):
            today = test[test["step"] <= step]
            today = today.assign(failed=today["failed"].where(today["step"] < step))
            weeks.append(roster(problem, today, earlier=weeks, seed=seed))
        prevented.append(sum(person in failing for week in weeks for person in week.ids))
    error = 1 + 4 * np.std(prevented) / 8**0.5  # the 1 is for rounding to whole people
    expected = backtest(fitted, test, 0.4).prevented["default"]
    assert np.mean(prevented) == pytest.approx(expected, abs=error)


@pytest.mark.parametrize("step", [1, 2, 3])
def test_no_policy_sees_the_future(step):
    rare = {"prior": BetaPrior(0.1, 2), "signal": Signal()}  # so that spending is spread out
    fitted = fit(synthetic_panel(3000, 5, **rare), model="rates", bootstrap=0)
    test = pd.DataFrame(dict(synthetic_panel(1000, 5, seed=1, **rare).columns))
    past = test[test["step"] <= step]
    doomed = past.assign(failed=past["failed"] | (past["step"] == step))
    real, other = (backtest(fitted, t, (0.1, 0.13), horizon=6).replays for t in (test, doomed))
    for one, twin in zip(real, other, strict=True):
        assert one.treated[:step].tolist() == twin.treated[:step].tolist()
        assert one.promised == twin.promised
    assert any(run.policy == "default" and run.treated[step:].any() for run in real)


def test_the_promise_is_kept_when_the_cohorts_are_alike(fitted):
    result = backtest(fitted, cohort(30_000, 3), 0.4)
    assert result.prevented["default"] == pytest.approx(result.promised["default"], rel=0.06)
    assert result.prevented["default"] > 1.05 * result.prevented["act_at_once"]
    assert all(run.treated.sum() <= 12_000 * (1 + 1e-9) for run in result.replays)


def test_no_budget_prevents_nothing_and_a_full_one_everything(fitted, test):
    assert set(backtest(fitted, test, 0).prevented.values()) == {0}
    everyone = backtest(fitted, test, 1).prevented
    assert everyone.pop("top_each_step") < test["failed"].sum()  # some fail before their turn
    assert list(everyone.values()) == pytest.approx([test["failed"].sum()] * 5)


def test_a_failure_at_the_horizon_does_not_count(fitted, test):
    result = backtest(fitted, test, 1, horizon=3)
    in_time = test.query("step < 3")["failed"].sum()
    assert in_time < test.query("step <= 3")["failed"].sum()
    assert (result.failures, result.prevented["act_at_once"]) == (in_time, pytest.approx(in_time))


def test_the_rivals_take_the_top_of_the_offices_own_score():
    past, later = (marks(800, 4, late=0, seed=seed).fillna({"mark": 0}) for seed in (1, 2))
    later["mark"] += np.random.default_rng(0).random(len(later)) / 2  # so that nobody ties
    failing, each_step = set(later["id"][later["failed"] == 1]), set()
    for _, rows in later.groupby("step"):
        each_step |= set(rows[~rows["id"].isin(each_step)].nsmallest(20, "mark")["id"])
    at_once = set(later[later["step"] == 1].nsmallest(80, "mark")["id"])
    prevented = backtest(past, later, 0.1, score="mark").prevented
    assert prevented["act_at_once"] == pytest.approx(len(at_once & failing))
    assert prevented["top_each_step"] == pytest.approx(len(each_step & failing))


@pytest.mark.parametrize("timing", [None, "at-once", "evenly"])
def test_the_figure_is_that_of_playing_the_term_through_rosters(scored, timing):
    later = marks(600, 4, seed=2)
    later.loc[later["step"] == 3, "signal"] = later["id"] % 2  # unlike the model's cohort
    problem = scored.problem(budget=0.15, **({"timing": timing} if timing else {}))
    result = backtest(problem, later) if timing else backtest(scored, later, 0.15)
    weeks, failing = played(problem, later), set(later["id"][later["failed"] == 1])
    assert result.replays[0].treated.tolist() == list(map(len, weeks))
    assert result.replays[0].prevented.tolist() == [len(failing & set(week)) for week in weeks]
    assert "At step 3: This cohort is unlike" in result.warnings[0]
    if timing:
        first = len(weeks[0]) / sum(map(len, weeks))
        assert first == pytest.approx(1 if timing == "at-once" else 0.25, abs=0.06)


@pytest.mark.parametrize("seed", range(6))
def test_so_it_is_with_late_entrants_exits_groups_treatments_and_caps(seed):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(dict(synthetic_panel(150, 4, exiting=0.1, seed=seed).columns))
    rows = rows.assign(step=rows["step"] + (rows["id"] % 5 == 0)).query("step <= 4")
    rows["group"], rows["state"] = np.where(rows["id"] % 2, "a", "b"), rows["signal"].astype(str)
    rows = pd.concat([rows, rows[rows["id"] % 14 == 1].assign(group="b")])
    chain = Chain(["0", "1"], [0.8, 0.2], [0.01, 0.2], [[0.8, 0.2], [0.4, 0.6]])
    people = [{"prior": BetaPrior(0.5, 8), "prior_step": 1}, {"chain": chain}][seed % 2]
    problem = OverTimeAllocation(
        **people,
        horizon=5,
        budget=random.uniform(20, 50),
        groups=[Group("a", 75), Group("b", 75, cost=1.5)],
        treatments=[Treatment("call", 1, 0.4), Treatment("tutor", 2, 0.9)][: 2 * (seed % 3 > 0)],
        constraints=[StepCap(random.uniform(8, 15))],
        timing=["replan", "at-once", "evenly"][seed // 2],
    )
    result, weeks = backtest(problem, rows, seed=0), played(problem, rows)
    default, ids = result.replays[0], np.array(result.outcomes.panel.ids, int)
    assert default.treated.tolist() == list(map(len, weeks))
    assert sorted(ids[default.chance > 0]) == sorted(id for week in weeks for id in week)


def test_every_policy_keeps_the_programmes_constraints():
    past, later = (marks(400, 3, late=0, seed=seed) for seed in (1, 2))
    fitted = fit(Panel.of(past, group="part_time"), covariates=["mark"])
    rules = [StepCap(30), TreatmentParity(0.02)]
    result = backtest(fitted.problem(budget=80, size=400, constraints=rules), later)
    reach = pd.DataFrame(result.by_group()).eval("share = treated / people").groupby("policy")
    assert result.policies == ["default", "act_at_once", "top_each_step", "random"]
    assert all(run.treated.max() <= 30 + 1e-9 for run in result.replays)
    assert result.replays[1].treated.tolist() == [30, 30, 20]
    assert (reach["share"].agg(np.ptp) <= 0.02 + 1e-9).all()


def test_the_rivals_of_another_objective_go_by_risk():
    past, later = (marks(300, 2, late=0, seed=seed) for seed in (1, 2))
    fitted = fit(Panel.of(past, group="part_time"), covariates=["mark"])
    result = backtest(fitted.problem(budget=0.1, objective="max-min"), later)
    assert [run.treated.tolist() for run in result.replays[1:3]] == [[30, 0], [15, 15]]


def test_each_course_is_judged_to_its_own_end():
    def courses(seed):
        parts = [cohort(500, seed + steps, steps).assign(course=steps) for steps in (2, 5)]
        return Panel.of(pd.concat(parts).eval("id = id + 1000 * course"), group="course")

    result = backtest(courses(0), courses(10), 1)
    assert result.censored == 0
    assert result.promised["default"] == pytest.approx(result.failures, rel=0.15)


def test_a_student_in_two_courses_takes_one_place(fitted, test):
    twice = Panel.of(pd.concat([test.assign(course=name) for name in "ab"]), group="course")
    result = backtest(fitted, twice, 0.1)
    for report in (result, fit(twice, bootstrap=0, model="beta")):
        assert report.facts()["people, once each across groups"] == test["id"].nunique()
    for run in result.replays[:3]:
        assert run.treated.sum() == pytest.approx(100)
        assert run.chance.reshape(2, -1).sum(axis=0).max() <= 1


def test_the_reach_by_group_adds_up_and_matches_pandas(scored):
    later = marks(500, 4, seed=3)
    result = backtest(scored, later, 0.2, by="entry_route")
    table = pd.DataFrame(result.by_group()).query("policy == 'default'").set_index("group")
    by_route = later.groupby("entry_route")
    assert table["people"].to_dict() == by_route["id"].nunique().to_dict()
    assert table["failures"].to_dict() == by_route["failed"].sum().to_dict()
    assert table["reached"].sum() == result.prevented["default"]


def test_the_intervals_are_as_wide_as_the_spread_between_cohorts(fitted):
    problem = replace(fitted.problem(budget=0.3), timing="replan")
    results = [backtest(problem, cohort(1000, seed)) for seed in range(10, 50)]
    own = np.array([(run.prevented["default"], *run.interval("default")) for run in results])
    for figure, low, high in (own.T, np.array([run.lead("top_each_step") for run in results]).T):
        assert ((low <= figure.mean()) & (figure.mean() <= high)).mean() >= 0.875
        assert (high - low).mean() < 1.5 * 3.92 * figure.std()


def test_the_test_cohort_may_run_longer_or_lack_a_group():
    train, test = cohort(600, 1, steps=3), cohort(200, 2, steps=5).assign(site="north")
    train["site"] = np.where(train["id"] % 2, "north", "south")
    result = backtest(Panel.of(train, group="site"), Panel.of(test, group="site"), 0.5)
    assert result.horizon == 6 and result.replays[0].treated.sum() == pytest.approx(100)


def test_bad_input_is_named(fitted, test):
    with pytest.raises(InputError, match=r"For 10%, write 0\.1"):
        backtest(fitted, test, 10)
    with pytest.raises(InputError, match="failed"):
        backtest(fitted, test.drop(columns="failed"))
    with pytest.raises(InputError, match="marks a treatment"):
        backtest(fitted, test.assign(treated=test["signal"]))


def test_the_command_states_its_assumption(cli, test, tmp_path):
    test.to_csv(path := tmp_path / "panel.csv", index=False)
    cohort(len(test["id"].unique()), seed=9).to_csv(past := tmp_path / "past.csv", index=False)
    report = cli("backtest", "--train", past, "--test", path, "--budget", 0.1, "--json").json
    assert report["prevented"]["default"] > report["prevented"]["random"] > 0
    assert report["prevented"]["act_at_once"] > report["prevented"]["random"]
    assert "nobody in the records was treated" in report["assumption"]


def test_the_plot_has_a_panel_for_each_budget(fitted, test):
    assert len(plot(backtest(fitted, test)).axes) == 3


def test_the_fixed_plan_fills_its_places_when_fewer_give_a_warning():
    train, test = cohort(4000, 1, steps=1), cohort(1000, 2, steps=1)
    test.loc[test["id"] % 2 == 0, "signal"] = 0
    assert 100 < test["signal"].sum() < 200
    runs = backtest(train, test, 0.1).to_frame().set_index("policy")
    assert runs["treated"]["fixed_plan"] == pytest.approx(100)
