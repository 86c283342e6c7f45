"""The held-out AUC, and the records that would make it untrue."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from forestall.fieldwork import backtest, fit
from forestall.instances import synthetic_marks, synthetic_panel
from forestall.models import InputError


@pytest.fixture(scope="module")
def marks():
    table = synthetic_marks(800, late=0, seed=1)
    return pd.DataFrame({name: column.tolist() for name, column in table.columns.items()})


def ever_failed(records):
    return records.groupby("id")["failed"].transform("max")


def last_step(records):
    return records.groupby("id")["step"].transform("max")


@pytest.mark.parametrize("options", [{"covariates": ["mark"]}, {"bootstrap": 0}], ids=str)
def test_the_auc_is_that_of_a_library_within_each_step_and_fold(marks, options):
    fitted = fit(marks, **options)
    rows = marks.assign(ever=ever_failed(marks), score=fitted.learned.held_out)
    by_step = [own for _, own in rows.groupby(["step", fitted.learned.fold[fitted.panel.person]])]
    by_step = [own for own in by_step if own["ever"].any()]
    aucs = [roc_auc_score(own["ever"], own["score"]) for own in by_step]
    pairs = [own["ever"].sum() * (1 - own["ever"]).sum() for own in by_step]
    assert fitted.auc == pytest.approx(
        [np.average(aucs[:5], weights=pairs[:5]), np.average(aucs, weights=pairs)]
    )
    assert 0.58 < fitted.auc[1] < 0.9


@pytest.mark.parametrize("model", ["beta", "rates"])
def test_a_model_of_warnings_predicts_what_its_problem_does(model):
    fitted = fit(synthetic_panel(20_000, 4), model=model, bootstrap=0)
    lattice, panel = fitted.problem(budget=1, timing="replan").lattice, fitted.panel
    worth = lattice.gain[lattice.index(panel.step, panel.count, panel.latest * 1)]
    assert np.abs(1 / (1 + np.exp(-fitted.learned.held_out)) - worth).mean() < 0.003


LEAKS = {
    "the outcome": ever_failed,
    "the outcome, as a label": lambda r: np.where(ever_failed(r), "withdrew", "passed"),
    "a grade that only finishers have": lambda r: (50 + r["id"] % 40).mask(ever_failed(r) == 1),
    "a status in the last row": lambda r: np.where(r["failed"], "withdrawn", "enrolled"),
    "the length of the history": last_step,
    "the days followed": lambda r: 30 * last_step(r) - r["id"] % 30,
}


@pytest.mark.parametrize("leak", LEAKS)
def test_a_column_that_holds_the_outcome_is_named(marks, leak):
    with pytest.raises(InputError, match="the column 'extra' seems to hold the outcome"):
        fit(marks.assign(extra=LEAKS[leak](marks)), covariates=["mark", "extra", "part_time"])


def test_a_date_of_leaving_that_is_known_in_advance_is_no_leak(marks):
    rows = marks.assign(due=2 + marks["id"] % 6).query("step <= due")
    rows = rows.assign(exited=rows["step"] == rows["due"])
    assert 0.6 < fit(rows, covariates=["mark", "due"]).auc[1] < 0.9


def test_a_leaking_score_or_signal_is_named_too_in_a_backtest(marks):
    with pytest.raises(InputError, match="'office' seems to hold the outcome"):
        fit(marks.assign(office=-ever_failed(marks)), score="office")
    with pytest.raises(InputError, match="'signal' seems to hold the outcome"):
        backtest(marks.assign(signal=marks["failed"]), marks)


def test_an_auc_that_cannot_be_measured_is_withheld_with_the_cause(marks):
    only_failures = fit(marks[ever_failed(marks) == 1], covariates=["mark"])
    assert only_failures.auc == (None, None) and only_failures.to_dict()["auc"] is None
    assert "withheld: everyone who was followed to the end failed" in repr(only_failures)
    few = {"id": range(30), "step": [1] * 30, "x": [9] * 4 + [0] * 26, "failed": [1] * 4 + [0] * 26}
    assert "withheld: too few people failed" in repr(fit(few, score="x"))


@pytest.mark.parametrize("duration", ["step", "step * 1.5", "step + 1"])
def test_one_row_for_each_person_is_refused_with_the_way_to_reshape_it(marks, duration):
    people = marks.groupby("id").tail(1).assign(step=lambda rows: rows.eval(duration))
    for table in (people, people.rename(columns={"step": "duration"})):
        with pytest.raises(InputError, match=r"one row for each person.* Repeat each person's row"):
            fit(table, covariates=["mark"])


def test_a_test_cohort_with_no_failures_is_refused(marks):
    with pytest.raises(InputError, match="nobody in the test cohort failed"):
        backtest(marks, marks[ever_failed(marks) == 0])


@pytest.mark.filterwarnings("error")
def test_fitting_a_score_gives_no_warning(marks):
    assert fit(marks, covariates=["mark"]).model == "score"
