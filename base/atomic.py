"""Writing a file so that it appears whole or not at all, and never in place of an input."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import InputError

PathLike = str | os.PathLike[str]

# By default these end the process at once, with no `finally` run. Windows has no SIGHUP.
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_CANNOT_LOCK = (OSError, NotImplementedError)  # another process has it, or the drive has no locks


class TargetExists(InputError):
    """A file that had to be new is there already, perhaps written by another run just now."""


def check_target(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    """Return the path, once it is known to name a file in an existing folder and not an input."""
    target = Path(path)
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {target}: it is not a file. Give a file name.")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {target}: there is no folder {target.parent}.")
    if target.exists() and any(Path(p).exists() and target.samefile(p) for p in inputs):
        raise InputError(f"cannot write {target}: it is an input. Choose another name.")
    return target


@contextmanager
def replacing(
    path: PathLike, inputs: Iterable[PathLike] = (), *, overwrite: bool = True
) -> Iterator[Path]:
    """Yield a draft to write, which takes the target's name if the block ends without an error.

    An error, Ctrl-C or SIGTERM leaves the target as it was, and no draft behind. The draft of a
    process that was killed outright is removed by the next write to the same folder.

    Args:
        path: The file to write. The draft has the same name, in a hidden folder beside it.
        inputs: Files that must not be replaced.
        overwrite: If false, the file must be new. Of several processes that write it at once,
            exactly one succeeds.

    Raises:
        TargetExists: If `overwrite` is false and the file exists when the block ends.
        InputError: If the file is an input or cannot be written.
    """
    target = check_target(path, inputs).resolve()
    try:
        with _draft_folder(target.parent) as folder:
            draft = folder / Path(path).name
            yield draft
            if overwrite:
                if target.exists():  # a private file stays private
                    draft.chmod(target.stat().st_mode)
                draft.replace(target)
            elif not _publish_if_new(draft, target):
                raise TargetExists(f"{path} exists, and was left as it is. Choose another name.")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}.") from error


def _publish_if_new(draft: Path, target: Path) -> bool:
    """Give the draft the target's name, in one step that fails if the name is taken."""
    try:
        try:
            target.hardlink_to(draft)
        except OSError:  # FAT and some network drives have no links, so reserve the name first
            target.touch(exist_ok=False)
            draft.replace(target)
    except FileExistsError:
        return False
    return True


@contextmanager
def _draft_folder(parent: Path) -> Iterator[Path]:
    """A private folder that is removed afterwards, even if the process is told to stop."""
    from filelock import FileLock

    _remove_abandoned_drafts(parent)
    folder = parent / f".forestall-{secrets.token_hex(6)}"
    in_use = FileLock(folder.with_suffix(".lock"), timeout=0)

    def stop(number: int, _frame: object) -> None:
        _remove(folder)  # the signal may interrupt the `finally` below
        raise SystemExit(128 + number)

    # Only the main thread may set a handler, and one that the program has set is its own affair.
    in_main_thread = threading.current_thread() is threading.main_thread()
    handled = [n for n in _STOP_SIGNALS if in_main_thread and signal.getsignal(n) == signal.SIG_DFL]
    for number in handled:
        signal.signal(number, stop)
    try:
        with suppress(*_CANNOT_LOCK):
            in_use.acquire()
        folder.mkdir(mode=0o700)
        yield folder
    finally:
        in_use.release()
        _remove(folder)
        for number in handled:
            signal.signal(number, signal.SIG_DFL)


def _remove_abandoned_drafts(parent: Path) -> None:
    """Remove the draft folders whose lock is free, which shows that their process has ended."""
    from filelock import FileLock

    for folder in parent.glob(".forestall-" + "[0-9a-f]" * 12):
        with suppress(*_CANNOT_LOCK):
            with FileLock(folder.with_suffix(".lock"), timeout=0):
                pass
            _remove(folder)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        folder.with_suffix(".lock").unlink()
