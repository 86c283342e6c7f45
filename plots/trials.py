"""A lottery's draw, and the effect estimated from it."""

import numpy as np
from matplotlib.figure import Figure

from ..fieldwork.assignment.report import Assignment
from ..fieldwork.estimation.report import Estimate
from .canvas import BLUE, GREY, draw, panels


@draw.register
def _draw(assignment: Assignment, figure: Figure) -> None:
    (ax,) = panels(figure)
    chances, treated = assignment.probabilities, assignment.treated == 1
    arms = {"treated": chances[treated], "not treated": chances[~treated]}
    bins = np.linspace(0, 1, 21)
    ax.hist(list(arms.values()), bins, stacked=True, color=[BLUE, GREY], label=list(arms))
    ax.set(xlabel="chance of treatment", ylabel="people", xlim=(0, 1))
    ax.legend(frameon=False)
    figure.suptitle(assignment.title, fontsize="medium", wrap=True)


@draw.register
def _effects(estimate: Estimate, figure: Figure) -> None:
    (ax,) = panels(figure)
    effects = {"everyone": (estimate.effect, estimate.interval)}
    if estimate.take_up is not None and np.isfinite(estimate.take_up.interval).all():
        effects["those who took it up"] = estimate.take_up.effect, estimate.take_up.interval
    for name, group in estimate.subgroups.items():
        effects[f"{estimate.subgroup_column}: {name}"] = group.effect, group.interval
    for row, (effect, interval) in enumerate(effects.values()):
        ax.plot(interval, [row, row], color=BLUE)
        ax.plot(effect, row, "o", color=BLUE)
    ax.axvline(0, color=GREY, linestyle="--")
    ax.set_yticks(range(len(effects)), list(effects))
    ax.set_ylim(len(effects) - 0.5, -0.5)
    ax.set_xlabel(f"effect on {estimate.outcome}, with its {estimate.confidence:.0%} interval")
    figure.suptitle(estimate.title, fontsize="medium", wrap=True)
