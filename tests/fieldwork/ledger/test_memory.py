"""The ledger is a programme's only memory: of its steps, its people, their arms and its budget."""

import re
import shutil
import stat
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from forestall.fieldwork import Ledger, Panel, assign, backtest, estimate, fit, roster
from forestall.fieldwork.ledger.file import LedgerFile
from forestall.fieldwork.replanning.last_step import rules_up_to_last_step
from forestall.instances import open_ledger, read_ledger, save, synthetic_marks, synthetic_panel
from forestall.models import (
    BetaPrior,
    Group,
    InputError,
    OverTimeAllocation,
    OverTimeTrial,
    OverTimeView,
    Ramp,
    StepCap,
    StepFloor,
)

PLAN = OverTimeAllocation(
    prior=BetaPrior(0.5, 8), horizon=6, size=300, budget=60, prior_step=1, constraints=[StepCap(14)]
)
TRIAL = OverTimeTrial.of(PLAN, efficacy=0.4, utility_share=0.7)


def cohort(style="{:04d}"):
    frame = pd.DataFrame(dict(synthetic_panel(300, 5, seed=3).columns))
    return frame.assign(id=frame["id"].map(style.format))


def term(problem, records, steps=5, **options):
    weeks = [roster(problem, records, at=1, ledger=Ledger(), **options)]
    for step in range(2, steps + 1):
        weeks.append(roster(problem, records, at=step, ledger=weeks[-1].ledger, **options))
    return weeks


def arrivals(week):
    return {"id": [f"{12 * week + at:03d}" for at in range(12)], "probability": [0.3] * 12}


def as_advised(refusal):
    """Rename the backup as the message says, and give the words to run again with."""
    backup, kept = re.search(r"rename (\S+) to (\S+)", refusal.err).groups()
    Path(backup).rename(kept)
    return refusal.err.split("run again with ")[1].split()


@pytest.fixture
def office(cli, tmp_path, monkeypatch):
    """Run one step in a folder that holds the instances and the records."""
    monkeypatch.chdir(tmp_path)
    save(PLAN, "plan.toml")
    save(TRIAL, "trial.toml")
    cohort().to_csv("now.csv", index=False)
    return lambda step, *words, of="plan.toml": cli("roster", of, "now.csv", "--at", step, *words)


@pytest.mark.parametrize("ledger", [None, Ledger()], ids=["none", "new"])
@pytest.mark.parametrize("problem", [PLAN, TRIAL], ids=["plan", "trial"])
def test_a_later_step_with_no_history_is_refused(problem, ledger):
    with pytest.raises(InputError, match=r"at steps 1 2, .* skipped=\[1, 2\]"):
        roster(problem, cohort(), at=3, ledger=ledger)
    assert len(roster(problem, cohort(), at=3, ledger=ledger, skipped=[1, 2], seed=1).ids)


def test_a_column_that_marks_nobody_is_no_history():
    with pytest.raises(InputError, match="at steps 1 2,"):
        roster(PLAN, cohort().assign(treated=0), at=3, treated="treated")


def test_a_ledger_that_was_left_in_an_earlier_folder_is_refused(office):
    office(1, "--ledger", "term.csv")
    Path("week-2").mkdir()
    assert "at step 1," in office(2, "--ledger", "week-2/term.csv").err
    shutil.copy("term.csv", "week-2")
    assert not office(2, "--ledger", "week-2/term.csv").status
    assert "at step 2," in office(3, "--ledger", "term.csv").err
    assert not office(3, "--ledger", "term.csv", "--earlier", "week-2/term.csv").status
    assert len(read_ledger("term.csv").treated_at()) == 3 * 14


def test_weekly_draws_share_a_ledger_that_protects_their_controls(office, cli):
    counts = []
    for week in range(5):
        pd.DataFrame(arrivals(week)).to_csv("new.csv", index=False)
        words = "new.csv", "--budget", 0.3, "--ledger", "draws.csv", "--json"
        start = ["--at", 1] * (week == 0)
        counts.append(cli("assign", *words, *start, "--out", f"{week}.csv").json["treated"])
    ledger = read_ledger("draws.csv")
    assert counts == [3, 4, 3, 4, 4] and ledger.steps == {1, 2, 3, 4, 5}
    assert len(ledger.enrolled) == 60 and len(ledger.treated_at()) == 18
    assert "was in an earlier draw" in cli("assign", *words, "--out", "again.csv").err
    assert read_ledger("draws.csv") == ledger


def test_a_later_draw_with_no_history_is_refused():
    week_3 = arrivals(3) | {"step": [3] * 12}
    with pytest.raises(InputError, match="at steps 1 2,"):
        assign(week_3)
    with pytest.raises(InputError, match="at step 2,"):
        assign(arrivals(3), at=3, ledger=assign(arrivals(1)).ledger)
    assert assign(week_3, skipped=[1, 2]).ledger.steps == {1, 2, 3}


def test_a_mislaid_ledger_of_draws_is_not_started_afresh(office, cli):
    pd.DataFrame(arrivals(1)).to_csv("new.csv", index=False)
    assert not cli("assign", "new.csv", "--ledger", "draws.csv", "--at", 1, "--out", "1.csv").status
    assert "ledger is new" in cli("assign", "new.csv", "--ledger", "drws.csv", "--out", "2.csv").err
    assert not Path("2.csv").exists() and not Path("drws.csv").exists()
    for new in Ledger(), Ledger().mark("ineligible", ["x"]):
        with pytest.raises(InputError, match="ledger is new"):
            assign(arrivals(2), ledger=new)
        with pytest.raises(InputError, match="ledger is new"):  # as when a pattern finds no file
            assign(arrivals(2), ledger=new, earlier=[])
    with pytest.raises(InputError, match="step 1 is past"):  # so no weekly script can say at=1
        assign(arrivals(2), ledger=read_ledger("draws.csv"), at=1)
    with pytest.raises(InputError, match="at step 1,"):
        assign(arrivals(2) | {"step": ["2.0"] * 12}, ledger=Ledger())


def test_a_later_draw_knows_people_by_a_column_that_is_named_like_an_id():
    people = {"pupil_id": range(12), "probability": [0.5] * 12}
    with pytest.raises(InputError, match="was in an earlier draw"):
        assign(people, earlier=[assign(people)])
    with pytest.raises(InputError, match="Name that column as id"):
        assign({"pupil": range(12), "probability": [0.5] * 12}, ledger=Ledger())


def test_a_table_that_shows_earlier_weeks_is_not_drawn_afresh():
    with pytest.raises(InputError, match="at step 1,"):
        assign(arrivals(1) | {"step": [1] * 6 + [2] * 6})
    with pytest.raises(InputError, match="were drawn already"):
        assign(assign(arrivals(1)).table)


def test_a_series_never_guesses_who_its_people_are():
    def week(number):
        return {"case_id": range(12 * number, 12 * number + 12), **again}

    again = {"pupil": range(12), "probability": [0.5] * 12}
    first = assign(week(1), id="pupil")
    with pytest.raises(InputError, match="had 'pupil' as its id"):
        assign(week(2), ledger=first.ledger)
    for people in again, week(2) | {"pupil_id": range(12)}:
        with pytest.raises(InputError, match="Name that column as id"):
            assign(people, earlier=[])


def test_a_draw_whose_list_never_appeared_is_pointed_out(office, cli, monkeypatch):
    def draw(week):
        pd.DataFrame(arrivals(week)).to_csv("new.csv", index=False)
        words = "--at", week, "--ledger", "draws.csv", "--out", f"{week}.csv"
        return cli("assign", "new.csv", *words)

    def cut_off(self, ledger):
        save_whole(self, ledger)
        raise KeyboardInterrupt

    save_whole = LedgerFile.save
    with monkeypatch.context() as patch:
        patch.setattr(LedgerFile, "save", cut_off)
        assert draw(1).status == 130 and not Path("1.csv").exists()
    assert "run 1 was cut off" in draw(2).err
    assert not draw(2).status and read_ledger("draws.csv").steps == {1, 2}


def test_earlier_takes_ledgers_and_draws_as_they_are():
    first = roster(PLAN, cohort(), at=1)
    assert roster(PLAN, cohort(), at=2, earlier=first.ledger).treated_before == 14
    drawn = assign(arrivals(1) | {"id": cohort()["id"].unique()[:12]})
    assert roster(PLAN, cohort(), at=2, earlier=[drawn]).treated_before == drawn.treated.sum()
    assert assign(arrivals(2), earlier=[drawn.ledger]).ledger.steps == {1, 2}


@pytest.mark.parametrize("final", ["treated", "declined"])
def test_merging_never_frees_someone_whom_either_copy_has_settled(final):
    first = roster(PLAN, cohort(), at=1)
    one, other = (first.ledger.mark(status, first.ids[:1]) for status in ("unreachable", final))
    assert first.ids[0] in one.merged(other).ruled_out(2) & other.merged(one).ruled_out(2)


def test_the_records_are_not_taken_for_a_list_of_those_treated(office):
    office(1, "--ledger", "term.csv")
    before = read_ledger("term.csv")
    assert "everyone would count" in office(2, "--ledger", "term.csv", "--earlier", "now.csv").err
    assert read_ledger("term.csv") == before


def test_a_respelt_id_to_leave_out_is_refused():
    with pytest.raises(InputError, match="Is it '0036'"):
        roster(PLAN, cohort(), at=1, leave_out=[36])


def test_arms_that_were_edited_in_a_draws_list_are_refused():
    drawn = assign({"id": range(200), "probability": [0.5] * 200}, seed=1)
    outcomes, sheet = {"id": range(200), "y": np.arange(200) % 7}, drawn.to_frame()
    assert estimate(drawn, "y", outcomes=outcomes).treated == 100
    sheet.loc[sheet.index[sheet["treated"] == 0][:2], "treated"] = 1
    with pytest.raises(InputError, match="had 100 places, but 102"):
        estimate(sheet, "y", outcomes=outcomes)


def test_a_roster_never_lists_the_controls_of_a_draw():
    records = cohort()
    drawn = assign({"id": records["id"].unique()[:200], "probability": [0.1] * 200}, seed=1)
    listed = roster(PLAN, records, at=2, earlier=drawn.table).ids
    assert len(listed) == 14 and not set(listed) & set(drawn.table.texts("id"))


@pytest.mark.parametrize(
    ("style", "respell", "both"),
    [
        ("{:04d}", lambda id: str(int(id)), "'0001' at step 1 .* '1' at step 2"),
        ("s{}", str.upper, "'s1' at step 1 .* 'S1' at step 2"),
        ("{}", "{}.0".format, "'1' at step 1 .* '1.0' at step 2"),
    ],
)
def test_respelt_ids_stop_a_roster_with_both_spellings(style, respell, both):
    records = cohort(style).query("step <= 2 and id != @style.format(0)")
    first = roster(PLAN, records, at=1)
    records["id"] = records["id"].where(records["step"] < 2, records["id"].map(respell))
    with pytest.raises(InputError, match=both):
        roster(PLAN, records, at=2, ledger=first.ledger)


def test_ids_that_look_alike_at_one_step_are_two_people():
    records = {"id": ["07", "7", "07", "7", "8"], "step": [1, 1, 2, 2, 2], "signal": [1] * 5}
    assert roster(PLAN, records, skipped=[1]).people == 3


def test_a_respelt_id_or_cluster_is_not_drawn_again():
    with pytest.raises(InputError, match=r"'12', which was in an earlier draw .* as '012'"):
        assign({"id": [12, 99], "probability": [0.5] * 2}, earlier=[assign(arrivals(1))])
    first = assign(arrivals(1) | {"home": list("aabbccddeeff")}, cluster="home")
    with pytest.raises(InputError, match="'A', which was in an earlier draw"):
        assign(arrivals(2) | {"home": list("AAgghhiijjkk")}, cluster="home", earlier=[first])


def test_an_edited_status_is_a_crossover_and_never_changes_the_arm():
    ledger = term(TRIAL, cohort(), seed=1)[-1].ledger
    before, sheet = estimate(ledger, "failed", outcomes=cohort()), ledger.to_frame()
    sheet.loc[sheet.index[sheet["status"] == "offered"][:3], "status"] = "Control"
    sheet.loc[sheet.index[sheet["status"] == "control"][:5], "status"] = "treated"
    after = estimate(sheet, "failed", outcomes=cohort())
    assert after.effect == before.effect and after.take_up is not None
    assert [entry.status for entry in Ledger.of(sheet).entries].count("crossover") == 5
    sheet.loc[sheet.index[sheet["arm"] == "control"][0], "arm"] = "treatment"
    with pytest.raises(InputError, match="Restore each arm as it was drawn"):
        Ledger.of(sheet)


def test_someone_who_has_exited_is_not_listed():
    records = {"id": list("abc"), "step": [1] * 3, "signal": [1] * 3, "exited": [1, 0, 0]}
    assert sorted(roster(replace(PLAN, horizon=2), records).ids) == ["b", "c"]


def test_a_replay_knows_no_more_of_an_exit_than_of_a_failure():
    """Both come after their step's signals, which is where `at` stops."""
    records = {"id": list("abc"), "step": [1] * 3, "signal": [1] * 3, "exited": [1, 0, 0]}
    listed = roster(replace(PLAN, horizon=2), records | {"failed": [0, 1, 0]}, at=1).ids
    assert sorted(listed) == ["a", "b", "c"]


def test_what_is_named_beside_a_panel_is_not_ignored():
    panel = Panel.of({"id": list("abc"), "step": [1] * 3, "signal": [1] * 3, "left": [1, 0, 0]})
    assert sorted(roster(replace(PLAN, horizon=2), panel, exited="left").ids) == ["b", "c"]
    with pytest.raises(TypeError, match="budget"):
        roster(PLAN, panel, budget=1)


def test_the_budget_left_is_remembered(office):
    def listed(step, *words):
        return len(office(step, "--ledger", "term.csv", "--json", *words).json["roster"])

    assert listed(1) == 14
    assert listed(2, "--budget-left", 10) + listed(2) + listed(3) + listed(4) + listed(5) == 10
    assert listed(5, "--budget-left", 100) > 0


def test_a_budget_that_lists_nobody_is_remembered_and_so_is_a_later_cut_in_the_instance():
    first = roster(PLAN, cohort(), at=1, ledger=Ledger())
    again = roster(PLAN, cohort(), at=1, ledger=first.ledger, budget_left=80)
    assert not len(again.ids)
    for in_instance, budget in (60, 80), (100, 80), (20, 20):
        later = roster(replace(PLAN, budget=in_instance), cohort(), at=2, ledger=again.ledger)
        assert later.budget == budget


def test_the_advice_for_a_stale_ledger_loses_neither_controls_nor_edits(office):
    def step(number, *words):
        return office(number, "--ledger", "term.csv", "--seed", 1, *words, of="trial.toml")

    step(1)
    sheet = pd.read_csv("term.csv", dtype=str)
    step(2, "--out", "2.csv", "--ineligible", "late")
    written = read_ledger("term.csv")
    decliner = sheet.index[sheet["status"] == "offered"][0]
    sheet.loc[decliner, ["status", "notes"]] = "declined", "has a tutor"
    sheet.to_csv("term.csv", index=False)

    advised = as_advised(step(3))
    assert "not its controls" in step(3, "--earlier", "2.csv").err
    assert not step(3, *advised).status
    rows = {entry.id: entry for entry in read_ledger("term.csv").entries}
    assert all(rows[entry.id].arm == entry.arm for entry in written.enrolled)
    edited = rows[sheet.loc[decliner, "id"]]
    assert (edited.status, edited.others["notes"]) == ("declined", "has a tutor")
    assert rows["late"].status == "ineligible"


@pytest.mark.parametrize("name", ["term.csv", "term.xlsx"])
@pytest.mark.parametrize("in_python", [False, True])
def test_a_mark_that_lists_nobody_is_not_lost_under_an_older_copy(office, name, in_python):
    def listed(*words):
        outcome = office(2, "--ledger", name, "--json", *words)
        return [row["id"] for row in outcome.json["roster"]]

    office(1, "--ledger", name)
    older, barred = Path(name).read_bytes(), listed("--preview")[0]
    if in_python:
        with open_ledger(name) as file:
            file.save(file.ledger.mark("ineligible", [barred]))
    else:
        assert not office(1, "--ledger", name, "--ineligible", barred, "--json").json["roster"]
    Path(name).write_bytes(older)

    second = listed(*as_advised(office(2, "--ledger", name)))
    assert len(second) == 14 and barred not in second


@pytest.mark.parametrize("of", ["plan.toml", "trial.toml"])
def test_another_copy_with_as_many_runs_does_not_pass_for_the_ledger(office, of):
    office(1, "--ledger", "term.csv", of=of)
    shutil.copy("term.csv", "mine.csv")
    office(2, "--ledger", "term.csv", of=of)
    written = read_ledger("term.csv")
    office(1, "--ledger", "mine.csv", "--ineligible", "late", of=of)
    assert read_ledger(shutil.copy("mine.csv", "term.csv")).runs == written.runs

    advised = as_advised(office(2, "--ledger", "term.csv", of=of))
    assert not office(2, "--ledger", "term.csv", *advised, of=of).status
    mended = read_ledger("term.csv")
    assert mended.treated_at() == written.treated_at()
    assert mended.ruled_out(3) == written.ruled_out(3) | {"late"}


def test_a_mark_on_an_older_ledger_is_not_saved_over_a_later_run(office):
    office(1, "--ledger", "term.csv")
    marked = read_ledger("term.csv").mark("ineligible", ["late"])
    office(2, "--ledger", "term.csv")
    with open_ledger("term.csv") as file:
        with pytest.raises(InputError, match=r"file\.ledger\.merged\(ledger\)"):
            file.save(marked)
        file.save(file.ledger.merged(marked).to_frame())
    saved = read_ledger("term.csv")
    assert len(saved.treated_at()) == 28 and "late" in saved.ruled_out(3)


def test_a_trial_whose_ledger_was_deleted_is_not_drawn_again(office):
    def step(*words):
        return office(1, "--ledger", "term.csv", *words, of="trial.toml")

    step()
    drawn = read_ledger("term.csv").enrolled
    Path("term.csv").unlink()
    assert not step(*as_advised(step())).status
    assert read_ledger("term.csv").enrolled == drawn


def test_a_damaged_backup_is_named_with_what_to_do(office):
    office(1, "--ledger", "term.csv")
    Path(".term.csv.last.csv").write_text("")
    Path(office(2, "--ledger", "term.csv").err.split("delete ")[1].strip()).unlink()
    assert not office(2, "--ledger", "term.csv").status


def test_deleting_the_column_of_a_budget_cut_does_not_undo_it(office):
    office(1, "--ledger", "term.csv", "--budget-left", 15)
    sheet = pd.read_csv("term.csv", dtype=str)
    sheet.drop(columns=["budget", "instance_budget"]).to_csv("term.csv", index=False)
    assert "lost its column 'budget'" in office(2, "--ledger", "term.csv").err
    sheet.drop(columns="reason").to_csv("term.csv", index=False)
    assert office(2, "--ledger", "term.csv", "--json").json["budget"] == 15


@pytest.mark.parametrize(
    ("name", "cell"), [("Budget", "5000"), ("cluster", "7b"), ("cost", "paid"), ("order", "1")]
)
def test_a_column_of_your_own_is_never_read_as_the_ledgers(office, name, cell):
    office(1, "--ledger", "term.csv")
    sheet = pd.read_csv("term.csv", dtype=str)
    sheet.assign(**{name: cell}).to_csv("term.csv", index=False)
    assert "rename th" in office(2, "--ledger", "term.csv").err.lower()
    sheet.assign(ours=cell).to_csv("term.csv", index=False)
    assert office(2, "--ledger", "term.csv", "--json").json["budget"] == 60


def test_a_budget_that_no_run_set_is_refused_in_a_frame_too():
    sheet = roster(PLAN, cohort(), at=1).ledger.to_frame().assign(budget=5000)
    with pytest.raises(InputError, match="'budget' that no run set"):
        roster(PLAN, cohort(), at=2, ledger=sheet)


def test_a_mistyped_step_of_someone_added_by_hand_is_named():
    sheet = roster(PLAN, cohort(), at=1).ledger.to_frame()
    sheet.loc[1, "step"] = 4
    with pytest.raises(InputError, match=f"id '{sheet['id'][1]}' as offered at step 4"):
        roster(PLAN, cohort(), at=2, ledger=sheet)


@pytest.mark.parametrize("at", [None, 3])
def test_a_week_with_another_kind_of_id_is_not_a_cohort_of_newcomers(at):
    records = cohort().query("step <= 3").copy()
    ledger = term(TRIAL, records, steps=2)[-1].ledger
    records["id"] = records["id"].where(records["step"] < 3, "S" + records["id"])
    with pytest.raises(InputError, match="every id at step 3 is new"):
        roster(TRIAL, records, at=at, ledger=ledger)
    left = records.assign(exited=records["step"] == 2)
    assert len(roster(PLAN, left, at=at, ledger=ledger).ids) == 14


def test_a_bundled_table_never_replaces_a_ledger(office, cli):
    office(1, "--ledger", "term.csv")
    assert "holds a ledger" in cli("instances", "term-marks", "--out", "term.csv", "--force").err
    assert len(read_ledger("term.csv").treated_at()) == 14


def test_a_backtest_is_not_trained_on_its_test_cohort():
    with pytest.raises(InputError, match="test cohort is among those to train on"):
        backtest([cohort("s{}"), cohort()], cohort(), 0.1)


def test_draws_that_lost_their_record_are_not_taken_for_a_trial_over_time():
    with pytest.raises(InputError, match="lost its 'draw'"):
        Ledger.of(assign(arrivals(1)).ledger.to_frame().drop(columns="draw"))


def test_draws_and_a_trial_over_time_never_share_a_ledger(office, cli):
    office(1, "--ledger", "term.csv", of="trial.toml")
    pd.DataFrame({"id": ["x", "y"], "probability": 0.5}).to_csv("new.csv", index=False)
    refused = cli("assign", "new.csv", "--ledger", "term.csv", "--out", "2.csv")
    assert "a ledger of its own" in refused.err and not Path("2.csv").exists()
    drawn = assign({"id": cohort()["id"].unique()[:20], "probability": [0.5] * 20})
    with pytest.raises(InputError, match="a ledger of its own"):
        roster(TRIAL, cohort(), at=2, ledger=drawn.ledger)


@pytest.mark.parametrize("slip", [lambda rows: rows[["id"]], lambda rows: rows["id"] == "0036"])
def test_a_frame_or_a_mask_is_not_taken_for_ids(slip):
    with pytest.raises(InputError, match="leave_out must be a list of ids"):
        roster(PLAN, cohort(), at=1, leave_out=slip(cohort()))
    with pytest.raises(InputError, match="ids must be a list of ids"):
        Ledger().mark("ineligible", slip(cohort()))


def test_a_result_in_place_of_its_ledger_is_named():
    with pytest.raises(InputError, match=r"Roster is not a ledger\. Give its \.ledger"):
        roster(PLAN, cohort(), at=2, ledger=roster(PLAN, cohort(), at=1))


@pytest.mark.parametrize("option", ["cost", "probability", "order", "cluster", "id"])
def test_a_columns_values_in_place_of_its_name_are_refused(option):
    people = pd.DataFrame(arrivals(1))
    with pytest.raises(InputError, match=f"{option} must be the name of one of the table's"):
        assign(people, **{option: people["probability"]})


def test_a_preview_shows_the_roster_and_records_nothing(office):
    def files():
        return {path: path.read_bytes() for path in Path().iterdir()}

    for step in 1, 2:
        before = files()
        shown = office(step, "--ledger", "term.csv", "--preview", "--json").json
        assert files() == before
        assert shown["roster"] == office(step, "--ledger", "term.csv", "--json").json["roster"]
    assert "not recorded" in office(3, "--ledger", "term.csv", "--preview").out
    assert "Drop --out" in office(3, "--ledger", "term.csv", "--preview", "--out", "3.csv").err


@pytest.mark.parametrize("rule", [StepFloor(5), Ramp(down=3)], ids=lambda rule: rule.kind)
def test_no_budget_is_kept_for_a_step_after_the_last(rule):
    weeks = term(replace(PLAN, constraints=[rule]), cohort())
    listed = np.array([len(week.ids) for week in weeks])
    assert listed.sum() == 60
    assert listed.min() >= 5 if rule.kind == "step-floor" else np.diff(listed).min() >= -3


@pytest.mark.parametrize(
    ("floor", "spent"),
    [
        (lambda view: view.treated >= 5, 60),
        (lambda view: [view.spend.at(step) >= 5 for step in range(1, 7)], 60),
        (lambda view: view.spend == 12, 60),
        (lambda view: [view.spend[3:].sum() >= 10, view.spend[:3] == 5, view.spend <= 5], 25),
    ],
    ids=["at once", "step by step", "exact", "a total"],
)
def test_nor_does_a_floor_of_your_own_keep_any(floor, spent):
    listed = [len(week.ids) for week in term(replace(PLAN, constraints=[floor]), cohort())]
    assert sum(listed) == spent and min(listed) >= 5


@pytest.mark.parametrize(
    "ramp",
    [
        lambda view: [view.spend.diff() <= 3, view.spend.diff() >= -3],
        lambda view: abs(view.treated.diff()) <= 3,
        lambda view: view.spend[1:] >= 0.9 * view.spend[:-1],
        lambda view: view.spend.diff() == 0,
    ],
    ids=["two sides", "abs", "a ratio", "level"],
)
def test_nor_does_a_ramp_of_your_own(ramp):
    listed = [len(week.ids) for week in term(replace(PLAN, constraints=[ramp]), cohort())]
    assert sum(listed) == 60 and np.diff(listed).min() >= -3


@pytest.mark.parametrize(
    "rule",
    [
        lambda view: abs(view.spend.diff()).sum() <= 3,
        lambda view: abs(view.spend.diff()).max() <= 3,
        lambda view: view.spend <= 1.1 * view.spend.mean(),
    ],
    ids=["sum", "max", "mean"],
)
def test_a_rule_that_also_reads_earlier_steps_holds_as_written(rule):
    problem = replace(PLAN, constraints=[rule])
    view = OverTimeView(problem.decision)
    assert rules_up_to_last_step(problem.rules, problem, view) == list(problem.rules)


def test_nor_does_a_floor_in_a_trial():
    rules = [lambda view: view.spend >= 8, lambda view: view.controls <= 300]
    assert term(replace(TRIAL, constraints=rules), cohort(), seed=1)[-1].budget_left < 8


@pytest.mark.parametrize("floor", [StepFloor(5), lambda view: view.spend >= 5])
def test_nor_does_a_backtest_keep_any(floor):
    result = backtest(replace(PLAN, constraints=[floor]), cohort())
    assert result.replays[0].treated.sum() == 60


def test_a_floor_ends_with_its_groups_course_and_with_a_trial():
    records = cohort().assign(group=lambda rows: np.where(rows["id"].astype(int) % 2, "a", "b"))
    groups, floor = [Group("a", 150), Group("b", 150, horizon=3)], StepFloor(4, group="b")
    problem = replace(PLAN, size=None, groups=groups, constraints=[floor])
    weeks = term(problem, records.query("group == 'a' or step < 3"))
    assert sum(len(week.ids) for week in weeks) == 60
    assert min(week.groups.count("b") for week in weeks[:2]) >= 4
    assert term(replace(TRIAL, constraints=[StepFloor(8)]), cohort(), seed=1)[-1].budget_left < 8


def test_assign_keeps_the_same_columns_as_the_command():
    people = arrivals(1) | {"dropped_out": [0, 1] * 6}
    assert assign(people).table.names == ("id", "probability", "treated", "lottery")
    for keep in True, "dropped_out":
        assert "dropped_out" in assign(people, keep=keep).table


def test_a_colleague_can_take_the_lock_and_a_private_ledger_stays_private(tmp_path):
    with open_ledger(path := tmp_path / "term.csv") as file:
        assert stat.S_IMODE((tmp_path / ".term.csv.lock").stat().st_mode) == 0o666
        file.save(Ledger().mark("ineligible", ["a"]))
    path.chmod(0o600)
    with open_ledger(path) as file:
        file.save(file.ledger.mark("ineligible", ["b"]))
    assert stat.S_IMODE((tmp_path / ".term.csv.last.csv").stat().st_mode) == 0o600


def test_the_encoding_holds_for_the_ledger_and_for_earlier_draws(office, cli):
    office(1, "--ledger", "term.csv")
    sheet = pd.read_csv("term.csv", dtype=str).assign(notes="Šťastný, Dvořák")
    sheet.to_csv("term.csv", index=False, encoding="mac_latin2")
    assert not office(2, "--ledger", "term.csv", "--encoding", "mac_latin2").status
    assert read_ledger("term.csv").entries[1].others["notes"] == "Šťastný, Dvořák"

    people = pd.DataFrame({"id": ["Šťastný", "Dvořák"], "probability": 0.5})
    people.to_csv("new.csv", index=False, encoding="mac_latin2")
    assign(people).to_frame().to_csv("old.csv", index=False, encoding="mac_latin2")
    words = "new.csv", "--earlier", "old.csv", "--encoding", "mac_latin2", "--out", "draw.csv"
    assert "was in an earlier draw" in cli("assign", *words).err


def test_ids_survive_a_save_in_windows_1252(tmp_path):
    ids = ["Zoë.B", "Łukasz", "Łukasż", "李明", "王芳", "a\\é"]
    with open_ledger(path := tmp_path / "term.csv") as file:
        file.save(Ledger().mark("declined", ids))
    path.write_text(path.read_text("utf-8-sig"), "cp1252", errors="replace")
    assert read_ledger(path).ruled_out(step=1) == set(ids)


def test_the_page_of_a_reprint_agrees_with_its_list(office):
    words = "--ledger", "term.csv", "--json"
    first = office(1, *words, "--report", "first.html").json
    again = office(1, *words, "--reprint", "--out", "1.csv", "--report", "again.html").json
    assert len(pd.read_csv("1.csv")) == 14 and again["states"] == first["states"]
    assert Path("again.html").read_text("utf-8") == Path("first.html").read_text("utf-8")


def test_risk_has_one_meaning_in_a_roster():
    past, now = (synthetic_marks(600, seed=seed) for seed in (1, 2))
    problem = fit(past, covariates=["mark"]).problem(budget=0.2, timing="evenly")
    listed = roster(problem, now, at=1).to_frame()
    assert len(listed) and not listed["reason"].str.contains("risk").any()
    assert all(row.reason.startswith(f"score {row.score:.2f}") for row in listed.itertuples())


@pytest.mark.parametrize(
    ("ending", "lottery"),
    [
        ("csv", {"strata": ["site", "band"], "order": "risk"}),
        ("xlsx", {"cluster": "home", "strata": "site"}),
        ("parquet", {"cost": "cost"}),
        ("tsv", {"method": "independent"}),
    ],
)
def test_a_ledger_of_draws_gives_the_estimate_of_its_lists(tmp_path, ending, lottery):
    random, ids = np.random.default_rng(0), np.arange(240)
    people = pd.DataFrame({"id": [f"{id:04d}" for id in ids], "probability": 0.4})
    people = people.assign(home=ids // 3, site=ids // 6 % 2, band=np.where(ids % 2, "1-2", "Ł"))
    people = people.assign(risk=random.random(240), cost=random.integers(1, 4, 240))
    lists, path = [], tmp_path / f"draws.{ending}"
    for at, week in enumerate((people[:120], people[120:]), 1):
        with open_ledger(path) as file:
            lists.append(assign(week, seed=1, at=at, ledger=file.ledger, **lottery))
            file.save(lists[-1].ledger)
    outcomes = people[["id"]].assign(y=people["risk"] + random.normal(size=240))
    stacked = estimate(pd.concat(week.to_frame() for week in lists), "y", outcomes=outcomes)
    found = estimate(read_ledger(path), "y", outcomes=outcomes)
    assert (found.effect, *found.interval) == pytest.approx((stacked.effect, *stacked.interval))
