"""The `plot` function that each view registers with, and the look that they share."""

from functools import singledispatch
from typing import Any

from matplotlib.figure import Figure
from matplotlib.text import Text

from ..models.errors import InputError

BLUE, ORANGE, GREEN, RED, PURPLE, GREY = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#cc79a7",
    "#666666",
)


@singledispatch
def draw(result: object, figure: Figure) -> None:
    """Draw a result on an empty figure. Each module of this package registers its own."""
    raise InputError(f"there is no plot for a {type(result).__name__}.")


def plot(result: object, figure: Figure | None = None) -> Figure:
    """Draw any result or study, on a new figure or on one of yours such as `pyplot.figure()`."""
    if figure is None:
        figure = Figure(figsize=(7, 4.2), dpi=130, layout="constrained")
    draw(result, figure)
    for label in figure.findobj(Text):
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
