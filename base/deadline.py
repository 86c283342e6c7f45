"""Giving up long work at a deadline, where no decision has been found that could be lost.

Building states and sweeping them happen far below any solver's settings, and often on first use.
So the deadline belongs to the calling thread, and those loops call `check_time`.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import perf_counter

_deadline = ContextVar("deadline", default=math.inf)


class OutOfTime(TimeoutError):
    """The deadline of the enclosing `giving_up_at` has passed."""


@contextmanager
def giving_up_at(deadline: float) -> Iterator[None]:
    """Within this block, `check_time` raises from this moment of `time.perf_counter` on."""
    token = _deadline.set(min(deadline, _deadline.get()))
    try:
        yield
    finally:
        _deadline.reset(token)


def seconds_left() -> float:
    """The time until the deadline: negative once it has passed, and infinite if there is none."""
    return _deadline.get() - perf_counter()


def check_time(seconds_needed: float = 0.0) -> None:
    """Raise `OutOfTime` if the deadline has passed, or would within so many seconds."""
    if seconds_left() < seconds_needed:
        raise OutOfTime("time ran out")
