"""Self-contained HTML pages for people who decide on a programme but do not run it."""

from .page import report_page

__all__ = ["report_page"]
