"""The one way of running many jobs: here, in local processes, or on any executor."""

import math
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, as_completed
from contextlib import closing, suppress
from typing import Any, TypeVar
from uuid import uuid4

import cloudpickle
from threadpoolctl import ThreadpoolController

from ..base import fields
from ..base.errors import InputError

Item = TypeVar("Item")
Output = TypeVar("Output")

MAX_WORKERS = 1024
ONE_THREAD = {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "RAYON")
} | {"VECLIB_MAXIMUM_THREADS": "1"}
"""The environment of a worker: one process has one core, so linear algebra keeps to one thread."""

_BATCHES = 256  # enough to balance the load, and few enough that sending them costs little
_INSTANCES_TO_REPAY_A_WORKER = 100  # which needs a second or two to import the solvers


def run_jobs(
    function: Callable[[Item], Output],
    items: Iterable[Item],
    *,
    workers: int | None = None,
    executor: Executor | None = None,
    label: str = "",
    ordered: bool = True,
) -> Generator[Output, None, None]:
    """Yield `function(item)` for each item, with a progress bar on a terminal.

    A job's error is raised here. An error, Ctrl-C or closing the iterator cancels the rest and ends
    the local processes.

    Args:
        function: The work for one item. Lambdas and functions from a script or a notebook travel
            to other processes too, and a script needs no main guard.
        items: One for each job.
        workers: The number of local processes. By default, and with 1, there is only this one.
        executor: Where to run them instead, such as Dask's `client.get_executor()`. It stays open.
        label: The progress bar's title.
        ordered: Whether results come in the items' order, or each as soon as it is ready.

    Raises:
        InputError: If `workers` is out of range, or a job cannot be sent to another process.
        ChildProcessError: If a local worker dies.
        ConnectionError: If the executor drops the jobs, as Dask's does on losing its scheduler.

    Example:
        >>> list(run_jobs(lambda x: x * x, range(4)))
        [0, 1, 4, 9]
    """
    workers = check_workers(workers, executor)
    jobs = list(items)
    processes = min(workers or 1, len(jobs))
    if executor is not None:
        results = _on_executor(function, jobs, executor, ordered)
    elif processes > 1:
        results = _in_processes(function, jobs, processes, ordered)
    else:
        results = _here(function, jobs)
    return with_progress(results, len(jobs), label)


def run_campaign(
    function: Callable[[int], Output],
    numbers: range,
    workers: int | None,
    executor: Executor | None,
) -> Generator[Output, None, None]:
    """`run_jobs` on numbered random instances, which by default use as many cores as they repay."""
    if workers is None and executor is None:
        from joblib import cpu_count

        workers = max(1, min(cpu_count(), len(numbers) // _INSTANCES_TO_REPAY_A_WORKER))
    return run_jobs(function, numbers, workers=workers, executor=executor, label="instances")


def check_workers(workers: object, executor: Executor | None) -> int | None:
    """The number of workers, unless it is out of range, or is given beside an executor."""
    if workers is None:
        return None
    if executor is not None:
        raise InputError("workers and executor are both given. An executor has its own workers.")
    return fields.whole("workers", workers, least=1, most=MAX_WORKERS)


def with_progress(
    results: Generator[Output, None, None], total: int, label: str
) -> Generator[Output, None, None]:
    """Yield the results, and count them on a progress bar if there is a terminal."""
    from tqdm import tqdm

    bar = tqdm(total=total, desc=label, unit="job", disable=None, leave=False, delay=0.5)
    with closing(results), bar:
        for result in results:
            bar.update()
            yield result


def packed(value: object) -> bytes:
    """Pickle a value for any executor, whose own pickler might refuse a lambda."""
    try:
        return bytes(cloudpickle.dumps(value))
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"a job cannot be sent to another process ({error}). Use workers=1, or open "
            "files, locks and connections inside the function that needs them."
        ) from error


def _here(
    function: Callable[[Item], Output], jobs: Sequence[Item]
) -> Generator[Output, None, None]:
    # Threads change the order of a sum, so the last digits would depend on where a job ran.
    libraries = ThreadpoolController()
    for job in jobs:
        with libraries.limit(limits=1):
            result = function(job)
        yield result


def _in_processes(
    function: Callable[[Item], Output], jobs: Sequence[Item], workers: int, ordered: bool
) -> Generator[Output, None, None]:
    """Each call has its own pool: `joblib.Parallel` shares one, on which two calls can deadlock."""
    from joblib.externals.loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(
        workers, initializer=_start_worker, initargs=(os.getpid(),), env=ONE_THREAD
    )
    try:
        yield from _results(_submitted(function, jobs, pool, ordered), ordered)
    except BrokenExecutor as error:
        raise ChildProcessError(
            "a worker process died, perhaps for lack of memory. Try fewer workers."
        ) from error
    except BaseException:
        _kill_workers(pool)
        raise
    finally:
        pool.shutdown()


def _kill_workers(pool: Any) -> None:
    """loky's own `shutdown(kill_workers=True)` fails in a thread while jobs are still queued."""
    import psutil

    for pid in list(pool._processes):
        with suppress(psutil.Error):
            worker = psutil.Process(pid)
            for process in (*worker.children(recursive=True), worker):
                process.kill()


def _start_worker(parent: int) -> None:
    """Leave Ctrl-C to the parent, which ends its workers. If it is killed, do not outlive it."""

    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # elsewhere a process keeps its first parent's number
        threading.Thread(target=follow_parent, daemon=True).start()


def _on_executor(
    function: Callable[[Item], Output], jobs: Sequence[Item], executor: Executor, ordered: bool
) -> Generator[Output, None, None]:
    futures = _submitted(function, jobs, executor, ordered)
    try:
        yield from _results(futures, ordered)
    except CancelledError:
        raise ConnectionError(
            "the cluster dropped the jobs, as it does when its scheduler is lost. Check that the "
            "scheduler is running, and start again."
        ) from None
    finally:
        for future in futures:
            future.cancel()


def _submitted(
    function: Callable[[Item], object], jobs: Sequence[Item], executor: Executor, ordered: bool
) -> list[Future[bytes]]:
    size = math.ceil(len(jobs) / _BATCHES) if ordered and jobs else 1
    work = packed(function)
    batches = [packed(jobs[first : first + size]) for first in range(0, len(jobs), size)]
    return [executor.submit(_run_batch, work, batch, uuid4().hex) for batch in batches]


def _results(futures: list[Future[bytes]], ordered: bool) -> Generator[Any, None, None]:
    for future in futures if ordered else as_completed(futures):
        yield from pickle.loads(future.result())


def _run_batch(work: bytes, batch: bytes, _unique: str) -> bytes:
    """`_unique` sets equal batches apart, since Dask would run only one of them."""
    return bytes(cloudpickle.dumps(list(_here(pickle.loads(work), pickle.loads(batch)))))
