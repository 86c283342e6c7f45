"""A sweep: the objective along one field, with a line for each value of the others."""

import itertools
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..base.report import show
from ..studies.sweeping import Sweep, labels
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
    drawn = _draw_lines(ax, x, lines) if _numeric(given) else _draw_bars(ax, x, lines)
    _name_lines(figure, ax, drawn, {name: v for name, v in axes.items() if len(v) > 1})
    if len(unsolved := x[np.isnan(lines).any(axis=0)]):
        foot = ax.get_xaxis_transform()
        ax.plot(unsolved, np.full(len(unsolved), 0.02), "x", color=GREY, transform=foot)
        ax.set_title("× a point here was not solved", loc="right", fontsize="small", color=GREY)
    targeting = any("reached_utility" in row for row in sweep.rows)
    ax.set_ylabel("objective (variance)" if targeting else "objective (utility)")
    figure.suptitle(sweep.title, fontsize="medium")


def _draw_lines(ax: Any, x: np.ndarray, lines: np.ndarray) -> list[list[Any]]:
    order, crowded = np.argsort(x), len(x) > 40 or len(lines) > _MOST_IN_LEGEND
    return [ax.plot(x[order], line[order], "o-", ms=2 if crowded else 4) for line in lines]


def _draw_bars(ax: Any, x: np.ndarray, lines: np.ndarray) -> list[list[Any]]:
    width = 0.8 / len(lines)
    offsets = (np.arange(len(lines)) + 0.5) * width - 0.4
    return [ax.bar(x + at, line, width) for at, line in zip(offsets, lines, strict=True)]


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


def _name_lines(figure: Figure, ax: Any, drawn: list[list[Any]], others: dict[str, Any]) -> None:
    """A legend for a few lines; for many, a colour bar along the first of the other fields."""
    if not others:
        return
    points = list(itertools.product(*others.values()))
    if len(drawn) <= _MOST_IN_LEGEND:
        if len(drawn) > 6:  # more than the house colours
            _paint(drawn, colormaps["Paired"](range(len(drawn))))
        names = [", ".join(show(value)[:40] for value in point) for point in points]
        handles, title = [artists[0] for artists in drawn], ", ".join(others)
        figure.legend(handles, names, title=title, loc="outside right center", frameon=False)
        return
    name, values = next(iter(others.items()))
    level = {value: value if _numeric(values) else at for at, value in enumerate(values)}
    scale = ScalarMappable(Normalize(min(level.values()), max(level.values())), "viridis")
    _paint(drawn, scale.to_rgba(np.array([level[point[0]] for point in points])))
    bar = figure.colorbar(scale, ax=ax, label=name)
    if not _numeric(values):
        bar.set_ticks(list(level.values()), labels=[show(value)[:40] for value in level])


def _paint(drawn: list[list[Any]], colours: Any) -> None:
    for artists, colour in zip(drawn, colours, strict=True):
        for artist in artists:
            artist.set_color(colour)
