import numpy as np
import pandas as pd
import polars as pl
import pytest

from forestall.base.errors import InputError
from forestall.fieldwork.panel import NEVER, Panel
from forestall.instances.synthetic_panel import synthetic_panel

NAMES = ("id", "step", "signal", "failed", "site")


def table(*rows):
    return dict(zip(NAMES, map(list, zip(*rows, strict=True)), strict=False))


def test_rows_in_any_order_are_sorted_and_counted():
    rows = [("b", 2, 1, 1), ("007", 1, 1, 0), ("b", 1, 0, 0), ("007", 3, 1, 0), ("007", 2, 0, 0)]
    panel = Panel.of(table(*rows))
    assert (panel.ids, panel.groups, panel.last_step) == (("007", "b"), ("all",), 3)
    assert panel.row.tolist() == [1, 4, 3, 2, 0]
    assert panel.person.tolist() == [0, 0, 0, 1, 1]
    assert panel.count.tolist() == [1, 1, 2, 0, 1]
    assert panel.failed[panel.last_row].tolist() == [False, True]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_counts_match_pandas_on_a_shuffled_frame(frame):
    plain = pd.DataFrame(dict(synthetic_panel(300, censoring=0.1).columns))
    plain["count"] = plain.groupby("id")["signal"].cumsum()
    shuffled = plain.sample(frac=1, random_state=0).rename(columns={"id": "Student No"})
    panel = Panel.of(frame(shuffled.to_dict("list")), id="student_no")
    assert np.array_equal(panel.count, shuffled["count"].to_numpy()[panel.row])
    assert np.array_equal(panel.step, plain["step"])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("x", 1, 0, 0), ("x", 2, 0, 0), ("x", 2, 1, 0)], "id 'x' has two rows for step 2: row 2"),
        ([("x", 1, 0, 1), ("x", 2, 0, 0)], "id 'x' failed at step 1, but has a later row"),
        ([("x", 0, 0, 0)], "column 'step', holds '0', which is not a step"),
        ([("x", 1.5, 0, 0)], "holds '1.5', which is not a step"),
        ([("x", 20240131, 0, 0)], "past the limit of 2,999 steps"),
        ([("x", 1, 2, 0)], "column 'signal', holds '2'"),
        ([("x", 1, 0, 2)], "column 'failed', holds '2'"),
        ([("x", 1, 0, None), ("y", 2, 0, 0)], "row 1 .* column 'failed', has no value"),
        ([(" ", 1, 0, 0)], "column 'id', has no value"),
    ],
)
def test_a_broken_history_is_named(rows, message):
    with pytest.raises(InputError, match=message):
        Panel.of(table(("sound", 1, 0, 0), *rows))


def test_stacked_cohorts_are_pointed_out_and_the_remedy_works():
    rows = [(id, 1, 0, 0, year) for year in (2023, 2024) for id in "abc"]
    with pytest.raises(InputError, match=r"id 'a' has two rows.* stacked.* as the group"):
        Panel.of(table(*rows))
    panel = Panel.of(table(*rows), group="site")
    assert (panel.ids, panel.groups) == (tuple("abcabc"), ("2023", "2024"))
    assert panel.group.tolist() == [0, 0, 0, 1, 1, 1]
    assert panel.individual.tolist() == [0, 1, 2, 0, 1, 2]
    assert Panel.of(table(*rows), cohort="site").individual.tolist() == [0, 1, 2, 3, 4, 5]


def test_late_entry_gaps_and_blank_signals_are_taken_as_they_come():
    rows = [("a", 1, 1, 0), ("a", 2, None, 0), ("a", 5, 1, 0), ("b", 3, None, 0), ("b", 4, 0, 1)]
    panel = Panel.of(table(*rows))
    assert panel.entry.tolist() == [1, 3]
    assert panel.signals_seen.tolist() == [1, 1, 2, 0, 1]
    assert panel.latest.tolist() == [True, True, True, False, False]
    assert panel.likely_count(np.arange(5), panel.step).tolist() == [1, 1, 4, 0, 0]
    assert [panel.rows_at(step).tolist() for step in (2, 4)] == [[1, -1], [1, 4]]
    assert panel.rows_at(np.array([5, 3])).tolist() == [2, 3]


@pytest.mark.parametrize("checked_first", [False, True])
def test_each_table_is_a_cohort_with_its_own_length(checked_first):
    tables = [table(("a", 1, 0, 0, "East"), ("a", 2, 1, 0, "East")), table(("a", 1, 1, 1, "east"))]
    parts = [Panel.of(t, group="site") for t in tables] if checked_first else tables
    panel = Panel.of(parts, group="site")
    assert (panel.ids, len(panel.groups)) == (("a", "a"), 1)
    assert (panel.individual.tolist(), panel.course_length.tolist()) == ([0, 1], [2, 1])
    assert panel.numbers("signal").tolist() == [0, 1, 1]


def test_a_treatment_in_one_course_censors_the_student_in_both():
    rows = [(id, step, 0, 0, site) for id, site in ("ax", "ay", "by") for step in (1, 2, 3)]
    panel = Panel.of(table(*rows) | {"treated": [0, 1, 1, 0, 0, 0, 0, 0, None]}, group="site")
    assert panel.treated_at.tolist() == [2, 2, NEVER]
    assert panel.untreated.tolist() == [True, False, False] * 2 + [True] * 3


@pytest.mark.parametrize("steps", [(2023, 2024), ("2024-01-08", "2024-01-15"), (0, 1)])
def test_steps_as_years_or_dates_or_from_zero_get_the_true_cause(steps):
    with pytest.raises(InputError, match=r"umber the steps .*by date or year"):
        Panel.of(table(*[("x", step, 0, 0) for step in steps]))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("x", 1, 0), ("x", 2, 1)], "unknown column 'failed'"),
        ([("x", 1, 0, 0), ("x", 2, 1, None)], "column 'failed', has no value"),
    ],
)
def test_a_cohort_in_progress_needs_no_outcomes_until_they_are_required(rows, message):
    panel = Panel.of(table(*rows))
    assert not panel.failed.any()
    with pytest.raises(InputError, match=message):
        panel.require_outcomes()


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"failed": "faild"}, "Did you mean 'failed'"),
        ({"signal": "Failed"}, "signal and failed both name"),
    ],
)
def test_a_wrong_column_is_refused(names, message):
    with pytest.raises(InputError, match=message):
        Panel.of(table(("x", 1, 0, 0)), **names)


def test_an_empty_panel_is_refused():
    with pytest.raises(InputError, match="no rows"):
        Panel.of({name: [] for name in NAMES})
