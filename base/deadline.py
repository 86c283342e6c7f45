"""The one clock. Ctrl-C makes every deadline pass, so a search stops for both in the same way.

A deadline is a moment of `time.perf_counter`. A search asks `seconds_left`, and ends with the best
that it has. Work with nothing to lose, such as building the states, happens far below any solver.
It calls `check_time`, which raises once the deadline of the enclosing `giving_up_at` has passed.
"""

import math
import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from time import perf_counter
from typing import TypeVar

Value = TypeVar("Value")

GRACE = 0.5  # seconds past a deadline, for the work without which there is no decision at all


class OutOfTime(TimeoutError):
    """The deadline of the enclosing `giving_up_at` has passed."""


@dataclass
class CtrlC:
    """Whether the user has asked to stop."""

    pressed: bool = False


_giving_up = ContextVar[float | None]("giving_up", default=None)
_grace_ends = ContextVar("grace_ends", default=-math.inf)
_ctrl_c = ContextVar[CtrlC | None]("ctrl_c", default=None)


def seconds_left(deadline: float = math.inf) -> float:
    """The time until this deadline or that of the enclosing `giving_up_at`. It stops at 0."""
    if (ctrl_c := _ctrl_c.get()) and ctrl_c.pressed:
        deadline = -math.inf
    elif (enclosing := _giving_up.get()) is not None:
        deadline = min(deadline, enclosing)
    return max(max(deadline, _grace_ends.get()) - perf_counter(), 0.0)


def check_time() -> None:
    """Within `giving_up_at`, raise `OutOfTime` if no time is left."""
    if _giving_up.get() is not None and not seconds_left():
        raise OutOfTime("time ran out")


def giving_up_at(deadline: float) -> AbstractContextManager[None]:
    """A block in which `check_time` raises from this moment on."""
    enclosing = _giving_up.get()
    return _setting(_giving_up, deadline if enclosing is None else min(deadline, enclosing))


def grace() -> AbstractContextManager[None]:
    """A block that has at least `GRACE` seconds, even after the deadline or Ctrl-C."""
    return _setting(_grace_ends, perf_counter() + GRACE)


@contextmanager
def catching_ctrl_c() -> Iterator[CtrlC]:
    """A block in which a first Ctrl-C only makes time run out. A second raises as usual.

    Like `asyncio.run`, it leaves the signal alone in other threads, and where the program has a
    handler of its own.
    """
    ctrl_c = _ctrl_c.get() or CtrlC()
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield ctrl_c
        return

    def note_it(*_: object) -> None:
        ctrl_c.pressed = True
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, note_it)
    try:
        with _setting(_ctrl_c, ctrl_c):
            yield ctrl_c
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def _setting(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
