"""One way for every result to reach a terminal, a notebook, a DataFrame or JSON."""

from __future__ import annotations

import html
import json
import math
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd

Columns = Mapping[str, Sequence[Any] | NDArray[Any]]

FORMAT_VERSION = 1
_SHOWN_ROWS = 60
_DIGITS = 4
# Solvers agree to 1e-6, so the figures by which they are compared show one digit more than that.
_COMPARED, _COMPARED_DIGITS = ("objective", "bound", "best_known", "best_bound"), 7
_MOST_IN_FULL = 1e12  # a larger number is easier to read with an exponent
_LINE_WIDTH = 88


class Report(ABC):
    """A title, some headline facts and some tables. Declare subclasses with `repr=False`."""

    @property
    @abstractmethod
    def title(self) -> str:
        """One line that says what this is."""

    @property
    def verdict(self) -> str | None:
        """The answer in a few plain sentences, with which the text and the page open."""
        return None

    @abstractmethod
    def facts(self) -> Mapping[str, object]:
        """The headline figures, in words for people. Those that are None are left out."""

    @abstractmethod
    def tables(self) -> Mapping[str, Columns]:
        """The tables to show, by caption."""

    @abstractmethod
    def fields(self) -> Mapping[str, object]:
        """What the JSON holds. Values may be arrays and other reports."""

    def columns(self) -> Columns:
        """The table that `to_frame` returns and `--out` writes: by default, the first shown."""
        return next(iter(self.tables().values()), {})

    @property
    def succeeded(self) -> bool:
        """False if infeasible, stopped at a limit or in disagreement: exit status 1."""
        return True

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values. NaN and infinities become None."""
        return {"version": FORMAT_VERSION, **_plain(self.fields())}

    def to_json(self) -> str:
        """`to_dict`, as text."""
        return json.dumps(self.to_dict(), allow_nan=False)

    def to_frame(self) -> pd.DataFrame:
        """The main table, for pandas."""
        import pandas as pd

        return pd.DataFrame(dict(self.columns()))

    def __repr__(self) -> str:
        parts = [printable(self.title)]
        if facts := self._fact_cells():
            width = max(len(name) for name, _ in facts)
            parts[0] += "".join(f"\n  {name:<{width}}  {value}" for name, value in facts)
        for caption, columns in self._filled_tables():
            cells = _cells(columns)
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            aligns = [str.ljust if isinstance(c[0], str) else str.rjust for c in columns.values()]
            lines = (
                "  ".join(
                    align(cell, n) for align, cell, n in zip(aligns, row, widths, strict=True)
                )
                for row in cells
            )
            parts.append(printable(caption) + "".join(f"\n  {line}".rstrip() for line in lines))
        if verdict := self.verdict:
            parts.insert(0, textwrap.fill(printable(verdict), _LINE_WIDTH, break_on_hyphens=False))
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        parts = [f"<strong>{html.escape(self.title)}</strong>", _html("", [], self._fact_cells())]
        for caption, columns in self._filled_tables():
            header, *rows = _cells(columns)
            parts.append(_html(caption, header, rows))
        if verdict := self.verdict:
            parts.insert(0, f"<p>{html.escape(verdict)}</p>")
        return "\n".join(parts)

    def _fact_cells(self) -> list[list[str]]:
        facts = self.facts().items()
        return [[show(name), _show_as(name, fact)] for name, fact in facts if fact is not None]

    def _filled_tables(self) -> list[tuple[str, Columns]]:
        return [(name, c) for name, c in self.tables().items() if any(map(len, c.values()))]


@dataclass(frozen=True, eq=False, repr=False)
class Note(Report):
    """A report that is only a few facts."""

    heading: str
    content: Mapping[str, object]

    @property
    def title(self) -> str:
        return self.heading

    def facts(self) -> Mapping[str, object]:
        return self.content

    def tables(self) -> Mapping[str, Columns]:
        return {}

    def fields(self) -> Mapping[str, object]:
        return self.content


def records(columns: Columns) -> list[dict[str, Any]]:
    """A table as one mapping for each row."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def rounded(columns: Columns, form: str) -> Columns:
    """Estimates for reading, in a `form` such as ".3f". Few of their digits mean anything."""
    return {
        name.replace("_", " "): [float(f"{x:{form}}") if isinstance(x, float) else x for x in cells]
        for name, cells in columns.items()
    }


def show(value: object, digits: int = _DIGITS) -> str:
    """A value as people read it: a few significant digits, yes or no, a dash for nothing.

    A whole part is never rounded away, and a number short enough to have been typed stays as it is.
    """
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if isinstance(value, float):
        was_typed = float(f"{value:.{_COMPARED_DIGITS}g}") == value
        whole_digits = len(f"{abs(value):.0f}") if abs(value) < _MOST_IN_FULL else 0
        return f"{value + 0.0:,.{max(_COMPARED_DIGITS if was_typed else digits, whole_digits)}g}"
    return printable(str(value))


def printable(text: str) -> str:
    """Text with control characters spelt out, so that a user's label cannot drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _show_as(name: str, value: object) -> str:
    return show(value, _COMPARED_DIGITS if name in _COMPARED else _DIGITS)


def _cells(columns: Columns) -> list[list[str]]:
    def row(place: int) -> list[str]:
        return [_show_as(name, column[place]) for name, column in columns.items()]

    count, half = len(next(iter(columns.values()))), _SHOWN_ROWS // 3
    header = [show(name) for name in columns]
    if count <= _SHOWN_ROWS:
        return [header, *map(row, range(count))]
    return [
        header,
        *map(row, range(half)),
        ["..."] * len(header),
        *map(row, range(count - half, count)),
    ]


def _html(caption: str, header: list[str], rows: list[list[str]]) -> str:
    def line(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = line("th", header) + "".join(line("td", row) for row in rows)
    return f"<table><caption>{html.escape(caption)}</caption>{body}</table>"


def _plain(value: Any) -> Any:
    if isinstance(value, Report):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and np.isfinite(value).all():
        return value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
