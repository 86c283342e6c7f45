import contextlib
import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from forestall.base.errors import InputError
from forestall.tables import files as tables
from forestall.tables.files import read_batches, read_table, write_batches, write_table
from forestall.tables.formats import layout as table_layout
from forestall.tables.formats import parquet as table_parquet
from forestall.tables.formats import text as table_text
from forestall.tables.formats import xlsx as table_xlsx
from forestall.tables.table import Table

ENDINGS = ("csv", "tsv", "xlsx", "parquet")
CLEAN = "id,name,risk\n007,José,0.25\n008,Ann,0.5\n009,Zoë,1.125\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
AWKWARD = [
    *("=1+1", "+44 20", "-a", "@x", "\t=x", " =x", "'=x", "''-x", "'plain", "#N/A", "-5", "007"),
    *("a,b", "a;=b", 'say "hi"', "two\nlines", "李", "NA", "1e5", "12345678901234567890"),
]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="t.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(table_text, "HEAD_ROWS", 5)
    monkeypatch.setattr(table_text, "BATCH", 64)
    monkeypatch.setattr(table_xlsx, "_BATCH_ROWS", 7)
    monkeypatch.setattr(table_parquet, "_BATCH_ROWS", 7)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


VARIANTS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "declared separator": "sep=;\n" + SEMICOLONS,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows": SEMICOLONS.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Intake, spring 2024\n\n" + CLEAN,
    "padded title": "Intake;;\nExported;2024;\n;;\n" + SEMICOLONS,
    "title as wide as the table": "Intake, north, spring\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n008", "\n\n,,\n \n008") + ",,\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "trailing separators": CLEAN.replace("5\n", "5,\n"),
    "pandas index": ",id,name,risk\n0,007,José,0.25\n1,008,Ann,0.5\n2,009,Zoë,1.125",
    "other names": CLEAN.replace("id,name,risk", " ID , Name,RISK "),
    "spaced quotes": 'id, "name", risk\n007, "José", 0.25\n008, "Ann", 0.5\n009, "Zoë", 1.125\n',
}


@pytest.mark.parametrize("content", VARIANTS.values(), ids=VARIANTS)
def test_variants_give_the_clean_result(saved, content):
    table = read_table(saved(content))
    assert table.texts("id").tolist() == ["007", "008", "009"]
    assert table.texts("name").tolist() == ["José", "Ann", "Zoë"]
    assert table.numbers("risk").tolist() == [0.25, 0.5, 1.125]


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("x\n0,5\n1\n", [0.5, 1]),
        ("Scores\n\nx\n0.5\n\n", [0.5]),
        ("x;y\n1.234;0,5\n7;1\n", [1234, 7]),
        ("x;y\n1,234;5\n7;1\n", [1.234, 7]),
        ('x,y\n"1,234",0.5\n7,1\n', [1234, 7]),
        ("x,y\n1.234,5\n", [1.234]),
        ("x,y\n1,\n2,\n3,note\n", [1, 2, 3]),
        ("x,2023,2024\n1,2,3\n4,5,6\n", [1, 4]),
    ],
)
def test_the_file_settles_what_a_cell_cannot(saved, content, values):
    assert read_table(saved(content)).numbers("x").tolist() == values


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\nid,x\n1,2\n\n2,n/k\n", "row 6 of t.csv, column 'x', holds 'n/k'"),
        ("x\n1\n\n2\n", "row 3 of t.csv, column 'x', has no value"),
        ("id;x\n1;1.234\n", "could mean 1.234 or 1234"),
        ('id,x\n1,"1,234"\n', "could mean 1234 or 1.234"),
        ("id,x\n1,0,5\n2,0,25\n", "row 2 of t.csv has '5' in column 3"),
        ("id,x,y\n1,2,3\n4,5\n6,7,8\n", "row 3 of t.csv has 2 of the 3"),
        ('x,note\n1,"open\n2,b\n', "row 2 of t.csv cannot be read"),
        ("id,x\na,1\nb,2\nTotal,3\n", "row 4 of t.csv is a summary"),
        ("x,x\n1,2\n", "2 columns named 'x'"),
        ("1,2\n3,4\n", "no header"),
        ("id,x\n", "no rows"),
        ("id,x\n\n,\n", "no rows"),
        ("", "empty"),
        (b"PK\x03\x04\x00\x00", "not text"),
    ],
)
def test_doubt_is_a_message(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(content)).numbers("x")


@pytest.mark.parametrize("ending", ENDINGS)
def test_what_is_written_reads_back(tmp_path, ending):
    numbers = np.random.default_rng(0).normal(size=len(AWKWARD)).round(12)
    table = Table.of({"id": AWKWARD, "=name": AWKWARD[::-1], "x": numbers})
    for _ in range(2):
        write_table(table.columns, path := tmp_path / f"t.{ending}")
        table = read_table(path)
        assert table.texts("id").tolist() == AWKWARD
        assert table.texts("=name").tolist() == AWKWARD[::-1]
        assert table.numbers("x").tolist() == numbers.tolist()


@pytest.mark.parametrize("ending", ENDINGS)
def test_gaps_and_mixed_values_are_written(tmp_path, ending):
    columns = {"a": [1, None], "b": [np.nan, 0.5], "c": ["x", 2], "d": [True, False]}
    write_table(columns | {"e": [None, None], "f": [2**60, 1]}, path := tmp_path / f"t.{ending}")
    table = read_table(path)
    texts = [table.texts(name).tolist() for name in "abcef"]
    assert texts == [["1", ""], ["", "0.5"], ["x", "2"], ["", ""], [str(2**60), "1"]]
    assert table.flags("d").tolist() == [True, False]


@pytest.mark.parametrize("ending", ENDINGS)
def test_parts_with_no_rows_are_written(saved, tmp_path, ending):
    table = read_table(saved(CLEAN)).with_columns({"p": np.ones(3)})
    write_batches([table.take([]), table, table.take([])], path := tmp_path / f"out.{ending}")
    assert read_table(path) == table
    assert table.take([]).numbers("risk").size == len(table.take([]).groups("name")[1]) == 0


def test_parquet_with_broken_text_is_refused(saved, tmp_path):
    pd.DataFrame({"x": ["abcdef"]}).to_parquet(path := tmp_path / "t.parquet", compression=None)
    with pytest.raises(InputError, match="damaged"):
        read_table(saved(path.read_bytes().replace(b"abcdef", b"abc\xffef"), "t.parquet"))


def test_formulas_stay_text_and_negative_numbers_stay_numbers(tmp_path):
    columns = {"=h": ["=A1", "-2+3", "-2.5"], "x": [-1.5, 2.0, -3.0]}
    write_table(columns, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "'=h,x\n'=A1,-1.5\n'-2+3,2\n-2.5,-3\n"
    write_table(columns, tmp_path / "t.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert [cell.data_type for cell in sheet["A"]] == ["s"] * 4
    assert [cell.value for cell in sheet["B"]] == ["x", -1.5, 2, -3]


def test_typed_formats_get_numbers_and_keep_ids(saved, tmp_path):
    table = read_table(saved("id;school;n;risk\n1;01;5;0,5\n2;02;;1.000,5\n"))
    write_table(table, tmp_path / "t.parquet")
    frame = pd.read_parquet(tmp_path / "t.parquet").fillna(-1)
    assert frame.to_numpy().tolist() == [["1", "01", 5, 0.5], ["2", "02", -1, 1000.5]]
    write_table(table, tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").risk.tolist() == [0.5, 1000.5]


@pytest.mark.parametrize("ending", ENDINGS)
def test_decimal_commas_mean_the_same_after_writing_and_ids_do_not_change(saved, tmp_path, ending):
    text = "StudentNo;fee;paid;risk\n1.100;1.234;1,250 €;0,5\n1.001;7;NA;0,25\n"
    write_table(read_table(saved(text)), path := tmp_path / f"out.{ending}")
    table = read_table(path)
    assert table.numbers("fee").tolist() == [1234, 7]
    assert table.numbers("paid", gaps=True)[0] == 1.25
    assert table.texts("StudentNo").tolist() == ["1.100", "1.001"]
    write_table(read_table(saved("id;risk\n1,10;0,5\n1,1;0,5\n")), path)
    assert read_table(path).texts("id").tolist() == ["1,10", "1,1"]


@pytest.mark.parametrize("ending", ENDINGS)
def test_batches_equal_the_whole(saved, tmp_path, small_batches, ending):
    values = [*map(str, range(40)), "0.5", "oops"]
    source = saved("key,x\n" + "".join(f"k{at},{x}\n" for at, x in enumerate(values)))
    write_batches(read_batches(source), path := tmp_path / f"out.{ending}")
    parts = list(read_batches(path))
    assert len(parts) > 2
    assert [text for part in parts for text in part.texts("x")] == values
    for table in (parts[-1], read_table(path)):
        with pytest.raises(InputError, match=f"row {42 if ending == 'parquet' else 43} of out"):
            table.numbers("x")


@pytest.mark.parametrize("seed", range(20))
def test_quoting_across_batches_agrees_with_the_standard_library(saved, small_batches, seed):
    rng = np.random.default_rng(seed)
    words = ["a", "b c", "", '5"', "x,y", "l1\nl2", '"q"', "l1\r\n\r\nl2"]
    rows = [[f"{at}", *rng.choice(words, 2, p=[0.3, 0.3, 0.2, *[0.04] * 5])] for at in range(60)]
    csv.writer(text := io.StringIO(), quoting=seed % 2).writerows([["id", "a", "b"], *rows])
    table = read_table(saved(text.getvalue()))
    assert [list(row) for row in zip(*table.columns.values(), strict=True)] == rows
    assert table.where(59) == "row 61 of t.csv"


def test_an_open_quote_far_down_loses_no_rows(saved, small_batches):
    with pytest.raises(InputError, match=r"row 22 of t.csv cannot be read"):
        read_table(saved("x,note\n" + "1,a\n" * 20 + '1,"open\n' + "1,a\n" * 3))


@pytest.mark.parametrize("ending", ENDINGS)
def test_damaged_files_never_give_a_traceback(saved, tmp_path, ending):
    write_table(read_table(saved(CLEAN)), path := tmp_path / f"whole.{ending}")
    rng, refused = np.random.default_rng(1), 0
    for trial in range(60):
        data = bytearray(path.read_bytes())
        for place in rng.integers(len(data), size=3):
            data[place] = rng.choice(list(b'\0\n\r",;\t\x81\xff9'))
        data = data[: rng.integers(len(data))] if trial % 3 == 0 else data
        refused += 1
        with contextlib.suppress(InputError):
            table = read_table(saved(bytes(data), f"t.{ending}"))
            table.numbers("risk"), table.groups("name")
            refused -= 1
    assert refused > 10


def test_the_data_sheet_is_found_and_padded_ids_keep_their_zeros(tmp_path):
    rows = [["Intake"], [], ["id", "flag"], [7, True], [8, False]]
    book = workbook(path := tmp_path / "t.xlsx", notes=[["About", "this"]], data=rows)
    book["data"]["A4"].number_format = "000"
    book.save(path)
    table = read_table(path)
    assert table.texts("id").tolist() == ["007", "8"]
    assert (table.flags("flag").tolist(), table.where(1)) == ([True, False], "row 5 of t.xlsx")
    workbook(path, spring=rows, autumn=rows)
    with pytest.raises(InputError, match="several sheets"):
        read_table(path)


@pytest.mark.parametrize("ending", ENDINGS)
def test_an_interrupted_write_leaves_the_old_file(saved, tmp_path, ending):
    def parts():
        yield {"x": [1]}
        raise KeyboardInterrupt

    path = saved("old", f"t.{ending}")
    with pytest.raises(KeyboardInterrupt):
        write_batches(parts(), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_limits_are_refusals(saved, tmp_path, monkeypatch):
    path = saved(CLEAN)
    write_table(read_table(path), parquet := tmp_path / "t.parquet")
    for module, name, file, message in [
        (tables, "MOST_ROWS", path, "over 2 rows"),
        (tables, "MOST_ROWS", parquet, "over 2 rows"),
        (tables, "MOST_BYTES", path, "most that is read at once"),
        (table_layout, "MOST_COLUMNS", path, "over 2 columns"),
    ]:
        with monkeypatch.context() as patch, pytest.raises(InputError, match=message):
            patch.setattr(module, name, 2)
            read_table(file)


def test_bad_paths_are_named(saved, tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match=r"must end in \.csv"):
        read_table(saved(CLEAN, "t.xls"))
    with pytest.raises(InputError, match="a part has"):
        write_batches([{"a": [1]}, {"b": [1]}], tmp_path / "t.csv")
