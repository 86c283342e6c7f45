"""Draw who is treated, by a seeded lottery, and list each person's probability and result."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...base.errors import InputError
from ...base.report import Report
from ...fieldwork.assignment.assign import OPTIONS, assign
from ...fieldwork.assignment.lottery import METHODS
from ...fieldwork.assignment.odds import Unsolved
from ...fieldwork.ledger.file import LedgerFile
from ...instances.documents import Instance
from ...tables.files import is_table, read_table
from ...tables.table import Table
from .. import options
from ..ledger_options import add_history, history_files, ledger_for_list, read_earlier


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "instance", metavar="SOURCE", help="a targeting instance, or a table with probabilities"
    )
    options.add_out(parser, "the draw", required=True)
    options.add_reading(parser)
    options.add_seed(parser, default=None)
    add = parser.add_argument
    words = "(default: %(default)s)"
    add("--lottery", dest="method", choices=METHODS, default=METHODS[0], help=words)
    add("--strata", nargs="+", action="extend", metavar="COLUMN", help="fix each group's total too")
    add("--order", metavar="COLUMN", help="balance the arms along a score, such as risk")
    add("--cluster", metavar="COLUMN", help="draw whole classes, households or the like")
    add("--id", metavar="COLUMN", help="what tells people apart (default: id)")
    words = "of the draw (default: the column step, or the next). A new ledger needs it"
    add_history(parser).add_argument("--at", type=int, metavar="STEP", help=words)

    columns = parser.add_argument_group("the list holds the id and the columns that the draw used")
    add = columns.add_mutually_exclusive_group().add_argument
    add("--keep", nargs="+", action="extend", metavar="COLUMN", help="and these")
    add("--keep-all", action="store_true", help="and every other column of the input")

    add = parser.add_argument_group("if the source is a table").add_argument
    add("--probability", metavar="COLUMN", help="its probabilities (default: probability)")
    add("--budget", type=float, metavar="SHARE", help="the share never to exceed")
    add("--budget-people", type=float, metavar="N", help="the same, as a number of people")
    add("--cost", metavar="COLUMN", help="its costs, if the budget is a share of their total")


def run(args: Namespace) -> Report:
    source = _source(args)
    with ledger_for_list(args) as file:
        if file and file.unlisted_runs:
            raise _cut_off(file)
        try:
            drawn = assign(
                source,
                **{name: getattr(args, name) for name in OPTIONS},
                ledger=file and file.ledger,
                earlier=None if args.earlier is None else read_earlier(args),
                at=args.at,
                skipped=args.skipped,
                keep=args.keep_all or args.keep,
            )
        except Unsolved as error:
            return error.design
        if file is None:
            return options.write_outputs(drawn, args, overwrite=args.force)
        file.save_with_list(drawn.ledger, drawn.columns(), args.out, overwrite=args.force)
    return drawn


def _cut_off(file: LedgerFile) -> InputError:
    """Say once that a draw stands although its list never appeared."""
    runs = " and ".join(map(str, file.unlisted_runs))
    file.save_with_list(file.ledger, {}, None)
    return InputError(
        f"run {runs} was cut off before its list appeared, but it stands. Those to treat are its"
        f" rows in {file.path} with the status 'offered'. Run again only to draw other people."
    )


def _source(args: Namespace) -> Table | Instance:
    if is_table(args.instance):
        options.check_outputs(args, [Path(args.instance), *history_files(args)])
        return read_table(args.instance, **options.reading(args, Path(args.instance)))
    return options.load_instance(args, *history_files(args))
