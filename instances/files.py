"""Reading and writing instance files."""

import os
import re
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..base import fields
from ..base.atomic import PathLike, check_target, replacing
from ..base.errors import InputError, unknown
from ..models.targeting.problem import LearningTargeting
from ..tables.files import is_table, read_table, write_table
from ..tables.table import Table
from .documents import Instance, from_document, to_document
from .schema import keyed

BUNDLED = Path(__file__).parent / "bundled"
MOST_BYTES = 50_000_000

_WIDTH = 100
# A list of numbers or words, as tomli_w writes it: the opening, a line for each item, the close.
_PLAIN_LIST = re.compile(r"^( *)(.*)\[\n((?: +[^\s\[\]{].*,\n)+) *\]", re.MULTILINE)


def load(source: PathLike) -> Instance:
    """Read a problem from an instance file.

    Args:
        source: A TOML file or, if there is no such file, the name of a bundled instance.

    Returns:
        The problem, of the class that the file's `problem` key names.

    Raises:
        InputError: The file cannot be read, or a key is unknown or malformed. The message names it.

    Example:
        >>> load("dropout").horizon
        12
    """
    return load_reading(source, lambda _: {})


def load_reading(source: PathLike, usual: Callable[[Path], Mapping[str, str]]) -> Instance:
    """As `load`. `usual` gives a data file's encoding or sheet, where the instance names none."""
    path = locate(source)

    def read_data(name: object) -> Table:
        data = path.parent / fields.text("data", name).replace("\\", "/")
        return read_table(data, **{**usual(data), **reading})

    try:
        document = keyed(_parse(path))
        options = ("encoding", "sheet") if "data" in document else ()  # these say how to read it
        reading = {key: document.pop(key) for key in options if key in document}
        problem = from_document(document, read_data)
    except InputError as error:
        raise type(error)(f"{path.name}: {error}") from error
    return problem


def save(problem: Instance, path: PathLike, comment: str = "") -> None:
    """Write an instance file that `load` turns back into the same problem.

    Args:
        problem: The problem. A table that is in no file yet goes beside it, as NAME-data.csv.
        path: The file, whose name ends in `.toml`. It is replaced whole or not at all.
        comment: Text for the top of the file.

    Raises:
        InputError: The problem holds a Python function, or the file would be over 50 MB.
    """
    import tomli_w

    target = check_target(path)
    check_name(target)
    data = None
    if isinstance(problem, LearningTargeting):
        to_document(problem)  # so that a problem that cannot be saved leaves no data file behind
        data = Path(os.path.relpath(_data_file(problem.table, target), target.parent)).as_posix()
    header = "".join(f"# {line}\n" for line in comment.splitlines() if line.isprintable())
    content = (header + _in_rows(tomli_w.dumps(to_document(problem, data)))).encode()
    _check_size(len(content))
    with replacing(target) as draft:
        draft.write_bytes(content)


def check_name(path: Path) -> None:
    """Refuse a name that `save` would not write to."""
    if path.suffix.lower() != ".toml":
        raise InputError(f"{path}: an instance file's name must end in .toml.")


def locate(source: PathLike) -> Path:
    """The file that `load` would read."""
    path = Path(source)
    names = {file.stem: file for file in sorted(BUNDLED.glob("*.toml"))}
    if os.path.isfile(path):  # noqa: PTH113 (`Path.is_file` raises on a name that is too long)
        return path
    if path.suffix or len(path.parts) != 1:
        hint = f" For the bundled instance, write {path.stem}." * (path.stem in names)
        raise InputError(f"cannot read {path}: there is no such file.{hint}")
    if path.name.casefold() not in names:
        raise unknown("file or bundled instance", path.name, names)
    return names[path.name.casefold()]


def inputs_of(source: PathLike, problem: Instance) -> list[Path]:
    """The files that loading this problem read, which no output may replace."""
    data = problem.table.source if isinstance(problem, LearningTargeting) else None
    return [locate(source), *([data] if data else [])]


def _parse(path: Path) -> dict[str, Any]:
    if is_table(path) and path.suffix.lower() != ".txt":
        raise InputError('this is a table. Give an instance, which can name it as data = "...".')
    _check_size(path.stat().st_size)
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError("an instance file is TOML, in UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        escape = "hex value" in str(error) or "'\\'" in str(error)
        hint = " In a path, write / in place of a backslash." * escape
        raise InputError(f"this is not valid TOML: {error}.{hint}") from error
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}.") from error


def _in_rows(toml: str) -> str:
    """Put each row of a matrix on one line, and fill the lines of any other list."""

    def joined(found: re.Match[str]) -> str:
        indent, key, items = found[1], found[2], [item.strip() for item in found[3].split("\n")]
        one_line = f"{indent}{key}[{' '.join(items).rstrip(', ')}]"
        if not key or len(one_line) <= _WIDTH:
            return one_line
        lines = [f"{indent}   "]
        for item in items[:-1]:
            if lines[-1].strip() and len(lines[-1]) + len(item) >= _WIDTH:
                lines.append(f"{indent}   ")
            lines[-1] += f" {item}"
        return "\n".join([f"{indent}{key}[", *lines, f"{indent}]"])

    return _PLAIN_LIST.sub(joined, toml)


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"an instance file may be up to {MOST_BYTES // 10**6} MB, not {size / 1e6:,.0f}."
            " Use longer steps, fewer groups or fewer risks."
        )


def _data_file(table: Table, instance: Path) -> Path:
    """A file that holds this table. One that holds anything else is never replaced."""
    beside = instance.with_name(f"{instance.stem}-data.csv")
    with suppress(InputError):
        if table.source and read_table(table.source) == table:
            return table.source
    if beside.exists():
        raise InputError(f"cannot write the data to {beside}, which exists. Choose another name.")
    write_table(table, beside)
    return beside
