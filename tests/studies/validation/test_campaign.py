from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from forestall.base.errors import InputError, Refusal
from forestall.instances.files import load
from forestall.instances.generators import random_over_time
from forestall.models import BetaPrior, OverTimeAllocation
from forestall.models.over_time.plan import Plan
from forestall.plots import plot
from forestall.solvers import solve
from forestall.solvers.interface import Answer
from forestall.solvers.over_time.pricing.dp import solve_dp
from forestall.studies.validation.assumptions import case_instance, validate_without_assumptions
from forestall.studies.validation.campaign import validate
from forestall.studies.validation.form import has_threshold_form, threshold_shortfall
from forestall.studies.validation.printed import judge_versions, validate_as_printed


def uniform(horizon, budget, **more):
    return OverTimeAllocation(prior=BetaPrior(1, 1), horizon=horizon, budget=budget, **more)


def act_at_once(problem, settings):
    people = np.zeros(problem.costs.shape)
    people[0] = problem.budget
    return Answer(problem.lattice.by_rank(people))


def test_the_solvers_and_the_proof_agree():
    campaign = validate(60, seed=1, workers=1)
    report = campaign.to_dict()
    assert campaign.succeeded and report["worst_gap"] < 1e-7 and report["forms"]["other"] == 0
    ran = {row["method"]: row["ran"] for row in report["methods"]}
    assert ran.pop("exact proof") > 15 and ran == {"dp": 60, "enumeration": 60, "milp": 60}
    assert len(plot(campaign).axes[0].lines) == 5
    spread = sum(np.count_nonzero(solve(trial.problem).spend) >= 3 for trial in campaign.trials)
    assert sum(report["mix"].values()) == 60 and report["mix"]["three steps or more"] == spread > 36


def test_a_broken_solver_is_caught_and_its_instances_saved(tmp_path):
    campaign = validate(40, solvers=[act_at_once], folder=tmp_path / "found", workers=1)
    problems = [random_over_time((0, number)) for number in range(40)]
    short = [solve(p, act_at_once).objective < solve(p).objective * (1 - 1e-6) for p in problems]
    assert not campaign.succeeded and any(short)
    assert list(campaign.disagreements) == np.flatnonzero(short).tolist()
    assert all(load(path) == problems[number] for number, path in campaign.files.items())

    first = next(iter(campaign.files.values()))
    first.write_text("my notes")
    validate(40, solvers=[act_at_once], folder=tmp_path / "found", workers=1)
    assert first.read_text() == "my notes"


@pytest.mark.parametrize(
    ("solver", "fault"),
    [
        (lambda p, s: solve_dp(replace(p, budget=p.budget * 1.00001), s), "breaks budget"),
        (lambda p, s: solve_dp(replace(p, budget=p.budget * 0.9999), s), "against"),
        (lambda p, s: Answer(None, outcome="infeasible"), "no plan"),
        (lambda p, s: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_each_way_of_being_wrong_is_caught(solver, fault):
    campaign = validate(6, solvers=[solver], workers=1)
    assert any(fault in row["fault"] for row in campaign.to_dict()["disagreements"])


def test_a_solver_that_refuses_everything_is_not_validated():
    def refuses(problem, settings):
        raise Refusal("not today")

    campaign = validate(3, solvers=[refuses])
    assert not campaign.disagreements and not campaign.succeeded


def test_the_form_is_told_as_the_theorem_states_it():
    problem = uniform(3, 1)
    grid, valid = problem.lattice, set()

    def outcome(policy):
        return tuple(np.where(problem.lattice.present(policy) > 0, policy, -1))

    for split, *rises in product((1, 2, 3), range(3), range(2), range(2)):
        q = (np.cumsum(rises) + (np.arange(1, 4) > split))[grid.step - 1]
        for share in (0, 0.5, 1):
            policy = (grid.count >= q).astype(float)
            policy[(grid.step == split) & (grid.count == q)] = share
            valid.add(outcome(policy))
    for fractions in product((0, 0.5, 1), repeat=7):
        policy = np.r_[fractions[:5], 0, 0, fractions[5:]]
        present = problem.lattice.present(policy)
        plan = Plan(problem=problem, solver="", status="", policy=policy, present=present)
        assert has_threshold_form(plan) == (outcome(policy) in valid)


def test_what_each_mending_is_for():
    # A third of a uniform cohort warns at step 1, and is the first to be treated.
    assert judge_versions(uniform(3, 0.1))["line 4 unmended"] == "overspends"
    assert judge_versions(uniform(3, 0.1))["line 8 unmended"] == "right"
    assert judge_versions(uniform(3, 1 / 3))["line 8 unmended"] == "falls short"
    assert judge_versions(uniform(3, 2))["line 8 unmended"] == "finds nothing"
    assert judge_versions(uniform(3, 1e-18))["mended"] == "right"
    study = validate_as_printed(60, most_steps=7, workers=1)
    assert study.succeeded and study.tally("as printed")["right"] < 30
    assert len(plot(study).axes[0].patches) == 30


def test_thresholds_must_be_allowed_past_the_horizon():
    # Some who warned at step 1 are left. With q(5) <= 5, those who warn every time must be treated.
    outcomes = judge_versions(uniform(5, 0.1))
    assert (outcomes["line 2 unmended"], outcomes["mended"]) == ("falls short", "right")
    assert judge_versions(uniform(5, 1 / 3))["line 2 unmended"] == "right"


def test_long_horizons_are_proved_exactly(cli):
    words = "validate", "--count", 20, "--longest", 40, "--solver", "dp,enumeration", "--json"
    outcome = cli(*words)
    long = outcome.json["long"]
    assert (outcome.status, long["instances"]) == (0, 2)
    assert [(row["method"], row["ran"]) for row in long["methods"]] == [
        ("dp", 2),
        ("exact proof", 2),
    ]


def test_a_solver_that_is_wrong_only_at_long_horizons_is_caught(tmp_path):
    def gives_up(problem, settings):
        return Answer(solve(problem).policy * (problem.horizon < 25))

    assert validate(10, solvers=[gives_up]).long is None
    campaign = validate(3, solvers=[gives_up], long=3, longest=30, folder=tmp_path)
    assert not campaign.disagreements and campaign.long.disagreements and not campaign.succeeded
    assert all(25 <= load(path).horizon <= 30 for path in campaign.long.files.values())


def test_the_form_is_lost_only_with_the_utilitys_assumptions():
    study = validate_without_assumptions(25, most_steps=7, workers=1)
    worst = {name: losses.max() for name, losses in study.shortfalls.items()}
    assert study.succeeded and max(worst["none"], worst["no point mass"]) < 1e-9
    assert min(worst["utility rises with p"], worst["utility falls with t"]) > 0.1
    drawn = [case_instance("none", 0, number) for number in range(10)]
    assert all(problem.utility.is_monotone(problem.horizon) for problem in drawn)
    assert len(plot(study).axes[0].lines) == 4


def test_the_shortfall_of_a_utility_that_falls_with_risk():
    problem = uniform(6, 0.1, utility=lambda t, p: (1 - p) ** 2 * (1 - (1 - p) ** (6 - t)))
    ranked, free = solve(problem, "milp"), solve(replace(problem, ranked=False), "milp")
    assert threshold_shortfall(problem) >= 1 - ranked.objective / free.objective - 1e-9 > 0.15


def test_the_command(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = cli("validate", "--count", 5, "--solver", "DP,auto", "--out", "all.csv", "--json")
    assert outcome.status == 0 and outcome.json["agree"] and outcome.json["instances"] == 5
    assert [row["method"] for row in outcome.json["methods"]] == ["dp", "auto", "exact proof"]
    assert [path.name for path in tmp_path.iterdir()] == ["all.csv"]
    assert "line 4" in cli("validate", "--count", 2, "--as-printed").out
    assert len(cli("validate", "--count", 2, "--drop-assumptions", "--json").json["cases"]) == 4
    for words in (["--count", 0], ["--most-steps", 99], ["--solver", "dual"], ["--seed", -1]):
        assert cli("validate", *words).status == 2
    with pytest.raises(InputError, match="not a folder"):
        validate(1, folder="all.csv")
