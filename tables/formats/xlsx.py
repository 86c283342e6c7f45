"""Excel workbooks."""

import math
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from io import BytesIO
from itertools import chain, islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import openpyxl
import pyarrow as pa
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.packaging.manifest import Manifest
from openpyxl.xml.constants import ARC_CONTENT_TYPES, ARC_STYLE, ARC_WORKBOOK, STYLES_TYPE, XLSX
from openpyxl.xml.functions import fromstring

from ...base.errors import InputError, unknown
from .. import spelling
from ..column import ArrowColumn, as_text, is_numeric
from ..table import Table
from .arrow import converted, for_output, natural_type, to_text
from .layout import HEAD_ROWS, FileLayout, TextRow, filled, without_lost_values

MOST_UNPACKED = 10**9  # bytes
_SHEET_ROWS, _CELL_CHARACTERS, _BATCH_ROWS = 1_048_576, 32_767, 50_000
_PADDED = re.compile(r"0{2,}")  # the number format that shows 7 as 007


def read(path: Path, most_rows: int | None, sheet: str | None = None) -> Iterator[Table]:
    """Yield the named sheet, or else the only one that holds a table, in parts.

    `most_rows` is not checked, since no sheet holds that many.
    """
    with ExitStack() as opened:
        with _reading(path):
            source = _with_usual_styles(path)
            book = opened.enter_context(closing(openpyxl.load_workbook(source, read_only=True)))
            chosen = _only_table(path, book) if sheet is None else _named(path, book, sheet)
        rows = _saved_rows(path, source, chosen, opened)
        yield from without_lost_values(_parts(path, rows))


def write(tables: Iterable[Table], path: Path) -> None:
    """Write one sheet, in which text is stored as text and so never runs."""
    book = openpyxl.Workbook(write_only=True)
    sheet, count = book.create_sheet("table"), 0
    try:
        for table in tables:
            if not count:
                sheet.append([_cell(sheet, name) for name in table.names])
                count = 1
            count += len(table)
            if count > _SHEET_ROWS:
                raise InputError(
                    f"a sheet holds {_SHEET_ROWS - 1:,} rows at most. Write .csv or .parquet."
                )
            for row in zip(*(_values(*named) for named in table.stored.items()), strict=True):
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


def _with_usual_styles(path: Path) -> Path | BytesIO:
    """Return the workbook with its styles under the one name at which openpyxl looks for them.

    Only the styles tell a date from a number.
    """
    with ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED:
            raise InputError(f"{path} unpacks to over {MOST_UNPACKED / 1e9:g} GB. Save it as CSV.")
        styles = Manifest.from_tree(fromstring(archive.read(ARC_CONTENT_TYPES))).find(STYLES_TYPE)
        if styles is None or ARC_STYLE in archive.namelist():
            return path
        copy = BytesIO(path.read_bytes())
        with ZipFile(copy, "a") as extended:
            extended.writestr(ARC_STYLE, archive.read(styles.PartName.lstrip("/")))
    return copy


def _named(path: Path, book: Any, name: str) -> Any:
    for sheet in book.worksheets:
        if sheet.title.strip().casefold() == name.strip().casefold():
            return sheet
    raise InputError(f"{path}: {unknown('sheet', name, (s.title for s in book.worksheets))}")


def _only_table(path: Path, book: Any) -> Any:
    """Return the fullest visible sheet, unless another holds more than a cover or a few notes."""
    heads = {
        sheet: [list(map(_text, row)) for row in islice(_cell_rows(sheet), HEAD_ROWS)]
        for sheet in book.worksheets
        if sheet.sheet_state == "visible"
    }
    fullest = max(heads, key=lambda sheet: sum(len(filled(row)) for row in heads[sheet]))
    tables = [sheet for sheet, head in heads.items() if sheet is fullest or _is_table(head)]
    if len(tables) > 1:
        titles = ", ".join(repr(sheet.title) for sheet in tables)
        raise InputError(
            f"{path} has data on several sheets ({titles}). Name one with --sheet, or with "
            'sheet = "..." in Python or an instance file.'
        )
    return fullest


def _is_table(head: list[list[str]]) -> bool:
    wide_rows = sum(len(filled(row)) > 1 for row in head)
    return wide_rows > 2 or sum(any(map(spelling.is_number, row)) for row in head) > 1


def _cell_rows(sheet: Any) -> Any:
    sheet.reset_dimensions()  # some programs state too small a size, which would cut rows off
    return sheet.iter_rows()


def _saved_rows(
    path: Path, source: Path | BytesIO, sheet: Any, opened: ExitStack
) -> Iterator[TextRow]:
    """Yield a sheet's rows as text, with each formula's saved value in its place.

    openpyxl gives either formulas or values. A second pass for the values starts at the first
    formula, so a sheet that has none is read once.
    """
    values, uncalculated = None, False
    for at, row in enumerate(_cell_rows(sheet)):
        formulas = [place for place, cell in enumerate(row) if cell.data_type == "f"]
        if formulas and values is None:
            book = openpyxl.load_workbook(source, read_only=True, data_only=True)
            values = islice(_cell_rows(opened.enter_context(closing(book))[sheet.title]), at, None)
            uncalculated = _awaits_calculation(source)
        saved = row if values is None else next(values)
        for cell in (saved[place] for place in formulas):
            is_missing = cell.value is None and cell.data_type != "str"  # a formula may give ""
            if is_missing or (uncalculated and not cell.value):
                raise InputError(
                    f"cell {cell.coordinate} of {path.name} has a formula with no saved value. "
                    "Open the workbook in a spreadsheet program, recalculate it, and save it."
                )
        yield list(map(_text, saved))


def _awaits_calculation(source: Path | BytesIO) -> bool:
    """Whether the workbook asks to be calculated when it is opened.

    A program that cannot calculate, such as XlsxWriter, asks that and saves 0 for each formula.
    openpyxl's own `book.calculation` is no help, since it reads a missing mark as true.
    """
    with ZipFile(source) as archive:
        parts = Manifest.from_tree(fromstring(archive.read(ARC_CONTENT_TYPES)))
        workbook = parts.find(XLSX)
        name = workbook.PartName.lstrip("/") if workbook else ARC_WORKBOOK
        settings = fromstring(archive.read(name)).find("{*}calcPr")
    return settings is not None and settings.get("fullCalcOnLoad") in ("1", "true")


def _parts(path: Path, rows: Iterator[TextRow]) -> Iterator[Table]:
    with _reading(path):
        head = list(islice(rows, HEAD_ROWS))
    layout = FileLayout.of(path, head, ".", thousands=False)  # a text cell may be in any style
    rest, first = chain(head[layout.header :], rows), layout.header + 1
    while True:
        with _reading(path):
            batch = list(islice(rest, _BATCH_ROWS))
        if not batch:
            return
        yield layout.table(layout.transposed(batch), first)
        first += len(batch)


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int) and cell.has_style and _PADDED.fullmatch(cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return as_text(value)


def _values(name: str, column: ArrowColumn) -> list[Any]:
    """Return a column as the Python values that a sheet can hold."""
    array = for_output(name, column)
    array = converted(array, natural_type(name, column, array))
    kind = array.type
    is_date = pa.types.is_date(kind) or (pa.types.is_timestamp(kind) and kind.tz is None)
    native = is_numeric(array) or is_date or kind == pa.bool_()
    return list((array if native else to_text(array)).to_pylist())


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
