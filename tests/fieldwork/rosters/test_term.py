"""Whole terms with a ledger, as an office runs them."""

import csv
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from forestall.fieldwork import Ledger, roster
from forestall.fieldwork.ledger.file import read_ledger
from forestall.instances import save, synthetic_panel
from forestall.models import (
    BetaPrior,
    Blackout,
    InputError,
    OverTimeAllocation,
    OverTimeTrial,
    StepCap,
)

PROBLEM = OverTimeAllocation(prior=BetaPrior(0.5, 8), horizon=6, size=150, budget=30, prior_step=1)
CAPPED = replace(PROBLEM, constraints=[StepCap(7)])
RELEASED = Path(__file__).with_name("released")


def cohort(seed=3, size=150):
    frame = pd.DataFrame(dict(synthetic_panel(size, 5, seed=seed).columns))
    return frame.assign(id=frame["id"].map("{:04d}".format))


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def office(cli, tmp_path, monkeypatch):
    """Run one step in a folder that holds the instance and the records."""
    monkeypatch.chdir(tmp_path)
    save(CAPPED, "plan.toml")
    cohort().to_csv("now.csv", index=False)
    return lambda step, *words: cli("roster", "plan.toml", "now.csv", "--at", step, *words)


@pytest.mark.parametrize("problem", [replace(PROBLEM, budget=60), CAPPED], ids=["budget", "cap"])
def test_places_go_down_the_waiting_list_in_its_order(problem):
    first = roster(problem, cohort(), at=2, skipped=[1], ledger=Ledger())
    waiting, ids = [entry.id for entry in first.waiting_list], list(first.ids)
    ledger = first.ledger.mark("declined", ids[:2]).mark("ineligible", waiting[:1])
    second = roster(problem, cohort(), at=2, ledger=ledger, seed=99)
    assert list(second.ids) == waiting[1:3]
    assert "others gave up places" in second.offers[0].reason
    ledger = second.ledger.mark("unreachable", waiting[1:2])
    third = roster(problem, cohort(), at=2, ledger=ledger)
    assert list(third.ids) == waiting[3:4]
    last = roster(problem, cohort(), at=2, ledger=third.ledger)
    assert not len(last.ids) and last.ledger.runs == third.ledger.runs
    assert last.spent_before == len(ids)


def test_each_row_says_why_and_whether_a_lottery_decided():
    signals = [(1, 1)] * 2 + [(0, 1)] * 6 + [(0, 0)] * 4
    records = pd.DataFrame(
        [(id, step, own[step - 1]) for id, own in enumerate(signals) for step in (1, 2)],
        columns=["id", "step", "signal"],
    )
    listed = roster(replace(PROBLEM, horizon=3, budget=5), records, skipped=[1]).to_frame()
    assert listed["lottery"].tolist() == ["no"] * 2 + ["yes"] * 3
    assert listed["reason"][0].startswith("warned at 2 of 2 steps; joint number 1 of 12")
    assert listed["reason"][4].endswith("won a lottery that chose 3 of 6 tied")


def test_a_late_entrant_can_be_listed_and_brings_a_share_of_budget():
    records = {"id": [*"abab", *"cd"], "step": [1, 1, 2, 2, 2, 2], "signal": [0, 0, 0, 0, 1, 0]}
    problem = replace(PROBLEM, horizon=3, size=None, budget=0.25)
    first = roster(problem, records, at=1, ledger=Ledger())
    assert (first.people, len(first.ids)) == (2, 0)
    assert list(roster(problem, records, ledger=first.ledger).ids) == ["c"]


def test_running_again_does_not_spend_the_budget_left_again():
    first = roster(PROBLEM, cohort(), ledger=Ledger(), skipped=range(1, 5), budget_left=9)
    again = roster(PROBLEM, cohort(), ledger=first.ledger, budget_left=9)
    assert (len(first.ids), len(again.ids)) == (9, 0)


@pytest.mark.parametrize("closed", [[], [1], [2], [1, 2]], ids=str)
def test_a_forgotten_latest_roster_stops_the_run(office, closed):
    save(replace(PROBLEM, constraints=[StepCap(7), Blackout(closed or [6])]), "plan.toml")
    files = []
    for step in 1, 2, 3:
        assert not office(step, *files, "--out", f"{step}.csv").status
        files += ["--earlier", f"{step}.csv"]
    assert len(rows(Path("3.csv"))) == 7
    stopped = office(4, *files[:-2], "--out", "4.csv")
    assert stopped.status == 2 and "who was listed at step 3" in stopped.err
    assert not Path("4.csv").exists()
    assert not office(4, *files[:-2], "--skipped", 3).status
    assert not office(4, *files).status


def test_released_rosters_seed_a_ledger(office):
    old = [RELEASED / f"step-{step}.csv" for step in (1, 2, 3)]
    treated = {row["id"]: int(row["step"]) for path in old for row in rows(path)}
    alone = office(4, "--earlier", *old, "--json").json
    seeded = office(4, "--earlier", *old, "--ledger", "term.csv", "--json").json
    assert alone["roster"] == seeded["roster"] and alone["treated_before"] == len(treated) == 14
    ledger = read_ledger("term.csv")
    assert ledger.steps == {1, 2, 3, 4}
    assert ledger.treated_at() == treated | {row["id"]: 4 for row in seeded["roster"]}
    # What the ledger says of an offer stands, even if the old rosters are given again.
    decliner = next(iter(treated))
    office(4, "--ledger", "term.csv", "--declined", decliner)
    assert not office(5, "--earlier", *old, "--ledger", "term.csv").status
    assert decliner not in read_ledger("term.csv").treated_at()


@pytest.mark.parametrize(
    ("step", "words", "message"),
    [
        (1, [], "has reached step 2"),
        (2, ["--out", "term.csv", "--force"], "it is an input"),
        (2, ["--report", "term.csv"], "it is an input"),
        (2, ["--report", "page.csv"], "must end in .html"),
        (2, ["--unreachable", "nobody"], "has no offer"),
        (2, ["--ineligible", "7"], "Is it '0007'?"),
        (2, ["--ineligible", "0007,0008"], "looks like several ids"),
        (2, ["--skipped", 2], "a skipped step must be"),
    ],
)
def test_a_slip_is_named_and_the_ledger_is_kept(office, step, words, message):
    office(2, "--skipped", 1, "--ledger", "term.csv")
    before = Path("term.csv").read_bytes()
    outcome = office(step, "--ledger", "term.csv", *words)
    assert outcome.status == 2 and message in outcome.err
    assert Path("term.csv").read_bytes() == before


def ids_in(name):
    return [row["id"] for row in rows(Path(name))]


def test_a_lost_list_is_reprinted_without_new_offers(office):
    office(2, "--skipped", 1, "--ledger", "term.csv", "--out", "first.csv")
    first, before = ids_in("first.csv"), read_ledger("term.csv").treated_at()
    office(
        2, "--skipped", 1, "--ledger", "term.csv", "--out", "again.csv", "--reprint", "--seed", 5
    )
    assert Path("again.csv").read_bytes() == Path("first.csv").read_bytes()
    assert read_ledger("term.csv").treated_at() == before
    office(
        2,
        "--skipped",
        1,
        "--ledger",
        "term.csv",
        "--out",
        "all.csv",
        "--reprint",
        "--declined",
        first[0],
    )
    assert ids_in("all.csv")[:-1] == first[1:]
    assert set(ids_in("all.csv")) == set(read_ledger("term.csv").treated_at())


def test_a_run_cut_off_before_its_list_appears_loses_nobody(office, monkeypatch):
    def cut_off(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Path, "hardlink_to", cut_off)  # how a new list is published
        for _ in range(2):
            assert office(2, "--skipped", 1, "--ledger", "term.csv", "--out", "2.csv").status == 130
    offered = list(read_ledger("term.csv").treated_at())
    assert len(offered) == 7 and not Path("2.csv").exists()
    assert "--at 2" in office(3, "--ledger", "term.csv", "--out", "3.csv").err
    office(2, "--skipped", 1, "--ledger", "term.csv", "--out", "2.csv")
    office(2, "--skipped", 1, "--ledger", "term.csv", "--out", "more.csv")
    assert (ids_in("2.csv"), ids_in("more.csv")) == (offered, [])
    assert not office(3, "--ledger", "term.csv", "--out", "3.csv").status


def test_repeating_a_command_does_not_undo_an_offer_that_it_made(office):
    office(2, "--skipped", 1, "--ledger", "term.csv", "--out", "2.csv")
    for out in "3.csv", "again.csv":
        office(3, "--ledger", "term.csv", "--out", out, "--unreachable", *ids_in("2.csv"))
    assert len(ids_in("3.csv")) == 7 and not ids_in("again.csv")
    office(4, "--ledger", "term.csv", "--out", "4.csv")
    assert set(ids_in("4.csv")) & set(ids_in("2.csv"))


def test_a_ledger_that_was_moved_is_not_started_afresh(office):
    office(1, "--ledger", "term.csv")
    Path("archive").mkdir()
    Path("term.csv").rename("archive/term.csv")
    for _ in range(2):
        assert "latest copy of the term's ledger" in office(2, "--ledger", "term.csv").err
    assert "choose another name" in office(1, "--ledger", "term.csv").err
    Path(".term.csv.last.csv").unlink()
    assert not office(1, "--ledger", "term.csv").status


@pytest.mark.parametrize("status", ["declined", "unreachable", "ineligible"])
def test_someone_known_to_be_treated_cannot_give_up_their_place(status):
    first = roster(CAPPED, cohort(), at=2, skipped=[1], ledger=Ledger())
    with pytest.raises(InputError, match="had the treatment at step 2"):
        first.ledger.mark("treated", first.ids[:1]).mark(status, first.ids[:1])


def test_a_control_whom_the_records_mark_as_treated_uses_budget():
    trial, records = OverTimeTrial.of(PROBLEM, efficacy=0.4, utility_share=0.7), cohort()
    first = roster(trial, records, at=2, skipped=[1], ledger=Ledger(), seed=1)
    control = first.controls[0].id
    records["treated"] = (records["id"] == control) & (records["step"] >= 2)
    second = roster(trial, records, at=3, ledger=first.ledger, seed=1)
    assert second.spent_before == len(first.ids) + 1
    assert [e.status for e in second.ledger.entries if e.id == control] == ["crossover"]


def test_a_row_that_comes_early_does_not_move_the_term_on():
    records = cohort().query("step <= 2")
    records = pd.concat([records, records.query("step == 2 and failed == 0")[:1].assign(step=3)])
    with pytest.raises(InputError, match=f"only 1 have one, such as id '{records['id'].iloc[-1]}'"):
        roster(CAPPED, records, skipped=[1, 2])
    assert len(roster(CAPPED, records, at=2, skipped=[1], ledger=Ledger()).ids) == 7


def test_a_refusal_added_below_its_offer_is_pointed_out():
    first = roster(CAPPED, cohort(), at=2, skipped=[1], ledger=Ledger())
    added = pd.DataFrame({"id": [first.ids[0]], "status": ["declined"]})
    again = roster(CAPPED, cohort(), at=2, ledger=pd.concat([first.ledger.to_frame(), added]))
    assert not len(again.ids) and "change the status of the offer itself" in again.notes[-1]


def test_an_ordinary_roster_spares_the_whole_of_a_control_cluster():
    records = cohort().assign(home=lambda rows: "H" + (rows["id"].astype(int) // 5).astype(str))
    home = dict(zip(records["id"], records["home"], strict=True))
    trial = OverTimeTrial.of(PROBLEM, efficacy=0.4, utility_share=0.7)
    first = roster(trial, records, at=2, skipped=[1], ledger=Ledger(), seed=1, cluster="home")
    generous = replace(PROBLEM, budget=150)
    with pytest.raises(InputError, match="Name their column"):
        roster(generous, records, at=3, ledger=first.ledger)
    later = roster(generous, records, at=3, ledger=first.ledger, cluster="home")
    control_homes = {home[entry.id] for entry in first.controls}
    present = set(records.query("step == 3")["id"]) - set(first.ids)
    assert any(home[id] in control_homes for id in present - {e.id for e in first.controls})
    assert set(later.ids) == {id for id in present if home[id] not in control_homes}


def test_a_new_ledger_is_not_also_the_list(office):
    assert office(1, "--ledger", "term.csv", "--out", "term.csv").status == 2
    assert office(1, "--declined", "0001").status == 2
    assert not Path("term.csv").exists()


def test_someone_treated_must_stay_in_the_records():
    first = roster(CAPPED, cohort(), at=1)
    with pytest.raises(InputError, match="the records have no such id"):
        roster(CAPPED, cohort().query("id != @first.ids[0]"), at=2, ledger=first.ledger)


def test_two_runs_at_once_list_each_person_once(office):
    save(replace(PROBLEM, budget=60), "plan.toml")
    command = [sys.executable, "-m", "forestall.cli", "roster", "plan.toml", "now.csv"]
    command += ["--skipped", "1", "2", "3", "4"]
    runs = [
        subprocess.Popen([*command, "--ledger", "term.csv", "--out", out], stdout=subprocess.PIPE)
        for out in ("a.csv", "b.csv")
    ]
    assert [(run.communicate(), run.returncode)[1] for run in runs] == [0, 0]
    assert sorted(len(rows(Path(out))) for out in ("a.csv", "b.csv")) == [0, 60]
    assert len(read_ledger("term.csv").treated_at()) == 60
