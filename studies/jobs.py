"""The one way of running many jobs: here, in local processes, or on any executor."""

import math
import os
import pickle
import secrets
import signal
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, as_completed
from contextlib import closing, suppress
from typing import Any, TypeVar

import cloudpickle
from threadpoolctl import ThreadpoolController, threadpool_limits

from ..base.errors import InputError

Item = TypeVar("Item")
Output = TypeVar("Output")

MAX_WORKERS = 1024
ONE_THREAD = {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "RAYON")
} | {"VECLIB_MAXIMUM_THREADS": "1"}
"""The environment of a worker: one process has one core, so linear algebra keeps to one thread."""

_WORTH_SHARING = 3.0  # seconds of work left; a worker needs about one to import the solvers
_BATCHES = 256  # enough to balance the load, and few enough that sending them costs little
_IDLE_SECONDS = 10  # after which a worker that has no more to do ends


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
        workers: The number of local processes; with 1 there is only this one. By default the jobs
            start here, and move to one process for each core if enough work is left to repay that.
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
    _check_workers(workers, executor)
    jobs = list(items)
    if executor is not None:
        results = _on_executor(function, jobs, executor, ordered)
    elif workers is None:
        results = _here_then_in_processes(function, jobs, ordered)
    elif min(workers, len(jobs)) > 1:
        results = _in_processes(function, jobs, workers, ordered)
    else:
        results = _here(function, jobs)
    return _with_progress(results, len(jobs), label)


def _check_workers(workers: object, executor: Executor | None) -> None:
    if workers is None:
        return
    if executor is not None:
        raise InputError("workers and executor are both given. An executor has its own workers.")
    if isinstance(workers, bool) or not isinstance(workers, int) or not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"workers is {workers!r}. Give a whole number from 1 to {MAX_WORKERS}.")


def _with_progress(
    results: Generator[Output, None, None], total: int, label: str
) -> Generator[Output, None, None]:
    from tqdm import tqdm

    bar = tqdm(total=total, desc=label, unit="job", disable=None, leave=False, delay=0.5)
    with closing(results), bar:
        for result in results:
            bar.update()
            yield result


def _here(
    function: Callable[[Item], Output], jobs: Sequence[Item]
) -> Generator[Output, None, None]:
    # Threads change the order of a sum, so the last digits would differ from a worker's.
    libraries = ThreadpoolController()
    for job in jobs:
        with libraries.limit(limits=1):
            result = function(job)
        yield result


def _here_then_in_processes(
    function: Callable[[Item], Output], jobs: Sequence[Item], ordered: bool
) -> Generator[Output, None, None]:
    """Run jobs here, and time them, until the rest is worth the start of other processes."""
    start, can_share = time.perf_counter(), True
    for done, result in enumerate(_here(function, jobs), start=1):
        yield result
        spent, left = time.perf_counter() - start, len(jobs) - done
        if done == 1:  # the first job pays for imports, so it is left out of the mean
            start, worth_sharing = start + spent, spent > _WORTH_SHARING
        else:
            timed_enough = spent > _WORTH_SHARING / 20
            worth_sharing = timed_enough and spent / (done - 1) * left > _WORTH_SHARING
        if can_share and worth_sharing and left > 1:
            from joblib import cpu_count

            with suppress(_Unsendable):
                if cpu_count() > 1:
                    yield from _in_processes(function, jobs[done:], cpu_count(), ordered)
                    return
            can_share = False


def _in_processes(
    function: Callable[[Item], Output], jobs: Sequence[Item], workers: int, ordered: bool
) -> Generator[Output, None, None]:
    from joblib import Parallel, delayed, parallel_config

    calls = [delayed(_run_batch)(*batch) for batch in _batches(function, jobs, ordered)]
    with parallel_config("loky", inner_max_num_threads=1, idle_worker_timeout=_IDLE_SECONDS):
        parallel = Parallel(
            min(workers, len(jobs)),
            return_as="generator" if ordered else "generator_unordered",
            batch_size=1,
            initializer=_start_worker,
            # Old workers would have a stale folder and modules. A new token gets new ones.
            initargs=(os.getpid(), secrets.token_hex()),
        )
    batches = parallel(calls)
    try:
        for batch in batches:
            yield from pickle.loads(batch)
    except BrokenExecutor as error:
        raise ChildProcessError(
            "a worker process died, perhaps for lack of memory. Try fewer workers."
        ) from error
    finally:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of cancelled jobs
            batches.close()


def _start_worker(parent: int, _token: str) -> None:
    """Leave Ctrl-C to the parent, which ends its workers. If it is killed, do not outlive it."""

    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    os.environ.update(ONE_THREAD)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # elsewhere a process keeps its first parent's number
        threading.Thread(target=follow_parent, daemon=True).start()


def _on_executor(
    function: Callable[[Item], Output], jobs: Sequence[Item], executor: Executor, ordered: bool
) -> Generator[Output, None, None]:
    futures: list[Future[bytes]] = []
    try:
        for batch in _batches(function, jobs, ordered):
            futures.append(executor.submit(_run_batch, *batch))
        for future in futures if ordered else as_completed(futures):
            yield from pickle.loads(future.result())
    except CancelledError:
        raise ConnectionError(
            "the cluster dropped the jobs, as it does when its scheduler is lost. Check that the "
            "scheduler is running, and start again."
        ) from None
    finally:
        for future in futures:
            future.cancel()


def _batches(
    function: Callable[[Item], object], jobs: Sequence[Item], ordered: bool
) -> list[tuple[bytes, bytes]]:
    """Pack the arguments of each call of `_run_batch`."""
    size = math.ceil(len(jobs) / _BATCHES) if ordered and jobs else 1
    work = packed(function)
    return [(work, packed(jobs[first : first + size])) for first in range(0, len(jobs), size)]


class _Unsendable(InputError):
    """A job holds something that cannot leave this process."""


def packed(value: object) -> bytes:
    """Pickle a value for any executor, whose own pickler might refuse a lambda."""
    try:
        return bytes(cloudpickle.dumps(value))
    except (TypeError, pickle.PicklingError) as error:
        raise _Unsendable(
            f"a job cannot be sent to another process ({error}). Use workers=1, or open "
            "files, locks and connections inside the function that needs them."
        ) from error


def _run_batch(work: bytes, batch: bytes) -> bytes:
    function: Callable[[Any], object] = pickle.loads(work)
    jobs = pickle.loads(batch)
    with threadpool_limits(1):
        return bytes(cloudpickle.dumps([function(job) for job in jobs]))
