"""Learn who fails from past records, with a row for each person and step, and write an instance."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...base import fields
from ...base.errors import InputError
from ...fieldwork.fitting.fit import MODELS, fit
from ...fieldwork.fitting.report import Fit
from ...instances.files import check_name, load, save
from .. import options
from ..panel_options import add_learning, add_panel_columns, learning, read_cohorts
from ..report_option import add_report, write_report


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("panel", type=Path, nargs="+", metavar="PANEL", help="past records, a file for each cohort")
    add(
        "--model",
        default="auto",
        help=f"for warnings alone: {', '.join(MODELS)} (default: auto; prior is the best of the"
        " paper's three)",
    )
    add(
        "--bootstrap",
        type=int,
        default=200,
        metavar="N",
        help="for warnings alone: resamples for the intervals, or 0 for none (default: 200)",
    )
    options.add_seed(parser)
    options.add_plot(parser)
    add_report(parser)
    options.add_reading(parser)
    add_learning(parser)
    add_panel_columns(parser)
    add = parser.add_argument_group("the instance file").add_argument
    add("--out", type=Path, metavar="FILE", help="write it (.toml)")
    add("--force", action="store_true", help="replace one that differs")
    add(
        "--budget",
        type=float,
        default=0.1,
        metavar="SHARE",
        help="the share of the people who can be treated (default: 0.1)",
    )
    add("--size", type=int, metavar="N", help="the next cohort's people (default: write shares)")
    words = "the chance that a treatment works (default: 1)"
    add("--efficacy", type=float, default=1.0, metavar="SHARE", help=words)
    add(
        "--horizon",
        action="append",
        metavar="T",
        help="its last step plus one (default: as the panel's); GROUP=T is for one group",
    )


def run(args: Namespace) -> Fit:
    options.check_outputs(args, [*args.panel, *args.ledger])
    if args.out:
        check_name(args.out)
    if len({path.resolve() for path in args.panel}) < len(args.panel):
        raise InputError("a panel is named twice, so its people would count twice.")
    horizon, share = _horizon(args.horizon or []), fields.share("budget", args.budget)
    size = 1 if args.size is None else fields.whole("size", args.size, least=1)
    efficacy = fields.share("efficacy", args.efficacy)
    fitted = fit(
        read_cohorts(args.panel, args),
        **learning(args),
        model=args.model,
        bootstrap=args.bootstrap,
        seed=args.seed,
    ).with_timing(share)
    budget = round(share * size, 9)  # so that 0.29 of 100 is 29 whole people
    problem = fitted.problem(budget=budget, size=size, horizon=horizon, efficacy=efficacy)
    if args.out and args.out.exists() and not args.force and not _holds(args.out, problem):
        raise InputError(f"{args.out} holds another instance, or edits. --force replaces it.")
    if args.out:
        unit = "shares of the cohort" if size == 1 else "people"
        sources = ", ".join(path.name for path in args.panel)
        save(problem, args.out, f"{fitted.title}, from {sources}. Amounts are {unit}.")
    options.write_outputs(fitted, Namespace(plot=args.plot))
    write_report(fitted, args)
    return fitted


def _horizon(given: list[str]) -> int | dict[str, int] | None:
    """One number, or a number for each of some groups."""
    horizons = {}
    for text in given:
        group, _, number = text.rpartition("=")
        if not number.strip().removeprefix("-").isdecimal():
            raise InputError(f"horizon must be a whole number, or GROUP=NUMBER, not {text!r}.")
        horizons[group] = fields.whole("horizon", int(number), least=1)
    if "" in horizons and len(horizons) > 1:
        raise InputError("give --horizon as one number, or as GROUP=NUMBER for each group.")
    return horizons.get("", horizons or None)


def _holds(path: Path, problem: object) -> bool:
    try:
        return load(path) == problem
    except InputError:
        return False
