"""Showing the best objective and the gap while a long solve runs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread
from time import perf_counter

from ..base.report import show
from .interface import ProgressCallback

_SECONDS_BETWEEN_LINES = 3.0
_SECONDS_BETWEEN_REPEATS = 15.0  # of a line that has not changed


@contextmanager
def progress_lines() -> Iterator[ProgressCallback]:
    """A progress callback, whose latest figures go to standard error every few seconds."""
    latest: dict[str, float] = {}
    began, finished = perf_counter(), Event()

    def note(objective: float | None, bound: float | None) -> None:
        given = {"best": objective, "bound": bound}
        latest.update({name: value for name, value in given.items() if value is not None})

    def write_lines() -> None:
        shown, shown_at = _summary(None, None), began
        while not finished.wait(_SECONDS_BETWEEN_LINES):
            now, summary = perf_counter(), _summary(latest.get("best"), latest.get("bound"))
            if summary != shown or now - shown_at >= _SECONDS_BETWEEN_REPEATS:
                shown, shown_at = summary, now
                print(f"{now - began:.0f} s: {summary}", file=sys.stderr, flush=True)

    writer = Thread(target=write_lines, daemon=True)
    writer.start()
    try:
        yield note
    finally:
        finished.set()
        writer.join()


def someone_is_watching() -> bool:
    """Whether standard error is a terminal or a notebook."""
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


def _summary(best: float | None, bound: float | None) -> str:
    if best is None:
        return "still solving, with nothing feasible yet."
    words = f"best {show(best, 7)}, bound {show(bound, 7)}"
    if bound is not None and (size := max(abs(best), abs(bound))):
        words += f", gap {abs(bound - best) / size:.2g}"
    return f"{words}. Ctrl-C stops and keeps it."
