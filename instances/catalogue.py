"""The bundled instances and tables."""

import shutil
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..base import fields
from ..base.atomic import PathLike, check_target, replacing
from ..base.errors import InputError
from ..base.report import Columns, Report, records
from ..tables.files import first_part, is_table
from ..tables.records import check_replacement
from ..tables.table import Table
from .files import BUNDLED


@dataclass(frozen=True, eq=False, repr=False)
class Catalogue(Report):
    """Bundled files and, if they were copied out, where they went."""

    files: tuple[Path, ...]
    copies: tuple[Path, ...] = ()

    @property
    def title(self) -> str:
        return "Bundled instances and tables"

    def facts(self) -> Mapping[str, object]:
        return {"copied to": ", ".join(map(str, self.copies)) or None}

    def tables(self) -> Mapping[str, Columns]:
        described = [_describe(file) for file in self.files]
        return {
            "Files": {
                "name": [file.stem for file in self.files],
                "problem": [problem for problem, _ in described],
                "about": [about for _, about in described],
            }
        }

    def fields(self) -> Mapping[str, object]:
        return {"instances": records(self.columns()), "copies": [str(c) for c in self.copies]}


def bundled() -> Catalogue:
    """Everything that is bundled, instances first."""
    return Catalogue((*sorted(BUNDLED.glob("*.toml")), *sorted(BUNDLED.glob("*.csv"))))


def copy_bundled(name: str, path: PathLike | None = None, force: bool = False) -> Catalogue:
    """Copy a bundled file out, to edit it. An instance brings its data.

    Args:
        name: A name that `bundled` lists.
        path: Where to write it. By default, under its own name in the current folder.
        force: Whether to replace a file that is there, unless it is a draw, a roster or a ledger.

    Returns:
        A list of the files written.

    Raises:
        InputError: The name is unknown, or the file exists.
    """
    files = bundled().files
    stem = fields.choice(
        "bundled name", name.removesuffix(".toml").removesuffix(".csv"), (f.stem for f in files)
    )
    wanted = Path(path or name).suffix.lower()
    matches = [file for file in files if file.stem == stem and wanted in ("", file.suffix)]
    if not matches:
        endings = " or ".join(file.suffix for file in files if file.stem == stem)
        raise InputError(f"a copy of {stem} must end in {endings}.")
    target = Path(path or ".")
    if not (target.suffix or target.is_dir()):
        raise InputError(f"there is no folder {target}. Make it, or name a file.")
    copies = {matches[0]: target / matches[0].name if target.is_dir() else target}
    if matches[0].suffix == ".toml" and (data := _document(matches[0]).get("data")):
        copies[BUNDLED / data] = copies[matches[0]].with_name(data)
    for source, copy in copies.items():
        if not check_target(copy, files).exists() or copy.read_bytes() == source.read_bytes():
            continue
        if is_table(copy):
            check_replacement(copy, first_part(copy), Table.of({}))
        if not force:
            raise InputError(f"{copy} exists. Choose another name or folder, or add --force.")
    for source, copy in copies.items():
        with replacing(copy) as draft:
            shutil.copyfile(source, draft)
    return Catalogue(tuple(copies), tuple(copies.values()))


def _document(file: Path) -> dict[str, str]:
    return tomllib.loads(file.read_text(encoding="utf-8"))


def _describe(file: Path) -> tuple[str, str]:
    first_line = file.read_text(encoding="utf-8").partition("\n")[0]
    if file.suffix == ".toml":
        return _document(file)["problem"], first_line.removeprefix("#").strip()
    return "table", f"Synthetic: {first_line.replace(',', ', ')}"
