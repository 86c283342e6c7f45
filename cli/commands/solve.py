"""Solve an instance, and recheck the answer from its own data."""

import tomllib
from argparse import ArgumentParser, Namespace
from typing import Any

from ...models.errors import InputError
from ...models.report import Report
from ...solvers import constraint_costs, least_budget, solve
from ...solvers.solving import SOLVER_NAMES
from .. import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_instance(parser)
    parser.add_argument("--solver", default="auto", help=f"one of {', '.join(SOLVER_NAMES)}")
    parser.add_argument("--backend", help="the Pyomo solver behind milp, or CVXPY's behind cvxpy")
    parser.add_argument(
        "--option", action="append", default=[], metavar="NAME=VALUE", help="for the backend"
    )
    options.add_time_limit(parser)
    parser.add_argument("--costs", action="store_true", help="add what each constraint costs")
    parser.add_argument(
        "--reach", type=float, metavar="UTILITY", help="find the least budget that reaches this"
    )
    options.add_out(parser, "each step's spending, or the input rows with their probabilities")
    options.add_plot(parser)


def run(args: Namespace) -> Report:
    problem: Any = options.load_instance(args)
    settings = {
        "time_limit": args.time_limit,
        "backend": args.backend,
        "options": dict(map(_option, args.option)),
    }
    if args.reach is not None:
        result = least_budget(problem, args.reach, args.solver, **settings)
    else:
        result = solve(problem, args.solver, **settings)
    options.write_outputs(result, args)
    return constraint_costs(result, **settings) if args.costs else result


def _option(given: str) -> tuple[str, object]:
    name, equals, value = given.partition("=")
    if not equals:
        raise InputError(f"--option takes NAME=VALUE, not {given!r}.")
    try:
        return name, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return name, value
