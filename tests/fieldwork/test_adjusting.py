import numpy as np
import pandas as pd
import pytest

from forestall.fieldwork import Panel, fit
from forestall.fieldwork.adjusting import adjust
from forestall.fieldwork.locating import locate
from forestall.instances import synthetic_marks, synthetic_panel
from forestall.models import BetaPrior, Chain, OverTimeAllocation, Signal


def frame(table):
    return pd.DataFrame({name: column.tolist() for name, column in table.columns.items()})


def cohort(false_alarms, seed, size=4000):
    """About 15% are warned, and with 0.35 of false alarms, 45%. The risks are the same."""
    model = {"prior": BetaPrior(0.5, 14), "signal": Signal(0.03, 4)}
    records = frame(synthetic_panel(size, 5, **model, seed=seed))
    alarms = np.random.default_rng(99).random(len(records)) < false_alarms
    return records.assign(signal=records["signal"] | alarms)


def promised(problem, panel, people):
    return problem.lattice.gain[locate(problem, panel, 1).state[people]].mean()


@pytest.fixture(scope="module")
def fitted():
    return fit(cohort(0, seed=0), bootstrap=0)


@pytest.mark.parametrize("model", ["beta", "rates"])
def test_three_times_the_warnings_no_longer_double_the_promise(fitted, model):
    problem, panel = fitted.problem(budget=0.1, model=model), Panel.of(cohort(0.35, seed=1))
    warned = panel.signal[panel.first_row]
    truth = panel.failed[panel.last_row][warned].mean()
    adjusted = adjust(problem, panel, 1)
    assert f"{warned.mean():.0%} of signals so far are warnings, where 14%" in adjusted.warning
    assert promised(problem, panel, warned) > 1.7 * truth
    assert truth < promised(adjusted.problem, panel, warned) < 1.5 * truth


@pytest.mark.parametrize(("alarms", "size"), [(0, 4000), (0.1, 12)])
def test_a_like_cohort_or_a_few_people_change_nothing(fitted, alarms, size):
    problem, panel = fitted.problem(budget=0.1), Panel.of(cohort(alarms, seed=2, size=size))
    for step in (1, 3, 5):
        adjusted = adjust(problem, panel, step)
        assert adjusted.problem is problem and adjusted.warning is None


def test_no_later_row_and_no_outcome_is_read(fitted):
    problem, records = fitted.problem(budget=0.1, model="rates"), cohort(0.35, seed=1, size=500)
    so_far = records[records["step"] <= 2].drop(columns="failed")
    whole, part = (adjust(problem, Panel.of(rows), 2) for rows in (records, so_far))
    assert whole.problem == part.problem != problem


def test_a_score_is_shifted_when_a_trait_is_recorded_another_way():
    past, later = (frame(synthetic_marks(2000, seed=seed)) for seed in (1, 2))
    for records in (past, later):
        records["first"] = records.groupby("id")["mark"].transform("first")
    problem = fit(past.drop(columns="signal"), covariates=["first"]).problem(budget=0.1)
    assert adjust(problem, Panel.of(later), 1).warning is None

    panel = Panel.of(later.eval("first = first - 22"))
    adjusted, everyone = adjust(problem, panel, 1), panel.entry == 1
    truth = panel.failed[panel.last_row].mean()
    assert "are at high risk at this step" in adjusted.warning
    assert promised(problem, panel, everyone) > 1.8 * truth
    assert promised(adjusted.problem, panel, everyone) < 1.4 * truth


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"mark": lambda r: r["mark"] / 100}, "most values of 'mark' are outside"),
        ({"mark": np.nan}, "'mark' is blank for everyone"),
        ({"entry_route": "S"}, "most values of 'entry_route' are outside"),
        ({"signal": lambda r: r["id"] % 2}, "50% are warned at this step"),
    ],
)
def test_a_column_that_changed_its_meaning_is_named(change, words):
    records = frame(synthetic_marks(400, 2, late=0))
    problem = fit(records, covariates=["mark", "entry_route"]).problem(budget=0.1, timing="replan")
    assert words in adjust(problem, Panel.of(records.assign(**change)), 1).warning


def test_a_users_chain_gets_the_warning_and_is_left_alone():
    chain = Chain(["fine", "shaky"], [0.85, 0.15], [0.01, 0.2], [[0.9, 0.1], [0.4, 0.6]])
    problem = OverTimeAllocation(chain=chain, horizon=4, budget=0.1)
    table = {"id": range(100), "step": [1] * 100, "state": ["shaky"] * 45 + ["fine"] * 55}
    adjusted = adjust(problem, Panel.of(table), 1)
    assert adjusted.problem is problem
    assert "45% are at high risk at this step, where 15% were expected" in adjusted.warning
