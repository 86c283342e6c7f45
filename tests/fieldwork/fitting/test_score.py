import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from forestall.fieldwork import Panel, fit
from forestall.fieldwork.locating import locate
from forestall.instances import load, save, synthetic_marks, synthetic_panel
from forestall.models import InputError, StepCap
from forestall.plots import plot
from forestall.solvers import solve

COVARIATES = ["mark", "entry_route", "part_time"]


def marks(*arguments, **options):
    table = synthetic_marks(*arguments, **options)
    return pd.DataFrame({name: column.tolist() for name, column in table.columns.items()})


def replanned(fitted, **options):
    return fitted.problem(budget=0.1, timing="replan", **options)


def fixed_risks(size, steps, log_odds, seed=0):
    """Each person has one x, and fails at each step with log-odds that depend on it alone."""
    random = np.random.default_rng(seed)
    x = random.normal(size=size)
    ends = random.geometric(expit(log_odds(x)))
    rows = pd.DataFrame({"id": np.arange(size), "x": x, "end": ends})
    rows = rows.merge(pd.DataFrame({"step": np.arange(1, steps + 1)}), "cross").query("step <= end")
    return rows.assign(failed=rows["step"] == rows["end"]).drop(columns="end")


def first_chances(problem, records):
    return expit(locate(problem, Panel.of(records), 1).score)


@pytest.fixture(scope="module")
def fitted():
    return fit(marks(2000, seed=1), covariates=COVARIATES)


@pytest.fixture(scope="module")
def later():
    return marks(400, seed=2)


@pytest.mark.parametrize("log_odds", [lambda x: x - 3, lambda x: 1.2 * abs(x) - 4])
def test_the_score_is_the_true_chance_of_failing_by_the_horizon(log_odds):
    problem = replanned(fit(fixed_risks(8000, 4, log_odds), covariates=["x"]))
    new = fixed_risks(2000, 1, log_odds, seed=1)
    truth = 1 - (1 - expit(log_odds(new["x"].to_numpy()))) ** 4
    assert np.abs(first_chances(problem, new) - truth).mean() < 0.015
    assert solve(replace(problem, budget=1)).objective == pytest.approx(truth.mean(), rel=0.06)


def test_the_instance_file_alone_gives_the_score(fitted, later, tmp_path):
    save(problem := replanned(fitted), path := tmp_path / "model.toml")
    assert load(path) == problem
    model, seen = tomllib.loads(path.read_text())["population"], later[later["step"] <= 3]
    total = model["baseline"][2]
    for term in model["terms"]:
        values, average = seen[term["column"]], term.get("average", 0)
        if "label" in term:
            values = (values == term["label"] if term["label"] else values.isna()) * 1.0
        values = values.clip(term["knots"][0], term["knots"][-1]) - average
        if term.get("relative"):
            by_step = values.groupby(seen["step"])
            values = values - by_step.transform("sum") / (by_step.transform("count") + 10)
        summary = {
            "now": lambda own: own.fillna(0).iloc[-1],
            "latest": lambda own: own.ffill().iloc[-1],
            "mean": lambda own: own.mean(),
            "recent": lambda own: own.fillna(0).ewm(alpha=0.4).mean().iloc[-1],
        }[term["summary"]]
        at = values.groupby(seen["id"]).agg(summary).fillna(0) + average
        total += np.interp(at, term["knots"], term["log_odds"])
        total += model["trend_weight"][2] * np.interp(at, term["knots"], term["trend"])
    assert locate(problem, Panel.of(later), 3).score == pytest.approx(total)


@pytest.mark.parametrize("step", [1, 2, 4])
def test_nothing_recorded_after_a_step_changes_a_digit_of_it(fitted, later, step):
    so_far = later[later["step"] <= step].assign(failed=0).sample(frac=1, random_state=0)
    whole, part = (locate(replanned(fitted), Panel.of(rows), step) for rows in (later, so_far))
    entered = whole.state >= 0
    assert whole.score[entered].tolist() == part.score.tolist()
    assert whole.state[entered].tolist() == part.state.tolist()


def test_no_column_is_used_unasked(later):
    leaking = later.assign(outcome=later.groupby("id")["failed"].transform("max"))
    plain, tempted = (replanned(fit(rows, covariates=["mark"])) for rows in (later, leaking))
    assert plain == tempted
    assert plain.population.columns == ("mark", "signal")


def test_a_blank_is_information_and_a_new_label_is_none():
    records = fixed_risks(3000, 3, lambda x: np.where(x > 1, -1, -4))
    records["essay"] = np.where(records["x"] > 1, np.nan, 60.0)
    records["route"] = np.where(records["id"] % 2, "School", "college")
    problem = replanned(fit(records, covariates=["essay", "route"]))
    new = {
        "id": [1, 2, 3],
        "step": [1] * 3,
        "essay": [None, 60, 60],
        "route": ["x", "y", "SCHOOL "],
    }
    assert first_chances(problem, new) == pytest.approx([0.61, 0.053, 0.053], abs=0.04)


@pytest.mark.parametrize("scale", [np.exp, np.negative])
def test_an_offices_score_is_calibrated_and_keeps_its_order(scale):
    def with_score(records):
        return records.assign(office=scale(records["x"])).drop(columns="x")

    problem = replanned(fit(with_score(fixed_risks(8000, 3, lambda x: x - 3)), score="office"))
    new = fixed_risks(2000, 1, lambda x: x - 3, seed=1)
    new.loc[new.index[:2], "x"] = 5, 6  # beyond any that it has seen
    chances = first_chances(problem, with_score(new))
    assert (np.diff(chances[np.argsort(new["x"])]) > 0).all()
    assert np.abs(chances - (1 - (1 - expit(new["x"] - 3)) ** 3)).mean() < 0.02


@pytest.mark.parametrize("options", [{"covariates": ["mark"]}, {"model": "rates", "bootstrap": 0}])
def test_the_treated_are_censored_and_a_trials_controls_stay_in(options):
    untouched = marks(8000, 4, late=0)
    won = untouched["id"] % 4 > 0  # of those who give a warning; the others are the controls
    treated = (untouched["signal"] * won).groupby(untouched["id"]).cummax()
    trial = untouched.assign(treated=treated, failed=untouched["failed"] * (1 - treated))

    def failing(records):
        fitted = fit(records, **options, early_stops="censored")
        return solve(fitted.problem(budget=1, timing="replan")).objective

    truth = untouched["failed"].sum() / 8000
    assert failing(trial) == pytest.approx(truth, rel=0.1)
    assert failing(trial.drop(columns="treated")) < 0.75 * truth


def test_cohorts_of_different_lengths_are_pooled_by_the_steps_left():
    cohorts = [fixed_risks(4000, steps, lambda x: 0.3 * x - 3, seed=steps) for steps in (2, 6)]
    fitted = fit(cohorts, covariates=["x"])
    assert (fitted.facts()["steps"], fitted.facts()["censored early"]) == ("2 to 6", 0)
    for steps in (2, 4, 6, 8):
        plan = solve(fitted.problem(budget=1, horizon=steps + 1, timing="replan"))
        assert plan.objective == pytest.approx(1 - 0.951**steps, rel=0.08)


@pytest.mark.parametrize(
    "options", [{"covariates": "signal"}, {"model": "beta"}, {"model": "rates"}]
)
def test_a_shorter_course_gains_nothing_from_steps_that_it_does_not_have(options):
    parts = [
        pd.DataFrame(dict(synthetic_panel(2000, steps, seed=steps).columns)).assign(course=course)
        for course, steps in {"long": 8, "short": 2}.items()
    ]
    records = pd.concat(parts)
    fitted = fit(Panel.of(records, group="course"), bootstrap=0, **options)
    problem = fitted.problem(budget=1, timing="replan")
    assert fitted.facts()["censored early"] == 0
    assert problem.lattice.last_steps.tolist() == [9, 3]
    each = solve(problem).by_step_and_group("benefit").sum(axis=0) / problem.sizes
    assert each == pytest.approx([part["failed"].sum() / 2000 for part in parts], rel=0.15)


def test_the_chain_takes_constraints_and_expects_late_entrants(fitted):
    plan = solve(replanned(fitted, constraints=[StepCap(0.03)]))
    assert plan.status == "optimal" and plan.spend.max() == pytest.approx(0.03)
    assert sum(plan.problem.arrivals[1:]) == pytest.approx(0.05, abs=0.015)


def test_the_report_says_how_well_it_predicts(fitted):
    report = fitted.to_dict()
    assert report["auc_at_step_1"] == fitted.auc[0] > 0.6
    assert report["covariates"][0]["column"] == "mark"
    assert len(plot(fitted).axes) == 2


def test_a_large_panel_is_sampled_without_bias(monkeypatch):
    monkeypatch.setattr("forestall.fieldwork.fitting.regression._MOST_CELLS", 30_000)
    records = fixed_risks(20_000, 3, lambda x: x - 4)
    chances = first_chances(replanned(fit(records, covariates=["x"])), records)
    assert chances.mean() == pytest.approx(records["failed"].sum() / 20_000, rel=0.1)


@pytest.mark.parametrize(("size", "steps"), [(3, 1), (12, 3)])
@pytest.mark.parametrize("option", ["covariates", "score"])
def test_tiny_panels_give_a_model_that_solves(size, steps, option):
    fitted = fit(fixed_risks(size, steps, lambda x: 0 * x + 1), **{option: "x"})
    assert 0 < solve(fitted.problem(budget=0.5)).objective <= 0.5
    assert "risk score" in repr(fitted) or "calibrated" in repr(fitted)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": ["mark", "Failed"]}, "the panel's failed column"),
        ({"score": "id"}, "the panel's id column"),
        ({"covariates": ["marks"]}, "Did you mean 'mark'"),
        ({"covariates": ["mark"], "score": "part_time"}, "not both"),
        ({"covariates": ["mark"], "model": "beta"}, "reads only warnings"),
        ({"covariates": ["same"]}, "nothing can be learned from 'same'"),
        ({"covariates": ["slip"]}, "row 5 .* holds '6O'"),
        ({"score": "entry_route"}, "column 'entry_route', holds"),
        ({"score": "same"}, "does not differ"),
    ],
)
def test_what_cannot_be_learned_from_is_refused(later, options, message):
    slip = later["mark"].astype(object).mask(later.index == 5, "6O")
    with pytest.raises(InputError, match=message):
        fit(later.assign(same=1, slip=slip).drop(columns="signal"), **options)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("horizon = 7", "horizon = 9", "fitted for a horizon of 7"),
        ('summary = "now"', 'summary = "next"', "unknown summary"),
        ("knots =", "nots =", "each of terms needs"),
        ("band_shares = [", "band_shares = [0.5,", "cuts has a list of 14 items, where 15"),
    ],
)
def test_a_damaged_file_is_refused(fitted, tmp_path, old, new, message):
    save(replace(replanned(fitted), arrivals=None), path := tmp_path / "model.toml")
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        load(path)
