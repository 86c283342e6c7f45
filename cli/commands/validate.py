"""Test Algorithm 1 on seeded random instances, or every solver against a plain second model.

The exit status is 1 if there is any disagreement.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ...base.errors import InputError
from ...base.report import Report
from ...studies.differential.running import PARTS, differential_test
from ...studies.validation.assumptions import validate_without_assumptions
from ...studies.validation.campaign import LONGEST, SOLVERS, validate
from ...studies.validation.printed import validate_as_printed
from .. import options
from ..job_options import add_jobs, open_executor

_FOLDER = Path("disagreements")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--count", type=int, default=300, help="instances to draw (default: 300)")
    parser.add_argument(
        "--most-steps", type=int, metavar="T", help="the longest horizon (default: 10)"
    )
    words = "more instances, too long to enumerate and proved exactly (default: a tenth as many)"
    parser.add_argument("--long", type=int, metavar="N", help=words)
    words = f"the longest horizon of those (default: {LONGEST})"
    parser.add_argument("--longest", type=int, default=LONGEST, metavar="T", help=words)
    options.add_seed(parser)
    parser.add_argument(
        "--solver",
        action="extend",
        type=lambda text: text.split(","),
        metavar="SOLVERS",
        help=f"those to test; may be repeated (default: {','.join(SOLVERS)};"
        " with --differential, all)",
    )
    parser.add_argument(
        "--folder", type=Path, help=f"where to save any disagreement (default: {_FOLDER})"
    )
    study = parser.add_mutually_exclusive_group()
    study.add_argument(
        "--differential",
        choices=PARTS,
        help="test the solvers of this problem against a second model, on mixes of every feature",
    )
    study.add_argument(
        "--as-printed",
        action="store_true",
        help="run Algorithm 1 as printed, to show what each mending is for",
    )
    study.add_argument(
        "--drop-assumptions",
        action="store_true",
        help="measure what Theorem 5.1's form loses without each of its assumptions",
    )
    add_jobs(parser, "one for each 100 instances, up to the cores")
    options.add_out(parser)
    options.add_plot(parser)


def run(args: Namespace) -> Report:
    options.check_outputs(args, [])
    with open_executor(args) as executor:
        report = _study(args, {"seed": args.seed, "workers": args.workers, "executor": executor})
    return options.write_outputs(report, args)


def _study(args: Namespace, common: dict[str, Any]) -> Report:
    is_campaign = not (args.differential or args.as_printed or args.drop_assumptions)
    if not is_campaign and (args.long is not None or args.longest != LONGEST):
        raise InputError("--long and --longest are for the campaign, with no other study chosen.")
    if args.differential:
        if args.most_steps is not None or args.folder:
            raise InputError("--most-steps and --folder do not go with --differential.")
        return differential_test(args.differential, args.count, solvers=args.solver, **common)
    if args.most_steps is not None:
        common = {**common, "most_steps": args.most_steps}
    if is_campaign:
        folder = args.folder or _FOLDER
        common = {**common, "long": args.long, "longest": args.longest}
        return validate(args.count, solvers=args.solver or SOLVERS, folder=folder, **common)
    if args.solver or args.folder:
        raise InputError("--solver and --folder do not go with --as-printed or --drop-assumptions.")
    study = validate_as_printed if args.as_printed else validate_without_assumptions
    return study(args.count, **common)
