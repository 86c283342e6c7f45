"""The few kinds of chart that pages use."""

from collections.abc import Sequence
from textwrap import fill, shorten
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from ...base.report import printable
from ..canvas import BLUE, GREY, panels

_WIDTH = 7.2  # inches


def blank(height: float = 3.0, columns: int = 1) -> tuple[Figure, list[Any]]:
    """An empty figure as wide as the page, and its axes."""
    figure = Figure(figsize=(_WIDTH, height), layout="constrained")
    return figure, panels(figure, 1, columns)


def by_step(ax: Any) -> None:
    """Label the horizontal axis as whole steps."""
    ax.set_xlabel("step")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))


def as_percent(axis: Any) -> None:
    """Show an axis of shares as percentages."""
    axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")


def bars(names: Sequence[str], values: ArrayLike, label: str) -> Figure:
    """A bar for each name, with the first picked out."""
    figure, ax = _rows(names, label)
    colours = [BLUE] + ["#a9b4bf"] * (len(names) - 1)
    drawn = ax.barh(range(len(names)), values, color=colours, height=0.65)
    ax.bar_label(drawn, fmt="{:,.0f}", padding=4)
    ax.margins(x=0.08)
    return figure


def intervals(names: Sequence[str], middles: ArrayLike, ends: ArrayLike, label: str) -> Figure:
    """A dot for each name on a line from `ends[row, 0]` to `ends[row, 1]`, beside zero."""
    figure, ax = _rows(names, label)
    ax.axvline(0, color=GREY, linewidth=1, linestyle="--")
    ax.hlines(range(len(names)), *np.transpose(ends), color=BLUE, alpha=0.4, linewidth=7)
    ax.plot(middles, range(len(names)), "o", color=BLUE, markersize=9)
    return figure


def _rows(names: Sequence[str], label: str) -> tuple[Figure, Any]:
    figure, (ax,) = blank(0.8 + 0.45 * len(names))
    labels = [fill(shorten(printable(name), 68, placeholder="…"), 36) for name in names]
    ax.set_yticks(range(len(names)), labels)
    ax.set(xlabel=printable(label)[:70], ylim=(len(names) - 0.5, -0.5))
    ax.grid(axis="y", visible=False)
    return figure, ax
