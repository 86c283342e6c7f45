"""Solve an instance, and recheck the answer from its own data."""

from argparse import ArgumentParser, Namespace
from typing import Any

from ...models.report import Report
from ...solvers import constraint_costs, least_budget, solve
from .. import options
from ..solver_options import add_solver, settings_of


def add_arguments(parser: ArgumentParser) -> None:
    options.add_instance(parser)
    add_solver(parser)
    parser.add_argument("--costs", action="store_true", help="add what each constraint costs")
    parser.add_argument(
        "--reach", type=float, metavar="UTILITY", help="find the least budget that reaches this"
    )
    options.add_out(parser, "each step's spending, or the input rows with their probabilities")
    options.add_plot(parser)


def run(args: Namespace) -> Report:
    problem: Any = options.load_instance(args)
    settings = settings_of(args)
    if args.reach is not None:
        result = least_budget(problem, args.reach, args.solver, **settings)
    else:
        result = solve(problem, args.solver, **settings)
    options.write_outputs(result, args)
    return constraint_costs(result, **settings) if args.costs else result
