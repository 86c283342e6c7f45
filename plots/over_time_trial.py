"""A trial over time: who is enrolled at each step, and the people that it needs."""

import numpy as np
from matplotlib.figure import Figure

from ..models.trial.design import TrialDesign
from ..studies.tradeoff.report import OWN, TrialFrontier
from .canvas import BLUE, GREY, ORANGE, draw, label_counts, label_steps, panels


@draw.register
def _(design: TrialDesign, figure: Figure) -> None:
    lattice, states = design.problem.lattice, design.states()
    by_step, by_risk = panels(figure, columns=2)
    steps = np.arange(1, lattice.horizon + 1)
    treated, controls = (lattice.by_cell(a).sum(axis=1) for a in (design.treated, design.controls))
    width = 0.8 if len(steps) <= 60 else 1
    by_step.bar(steps, treated, width, color=BLUE, label="treated")
    by_step.bar(steps, controls, width, bottom=treated, color=ORANGE, label="controls")
    by_step.set_ylabel("people enrolled")
    label_steps(by_step)
    by_step.legend(frameon=False)

    enrolled = np.asarray(states["enrolled"])
    areas = 4 + 300 * enrolled / (enrolled.max(initial=0) or 1)
    by_risk.scatter(states["failure"], states["chance"], areas, color=GREY, alpha=0.6, linewidth=0)
    by_risk.set(xlabel="chance of failing if untreated", ylabel="chance of treatment", ylim=(0, 1))
    by_risk.set_title("states, by people enrolled", fontsize="small")
    figure.suptitle(design.title, fontsize="medium")


@draw.register
def _(study: TrialFrontier, figure: Figure) -> None:
    """Each family of designs as a curve, with the instance's own design and the cohort's size."""
    (ax,) = panels(figure)
    figure.suptitle(study.title, fontsize="medium")
    for name, curve in {"best design": study.points, **study.rivals}.items():
        if known := [point for point in curve if point.sample_size]:
            ax.plot([p.utility_share for p in known], [p.sample_size for p in known], label=name)
    if (own := study.marks.get(OWN)) and own.sample_size:
        ax.plot(own.utility_share, own.sample_size, "o", color="black", label=OWN)
    if study.people:
        ax.axhline(study.people, color=GREY, linestyle="--", linewidth=1, label="one cohort")
    ax.set(xlabel="benefit kept, against no trial", ylabel="people needed", yscale="log")
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    label_counts(ax.yaxis)
    ax.legend(frameon=False)
