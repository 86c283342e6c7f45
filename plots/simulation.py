"""The view of a simulation."""

import numpy as np
from matplotlib.figure import Figure

from ..fieldwork.simulation.report import Simulation
from .canvas import BLUE, ORANGE, draw, panels


@draw.register
def _simulation(result: Simulation, figure: Figure) -> None:
    """Each policy's mean, with the spread from one cohort to the next."""
    (ax,), table = panels(figure), result.columns()
    names, mean = [name.replace("_", " ") for name in result.outcomes], np.asarray(table["mean"])
    spread = np.array([np.quantile(o.utility, (0.025, 0.975)) for o in result.outcomes.values()])
    ax.hlines(names, *spread.T, color=BLUE, alpha=0.3, linewidth=9, label="95% of cohorts")
    margin = np.asarray(table["high"]) - mean
    ax.errorbar(mean, names, xerr=margin, fmt="o", color=BLUE, label="mean, with its 95% interval")
    if result.bound is not None:
        ax.axvline(result.bound, color=ORANGE, linestyle="--", label="large-population bound")
    ax.set(title=result.title, xlabel="utility", ylim=(len(names) - 0.5, -0.5))
    ax.set_xlim(left=min(0, spread.min()))
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
