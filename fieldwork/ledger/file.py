"""A ledger in a file that one run at a time may change.

Three hidden files lie beside it. One is the lock. One is a backup of the ledger as last written.
No run takes its history from that: it only shows that the ledger has lost a run or a column since,
and holds the controls and marks that were lost, which no list has. The third exists only while a
list is being written, and shows that a run was cut off before its list appeared.
"""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from ...base.atomic import PathLike, check_target, replacing
from ...base.errors import InputError
from ...base.report import Columns
from ...tables.files import check_format, drafted_table, read_table, write_table
from ...tables.table import Table
from . import layout
from .entry import RUN, LedgerEntry
from .ledger import Ledger

WAIT = 60.0  # seconds
_FOR_EVERYONE = 0o666  # the lock holds nothing, and colleagues must be able to take it

# A ledger with no use for a column leaves it out, so only the backup shows that one was deleted, or
# that a user's own has taken its name. People who are added by hand may need the last two.
_SET_BY_RUNS = ("stratum", "cluster", "order", "cost", "seed", "budget")
_DECISIVE = (*_SET_BY_RUNS, "group", "treatment")


class _Run(NamedTuple):
    """What tells a run from the one of that number in another copy, and that no user corrects."""

    number: int
    step: int | None
    seed: str


def read_ledger(path: PathLike, *, encoding: str | None = None, sheet: str | None = None) -> Ledger:
    """Read a ledger, to look at. To change it, use `open_ledger`.

    Args:
        path: A .csv, .tsv, .xlsx or .parquet file.
        encoding: As for `read_table`.
        sheet: As for `read_table`.

    Raises:
        InputError: If the file is missing, is not a ledger, or contradicts itself.
    """
    return Ledger.of(read_table(path, encoding=encoding, sheet=sheet))


class LedgerFile:
    """A ledger's file. Reading it changes nothing; to save, get it from `open_ledger`.

    Attributes:
        path: The file.
        ledger: What it holds. It is empty if there is no file yet.
        unlisted_runs: The runs that saved offers, but were cut off before their list appeared.
    """

    def __init__(self, path: Path, **reading: str | None) -> None:
        self.path = path
        self._backup, self._pending = _beside(path, "last.csv"), _beside(path, "pending")
        self._stamp = _stamp_of(path)
        is_filled = path.exists() and path.stat().st_size > 0
        table = read_table(path, **reading) if is_filled else None
        self.ledger = Ledger() if table is None else Ledger.of(table)
        if is_filled and path.suffix.lower() == ".xlsx":
            _check_one_sheet(path)
        self._runs_in_backup = self._checked_against_backup(table)
        self.unlisted_runs = self._runs_cut_off()

    def save(self, ledger: Ledger) -> None:
        """Replace the file's contents, whole or not at all.

        Args:
            ledger: A later state of the ledger that was read, such as `roster(...).ledger`.

        Raises:
            InputError: If `ledger` lacks one of the file's runs, or another program has saved
                the file since it was read.
        """
        ledger = Ledger.of(ledger)
        runs = _runs_among(ledger.entries)
        if not runs >= _runs_among(self.ledger.entries):
            raise InputError(
                f"cannot write {self.path}: it has runs that this ledger lacks. Start from the"
                " file's own ledger, or save file.ledger.merged(ledger) to keep both."
            )
        if _stamp_of(self.path) != self._stamp:
            raise InputError(f"{self.path} was saved by another program meanwhile. Run again.")
        if ledger == self.ledger and runs == self._runs_in_backup:
            return
        write_table(columns := ledger.columns(), self.path)
        self.ledger, self._stamp = ledger, _stamp_of(self.path)
        with drafted_table([columns], self._backup) as draft:
            shutil.copymode(self.path, draft)  # as private as the ledger
        shutil.copymode(self.path, self._backup)  # even if an older backup was less so
        self._runs_in_backup = runs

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
        if out is None:
            self.save(ledger)
        else:
            runs = [*self.unlisted_runs, *range(self.ledger.runs + 1, ledger.runs + 1)]
            with drafted_table([people], out, overwrite=overwrite):
                pending = {"runs": runs, "out": str(out.absolute()), "before": _stamp_of(out)}
                with replacing(self._pending) as draft:
                    draft.write_text(json.dumps(pending), "ascii")
                self.save(ledger)
        self._pending.unlink(missing_ok=True)
        self.unlisted_runs = []

    def _checked_against_backup(self, table: Table | None) -> set[_Run]:
        """The backup's runs, once the file's `table` is known to have lost nothing of them."""
        if not self._backup.exists():
            return set()
        try:
            backup = read_table(self._backup)
            runs = _runs_among(layout.from_table(backup.take(backup.texts("status") == RUN)))
        except InputError as error:
            raise InputError(
                f"the backup of {self.path} cannot be read: {error} If the ledger is the latest"
                f" copy, delete {self._backup}"
            ) from error
        own_runs = _runs_among(self.ledger.entries)
        # An older copy may lack a column just because its runs had no use for it.
        same_steps = {(r.number, r.step) for r in runs} <= {(r.number, r.step) for r in own_runs}
        if table is not None and same_steps:
            for name in (name for name in _DECISIVE if name in backup and name not in table):
                raise InputError(
                    f"{self.path} has lost its column {name!r}, which later runs and estimates"
                    f" read. Put it back. The ledger as last written is {self._backup}"
                )
        if lost := runs - own_runs:
            raise self._lost(min(run.number for run in lost), max(run.number for run in runs))
        if table is not None and own_runs == runs:
            for name in (name for name in _SET_BY_RUNS if name in table and name not in backup):
                raise InputError(
                    f"{self.path} has gained a column {name!r}, and a ledger has its own meaning"
                    " for that name. Rename the column."
                )
        return runs

    def _lost(self, first: int, last: int) -> InputError:
        kept = self.path.with_name(f"{self.path.stem}-at-run-{last}.csv")
        if self.path.exists():
            cause = (
                f"lacks run {first} as it was written, so people could be treated twice. Was it"
                " open in a spreadsheet during a run? To keep both its edits and the lost runs"
            )
        else:
            cause = (
                "is gone, but its backup is there. If it was moved, give the latest copy of the"
                " term's ledger. For a new term, choose another name. If it was lost"
            )
        return InputError(
            f"{self.path} {cause}, rename {self._backup} to {kept} and run again with"
            f" --earlier {kept}"
        )

    def _runs_cut_off(self) -> list[int]:
        try:
            pending = json.loads(self._pending.read_bytes())
        except (FileNotFoundError, ValueError):
            return []
        appeared = _stamp_of(Path(pending["out"])) not in (None, pending["before"])
        last = max(pending["runs"], default=0)
        overtaken = any(entry.step and (entry.run or 0) > last for entry in self.ledger.entries)
        saved = [run for run in pending["runs"] if run <= self.ledger.runs]
        return [] if appeared or overtaken else saved


@contextmanager
def open_ledger(
    path: PathLike, wait: float = WAIT, *, encoding: str | None = None, sheet: str | None = None
) -> Iterator[LedgerFile]:
    """Lock a ledger's file and read it. The file is made when it is first saved.

    Args:
        path: A .csv, .tsv, .xlsx or .parquet file.
        wait: How many seconds to wait for another run to finish with it. The default is 60.
        encoding: As for `read_table`. A text file is always saved as UTF-8.
        sheet: As for `read_table`.

    Yields:
        The file, with its `ledger` and a method `save`. Nothing is written unless that is called.

    Raises:
        InputError: If the wait runs out, the file is not a sound ledger, or it is gone or lacks a
            run that was written here.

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
    lock = FileLock(_beside(target, "lock"), mode=_FOR_EVERYONE)
    try:
        lock.acquire(timeout=wait)
    except Timeout:
        raise InputError(f"another run is using {path}. Try again when it has finished.") from None
    except OSError as error:
        raise InputError(f"cannot lock {path}: {error.strerror or error}.") from error
    try:
        file = LedgerFile(target, encoding=encoding, sheet=sheet)
        if not file.unlisted_runs:
            _beside(target, "pending").unlink(missing_ok=True)
        yield file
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


def _runs_among(entries: Iterable[LedgerEntry]) -> set[_Run]:
    return {_Run(e.run, e.step, e.seed) for e in entries if e.status == RUN and e.run}


def _check_one_sheet(path: Path) -> None:
    from openpyxl import load_workbook

    with closing(load_workbook(path, read_only=True)) as book:
        if len(book.sheetnames) > 1:
            raise InputError(
                f"{path} has several sheets, and saving the ledger would lose the others. Move"
                " them to a workbook of their own."
            )
