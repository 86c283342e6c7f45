"""Test the timing paper's claims on an instance: their assumptions, and their conclusions."""

from argparse import ArgumentParser, Namespace
from typing import Any

from ...base.report import Report
from ...studies.waiting.claims import claims
from .. import options
from .timing import add_threshold


def add_arguments(parser: ArgumentParser) -> None:
    options.add_instance(parser)
    parser.add_argument("--claim", metavar="NUMBER", help="show one step by step, such as 4.3")
    parser.add_argument("--group", metavar="NAME", help="whose prior, if there are several groups")
    add_threshold(parser)
    parser.add_argument(
        "--alpha", type=float, default=0.5, help="Proposition 3.1's constant (default: 0.5)"
    )
    options.add_out(parser, "a row for each claim or, with --claim, for each step")
    options.add_plot(parser)


def run(args: Namespace) -> Report:
    problem: Any = options.load_instance(args)
    found = claims(problem, args.threshold, args.alpha, args.group)
    return options.write_outputs(found if args.claim is None else found[args.claim], args)
