"""Parquet, whose columns have types of their own."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...models.column import from_arrow
from ...models.errors import InputError
from ...models.table import Table
from .arrow import TEXT, converted, natural_type, to_arrow
from .layout import check_names, check_rows

_BATCH_ROWS = 1 << 18


def read(path: Path, most_rows: int | None) -> Iterator[Table]:
    """The file in parts. Its rows are numbered from 1."""
    try:
        with pq.ParquetFile(path) as file:
            check_rows(path, file.metadata.num_rows, most_rows)
            check_names(path, names := file.schema_arrow.names)
            first = 1
            for batch in file.iter_batches(_BATCH_ROWS):
                batch.validate(full=True)
                columns = {name: from_arrow(pa.chunked_array([batch[name]])) for name in names}
                yield Table(columns, path, first + np.arange(len(batch)))
                first += len(batch)
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"{path} is damaged or not a Parquet file: {error}") from error


def write(tables: Iterable[Table], path: Path) -> None:
    """Parts wait on disk until the last has shown which type fits the whole of each column."""
    spool = path.with_suffix(".arrow")
    kinds: dict[str, Any] = {}
    parts = 0
    with spool.open("wb") as file:
        for table in tables:
            arrays = {name: to_arrow(name, column) for name, column in table.columns.items()}
            for name, array in arrays.items():
                kind = natural_type(name, table.columns[name], array)
                kinds[name] = _wider(kinds.get(name, kind), kind)
            part = pa.Table.from_arrays(list(arrays.values()), list(arrays))
            with pa.ipc.new_stream(file, part.schema) as stream:
                stream.write_table(part)
            parts += 1
    with spool.open("rb") as waiting, pq.ParquetWriter(path, pa.schema(kinds)) as writer:
        for _ in range(parts):
            part = pa.ipc.open_stream(waiting).read_all()
            typed = [converted(part[name], kind) for name, kind in kinds.items()]
            writer.write_table(pa.Table.from_arrays(typed, list(kinds)))


def _wider(one: Any, other: Any) -> Any:
    if one == other:
        return one
    return pa.float64() if {one, other} == {pa.int64(), pa.float64()} else TEXT
