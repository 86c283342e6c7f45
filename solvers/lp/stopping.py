"""Making a long call into a solver library stop at a deadline or on Ctrl-C."""

import math
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from threading import Thread
from time import perf_counter

from ...base.deadline import seconds_left

_SECONDS_BETWEEN_LOOKS = 0.05  # at the clock. A wait without end would not wake for a signal.


def run_until(
    deadline: float,
    work: Callable[[], object],
    stop: Callable[[], object],
    patience: float = math.inf,
) -> bool:
    """Run `work` in a new thread and wait for it, because Python cannot see Ctrl-C from inside C.

    Args:
        deadline: When to stop it.
        work: The call into the library. It must release Python's global lock.
        stop: Asks the library, from another thread, to return soon.
        patience: The seconds to wait after asking, before leaving the thread to end by itself.

    Returns:
        Whether `work` has returned.
    """
    result: Future[object] = Future()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(work())
            except BaseException as error:
                result.set_exception(error)

    # An executor would lose track of the work if Ctrl-C came while its thread was starting. The
    # thread is no daemon, because a process that exits while one is inside the library aborts.
    try:
        Thread(target=copy_context().run, args=[run]).start()
        while wait([result], timeout=_SECONDS_BETWEEN_LOOKS).not_done and seconds_left(deadline):
            pass
    finally:
        result.cancel()  # if it has not begun
        give_up = perf_counter() + patience
        while not result.done() and perf_counter() < give_up:
            stop()  # again and again, since a library may miss a request that comes too early
            wait([result], timeout=_SECONDS_BETWEEN_LOOKS)
    if result.cancelled() or not result.done():
        return False
    result.result()
    return True
