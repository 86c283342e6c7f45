"""Options that several commands share, so that each is spelt and handled one way."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from ..base.atomic import PathLike, check_target, replacing
from ..base.errors import InputError
from ..base.report import Columns, Report
from ..instances.documents import Instance
from ..instances.files import inputs_of, load_reading
from ..tables.files import check_format, first_part, is_table, reading_option, write_batches
from ..tables.records import check_replacement
from ..tables.table import Table

# The options that name an output file, other than --out, and the endings that each takes.
_ENDINGS = {
    "plot": (".png", ".svg", ".pdf"),
    "report": (".html", ".htm"),
    "certificate": (".json",),
    "policy_out": (".json",),
}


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
    add_force(parser)
    parser.set_defaults(out_is_table=True, out_checked=False)


def add_force(parser: ArgumentParser) -> None:
    """Add --force, without which --out replaces nothing but an earlier result of the same kind."""
    parser.add_argument("--force", action="store_true", help="replace whatever --out holds")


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
        ("--encoding", "of the CSV files, such as cp1250 (default: Unicode or cp1252)"),
        ("--sheet", "of the workbooks (default: the only one with a table)"),
    ):
        words = f"{what}; FILE=NAME is for one file"
        parser.add_argument(option, action="append", default=[], metavar="NAME", help=words)


def reading(args: Namespace, path: PathLike) -> dict[str, str]:
    """Return what --encoding or --sheet says of a file: `read_table(path, **reading(args, path))`.

    FILE=NAME is for that file, and a plain NAME for all the others of its format. A plain encoding
    spares files in UTF-8, since forestall's own draws and ledgers are read beside the user's files.
    """
    if (option := reading_option(path)) is None:
        return {}
    chosen: dict[str, str] = {}
    for text in getattr(args, option, ()):
        file, _, name = text.partition("=")
        if not (name and is_table(file)):
            chosen = {option: text}
        elif not Path(file).is_file():
            raise InputError(f"--{option} names {file}, but there is no such file.")
        elif Path(file).resolve() == Path(path).resolve():
            return {option: name}
    return {} if "encoding" in chosen and _shows_utf8(Path(path)) else chosen


def _shows_utf8(path: Path) -> bool:
    """Whether a file is valid UTF-8 and more than ASCII, as text in a code page hardly ever is."""
    try:
        with path.open(encoding="utf-8") as file:
            return sum(not line.isascii() for line in file) > 0
    except (UnicodeError, OSError):
        return False


def load_instance(args: Namespace, *other_inputs: Path) -> Instance:
    """Load INSTANCE, and make sure that no output would replace an input."""
    problem = load_reading(args.instance, partial(reading, args))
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
        write_out([columns], args, overwrite=overwrite)
    if picture:
        from ..plots import plot

        figure = plot(report)
        with replacing(picture) as draft:
            figure.savefig(draft)
    return report


def write_out(batches: Iterable[Columns | Table], args: Namespace, overwrite: bool = True) -> None:
    """Write a table to --out. A file that is there must have the same columns, or need --force."""

    def checked() -> Iterator[Table]:
        for place, table in enumerate(map(Table.of, batches)):
            if not place and args.out.exists() and not args.out_checked:
                earlier = first_part(args.out)
                check_replacement(args.out, earlier, table)  # --force would not help with that
                check_replaceable(args, earlier.names == table.names)
            yield table

    write_batches(checked(), args.out, overwrite=overwrite)


def check_out_early(args: Namespace, *columns: str) -> None:
    """Apply the rule for --out before long work, whose result always has these columns."""
    if args.out and args.out.exists():
        earlier = first_part(args.out)
        check_replacement(args.out, earlier, Table.of({}))
        check_replaceable(args, set(columns) <= set(earlier.names))
        args.out_checked = True


def check_replaceable(args: Namespace, same_header: bool) -> None:
    """The one rule for an --out that exists: only its header shows that it is an earlier result."""
    if not (same_header or args.force or args.out.stat().st_size == 0):
        raise InputError(
            f"{args.out} holds something other than an earlier result of this command. Choose "
            "another name, or add --force to replace it."
        )
