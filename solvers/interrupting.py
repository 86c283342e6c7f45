"""Making a long call into a solver library stoppable by Ctrl-C."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from threading import Thread


def run_interruptibly(work: Callable[[], object], stop: Callable[[], object]) -> None:
    """Run `work` in a new thread and wait for it, because Python cannot see Ctrl-C from inside C.

    Args:
        work: The call into the library. It must release Python's global lock.
        stop: Asks the library, from another thread, to return soon.

    Raises:
        KeyboardInterrupt: On Ctrl-C, once `work` has returned.
    """
    result: Future[object] = Future()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(work())
            except BaseException as error:
                result.set_exception(error)

    # An executor would lose track of the work if Ctrl-C came while its thread was starting.
    try:
        Thread(target=copy_context().run, args=[run]).start()
        while not result.done():  # a wait without end would not always wake for a signal
            wait([result], timeout=0.1)
        result.result()
    finally:
        result.cancel()  # if it has not begun
        while not result.done():  # a library may miss a request that comes too early
            stop()
            wait([result], timeout=0.1)
