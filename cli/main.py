"""Choose a command, run it, and turn its report or its error into output and an exit status."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper
from typing import NoReturn

from .. import __version__

_BY_JOB = {
    "solve a problem": {
        "solve": "solve an instance, and recheck the answer",
        "show": "print an instance as algebra",
        "sweep": "solve an instance over a grid of its fields",
        "instances": "list the bundled instances, or copy one out to edit",
    },
    "decide when to act": {
        "timing": "find the best single step at which to spend the whole budget",
        "ranking": "show ranking risk by step, and why it changes",
        "curve": "trace optimal utility against budget",
    },
    "run a programme": {
        "fit": "fit a model to a panel of records",
        "backtest": "replay policies on a past cohort",
        "simulate": "compare policies on simulated finite cohorts",
        "roster": "list whom to treat now",
    },
    "run a trial": {
        "frontier": "trace the trade-off between targeting and learning",
        "apply": "give new people probabilities from a saved policy",
        "assign": "draw who is treated, by a seeded lottery",
        "estimate": "estimate the average effect from a finished trial",
    },
    "compare solvers": {
        "check": "solve with every method that applies, side by side",
        "bench": "benchmark solvers on instances",
        "export": "write the MILP as an LP or MPS file",
    },
    "test the theory": {
        "validate": "test Algorithm 1 and the solvers on seeded instances",
        "claims": "test the timing paper's claims on an instance",
        "verify": "verify a saved exact certificate",
    },
}
COMMANDS = {name: summary for job in _BY_JOB.values() for name, summary in job.items()}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, given its words, or else those of the command line.

    Returns:
        The exit status: 0 when done, 1 if infeasible, stopped or in disagreement, 2 on bad input
        and 130 after Ctrl-C.
    """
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


def _overview() -> str:
    lines = ["Plan when to give a scarce intervention, and to whom."]
    for job, commands in _BY_JOB.items():
        lines += ["", f"{job}:", *(f"  {name:<12}{summary}" for name, summary in commands.items())]
    return "\n".join(lines)


def _parser(words: list[str]) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="forestall",
        usage="%(prog)s [--help] [--version] COMMAND ...",
        description=_overview(),
        epilog="`forestall COMMAND --help` lists a command's options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(
        prog="forestall", metavar="COMMAND", required=True, help=argparse.SUPPRESS
    )
    for name in COMMANDS:
        # No abbreviations: --budget, a share in one command, would mean --budget-left in another.
        command = commands.add_parser(name, allow_abbrev=False)
        if words[:1] == [name]:  # only the chosen command is imported, so that --help is instant
            module = import_module(f"{__package__}.commands.{name}")
            command.description = module.__doc__
            module.add_arguments(command)
            command.add_argument("--json", action="store_true", help="print JSON instead of text")
            command.set_defaults(run=module.run)
    return parser


def _run(args: argparse.Namespace) -> int:
    from ..base.errors import InputError
    from ..base.report import printable

    try:
        report = args.run(args)
        print(report.to_json() if args.json else report, flush=True)
    except BrokenPipeError:
        raise
    except (InputError, OSError) as error:
        print(f"forestall: {printable(str(error))}", file=sys.stderr)
        return 2
    if getattr(report, "status", None) == "interrupted":
        return 130
    return 0 if report.succeeded else 1
