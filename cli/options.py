"""Options that several commands share, so that each is spelt and handled one way."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path

from ..instances.atomic import check_target
from ..models.report import Report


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


def add_plot(parser: ArgumentParser) -> None:
    """--plot."""
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw it (.png, .svg or .pdf)")


def check_outputs(args: Namespace, inputs: Iterable[Path]) -> None:
    """Refuse a bad --out or --plot before the work starts."""
    read = list(inputs)
    for target in (getattr(args, "out", None), getattr(args, "plot", None)):
        if target is not None:
            check_target(target, read)


def write_outputs(report: Report, args: Namespace) -> Report:
    """Write the report's table and plot, where they were asked for."""
    if getattr(args, "out", None) and (columns := report.columns()):
        from ..instances.tables import write_table

        write_table(columns, args.out)
    if getattr(args, "plot", None):
        from ..plots import save_plot

        save_plot(report, args.plot)
    return report
