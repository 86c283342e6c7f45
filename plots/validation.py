"""The campaigns that test Algorithm 1 and Theorem 5.1, and the differential test."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..models.result import OPTIMALITY
from ..studies.differential.comparing import Grade
from ..studies.differential.report import DifferentialTest
from ..studies.validation.assumptions import Shortfalls
from ..studies.validation.campaign import Campaign
from ..studies.validation.printed import OUTCOMES, VERSIONS, Mendings
from .canvas import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, draw, panels

_FLOOR = 1e-17  # where a gap of 0 is drawn, on a logarithmic axis


@draw.register
def _(campaign: Campaign, figure: Figure) -> None:
    (ax,) = panels(figure)
    for method in campaign.methods:
        if gaps := campaign.gaps(method):
            ordered = np.sort(np.maximum(gaps, _FLOOR))
            at_least = np.arange(len(gaps), 0, -1)
            ax.step(np.r_[ordered, ordered[-1]], np.r_[at_least, 0.5], label=method)
    ax.axvline(OPTIMALITY, color=GREY, linestyle="--", label="tolerance")
    ax.set(xscale="log", yscale="log", xlim=(_FLOOR / 3, 2), ylim=(0.7, 1.5 * len(campaign.trials)))
    ax.set(xlabel="relative gap to the optimum", ylabel="instances with at least this gap")
    ax.set_title(campaign.title, fontsize="medium")
    figure.legend(loc="outside lower center", ncols=5, frameon=False)


@draw.register
def _(mendings: Mendings, figure: Figure) -> None:
    (ax,) = panels(figure)
    table, start = mendings.columns(), np.zeros(len(VERSIONS))
    for outcome, color in zip(OUTCOMES, (GREEN, RED, PURPLE, ORANGE, GREY), strict=True):
        ax.barh(list(VERSIONS), table[outcome], left=start, color=color, label=outcome)
        start += table[outcome]
    ax.invert_yaxis()
    ax.set(xlabel="instances", xlim=(0, len(mendings.outcomes)))
    ax.set_title(mendings.title, fontsize="medium")
    figure.legend(loc="outside lower center", ncols=5, frameon=False, columnspacing=1)


@draw.register
def _(study: Shortfalls, figure: Figure) -> None:
    (ax,) = panels(figure)
    for (dropped, losses), style in zip(
        study.shortfalls.items(), ("-", "--", "-", "-"), strict=True
    ):
        shares = np.linspace(0, 1, len(losses) + 1)
        ax.step(shares, np.r_[0, np.sort(losses)], linestyle=style, label=dropped)
    ax.set(xlabel="instances, from the least loss to the most", ylabel="share of the optimum lost")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    ax.set_title(study.title, fontsize="medium")
    ax.legend(title="assumption dropped", frameon=False)


@draw.register
def _(test: DifferentialTest, figure: Figure) -> None:
    (ax,) = panels(figure)
    solvers, start = test.solvers, np.zeros(len(test.solvers))
    for grade, color in zip(Grade, (GREEN, BLUE, PURPLE, ORANGE, GREY, RED), strict=True):
        counts = [test.grades(solver)[grade] for solver in solvers]
        ax.barh(solvers, counts, left=start, color=color, label=grade)
        start += counts
    ax.invert_yaxis()
    ax.set(xlabel="instances", xlim=(0, len(test.outcomes)))
    ax.set_title(test.title, fontsize="medium")
    figure.legend(loc="outside lower center", ncols=6, frameon=False, columnspacing=1)
