"""Ranking risk by step, and the two effects that change it."""

from matplotlib.figure import Figure

from ..studies.waiting.ranking import Ranking
from .canvas import BLUE, GREEN, GREY, RED, draw, panels
from .timing import by_step, legend_below


@draw.register
def _(study: Ranking, figure: Figure) -> None:
    figure.set_size_inches(max(figure.get_figwidth(), 8), max(figure.get_figheight(), 6))
    free, half, free_change, half_change = panels(figure, rows=2, columns=2)
    steps = study.steps
    for rule, level, change in (("ties_free", free, free_change), ("ties_half", half, half_change)):
        population, observation = study.population_effect[rule], study.observation_effect[rule]
        by_step(level, steps, getattr(study, rule), color=BLUE, label="exact")
        change.sharex(level)
        change.axhline(0, color=GREY, linewidth=0.8)
        by_step(change, steps, population, color=RED, label="population effect")
        by_step(change, steps, observation, color=GREEN, label="observation effect")
        by_step(change, steps, population + observation, color=BLUE, label="both")
        legend_below(change)
    by_step(half, steps, study.normal, color=GREY, linestyle="--", label="normal approximation")
    half.legend(frameon=False, fontsize="small")
    free.set_title("Ties in the count are no loss", fontsize="medium")
    half.set_title("Ties count half", fontsize="medium")
    free.set_ylabel("ranking risk")
    free_change.set_ylabel("change to the next step")
    figure.suptitle(study.title, fontsize="medium")
