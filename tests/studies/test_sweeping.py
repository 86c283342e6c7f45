import csv
from dataclasses import replace

import numpy as np
import pytest

from forestall.base.errors import InputError, Refusal
from forestall.instances.files import load
from forestall.models.over_time.constraints import MaxRounds
from forestall.models.over_time.priors import BetaPrior
from forestall.models.over_time.problem import OverTimeAllocation
from forestall.models.targeting.problem import LearningTargeting
from forestall.plots import plot
from forestall.studies.sweeping import sweep

DROPOUT = OverTimeAllocation(prior=BetaPrior(0.028, 0.35), horizon=5, budget=0.05)
MIDPOINTS = LearningTargeting(data={"u": (np.arange(1000) + 0.5) / 1000}, utility="u", budget=0.3)


def test_a_grid_holds_the_reference_values_in_order():
    swept = sweep(DROPOUT, {"prior_step": [0, 1], "budget": np.array([0.05, 0.1, 0.2])})
    exact = [0.02137212805038341, 0.022669389725121933, 0.02526391307459898, 0.04616214982706489]
    assert swept.objectives.ravel()[:4] == pytest.approx(exact, rel=1e-9)
    frame = swept.to_frame()
    assert frame["prior_step"].tolist() == [0, 0, 0, 1, 1, 1]
    assert frame["spent"].tolist() == pytest.approx(frame["budget"].tolist())


def test_a_constraint_is_swept_by_name():
    rounds = replace(
        DROPOUT, prior=BetaPrior(0.5, 20), horizon=12, budget=0.1, constraints=[MaxRounds(3)]
    )
    exact = [0.027603304734763467, 0.032525700265005265]
    assert sweep(rounds, {"max-rounds.count": [1, 2]}).objectives == pytest.approx(exact, rel=1e-6)


def test_an_infeasible_point_is_a_row():
    swept = sweep(MIDPOINTS, {"utility_share": [1.0, 0.8, 0.9]})
    assert swept.objectives == pytest.approx([np.nan, 1.627240707, 2.792312531], nan_ok=True)
    assert swept.columns()["status"] == ["infeasible", "optimal", "optimal"]
    assert swept.columns()["budget price"][1] == pytest.approx(16.98781, rel=1e-4)
    assert not swept.succeeded


def test_a_refusal_is_a_row_unless_it_is_every_row():
    swept = sweep(DROPOUT, {"horizon": [200, 4]}, "enumeration")
    assert swept.columns()["status"] == ["refused", "optimal"]
    with pytest.raises(Refusal, match="horizon"):
        sweep(DROPOUT, {"horizon": [200, 300]}, "enumeration")


def test_workers_change_nothing_and_lambdas_travel():
    problem = replace(MIDPOINTS, constraints=[lambda view: view.mean("u") >= 0.2])
    grid = {"budget": [0.26, 0.3, 0.35], "gamma": [0.01, 0.02]}
    assert sweep(problem, grid, workers=2).to_json() == sweep(problem, grid, workers=1).to_json()


def test_a_field_called_objective_does_not_hide_the_figure():
    columns = sweep(load("districts"), {"objective": ["total", "max-min"]}).columns()
    assert columns["objective_input"] == ["total", "max-min"]
    assert columns["objective"][0] > 1 > columns["objective"][1]


def test_the_plot_has_a_line_for_each_value_of_the_shorter_field():
    swept = sweep(DROPOUT, {"budget": [0.2, 0.05, 0.1], "prior.alpha": [0.028, 0.5]})
    (ax,) = plot(swept).axes
    assert ax.get_xlabel() == "budget"
    assert [line.get_ydata().tolist() for line in ax.lines] == swept.objectives[
        [1, 2, 0]
    ].T.tolist()


@pytest.mark.parametrize(
    ("grid", "words"),
    [
        ({}, "must name a field"),
        ({"budget": []}, "no values"),
        ({"budget": [0.1, -1]}, "at budget = -1: budget must be at least 0"),
        ({"budget": range(10**12)}, "over 100,000 points"),
    ],
)
def test_bad_grids(grid, words):
    with pytest.raises(InputError, match=words):
        sweep(DROPOUT, grid)


def test_the_command_writes_a_table_and_a_plot(cli, tmp_path):
    out, picture = tmp_path / "grid.csv", tmp_path / "grid.svg"
    vary = "--vary", "horizon=5,12", "--vary", "budget=0.05:0.1:0.05"
    assert cli("sweep", "dropout", *vary, "--out", out, "--plot", picture).status == 0
    rows = list(csv.DictReader(out.read_text("utf-8-sig").splitlines()))
    assert [(row["horizon"], row["budget"]) for row in rows][1:3] == [("5", "0.1"), ("12", "0.05")]
    assert float(rows[2]["objective"]) == pytest.approx(0.0327142798818314, rel=1e-9)
    assert "<svg" in picture.read_text()


def test_data_files_can_be_swept_but_never_replaced(cli, tmp_path):
    one, two = tmp_path / "one.csv", tmp_path / "two.csv"
    one.write_text("risk\n0.1\n0.2\n0.9\n")
    two.write_text("risk\n0.5\n0.5\n0.5\n")
    words = "sweep", "outreach", "--vary", f"data={one},{two}"
    points = cli(*words, "--json").json["points"]
    assert points[1]["objective"] == pytest.approx(0.25 / 0.3 + 0.25 / 0.7)
    assert "is an input" in cli(*words, "--out", two).err


@pytest.mark.parametrize(
    "vary",
    ["budget", "budget=0,05", "budgte=1", "horizon=1.5", "prior=1", "signal=[]", "progress=1"],
)
def test_bad_words_exit_with_2(cli, vary):
    assert cli("sweep", "dropout", "--vary", vary).status == 2
