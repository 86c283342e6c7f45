"""A sweep: the objective along one field, with a line for each value of the others."""

import itertools
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..models.report import show
from ..studies.sweep import Sweep, labels
from .canvas import GREY, draw, panels

_MOST_IN_LEGEND = 12


@draw.register
def _(sweep: Sweep, figure: Figure) -> None:
    axes = {name: labels(values) for name, values in sweep.grid.items()}
    across = max(axes, key=lambda name: (_numeric(axes[name]), len(axes[name])))
    lines = np.moveaxis(sweep.objectives, list(axes).index(across), -1)
    given = axes.pop(across)
    lines = lines.reshape(-1, len(given))
    (ax,) = panels(figure)
    x = _set_axis(ax, across, given)
    order = np.argsort(x)
    style = {"marker": "o" if len(x) <= 40 else ".", "markersize": 4}
    style["linestyle"] = "-" if _numeric(given) else "none"
    drawn = [ax.plot(x[order], line[order], **style)[0] for line in lines]
    _name_lines(figure, ax, drawn, {name: v for name, v in axes.items() if len(v) > 1})
    if len(unsolved := x[np.isnan(lines).any(axis=0)]):
        foot = ax.get_xaxis_transform()
        ax.plot(unsolved, np.full(len(unsolved), 0.02), "x", color=GREY, transform=foot)
        ax.set_title("× a point here was not solved", loc="right", fontsize="small", color=GREY)
    targeting = any("reached_utility" in row for row in sweep.rows)
    ax.set_ylabel("objective (variance)" if targeting else "objective (utility)")
    figure.suptitle(sweep.title, fontsize="medium")


def _numeric(values: list[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def _set_axis(ax: Any, name: str, values: list[Any]) -> np.ndarray:
    ax.set_xlabel(name)
    if not _numeric(values):
        texts = [show(value)[:40] for value in values]
        tilt = {"rotation": 20, "ha": "right"} if sum(map(len, texts)) > 60 else {}
        ax.set_xticks(range(len(values)), texts, **tilt)
        return np.arange(len(values))
    x = np.array(values, float)
    if x.min() > 0 and x.max() >= 30 * x.min() and np.median(x) < x.max() / 4:
        ax.set_xscale("log")
    elif (x == x.round()).all():
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return x


def _name_lines(figure: Figure, ax: Any, lines: list[Any], others: dict[str, list[Any]]) -> None:
    """A legend for a few lines; for many, a colour bar along the first of the other fields."""
    if not others:
        return
    points = list(itertools.product(*others.values()))
    name, values = next(iter(others.items()))
    if len(lines) <= _MOST_IN_LEGEND:
        if len(lines) > 6:  # more than the house colours
            for line, colour in zip(lines, colormaps["Paired"](range(12)), strict=False):
                line.set_color(colour)
        names = [", ".join(show(value)[:40] for value in point) for point in points]
        figure.legend(lines, names, title=", ".join(others), loc="outside right", frameon=False)
        return
    level = {value: value if _numeric(values) else at for at, value in enumerate(values)}
    scale = ScalarMappable(Normalize(min(level.values()), max(level.values())), "viridis")
    for line, point in zip(lines, points, strict=True):
        line.set(
            color=scale.to_rgba(level[point[0]]), marker="none" if line.get_ls() == "-" else "o"
        )
    bar = figure.colorbar(scale, ax=ax, label=name)
    if not _numeric(values):
        bar.set_ticks(list(level.values()), labels=[show(value)[:40] for value in level])
