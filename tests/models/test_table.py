import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from forestall.base.errors import InputError
from forestall.tables.table import Table

DATA = {"id": ["007", "008", "009"], "Risk Score": [0.5, 0.25, 1.0], "sex": ["m", "f", "m"]}
MAKERS = {
    "lists": dict,
    "numpy": lambda data: {name: np.array(values) for name, values in data.items()},
    "pandas": pd.DataFrame,
    "pandas objects": lambda data: pd.DataFrame(data, dtype=object),
    "pandas nullable": lambda data: pd.DataFrame(data).convert_dtypes(),
    "pandas categories": lambda data: pd.DataFrame(data).astype("category"),
    "pandas index": lambda data: pd.DataFrame(data).set_index("id"),
    "polars": pl.DataFrame,
    "polars categories": lambda data: pl.DataFrame(data).cast({"sex": pl.Categorical}),
    "arrow": pa.table,
    "arrow arrays": lambda data: {name: pa.array(values) for name, values in data.items()},
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_every_kind_of_frame_gives_the_same_table(make):
    table = Table.of(make(DATA))
    assert table == Table.of(DATA) == pickle.loads(pickle.dumps(table))
    assert hash(table) == hash(Table.of(DATA))
    assert table.numbers("risk_score").tolist() == [0.5, 0.25, 1.0]
    assert table.texts("ID").tolist() == DATA["id"]
    codes, labels = table.groups("sex")
    assert (codes.tolist(), labels) == ([1, 0, 1], ("f", "m"))
    assert pd.DataFrame(dict(table.columns)).to_dict("list") == DATA


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_a_gap_names_its_row_and_column(make):
    table = Table.of(make({"id": [1, 2, 3], "x": [1, None, 3], "sex": ["m", "f", None]}))
    with pytest.raises(InputError, match=r"row 1 \(counting from 0\), column 'x', has no value"):
        table.numbers("x")
    with pytest.raises(InputError, match=r"row 2 .*'sex', has no value"):
        table.groups("sex")
    np.testing.assert_array_equal(table.numbers("x", gaps=True), [1, np.nan, 3])


@pytest.mark.parametrize(
    ("values", "first"),
    [
        (pd.cut(pd.Series([1, 3]), [0, 2, 4]), "(0, 2]"),
        (pd.Series(pd.period_range("2020", periods=2, freq="M")), "2020-01"),
        (pd.Series(["a", 1], dtype="category"), "a"),
        (pd.Series([0.5, 1], dtype="Sparse[float]"), "0.5"),
        (pl.Series([["a"], ["b"]]), "['a']"),
        (pl.Series([1, "a"], dtype=pl.Object), "1"),
        (np.array([b"a", b"b"]), "a"),
    ],
)
def test_unusual_types_read_as_they_print(values, first):
    assert Table.of({"x": values}).take([0]).groups("x")[1] == (first,)


def test_later_changes_do_not_reach_a_table():
    array, frame = np.array([1.0, 2.0]), pd.DataFrame({"x": [1.0, 2.0], "s": ["a", "b"]})
    tables = Table.of({"x": array}), Table.of(frame)
    array[0] = frame.loc[0, "x"] = 9
    frame.loc[0, "s"] = "z"
    assert tables[1].texts("s").tolist() == ["a", "b"]
    for table in (*tables, pickle.loads(pickle.dumps(tables[0]))):
        assert table.numbers("x").tolist() == [1, 2]
        with pytest.raises(ValueError, match="read-only"):
            table.columns["x"][0] = 5


def test_tables_differ_by_value():
    assert Table.of({"x": [1, np.nan]}) == Table.of({"x": [1.0, None]})
    assert Table.of({"x": [1, 2]}) != Table.of({"x": [1, 3]})
    assert Table.of({"x": ["01"]}) != Table.of({"x": ["1"]})


def test_numpy_input_does_not_import_pandas():
    code = (
        "import sys, numpy; from forestall.tables.table import Table;"
        "t = Table.of({'x': numpy.ones(3), 'g': numpy.array(list('aba'))}).take([0, 1]);"
        "t.numbers('x'), t.groups('g'), t.flags('x'); print({'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        ([" 1.5 ", "+2", "−3", "1e-3", ".5", "5."], [1.5, 2, -3, 0.001, 0.5, 5]),
        (["0,5", "1,234", "1.000,25"], [0.5, 1.234, 1000.25]),
        (["1,234.5", "2,000", "12,34,567"], [1234.5, 2000, 1234567]),
        (["1\xa0234,5", "1’000"], [1234.5, 1000]),
        (["7%", "12.5 %"], [0.07, 0.125]),
        (["$5", "-$2.50", "(3)", "4 €"], [5, -2.5, -3, 4]),
        (["1.234"], [1.234]),
        (["０．２５", "１２％"], [0.25, 0.12]),
        (["Yes", "no", "TRUE", "n", "1"], [1, 0, 1, 0, 1]),
    ],
)
def test_numbers_as_people_spell_them(texts, values):
    assert Table.of({"x": texts}).numbers("x").tolist() == values


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["1", "1,234"], r"row 1 .* could mean 1234 or 1.234"),
        (["0.5", "0.25", "0,5"], r"row 2 .* another decimal mark"),
        (["1", "about 2"], r"row 1 .* 'about 2', which is not a number"),
        (["0.3", "yes"], r"row 1 .* 'yes', which is not a number"),
        (["1", "1e999"], r"row 1 .* not a finite number"),
        *(([text], "not a number") for text in ("1_0", "1 2", "1.2.3", "--1", "$", "0x10", "5²")),
    ],
)
def test_doubtful_numbers_are_not_guessed(texts, message):
    with pytest.raises(InputError, match=message):
        Table.of({"x": texts}).numbers("x")


def test_flags_are_only_two_values():
    assert Table.of({"x": ["Y", "false"]}).flags("x").tolist() == [True, False]
    with pytest.raises(InputError, match=r"row 1 .* holds '2'"):
        Table.of({"x": [1, 2]}).flags("x")


def test_groups_merge_spellings_and_ids_do_not():
    table = Table.of({"g": [" Male", "male", "male.", "male", "Female"], "n": [10, 2, 2.0, 1, 1]})
    codes, labels = table.groups("g")
    assert (codes.tolist(), labels) == ([1, 1, 1, 1, 0], ("Female", "male"))
    assert table.groups("g", exact=True)[1] == ("Female", "Male", "male", "male.")
    assert table.groups("n")[1] == ("1", "2", "10")
    with pytest.raises(InputError, match=r"row 1 .* 'NA', which marks a missing value"):
        Table.of({"g": ["none", "NA"]}).groups("g")


def test_long_ids_among_floats_are_not_rounded():
    assert Table.of({"id": [2**53 + 1, np.nan]}).texts("id").tolist() == [str(2**53 + 1), ""]


def test_rows_keep_their_numbers():
    table = Table.of({"x": ["1", "2", "3", "x"]}).take(np.array([False, True, True, True]))
    assert len(table.take([])) == 0
    with pytest.raises(InputError, match="row 3 "):
        table.take([2, 0]).numbers("x")


def test_a_new_column_never_costs_an_old_one():
    table = Table.of({"P": [1], "p_input": [2]}).with_columns({"p": [3]})
    assert {name: c.tolist() for name, c in table.columns.items()} == {
        "P_input_input": [1],
        "p_input": [2],
        "p": [3],
    }


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: Table.of(DATA).numbers("risk scor"), "Did you mean 'Risk Score'"),
        (lambda: Table.of({"a b": [1], "A_B": [2]}).numbers("ab"), "could be any of"),
        (lambda: Table.of({"a": [1], "b": [1, 2]}), "same number of rows"),
        (lambda: Table.of({"a": 1}), "one value for each row"),
        (lambda: Table.of({"a": np.ones((2, 2))}), "one value for each row"),
        (lambda: Table.of("people.csv"), "read_table"),
        (lambda: Table.of(pd.DataFrame([[1, 2]], columns=["a", "a"])), "two columns"),
        (lambda: Table.of(DATA).with_columns({"p": [1]}), "must have 3 rows"),
    ],
)
def test_bad_input_is_named(action, message):
    with pytest.raises(InputError, match=message):
        action()


def test_ids_in_an_unnamed_index_are_kept():
    frame = pd.DataFrame({"risk": [0.1, 0.2]}, index=["a7", "b8"])
    assert Table.of(frame).texts("index").tolist() == ["a7", "b8"]
    assert Table.of(frame.reset_index(drop=True)[1:]).names == ("risk",)


def test_a_table_cannot_be_changed_through_what_it_returns_or_was_given():
    given = np.array([1.0, 0.0])
    for table in (Table.of({"x": given}), Table.of(pa.table({"x": given}))):
        given[0] = 9  # Arrow shares NumPy's memory
        returned = table.columns["x"], table.numbers("x"), table.groups("x")[0], table.row_numbers
        for array in returned:
            with pytest.raises(ValueError, match="WRITEABLE"):
                array.setflags(write=True)
        with pytest.raises(TypeError):
            table.stored["x"] = None
        assert table.numbers("x").tolist() == [1, 0]
        given[0] = 1


def test_a_mutable_cell_is_copied():
    cell = ["a"]
    table = Table.of({"x": [cell, None]})
    cell.append("b")
    assert table.texts("x").tolist() == ["['a']", ""]


def test_accountants_numbers():
    texts = [" $ (50.00)", "($1,200.50)", "(7.5) €", " $ -   ", " $ 3.00 "]
    assert Table.of({"x": texts}).numbers("x").tolist() == [-50, -1200.5, -7.5, 0, 3]


@pytest.mark.parametrize("words", ["WAHR FALSCH", "Ja Nein", "VRAI FAUX", "Sí No", "ИСТИНА ЛОЖЬ"])
def test_flags_in_other_languages(words):
    table = Table.of({"x": words.split()})
    assert (table.flags("x").tolist(), table.numbers("x").tolist()) == ([True, False], [1, 0])


def test_na_is_a_label_only_among_other_codes():
    assert Table.of({"g": ["EU", "NA", "APAC"]}).groups("g")[1] == ("APAC", "EU", "NA")
    for others in (["F", "M"], ["TRUE", "FALSE"], ["north"], []):
        with pytest.raises(InputError, match="marks a missing value"):
            Table.of({"g": [*others, "NA"]}).groups("g")


@pytest.mark.parametrize(
    ("method", "text", "cause"),
    [
        *(("groups", text, "spreadsheet's error") for text in ("#REF!", "#DIV/0!", "#NAME?")),
        ("numbers", "#BEZUG!", "spreadsheet's error"),
        ("numbers", "2024-03-01", "is a date"),
        ("numbers", "01.03.2024", "is a date"),
        ("flags", "maybe", "is not 1 or 0, yes or no"),
    ],
)
def test_a_refusal_gives_the_true_cause(method, text, cause):
    with pytest.raises(InputError, match=f"row 1 .*{cause}"):
        getattr(Table.of({"x": ["1", text]}), method)("x")


def test_series_are_matched_by_label():
    risk, cost = pd.Series({"ann": 0.1, "bo": 0.9}), pd.Series({"bo": 5, "ann": 2})
    assert Table.of({"risk": risk, "cost": cost}).numbers("cost").tolist() == [2, 5]
    assert Table.of({"id": ["bo", "ann"], "risk": risk}).numbers("risk").tolist() == [0.9, 0.1]
    framed = Table.of(risk.to_frame("risk"))
    assert framed.with_columns({"cost": cost}).numbers("cost").tolist() == [2, 5]
    x = pd.Series([3, 1, 2])
    assert Table.of({"x": x, "y": x.sort_values()}).numbers("y").tolist() == [3, 1, 2]


@pytest.mark.parametrize("index", [["ann", "cy"], ["ann", "ann"], [0, 1]])
def test_series_with_other_labels_are_refused(index):
    columns = {"risk": pd.Series({"ann": 0.1, "bo": 0.9}), "cost": pd.Series([5, 2], index)}
    with pytest.raises(InputError, match="column 'cost' is matched by label, but it lacks"):
        Table.of(columns)
