"""CSV and TSV, in the dialects that spreadsheets save."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...base.errors import InputError
from .. import spelling
from ..column import is_numeric, text_array
from ..table import Table
from .arrow import TEXT, for_output, in_full, may_hold, to_text
from .layout import HEAD_ROWS, FileLayout, TextRow, check_rows, without_lost_values

BATCH = 1 << 23  # characters

# A few accented letters cannot tell one code page from another, so only one is a candidate.
_USUAL = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_SOME = "utf-8, cp1252, cp1250 or gbk"
_REMEDY = f"Save it as UTF-8 CSV, or give its encoding, such as {_SOME}."
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*')  # Excel's way to name the separator

# A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first. Text
# that has the apostrophe already gets another, so that reading can always take one off.
_FORMULA = r"'*[ \n]*[-=+@\t\r]"
_HARMLESS = r"^ *([-+][$€£]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?%?|-inf|-) *$"


def read(path: Path, most_rows: int | None, encoding: str | None = None) -> Iterator[Table]:
    """Yield the file in parts. It is Unicode or Windows-1252, unless its encoding is given."""
    if most_rows is not None and path.stat().st_size > most_rows:
        with path.open("rb") as raw:
            lines = sum(block.count(b"\n") for block in iter(lambda: raw.read(BATCH), b""))
        check_rows(path, lines - 1, most_rows)
    encoding = _detected_encoding(path) if encoding is None else encoding
    try:
        file = path.open(encoding=encoding, newline="")
    except (LookupError, ValueError):
        raise InputError(f"unknown encoding {encoding!r}. Name one such as {_SOME}.") from None
    try:
        with file:
            yield from without_lost_values(_parts(path, file))
    except UnicodeError as error:
        raise InputError(f"{path} is not all in the encoding {encoding}. {_REMEDY}") from error


def write(tables: Iterable[Table], path: Path) -> None:
    """Write UTF-8 with decimal points, in which no cell runs as a formula."""
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    with path.open("wb") as file:
        for table in tables:
            if not file.tell():
                _write_rows([text_array([name]) for name in table.names], separator, file)
            _write_rows([for_output(*named) for named in table.stored.items()], separator, file)


def _detected_encoding(path: Path) -> str:
    with path.open("rb") as file:
        sample = file.read(2 * BATCH)
    if sample.isascii() and b"\0" not in sample:  # the rest of the file need not be ASCII
        return "utf-8"
    import chardet

    encoding = chardet.detect(sample, max_bytes=len(sample), include_encodings=_USUAL)["encoding"]
    if encoding is None:
        raise InputError(f"{path} is not text. Give it its real format's ending, or its encoding.")
    if not (sample.isascii() or encoding.lower().startswith("utf")):
        message = "forestall: %r was read as %s. If its letters look wrong, give its encoding."
        logging.getLogger("forestall").warning(message, path.name, encoding)
    return encoding


def _parts(path: Path, file: TextIO) -> Iterator[Table]:
    head = list(islice(iter(file.readline, ""), HEAD_ROWS))
    if not head:
        raise InputError(f"{path} is empty. It needs a header with rows under it.")
    if "\0" in "".join(head):
        raise InputError(f"{path} holds NUL characters, so it is not text. {_REMEDY}")
    head[0] = head[0].lstrip("\ufeff")
    if declared := _SEPARATOR_LINE.fullmatch(head[0]):
        head[0] = "\n"
    dialect = _dialect(head, declared[1] if declared else _separator(path, head))
    rows = _rows(path, head, file, dialect, 1)
    usual = "," if dialect["delimiter"] == ";" else "."
    decimal = spelling.decimal_mark(chain(*rows), usual)
    layout = FileLayout.of(path, _unescaped_rows(rows), decimal, thousands=True)
    first = len(rows) + 1
    yield _from_rows(layout, rows[layout.header :], layout.header + 1)
    while text := file.read(BATCH) + file.readline():
        if columns := _columns_by_arrow(text, dialect, layout):
            yield layout.table(list(map(_unescaped, columns)), first)
            first += len(columns[0])
        else:
            rows = _rows(path, list(io.StringIO(text, newline="")), file, dialect, first)
            yield _from_rows(layout, rows, first)
            first += len(rows)


def _dialect(head: list[str], separator: str) -> dict[str, Any]:
    spaced = any(f'{separator} "' in line.replace('""', "") for line in head[:2])
    return {"delimiter": separator, "skipinitialspace": spaced}


def _separator(path: Path, head: list[str]) -> str:
    """Find the separator that gives most rows one width. A comma loses ties: it may be decimal."""

    def evenness(separator: str) -> int:
        try:
            widths = Counter(map(len, csv.reader(head, delimiter=separator)))
        except csv.Error:
            return 0
        return max((count for width, count in widths.items() if width > 1), default=0)

    best = max("\t;,|", key=evenness)
    header = next((line for line in head if line.strip()), "")
    if evenness(best) and (best in header or best != "," or not _one_column(head)):
        return best
    if any("," in line for line in head):  # one column of numbers with decimal commas
        return ";"
    return "\t" if path.suffix == ".tsv" else ","


def _one_column(head: list[str]) -> bool:
    """Whether every line with a comma is just a number with a decimal comma."""
    return all(spelling.is_number(line) for line in head if "," in line)


def _rows(
    path: Path, lines: list[str], rest: TextIO, dialect: dict[str, Any], first: int
) -> list[list[str]]:
    """Split lines into rows, reading on into the rest of the file while a quote is open."""
    reader = csv.reader(chain(lines, iter(rest.readline, "")), strict=True, **dialect)
    rows: list[list[str]] = []
    try:
        while reader.line_num < len(lines):
            rows.append(next(reader))
    except csv.Error as error:
        raise InputError(
            f"row {first + len(rows)} of {path.name} cannot be read ({error}). Check that its "
            'quotes are closed, and that a quote inside a value is doubled ("").'
        ) from error
    return rows


def _from_rows(layout: FileLayout, rows: list[list[str]], first: int) -> Table:
    width = layout.width
    for number, row in enumerate(rows, first):
        if len(row) < width and "".join(row).strip():
            raise InputError(
                f"row {number} of {layout.source.name} has {len(row)} of the {width} values that "
                f"the header (row {layout.header}) names. Complete it or delete it."
            )
    return layout.table(list(map(_unescaped, layout.transposed(rows))), first)


def _columns_by_arrow(text: str, dialect: dict[str, Any], layout: FileLayout) -> list[Any] | None:
    """Split text at Arrow's speed if each line is one full row, and otherwise return None."""
    width = layout.width
    if dialect["skipinitialspace"]:
        return None
    try:
        read = pa.csv.read_csv(
            pa.py_buffer(text.encode()),
            pa.csv.ReadOptions(
                autogenerate_column_names=True, block_size=8 * BATCH, use_threads=False
            ),
            pa.csv.ParseOptions(delimiter=dialect["delimiter"], ignore_empty_lines=False),
            pa.csv.ConvertOptions(column_types={f"f{at}": TEXT for at in range(width + 100)}),
        )
    except pa.ArrowInvalid:
        return None
    columns = [column.combine_chunks() for column in read.columns]
    quoted = '"' in text
    if quoted and (text.count('"') % 2 or any(may_hold(column, b"\r\n") for column in columns)):
        return None
    return columns if width <= len(columns) <= width + 100 else None


def _unescaped(text: Any) -> Any:
    if not may_hold(text, b"'"):
        return text
    return pc.replace_substring_regex(text, f"^'({_FORMULA})", r"\1")


def _unescaped_rows(rows: list[list[str]]) -> list[TextRow]:
    return [[re.sub(f"^'(?={_FORMULA})", "", cell) for cell in row] for row in rows]


def _escaped(text: Any) -> Any:
    if not may_hold(text, b"-=+@\t\r"):
        return text
    risky = pc.match_substring_regex(text, f"^{_FORMULA}")
    if not pc.any(risky).as_py():
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, _HARMLESS))
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def _write_rows(arrays: list[Any], separator: str, file: Any) -> None:
    texts = [in_full(array) if is_numeric(array) else _escaped(to_text(array)) for array in arrays]
    # Semicolons and tabs are quoted too, since a spreadsheet may split on them.
    special = any(text.type == TEXT and may_hold(text, b'",;\t\r\n') for text in texts)
    options = pa.csv.WriteOptions(
        include_header=False,
        delimiter=separator,
        quoting_style="needed" if special else "none",
        batch_size=1 << 14,
    )
    pa.csv.write_csv(pa.Table.from_arrays(texts, [""] * len(texts)), file, options)
