"""Slips that would otherwise lose a record of treatment, or give a wrong answer in silence."""

from pathlib import Path

import pandas as pd
import pytest

from forestall.fieldwork import apply_policy, assign
from forestall.instances import load, read_table, save, save_policy
from forestall.models import InputError
from forestall.solvers import constraint_costs, solve, to_cvxpy, to_pyomo
from forestall.studies import root_n


@pytest.fixture(autouse=True)
def _with_copies(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("instances", "outreach")
    cli("instances", "next-term-records", "--out", "term.csv")
    rules = 'problem = "over-time"\nhorizon = 7\nbudget = 0.4\nprior_step = 1\n'
    Path("term.toml").write_text(rules + 'prior = { kind = "beta", alpha = 0.3, beta = 9 }')


def three_rosters(cli):
    for step in 1, 2, 3:
        earlier = [word for s in range(1, step) for word in ("--earlier", f"{s}.csv")]
        assert (
            cli(
                "roster", "term.toml", "term.csv", "--at", step, *earlier, "--out", f"{step}.csv"
            ).status
            == 0
        )


def test_a_roster_that_is_left_out_is_noticed(cli):
    three_rosters(cli)
    middle = cli("roster", "term.toml", "term.csv", "--at", 4, "--earlier", "1.csv", "3.csv")
    assert (middle.status, "could be treated twice" in middle.err) == (2, True)
    latest = cli("roster", "term.toml", "term.csv", "--at", 3, "--earlier", "1.csv")
    assert (latest.status, "who was listed at step 2" in latest.err) == (2, True)
    whole = cli(
        "roster", "term.toml", "term.csv", "--at", 4, "--earlier", "1.csv", "2.csv", "3.csv"
    )
    assert (whole.status, "note" in whole.out) == (0, False)


def test_failures_under_another_name_are_not_ignored(cli):
    pd.read_csv("term.csv").rename(columns={"failed": "withdrew"}).to_csv("term.csv", index=False)
    outcome = cli("roster", "term.toml", "term.csv")
    assert (outcome.status, "'withdrew'" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    "words",
    [
        "solve outreach --policy-out draw.csv",
        "check uniform --certificate draw.csv",
        "apply policy.json other.csv --out draw.csv",
        "solve term.toml --out 1.csv",
        "fit term.csv --out term.toml",
    ],
)
def test_what_cannot_be_made_again_is_not_replaced(cli, words):
    three_rosters(cli)
    cli("solve", "outreach", "--policy-out", "policy.json")
    for name in "draw.csv", "other.csv":
        cli("assign", "outreach", "--out", name)
    target = Path(words.split()[-1])
    before = target.read_bytes()
    assert (cli(*words.split()).status, target.read_bytes()) == (2, before)


def test_new_probabilities_void_a_draw(cli):
    cli("solve", "outreach-fair", "--policy-out", "policy.json")
    cli("assign", "outreach", "--keep-all", "--out", "draw.csv")
    assert cli("apply", "policy.json", "draw.csv", "--out", "new.csv").status == 0
    assert {"treated_input", "lottery_input"} <= set(read_table("new.csv").names)
    assert cli("estimate", "new.csv", "--outcome", "cost").status == 2


def test_an_unlabelled_total_is_not_a_person(cli):
    people = pd.read_csv("outreach.csv")
    with Path("outreach.csv").open("a") as file:
        file.write(f",{people['risk'].sum():.2f},,,{people['cost'].sum()},\n")
    outcome = cli("solve", "outreach.toml")
    assert (outcome.status, "row 2002" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("frontier outreach --effect 12", "write 0.12"),
        ("solve outreach.csv", "this is a table"),
        ("timing outreach", "needs an over-time instance, not a learning-targeting instance"),
        ("validate --seed nan", "invalid int value"),
    ],
)
def test_one_line_says_what_is_wrong(cli, words, message):
    outcome = cli(*words.split())
    assert (outcome.status, len(outcome.err.splitlines()), message in outcome.err) == (2, 1, True)


@pytest.mark.parametrize(
    "slip",
    [
        lambda: apply_policy("policy.json", {"risk": [0.5]}),
        lambda: save_policy(solve(load("outreach")), "x.json"),
        lambda: save(solve(load("dropout")), "x.toml"),
        lambda: constraint_costs(load("dropout")),
        lambda: to_cvxpy(load("dropout")),
        lambda: to_pyomo(load("outreach")),
        lambda: root_n(load("dropout")),
        lambda: assign(load("dropout")),
    ],
)
def test_the_wrong_kind_of_argument(slip):
    with pytest.raises(InputError, match=r"not an? "):
        slip()
