"""Choose a command, run it, and turn its report or its error into output and an exit status."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper
from typing import NoReturn

COMMANDS = {
    "solve": "solve an instance",
    "check": "solve with every method that applies, side by side",
    "instances": "list the bundled instances, or copy one out to edit",
    "export": "write the MILP as an LP or MPS file",
    "verify": "verify a saved exact certificate",
    "validate": "test Algorithm 1 on a seeded campaign of instances",
    "timing": "the best single step at which to spend the whole budget",
    "ranking": "ranking risk by step, and why it changes",
    "claims": "test the timing paper's claims on an instance",
    "curve": "optimal utility against budget",
    "frontier": "the trade-off between targeting and learning",
    "apply": "give new people probabilities from a saved policy",
    "assign": "draw who is treated, by a seeded lottery",
    "estimate": "estimate the average effect from a finished trial",
    "fit": "fit a model to a panel of records",
    "roster": "list whom to treat now",
    "simulate": "compare policies on simulated finite cohorts",
    "backtest": "replay policies on a past cohort",
    "sweep": "solve an instance over a grid of its fields",
    "bench": "benchmark solvers on instances",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Exit with 0 when done, 1 if infeasible, stopped or in disagreement, and 2 on bad input."""
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, TextIOWrapper):  # a label that the terminal cannot show is spelt out
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run(_parser(words).parse_args(words))
    except KeyboardInterrupt:
        print("forestall: interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"forestall: {message}. See `{self.prog} --help`.\n")


def _parser(words: list[str]) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="forestall", description="Plan when to give a scarce intervention, and to whom."
    )
    if words[:1] == ["--version"]:
        from importlib.metadata import version

        parser.add_argument("--version", action="version", version=version("forestall"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        # No abbreviations: --budget, a share in one command, would mean --budget-left in another.
        command = commands.add_parser(name, help=summary, allow_abbrev=False)
        if words[:1] == [name]:  # only the chosen command is imported, so that --help is instant
            module = import_module(f"{__package__}.commands.{name}")
            command.description = module.__doc__
            module.add_arguments(command)
            command.add_argument("--json", action="store_true", help="print JSON instead of text")
            command.set_defaults(run=module.run)
    return parser


def _run(args: argparse.Namespace) -> int:
    from ..models.errors import InputError
    from ..models.report import printable

    try:
        report = args.run(args)
        print(report.to_json() if args.json else report, flush=True)
    except BrokenPipeError:
        raise
    except (InputError, OSError) as error:
        print(f"forestall: {printable(str(error))}", file=sys.stderr)
        return 2
    return 0 if report.succeeded else 1
