"""A trial over time: who is enrolled at each step, and at what chance."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..models.over_time_trial.design import TrialDesign
from .canvas import BLUE, GREY, ORANGE, draw, panels


@draw.register
def _(design: TrialDesign, figure: Figure) -> None:
    lattice, states = design.problem.lattice, design.states()
    by_step, by_risk = panels(figure, columns=2)
    steps = np.arange(1, lattice.horizon + 1)
    treated, controls = (lattice.by_cell(a).sum(axis=1) for a in (design.treated, design.controls))
    width = 0.8 if len(steps) <= 60 else 1
    by_step.bar(steps, treated, width, color=BLUE, label="treated")
    by_step.bar(steps, controls, width, bottom=treated, color=ORANGE, label="controls")
    by_step.set(xlabel="step", ylabel="people enrolled")
    by_step.xaxis.set_major_locator(MaxNLocator(integer=True))
    by_step.legend(frameon=False)

    enrolled = np.asarray(states["enrolled"])
    areas = 4 + 300 * enrolled / (enrolled.max(initial=0) or 1)
    by_risk.scatter(states["failure"], states["chance"], areas, color=GREY, alpha=0.6, linewidth=0)
    by_risk.set(xlabel="chance of failing if untreated", ylabel="chance of treatment", ylim=(0, 1))
    by_risk.set_title("states, by people enrolled", fontsize="small")
    figure.suptitle(design.title, fontsize="medium")
