import numpy as np
import pandas as pd
import pytest

from forestall.fieldwork.backtesting.backtest import backtest
from forestall.fieldwork.fitting.fit import fit
from forestall.fieldwork.panel import Panel
from forestall.fieldwork.rosters.roster import roster
from forestall.instances.synthetic_panel import synthetic_panel
from forestall.models import BetaPrior, InputError, Signal
from forestall.plots import plot


def cohort(size, seed, steps=5):
    return pd.DataFrame(dict(synthetic_panel(size, steps, relapse=0.2, seed=seed).columns))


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
    everyone = backtest(fitted, test, 1)
    assert list(everyone.prevented.values()) == pytest.approx([test["failed"].sum()] * 5)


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
    report = cli("backtest", "--train", path, "--test", path, "--budget", 0.1, "--json").json
    assert report["prevented"]["default"] > report["prevented"]["random"] > 0
    assert report["prevented"]["act_at_once"] > report["prevented"]["random"]
    assert "nobody in the records was treated" in report["assumption"]


def test_the_plot_has_a_panel_for_each_budget(fitted, test):
    assert len(plot(backtest(fitted, test)).axes) == 3


def test_the_default_on_the_open_university_cohorts(shared_data):
    cohorts = [rows for _, rows in pd.read_csv(shared_data / "oulad_panel.csv").groupby("cohort")]
    runs = pd.concat(backtest(*cohorts[at : at + 2]).to_frame() for at in range(0, 8, 2))
    table = runs.pivot_table("prevented", "budget", "policy", "sum")
    assert table["act_at_once"].round().tolist() == [88, 175, 293]
    assert table["default"].sum() >= 690
    assert (table["default"] >= 0.95 * table["act_at_once"]).all()


def test_the_fixed_plan_fills_its_places_when_fewer_give_a_warning():
    train, test = cohort(4000, 1, steps=1), cohort(1000, 2, steps=1)
    test.loc[test["id"] % 2 == 0, "signal"] = 0
    assert 100 < test["signal"].sum() < 200
    runs = backtest(train, test, 0.1).to_frame().set_index("policy")
    assert runs["treated"]["fixed_plan"] == pytest.approx(100)
