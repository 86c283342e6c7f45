"""The frontier of a trial over time."""

import math
from dataclasses import replace

import pytest

from forestall.instances import load
from forestall.models import BetaPrior, Chain, InputError, OverTimeTrial, StepFloor
from forestall.plots import plot
from forestall.plots.pages import report_page
from forestall.solvers import solve
from forestall.studies import frontier

TRIAL = OverTimeTrial(
    prior=BetaPrior(1, 6), horizon=5, size=400, budget=80, efficacy=0.3, utility_share=0.8
)
Z_SQUARED = (1.959964 + 0.841621) ** 2


@pytest.fixture(scope="module")
def study():
    return frontier(TRIAL, 4)


def test_the_people_needed_follow_from_the_design(study):
    design, own = solve(TRIAL), study.marks["this design"]
    assert own.sample_size == math.ceil(Z_SQUARED * design.variance / design.prevented**2 * 400)
    assert own.benefit_lost == pytest.approx(design.benefit_lost)
    assert own.terms == study.terms == math.ceil(own.sample_size / 400) > 1
    assert study.best is None and "too small" in study.finding


def test_only_the_efficient_part_is_shown(study):
    sizes = [point.sample_size for point in study.points]
    assert sizes == sorted(sizes)
    lower = solve(replace(TRIAL, utility_share=study.points[0].utility_share - 0.1))
    assert Z_SQUARED * lower.variance / lower.prevented**2 * 400 > sizes[0]


def test_no_rival_beats_the_design(study):
    for name, curve in study.rivals.items():
        for point in (curve[0], study.marks[name]):
            best = solve(replace(TRIAL, utility_share=point.utility_share * (1 - 1e-6)))
            assert Z_SQUARED * best.variance / best.prevented**2 * 400 <= point.sample_size
    assert study.marks["constant hold-out"].utility_share == pytest.approx(0.8, abs=1e-4)


def test_the_best_for_a_cohort_just_has_the_power():
    best = frontier(TRIAL, 2, sample_size=2000).best
    assert best.sample_size <= 2000 and best.power == pytest.approx(0.8, abs=2e-3)


def test_clusters_multiply_the_people_by_the_design_effect():
    """With one state everyone is enrolled, so the textbook 1 + (m − 1) · icc applies."""
    chain = Chain(["all"], [1], [0.4], [[1]])
    trial = OverTimeTrial(chain=chain, horizon=2, budget=0.5, efficacy=0.05)
    alone = frontier(trial, 2).marks["constant hold-out"]
    together = frontier(trial, 2, cluster_size=21, icc=0.1).marks["this design"]
    assert together.sample_size / alone.sample_size == pytest.approx(3, rel=5e-3)


def test_a_budget_in_people(study):
    in_shares = replace(TRIAL, size=None, budget=0.5, cost=3)
    found = frontier(in_shares, 2, sample_size=400, budget_people=80).marks["this design"]
    assert found.sample_size == study.marks["this design"].sample_size


def test_no_design():
    found = frontier(replace(TRIAL, constraints=[StepFloor(50)]), 2)
    assert not found.succeeded and "step-floor" in found.message
    assert "No lottery" in report_page(found)


@pytest.mark.parametrize("option", [{"effect": 0.1}, {"icc": 0.1}, {"cluster": "class"}])
def test_options_that_do_not_apply(option):
    with pytest.raises(InputError, match=next(iter(option))):
        frontier(TRIAL, **option)
    with pytest.raises(InputError, match="over time"):
        frontier(load("outreach"), cluster_size=5)


def test_it_is_drawn_and_reported(study):
    assert len(plot(study).axes[0].lines) == 5
    assert "go without this help" in report_page(study)
    assert study.to_dict()["terms"] == study.terms
