import pytest

from forestall.base.errors import InputError
from forestall.instances.typed import typed_values


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0.1:0.3:0.1", [0.1, 0.2, 0.3]),
        ("2:5", [2, 3, 4, 5]),
        ("4:13:4, 52", [4, 8, 12, 52]),
        ("3:1:-1", [3, 2, 1]),
        ("1e-3:1:x10", [0.001, 0.01, 0.1, 1.0]),
        ("1:9:x2", [1, 2, 4, 8]),
        (".5, 1E-2", [0.5, 0.01]),
        ("true,false", [True, False]),
        ("total,max-min", ["total", "max-min"]),
        ("on,{a=1,b=2},1:2", ["on", {"a": 1, "b": 2}, 1, 2]),
        ("[1,2],[3]", [[1, 2], [3]]),
        ('"a,b",{kind="beta"}', ["a,b", {"kind": "beta"}]),
    ],
)
def test_values_and_ranges(text, values):
    assert repr(typed_values(text)) == repr(values)


@pytest.mark.parametrize(
    "text", ["", "1,,2", "0:1:0", "2:1", "0.1:0.5", "0:1:20", "0:1:x2", "1:2:x1", "0:1:1e-9", "[1,"]
)
def test_what_cannot_be_meant_is_refused(text):
    with pytest.raises(InputError):
        typed_values(text)
