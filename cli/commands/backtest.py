"""Fit on one cohort and replay each policy on another, counting the failures it would prevent."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...fieldwork.backtesting.backtest import BUDGETS, backtest
from ...models.report import Report
from .. import options
from ..panel_options import add_panel_columns, read_panel
from ..replanning_options import add_caution


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--train", type=Path, required=True, metavar="PANEL", help="the cohort to fit on")
    add("--test", type=Path, required=True, metavar="PANEL", help="the cohort to replay on")
    add(
        "--budget",
        type=float,
        nargs="+",
        action="extend",
        metavar="SHARE",
        help=f"shares of the test cohort (default: {' '.join(map(str, BUDGETS))})",
    )
    add("--horizon", type=int, metavar="STEPS", help="(default: the test's last step plus one)")
    add_caution(parser)
    add_panel_columns(parser)
    options.add_out(parser)
    options.add_plot(parser)


def run(args: Namespace) -> Report:
    options.check_outputs(args, [args.train, args.test])
    train, test = read_panel(args.train, args), read_panel(args.test, args)
    result = backtest(
        train, test, args.budget or BUDGETS, horizon=args.horizon, caution=args.caution
    )
    return options.write_outputs(result, args)
