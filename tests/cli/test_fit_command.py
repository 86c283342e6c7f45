import pandas as pd
import pytest

from forestall.fieldwork.fitting.fit import fit
from forestall.instances.files import BUNDLED, load
from forestall.tables.files import read_table

RECORDS = BUNDLED / "term-records.csv"
QUICK = ("--bootstrap", 0)


@pytest.mark.parametrize("model", ["auto", "prior", "mixture", "nonparametric"])
def test_the_instance_file_is_the_fitted_problem(cli, tmp_path, model):
    out = tmp_path / "model.toml"
    done = cli(
        "fit", RECORDS, *QUICK, "--model", model, "--budget", 0.29, "--size", 100, "--out", out
    )
    fitted = fit(read_table(RECORDS), model=model, bootstrap=0)
    assert done.status == 0
    assert load(out) == fitted.problem(budget=29, size=100)
    assert cli("solve", out, "--json").json["status"] == "optimal"


def test_other_column_names_and_groups(cli, tmp_path):
    records = pd.read_csv(RECORDS).set_axis(["Pupil", "Week", "Late", "Left"], axis=1)
    records["Campus"] = records["Pupil"].map(lambda id: "north" if id <= 400 else "south")
    records["Late"] = records["Late"].map({0: "no", 1: "yes"})
    records.to_csv(path := tmp_path / "records.csv", sep=";", index=False)
    names = ["--id", "pupil", "--step", "week", "--signal", "late", "--failed", "left"]
    out = tmp_path / "model.toml"
    found = cli("fit", path, *names, "--group", "campus", *QUICK, "--out", out, "--json").json
    assert [row["people"] for row in found["steps"] if row["step"] == 1] == [400, 800]
    assert [(g.name, g.size) for g in load(out).groups] == [("north", 1 / 3), ("south", 2 / 3)]


@pytest.mark.parametrize(("size", "listed"), [((), 30), (("--size", 500), 50)])
def test_a_share_applies_to_the_next_cohort_unless_a_size_is_given(cli, tmp_path, size, listed):
    model, smaller = tmp_path / "model.toml", tmp_path / "smaller.csv"
    pd.read_csv(RECORDS).query("id <= 300").to_csv(smaller, index=False)
    cli("fit", RECORDS, *QUICK, "--budget", 0.1, *size, "--out", model)
    skipped = range(1, pd.read_csv(smaller)["step"].max())
    assert (
        len(cli("roster", model, smaller, "--skipped", *skipped, "--json").json["roster"]) == listed
    )


def test_a_roster_needs_no_option_to_read_what_fit_was_told(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"id": "Student", "step": "Week", "failed": "Left"}
    past, now = (pd.read_csv(BUNDLED / f"{n}-marks.csv") for n in ("term", "next-term"))
    past.drop(columns="signal").rename(columns=names).to_csv("past.csv", index=False)
    now = now.query("step == 1").drop(columns=["signal", "failed"])
    now.rename(columns=names).to_csv("now.csv", index=False)
    options = ["--id", "student", "--step", "week", "--failed", "left", "--group", "part_time"]
    done = cli("fit", "past.csv", *options, "--covariates", "mark", "--out", "model.toml")
    assert done.status == 0
    listed = cli("roster", "model.toml", "now.csv", "--json").json["roster"]
    assert listed and all(row["reason"].startswith("score 0.") for row in listed)


def test_several_cohorts_with_a_ledger_for_one(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("fit", RECORDS, *QUICK, "--budget", 0.4, "--out", "model.toml")
    term = BUNDLED / "next-term-records.csv"
    listed = cli("roster", "model.toml", term, "--at", 1, "--ledger", "ledger.csv", "--json").json
    done = cli("fit", RECORDS, term, *QUICK, "--ledger", "none", "ledger.csv")
    facts = dict(line.strip().rsplit(None, 1) for line in done.out.split("\n\n")[1].splitlines())
    assert (facts["people"], facts["cohorts"]) == ("2,400", "2")
    assert facts["censored by treatment"] == str(len(listed["roster"]))
    assert "one ledger for each" in cli("fit", RECORDS, term, "--ledger", "ledger.csv").err


def test_a_group_can_be_given_its_own_horizon(cli, tmp_path):
    words = ("fit", BUNDLED / "term-marks.csv", "--score", "mark", "--group", "entry_route")
    words += ("--horizon", "mature=4", "--efficacy", 0.3, "--out", out := tmp_path / "m.toml")
    assert cli(*words).status == 0
    assert (load(out).lattice.last_steps.tolist(), load(out).efficacy) == ([7, 4, 7], 0.3)


def test_fitting_again_keeps_constraints_that_were_added(cli, tmp_path):
    words = ("fit", RECORDS, *QUICK, "--out", out := tmp_path / "model.toml")
    assert cli(*words).status == cli(*words).status == 0
    out.write_text('constraints = [{ kind = "max-rounds", count = 2 }]\n' + out.read_text())
    assert "--force" in cli(*words).err and load(out).constraints
    assert cli(*words, "--force").status == 0 and not load(out).constraints


def test_a_broken_file_names_the_id_and_its_row(cli, tmp_path):
    (path := tmp_path / "records.csv").write_text("id,step,signal,failed\n007,1,0,1\n007,2,0,0\n")
    done = cli("fit", path)
    assert done.status == 2
    assert "id '007' failed at step 1, but has a later row: row 3 of records.csv" in done.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--budget", 30), "For 30%, write 0.3"),
        (("--size", 0), "size must be at least 1"),
        (("--horizon", 0), "horizon must be at least 1"),
        (("--horizon", "soon"), "GROUP=NUMBER"),
        (("--out", RECORDS), "it is an input"),
        (("--out", "model.csv", "--plot", "fit.png"), "must end in .toml"),
    ],
)
def test_bad_options_write_nothing(cli, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    done = cli("fit", RECORDS, *QUICK, *words)
    assert (done.status, list(tmp_path.iterdir())) == (2, [])
    assert message in done.err
