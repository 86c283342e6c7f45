"""What `plot` promises for every result."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

from forestall.fieldwork import assign, estimate
from forestall.instances import load
from forestall.models import BetaPrior, InputError, Scenario, StepCap, Treatment
from forestall.plots import plot
from forestall.solvers import check, constraint_costs, solve
from forestall.studies import budget_curve, prove, timing

DROPOUT = load("dropout")
CAPPED = replace(DROPOUT, constraints=[StepCap(0.01)])


def heights(ax):
    return np.array([[bar.get_height() for bar in bars] for bars in ax.containers])


def test_a_figure_shows_itself_without_pyplot():
    assert plot(solve(DROPOUT))._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(("study", "panels"), [(solve, 2), (budget_curve, 2), (timing, 2)])
def test_it_draws_in_the_place_of_your_axes_and_leaves_the_rest(study, panels):
    figure = Figure(figsize=(9, 4))
    mine, given = figure.subplots(1, 2)
    mine.set_title("$x^2$")
    assert plot(study(DROPOUT), ax=given) is figure
    assert given.has_data() and not mine.has_data() and mine.title.get_parse_math()
    assert len(figure.axes) == 1 + panels and tuple(figure.get_size_inches()) == (9, 4)
    assert all(ax.get_position().x0 > 0.5 for ax in figure.axes[1:])


def test_it_compares_plans():
    plans = {"free": solve(DROPOUT), "_capped": solve(CAPPED)}
    (ax,) = plot(plans).axes
    assert heights(ax) == pytest.approx(np.array([plan.spend for plan in plans.values()]))
    assert "_capped" in ax.get_legend().get_texts()[1].get_text()
    assert len(plot(list(plans.values())).axes[0].containers) == 2
    with pytest.raises(InputError, match="over-time plans"):
        plot([DROPOUT])


def test_treatments_are_stacked_and_scenarios_lie_under_their_schedule():
    plan = solve(
        replace(DROPOUT, treatments=[Treatment("call", 1, 0.3), Treatment("tutor", 4, 0.9)])
    )
    assert heights(plot(plan).axes[0]).sum(axis=0) == pytest.approx(plan.spend)
    priors = [Scenario("mild", BetaPrior(1, 30)), Scenario("harsh", BetaPrior(1, 3))]
    plan = solve(replace(DROPOUT, scenarios=priors))
    (ax,) = plot(plan).axes
    assert np.max([line.get_ydata() for line in ax.lines], axis=0) == pytest.approx(heights(ax)[0])


def test_costs_comparisons_and_proofs():
    costs = constraint_costs(solve(CAPPED))
    widths = [bar.get_width() for bar in plot(costs).axes[0].containers[0]]
    assert widths == pytest.approx(list(costs.costs.values()))
    solvers = [label.get_text() for label in plot(check(CAPPED)).axes[0].get_yticklabels()]
    assert solvers == ["columns", "milp", "milp-full"]
    proof = prove(DROPOUT)
    assert next(iter(proof.facts())) in plot(proof).axes[0].texts[0].get_text()


def test_a_draw_and_its_estimate():
    draw = assign(solve(load("outreach")), seed=1)
    assert heights(plot(draw).axes[0])[0].sum() == draw.treated.sum()
    trial = draw.to_frame().assign(outcome=np.random.default_rng(0).normal(size=2000))
    found = estimate(trial, outcome="outcome")
    assert tuple(plot(found).axes[0].lines[0].get_xdata()) == tuple(found.interval)
