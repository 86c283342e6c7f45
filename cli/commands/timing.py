"""Find the best single step at which to spend the whole budget, and what waiting costs."""

from argparse import ArgumentParser, Namespace
from typing import Any

from ...base.report import Report
from ...studies.waiting.timing import timing
from .. import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_instance(parser)
    add_threshold(parser)
    options.add_out(parser, "a row for each step")
    options.add_plot(parser)


def add_threshold(parser: ArgumentParser) -> None:
    """--threshold, section 4's u*."""
    parser.add_argument(
        "--threshold",
        type=float,
        metavar="U",
        help="the least utility that makes a person eligible (default: the instance's, or 0.5)",
    )


def run(args: Namespace) -> Report:
    problem: Any = options.load_instance(args)
    return options.write_outputs(timing(problem, args.threshold), args)
