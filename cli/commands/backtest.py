"""Fit on past cohorts and replay each policy on another, counting the failures it would reach."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ...base.errors import InputError
from ...base.report import Report
from ...fieldwork.backtesting.backtest import BUDGETS, backtest
from ...fieldwork.replanning.checks import over_time
from .. import options
from ..panel_options import add_learning, add_panel_columns, learning, read_cohorts, read_panel
from ..replanning_options import add_caution
from ..report_option import add_report, write_report


def add_arguments(parser: ArgumentParser) -> None:
    add, model = parser.add_argument, parser.add_mutually_exclusive_group(required=True)
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    model.add_argument("--train", **several, type=Path, metavar="PANEL", help="cohorts to fit on")
    model.add_argument(
        "--instance",
        metavar="FILE",
        help="replay this instance as it stands, with its budget, costs and constraints",
    )
    add("--test", type=Path, required=True, metavar="PANEL", help="the cohort to replay on")
    usual = " ".join(map(str, BUDGETS))
    words = f"shares of the test cohort (default: the instance's, or {usual})"
    add("--budget", **several, type=float, metavar="SHARE", help=words)
    add("--horizon", type=int, metavar="STEPS", help="(default: the test's last step plus one)")
    add("--by", **several, default=[], metavar="COLUMN", help="show the reach by these labels")
    add_caution(parser)
    options.add_seed(parser)
    options.add_out(parser)
    options.add_plot(parser)
    add_report(parser)
    options.add_reading(parser)
    add_learning(parser)
    add_panel_columns(parser)


def run(args: Namespace) -> Report:
    train: Any
    if args.instance:
        if args.covariates or args.score or args.ledger:
            raise InputError("--covariates, --score and --ledger are for fitting, with --train.")
        train = over_time(args.instance, options.load_instance(args, args.test))
        test = read_panel(args.test, args, train)
    else:
        options.check_outputs(args, [*args.train, *args.ledger, args.test])
        train, test = read_cohorts(args.train, args), read_panel(args.test, args)
    result = backtest(
        train,
        test,
        args.budget,
        horizon=args.horizon,
        by=args.by,
        caution=args.caution,
        seed=args.seed,
        **learning(args),
    )
    options.write_outputs(result, args)
    write_report(result, args)
    return result
