"""Safe exits, and histories that stop with no cause."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from forestall.fieldwork import Ledger, Panel, backtest, fit, roster, simulate
from forestall.fieldwork.fitting.outcomes import Outcomes
from forestall.fieldwork.locating import locate
from forestall.instances import load, save, synthetic_panel
from forestall.models import InputError, StepCap
from forestall.solvers import solve

STEPS = 6
# By kind of person, the chances of failing at a step and, if they do not, of leaving safely.
# The frail fail a little faster, but most leave first, so far fewer of them ever fail.
FAILING, LEAVING = np.array([0.05, 0.06]), np.array([0.02, 0.6])
STAYING = (1 - FAILING) * (1 - LEAVING)
EVER_FAILING = FAILING * (1 - STAYING**STEPS) / (1 - STAYING)


def records(size, seed):
    random = np.random.default_rng(seed)
    ids, frail, parts = np.arange(size), random.integers(2, size=size), []
    for step in range(1, STEPS + 1):
        failed = random.random(len(ids)) < FAILING[frail]
        left = ~failed & (random.random(len(ids)) < LEAVING[frail])
        columns = {"id": ids, "step": step, "signal": frail, "failed": failed, "died": left}
        parts.append(pd.DataFrame(columns))
        ids, frail = ids[~failed & ~left], frail[~failed & ~left]
    return pd.concat(parts, ignore_index=True).astype(int)


@pytest.fixture(scope="module")
def past():
    return records(6000, 1)


@pytest.fixture(scope="module")
def later():
    return records(2000, 2)


@pytest.fixture(scope="module", params=[{"covariates": ["signal"]}, {"bootstrap": 0}], ids=str)
def fitted(request, past):
    return fit(past, exited="died", **request.param)


def test_a_treatment_is_worth_the_chance_of_failing_before_exit_and_horizon(fitted):
    problem = fitted.problem(budget=1, timing="replan")
    where = locate(problem, Panel.of({"id": [1, 2], "step": [1, 1], "signal": [0, 1]}), 1)
    assert problem.lattice.gain[where.state] == pytest.approx(EVER_FAILING, abs=0.025)
    if fitted.model == "score":
        assert expit(where.score) == pytest.approx(EVER_FAILING, abs=0.025)
    assert solve(problem).objective == pytest.approx(EVER_FAILING.mean(), rel=0.06)
    tenths = fitted.calibration()
    means = [np.average(tenths[name], weights=tenths["rows"]) for name in ("predicted", "observed")]
    assert means[0] == pytest.approx(means[1], rel=0.06)


def test_places_go_to_those_who_stay_in_danger(fitted, later):
    result = backtest(fitted, later, 0.25)
    assert result.prevented["default"] == pytest.approx(500 * EVER_FAILING[0], rel=0.15)
    assert result.promised["default"] == pytest.approx(500 * EVER_FAILING[0], rel=0.15)
    assert result.prevented["random"] == pytest.approx(500 * EVER_FAILING.mean(), rel=0.1)
    exits = later.query("step < @STEPS")["died"].sum()
    assert (result.censored, result.facts()["safe exits"]) == (0, exits)


def test_exits_reach_files_constraints_and_simulations(fitted, tmp_path):
    problem = fitted.problem(budget=0.3, timing="replan", constraints=[StepCap(0.1)])
    save(problem, path := tmp_path / "model.toml")
    assert load(path) == problem and problem.columns == {"exited": "died"}
    plan = solve(problem)
    assert plan.status == "optimal"
    assert solve(problem, "milp").objective == pytest.approx(plan.objective)
    simulated = simulate(problem.with_changes(constraints=()), size=10_000, cohorts=20)
    assert simulated.means["replanned"] == pytest.approx(3000 * EVER_FAILING[0], rel=0.1)


def test_someone_who_has_exited_is_never_listed(fitted, later):
    today = later[later["step"] == 1].assign(failed=0)
    week = roster(fitted.problem(budget=1, timing="at-once"), today, ledger=Ledger())
    assert set(week.ids) == set(today["id"][today["died"] == 0])


def test_fit_and_backtest_ask_why_histories_stop_and_read_the_answer_alike(past, later):
    unmarked, test = past.drop(columns="died"), later.drop(columns="died")
    question = "histories stop early.* --exited.* --early-stops"
    for table in (unmarked, unmarked.assign(exited=np.nan)):
        with pytest.raises(InputError, match=question):
            fit(table, bootstrap=0)
    with pytest.raises(InputError, match=question):
        backtest(fit(past, exited="died", bootstrap=0), test)

    for answer, fact in (("exited", "safe exits"), ("censored", "censored early")):
        learned = fit(test, early_stops=answer, bootstrap=0)
        result = backtest(learned, test, 0.25)
        counted = result.outcomes.exits if answer == "exited" else result.censored
        assert counted == learned.facts()[fact] == later.query("step < @STEPS")["died"].sum()
    marked = backtest(past, later, 0.25, exited="died", covariates=["signal"])
    answered = backtest(unmarked, test, 0.25, early_stops="exited", covariates=["signal"])
    assert answered.to_dict() == marked.to_dict()


def test_a_few_histories_may_stop_and_a_column_of_exits_explains_the_rest():
    few = fit(synthetic_panel(1000, censoring=0.002), bootstrap=0)
    assert 0 < few.facts()["censored early"] <= 20
    both = fit(synthetic_panel(1000, censoring=0.1, exiting=0.1), bootstrap=0).facts()
    assert min(both["censored early"], both["safe exits"]) > 200


def test_the_commands_take_the_column(cli, past, later, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    past.to_csv("past.csv", index=False)
    later.to_csv("later.csv", index=False)
    later.query("step == 1").drop(columns="failed").assign(failed="").to_csv("now.csv", index=False)
    replay = "backtest", "--train", "past.csv", "--test", "later.csv", "--budget", 0.25
    assert "--exited" in cli(*replay).err and "--exited" in cli("fit", "past.csv").err
    for answer in (("--exited", "died"), ("--early-stops", "exited")):
        prevented = cli(*replay, *answer, "--json").json["prevented"]
        assert prevented["default"] > 1.25 * prevented["random"]
    cli("fit", "past.csv", "--exited", "died", "--bootstrap", 0, "--budget", 1, "--out", "m.toml")
    listed = cli("roster", "m.toml", "now.csv", "--ledger", "ledger.csv", "--json").json["roster"]
    gone = set(later.query("step == 1 and died")["id"])
    assert listed and not gone & {int(row["id"]) for row in listed}


def test_what_exits_cannot_do_is_refused_by_name(past):
    with pytest.raises(InputError, match="safe exits, and in the model 'beta'"):
        fit(past, exited="died", model="beta")
    with pytest.raises(InputError, match="the panel's exited column"):
        fit(past, exited="died", covariates=["died"])
    with pytest.raises(InputError, match="unknown column 'dead'"):
        fit(past, exited="dead")
    with pytest.raises(InputError, match="id '7' exited at step 1, but has a later row"):
        Panel.of({"id": [7, 7], "step": [1, 2], "failed": [0, 0], "exited": [1, 1]})


def test_each_ending_gives_its_outcome():
    rows = {  # the last step, and its failed, exited and treated
        "failed": (2, 1, 0, 0),
        "failed, then died in the same step": (2, 1, 1, 0),
        "exited": (2, None, 1, 0),
        "finished": (3, 0, 0, 0),
        "lost": (2, 0, 0, 0),
        "treated, and failed": (2, 1, 0, 1),
        "treated, and exited": (2, 0, 1, 1),
        "treated, and finished": (3, 0, 0, 1),
    }
    table = [
        (id, step, *(marks if step == last else (0, 0, 0)))
        for id, (last, *marks) in rows.items()
        for step in range(1, last + 1)
    ]
    panel = Panel.of(pd.DataFrame(table, columns=["id", "step", "failed", "exited", "treated"]))
    known = dict(zip(panel.ids, Outcomes(panel).known[panel.first_row], strict=True))
    assert np.array_equal([known[id] for id in rows], [1, 1, 0, 0, *[np.nan] * 4], equal_nan=True)
