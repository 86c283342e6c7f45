"""Self-contained HTML pages for people who decide on a programme but do not run it."""

from . import backtest, estimate, fit, frontier, roster, term_trial  # noqa: F401  (each has a page)
from .page import report_page

__all__ = ["report_page"]
