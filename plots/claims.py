"""Each claim's two sides by step, with its counterexamples marked."""

from typing import Any

from matplotlib.figure import Figure

from ..studies.waiting.claims_report import Claim, Claims
from .canvas import BLUE, GREEN, ORANGE, RED, draw, panels
from .timing import by_step


@draw.register
def _(study: Claims, figure: Figure) -> None:
    figure.set_size_inches(max(figure.get_figwidth(), 10.5), max(figure.get_figheight(), 6.2))
    for ax, claim in zip(panels(figure, rows=2, columns=3), study.claims.values(), strict=True):
        _draw_sides(claim, ax)
    _finish(figure, study.title)


@draw.register
def _(claim: Claim, figure: Figure) -> None:
    _draw_sides(claim, *panels(figure))
    _finish(figure, f"{claim.statement}; prior at step {claim.prior_step}")


def _draw_sides(claim: Claim, ax: Any) -> None:
    colour = RED if claim.counterexamples else "black"
    ax.set_title(f"{claim.name}: {claim.verdict}", fontsize="medium", color=colour)
    if not len(claim.steps):
        ax.text(0.5, 0.5, "no step to check", ha="center", transform=ax.transAxes)
        ax.set(xticks=[], yticks=[])
        return
    by_step(ax, claim.steps, claim.upper, color=ORANGE, label="claimed to be larger")
    by_step(ax, claim.steps, claim.lower, color=BLUE, label="claimed to be smaller")
    if (failed := claim.assumed & ~claim.holds).any():
        ax.plot(claim.steps[failed], claim.lower[failed], "x", color=RED, label="counterexample")
    for run in claim.runs(claim.assumed):
        shading = {"color": GREEN, "alpha": 0.1, "linewidth": 0, "label": "assumptions hold"}
        ax.axvspan(run[0] - 0.5, run[-1] + 0.5, **shading)
    ax.set_xlim(claim.steps[0] - 0.5, claim.steps[-1] + 0.5)


def _finish(figure: Figure, title: str) -> None:
    entries = {
        label: handle
        for ax in figure.axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        entries.values(), entries, loc="outside lower center", ncols=4, frameon=False, fontsize=8
    )
    figure.suptitle(title, fontsize="medium")
