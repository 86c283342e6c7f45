"""Views of a targeting design, of its frontier, and of the root-n study."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..base.errors import InputError
from ..models.targeting.design import Design
from ..models.targeting.groups import groups_of
from ..models.targeting.need import need_based
from ..models.targeting.view import Moments
from ..studies.tradeoff import report as names
from ..studies.tradeoff.report import Frontier, FrontierPoint
from ..studies.tradeoff.root_n import RootN
from .canvas import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, draw, label_counts, panels

_MOST_DOTS = 5000
_MOST_COLOURS = 5
_MARKERS = {
    names.UNIFORM: ("s", GREEN),
    names.NINETY: ("o", ORANGE),
    names.BEST_FOR_SAMPLE: ("*", "black"),
    names.LINEAR_RD: ("^", PURPLE),
    names.LOCAL_RD: ("v", RED),
}


@draw.register
def _design(design: Design, figure: Figure) -> None:
    if design.probabilities is None:
        raise InputError(f"there is nothing to draw: the design is {design.status}.")
    (ax,) = panels(figure)
    problem, size = design.problem, len(design.probabilities)
    utility = np.broadcast_to(problem.utilities, size)
    shown = np.argsort(utility)[np.linspace(0, size - 1, min(size, _MOST_DOTS)).astype(int)]
    groups = [b.by for b in problem.program.blocks if isinstance(b, Moments) and b.by]
    codes, labels = groups_of(problem.table, groups[0]) if groups else (np.zeros(size), ("",))
    if len(labels) > _MOST_COLOURS or not groups:
        codes, labels = np.zeros(size), ("this design",)
    dot = 3 if size > 200 else 6
    for code, label in enumerate(labels):
        who = shown[codes[shown] == code]
        ax.plot(utility[who], design.probabilities[who], ".", markersize=dot, label=f" {label}")
    if problem.cost is None:  # with costs, need-based targeting is not a function of utility
        need = need_based(size, problem.weights, utility, 1.0, problem.budget_share)[shown]
        ax.plot(utility[shown], need, "--", color=GREY, drawstyle="steps-mid", label=" need-based")
    ax.axhline(problem.budget_share, color=GREY, linestyle=":", label=" uniform trial")
    ax.set(xlabel=f"utility ({problem.utility})", ylabel="probability of treatment")
    ax.set(ylim=(-0.03, 1.03), title=design.title)
    ax.legend(frameon=False, markerscale=9 / dot)


@draw.register
def _frontier(study: Frontier, figure: Figure) -> None:
    if not study.points:
        raise InputError(f"there is nothing to draw: {study.message}")
    (ax,) = panels(figure)
    measure, words = _vertical(study.points[0])
    curve = [point for point in study.points if point.sample_size]
    sizes, heights = [p.sample_size for p in curve], [getattr(p, measure) for p in curve]
    ax.plot(sizes, heights, color=BLUE, linewidth=2, label="optimal designs")
    need = getattr(study.marks[names.NEED_BASED], measure)
    ax.axhline(need, color=GREY, linestyle="--", label=names.NEED_BASED)
    for name, (marker, colour) in _MARKERS.items():
        if (point := study.marks.get(name)) and point.sample_size:
            label = name + " (local effect)" * (name in (names.LINEAR_RD, names.LOCAL_RD))
            place = point.sample_size, getattr(point, measure)
            ax.plot(*place, marker, color=colour, markersize=8, label=label)
    power = f"{100 * study.analysis.power:g}% power"
    ax.set(xlabel=f"people needed to detect an effect of {study.effect:.3g} with {power}")
    ax.set(xscale="log", ylabel=words, title=study.title)
    label_counts(ax.xaxis)
    if measure != "utility":
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.legend(frameon=False, loc="lower right")


@draw.register
def _root_n(study: RootN, figure: Figure) -> None:
    (ax,) = panels(figure)
    sizes = np.array(study.sizes)
    for name, slope in study.slopes.items():
        if slope is not None:
            ax.plot(sizes, study.errors[name], "o-", label=f"{name} (slope {slope:.2f})")
    top = max((np.nanmax(line.get_ydata() * np.sqrt(sizes)) for line in ax.lines), default=1.0)
    ax.plot(sizes, 1.5 * top / np.sqrt(sizes), "--", color=GREY, label="1/√n")
    ax.set(xlabel="people in the sample", ylabel="relative error", title=study.title)
    ax.loglog()
    label_counts(ax.xaxis)
    ax.legend(frameon=False)


def _vertical(point: FrontierPoint) -> tuple[str, str]:
    if point.recall is not None:
        return "recall", "expected recall"
    if point.utility_share is not None:
        return "utility_share", "share of need-based utility"
    return "utility", "utility"
