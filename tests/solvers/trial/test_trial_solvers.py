"""A trial over time, by both solvers. The differential test has a second model for it too."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

from forestall.instances import load, save
from forestall.models import (
    BetaPrior,
    Chain,
    Group,
    InputError,
    MaxRounds,
    OverTimeTrial,
    Refusal,
    Rule,
    Scenario,
    StepCap,
    StepFloor,
    Treatment,
    TreatmentParity,
)
from forestall.plots import plot
from forestall.solvers import (
    Answer,
    check,
    constraint_costs,
    evaluate,
    least_budget,
    solve,
    to_pyomo,
)
from forestall.solvers.trial.cone import ConeModel
from forestall.studies import differential_test, sweep

SOLVERS = pytest.mark.parametrize("solver", ["prices", "cvxpy"])
SMALL = OverTimeTrial(prior=BetaPrior(1, 4), horizon=5, budget=0.1, efficacy=0.4, utility_share=0.8)


@SOLVERS
@pytest.mark.parametrize(
    ("alpha", "beta", "horizon", "budget", "efficacy", "share", "variance"),
    [
        (0.028, 0.35, 12, 0.05, 0.3, 0.9, 0.058379433),
        (0.028, 0.35, 12, 0.05, 0.3, 0.8, 0.027168488),
        (0.5, 20, 12, 0.1, 0.3, 0.9, 0.091542467),
        (1, 1, 6, 0.1, 0.5, 0.9, 0.025295751),
    ],
)
def test_reference_values(solver, alpha, beta, horizon, budget, efficacy, share, variance):
    trial = OverTimeTrial(
        prior=BetaPrior(alpha, beta),
        horizon=horizon,
        budget=budget,
        efficacy=efficacy,
        utility_share=share,
    )
    design = solve(trial, solver)
    assert (design.status, design.proof) == ("optimal", "prices")
    assert design.objective == pytest.approx(variance, rel=1e-6)
    assert design.benefit == pytest.approx(share * solve(trial.allocation).objective, rel=1e-6)


@SOLVERS
def test_one_state_by_hand(solver):
    """100 people fail with chance 0.4. Treating 27 of them is best done by enrolling all."""
    chain = Chain(["all"], [1], [0.4], [[1]])
    trial = OverTimeTrial(chain=chain, horizon=2, size=100, budget=30, efficacy=0.5)
    design = solve(trial, solver)
    assert design.chances[0] == pytest.approx(0.27, abs=1e-6)
    assert design.objective == pytest.approx(100 * (0.16 * 0.27 + 0.24 * 0.27**2 / 0.73), rel=1e-6)
    assert (design.prevented, design.benefit_lost) == pytest.approx((5.4, 0.6), rel=1e-6)


def test_a_year_of_days_is_proved_by_prices():
    design = solve(replace(SMALL, horizon=365, prior=BetaPrior(0.5, 20)))
    assert (design.status, design.solver) == ("optimal", "prices")


def test_groups_arrivals_and_rules_on_the_controls():
    def few_controls(view):
        yield view.group("b").controls.sum() <= 3
        yield view.enrolled.at(1) <= 14

    groups = [Group("a", 100, BetaPrior(1, 4)), Group("b", arrivals=[30, 20, 0, 10, 0], cost=2)]
    rules = [StepCap(12), TreatmentParity(0.1), few_controls, StepFloor(4).soft(0.01)]
    comparison = check(replace(SMALL, budget=25, groups=groups, constraints=rules))
    assert comparison.agree and comparison.succeeded
    design, lattice = comparison.results[0], comparison.results[0].problem.lattice
    assert design.controls[lattice.group == 1].sum() <= 3 + 1e-6
    assert design.enrolled[lattice.step == 1].sum() <= 14 + 1e-6
    assert design.penalty > 0
    assert [rule.title for rule in design.problem.allocation.rules] == [
        "step-cap",
        "treatment-parity",
    ]


def test_prices_are_slopes():
    design = solve(SMALL)
    keep = design.problem.best_benefit
    more = solve(replace(SMALL, utility_share=0.8001)).objective - design.objective
    assert more / (1e-4 * keep) == pytest.approx(design.prices["utility"], rel=5e-3)
    richer = solve(replace(SMALL, budget=0.1001).with_best_benefit(keep)).objective
    assert (design.objective - richer) / 1e-4 == pytest.approx(design.prices["budget"], rel=2e-2)


def test_the_recheck_believes_no_solver():
    best = solve(SMALL)

    def claiming(enrolment, chances):
        prices = {name: np.atleast_1d(price) for name, price in best.prices.items()}
        return solve(SMALL, lambda *_: Answer(np.array([enrolment, chances]), prices, bound=1e9))

    assert claiming(best.enrolment, best.chances).status == "optimal"
    cheated = claiming(best.enrolment, best.chances * 0.9)
    assert cheated.status == "inaccurate" and "utility" in cheated.message
    assert cheated.enrolment is None
    higher = solve(replace(SMALL, utility_share=0.9))
    worse = claiming(higher.enrolment, higher.chances)
    assert worse.status == "inaccurate" and worse.bound == pytest.approx(best.objective, rel=1e-6)


@SOLVERS
def test_a_share_out_of_reach_names_the_most(solver):
    trial = replace(SMALL, budget=0.3, gamma=0.1)
    design = solve(replace(trial, utility_share=0.999), solver)
    assert (design.status, design.enrolment) == ("infeasible", None)
    most = float(design.message.split("the most is ")[1].split(". ")[0])
    assert solve(replace(trial, utility_share=most)).status == "optimal"
    assert solve(replace(trial, utility_share=most + 2e-4)).status == "infeasible"
    assert design.conflict == ("budget", "utility")


def test_a_conflict_with_no_trial_in_it():
    design = solve(replace(SMALL, constraints=[StepCap(1), StepFloor(0.05)]))
    assert design.status == "infeasible"
    assert design.conflict == ("budget", "step-floor")
    json.loads(design.to_json())


def test_costs_keep_the_same_benefit():
    capped = solve(replace(SMALL, constraints=[StepCap(0.04)]))
    without = constraint_costs(capped).without["step-cap"]
    assert without.benefit == pytest.approx(capped.benefit, rel=1e-6)
    assert without.objective < 0.99 * capped.objective


def test_evaluate():
    best = solve(SMALL)
    same = evaluate(SMALL, policy=best.enrolment, probabilities=best.chances)
    assert (same.status, same.objective) == ("feasible", pytest.approx(best.objective))
    too_sure = evaluate(SMALL, policy=best.enrolment / 2, probabilities=0.999)
    assert too_sure.status == "infeasible" and "gamma" in too_sure.message
    with pytest.raises(InputError, match="fraction enrolled"):
        evaluate(SMALL, spend=[0.1, 0, 0, 0, 0])


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: replace(SMALL, scenarios=[Scenario("mild")]), "'scenarios'"),
        (lambda: replace(SMALL, treatments=[Treatment("a"), Treatment("b")]), "'treatments'"),
        (lambda: replace(SMALL, objective="max-min"), "'objective'"),
        (lambda: solve(replace(SMALL, constraints=[MaxRounds(2)])), "'max-rounds'"),
        (lambda: solve(SMALL, "milp"), "prices, cvxpy"),
        (lambda: to_pyomo(SMALL), "not a trial over time"),
        (lambda: least_budget(SMALL, 0.01), "not a trial over time"),
    ],
)
def test_what_cannot_work_is_refused_by_name(attempt, words):
    with pytest.raises(Refusal, match=words):
        attempt()


@pytest.mark.parametrize(
    "change", [{"efficacy": None}, {"gamma": 0}, {"gamma": 0.6}, {"utility_share": 90}]
)
def test_bad_fields_are_named(change):
    with pytest.raises(InputError, match=next(iter(change))):
        replace(SMALL, **change)


def test_a_trial_of_an_allocation_needs_an_efficacy():
    assert OverTimeTrial.of(SMALL.allocation, utility_share=0.8) == SMALL
    with pytest.raises(InputError, match="efficacy is missing"):
        OverTimeTrial.of(replace(SMALL.allocation, efficacy=1))


def test_files_pickles_sweeps_and_plots(tmp_path, cli):
    trial = replace(SMALL, constraints=[StepCap(0.05)], gamma=0.05)
    save(trial, tmp_path / "trial.toml")
    assert load(tmp_path / "trial.toml") == trial
    design = pickle.loads(pickle.dumps(solve(trial)))
    assert design.utility_share == pytest.approx(0.8)
    assert len(plot(design).axes) == 2
    assert cli("solve", tmp_path / "trial.toml", "--json").json["objective"] == design.objective
    grid = sweep(trial, {"utility_share": [0.7, 0.8], "prior.beta": [4, 8]}, workers=1).to_frame()
    assert grid["objective"][2] == pytest.approx(design.objective)
    assert grid["objective"].is_unique
    assert cli("check", "dropout-trial").status == 0
    assert "trial over time" in cli("export", "dropout-trial", "--out", tmp_path / "m.lp").err


def test_a_users_own_variables():
    def peak(view):
        most = view.variable("peak", lower=0)
        yield (view.enrolled <= most).as_definition()
        yield most <= 0.03

    comparison = check(replace(SMALL, constraints=[Rule(peak).soft(1.0)]))
    assert comparison.agree and comparison.succeeded
    design = comparison.results[0]
    assert design.variables["peak"][0] == pytest.approx(max(design.columns()["enrolled"]))


def test_a_variance_far_below_the_benefit_is_still_proved():
    """Nearly everyone treated would have failed, and is saved."""
    chain = Chain(["low", "high"], [0.5, 0.5], [0.999, 0.99999], [[1, 0], [0, 1]])
    comparison = check(OverTimeTrial(chain=chain, horizon=3, budget=0.4, efficacy=1))
    assert comparison.agree and comparison.succeeded
    assert comparison.results[0].objective < 1e-4


def test_against_a_second_model():
    report = differential_test("over-time-trial", 12, solvers=["prices", "cvxpy"], workers=1)
    assert report.disagreements == {} and report.succeeded


def test_a_design_is_kept_if_time_runs_out_while_cvxpy_refines_it(monkeypatch):
    rough = solve(replace(SMALL, utility_share=0.9))
    first = Answer(np.array([rough.enrolment, rough.chances]), {"budget": np.zeros(1)})
    answers = iter([first, Answer(None, outcome="time_limit")])
    monkeypatch.setattr(ConeModel, "solve", lambda *_: next(answers))
    design = solve(SMALL, "cvxpy")
    assert (design.status, design.objective) == ("time_limit", pytest.approx(rough.objective))
