import errno
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from forestall.base.atomic import TargetExists, replacing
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


@pytest.mark.parametrize("links", [True, False])
def test_of_two_writers_of_a_new_file_one_is_refused(tmp_path, monkeypatch, links):
    def unsupported(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not links:
        monkeypatch.setattr(Path, "hardlink_to", unsupported)
    target = tmp_path / "draw.csv"
    with pytest.raises(TargetExists), replacing(target, overwrite=False) as slower:
        slower.write_text("slower")
        with replacing(target, overwrite=False) as quicker:
            quicker.write_text("quicker")
    assert (list(tmp_path.iterdir()), target.read_text()) == ([target], "quicker")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process with no signal")
def test_sigterm_while_writing_leaves_nothing(tmp_path):
    code = (
        "import signal, sys; from forestall.base.atomic import replacing\n"
        "with replacing(sys.argv[1]) as draft:\n"
        "    draft.write_text('half'); signal.raise_signal(signal.SIGTERM)"
    )
    ended = subprocess.run([sys.executable, "-c", code, tmp_path / "plan.csv"], check=False)
    assert (list(tmp_path.iterdir()), ended.returncode) == ([], 128 + signal.SIGTERM)


def test_signal_handlers_are_put_back(tmp_path):
    before = signal.getsignal(signal.SIGTERM)
    with replacing(tmp_path / "plan.csv") as draft:
        draft.write_text("whole")
    assert signal.getsignal(signal.SIGTERM) == before


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGKILL")
def test_the_next_write_removes_a_killed_runs_draft_but_not_a_live_one(tmp_path):
    code = (
        "import sys; from forestall.base.atomic import replacing\n"
        "with replacing(sys.argv[1]) as draft:\n"
        "    draft.write_text('names'); print(draft, flush=True); input()"
    )
    (tmp_path / ".forestall-notes").mkdir()
    words, pipe = [sys.executable, "-c", code, tmp_path / "list.csv"], subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True) as writer:
        theirs = Path(writer.stdout.readline().strip())
        with replacing(tmp_path / "other.csv") as draft:
            draft.write_text("whole")
        writer.kill()
    assert theirs.read_text() == "names"
    with replacing(tmp_path / "list.csv") as draft:
        draft.write_text("whole")
    left = sorted(path.name for path in tmp_path.iterdir())
    assert left == [".forestall-notes", "list.csv", "other.csv"]
