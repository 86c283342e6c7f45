import csv

import openpyxl
import pandas as pd
import pytest

from forestall.fieldwork.ledger import Ledger, LedgerEntry
from forestall.fieldwork.ledger.file import open_ledger, read_ledger
from forestall.models import InputError

IDS = [
    "007",
    "7",
    "123456789012345678",
    "123456789012345679",
    "3-12",
    "12E3",
    "=1+1",
    "Zoë",
    "1.10",
]
# What Excel shows and saves for each, after opening the CSV file.
SAVED = ["7", "7", "1.23457E+17", "1.23457E+17", "12-Mar", "1.20E+04", "'=1+1", "Zoë", "1.1"]


def term():
    offers = [LedgerEntry("offered", 1, id, "01", lottery=False, benefit=0.25) for id in IDS]
    first = Ledger().with_run(1, offers, seed=str(2**62 + 1))
    trial = [
        LedgerEntry(status, 3, id, chance=0.125, prediction=0.4, cluster="1-2")
        for status, id in (("offered", "a"), ("control", "b"))
    ]
    return first.with_run(2, []).with_run(3, trial, [LedgerEntry("waiting", 3, "w", place=1)])


def saved(path, ledger):
    with open_ledger(path) as file:
        file.save(ledger)
    return path


def edit(path, change, **dialect):
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = change(list(csv.DictReader(file)))
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)


@pytest.mark.parametrize("ending", ["csv", "tsv", "xlsx", "parquet"])
def test_a_ledger_is_read_back_whole(tmp_path, ending):
    ledger = read_ledger(saved(tmp_path / f"term.{ending}", term()))
    assert ledger == term() == Ledger.of(term().to_frame())
    assert ledger.steps == {1, 2, 3}
    assert ledger.treated_at() == dict.fromkeys(IDS, 1) | {"a": 3}


def test_it_survives_a_spreadsheet_that_sorts_converts_and_adds_a_column(tmp_path):
    def in_excel(rows):
        for row, shown in zip(rows[1:], SAVED, strict=False):
            row.update(id=shown, group="1", benefit="0,25")
        for row in rows:
            row.update(Notes="rang twice" * (row["id"] == "a"), status=row["status"].title())
            row.update({name: row[name].replace(".", ",") for name in ("chance", "prediction")})
        return sorted(rows, key=lambda row: row["id"], reverse=True)

    edit(path := saved(tmp_path / "term.csv", term()), in_excel, delimiter=";")
    with open_ledger(path) as file:
        assert {e[:-1] for e in file.ledger.entries} == {e[:-1] for e in term().entries}
        file.save(file.ledger.with_run(4, []))
    assert pd.read_csv(path).set_index("id").loc["a", "Notes"] == "rang twice"


def changed(row, **cells):
    return lambda rows: [own | cells if at == row else own for at, own in enumerate(rows)]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (changed(1, status="maybe"), "row 3 of term.csv, column 'status', holds 'maybe'"),
        (changed(1, id="8"), "holds '#007', which is not the id '8' beside it"),
        (changed(2, id=""), "row 4 of term.csv has the status 'offered', but no id"),
        (changed(2, id="Zoë"), "a person has one treatment at most"),
        (changed(2, step=""), "no step"),
        (changed(2, step="1.5"), "not a whole number"),
        (changed(2, status="control"), "no trial drew it"),
        (changed(0, ledger_version="3"), "Upgrade forestall"),
        (lambda rows: rows[:3] + rows[4:], "more than the 8 rows left of run 1"),
        (lambda rows: rows[10:], "no row with the status 'run' for run 1"),
        (lambda rows: rows[:11], "lacks run 3 as it was written"),
        (lambda rows: [{"id": "a", "step": 1}], "is not a ledger"),
    ],
)
def test_a_slip_in_editing_is_named_and_the_file_is_kept(tmp_path, change, words):
    edit(path := saved(tmp_path / "term.csv", term()), change)
    before = path.read_bytes()
    with pytest.raises(InputError, match=words), open_ledger(path):
        pass
    assert path.read_bytes() == before


def test_a_second_run_waits_for_the_lock(tmp_path):
    with (
        open_ledger(tmp_path / "term.csv"),
        pytest.raises(InputError, match="another run is using"),
        open_ledger(tmp_path / "term.csv", wait=0.05),
    ):
        pass


def test_neither_a_save_meanwhile_nor_a_later_run_is_overwritten(tmp_path):
    with open_ledger(path := saved(tmp_path / "term.csv", term())) as file:
        with pytest.raises(InputError, match="has runs that this ledger lacks"):
            file.save(Ledger().with_run(1, []))
        edit(path, changed(1, status="declined"))
        with pytest.raises(InputError, match="saved by another program"):
            file.save(file.ledger.with_run(4, []))


def test_marks_say_who_may_be_listed_later():
    ledger = term().mark("declined", ["007"]).mark("unreachable", [7, "a"])
    ledger = ledger.mark("ineligible", ["new"]).mark("treated", ["b", "w"])
    assert {"007", "7", "new"} <= ledger.ruled_out(1)
    assert ledger.ruled_out(4) == {*IDS, "a", "b", "w", "new"} - {"7"}
    assert ledger.treated_at().keys() == {*IDS[2:], "b", "w"}
    assert [(e.id, e.in_control_arm) for e in ledger.enrolled] == [("a", False), ("b", True)]
    for status, person in ("unreachable", "stranger"), ("declined", "b"), ("treated", "new"):
        with pytest.raises(InputError, match="no offer"):
            ledger.mark(status, [person])


def test_a_ledger_saved_by_pandas_keeps_its_ids(tmp_path):
    ledger = Ledger().with_run(
        1, [LedgerEntry("offered", 1, id) for id in ("7", "007", "7.0")], seed="5"
    )
    path = saved(tmp_path / "term.csv", ledger)
    pd.read_csv(path).to_csv(path, index=False)
    assert read_ledger(path) == ledger


def test_a_sheet_of_notes_is_not_lost(tmp_path):
    book = openpyxl.load_workbook(path := saved(tmp_path / "term.xlsx", term()))
    book.create_sheet("notes")["A1"] = "Ring on Tuesdays"
    book.save(path)
    with pytest.raises(InputError, match="several sheets"), open_ledger(path):
        pass
