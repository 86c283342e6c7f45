"""--solver, --backend, --option and --time-limit, for the commands that pass them to `solve`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from ..instances.typed import typed_option
from ..solvers.parts import solver_names
from .options import add_time_limit


def add_solver(parser: ArgumentParser) -> None:
    """The choice of solver, and its settings."""
    parser.add_argument("--solver", default="auto", help=f"one of {', '.join(solver_names())}")
    parser.add_argument("--backend", help="the Pyomo solver behind milp, or CVXPY's behind cvxpy")
    parser.add_argument(
        "--option", action="append", default=[], metavar="NAME=VALUE", help="for the backend"
    )
    add_time_limit(parser)


def settings_of(args: Namespace) -> dict[str, Any]:
    """The keyword arguments for `solve`."""
    options = dict(map(typed_option, args.option))
    return {"time_limit": args.time_limit, "backend": args.backend, "options": options}
