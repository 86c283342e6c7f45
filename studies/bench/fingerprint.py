"""What a journal knows a run by: all that is sent to its process, and the source files behind it.

Equal values can pickle differently, and then a run is only made again. Different ones never match.
"""

import hashlib
import inspect
from collections.abc import Iterable
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from ..jobs import packed

_ROOT = Path(__file__).parents[2]


class Fingerprints:
    """Digests of values, for which each folder of source files is read once."""

    def __init__(self) -> None:
        self._folders: dict[Path, bytes] = {}
        solving = (_ROOT / name for name in ("base", "tables", "models", "solvers", "instances"))
        self._own_code = _digest(path for folder in solving for path in folder.rglob("*.py"))

    def of(self, *values: object) -> str:
        """Return sixteen hexadecimal digits.

        A function or a class counts with every Python file in its own folder, which it may use.
        """
        packed(values)  # for its message, if they cannot be sent
        pickler = _NotingFolders(content := BytesIO())
        pickler.dump(values)
        folders = sorted(pickler.folders)
        for folder in folders:
            if folder not in self._folders:
                self._folders[folder] = _digest(folder.glob("*.py"))
        sources = [self._own_code, *(self._folders[folder] for folder in folders)]
        return hashlib.sha256(b"".join([content.getvalue(), *sources])).hexdigest()[:16]


class _NotingFolders(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes where the code that it meets was written."""

    def __init__(self, file: BytesIO) -> None:
        super().__init__(file)
        self.folders: set[Path] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType | type | ModuleType):
            with suppress(TypeError, OSError):  # it is built in, or was typed at a prompt
                self.folders.add(Path(inspect.getfile(value)).resolve().parent)
        return super().reducer_override(value)


def _digest(files: Iterable[Path]) -> bytes:
    contents = (path.read_bytes() for path in sorted(files) if path.is_file())
    return hashlib.sha256(b"\0".join(contents)).digest()
