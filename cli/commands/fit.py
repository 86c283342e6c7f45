"""Fit a model to a panel of records, with a row for each person and step, and write an instance."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...fieldwork.fitting.fit import MODELS, Fit, fit
from ...instances.files import save
from ...models import fields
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
    instance.add_argument(
        "--budget",
        type=float,
        default=0.1,
        metavar="SHARE",
        help="the share of the people who can be treated (default: 0.1)",
    )
    instance.add_argument(
        "--size", type=int, metavar="N", help="people at step 1 (default: as in the panel)"
    )
    instance.add_argument(
        "--horizon", type=int, metavar="T", help="the last step (default: one past the panel's)"
    )


def run(args: Namespace) -> Fit:
    check_outputs(args, [args.panel])
    share = fields.share("budget", args.budget)
    panel = read_panel(args.panel, args)
    fitted = fit(panel, model=args.model, bootstrap=args.bootstrap, seed=args.seed)
    size = fitted.people if args.size is None else fields.whole("size", args.size, least=1)
    budget = round(share * size, 9)  # so that 0.29 of 100 is 29 whole people
    problem = fitted.problem(budget=budget, size=size, horizon=args.horizon)
    if args.out:
        save(problem, args.out, f"{fitted.title}, from {args.panel.name}. The budget is in people.")
    write_outputs(fitted, Namespace(plot=args.plot))
    return fitted
