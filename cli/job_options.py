"""--workers and --scheduler, for the commands that run many jobs."""

import logging
import sys
import threading
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from typing import Any

from ..base.errors import InputError

_CONNECT_SECONDS, _WATCH_SECONDS = 10, 1.0


def add_jobs(parser: ArgumentParser, usual: str = "1") -> None:
    """Add --workers, for `run_jobs`, or --scheduler, for `open_executor`."""
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--workers", type=int, metavar="N", help=f"local processes (default: {usual})"
    )
    where.add_argument(
        "--scheduler", metavar="ADDRESS", help="run on the Dask cluster at tcp://HOST:PORT"
    )


@contextmanager
def open_executor(args: Namespace) -> Iterator[Executor | None]:
    """Yield the executor of the cluster that --scheduler names, or None for local processes."""
    if args.scheduler is None:
        yield None
        return
    try:
        from distributed import Client, KilledWorker
        from distributed.client import ClosedClientError
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'dask[distributed]'.") from None
    try:
        client = Client(args.scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {args.scheduler!r} ({error}). "
            "Give the address that `dask scheduler` prints, as tcp://HOST:PORT."
        ) from None
    finished = threading.Event()
    watch = threading.Thread(target=_report_no_workers, args=(client, finished), daemon=True)
    try:
        with _quiet("distributed", "distributed.client", "tornado.application"), client:
            watch.start()
            yield client.get_executor()
    except KilledWorker:
        raise ChildProcessError(
            "a job keeps ending the Dask worker that runs it, perhaps for lack of memory."
        ) from None
    except ClosedClientError:
        raise ConnectionError(f"the Dask scheduler at {args.scheduler} was lost.") from None
    finally:
        finished.set()


def _report_no_workers(client: Any, finished: threading.Event) -> None:
    """Say so each time that the cluster is left with no worker, since Dask waits in silence."""
    had_workers = True
    while not finished.wait(_WATCH_SECONDS):
        with suppress(Exception):  # a lost scheduler is reported through the jobs
            has_workers = bool(client.nthreads())
            if had_workers and not has_workers and client.status == "running":
                print(
                    "forestall: waiting for a Dask worker. Start one with "
                    f"`dask worker {client.scheduler.address}`, or press Ctrl-C.",
                    file=sys.stderr,
                )
            had_workers = has_workers


@contextmanager
def _quiet(*libraries: str) -> Iterator[None]:
    """Keep these libraries from logging tracebacks of a fault that gets a message of its own."""
    levels = {logger: logger.level for logger in map(logging.getLogger, libraries)}
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
