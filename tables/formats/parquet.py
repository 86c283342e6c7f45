"""Parquet, whose columns have types of their own."""

from collections.abc import Iterable, Iterator
from json import JSONDecodeError
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...base.errors import InputError
from ..column import from_arrow, number_array
from ..table import Table
from .arrow import TEXT, converted, for_output, natural_type
from .layout import check_names, check_rows

_BATCH_ROWS = 1 << 18


def read(path: Path, most_rows: int | None) -> Iterator[Table]:
    """Yield the file in parts. Its rows are numbered from 1."""
    try:
        with pq.ParquetFile(path) as file:
            check_rows(path, file.metadata.num_rows, most_rows)
            check_names(path, names := file.schema_arrow.names)
            ranges, done = _index_ranges(file), 0
            for batch in file.iter_batches(_BATCH_ROWS):
                batch.validate(full=True)
                rows = done + np.arange(len(batch))
                arrays = {name: number_array(r.start + r.step * rows) for name, r in ranges.items()}
                arrays |= {name: batch[name] for name in names}
                yield Table({name: from_arrow(a) for name, a in arrays.items()}, path, rows + 1)
                done += len(batch)
    except (pa.ArrowException, UnicodeError, JSONDecodeError, KeyError) as error:
        raise InputError(f"{path} is damaged or not a Parquet file: {error}") from error


def write(tables: Iterable[Table], path: Path) -> None:
    """Write parts. They wait on disk until the last has shown which type fits each column."""
    spool = path.with_suffix(".arrow")
    kinds: dict[str, Any] = {}
    parts = 0
    with spool.open("wb") as file:
        for table in tables:
            arrays = {name: for_output(name, column) for name, column in table.stored.items()}
            for name, array in arrays.items():
                kind = natural_type(name, table.stored[name], array)
                kinds[name] = _wider(kinds.get(name, kind), kind)
            part = pa.Table.from_arrays(list(arrays.values()), list(arrays))
            with pa.ipc.new_stream(file, part.schema) as stream:
                stream.write_table(part)
            parts += 1
    with spool.open("rb") as waiting, pq.ParquetWriter(path, pa.schema(kinds)) as writer:
        for _ in range(parts):
            part = pa.ipc.open_stream(waiting).read_all()
            typed = [converted(part[name].combine_chunks(), kind) for name, kind in kinds.items()]
            writer.write_table(pa.Table.from_arrays(typed, list(kinds)))


def _index_ranges(file: Any) -> dict[str, range]:
    """Return pandas' named index of evenly spaced ids, of which it stores only the range."""
    ranges = {}
    for index in (file.schema_arrow.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["name"] is not None:
            ids = range(index["start"], index["stop"], index["step"])
            if len(ids) == file.metadata.num_rows:  # or rows were dropped since pandas wrote it
                ranges[str(index["name"])] = ids
    return ranges


def _wider(one: Any, other: Any) -> Any:
    if one == other:
        return one
    return pa.float64() if {one, other} == {pa.int64(), pa.float64()} else TEXT
