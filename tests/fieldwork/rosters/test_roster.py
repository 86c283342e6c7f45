from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from forestall.fieldwork import Panel, roster
from forestall.instances import save
from forestall.instances.synthetic_panel import synthetic_panel
from forestall.models import (
    BenefitParity,
    BetaPrior,
    Blackout,
    FundingRelease,
    Group,
    GroupCap,
    GroupFloor,
    InputError,
    MaxRounds,
    MinBatch,
    OverTimeAllocation,
    Ramp,
    SetupCost,
    Signal,
    StepCap,
    StepFloor,
    TreatmentParity,
)
from forestall.plots import plot

PROBLEM = OverTimeAllocation(prior=BetaPrior(0.5, 8), horizon=5, budget=0.29, prior_step=1)
GROUPED = replace(
    PROBLEM,
    horizon=4,
    budget=30.5,
    signal=Signal(noise=0.05, exponent=6),
    groups=[Group("a", 500), Group("b", 500, BetaPrior(0.5, 20), cost=1.5)],
)


@pytest.fixture(scope="module")
def panel():
    frame = pd.DataFrame(dict(synthetic_panel(100, 4, seed=3).columns))
    group = np.where(frame["id"] % 3, "a", "b")
    return frame.assign(id=frame["id"].map("{:04d}".format), group=group)


def late(problem, records, **options):
    """The roster of a programme that starts at the last step."""
    return roster(problem, records, skipped=[1, 2, 3], **options)


def term(problem, panel):
    rosters = []
    for step in range(1, 5):
        today = panel[panel["step"] <= step]
        today = today.assign(failed=today["failed"].where(today["step"] < step))
        rosters.append(roster(problem, today, earlier=rosters))
    return rosters


def test_a_share_is_spent_on_whole_active_people_once_each():
    panel = pd.DataFrame(dict(synthetic_panel(100, 4, signal=Signal(), seed=3).columns))
    listed = pd.concat(week.to_frame() for week in term(PROBLEM, panel))
    assert len(listed) == listed["id"].nunique() == 29
    seen = panel.assign(count=panel.groupby("id")["signal"].cumsum()).merge(listed)
    assert len(seen) == 29 and (seen["count"] == seen["warnings"]).all()
    a, b = 0.5 + seen["count"], 8 + 2 * seen["step"] - 1 - seen["count"]
    assert seen["risk"].tolist() == pytest.approx((a / (a + b)).tolist())
    staying = np.prod([((b + i) / (a + b + i)) ** (i < 5 - seen["step"]) for i in range(4)], axis=0)
    assert seen["benefit"].tolist() == pytest.approx(1 - staying)


def test_a_budget_in_people_does_not_grow_or_shrink_with_the_cohort(panel):
    for size in (20, 5000):
        assert sum(len(r.ids) for r in term(replace(PROBLEM, size=size, budget=12.9), panel)) == 12


def test_a_count_of_people_with_no_size_is_refused(panel):
    with pytest.raises(InputError, match="the budget has 12, which is more than everyone"):
        late(replace(PROBLEM, budget=12), panel)


def test_ties_follow_the_seed_and_not_the_rows(panel):
    shuffled = panel.sample(frac=1, random_state=0)
    first, same, other = (
        list(late(PROBLEM, rows, budget_left=20, seed=seed).ids)
        for rows, seed in ((panel, 1), (shuffled, 1), (panel, 2))
    )
    assert first == same != other


def test_tied_people_have_equal_chances():
    tied = {"id": list("abcd"), "step": [1] * 4, "signal": [1] * 4}
    problem = replace(PROBLEM, horizon=2, budget=0.25)
    drawn = [roster(problem, tied, seed=seed).ids[0] for seed in range(200)]
    assert all(30 <= drawn.count(name) <= 70 for name in "abcd")


# The horizon of GROUPED is step 4, where no floor or ramp binds.
RULES = {
    StepCap(8.7): lambda n, spend: spend.max() <= 8.7,
    StepFloor(5.2): lambda n, spend: spend[:3].min() >= 5.2,
    FundingRelease(7.3): lambda n, spend: (spend.cumsum() <= 7.3 * np.arange(1, 5)).all(),
    Blackout([1]): lambda n, spend: spend[0] == 0,
    Ramp(up=2.2, down=2.2): lambda n, spend: abs(np.diff(spend[:3])).max() <= 2.2,
    MaxRounds(1): lambda n, spend: (spend > 0).sum() == 1,
    MinBatch(12.5): lambda n, spend: n.sum(axis=1)[spend > 0].min() >= 13,
    SetupCost(2.2): lambda n, spend: spend.sum() + 2.2 * (spend > 0).sum() <= 30.5,
    GroupCap("a", 10.5): lambda n, spend: n[:, 0].sum() <= 10,
    GroupFloor("b", 20): lambda n, spend: n[:, 1].sum() >= 14,
    TreatmentParity(0.01): lambda n, spend: np.ptp(n.sum(axis=0) / [67, 33]) <= 0.01,
}


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.kind)
def test_constraints_hold_over_a_whole_term(panel, rule):
    ranked = len(rule.kind) % 2 == 0
    rosters = term(replace(GROUPED, constraints=[rule], ranked=ranked), panel)
    people = np.array([[week.groups.count(name) for name in "ab"] for week in rosters])
    spend = people @ [1, 1.5]
    assert RULES[rule](people, spend) and 20 <= spend.sum() <= 30.5
    fees = 2.2 * (spend > 0).sum() * (rule.kind == "setup-cost")
    assert rosters[-1].budget_left == pytest.approx(30.5 - spend.sum() - fees)


def test_benefit_parity_does_not_count_on_warnings_that_may_never_come():
    # The plan would treat a's warned at once and wait for b's, who in the event give no warning.
    frame = pd.DataFrame(
        [(i, "ab"[i % 2], t, i < 40 and i % 2 == 0, 0) for i in range(200) for t in range(1, 5)],
        columns=["id", "group", "step", "signal", "failed"],
    )
    groups = [Group(name, 100, BetaPrior(0.1, 1)) for name in "ab"]
    problem = replace(PROBLEM, budget=20, groups=groups, constraints=[BenefitParity(0.005)])
    rosters = term(problem, frame)
    benefit = pd.concat(week.to_frame() for week in rosters).groupby("group")["benefit"].sum()
    assert all(week.succeeded for week in rosters)
    assert abs(benefit["a"] - benefit["b"]) <= 0.5


@pytest.mark.parametrize("rule", [TreatmentParity(), BenefitParity()])
def test_exact_parity_that_would_list_nobody_is_refused(panel, rule):
    with pytest.raises(InputError, match=r"a person is 0\.03 of the smallest group"):
        late(replace(GROUPED, constraints=[rule]), panel)
    assert len(
        roster(replace(GROUPED, constraints=[rule.soft(1)]), panel, at=3, skipped=[1, 2]).ids
    )


def test_constraints_written_as_shares_scale_with_the_cohort(panel):
    problem = replace(PROBLEM, constraints=[StepCap(0.07)])
    assert [len(week.ids) for week in term(problem, panel)] == [7] * 4


def test_those_treated_today_count_toward_todays_cap(panel):
    problem = replace(PROBLEM, constraints=[StepCap(0.07)])
    quiet = panel[(panel["step"] == 1) & (panel["signal"] == 0)].head(3)
    assert len(roster(problem, panel, at=1, earlier=quiet).ids) == 4
    for version in (problem, PROBLEM):
        assert not len(roster(version, panel, at=1, earlier=roster(version, panel, at=1)).ids)


def test_the_budget_left_is_net_of_past_fees(panel):
    problem = replace(PROBLEM, size=100, budget=0, constraints=[SetupCost(2)])
    result = roster(problem, panel, earlier=panel.head(1), budget_left=7)
    assert (len(result.ids), result.spent_before, result.budget_left) == (5, 3, 0)


def test_a_floor_that_whole_people_cannot_meet_lists_nobody(panel):
    problem = replace(PROBLEM, size=100, budget=7, constraints=[StepFloor(1.5)])
    result = roster(problem, panel, at=1)
    assert not result.succeeded and not len(result.ids)
    assert "'budget', 'step-floor', 'whole people'" in result.obstacle


def test_the_failed_the_treated_and_the_unseen_are_left_out():
    rows = [("gone", 1, 1, 1, 0), ("unseen", 1, 1, 0, 0), ("done", 1, 1, 0, 1)]
    rows += [("done", 2, 1, 0, 0), ("leaving", 1, 1, 0, 0), ("leaving", 2, 1, 1, 0)]
    rows += [("here", 1, 0, 0, 0), ("here", 2, 0, None, None)]
    frame = pd.DataFrame(rows, columns=["id", "step", "signal", "failed", "treated"])
    result = roster(replace(PROBLEM, budget=1), frame)
    assert (list(result.ids), result.treated_before, result.unseen) == (["here"], 1, 1)


def test_a_register_counts_only_those_marked_as_treated(panel):
    register = {"id": ["0001", "0002", "0003"], "treated": ["yes", "no", "no"]}
    assert roster(PROBLEM, panel, earlier=register).treated_before == 1


def test_winding_back_to_any_step_ignores_what_followed(panel):
    problem = replace(PROBLEM, budget=0.6, constraints=[StepCap(0.15)])
    live = term(problem, panel)
    for step, week in enumerate(live, 1):
        again = roster(problem, panel, at=step, earlier=live[: step - 1])
        assert again.to_dict() == week.to_dict()


def test_the_latest_roster_alone_is_not_taken_for_the_whole_history(panel):
    problem = replace(PROBLEM, constraints=[StepCap(0.07)])
    first, second, *_ = term(problem, panel)
    with pytest.raises(InputError, match="who was listed at step 1,"):
        roster(problem, panel, at=3, earlier=second)
    with_a_no_show = [second, first.to_frame()[1:]]
    assert roster(problem, panel, at=3, earlier=with_a_no_show).treated_before == 13


@pytest.mark.parametrize("rule", [StepCap([0, 7, 7, 7, 7]), Ramp(up=3), MinBatch(5), SetupCost(2)])
def test_a_constraint_in_people_with_no_size_is_refused(panel, rule):
    with pytest.raises(InputError, match=f"constraint '{rule.kind}' has"):
        late(replace(PROBLEM, constraints=[rule]), panel, budget_left=20)


def test_a_ready_made_panel_keeps_its_own_id_column(panel):
    records = panel.assign(pupil=panel["id"], id=range(len(panel)))
    result = roster(PROBLEM, Panel.of(records, id="pupil"), at=1)
    assert result.to_frame()["pupil"].tolist() == list(roster(PROBLEM, panel, at=1).ids)


def test_a_budget_share_is_not_taken_for_the_budget_left(cli, panel, tmp_path):
    panel.to_csv(path := tmp_path / "now.csv", index=False)
    assert cli("roster", "dropout", path, "--budget", 0.1).status == 2


def test_one_student_in_two_courses_is_listed_once():
    frame = {"id": [7, 7, 8], "group": ["a", "b", "b"], "step": [1] * 3, "signal": [1] * 3}
    both = roster(GROUPED, frame)
    assert (list(both.ids), both.groups, both.people) == ([7, 8], ["a", "b"], 2)
    after = roster(GROUPED, frame, earlier={"id": [7], "group": ["B"]})
    assert (list(after.ids), after.spent_before) == ([8], 1.5)


@pytest.mark.parametrize(
    ("problem", "options", "words"),
    [
        (PROBLEM, {"earlier": {"id": [7]}}, "'7', which is not in the records"),
        (PROBLEM, {"earlier": {"id": ["0007"], "step": [5]}}, "not a step of the records"),
        (replace(PROBLEM, constraints=[MaxRounds(1)]), {"earlier": {"id": ["0007"]}}, "'step'"),
        (PROBLEM, {"budget_left": -1}, "budget_left"),
        (PROBLEM, {"treated": "helped"}, "unknown column 'helped'"),
        (replace(PROBLEM, horizon=3), {}, "past the horizon"),
        (replace(GROUPED, groups=[Group("a", 5), Group("c", 5)]), {}, "unknown group 'b'"),
    ],
)
def test_bad_input_is_named(panel, problem, options, words):
    with pytest.raises(InputError, match=words):
        late(problem, panel, **options)


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet"])
def test_the_command_reads_its_own_rosters_even_empty_ones(cli, panel, tmp_path, ending):
    save(replace(PROBLEM, constraints=[Blackout([1])]), tmp_path / "plan.toml")
    panel.rename(columns={"id": "Student"}).to_csv(tmp_path / "now.csv", index=False)
    common = ("roster", tmp_path / "plan.toml", tmp_path / "now.csv", "--id", "Student", "--json")
    files, listed = [], []
    for step in range(1, 5):
        earlier = ["--earlier", *files] if files else []
        files.append(tmp_path / f"{step}.{ending}")
        listed.append(cli(*common, "--at", step, *earlier, "--out", files[-1]).json["roster"])
    ids = {row["id"] for week in listed for row in week}
    assert not listed[0] and len(ids) == 29 and ids <= set(panel["id"])
    again = cli(*common, "--out", files[-1])
    assert again.status == 2 and "--force" in again.err


def test_the_plot_shows_who_is_listed(panel):
    result = late(PROBLEM, panel, budget_left=20)
    assert sum(bar.get_width() for bar in plot(result).axes[0].containers[1]) == 20


def test_a_mark_in_the_records_counts_in_its_own_group_even_for_a_ready_made_panel():
    frame = {"id": [7, 7], "group": ["a", "b"], "step": [1, 1], "signal": [1, 1], "met": [1, 0]}
    result = roster(GROUPED, Panel.of(frame, group="group"), treated="met")
    assert (list(result.ids), result.spent_before) == ([], 1)
