"""The runs made so far: one line of JSON each, on disk as soon as the run ends."""

import json
import os
from dataclasses import asdict, fields
from pathlib import Path

from ...models.errors import InputError
from .run import Run

FORMAT_VERSION = 1
_OPENING = '{"forestall": "bench", '


def read_journal(path: Path) -> dict[str, Run]:
    """Each run by its key. A line that was cut short, by a power failure say, is passed over."""
    if not path.exists():
        return {}
    runs = {}
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), start=1):
        if not (line.startswith(_OPENING) or _OPENING.startswith(line.strip())):
            raise _foreign(path, number)
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            continue
        try:
            if record["version"] != FORMAT_VERSION or not _is_sound(run := Run(**record["run"])):
                raise _foreign(path, number)
            runs[record["key"]] = run
        except (KeyError, TypeError):
            raise _foreign(path, number) from None
    return runs


def append_run(path: Path, key: str, names: tuple[str, str], run: Run) -> None:
    """Add a run. The instance's and solver's names are there for whoever reads the file."""
    record = {"forestall": "bench", "version": FORMAT_VERSION, "key": key, "of": names}
    with path.open("ab+") as file:
        file.seek(max(file.tell() - 1, 0))
        mended = b"" if file.read(1) in (b"", b"\n") else b"\n"
        file.write(mended + json.dumps({**record, "run": asdict(run)}).encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())


def _is_sound(run: Run) -> bool:
    values = ((getattr(run, field.name), field.type) for field in fields(run))
    return all(isinstance(float(v) if type(v) is int else v, kind) for v, kind in values)  # type: ignore[arg-type]


def _foreign(path: Path, line: int) -> InputError:
    return InputError(
        f"line {line} of {path} is not a benchmark's run, in version {FORMAT_VERSION} of the"
        " format. Move that file, or choose another name."
    )
