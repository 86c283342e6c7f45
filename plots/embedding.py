"""Where a plot goes: a figure that notebooks can show, or the place of a user's own axes."""

from io import BytesIO
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..base.errors import InputError


class ShownFigure(Figure):
    """A figure that a notebook shows as a picture, even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        picture = BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


class AxesAsFigure:
    """Stands in for a figure, so that a plot takes the place of one axes and touches no other.

    A plot with several panels divides that place, and the given axes becomes the first panel.
    """

    def __init__(self, ax: Axes) -> None:
        self.axes = [ax]
        self._figure: Any = ax.figure
        self.colorbar = self._figure.colorbar
        self.get_figwidth = self.get_figheight = lambda: 0.0
        # The size of the figure is its owner's choice.
        self.set_figwidth = self.set_figheight = self.set_size_inches = lambda *_: None

    def subplots(self, rows: int, columns: int, squeeze: bool) -> Any:
        """The panels, as a table of rows by columns."""
        (first,) = self.axes
        if rows * columns > 1:
            place = first.get_subplotspec()
            if place is None:
                raise InputError("this plot has several panels, so ax must come from subplots.")
            cells = place.subgridspec(rows, columns)
            first.set_subplotspec(cells[0])
            self.axes += [self._figure.add_subplot(cells[at]) for at in range(1, rows * columns)]
        return np.array(self.axes, dtype=object).reshape(rows, columns)

    def suptitle(self, title: str, **_: Any) -> None:
        """Put the title above the first panel, unless that has one."""
        first = self.axes[0]
        if not (first.get_title() or first.get_title("left")):
            first.set_title(fill(title, 48), fontsize="small", loc="left")

    def legend(self, *entries: Any, title: str | None = None, **_: Any) -> None:
        """Put the legend inside the first panel."""
        self.axes[0].legend(*entries, title=title, frameon=False, fontsize="small")
