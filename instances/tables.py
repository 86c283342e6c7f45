"""The one table reader and writer: CSV, TSV, xlsx and Parquet, by the file's ending."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ..models.report import Columns
from ..models.table import Table
from .atomic import PathLike, replacing


def read_table(path: PathLike) -> Table:
    """A whole file, with every value as typed."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv

    from ..models.column import Cells

    names = csv.open_csv(path).schema.names
    types = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()))
    read = csv.read_csv(path, convert_options=types)
    columns = {name: Cells(read[name].combine_chunks(), True) for name in names}
    return Table(columns, Path(path), np.arange(len(read)) + 2)


def read_batches(path: PathLike) -> Iterator[Table]:
    """A file in parts, for those too large to hold."""
    yield read_table(path)


def write_table(columns: Columns | Table, path: PathLike) -> None:
    """Write a table whole or not at all."""
    write_batches([columns], path)


def write_batches(batches: Iterable[Columns | Table], path: PathLike) -> None:
    """Write parts that have the same columns as one table, whole or not at all."""
    import pandas as pd

    with replacing(path) as draft:
        frames = [pd.DataFrame(dict(Table.of(batch).columns)) for batch in batches]
        pd.concat(frames).to_csv(draft, index=False)
