"""Draw who is treated, by a seeded lottery, and write each row with its probability and result."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...fieldwork.assignment.assign import Unsolved, assign
from ...fieldwork.assignment.lottery import METHODS
from ...instances.documents import Problem
from ...instances.tables import is_table, read_table
from ...models.errors import InputError
from ...models.report import Report
from ...models.table import Table
from .. import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "instance", metavar="SOURCE", help="a targeting instance, or a table with probabilities"
    )
    options.add_out(parser, "the draw", required=True)
    options.add_seed(parser, default=None)
    add = parser.add_argument
    add("--lottery", choices=METHODS, default=METHODS[0], help="(default: %(default)s)")
    add("--strata", nargs="+", action="extend", metavar="COLUMN", help="fix each group's total too")
    add("--order", metavar="COLUMN", help="balance the arms along a score, such as risk")
    add("--probability", metavar="COLUMN", help="a table's probabilities (default: probability)")
    add("--budget", type=float, metavar="SHARE", help="a table's limit (default: its mean chance)")
    add("--cost", metavar="COLUMN", help="a table's costs, if the budget is a share of their total")
    add("--force", action="store_true", help="replace an earlier draw")


def run(args: Namespace) -> Report:
    source = _source(args)
    if args.out.exists() and not args.force:
        raise InputError(f"{args.out} exists, and may hold an earlier draw. --force replaces it.")
    try:
        drawn = assign(
            source,
            seed=args.seed,
            method=args.lottery,
            strata=args.strata,
            order=args.order,
            probability=args.probability,
            budget=args.budget,
            cost=args.cost,
        )
    except Unsolved as error:
        return error.design
    return options.write_outputs(drawn, args)


def _source(args: Namespace) -> Table | Problem:
    if is_table(args.instance):
        options.check_outputs(args, [Path(args.instance)])
        return read_table(args.instance)
    return options.load_instance(args)
