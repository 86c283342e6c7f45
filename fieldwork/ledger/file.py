"""A ledger in a file that one run at a time may change.

Hidden files lie beside it. One is the lock. One counts the runs written so far, which shows when
the ledger was replaced by an older copy, as by a spreadsheet that was open during a run. A third
exists only while a list is being written, and shows that a run was cut off before it appeared.
"""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...base.atomic import PathLike, check_target, replacing
from ...base.errors import InputError
from ...base.report import Columns
from ...tables.files import check_format, read_table, write_batches, write_table
from . import Ledger

WAIT = 60.0  # seconds


def read_ledger(path: PathLike) -> Ledger:
    """Read a ledger, to look at. To change it, use `open_ledger`.

    Args:
        path: A .csv, .tsv, .xlsx or .parquet file.

    Raises:
        InputError: If the file is missing, is not a ledger, or contradicts itself.
    """
    return Ledger.of(read_table(path))


class LedgerFile:
    """A ledger's file, while `open_ledger` holds its lock.

    Attributes:
        path: The file.
        ledger: What it holds. It is empty if there is no file yet.
        unlisted_runs: The runs that saved offers, but were cut off before their list appeared.
        lost_from_step: If the file was written before and is gone, the first step that it had.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._counter, self._pending = _beside(path, "runs"), _beside(path, "pending")
        self._stamp = _stamp_of(path)
        written = _read_note(self._counter)
        self.ledger = self._read(written.get("runs"))
        self.lost_from_step: int | None = None if self._stamp else written.get("first_step")
        self.unlisted_runs = self._runs_cut_off()

    def save(self, ledger: Ledger) -> None:
        """Replace the file's contents, whole or not at all.

        Args:
            ledger: A later state of the ledger that was read, such as `roster(...).ledger`.

        Raises:
            InputError: If `ledger` has fewer runs than the file, or another program has saved
                the file since it was read.
        """
        if ledger.runs < self.ledger.runs:
            raise InputError(f"cannot write {self.path}: it has runs that this ledger lacks.")
        if _stamp_of(self.path) != self._stamp:
            raise InputError(f"{self.path} was saved by another program meanwhile. Run again.")
        if ledger != self.ledger:
            write_table(ledger.columns(), self.path)
            self.ledger, self._stamp = ledger, _stamp_of(self.path)
        if ledger.latest:
            first_step = min(
                (entry.step or 0 for entry in ledger.entries if entry.run), default=None
            )
            _write_note(self._counter, runs=ledger.runs, first_step=first_step)

    def save_with_list(
        self, ledger: Ledger, people: Columns, out: Path | None, *, overwrite: bool = False
    ) -> None:
        """Draft a list, save the ledger, and only then let the list appear.

        So wherever a run is cut off, no list exists whose people the ledger lacks. If it is cut off
        before the list appears, the next run finds it in `unlisted_runs`.

        Args:
            ledger: As for `save`.
            people: The list. It must include the offers of `unlisted_runs`.
            out: The list's file, or None if it is shown in some other way.
            overwrite: Whether the list may replace a file.

        Raises:
            InputError: As for `save`, or if the list cannot be written.
        """

        def people_then_ledger(out: Path) -> Iterator[Columns]:
            yield people
            runs = [*self.unlisted_runs, *range(self.ledger.runs + 1, ledger.runs + 1)]
            _write_note(self._pending, runs=runs, out=str(out.absolute()), before=_stamp_of(out))
            self.save(ledger)  # `write_batches` publishes its file after the last batch

        if out:
            write_batches(people_then_ledger(out), out, overwrite=overwrite)
        else:
            self.save(ledger)
        self._pending.unlink(missing_ok=True)
        self.unlisted_runs = []

    def _read(self, written: int | None) -> Ledger:
        if not self.path.exists():
            return Ledger()
        ledger = read_ledger(self.path) if self.path.stat().st_size else Ledger()
        if ledger.entries and self.path.suffix.lower() == ".xlsx":
            _check_one_sheet(self.path)
        if written is not None and ledger.runs < written:
            raise InputError(
                f"{self.path} ends at run {ledger.runs}, but {written} runs were written to it, so"
                " people could be treated twice. Was it open in a spreadsheet during a run? Restore"
                f" the later copy. Or delete {self._counter}, and give the rosters made since with"
                " --earlier."
            )
        return replace(ledger, latest=written is not None)

    def _runs_cut_off(self) -> list[int]:
        if not (pending := _read_note(self._pending)):
            return []
        appeared = _stamp_of(Path(pending["out"])) not in (None, pending["before"])
        overtaken = self.ledger.runs > max(pending["runs"], default=0)
        saved = [run for run in pending["runs"] if run <= self.ledger.runs]
        if appeared or overtaken or not saved:
            self._pending.unlink()
            return []
        return saved


@contextmanager
def open_ledger(path: PathLike, wait: float = WAIT) -> Iterator[LedgerFile]:
    """Lock a ledger's file and read it. The file is made when it is first saved.

    Args:
        path: A .csv, .tsv, .xlsx or .parquet file.
        wait: How many seconds to wait for another run to finish with it. The default is 60.

    Yields:
        The file, with its `ledger` and a method `save`. Nothing is written unless that is called.

    Raises:
        InputError: If the wait runs out, the file is not a sound ledger, or it is older than the
            last one written here.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     with open_ledger(f"{folder}/term.csv") as file:
        ...         file.save(file.ledger.mark("ineligible", ["007"]))
        ...     read_ledger(f"{folder}/term.csv").ruled_out(step=1)
        {'007'}
    """
    from filelock import FileLock, Timeout

    check_format(path)
    target = check_target(path)
    lock = FileLock(_beside(target, "lock"))
    try:
        lock.acquire(timeout=wait)
    except Timeout:
        raise InputError(f"another run is using {path}. Try again when it has finished.") from None
    except OSError as error:
        raise InputError(f"cannot lock {path}: {error.strerror or error}.") from error
    try:
        yield LedgerFile(target)
    finally:
        lock.release()


def _beside(path: Path, ending: str) -> Path:
    real = path.resolve()  # so that a link and its file share one lock
    return real.with_name(f".{real.name}.{ending}")


def _stamp_of(path: Path) -> list[int] | None:
    """What changes whenever a file is saved, or None if there is no file."""
    if not path.exists():
        return None
    status = path.stat()
    return [status.st_mtime_ns, status.st_size]


def _read_note(path: Path) -> dict[str, Any]:
    """What one of the hidden files says. One that is missing or damaged says nothing."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def _write_note(path: Path, **facts: object) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(facts), "ascii")


def _check_one_sheet(path: Path) -> None:
    from openpyxl import load_workbook

    with closing(load_workbook(path, read_only=True)) as book:
        if len(book.sheetnames) > 1:
            raise InputError(
                f"{path} has several sheets, and saving the ledger would lose the others. Move"
                " them to a workbook of their own."
            )
