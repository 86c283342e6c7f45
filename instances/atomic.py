"""Writing a file so that it appears whole or not at all, and never in place of an input."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ..models.errors import InputError

PathLike = str | os.PathLike[str]


def check_target(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    """The path to write, once it is known to be a file in an existing folder and not an input."""
    target = Path(path)
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {target}: it is not a file. Give a file name.")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {target}: there is no folder {target.parent}.")
    if target.exists() and any(Path(p).exists() and target.samefile(p) for p in inputs):
        raise InputError(f"cannot write {target}: it is an input. Choose another name.")
    return target


@contextmanager
def replacing(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a draft of the same name, which takes the target's place if the block ends well."""
    target = check_target(path, inputs).resolve()
    try:
        with TemporaryDirectory(dir=target.parent, prefix=".forestall-") as folder:
            draft = Path(folder, Path(path).name)
            yield draft
            if target.exists():  # a private file stays private
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}.") from error
