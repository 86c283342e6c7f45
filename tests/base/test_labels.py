import pandas as pd
import pytest

from forestall.base.labels import aligned, labels_of
from forestall.models import InputError


@pytest.mark.parametrize("kind", [pd.Series, dict])
def test_entries_come_in_the_order_of_the_labels(kind):
    caps = kind({"east": 10, "west": 90})
    assert aligned("caps", caps, ["west", "east"]).tolist() == [90, 10]


def test_a_frame_is_aligned_on_both_axes():
    frame = pd.DataFrame([[1, 2], [3, 4]], index=[2, 1], columns=["b", "a"])
    assert aligned("caps", frame, ["1", "2"], ["a", "b"]).tolist() == [[4, 3], [2, 1]]


def test_the_default_index_is_no_label_unless_it_matches():
    series = pd.Series([5, 6])
    assert labels_of(series) is None
    assert aligned("caps", series, [2, 1]).tolist() == [5, 6]
    assert aligned("caps", series, [1, 0]).tolist() == [6, 5]


@pytest.mark.parametrize(
    ("index", "fault"),
    [
        (["east", "West"], r"lacks \['west'\] and has the unknown \['West'\]"),
        (["east", "west", "east"], r"repeats \['east'\]"),
        ([1, 0], "lacks"),
    ],
)
def test_labels_that_do_not_match_are_refused(index, fault):
    with pytest.raises(InputError, match=f"caps is matched by label, but it {fault}"):
        aligned("caps", pd.Series(1.0, index), ["west", "east"])
