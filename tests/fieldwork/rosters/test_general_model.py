"""Rosters for scores, chains, several treatments, scenarios and groups of different lengths."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from forestall.fieldwork import Ledger, fit, roster
from forestall.instances import synthetic_marks, synthetic_panel
from forestall.models import (
    BetaPrior,
    Chain,
    Group,
    InputError,
    OverTimeAllocation,
    Scenario,
    Signal,
    Treatment,
    TreatmentCap,
)
from forestall.plots import plot
from forestall.plots.pages import report_page
from forestall.solvers import solve

CHAIN = Chain(
    states=["fine", "shaky", "crisis"],
    start=[0.7, 0.2, 0.1],
    failure=[0.01, 0.1, 0.5],
    transition=[[0.9, 0.09, 0.01], [0.3, 0.55, 0.15], [0.05, 0.35, 0.6]],
)
TWO_KINDS = OverTimeAllocation(
    chain=CHAIN,
    horizon=2,
    size=20,
    budget=12,
    treatments=[Treatment("call", 1, 0.3), Treatment("tutor", 4, 0.9)],
)
STATES = {
    "id": range(20),
    "step": [1] * 20,
    "state": ["crisis"] * 2 + ["shaky"] * 4 + ["fine"] * 14,
}


def frame(table):
    return pd.DataFrame({name: list(column) for name, column in table.columns.items()})


def term(problem, records, steps):
    rosters = [roster(problem, records, at=1, ledger=Ledger())]
    for step in range(2, steps + 1):
        rosters.append(roster(problem, records, at=step, ledger=rosters[-1].ledger))
    return rosters


def test_each_state_gets_the_treatment_that_pays_best():
    # For each unit of cost: call in a crisis 0.15, raising it to a tutor 0.1, call if shaky 0.03.
    result = roster(TWO_KINDS, STATES, ledger=Ledger())
    listed = result.to_frame().sort_values("id")
    assert listed["treatment"].tolist() == ["tutor"] * 2 + ["call"] * 4
    assert listed["benefit"].tolist() == pytest.approx([0.45] * 2 + [0.03] * 4)
    assert set(listed["lottery"]) == {"no"} and result.budget_left == 0
    assert "Given tutor" in report_page(result)
    assert plot(result).axes[0].get_yticklabels()[0].get_text() == "crisis"
    assert roster(TWO_KINDS, STATES, earlier=listed).spent_before == 12
    with pytest.raises(InputError, match="with which of call, tutor"):
        roster(TWO_KINDS, STATES, earlier={"id": [0]})


def test_a_lottery_between_treatments_is_owned_up_to_and_a_place_keeps_its_kind():
    problem = replace(TWO_KINDS, budget=9, constraints=[TreatmentCap("tutor", 4)])
    first = roster(problem, STATES, ledger=Ledger())
    tutored, called = first.offers[:2]
    assert (tutored.treatment, called.treatment, tutored.lottery) == ("tutor", "call", True)
    assert tutored.reason.endswith("a lottery among those tied chose the treatment")
    second = roster(problem, STATES, ledger=first.ledger.mark("declined", [tutored.id]))
    kinds = [entry.treatment for entry in second.ledger.entries if entry.had_treatment]
    assert kinds.count("tutor") == 1 and second.budget_left == 0


def test_a_short_course_gains_nothing_from_steps_that_it_lacks():
    long, short = (frame(synthetic_panel(200, steps, signal=Signal())) for steps in (6, 2))
    short["id"] += 1000
    records = pd.concat([long.assign(group="long"), short.assign(group="short")])
    groups = [Group("long", 200), Group("short", 200, horizon=3)]
    problem = OverTimeAllocation(
        prior=BetaPrior(0.5, 8), prior_step=1, horizon=7, budget=60, groups=groups
    )
    rosters = term(problem, records, 4)
    last = pd.DataFrame(rosters[1].by_state()).query("group == 'short'")
    # One step remains, so the benefit is the mean of Beta(0.5 + k, 8 + 3 − k).
    assert last["benefit"].tolist() == pytest.approx(((0.5 + last["warnings"]) / 11.5).tolist())
    for later in rosters[2:]:
        assert later.unseen == 0 and "short" not in later.by_state()["group"]


def test_a_cohort_with_three_times_the_warnings_is_named_and_not_taken_at_face_value():
    problem = OverTimeAllocation(prior=BetaPrior(1.5, 8.5), prior_step=1, horizon=6, budget=0.1)
    usual, harsh = (
        roster(problem, {"id": range(1000), "step": [1] * 1000, "signal": np.arange(1000) < warned})
        for warned in (150, 450)
    )
    assert usual.warning is None and "45%" in harsh.warning and "15%" in harsh.warning
    assert harsh.by_state()["benefit"][0] < 0.9 * usual.by_state()["benefit"][0]
    assert "clearly unlike" in report_page(harsh)


def test_scenarios_spend_their_shared_schedule():
    scenarios = [Scenario("mild", prior=BetaPrior(0.5, 20)), Scenario("harsh", BetaPrior(0.5, 4))]
    problem = OverTimeAllocation(horizon=5, size=400, budget=100, scenarios=scenarios)
    rosters = term(problem, synthetic_panel(400, 4, signal=Signal()), 4)
    listed = [len(week.ids) for week in rosters]
    assert listed == pytest.approx(list(solve(problem).spend[:4]), abs=1) and sum(listed) <= 100


def test_with_marks_the_highest_scores_are_listed_and_no_lottery_is_needed():
    past, now = (frame(synthetic_marks(600, seed=seed).without("signal")) for seed in (1, 2))
    problem = fit(past, covariates=["mark", "entry_route"]).problem(budget=0.2, timing="evenly")
    rosters = term(problem, now, 6)
    listed = pd.concat(week.to_frame() for week in rosters)
    assert listed["id"].is_unique and len(listed) == 120 and "warnings" not in listed
    week = rosters[3]
    scores = week.situation.location.score
    others = np.setdiff1d(np.flatnonzero(week.situation.candidates), week.listed)
    assert scores[week.listed].min() > scores[others].max()
    assert not any(offer.lottery for offer in week.offers)
    assert listed["reason"].str.contains("raised most by .*mark").any()
    failed = now.groupby("id")["failed"].max()
    assert failed[listed["id"]].mean() > 1.3 * failed.mean()
