"""Choosing instances from the library, from files or from Python; listing and exporting them."""

import glob
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...base import fields
from ...base.atomic import PathLike, check_target, replacing
from ...base.errors import InputError, Refusal, unknown
from ...base.report import Columns, Report, records
from ...instances.catalogue import bundled
from ...instances.documents import Instance
from ...instances.files import inputs_of, load, save
from ...instances.library import OVER_TIME, TARGETING, TRIAL, Entry, library_names, matching
from ...models.over_time.problem import OverTimeAllocation
from ...models.problem import require_problem
from ...models.targeting.problem import LearningTargeting
from ...solvers.parts import write_model
from ..jobs import run_jobs

Instances = PathLike | Instance | Mapping[str, Instance] | Iterable[Any]


@dataclass(frozen=True)
class _Given:
    """An entry's `build` for a problem that exists already."""

    problem: Instance

    def __call__(self) -> Instance:
        return self.problem

    def __reduce__(self) -> tuple[Any, ...]:
        return _Given, (replace(self.problem),)  # without what it has cached, which a key would see


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Report):
    """Some instances, the files that they came from and, if exported, what each became."""

    entries: tuple[Entry, ...]
    inputs: tuple[Path, ...] = ()
    exported: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        return "Benchmark instances"

    def facts(self) -> Mapping[str, object]:
        return {"instances": len(self.entries)}

    def tables(self) -> Mapping[str, Columns]:
        hidden = ("problem", "series", "proved", "source" if self.exported else "exported")
        return {"Instances": {k: v for k, v in self.columns().items() if k not in hidden}}

    def columns(self) -> Columns:
        names = ("name", "problem", "series", "tier", "size", "unit")
        known = [entry.best for entry in self.entries]
        return {
            **{name: [getattr(entry, name) for entry in self.entries] for name in names},
            "best_known": [best and best.objective for best in known],
            "best_bound": [best and best.bound for best in known],
            "proved": [bool(best and best.proved) for best in known],
            "source": [best.source if best else "" for best in known],
            **({"exported": self.exported} if self.exported else {}),
        }

    def fields(self) -> Mapping[str, object]:
        return {"instances": records(self.columns())}


def list_instances(instances: Instances | Selection = "all") -> Selection:
    """Look up instances to benchmark.

    Args:
        instances: One or a list of: a TOML file; a bundled name; a library instance, series or
            tier, "all" or a pattern such as "cap-*"; a problem; a mapping from names to problems.

    Returns:
        The instances, with the best known value of each that has one.

    Raises:
        InputError: If a name is unknown, or two different instances share one.
    """
    if isinstance(instances, Selection):
        return instances
    entries: dict[str, Entry] = {}
    inputs: list[Path] = []
    listed: Any = instances if fields.is_list(instances) else [instances]
    for place, item in enumerate(listed, start=1):
        for entry in _entries(item, place, inputs):
            if entries.setdefault(entry.name, entry) != entry:
                raise InputError(f"two different instances are called {entry.name!r}. Rename one.")
    if not entries:
        raise InputError("instances is empty. Name some, such as 'tiny'.")
    return Selection(tuple(entries.values()), tuple(inputs))


def export_instances(
    instances: Instances | Selection, folder: PathLike, force: bool = False
) -> Selection:
    """Write each over-time instance's full MILP as NAME.mps, and each instance as NAME.toml.

    Args:
        instances: As for `list_instances`.
        folder: Where to write. It is made if need be.
        force: Whether to replace files that are there.

    Returns:
        The instances, with the formats in which each was written.

    Raises:
        InputError: If a file exists, or two instances would have one file name.
    """
    chosen, target = list_instances(instances), Path(folder)
    if target.is_file():
        raise InputError(f"{target} is a file. Give a folder to export to.")
    target.mkdir(parents=True, exist_ok=True)
    stems = [target / Path(entry.name).name.removesuffix(".toml") for entry in chosen.entries]
    for stem in stems:
        if stems.count(stem) > 1:
            raise InputError(f"two instances would both be written to {stem}.toml. Rename one.")
        for ending in (".toml", ".mps", "-data.csv"):
            if check_target(f"{stem}{ending}", chosen.inputs).exists() and not force:
                raise InputError(f"{stem}{ending} exists. Choose another folder, or add --force.")
    jobs = zip(chosen.entries, stems, strict=True)
    written = run_jobs(lambda job: _export(*job), jobs, workers=1, label="export")
    return Selection(chosen.entries, chosen.inputs, tuple(written))


def _export(entry: Entry, stem: Path) -> str:
    problem = entry.build()
    note = f"Best known: {entry.best.objective!r}, by {entry.best.source}." if entry.best else ""
    Path(f"{stem}-data.csv").unlink(missing_ok=True)  # there only with `force`
    save(problem, f"{stem}.toml", note)
    if not isinstance(problem, OverTimeAllocation):
        return "TOML (not linear, so no MPS)"
    try:
        with replacing(f"{stem}.mps") as draft:
            write_model(problem, draft, full=True)
    except Refusal:
        return "TOML (too large for a MILP)"
    return "TOML, MPS"


def _entries(item: Any, place: int, inputs: list[Path]) -> list[Entry]:
    if isinstance(item, Mapping):
        return [_users_entry(fields.text("an instance's name", k), v) for k, v in item.items()]
    if not isinstance(item, str | Path):
        return [_users_entry(f"instance-{place}", item)]
    word = str(item)
    if not Path(word).is_file():
        if found := matching(word):
            return found
        names = [file.stem for file in bundled().files if file.suffix == ".toml"]
        if files := sorted(glob.glob(word)) if word.endswith(".toml") else []:  # noqa: PTH207
            return [entry for file in files if file != word for entry in _entries(file, 0, inputs)]
        if word == Path(word).stem and word.casefold() not in names:
            raise unknown("instance", word, [*library_names(), *names])
    problem = load(word)
    inputs += inputs_of(word, problem)
    return [_users_entry(word, problem)]


def _users_entry(name: str, problem: Instance) -> Entry:
    require_problem(problem)
    if isinstance(problem, LearningTargeting):
        return Entry(name, TARGETING, "yours", len(problem.table), "people", _Given(problem))
    kind = OVER_TIME if isinstance(problem, OverTimeAllocation) else TRIAL
    return Entry(name, kind, "yours", problem.lattice.size, "states", _Given(problem))
