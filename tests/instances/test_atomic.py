import errno

import pytest

from forestall.instances.atomic import replacing
from forestall.models import InputError


@pytest.mark.parametrize(
    ("stop", "raised"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt),
        (OSError(errno.ENOSPC, "No space left"), InputError),
    ],
)
def test_an_unfinished_write_leaves_things_as_they_were(tmp_path, stop, raised):
    target = tmp_path / "plan.csv"
    target.write_text("earlier")
    with pytest.raises(raised), replacing(target) as draft:
        draft.write_text("half")
        raise stop
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("plan.csv", "earlier")
    ]


def test_an_input_is_never_replaced_even_through_a_link(tmp_path):
    (tmp_path / "in.csv").write_text("data")
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.csv")
    with (
        pytest.raises(InputError, match="it is an input"),
        replacing(tmp_path / "link.csv", [tmp_path / "in.csv"]),
    ):
        pass
