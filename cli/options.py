"""Options that several commands share, so that each is spelt and handled one way."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path

from ..instances.atomic import check_target, replacing
from ..instances.documents import Problem
from ..instances.files import inputs_of, load
from ..instances.tables import check_format, write_table
from ..models import fields
from ..models.errors import InputError
from ..models.report import Report

_OUTPUTS = ("out", "plot", "certificate", "policy_out")


def add_instance(parser: ArgumentParser) -> None:
    """INSTANCE, for `instances.load`."""
    parser.add_argument("instance", metavar="INSTANCE", help="a TOML file or a bundled name")


def add_seed(parser: ArgumentParser, default: int | None = 0) -> None:
    """--seed. With no default, the command draws a seed and records it."""
    usual = "drawn afresh and recorded" if default is None else default
    parser.add_argument("--seed", type=int, default=default, help=f"random seed (default: {usual})")


def add_out(parser: ArgumentParser, what: str = "the table", required: bool = False) -> None:
    """--out, for a table in the format that the file's ending names."""
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        required=required,
        help=f"write {what} (.csv, .tsv, .xlsx or .parquet)",
    )
    parser.set_defaults(out_is_table=True)


def add_plot(parser: ArgumentParser) -> None:
    """--plot."""
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw it (.png, .svg or .pdf)")


def add_time_limit(parser: ArgumentParser) -> None:
    """--time-limit."""
    parser.add_argument("--time-limit", type=float, metavar="SECONDS", help="for each solve")


def load_instance(args: Namespace, *other_inputs: Path) -> Problem:
    """Load INSTANCE, and make sure that no output would replace an input."""
    problem = load(args.instance)
    check_outputs(args, [*inputs_of(args.instance, problem), *other_inputs])
    return problem


def check_outputs(args: Namespace, inputs: Iterable[Path]) -> None:
    """Refuse a bad output file before the work starts."""
    read = list(inputs)
    targets = [path for name in _OUTPUTS if (path := getattr(args, name, None))]
    for target in targets:
        check_target(target, read)
    if len({target.resolve() for target in targets}) < len(targets):
        raise InputError("each output needs a file of its own.")
    if getattr(args, "plot", None):
        fields.choice("plot format", args.plot.suffix or "none", (".png", ".svg", ".pdf"))
    if getattr(args, "out", None) and getattr(args, "out_is_table", False):
        check_format(args.out)


def write_outputs(report: Report, args: Namespace) -> Report:
    """Write the report's table and plot, where they were asked for."""
    if getattr(args, "out", None) and (columns := report.columns()):
        write_table(columns, args.out)
    if getattr(args, "plot", None) and report.columns():
        from ..plots import plot

        figure = plot(report)
        with replacing(args.plot) as draft:
            figure.savefig(draft)
    return report
