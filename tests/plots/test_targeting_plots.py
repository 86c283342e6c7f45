from dataclasses import replace

import pytest

from forestall.base.errors import InputError
from forestall.instances.files import load
from forestall.plots import plot
from forestall.solvers import solve
from forestall.studies.tradeoff.frontier import frontier
from forestall.studies.tradeoff.root_n import root_n


def lines(result):
    return {line.get_label().strip(): line for line in plot(result).axes[0].lines}


def test_a_design_shows_everyone_in_their_groups_colour():
    design = solve(load("outreach-fair"))
    drawn = lines(design)
    heights = [y for name in ("north", "east", "south", "west") for y in drawn[name].get_ydata()]
    assert sorted(heights) == sorted(design.probabilities)


def test_an_infeasible_design_has_no_plot():
    with pytest.raises(InputError, match="nothing to draw"):
        plot(solve(replace(load("outreach"), utility_share=1)))


def test_the_frontier_marks_the_familiar_designs():
    study = frontier(load("outreach"), 5)
    drawn = lines(study)
    assert list(drawn["optimal designs"].get_xdata()) == [p.sample_size for p in study.points]
    assert {"uniform trial", "90% utility", "need-based targeting"} <= set(drawn)
    assert sum("local effect" in name for name in drawn) == 2


def test_the_root_n_study_shows_each_error_and_the_rate():
    assert len(lines(root_n(load("outreach"), (500, 5000), repeats=2, workers=1))) == 4
