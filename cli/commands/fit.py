"""Fit a model to a panel of records, with a row for each person and step, and write an instance."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...fieldwork.fitting.fit import MODELS, fit
from ...fieldwork.fitting.report import Fit
from ...instances.files import check_name, load, save
from ...models import fields
from ...models.errors import InputError
from ..options import add_plot, add_seed, check_outputs, write_outputs
from ..panel_options import add_panel_columns, read_panel


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("panel", type=Path, metavar="PANEL", help="a table of past records")
    parser.add_argument(
        "--model",
        default="auto",
        help=f"{', '.join(MODELS)} (default: auto; prior is the best of the paper's three)",
    )
    parser.add_argument(
        "--bootstrap",
        type=int,
        default=200,
        metavar="N",
        help="resamples for the intervals, or 0 for none (default: 200)",
    )
    add_seed(parser)
    add_plot(parser)
    add_panel_columns(parser)
    instance = parser.add_argument_group("the instance file")
    instance.add_argument("--out", type=Path, metavar="FILE", help="write it (.toml)")
    instance.add_argument("--force", action="store_true", help="replace one that differs")
    instance.add_argument(
        "--budget",
        type=float,
        default=0.1,
        metavar="SHARE",
        help="the share of the people who can be treated (default: 0.1)",
    )
    instance.add_argument(
        "--size", type=int, metavar="N", help="the next cohort's people (default: write shares)"
    )
    instance.add_argument(
        "--horizon", type=int, metavar="T", help="its last step plus one (default: as the panel's)"
    )


def run(args: Namespace) -> Fit:
    check_outputs(args, [args.panel])
    if args.out:
        check_name(args.out)
    if args.horizon is not None:
        fields.whole("horizon", args.horizon, least=1)
    share = fields.share("budget", args.budget)
    size = 1 if args.size is None else fields.whole("size", args.size, least=1)
    panel = read_panel(args.panel, args)
    fitted = fit(panel, model=args.model, bootstrap=args.bootstrap, seed=args.seed)
    budget = round(share * size, 9)  # so that 0.29 of 100 is 29 whole people
    problem = fitted.problem(budget=budget, size=size, horizon=args.horizon)
    if args.out and args.out.exists() and not args.force and not _holds(args.out, problem):
        raise InputError(f"{args.out} holds another instance, or edits. --force replaces it.")
    if args.out:
        unit = "shares of the cohort" if size == 1 else "people"
        save(problem, args.out, f"{fitted.title}, from {args.panel.name}. Amounts are {unit}.")
    write_outputs(fitted, Namespace(plot=args.plot))
    return fitted


def _holds(path: Path, problem: object) -> bool:
    try:
        return load(path) == problem
    except InputError:
        return False
