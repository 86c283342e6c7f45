"""Excel workbooks."""

import datetime
import math
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from io import BytesIO
from itertools import chain, islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import openpyxl
import pyarrow as pa
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from ...models.column import as_text
from ...models.errors import InputError
from ...models.table import Table
from .arrow import converted, natural_type, to_arrow, to_text
from .layout import HEAD_ROWS, Layout, Row, checked_end, has_number

MOST_UNPACKED = 10**9  # bytes
_SHEET_ROWS, _CELL_CHARACTERS, _BATCH_ROWS = 1_048_576, 32_767, 50_000
_PADDED = re.compile(r"0{2,}")  # the number format that shows 7 as 007


def read(path: Path, most_rows: int | None) -> Iterator[Table]:
    """The workbook's one sheet of data, in parts. No sheet holds more than `most_rows`."""
    with _reading(path):
        with ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > MOST_UNPACKED:
            raise InputError(f"{path} unpacks to over {MOST_UNPACKED / 1e9:g} GB. Save it as CSV.")
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    with closing(book):
        yield from checked_end(_parts(path, book))


def write(tables: Iterable[Table], path: Path) -> None:
    """One sheet, in which text is stored as text and so never runs."""
    book = openpyxl.Workbook(write_only=True)
    sheet, count = book.create_sheet("table"), 0
    try:
        for table in tables:
            if not count:
                sheet.append([_cell(sheet, name) for name in table.names])
            if (count := (count or 1) + len(table)) > _SHEET_ROWS:
                raise InputError(
                    f"a sheet holds {_SHEET_ROWS - 1:,} rows at most. Write .csv or .parquet."
                )
            for row in zip(*(_values(name, table) for name in table.names), strict=True):
                sheet.append([_cell(sheet, value) for value in row])
    except BaseException:
        sheet.close()  # or openpyxl complains when the half-written sheet is collected
        raise
    book.save(packed := BytesIO())  # a full disk would leave openpyxl's archive open
    path.write_bytes(packed.getbuffer())


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles
            yield
    except (InputError, OSError):
        raise
    except Exception as error:  # openpyxl has no error class of its own for a damaged file
        raise InputError(
            f"{path} is damaged, locked by a password or not an xlsx workbook. Save it again."
        ) from error


def _parts(path: Path, book: Any) -> Iterator[Table]:
    with _reading(path):
        rows = _texts(_sheet(path, book))
        head = list(islice(rows, HEAD_ROWS))
    layout = Layout.of(path, head, ".", thousands=False)  # a text cell may be in any style
    rest, first = chain(head[layout.header :], rows), layout.header + 1
    while True:
        with _reading(path):
            batch = list(islice(rest, _BATCH_ROWS))
        if not batch:
            return
        yield layout.from_columns(layout.transposed(batch), first)
        first += len(batch)


def _sheet(path: Path, book: Any) -> Any:
    """The visible sheet that holds data. Covers and notes have no two rows with numbers."""
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    heads = {sheet: list(islice(_texts(sheet), HEAD_ROWS)) for sheet in visible}
    data = [sheet for sheet, head in heads.items() if sum(map(has_number, head)) > 1]
    if len(data) > 1:
        titles = ", ".join(repr(sheet.title) for sheet in data)
        raise InputError(f"{path} has data on several sheets ({titles}). Hide all but one.")
    return data[0] if data else max(heads, key=lambda sheet: sum(map(any, heads[sheet])))


def _texts(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs state too small a size, which would cut rows off
    return ([_text(cell) for cell in row] for row in sheet.iter_rows())


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, int) and _PADDED.fullmatch(cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return as_text(value)


def _values(name: str, table: Table) -> list[Any]:
    array = to_arrow(name, column := table.columns[name])
    array = converted(array, natural_type(name, column, array))
    kind = array.type
    native = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_date
    return list((array if any(test(kind) for test in native) else to_text(array)).to_pylist())


def _cell(sheet: Any, value: Any) -> Any:
    if (isinstance(value, int) and abs(value) >= 10**15) or value in (math.inf, -math.inf):
        value = str(value)  # Excel would round the one and has no way to hold the other
    if not isinstance(value, str) or not value:
        return None if value == "" else value
    if len(value) > _CELL_CHARACTERS or ILLEGAL_CHARACTERS_RE.search(value):
        raise InputError(f"a sheet cannot hold the text {value[:40]!r}. Write .csv or .parquet.")
    if not value.startswith(("=", "#")):
        return value
    cell = WriteOnlyCell(sheet, value)
    cell.data_type = "s"
    return cell
