"""The one way of running many jobs: here, in local processes, or on any executor."""

import math
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, as_completed
from contextlib import closing, contextmanager
from typing import Any, TypeVar

import cloudpickle
from threadpoolctl import ThreadpoolController, threadpool_limits

from ..models.errors import InputError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

MAX_WORKERS = 1024
ONE_THREAD = {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "RAYON")
} | {"VECLIB_MAXIMUM_THREADS": "1"}
"""The environment of a worker: one process has one core, so linear algebra keeps to one thread."""

_WORTH_SHARING = 3.0  # seconds of work left; a worker needs about one to import the solvers
_BATCHES = 256  # enough to balance the load, and few enough that sending them costs little


def run_jobs(
    function: Callable[[Item], Outcome],
    items: Iterable[Item],
    *,
    workers: int | None = None,
    executor: Executor | None = None,
    label: str = "",
    ordered: bool = True,
) -> Generator[Outcome, None, None]:
    """Yield `function(item)` for each item, in order, with a progress bar on a terminal.

    By default the jobs start in this process and move to one process for each core if enough work
    is left to repay that. `workers` fixes the number of processes; with 1 there is only this one.
    An `executor`, such as Dask's `client.get_executor()`, takes their place and is left open.
    Lambdas and functions from a script or notebook travel too, and a script needs no main guard.

    With `ordered=False` each result comes as soon as it is ready. A job's error is raised here.
    An error, Ctrl-C or closing the iterator cancels the rest and ends the local processes.
    """
    _check_workers(workers, executor)
    jobs = list(items)
    if executor is not None:
        results = _on_executor(function, jobs, executor, ordered)
    elif workers is None:
        results = _here_or_shared(function, jobs, ordered)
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
    results: Generator[Outcome, None, None], total: int, label: str
) -> Generator[Outcome, None, None]:
    from tqdm import tqdm

    bar = tqdm(total=total, desc=label, unit="job", disable=None, leave=False, delay=0.5)
    with closing(results), bar:
        for result in results:
            bar.update()
            yield result


def _here(
    function: Callable[[Item], Outcome], jobs: Sequence[Item]
) -> Generator[Outcome, None, None]:
    # Threads change the order of a sum, so the last digits would differ from a worker's.
    libraries = ThreadpoolController()
    for job in jobs:
        with libraries.limit(limits=1):
            result = function(job)
        yield result


def _here_or_shared(
    function: Callable[[Item], Outcome], jobs: Sequence[Item], ordered: bool
) -> Generator[Outcome, None, None]:
    from loky import cpu_count

    cores, start = cpu_count(), time.perf_counter()
    for done, result in enumerate(_here(function, jobs), start=1):
        yield result
        spent, left = time.perf_counter() - start, len(jobs) - done
        if done == 1:  # the first job pays for imports, so it counts only if it was long
            start, work_left = start + spent, spent * (spent > _WORTH_SHARING)
        else:
            work_left = spent / (done - 1) * left * (spent > _WORTH_SHARING / 20)
        if min(cores, left) > 1 and work_left > _WORTH_SHARING:
            try:
                yield from _in_processes(function, jobs[done:], cores, ordered)
                return
            except _Unsendable:
                cores = 1


def _in_processes(
    function: Callable[[Item], Outcome], jobs: Sequence[Item], workers: int, ordered: bool
) -> Generator[Outcome, None, None]:
    with _local_processes(min(workers, len(jobs))) as pool:
        yield from _collect(list(_submit(function, jobs, pool, ordered)), ordered)


@contextmanager
def _local_processes(count: int) -> Iterator[Executor]:
    from loky import BrokenProcessPool, ProcessPoolExecutor

    pool = ProcessPoolExecutor(count, env=ONE_THREAD, initializer=_serve, initargs=(os.getpid(),))
    try:
        yield pool
        pool.shutdown()  # workers that are killed leave semaphores behind, and a warning at exit
    except BrokenProcessPool as error:
        raise ChildProcessError(
            "a worker process died, perhaps for lack of memory. Try fewer workers."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, which ends its workers. If it is killed, do not outlive it."""

    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # elsewhere a process keeps its first parent's number
        threading.Thread(target=follow_parent, daemon=True).start()


def _on_executor(
    function: Callable[[Item], Outcome], jobs: Sequence[Item], executor: Executor, ordered: bool
) -> Generator[Outcome, None, None]:
    futures: list[Future[bytes]] = []
    try:
        futures.extend(_submit(function, jobs, executor, ordered))
        yield from _collect(futures, ordered)
    finally:
        for future in futures:
            future.cancel()


def _submit(
    function: Callable[[Item], object], jobs: Sequence[Item], executor: Executor, ordered: bool
) -> Iterator[Future[bytes]]:
    size = math.ceil(len(jobs) / _BATCHES) if ordered and jobs else 1
    work = packed(function)
    batches = [packed(jobs[first : first + size]) for first in range(0, len(jobs), size)]
    return (executor.submit(_run_batch, work, batch) for batch in batches)


def _collect(futures: list[Future[bytes]], ordered: bool) -> Iterator[Any]:
    for future in futures if ordered else as_completed(futures):
        yield from pickle.loads(future.result())


class _Unsendable(InputError):
    """A job holds something that cannot leave this process."""


def packed(value: object) -> bytes:
    """Bytes that any executor can carry, though its own pickler might refuse a lambda."""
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
