"""Test Algorithm 1 on seeded random instances, against the other solvers and exact proofs."""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from ...models.errors import InputError
from ...models.report import Report
from ...studies.validation.assumptions import validate_without_assumptions
from ...studies.validation.campaign import SOLVERS, validate
from ...studies.validation.printed import validate_as_printed
from .. import options
from ..job_options import add_jobs, open_executor

_FOLDER = Path("disagreements")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--count", type=int, default=300, help="instances to draw (default: 300)")
    parser.add_argument(
        "--most-steps", type=int, default=10, metavar="T", help="the longest horizon (default: 10)"
    )
    options.add_seed(parser)
    parser.add_argument(
        "--solver",
        action="extend",
        type=lambda text: text.split(","),
        metavar="SOLVERS",
        help=f"those to test; may be repeated (default: {','.join(SOLVERS)})",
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
    add_jobs(parser)
    options.add_out(parser)
    options.add_plot(parser)


def run(args: Namespace) -> Report:
    options.check_outputs(args, [])
    if args.study and (args.solver or args.folder):
        raise InputError("--solver and --folder do not go with --as-printed or --drop-assumptions.")
    tested = partial(validate, solvers=args.solver or SOLVERS, folder=args.folder or _FOLDER)
    draws = {"seed": args.seed, "most_steps": args.most_steps, "workers": args.workers}
    with open_executor(args) as executor:
        report = (args.study or tested)(args.count, executor=executor, **draws)
    return options.write_outputs(report, args)
