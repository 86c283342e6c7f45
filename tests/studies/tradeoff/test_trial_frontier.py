"""The frontier of a trial over time."""

import math
from dataclasses import replace

import numpy as np
import pytest

from forestall.fieldwork import Ledger, estimate
from forestall.fieldwork.ledger import LedgerEntry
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
OWN = "this design"


def needed(trial, **options):
    return frontier(trial, 2, **options).marks[OWN].sample_size


@pytest.fixture(scope="module")
def study():
    return frontier(TRIAL, 4)


def test_the_people_needed_follow_from_the_design(study):
    design, own = solve(TRIAL), study.marks[OWN]
    assert own.power < frontier(TRIAL, 2, sample_size=own.sample_size - 1).marks[OWN].power < 0.8
    assert own.benefit_lost == pytest.approx(design.benefit_lost)
    assert own.terms == study.terms == math.ceil(own.sample_size / 400) > 1
    assert study.best is None and study.verdict.startswith("400 people are too few")
    assert f"about {design.controls.sum():.0f} of the 400 go without" in study.verdict
    assert "prevents 30% of failures" in study.verdict


def test_a_small_effect_needs_what_the_normal_test_does():
    design = solve(faint := replace(TRIAL, efficacy=0.001))
    normal = Z_SQUARED * design.variance / design.prevented**2 * 400
    assert needed(faint) == pytest.approx(normal, rel=1e-3)


@pytest.mark.parametrize(
    ("risk", "efficacy", "share", "size", "icc"),
    [(0.1, 0.8, 0.5, 1, 0), (0.8, 0.3, 0.85, 1, 0), (0.4, 0.4, 0.6, 10, 0.16)],
    ids=["rare", "few controls", "clusters"],
)
def test_simulated_trials_have_the_power_promised(risk, efficacy, share, size, icc):
    """Everyone is enrolled at one step, at the chance `share`. `estimate` makes the test."""
    chain = Chain(["all"], [1], [risk], [[1]])
    trial = OverTimeTrial(chain=chain, horizon=2, budget=1, efficacy=efficacy, utility_share=share)
    units = round(needed(trial, **({"cluster_size": size, "icc": icc} if icc else {})) / size)
    unit, rng = np.arange(units * size) // size, np.random.default_rng(0)
    treated = unit < round(share * units)
    entries = [
        LedgerEntry("offered" if won else "control", 1, str(id), chance=share, prediction=risk)
        for id, won in enumerate(treated)
    ]
    if icc:
        entries = [e._replace(cluster=str(own)) for e, own in zip(entries, unit, strict=True)]
    ledger, found = Ledger().with_run(1, entries), []
    for _ in range(800):
        shares_luck = rng.random(len(unit)) < icc**0.5
        luck = np.where(shares_luck, rng.random(units)[unit], rng.random(len(unit)))
        outcomes = {"id": range(len(unit)), "y": luck < risk * (1 - efficacy * treated)}
        found.append(estimate(ledger, "y", outcomes=outcomes).p_value < 0.05)
    assert np.mean(found) == pytest.approx(0.8, abs=0.04)


def test_only_the_efficient_part_is_shown(study):
    sizes = [point.sample_size for point in study.points]
    assert sizes == sorted(sizes)
    assert needed(replace(TRIAL, utility_share=study.points[0].utility_share - 0.1)) > sizes[0]


def test_no_rival_beats_the_design(study):
    for name, curve in study.rivals.items():
        for point in (curve[0], study.marks[name]):
            best = replace(TRIAL, utility_share=point.utility_share * (1 - 1e-6))
            assert needed(best) <= point.sample_size
    assert study.marks["constant hold-out"].utility_share == pytest.approx(0.8, abs=1e-4)


def test_the_best_for_a_cohort_just_has_the_power():
    best = frontier(TRIAL, 2, sample_size=2000).best
    assert best.sample_size <= 2000 and best.power == pytest.approx(0.8, abs=2e-3)


def test_clusters_multiply_the_people_by_the_design_effect():
    """With one state everyone is enrolled, so the textbook 1 + (m − 1) · icc applies."""
    chain = Chain(["all"], [1], [0.4], [[1]])
    trial = OverTimeTrial(chain=chain, horizon=2, budget=0.5, efficacy=0.05)
    alone = frontier(trial, 2).marks["constant hold-out"]
    together = frontier(trial, 2, cluster_size=21, icc=0.1).marks[OWN]
    assert together.sample_size / alone.sample_size == pytest.approx(3, rel=5e-3)


def test_a_budget_in_people(study):
    in_shares = replace(TRIAL, size=None, budget=0.5, cost=3)
    found = frontier(in_shares, 2, sample_size=400, budget_people=80).marks[OWN]
    assert found.sample_size == study.marks[OWN].sample_size


def test_the_verdict_says_if_the_instances_own_share_is_out_of_reach():
    assert frontier(replace(TRIAL, utility_share=1), 2).verdict.startswith("No lottery keeps")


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
