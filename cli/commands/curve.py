"""Optimal utility against budget, with its breakpoints and the marginal value of budget."""

from argparse import ArgumentParser, Namespace
from typing import Any

from ...base.report import Report
from ...studies.budget.curve import FINEST, budget_curve
from .. import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_instance(parser)
    parser.add_argument(
        "--up-to",
        type=float,
        metavar="BUDGET",
        help="stop here (default: where more gains nothing)",
    )
    parser.add_argument(
        "--tolerance",
        type=float,
        default=FINEST,
        help="leave out breakpoints that bend the curve by less than this share of its height"
        f" (default: {FINEST:g})",
    )
    parser.add_argument(
        "--points",
        type=int,
        help="under constraints, the most budgets to solve (default: 150, or 21 with integers)",
    )
    options.add_time_limit(parser)
    options.add_out(parser)
    options.add_plot(parser)


def run(args: Namespace) -> Report:
    problem: Any = options.load_instance(args)
    curve = budget_curve(
        problem,
        up_to=args.up_to,
        tolerance=args.tolerance,
        points=args.points,
        time_limit=args.time_limit,
    )
    return options.write_outputs(curve, args)
