"""Options that several commands share, so that each is spelt and handled one way."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path

from ..base.atomic import PathLike, check_target, replacing
from ..base.errors import InputError
from ..base.report import Report
from ..instances.documents import Problem
from ..instances.files import inputs_of, load
from ..tables.files import check_format, is_table, reading_option, write_table

# The options that name an output file, other than --out, and the endings that each takes.
_ENDINGS = {"plot": (".png", ".svg", ".pdf"), "certificate": (".json",), "policy_out": (".json",)}


def add_instance(parser: ArgumentParser) -> None:
    """Add INSTANCE, for `instances.load`."""
    parser.add_argument("instance", metavar="INSTANCE", help="a TOML file or a bundled name")


def add_seed(parser: ArgumentParser, default: int | None = 0) -> None:
    """Add --seed. With no default, the command draws a seed and records it."""
    usual = "drawn afresh and recorded" if default is None else default
    parser.add_argument("--seed", type=int, default=default, help=f"random seed (default: {usual})")


def add_out(parser: ArgumentParser, what: str = "the table", required: bool = False) -> None:
    """Add --out, for a table in the format that the file's ending names."""
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        required=required,
        help=f"write {what} (.csv, .tsv, .xlsx or .parquet)",
    )
    parser.set_defaults(out_is_table=True)


def add_plot(parser: ArgumentParser) -> None:
    """Add --plot."""
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw it (.png, .svg or .pdf)")


def add_time_limit(parser: ArgumentParser) -> None:
    """Add --time-limit."""
    parser.add_argument(
        "--time-limit", type=float, metavar="SECONDS", help="stop then, with the best found so far"
    )


def add_reading(parser: ArgumentParser) -> None:
    """Add --encoding and --sheet, for a command that reads tables with `reading`."""
    for option, what in (
        ("--encoding", "of the CSV files named here, such as cp1250 (default: detected)"),
        ("--sheet", "of the workbooks named here (default: the only one with a table)"),
    ):
        words = f"{what}; FILE=NAME is for one file"
        parser.add_argument(option, action="append", default=[], metavar="NAME", help=words)


def reading(args: Namespace, path: PathLike) -> dict[str, str]:
    """Return what --encoding or --sheet says of a file: `read_table(path, **reading(args, path))`.

    FILE=NAME is for that file, and a plain NAME for all the others of its format.
    """
    if (option := reading_option(path)) is None:
        return {}
    chosen: dict[str, str] = {}
    for text in getattr(args, option):
        file, _, name = text.partition("=")
        if not (name and is_table(file)):
            chosen = {option: text}
        elif not Path(file).is_file():
            raise InputError(f"--{option} names {file}, but there is no such file.")
        elif Path(file).resolve() == Path(path).resolve():
            return {option: name}
    return chosen


def load_instance(args: Namespace, *other_inputs: Path) -> Problem:
    """Load INSTANCE, and make sure that no output would replace an input."""
    problem = load(args.instance)
    check_outputs(args, [*inputs_of(args.instance, problem), *other_inputs])
    return problem


def check_outputs(args: Namespace, inputs: Iterable[Path]) -> None:
    """Refuse a bad output file before the work starts."""
    read = list(inputs)
    targets = [path for name in ("out", *_ENDINGS) if (path := getattr(args, name, None))]
    for target in targets:
        check_target(target, read)
    if len({target.resolve() for target in targets}) < len(targets):
        raise InputError("each output needs a file of its own.")
    for name, endings in _ENDINGS.items():
        if (path := getattr(args, name, None)) and path.suffix.lower() not in endings:
            option = name.replace("_", "-")
            raise InputError(f"{path}: the file for --{option} must end in {' or '.join(endings)}.")
    if getattr(args, "out", None) and getattr(args, "out_is_table", False):
        check_format(args.out)


def write_outputs(report: Report, args: Namespace, *, overwrite: bool = True) -> Report:
    """Write the report's table and plot, where they were asked for.

    Without `overwrite` the table must be a new file, even if another run is writing it now.
    """
    out, picture = getattr(args, "out", None), getattr(args, "plot", None)
    if (out or picture) and not (columns := report.columns()):
        print(f"forestall: with no result, {out or picture} was not written.", file=sys.stderr)
        return report
    if out:
        write_table(columns, out, overwrite=overwrite)
    if picture:
        from ..plots import plot

        figure = plot(report)
        with replacing(picture) as draft:
            figure.savefig(draft)
    return report
