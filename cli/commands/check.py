"""Solve with every independent method that applies, and compare them."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ...base.report import Report
from ...solvers import check
from .. import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_instance(parser)
    options.add_time_limit(parser)
    parser.add_argument("--exact", action="store_true", help="also prove it in exact arithmetic")
    parser.add_argument(
        "--certificate", type=Path, metavar="FILE", help="save that proof, for `forestall verify`"
    )


def run(args: Namespace) -> Report:
    problem: Any = options.load_instance(args)
    if not (args.exact or args.certificate):
        return check(problem, time_limit=args.time_limit)
    from ...studies.exact.comparison import check_exactly

    comparison = check_exactly(problem, time_limit=args.time_limit)
    if args.certificate:
        comparison.proof.save(args.certificate)
    return comparison
