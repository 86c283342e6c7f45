"""The one table reader and writer: CSV, TSV, xlsx and Parquet, by the file's ending.

In CSV and TSV, text that starts with =, +, - or @ is written behind an apostrophe, which reading
takes off again. In xlsx and Parquet, a column of plain numbers or dates is stored as such, unless
it is named like an id, has a leading zero or has over 15 digits.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import chain
from pathlib import Path
from types import ModuleType

from ..base import fields
from ..base.atomic import PathLike, replacing
from ..base.errors import InputError
from ..base.report import Columns
from .records import LEDGER_MARK, check_replacement
from .table import Table

MOST_ROWS = 50_000_000  # held at once; batches have no limit
MOST_BYTES = 4 * 10**9

# Each module has `read(path, most_rows)` and `write(tables, path)`, and is imported on use.
_FORMATS = {".csv": "text", ".tsv": "text", ".txt": "text", ".xlsx": "xlsx", ".parquet": "parquet"}
_OPTIONS = {"text": "encoding", "xlsx": "sheet"}  # what else a module's `read` takes


class NoRows(InputError):
    """A table with no rows of data, which is an error to all but a few readers."""


def read_table(path: PathLike, *, encoding: str | None = None, sheet: str | None = None) -> Table:
    """Read a whole file, with every value as typed.

    - Layout: commas, semicolons, tabs or bars; titles above the header; empty rows and columns. A
      workbook gives the saved values of its formulas.
    - Names and labels: case and spacing do not matter. `NA`, `N/A`, `NaN` and `NULL` are missing.
    - Numbers: `0.5`, `0,5`, `1,234.5`, `1.234,5`, `50%`, `$5`, or `(5)` for −5. A column has one
      decimal mark.
    - Flags: 1 and 0, yes and no, true and false, and their like in other languages.

    A row of totals is refused. If a person is mistaken for one, add a column of ids.

    A table may have 50,000,000 rows and 5,000 columns, in up to 4 GB, or 1 GB for an unpacked
    workbook. `read_batches` and `write_batches` stream longer CSV, TSV and Parquet files.

    Args:
        path: A .csv, .tsv, .txt, .xlsx or .parquet file.
        encoding: A text file's encoding, such as "cp1250". By default, Unicode or Windows-1252.
        sheet: The name of a workbook's sheet. By default, the only one that holds a table.

    Returns:
        The table. Its errors give row numbers as a spreadsheet shows them.

    Raises:
        InputError: If the file cannot be read, has no rows, is over the size limits, or has a row
            of totals. The message names the row and what to do.
    """
    source = _source(path)
    if (size := source.stat().st_size) > MOST_BYTES:
        raise InputError(
            f"{source} is {size / 1e9:,.1f} GB, and the most that is read at once is "
            f"{MOST_BYTES / 1e9:g} GB. Keep fewer columns, or work on a sample."
        )
    whole = Table.stacked(list(_parts(source, MOST_ROWS, encoding=encoding, sheet=sheet)))
    (table,) = _people_only(iter([whole]))
    return table


def read_batches(
    path: PathLike, *, encoding: str | None = None, sheet: str | None = None
) -> Iterator[Table]:
    """Read a file of any size in parts, which know their rows' numbers in it.

    `path`, `encoding` and `sheet`, and the errors, are those of `read_table`. A fault is raised
    when its part is reached.
    """
    return _people_only(_parts(_source(path), None, encoding=encoding, sheet=sheet))


def write_table(columns: Columns | Table, path: PathLike, *, overwrite: bool = True) -> None:
    """Write a table whole or not at all.

    The input's columns stay as typed, except that CSV is UTF-8 with decimal points. Ids keep their
    leading zeros, and text never runs as a formula. Where a command's new column takes an old one's
    name, the old one stays as `name_input`.

    Args:
        columns: A table, or anything that `Table.of` takes.
        path: The file, whose ending names the format: .csv, .tsv, .xlsx or .parquet.
        overwrite: Whether an existing file may be replaced. A draw, a roster or a ledger is
            replaced only by another of its kind.

    Raises:
        InputError: If the file cannot or may not be written, or its format cannot hold a value.
    """
    write_batches([columns], path, overwrite=overwrite)


def write_batches(
    batches: Iterable[Columns | Table], path: PathLike, *, overwrite: bool = True
) -> None:
    """Write `batches` that have the same columns as one table.

    `path` and `overwrite`, and the errors, are those of `write_table`.
    """
    with drafted_table(batches, path, overwrite=overwrite):
        pass


@contextmanager
def drafted_table(
    batches: Iterable[Columns | Table], path: PathLike, *, overwrite: bool = True
) -> Iterator[Path]:
    """As `write_batches`, but the draft becomes the file only if the block ends with no error."""
    writer = _format(Path(path))
    with replacing(path, overwrite=overwrite) as draft:
        writer.write(_checked_batches(batches, Path(path)), draft)
        yield draft


def first_part(path: PathLike) -> Table:
    """The first rows of a file, to see what it holds. It has no columns if it cannot be read."""
    try:
        return next(_parts(_source(path), None))
    except InputError:
        return Table.of({})


def reading_option(path: PathLike) -> str | None:
    """Return the option of `read_table` that applies to a file: "encoding", "sheet" or None."""
    return _OPTIONS.get(_FORMATS.get(Path(path).suffix.lower(), ""))


def is_table(path: PathLike) -> bool:
    """Whether a file name's ending is that of a table."""
    return Path(path).suffix.lower() in _FORMATS


def check_format(path: PathLike) -> None:
    """Refuse a file name whose ending names no table format."""
    if not is_table(path):
        raise InputError(f"{path}: a table's name must end in .csv, .tsv, .xlsx or .parquet.")


def _format(path: Path) -> ModuleType:
    check_format(path)
    return import_module(f".formats.{_FORMATS[path.suffix.lower()]}", __package__)


def _source(path: PathLike) -> Path:
    source = Path(path)
    try:
        if source.is_file():
            return source
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror}.") from error
    why = "it is a folder" if source.is_dir() else "there is no such file"
    raise InputError(f"cannot read {source}: {why}.")


def _parts(source: Path, most_rows: int | None, **options: str | None) -> Iterator[Table]:
    reader = _format(source)
    given = {name: fields.text(name, value) for name, value in options.items() if value is not None}
    for name in given.keys() - {reading_option(source)}:
        raise InputError(f"{source} has no {name} to choose. Leave that option out.")
    rows = 0
    try:
        for part in filter(len, reader.read(source, most_rows, **given)):
            rows += len(part)
            yield part
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror or error}.") from error
    if not rows:
        raise NoRows(f"{source} has no rows of data. It needs a header with rows under it.")


def _people_only(parts: Iterator[Table]) -> Iterator[Table]:
    """Refuse rows of totals. A ledger is exempt, since its rows for steps have no id."""
    from .formats.summaries import without_summaries

    for first in parts:
        whole = chain([first], parts)
        yield from whole if LEDGER_MARK in first else without_summaries(whole)


def _checked_batches(batches: Iterable[Columns | Table], path: Path) -> Iterator[Table]:
    names: tuple[str, ...] = ()
    for table in map(Table.of, batches):
        if names and table.names != names:
            raise InputError(f"{path.name} has the columns {names}, but a part has {table.names}.")
        if not names:
            check_replacement(path, first_part(path), table)
        if names := table.names:
            yield table
    if not names:
        raise InputError(f"there is nothing to write to {path.name}.")
