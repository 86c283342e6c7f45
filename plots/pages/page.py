"""Fills the one template, `page.html.jinja`, from a report."""

import math
from collections.abc import Iterable
from datetime import date
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

from ...base import words
from ...base.errors import Refusal
from ...base.report import printable
from ...fieldwork import Backtest, Estimate, Fit, Roster
from ...studies.tradeoff.report import Frontier
from . import figures, privacy

if TYPE_CHECKING:
    from jinja2 import Template

_KINDS = (Backtest, Estimate, Fit, Frontier, Roster)  # the template has a part for each


def report_page(result: object, data: str | Iterable[str] = ()) -> str:
    """One self-contained HTML page, in plain words, for a dean or an ethics board.

    It opens with the verdict, and has the charts and assumptions. It names nobody, gives no figure
    for fewer than ten people of a group, runs no script and fetches nothing.

    Args:
        result: What `fit`, `backtest`, `roster`, `frontier` or `estimate` returned.
        data: What to call the data that it came from, such as the files' names.

    Returns:
        The page's text, dated today, to be saved as UTF-8.

    Raises:
        Refusal: For any other result.
    """
    kind = next((kind for kind in _KINDS if isinstance(result, kind)), None)
    if kind is None:
        raise Refusal(f"there is no report page for a {type(result).__name__}.")
    names = [data] if isinstance(data, str) else list(data)
    return _template().render(report=result, kind=kind.__name__, data=names, today=date.today())


@cache
def _template() -> "Template":
    import jinja2

    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # A user's text shows its control characters. The template's own markup is kept.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    for wording in (words.amount, words.count, words.listed, words.people, words.percent):
        environment.filters[wording.__name__] = wording
    environment.filters["in_units"] = lambda value, whole, part: whole.in_units(value, part)
    environment.tests["finite"] = math.isfinite
    environment.globals |= {"figures": figures, "privacy": privacy, "zip": zip}
    return environment.from_string((files(__package__) / "page.html.jinja").read_text("utf-8"))
