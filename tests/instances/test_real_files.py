"""Files as people really save them: no person is lost, and nothing else is taken for one."""

import contextlib
import datetime
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from forestall.instances import load, read_batches, read_table, save, write_table
from forestall.models import InputError
from forestall.tables.formats import text as text_format

PEOPLE = ["s1,0.2,a", "s2,0.3,a", "s3,0.5,b", "s4,0.2,b"]


@pytest.fixture
def saved(tmp_path):
    def save(*lines, encoding="utf-8"):
        (path := tmp_path / "t.csv").write_text("\n".join(lines) + "\n", encoding)
        return path

    return save


@pytest.fixture
def workbook(tmp_path):
    def save(**sheets):
        book = openpyxl.Workbook(write_only=True)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(path := tmp_path / "t.xlsx")
        return path

    return save


def repacked(path, old, new):
    """Replace some text in the names and contents of a workbook's parts."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    assert any(old in content for content in parts.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name.replace(old, new), content.replace(old, new))
    return path


@pytest.mark.parametrize(
    "lines",
    [
        ["id,gender,score", "s1,F,NA", "s2,,NA", "s3,M,NA", "s4,F,0.3", "s5,M,0.4"],
        ["id,gender,score", "", "s1,F,absent", "s2,M,0.3"],
        ["id,gender,score", "s1,F,absent", "", "s2,M,absent", "s3,M,0.3"],
        [",gender,score", "s1,F,absent", "s2,M,0.3"],
        ["surname,id,p", "Lee,1,0.5", "Kim,2,0.5", "Sum,3,0.5"],
        ["surname,p", "Lee,0.5", "Kim,0.5", "Sum,0.5"],
        ["id,note,visits", "1,a,1", "2,b,2", "3,c,3", "4,,6"],
        ["age,note,visits", "31,a,1", "22,b,2", "43,c,3", "24,,6"],
        ["age,p", "31,0.5", ",0.5", "43,0.5", "24,0.5", "unknown,0.5"],
        ["id,p", "3f9a1c,0.5", "7b2e90,0.5", "deface,0.5", "a81d4e,0.5"],
        ["id,p", "1,0.5", "2,0.5", "3,0.5", "A17,0.5"],
        ["name,note,visits", "Al,a,1", "Bo,b,2", "Cy,c,3", "Di,,6"],
        ["id,p", "jsmith2,0.5", "alee7,0.5", "mchen3,0.5", "jsmith,0.5"],
        ["grade,p", "Average,0.5", "Good,0.5", "Average,0.5"],
    ],
    ids=lambda lines: " ".join(lines),
)
def test_every_person_is_kept(saved, lines):
    table = read_table(saved(*lines))
    assert table.names[-1] == lines[0].split(",")[-1]
    assert len(table) == len([line for line in lines[1:] if line])


def test_blanks_and_words_never_move_the_header(saved):
    rng = np.random.default_rng(0)
    for _ in range(150):
        lines = []
        for at in range(count := rng.integers(2, 8)):
            score = rng.choice(["", "NA", "absent", "0.3", "12"])
            lines += [""] * (rng.random() < 0.2) + [f"s{at},{rng.choice(['F', 'M', ''])},{score}"]
        title = [[], ["Intake"], ["Intake, spring", ""]][rng.integers(3)]
        table = read_table(saved(*title, "id,gender,score", *lines))
        assert (table.names, len(table)) == (("id", "gender", "score"), count)


@pytest.mark.parametrize("header", ["id,p,group", "学号,p,group"])
@pytest.mark.parametrize(
    ("at", "line"),
    [
        (2, ",0.7,b Total"),
        (0, "Total,0.9,"),
        (4, "Median,0.25,b"),
        (4, "合計,0.9,b"),
        (1, "Mean (n = 4),0.3,a"),
    ],
)
def test_a_summary_is_not_a_person(saved, header, at, line):
    with pytest.raises(InputError, match=f"row {at + 2} of t.csv.*delete the row"):
        read_table(saved(header, *PEOPLE[:at], line, *PEOPLE[at:]))


@pytest.mark.parametrize(
    ("header", "person", "last"),
    [
        ("id,p", "{},0.01", "Suma,0.6"),
        ("group,p", "a,0.01", ",0.6"),
        ("group,p", "a,0.01", "Razem,0.6"),
        ("group,p", "a,0.01", "Total,1"),
    ],
)
def test_a_summary_is_found_in_the_last_batch(saved, monkeypatch, header, person, last):
    monkeypatch.setattr(text_format, "HEAD_ROWS", 10)
    monkeypatch.setattr(text_format, "BATCH", 64)
    path = saved(header, *map(person.format, range(60)), last)
    for read in (read_table, lambda path: list(read_batches(path))):
        with pytest.raises(InputError, match=r"row 62 of t\.csv.*summary"):
            read(path)


def test_an_unlabelled_total_of_many_rows_with_no_ids(saved):
    people = ["a,0.01,3"] * 500
    assert len(read_table(saved("group,p,cost", *people, "a,0.01,9000"))) == 501
    with pytest.raises(InputError, match=r"row 502 .*summary"):
        read_table(saved("group,p,cost", *people, ",5,1500"))


def test_commands_name_a_sheet_or_an_encoding(cli, saved, workbook, tmp_path):
    people = [["id", "probability"], *([f"s{at}", 0.5] for at in range(4))]
    book, out = workbook(Old=people[:3], New=people), tmp_path / "draw.csv"
    assert "--sheet" in cli("assign", book, "--out", out).err
    assert cli("assign", book, "--out", out, "--sheet", f"{book}=New", "--sheet", "Old").status == 0
    assert len(read_table(out)) == 4
    text = saved("id,probability", "Zoë,0.5", "Ann,0.5", encoding="cp850")
    assert cli("assign", text, "--out", out, "--force", "--encoding", "cp850").status == 0
    assert read_table(out).texts("id").tolist() == ["Zoë", "Ann"]


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1250", "Łódź Kraków Gdańsk Białystok"),
        ("cp1251", "Север Юг Восток Запад"),
        ("gbk", "北京 上海 广州 深圳"),
        ("euc_kr", "서울 부산 대구 인천"),
        ("shift_jis", "東京 大阪 京都 札幌"),
    ],
)
def test_another_code_page_is_named(saved, caplog, encoding, labels):
    rows = (f"{at},{label}" for at, label in enumerate(labels.split()))
    path = saved("id,region", *rows, encoding=encoding)
    assert read_table(path, encoding=encoding).texts("region").tolist() == labels.split()
    assert not caplog.text
    with contextlib.suppress(InputError):  # some bytes are no letter of Windows-1252
        read_table(path)
        assert "give its encoding" in caplog.text


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
def test_a_few_accented_letters_are_read_as_written(saved, encoding):
    for name in ("Zoë.B", "José", "Müller", "Søren", "Niño", "Åsa", "Inês", "O’Neil", "Noël"):
        people = ["Ann", name, "Bo"]
        path = saved("name,p", *(f"{person},0.5" for person in people), encoding=encoding)
        assert read_table(path).texts("name").tolist() == people


def test_a_named_encoding_overrules_detection(saved):
    path = saved("id,name", "1,Zoë", encoding="cp850")
    assert read_table(path, encoding="cp850").texts("name").tolist() == ["Zoë"]
    for options, message in [
        ({"encoding": "utf-8"}, "not all in the encoding utf-8"),
        ({"encoding": "klingon"}, "unknown encoding"),
        ({"encoding": "hex"}, "unknown encoding"),
        ({"sheet": "People"}, "has no sheet"),
    ]:
        with pytest.raises(InputError, match=message):
            read_table(path, **options)


def test_utf8_after_a_long_run_of_ascii(saved, monkeypatch):
    monkeypatch.setattr(text_format, "BATCH", 16)
    assert read_table(saved("name,p", *["Ann,1"] * 20, "Zoë,1")).texts("name")[-1] == "Zoë"


def test_parquet_keeps_an_index_of_consecutive_ids(tmp_path):
    frame = pd.DataFrame({"p": [0.5] * 3}, index=pd.RangeIndex(101, 104, name="id"))
    frame.to_parquet(path := tmp_path / "t.parquet")
    assert read_table(path).texts("id").tolist() == ["101", "102", "103"]
    frame.reset_index(drop=True).to_parquet(path)
    assert read_table(path).names == ("p",)


def test_a_sheet_is_named_where_several_hold_tables(workbook):
    people = [["id", "group"], *([f"s{at}", "a"] for at in range(9))]
    path = workbook(People=people, Summary=[["group", "n"], ["a", 9], ["b", 0]])
    with pytest.raises(InputError, match=r"several sheets \('People', 'Summary'\).*--sheet"):
        read_table(path)
    assert len(read_table(path, sheet="people")) == 9
    with pytest.raises(InputError, match="Did you mean 'People'"):
        read_table(path, sheet="Peple")


def test_an_error_in_a_workbook_is_no_group(workbook):
    table = read_table(workbook(data=[["id", "group"], [1, "a"], [2, "#REF!"]]))
    with pytest.raises(InputError, match=r"row 3 .*spreadsheet's error"):
        table.groups("group")


def test_a_formula_needs_a_saved_value(workbook):
    path = workbook(data=[["id", "x"], [1, 5], [2, "=B2+1"], [3, 7]])
    with pytest.raises(InputError, match=r"cell B3 .* no saved value"):
        read_table(path)
    with zipfile.ZipFile(path) as archive:
        unsaved = (
            archive.read("xl/worksheets/sheet1.xml").decode().split("</f>")[1].split("</c>")[0]
        )
    repacked(path, f"</f>{unsaved}", "</f><v>6</v>")
    assert read_table(path).numbers("x").tolist() == [5, 6, 7]


@pytest.mark.parametrize("styles", ["styles.xml", "styles2.xml"])
def test_dates_stay_dates(workbook, tmp_path, styles):
    day, moment = datetime.datetime(2024, 3, 1), datetime.datetime(2024, 3, 1, 9, 30)
    path = workbook(data=[["id", "day", "at"], [1, day, moment], [2, None, day]])
    table = read_table(repacked(path, "styles.xml", styles))
    assert table.texts("day").tolist() == ["2024-03-01", ""]
    write_table(table, tmp_path / "out.xlsx")
    assert list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)[1][1:] == (day, moment)
    write_table(table, tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet").iloc[0, 1:].tolist() == [day.date(), moment]
    assert read_table(tmp_path / "out.parquet") == table


def test_a_ledger_may_lack_ids_and_is_not_replaced(saved):
    path = saved("id,step,ledger_version", ",1,1", "s1,1,", "s2,1,")
    assert len(read_table(path)) == 3
    with pytest.raises(InputError, match="it holds a ledger"):
        write_table({"x": [1]}, path)


def test_an_instance_file_names_a_sheet_or_an_encoding(saved, workbook, tmp_path):
    people = [["id", "risk"], ["Zoë", 0.2], ["Ann", 0.6]]
    workbook(Old=[people[0], ["Bo", 0.1], ["Cy", 0.3]], New=people)
    saved("id,risk", "Zoë,0.2", "Ann,0.6", encoding="cp850")
    rules = 'problem = "learning-targeting"\nutility = "risk"\nbudget = 0.5\nutility_share = 0.8\n'
    for keys in 'data = "t.xlsx"\nsheet = "New"', 'data = "t.csv"\nencoding = "cp850"':
        (path := tmp_path / "people.toml").write_text(rules + keys)
        problem = load(path)
        assert problem.table.texts("id").tolist() == ["Zoë", "Ann"]
        save(problem, copy := tmp_path / f"copy-{problem.table.source.suffix[1:]}.toml")
        assert load(copy).table == problem.table


@pytest.mark.parametrize("calculated", [False, True])
def test_a_zero_saved_for_a_formula_counts_only_if_it_was_calculated(workbook, calculated):
    path = workbook(data=[["id", "ineligible"], [1, 0], [2, "=1-B2"], [3, 1]])
    with zipfile.ZipFile(path) as archive:
        sheet = archive.read("xl/worksheets/sheet1.xml").decode()
    repacked(path, "</f>" + sheet.split("</f>")[1].split("</c>")[0], "</f><v>0</v>")
    if calculated:
        repacked(path, ' fullCalcOnLoad="1"', "")
        assert read_table(path).numbers("ineligible").tolist() == [0, 0, 1]
    else:  # as XlsxWriter saves it
        with pytest.raises(InputError, match=r"cell B3 .* no saved value"):
            read_table(path)


BANDS = ["low,0.12", "high,0.71", "low,0.2", "high,0.65"]


@pytest.mark.parametrize("line", ["average,0.45", "average,0.4", "Median,0.3", "total,0.9"])
@pytest.mark.parametrize("at", [0, 4])
def test_a_word_alone_makes_no_summary(saved, line, at):
    assert len(read_table(saved("band,risk", *BANDS[:at], line, *BANDS[at:]))) == 5


@pytest.mark.parametrize("line", ["Average,0.42", "Median,0.425", "Total,1.68", "Mean,"])
@pytest.mark.parametrize("at", [0, 4])
def test_a_word_with_the_numbers_to_match_is_a_summary(saved, line, at):
    with pytest.raises(InputError, match=f"row {at + 2} .* is a summary.*add a column of ids"):
        read_table(saved("band,risk", *BANDS[:at], line, *BANDS[at:]))


def test_an_average_is_compared_with_every_row(saved):
    people = [f"a,{at / 1000}" for at in range(1000)]
    with pytest.raises(InputError, match=r"row 1002 .* is a summary"):
        read_table(saved("band,risk", *people, "Average,0.4995"))


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet"])
def test_an_id_stored_as_a_float_is_written_in_full(tmp_path, ending):
    ids = [20270000001.0, 7.0, 123456789012345.0]
    frame = pd.DataFrame({"id": ids, "x": [3e10, 0.5, np.nan], "y": np.float32([1234567, 1, 2])})
    frame.to_parquet(source := tmp_path / "in.parquet")
    write_table(read_table(source), out := tmp_path / f"out.{ending}")
    for table in map(read_table, (source, out)):
        assert table.texts("id").tolist() == ["20270000001", "7", "123456789012345"]
        assert table.texts("x").tolist() == ["30000000000", "0.5", ""]
        assert table.texts("y").tolist() == ["1234567", "1", "2"]


def test_the_encoding_option_holds_for_an_instances_data(cli, saved, tmp_path):
    saved("id,risk", "Łucja,0.2", "Ann,0.6", encoding="cp1250")
    rules = 'problem = "learning-targeting"\nutility = "risk"\nbudget = 0.5\nutility_share = 0.8\n'
    (instance := tmp_path / "people.toml").write_text(rules + 'data = "t.csv"')
    cli("assign", instance, "--out", draw := tmp_path / "draw.csv", "--encoding", "cp1250")
    assert read_table(draw).texts("id").tolist() == ["Łucja", "Ann"]


def test_an_encoding_for_every_file_spares_one_that_is_utf8(cli, saved, tmp_path):
    """A command reads the user's own files beside those that forestall wrote."""
    people, draw = saved("id,probability", "Łucja,0.5", "Ann,0.5"), tmp_path / "draw.csv"
    cli("assign", people, "--out", draw, "--encoding", "cp1250")
    assert read_table(draw).texts("id").tolist() == ["Łucja", "Ann"]
