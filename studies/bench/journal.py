"""The runs made so far: one line of JSON each, on disk as soon as the run ends."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import get_type_hints

from ...base.errors import InputError
from .run import RunRecord

FORMAT_VERSION = 1
_OPENING = '{"forestall": "bench", '


def read_journal(path: Path) -> dict[str, RunRecord]:
    """Return each run by its key. A line that was cut short, as by a power cut, is skipped."""
    if not path.exists():
        return {}
    runs = {}
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), start=1):
        if not (line.startswith(_OPENING) or _OPENING.startswith(line.strip())):
            raise _not_a_journal(path, number)
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            continue
        try:
            run = RunRecord(**record["run"])
            if record["version"] != FORMAT_VERSION or not _has_right_types(run):
                raise _not_a_journal(path, number)
            runs[record["key"]] = run
        except (KeyError, TypeError):
            raise _not_a_journal(path, number) from None
    return runs


def append_run(path: Path, key: str, names: tuple[str, str], run: RunRecord) -> None:
    """Add a run. The instance's and solver's names are there for whoever reads the file."""
    record = {"forestall": "bench", "version": FORMAT_VERSION, "key": key, "of": names}
    with path.open("ab+") as file:
        file.seek(max(file.tell() - 1, 0))
        line_end = b"" if file.read(1) in (b"", b"\n") else b"\n"
        file.write(line_end + json.dumps({**record, "run": asdict(run)}).encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())


def _has_right_types(run: RunRecord) -> bool:
    for name, kind in get_type_hints(RunRecord).items():
        value = getattr(run, name)
        if not (isinstance(value, kind) or (type(value) is int and isinstance(0.0, kind))):
            return False
    return True


def _not_a_journal(path: Path, line: int) -> InputError:
    return InputError(
        f"line {line} of {path} is not a benchmark's run, in version {FORMAT_VERSION} of the"
        " format. Move that file, or choose another name."
    )
