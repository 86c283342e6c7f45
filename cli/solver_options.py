"""--solver, --backend, --option and --time-limit, for the commands that pass them to `solve`."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Timer
from typing import Any

from ..instances.typed import typed_option
from ..solvers.solving import SOLVER_NAMES
from .options import add_time_limit

_PATIENCE = 15  # seconds


def add_solver(parser: ArgumentParser) -> None:
    """The choice of solver, and its settings."""
    parser.add_argument("--solver", default="auto", help=f"one of {', '.join(SOLVER_NAMES)}")
    parser.add_argument("--backend", help="the Pyomo solver behind milp, or CVXPY's behind cvxpy")
    parser.add_argument(
        "--option", action="append", default=[], metavar="NAME=VALUE", help="for the backend"
    )
    add_time_limit(parser)


@contextmanager
def reminder(args: Namespace) -> Iterator[None]:
    """If a solve with no time limit takes long, say on a terminal what can be done."""
    if args.time_limit or not os.isatty(2):
        yield
        return
    words = "Still solving. With --time-limit SECONDS you get the best answer so far, and a bound."
    with os.fdopen(os.dup(2), "w") as terminal:  # Pyomo captures stderr while it solves
        timer = Timer(_PATIENCE, print, [words], {"file": terminal, "flush": True})
        timer.start()
        try:
            yield
        finally:
            timer.cancel()


def settings_of(args: Namespace) -> dict[str, Any]:
    """The keyword arguments for `solve`."""
    options = dict(map(typed_option, args.option))
    return {"time_limit": args.time_limit, "backend": args.backend, "options": options}
