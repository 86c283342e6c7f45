"""A ledger in a file that one run at a time may change.

Two hidden files lie beside it. One is the lock. The other counts the runs written so far, which
shows when the ledger was replaced by an older copy, as by a spreadsheet that was open during a run.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from ..models.errors import InputError
from ..models.ledger import Ledger
from .atomic import PathLike, check_target, replacing
from .tables import check_format, read_table, write_table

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
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._counter = _beside(path, "runs")
        self._stamp = self._current_stamp()
        self.ledger = self._read()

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
        if self._current_stamp() != self._stamp:
            raise InputError(f"{self.path} was saved by another program meanwhile. Run again.")
        if ledger != self.ledger:
            write_table(ledger.columns(), self.path)
            self.ledger, self._stamp = ledger, self._current_stamp()
        if ledger.latest:
            with replacing(self._counter) as draft:
                draft.write_text(f"{ledger.runs}\n", "ascii")

    def _read(self) -> Ledger:
        if not self.path.exists():
            self._counter.unlink(missing_ok=True)  # of an earlier ledger by this name
            return Ledger()
        ledger = read_ledger(self.path) if self.path.stat().st_size else Ledger()
        if ledger.entries and self.path.suffix.lower() == ".xlsx":
            _check_one_sheet(self.path)
        written = self._runs_written()
        if written is not None and ledger.runs < written:
            raise InputError(
                f"{self.path} ends at run {ledger.runs}, but {written} runs were written to it, so"
                " people could be treated twice. Was it open in a spreadsheet during a run? Restore"
                f" the later copy. Or delete {self._counter}, and give the rosters made since with"
                " --earlier."
            )
        return replace(ledger, latest=written is not None)

    def _runs_written(self) -> int | None:
        try:
            return int(self._counter.read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def _current_stamp(self) -> tuple[int, int] | None:
        if not self.path.exists():
            return None
        status = self.path.stat()
        return status.st_mtime_ns, status.st_size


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


def _check_one_sheet(path: Path) -> None:
    from openpyxl import load_workbook

    with closing(load_workbook(path, read_only=True)) as book:
        if len(book.sheetnames) > 1:
            raise InputError(
                f"{path} has several sheets, and saving the ledger would lose the others. Move"
                " them to a workbook of their own."
            )
