"""What a page is made of, and its HTML. All text is escaped here, and nowhere else."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import singledispatch
from html import escape
from io import BytesIO

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.text import Text

from ...base.errors import Refusal
from ...base.report import printable

_STYLE = """
body { font: 17px/1.55 system-ui, sans-serif; color: #1c2430; background: #fff;
       max-width: 46rem; margin: 2.5rem auto; padding: 0 1.2rem; overflow-wrap: break-word }
h1 { font-size: 1.85rem; line-height: 1.2; margin-bottom: .6rem }
h2 { font-size: 1.2rem; margin: 2.2rem 0 .4rem; break-after: avoid }
.summary { font-size: 1.12rem }
dl { display: flex; flex-wrap: wrap; gap: .8rem; margin: 1.4rem 0 }
dl div { flex: 1 1 9rem; background: #eef4f9; border-radius: 6px; padding: .7rem .9rem;
         display: flex; flex-direction: column; justify-content: space-between }
dt { font-size: .88rem; color: #44505f }
dd { margin: 0; font-size: 1.4rem; font-weight: 600; white-space: nowrap }
.warning { border-left: 4px solid #d55e00; background: #fdf3ec; padding: .6rem .9rem }
figure { margin: 1rem 0; break-inside: avoid } img { width: 100% }
figcaption, footer { font-size: .88rem; color: #44505f }
.wide { overflow-x: auto }
table { border-collapse: collapse; width: 100%; margin: 1rem 0; font-size: .94rem }
th, td { padding: .35rem .6rem; border-bottom: 1px solid #d9dee5; text-align: right;
         font-variant-numeric: tabular-nums }
th { vertical-align: bottom } th:first-child, td:first-child { text-align: left }
li { margin: .3rem 0 }
footer { margin-top: 2.5rem; border-top: 1px solid #d9dee5; padding-top: .8rem }
"""
_NOTHING_FETCHED = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


@dataclass(frozen=True)
class Bullets:
    """A list. Items that are None or empty are left out."""

    items: Sequence[str | None]


@dataclass(frozen=True)
class TextTable:
    """A table of text, column by column."""

    columns: Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Chart:
    """A figure, with a caption that says what it shows."""

    figure: Figure
    caption: str


Block = str | Bullets | TextTable | Chart | None  # text is a paragraph, and None is nothing


@dataclass(frozen=True)
class Page:
    """One page: the finding first, then sections by heading. An empty section is left out."""

    title: str
    summary: str
    headlines: Mapping[str, str]
    sections: Mapping[str, Sequence[Block]]
    warnings: Sequence[str | None] = ()


@singledispatch
def page_of(result: object) -> Page:
    """The page for a result. Each module of this package registers its own."""
    raise Refusal(f"there is no report page for a {type(result).__name__}.")


def report_page(result: object) -> str:
    """One self-contained HTML page, in plain words, for a dean or an ethics board.

    It has the findings, plots and assumptions. It names nobody, gives no figure for a group of
    fewer than ten people, runs no script and fetches nothing.

    Args:
        result: What `fit`, `backtest`, `roster`, `frontier` or `estimate` returned.

    Returns:
        The page's text, to be saved as UTF-8.

    Raises:
        Refusal: For any other result.
    """
    page = page_of(result)
    headlines = (_tag("dt", name) + _tag("dd", value) for name, value in page.headlines.items())
    body = [
        _tag("h1", page.title),
        _tag("p", page.summary, "summary"),
        *(_tag("p", warning, "warning") for warning in page.warnings if warning),
        "<dl>" + "".join(f"<div>{pair}</div>" for pair in headlines) + "</dl>",
    ]
    for heading, blocks in page.sections.items():
        if parts := [_block(block) for block in blocks if block]:
            body += [_tag("h2", heading), *parts]
    body.append(_tag("footer", "Made with forestall. This page names no individual."))
    head = [
        '<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_NOTHING_FETCHED}">',
        _tag("title", page.title),
        f"<style>{_STYLE}</style>",
    ]
    lines = ["<!DOCTYPE html>", '<html lang="en">', "<head>", *head, "</head>", "<body>", *body]
    return "\n".join([*lines, "</body>", "</html>", ""])


def _tag(name: str, text: str, style: str = "") -> str:
    opening = f'{name} class="{style}"' if style else name
    return f"<{opening}>{escape(printable(text))}</{name}>"


def _block(block: str | Bullets | TextTable | Chart) -> str:
    if isinstance(block, Bullets):
        return "<ul>" + "".join(_tag("li", item) for item in block.items if item) + "</ul>"
    if isinstance(block, TextTable):
        header = "".join(_tag("th", name) for name in block.columns)
        cells = zip(*block.columns.values(), strict=True)
        rows = ["".join(_tag("td", cell) for cell in row) for row in cells]
        table = "".join(f"<tr>{row}</tr>" for row in [header, *rows])
        return f'<div class="wide"><table>{table}</table></div>'
    if isinstance(block, Chart):
        image = f'<img alt="{escape(printable(block.caption))}" src="{_data_url(block.figure)}">'
        return f"<figure>{image}{_tag('figcaption', block.caption)}</figure>"
    return _tag("p", block)


def _data_url(figure: Figure) -> str:
    for label in figure.findobj(Text):
        label.set_parse_math(False)  # a user's "$5 to $9" is not mathematics
    drawing = BytesIO()
    with rc_context({"svg.hashsalt": "forestall"}):  # the same result gives the same file
        figure.savefig(drawing, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + b64encode(drawing.getvalue()).decode()
