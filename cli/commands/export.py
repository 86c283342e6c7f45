"""Write an over-time instance's MILP for another solver, in the instance's own units."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ...base.atomic import replacing
from ...base.report import Note, Report
from ...solvers.parts import write_model
from .. import options

_LEFT_OUT = "left out, as the optimum is the same without them. To add rows, export with --full."


def add_arguments(parser: ArgumentParser) -> None:
    options.add_instance(parser)
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        required=True,
        help=".lp, which maximises the utility, or .mps, which minimises its negative",
    )
    options.add_force(parser)
    words = "every rank binary, in case you add rows (default: only those that the optimum needs)"
    parser.add_argument("--full", action="store_true", help=words)


def run(args: Namespace) -> Report:
    problem: Any = options.load_instance(args)
    with replacing(args.out) as draft:
        variables, rows, omits_the_order = write_model(problem, draft, full=args.full)
        if args.out.exists():
            options.check_replaceable(args, _first_line(args.out) == _first_line(draft))
    objective = "minimise negative_utility" if args.out.suffix == ".mps" else "maximise utility"
    facts = {"file": str(args.out), "objective": objective, "variables": variables, "rows": rows}
    if omits_the_order:
        facts["rank binaries"] = _LEFT_OUT
    return Note("Exported model", facts)


def _first_line(path: Path) -> bytes:
    """A model file's first line is a comment that names what wrote it."""
    with path.open("rb") as file:
        return file.readline()
