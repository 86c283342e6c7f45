"""Showing the best objective and the gap while a long solve runs."""

import sys
from time import perf_counter

from ..models.report import show

_SECONDS_BETWEEN_LINES = 3.0


class ProgressLines:
    """A progress callback that writes a line to standard error every few seconds."""

    def __init__(self) -> None:
        self._began = self._last_line = perf_counter()
        self._objective: float | None = None
        self._bound: float | None = None

    def __call__(self, objective: float | None, bound: float | None) -> None:
        self._objective = self._objective if objective is None else objective
        self._bound = self._bound if bound is None else bound
        now = perf_counter()
        if now - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = now
            print(f"{now - self._began:.0f} s: {self._summary()}", file=sys.stderr, flush=True)

    def _summary(self) -> str:
        best, bound = self._objective, self._bound
        if best is None:
            return f"nothing feasible yet, bound {show(bound)}."
        words = f"best {show(best)}, bound {show(bound)}"
        if bound is not None and (size := max(abs(best), abs(bound))):
            words += f", gap {abs(bound - best) / size:.2g}"
        return f"{words}. Ctrl-C stops and keeps it."


def someone_is_watching() -> bool:
    """Whether standard error is a terminal or a notebook."""
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
