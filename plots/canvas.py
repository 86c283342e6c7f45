"""The `plot` function that each view registers with, and the look that they share."""

from functools import singledispatch
from textwrap import fill
from typing import Any, cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, MaxNLocator

from ..base.errors import InputError
from ..base.report import Report, show
from .embedding import AxesAsFigure, ShownFigure

BLUE, ORANGE, GREEN, RED, PURPLE, GREY = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#cc79a7",
    "#666666",
)

_WIDEST_WITH_SUBTICKS = 300  # the ratio of a logarithmic axis's ends, up to which 2 and 5 fit


@singledispatch
def draw(result: object, figure: Figure) -> None:
    """Draw a result on an empty figure. Each module of this package registers its own.

    A report with no picture of its own, such as a proof, is drawn as its title and its facts.
    """
    if not isinstance(result, Report):
        raise InputError(f"there is no plot for a {type(result).__name__}. Give a result.")
    (ax,) = panels(figure)
    facts = (f"{name}: {show(fact)}" for name, fact in result.facts().items() if fact is not None)
    ax.text(0, 1, "\n".join(fill(fact, 80) for fact in facts), va="top", linespacing=1.6)
    ax.set_axis_off()
    figure.suptitle(result.title, fontsize="medium", wrap=True)


def plot(result: object, figure: Figure | None = None, *, ax: Axes | None = None) -> Figure:
    """Draw any result or study, or compare several plans.

    Args:
        result: A result or a study; or a list of plans, or a dict of them by name.
        figure: An empty figure of your own to draw on. By default there is a new one.
        ax: Or one axes of your own. A plot with several panels divides its place.

    Returns:
        The Matplotlib figure. A notebook shows it, and `savefig` writes it.

    Raises:
        InputError: There is nothing to draw, as for an infeasible problem.

    Example:
        >>> from forestall.instances import load
        >>> from forestall.solvers import solve
        >>> plot(solve(load("dropout"))).axes[0].get_xlabel()
        'step'
    """
    if figure is not None and ax is not None:
        raise InputError("give figure or ax, not both.")
    if ax is not None:
        figure = cast(Figure, ax.get_figure(root=True))
    elif figure is None:
        figure = ShownFigure(figsize=(7, 4.2), dpi=130, layout="constrained")
    theirs = {label for label in figure.findobj(Text) if label.get_text()} if ax else set()
    draw(result, figure if ax is None else cast(Figure, AxesAsFigure(ax)))
    for label in set(figure.findobj(Text)) - theirs:
        if not label.get_text().startswith(r"$\mathdefault"):  # a user's "$5 to $9" is not maths
            label.set_parse_math(not label.get_text())
    return figure


def panels(figure: Figure, rows: int = 1, columns: int = 1) -> list[Any]:
    """A grid of axes in the house style, row by row."""
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(alpha=0.25)
        ax.set_axisbelow(True)
        ax.set_prop_cycle(color=[BLUE, ORANGE, GREEN, RED, PURPLE, GREY])
    return axes


def label_steps(ax: Any) -> None:
    """Make the horizontal axis count whole steps."""
    ax.set_xlabel("step")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))


def label_counts(axis: Any) -> None:
    """Mark a logarithmic axis with plain numbers."""
    low, high = axis.get_view_interval()
    has_room = high < _WIDEST_WITH_SUBTICKS * low
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if has_room else (1,)))
    axis.set_major_formatter("{x:,.0f}")
    axis.set_minor_formatter("")
