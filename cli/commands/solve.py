"""Solve an instance, and recheck the answer from its own data."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ...instances.policy_files import save_policy
from ...models import Design, InputError, LearningTargeting, Plan
from ...models.report import Report
from ...solvers import constraint_costs, least_budget, solve
from .. import options
from ..solver_options import add_solver, reminder, settings_of


def add_arguments(parser: ArgumentParser) -> None:
    options.add_instance(parser)
    add_solver(parser)
    parser.add_argument("--costs", action="store_true", help="add what each constraint costs")
    parser.add_argument(
        "--reach", type=float, metavar="UTILITY", help="find the least budget that reaches this"
    )
    options.add_out(parser, "each step's spending, or the input rows with their probabilities")
    options.add_plot(parser)
    parser.add_argument(
        "--policy-out", type=Path, metavar="FILE", help="save a design's prices, for `apply`"
    )


def run(args: Namespace) -> Report:
    problem: Any = options.load_instance(args)
    if args.policy_out and not isinstance(problem, LearningTargeting):
        raise InputError("--policy-out is for learning and targeting. Over time, use `roster`.")
    settings = settings_of(args)
    result: Plan | Design
    with reminder(args):
        if args.reach is not None:
            result = least_budget(problem, args.reach, args.solver, **settings)
        else:
            result = solve(problem, args.solver, **settings)
    if args.policy_out and isinstance(result, Design) and result.succeeded:
        save_policy(result.policy(), args.policy_out)
    options.write_outputs(result, args)
    return constraint_costs(result, **settings) if args.costs else result
