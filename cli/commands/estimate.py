"""Estimate the average effect of treatment from a draw and its outcomes."""

from argparse import ArgumentParser, Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

from ...base.report import Report
from ...fieldwork.assignment.draw import Draw
from ...fieldwork.assignment.lottery import METHODS
from ...fieldwork.estimation.estimate import estimate
from ...fieldwork.estimation.options import (
    DIRECTIONS,
    ESTIMATORS,
    MISSING,
    AnalysisPlan,
    TrialLayout,
)
from ...models.targeting.columns import PROBABILITY, TREATED
from ...tables.files import read_table
from ...tables.table import Table
from .. import options
from ..report_option import add_report, write_report

_DEFAULT = "(default: %(default)s)"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    words = "what `assign` wrote, any randomized trial, or the ledgers of a trial over time"
    add("tables", type=Path, nargs="+", metavar="TABLE", help=words)
    add("--outcome", required=True, metavar="COLUMN", help="the outcome: a number, or yes and no")
    add(
        "--outcomes",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="another table that holds it, by --id; repeat it to give one for each ledger",
    )
    add("--id", metavar="COLUMN", help="what tells people apart (default: the draw's, or id)")
    add(
        "--step",
        default="step",
        metavar="COLUMN",
        help=f"if the outcomes are records by step {_DEFAULT}",
    )
    add("--group", metavar="COLUMN", help="and if people have such rows in several groups")
    add("--exited", metavar="COLUMN", help="in them, 1 for someone who left out of danger")
    add("--treated", default=TREATED, metavar="COLUMN", help=f"who was assigned {_DEFAULT}")
    add(
        "--probability",
        type=_number_or_name,
        default=PROBABILITY,
        metavar="COLUMN",
        help=f"or one number, or 'equal' for each stratum's share treated {_DEFAULT}",
    )
    add("--better", choices=DIRECTIONS, help="which way of the outcome is good, for the verdict")
    add("--estimator", choices=ESTIMATORS, default=ESTIMATORS[0], help=_DEFAULT)
    add("--covariates", nargs="+", action="extend", metavar="COLUMN", help="known before the draw")
    add("--cluster", metavar="COLUMN", help="classes, households or the like (default: the draw's)")
    add("--take-up", metavar="COLUMN", help="who got the treatment, for the effect on them")
    add("--subgroups", metavar="COLUMN", help="the effect for each label, and whether they differ")
    add(
        "--min-probability",
        type=float,
        default=0.0,
        metavar="P",
        help="leave out people whose chance of either arm is below this",
    )
    add("--missing", choices=MISSING, default=MISSING[0], help=f"missing outcomes {_DEFAULT}")
    add("--confidence", type=float, default=0.95, help=f"of the interval {_DEFAULT}")
    options.add_reading(parser)
    options.add_seed(parser)
    options.add_out(parser, "the estimate")
    add_report(parser)
    lottery = parser.add_argument_group("the lottery, in place of the table's record of it")
    add = lottery.add_argument
    add("--lottery", choices=METHODS, help="how it was drawn")
    add("--strata", nargs="+", action="extend", metavar="COLUMN", help="groups with fixed totals")
    add("--order", metavar="COLUMN", help="the score along which the arms were balanced")


def run(args: Namespace) -> Report:
    options.check_outputs(args, [*args.tables, *args.outcomes])
    draw = None
    if args.lottery or args.strata or args.order:
        strata = tuple(args.strata or ())
        draw = Draw(method=args.lottery or METHODS[0], strata=strata, order=args.order)
    given: dict[str, Any] = vars(args) | {"draw": draw}
    chosen = {field.name: given[field.name] for field in fields(TrialLayout) + fields(AnalysisPlan)}
    outcomes = _read(args.outcomes, args) if args.outcomes else None
    result = estimate(_read(args.tables, args), args.outcome, outcomes=outcomes, **chosen)
    write_report(result, args)
    return options.write_outputs(result, args)


def _read(paths: list[Path], args: Namespace) -> Table | list[Table]:
    tables = [read_table(path, **options.reading(args, path)) for path in paths]
    return tables[0] if len(tables) == 1 else tables


def _number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
