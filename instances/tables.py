"""The one table reader and writer: CSV, TSV, xlsx and Parquet, by the file's ending."""

from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType

from ..models.errors import InputError
from ..models.report import Columns
from ..models.table import Table
from ..models.targeting.columns import RECORD, holds_a_draw
from .atomic import PathLike, replacing

MOST_ROWS = 50_000_000  # held at once; batches have no limit
MOST_BYTES = 4 * 10**9
_ROSTER = "treated_before"  # the column by which a roster is known

# Each module has `read(path, most_rows)` and `write(tables, path)`, and is imported on use.
_FORMATS = {
    ".csv": "text",
    ".tsv": "text",
    ".txt": "text",
    ".xlsx": "xlsx",
    ".parquet": "parquet",
}


class NoRows(InputError):
    """A table with no rows of data, which is an error to all but a few readers."""


def read_table(path: PathLike) -> Table:
    """A whole file, with every value as typed."""
    source = _source(path)
    if (size := source.stat().st_size) > MOST_BYTES:
        raise InputError(
            f"{source} is {size / 1e9:,.1f} GB, and the most that is read at once is "
            f"{MOST_BYTES / 1e9:g} GB. Keep fewer columns, or work on a sample."
        )
    return Table.stacked(list(_read(source, MOST_ROWS)))


def read_batches(path: PathLike) -> Iterator[Table]:
    """A file of any size in parts, which know their rows' numbers in it."""
    return _read(_source(path), None)


def write_table(columns: Columns | Table, path: PathLike, *, overwrite: bool = True) -> None:
    """Write a table whole or not at all."""
    write_batches([columns], path, overwrite=overwrite)


def write_batches(
    batches: Iterable[Columns | Table], path: PathLike, *, overwrite: bool = True
) -> None:
    """Write parts that have the same columns as one table, whole or not at all."""
    writer = _format(Path(path))
    with replacing(path, overwrite=overwrite) as draft:
        writer.write(_alike(batches, Path(path)), draft)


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


def _read(source: Path, most_rows: int | None) -> Iterator[Table]:
    rows = 0
    try:
        for batch in _format(source).read(source, most_rows):
            rows += len(batch)
            if len(batch):
                yield batch
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror or error}.") from error
    if not rows:
        raise NoRows(f"{source} has no rows of data. It needs a header with rows under it.")


def _protect(path: Path, replacement: Table) -> None:
    """A draw or a roster says who was treated, so only another of its kind may take its place."""
    try:
        existing = next(read_batches(path))
    except InputError:
        return
    if holds_a_draw(existing) and RECORD not in replacement:
        raise InputError(f"cannot write {path}: it holds a lottery's draw. Choose another name.")
    if _ROSTER in existing and _ROSTER not in replacement:
        raise InputError(f"cannot write {path}: it holds a roster. Choose another name.")


def _alike(batches: Iterable[Columns | Table], path: Path) -> Iterator[Table]:
    names: tuple[str, ...] = ()
    for table in map(Table.of, batches):
        if names and table.names != names:
            raise InputError(f"{path.name} has the columns {names}, but a part has {table.names}.")
        if not names:
            _protect(path, table)
        if names := table.names:
            yield table
    if not names:
        raise InputError(f"there is nothing to write to {path.name}.")
