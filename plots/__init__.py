"""Matplotlib views of results and studies: `plot(result)` draws any of them."""

from importlib import import_module
from pkgutil import iter_modules

from .canvas import plot
from .pages import report_page
from .plan import draw_schedule

for _module in iter_modules(__path__):  # each registers its views with `canvas.draw`
    import_module(f"{__name__}.{_module.name}")

__all__ = ["draw_schedule", "plot", "report_page"]
