"""Views of simulations and rosters."""

from collections.abc import Iterable

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..fieldwork.rosters.report import Roster
from ..fieldwork.simulation.report import Simulation
from ..models.report import printable
from .canvas import BLUE, GREY, ORANGE, draw, panels


@draw.register
def _simulation(result: Simulation, figure: Figure) -> None:
    """Each policy's mean, with the spread from one cohort to the next."""
    (ax,), table = panels(figure), result.columns()
    names, mean = _words(result.outcomes), np.asarray(table["mean"])
    spread = np.array([np.quantile(o.utility, (0.025, 0.975)) for o in result.outcomes.values()])
    ax.hlines(names, *spread.T, color=BLUE, alpha=0.3, linewidth=9, label="95% of cohorts")
    margin = np.asarray(table["high"]) - mean
    ax.errorbar(mean, names, xerr=margin, fmt="o", color=BLUE, label="mean, with its 95% interval")
    if result.bound is not None:
        ax.axvline(result.bound, color=ORANGE, linestyle="--", label="large-population bound")
    ax.set(title=result.title, xlabel="utility", ylim=(len(names) - 0.5, -0.5))
    ax.set_xlim(left=min(0, spread.min()))
    figure.legend(loc="outside lower center", ncols=3, frameon=False)


@draw.register
def _roster(result: Roster, figure: Figure) -> None:
    """Who is waiting in each state, who of them is listed, and what a treatment there is worth."""
    table = result.by_state()
    people, benefit = panels(figure, 1, 2)
    places = np.arange(len(table["waiting"]))
    labels = [str(count) for count in table["warnings"]]
    if "latest" in table:
        labels = [f"{k}{'*' * int(last)}" for k, last in zip(labels, table["latest"], strict=True)]
    if "group" in table:
        labels = [f"{printable(g)}: {k}" for g, k in zip(table["group"], labels, strict=True)]
    people.barh(places, table["waiting"], color=GREY, alpha=0.35, label="waiting")
    people.barh(places, table["listed"], color=BLUE, label="listed")
    benefit.barh(places, table["benefit"], color=ORANGE)
    shown = slice(None, None, len(places) // 25 + 1)
    people.set_yticks(places[shown], labels[shown])
    people.set(xlabel="people", ylabel="warnings" + " (* the latest is one)" * ("latest" in table))
    people.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    benefit.set(xlabel="benefit of one treatment now", yticks=[])
    for ax in (people, benefit):
        ax.set_ylim(max(len(places), 1) - 0.5, -0.5)
    people.legend(frameon=False)
    figure.suptitle(result.title)


def _words(names: Iterable[str]) -> list[str]:
    return [name.replace("_", " ") for name in names]
