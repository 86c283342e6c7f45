"""Self-contained HTML pages for people who decide on a programme but do not run it."""

from . import backtest, estimate, fit, frontier, roster  # noqa: F401  (each registers its page)
from .page import report_page

__all__ = ["report_page"]
