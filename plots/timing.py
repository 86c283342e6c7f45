"""A one-time allocation, step by step: its utility, and what makes targeting broad."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..base.arrays import Floats, Ints
from ..studies.waiting.timing import Timing
from .canvas import BLUE, GREEN, GREY, ORANGE, PURPLE, draw, label_steps, panels


@draw.register
def _(study: Timing, figure: Figure) -> None:
    if study.one_time:
        figure.set_figwidth(max(figure.get_figwidth(), 9))
    axes = panels(figure, columns=2 if study.one_time else 1)
    for ax, drawing in zip(axes, (_draw_utility, _draw_eligibility), strict=False):
        drawing(study, ax)
        legend_below(ax)
    figure.suptitle(study.title, fontsize="medium")


def _draw_utility(study: Timing, ax: Any) -> None:
    if study.spread.objective is not None:
        ax.axhline(study.spread.objective, color=GREEN, linestyle=":", label="spread over time")
    by_step(ax, study.steps, study.utility, color=BLUE, label="all at this step")
    if np.isfinite(study.eligibility_bound).any():
        by_step(ax, study.steps, study.eligibility_bound, color=ORANGE, label="eligibility bound")
    if study.best_step:
        best = f"best: step {study.best_step}"
        ax.plot(study.best_step, study.objective, "*", color=BLUE, markersize=13, label=best)
    ax.set_ylabel("utility")
    ax.set_ylim(bottom=np.fmin.reduce(study.utility, initial=0))


def _draw_eligibility(study: Timing, ax: Any) -> None:
    steps, eligible = study.steps, study.eligible
    by_step(ax, steps, eligible.cutoff, color=ORANGE, label="least eligible risk, c")
    by_step(ax, steps, eligible.warning_rate, color=BLUE, label="least warning rate treated, b")
    by_step(ax, steps, study.gini, color=PURPLE, label="Gini index")
    for order, step in enumerate(steps[eligible.broad]):
        label = None if order else "targeting is broad"
        ax.axvspan(step - 0.5, step + 0.5, color=GREY, alpha=0.2, linewidth=0, label=label)
    ax.set_ylim(0, 1.03)


def by_step(ax: Any, steps: Ints, values: Floats, **style: Any) -> None:
    """A curve over whole steps, with a marker at each if they are few."""
    ax.plot(steps, values, marker="o" if len(steps) <= 30 else None, markersize=3.5, **style)
    label_steps(ax)


def legend_below(ax: Any) -> None:
    """A legend under the axes, where it can hide no curve."""
    ax.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=4,
        ncols=2,
        frameon=False,
        fontsize="small",
    )
