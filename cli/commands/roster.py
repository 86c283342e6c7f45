"""List whom to treat now, from the histories so far and the treatments already given."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...fieldwork.replanning.checks import over_time
from ...fieldwork.rosters.roster import roster
from ...instances.tables import NoRows, read_table
from ...models.errors import InputError
from ...models.report import Report
from ...models.table import Table
from .. import options
from ..panel_options import add_panel_columns
from ..replanning_options import add_caution


def add_arguments(parser: ArgumentParser) -> None:
    options.add_instance(parser)
    add = parser.add_argument
    add("panel", type=Path, metavar="PANEL", help="this cohort's records so far")
    add(
        "--earlier",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="the rosters so far, or tables of the ids treated and their steps",
    )
    add("--treated", metavar="COLUMN", help="or a column that marks them (default: treated)")
    add("--budget-left", type=float, metavar="AMOUNT", help="in people or money, not as a share")
    add("--at", type=int, metavar="STEP", help="plan as things stood then (default: the latest)")
    add_caution(parser)
    add_panel_columns(parser)
    options.add_seed(parser)
    options.add_out(parser, "the roster")
    add("--force", action="store_true", help="replace an earlier roster")
    options.add_plot(parser)


def run(args: Namespace) -> Report:
    problem = over_time(args.instance, options.load_instance(args, args.panel, *args.earlier))
    if args.out and args.out.exists() and not args.force:
        raise InputError(f"{args.out} exists, and may say who was treated. --force replaces it.")
    roles = ("id", "step", "signal", "failed", "group", "treated")
    result = roster(
        problem,
        read_table(args.panel),
        earlier=[_read_roster(path) for path in args.earlier],
        budget_left=args.budget_left,
        at=args.at,
        caution=args.caution,
        seed=args.seed,
        **{role: getattr(args, role) for role in roles},
    )
    return options.write_outputs(result, args)


def _read_roster(path: Path) -> Table:
    try:
        return read_table(path)
    except NoRows:  # the roster of a step at which it was best to wait
        return Table.of({})
