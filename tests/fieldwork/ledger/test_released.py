"""Rosters, draws and ledgers that releases 0.1.0 and 0.2.0 wrote, with the estimates they gave."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from forestall.fieldwork import Ledger, estimate
from forestall.fieldwork.assignment.recording import Draws
from forestall.instances import read_ledger, read_table

STORED = Path(__file__).with_name("stored")
TRIAL_EFFECT = -0.1686858335415512  # its standard error now allows for so small a trial
DRAW_ESTIMATES = {
    "0.1.0": (0.147217715133533, 0.5219290929034097),
    "0.2.0": (0.10818857650430647, 0.28142326938171036),
}


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))


def sheet(path):
    return pd.read_csv(path, dtype=str)


def effect(data, outcome, outcomes):
    found = estimate(data, outcome, outcomes=read_table(outcomes))
    return found.effect, found.standard_error


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_rosters_come_into_a_ledger(cli, release):
    lists = sorted(Path(release).glob("roster-*.csv"))
    words = "plan.toml", "records.csv", "--at", 3, "--ledger", "term.csv", "--json"
    today = cli("roster", *words, "--earlier", *lists).json
    rows = [*pd.concat(map(sheet, lists)).to_dict("records"), *today["roster"]]
    assert read_ledger("term.csv").treated_at() == {row["id"]: int(row["step"]) for row in rows}
    assert len(rows) == 21 == len(read_ledger("term.csv").treated_at())


@pytest.mark.parametrize(("name", "instance"), [("ledger", "plan"), ("trial", "trial")])
@pytest.mark.parametrize("imported", [False, True])
def test_a_ledger_of_version_1_opens_whole_and_goes_on(cli, name, instance, imported):
    path = f"0.2.0/{name}.csv"
    before, step = sheet(path).query("status != 'waiting'"), 3 + (name == "trial")
    words = ["--ledger", "new.csv", "--earlier", path] if imported else ["--ledger", path]
    assert not cli("roster", f"{instance}.toml", "records.csv", "--at", step, *words).status
    after = sheet(words[1])
    assert set(after["ledger_version"]) == {"2"} and str(step) in set(after["step"])
    kept = before.columns.drop("ledger_version")
    pd.testing.assert_frame_equal(after[kept][: len(before)], before[kept].reset_index(drop=True))


def test_a_trials_ledger_gives_its_estimate_even_if_statuses_were_edited():
    edited = sheet("0.2.0/trial.csv").assign(arm="left", budget="ours")
    edited.loc[edited.index[edited["status"] == "control"][:5], "status"] = "treated"
    for ledger in read_ledger("0.2.0/trial.csv"), Ledger.of(edited):
        for version in ledger, ledger.to_frame():
            found = effect(version, "failed", "records.csv")
            assert found[0] == pytest.approx(TRIAL_EFFECT)
    assert Ledger.of(edited).entries[1].others == {"arm_input": "left", "budget_input": "ours"}


@pytest.mark.parametrize("release", DRAW_ESTIMATES)
def test_draws_come_into_a_ledger_and_give_their_estimate(release):
    lists = sorted(Path(release).glob("draw*.csv"))
    stacked = pd.concat(map(sheet, lists))
    assert effect(stacked, "y", "outcomes.csv") == pytest.approx(DRAW_ESTIMATES[release])
    past = Draws.imported(Ledger(), list(map(read_table, lists)), "id")[0].ledger
    assert [entry.id for entry in past.enrolled] == stacked["id"].tolist()
    assert effect(past.to_frame(), "y", "outcomes.csv") == pytest.approx(DRAW_ESTIMATES[release])
