from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtri

from forestall.base.errors import InputError
from forestall.fieldwork import estimate
from forestall.instances.files import load
from forestall.models.targeting.constraints import GroupRate
from forestall.models.targeting.problem import LearningTargeting
from forestall.models.targeting.variance import BaselineRisk
from forestall.solvers import solve
from forestall.studies.tradeoff.analysis import Analysis
from forestall.studies.tradeoff.discontinuity import (
    discontinuity_design_effect,
    discontinuity_variance,
)
from forestall.studies.tradeoff.frontier import best_targeting, frontier

U = (np.arange(1000) + 0.5) / 1000
PROBLEM = LearningTargeting(data={"u": U}, utility="u", budget=0.3, utility_share=0.5)


def test_the_curve_runs_from_the_uniform_trial_to_nearly_the_most():
    study = frontier(PROBLEM, 12, effect=0.1)
    first, last, ninety = study.points[0], study.points[-1], study.marks["90% utility"]
    assert study.succeeded
    assert len(study.points) == 12
    assert first.objective == pytest.approx(0.25 / 0.3 + 0.25 / 0.7)
    assert first.recall == pytest.approx(0.3)
    assert first.sample_size == study.marks["uniform trial"].sample_size == 935  # 7.849 · 119.05
    assert 0.988 < last.utility_share < 0.9886
    assert ninety.objective == pytest.approx(2.792312531, rel=1e-8)
    assert study.marks["need-based targeting"].recall == pytest.approx(0.51)
    assert (np.diff([point.objective for point in study.points], 2) > 0).all()


def test_the_detectable_effect_is_the_inverse_of_the_sample_size():
    point = frontier(PROBLEM, 3, significance=0.01, power=0.9).points[1]
    again = frontier(
        PROBLEM, 3, significance=0.01, power=0.9, effect=point.detectable_effect * 1.000001
    )
    assert again.points[1].sample_size == 1000


@pytest.mark.parametrize(("share", "effect"), [(0.5, 1.2), (0.96, 1.0)])
def test_small_simulated_trials_have_the_power_promised(share, effect):
    """The normal formula asks for 26 and 203 people here, who have a power of 70% and 66%."""
    problem, test = replace(PROBLEM, utility_share=share, a0=1, a1=1), Analysis(effect=effect)
    p, rng, found = solve(problem).probabilities, np.random.default_rng(0), []
    size = test.sample_size(problem, test.variance(problem, p), test.freedom(problem, p))
    for _ in range(500):
        chances = rng.choice(p, size)
        treated = rng.random(size) < chances
        trial = {"probability": chances, "treated": treated, "y": rng.normal(effect * treated)}
        try:
            found.append(estimate(trial, "y", estimator="hajek").p_value < 0.05)
        except InputError:
            found.append(False)
    assert 0.75 < np.mean(found) < 0.87


def test_the_verdict_says_whether_the_people_are_enough_and_how_many_go_without():
    p = solve(replace(PROBLEM, utility_share=0.9)).probabilities
    verdict = frontier(PROBLEM, 3, effect=0.05).verdict
    assert verdict.startswith("1,000 people are too few to detect an effect of 0.05")
    assert "at least 3,738" in verdict
    assert f"about {(1 - p[700:]).sum():.0f} of the 1,000 go without" in verdict
    assert repr(frontier(PROBLEM, 3, effect=0.2)).startswith("1,000 people are enough")


def test_constraints_carry_through():
    problem = load("outreach-fair")
    middle = frontier(problem, 3).points[1]
    same = replace(problem, utility_share=middle.utility_share)
    assert middle.objective == pytest.approx(solve(same, "cvxpy").objective, rel=1e-6)
    assert middle.objective > solve(replace(same, constraints=())).objective * 1.001


def test_an_infeasible_problem_has_no_points_and_says_why():
    study = frontier(replace(load("outreach"), constraints=[GroupRate("age", least=0.5)]))
    assert (study.succeeded, study.points) == (False, ())
    assert "group-rate" in repr(study)


def test_recall_is_given_only_for_a_risk():
    study = frontier(replace(PROBLEM, data={"u": 50 * U}), 2)
    assert [point.recall for point in study.points] == [None, None]


@pytest.mark.parametrize("test", [{}, {"estimator": "hajek", "baseline": "u"}])
def test_the_best_targeting_uses_the_whole_sample(test):
    design, analysis = best_targeting(PROBLEM, 9000, **test), Analysis(**test)
    more = solve(replace(PROBLEM, utility_share=design.utility_share + 1e-4))
    needs = [
        analysis.sample_size(PROBLEM, analysis.variance(PROBLEM, d.probabilities))
        for d in (design, more)
    ]
    assert needs[0] == 9000 < needs[1]


def test_too_small_a_sample_says_the_least_and_a_huge_one_gets_the_end_of_the_curve():
    design = best_targeting(PROBLEM, 500, effect=0.1)
    assert design.status == "infeasible"
    assert "is 935." in design.message
    assert best_targeting(PROBLEM, 10**7).utility_share > 0.988


@pytest.mark.parametrize("estimator", ["aipw", "hajek"])
def test_the_promised_variance_is_that_of_simulated_trials(estimator):
    problem = replace(load("outreach-costs"), variance=BaselineRisk("risk", max_decrease=0))
    p, risk = solve(problem).probabilities, problem.utilities
    promised = Analysis(estimator=estimator).variance(problem, p)
    random = np.random.default_rng(1)
    who = random.integers(2000, size=(1500, 2000))
    p, risk = p[who], risk[who]
    treated, outcome = random.random(p.shape) < p, random.random(p.shape) < risk
    arms = [
        arm / np.where(p > 0, chance, np.inf) for arm, chance in ((treated, p), (~treated, 1 - p))
    ]
    left = outcome - risk if estimator == "aipw" else outcome
    first, second = ((arm * left).sum(axis=1) / arm.sum(axis=1) for arm in arms)
    assert 2000 * (first - second).var() == pytest.approx(promised, rel=0.1)


@pytest.mark.parametrize(
    ("share", "effect"), [(0.5, 2.75), (0.33, 2.46), (0.25, 2.17), (0.1, 1.52)]
)
def test_schochets_design_effects_for_a_normal_score(share, effect):
    score = ndtri((np.arange(20_000) + 0.5) / 20_000)
    problem = LearningTargeting(data={"score": score}, utility="score", budget=share)
    assert discontinuity_design_effect(problem) == pytest.approx(effect, abs=0.005)


def test_local_lines_on_a_uniform_score_cost_four_times_a_trial_in_the_window():
    assert discontinuity_variance(PROBLEM, 0.25) == pytest.approx(4 / 0.25, rel=0.02)


def test_a_score_with_two_values_has_no_discontinuity_estimate():
    assert discontinuity_variance(replace(PROBLEM, data={"u": (U > 0.7) * 1.0})) == np.inf


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"points": 1}, "points must be at least 2"),
        ({"power": 80}, "write 0.8"),
        ({"effect": 0}, "effect must"),
        ({"estimator": "hajek"}, "Give baseline"),
        ({"baseline": "u"}, "choose hajek"),
        ({"estimator": "ols"}, "unknown estimator"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(InputError, match=words):
        frontier(PROBLEM, **options)


@pytest.mark.parametrize("points", [2, 5])
def test_the_most_benefit_in_the_verdict_does_not_depend_on_the_points(points):
    most = best_targeting(PROBLEM, sample_size=1000, effect=0.15).utility_share
    assert f"keeping up to {most:.0%} of" in frontier(PROBLEM, points, effect=0.15).verdict
