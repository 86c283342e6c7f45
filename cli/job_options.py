"""--workers and --scheduler, for the commands that run many jobs."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from ..models.errors import InputError

_CONNECT_SECONDS = 10


def add_jobs(parser: ArgumentParser, usual: str = "one for each core, if that pays") -> None:
    """--workers, for `run_jobs`, or --scheduler, for `open_executor`."""
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--workers", type=int, metavar="N", help=f"local processes (default: {usual})"
    )
    where.add_argument(
        "--scheduler", metavar="ADDRESS", help="run on the Dask cluster at tcp://HOST:PORT"
    )


@contextmanager
def open_executor(args: Namespace) -> Iterator[Executor | None]:
    """The executor of the cluster that --scheduler names, or None for local processes."""
    if args.scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'dask[distributed]'.") from None
    try:
        client = Client(args.scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {args.scheduler!r} ({error}). "
            "Give the address that `dask scheduler` prints, as tcp://HOST:PORT."
        ) from None
    with client:
        yield client.get_executor(pure=False)
