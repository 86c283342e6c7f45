"""Test Algorithm 1 on seeded random instances, against the other solvers and exact proofs."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...models.errors import InputError
from ...models.report import Report
from ...studies.validation.assumptions import validate_without_assumptions
from ...studies.validation.campaign import SOLVERS, validate
from ...studies.validation.printed import validate_as_printed
from .. import options

_FOLDER = Path("disagreements")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--count", type=int, default=300, help="instances to draw (default: 300)")
    parser.add_argument(
        "--most-steps", type=int, default=10, metavar="T", help="the longest horizon (default: 10)"
    )
    options.add_seed(parser)
    parser.add_argument(
        "--solver", action="append", help=f"one to test; repeatable (default: {', '.join(SOLVERS)})"
    )
    parser.add_argument(
        "--folder", type=Path, help=f"where to save any disagreement (default: {_FOLDER})"
    )
    study = parser.add_mutually_exclusive_group()
    study.add_argument(
        "--as-printed",
        action="store_const",
        const=validate_as_printed,
        dest="study",
        help="run Algorithm 1 as printed, to show what each mending is for",
    )
    study.add_argument(
        "--drop-assumptions",
        action="store_const",
        const=validate_without_assumptions,
        dest="study",
        help="measure what Theorem 5.1's form loses without each of its assumptions",
    )
    parser.add_argument("--workers", type=int, help="processes to use (default: as many as help)")
    options.add_out(parser)
    options.add_plot(parser)


def run(args: Namespace) -> Report:
    options.check_outputs(args, [])
    draws = {"seed": args.seed, "most_steps": args.most_steps, "workers": args.workers}
    if args.study is None:
        solvers, folder = args.solver or SOLVERS, args.folder or _FOLDER
        report = validate(args.count, solvers=solvers, folder=folder, **draws)
    elif args.solver or args.folder:
        raise InputError("--solver and --folder do not go with --as-printed or --drop-assumptions.")
    else:
        report = args.study(args.count, **draws)
    return options.write_outputs(report, args)
