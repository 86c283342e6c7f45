"""Give the risk of ranking two people wrongly at each step, and why it changes."""

from argparse import ArgumentParser, Namespace
from typing import Any

from ...base.report import Report
from ...studies.waiting.ranking import ranking
from .. import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_instance(parser)
    parser.add_argument("--group", metavar="NAME", help="whom to rank, if there are several groups")
    options.add_out(parser, "a row for each step")
    options.add_plot(parser)


def run(args: Namespace) -> Report:
    problem: Any = options.load_instance(args)
    return options.write_outputs(ranking(problem, args.group), args)
