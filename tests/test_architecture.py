"""The import directions, and the packaging that makes each folder a package."""

import ast
import re
import shutil
import subprocess
import sys
import zipfile
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SHARED = {"base", "tables"}
MAY_IMPORT = {
    "base": set(),
    "tables": {"base"},
    "models": SHARED,
    "solvers": {*SHARED, "models"},
    "instances": {*SHARED, "models", "fieldwork"},  # only to offer open_ledger and read_ledger
    "studies": {*SHARED, "models", "solvers", "instances"},
    "fieldwork": {*SHARED, "models", "solvers"},
    "plots": {*SHARED, "models", "solvers", "studies", "fieldwork"},
    "cli": {*SHARED, "models", "solvers", "instances", "studies", "fieldwork", "plots"},
}


def imports_in(path):
    """Everything that a file imports, at any depth and for types too, by its full name."""
    folder = ["forestall", *path.relative_to(ROOT).parts[:-1]]
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = folder[: len(folder) - node.level + 1] if node.level else []
            module = node.module.split(".") if node.module else []
            yield from ([*base, *module, alias.name] for alias in node.names)


def imports(package):
    for path in (ROOT / package).rglob("*.py"):
        yield from imports_in(path)


def source_of(name):
    """The file that an imported name comes from."""
    path = ROOT.joinpath(*name[1:])
    found = (file for file in (path.with_suffix(".py"), path / "__init__.py") if file.exists())
    return next(found, None) or source_of(name[:-1])


def test_no_import_cycle():
    files = [path for package in MAY_IMPORT for path in (ROOT / package).rglob("*.py")]
    needs = {
        path: {source_of(name) for name in imports_in(path) if name[0] == "forestall"}
        for path in files
    }
    assert len(list(TopologicalSorter(needs).static_order())) >= len(files)  # or a `CycleError`


def test_the_two_milps_share_no_formulation_code():
    for one, other in ("milp", "paper"), ("paper", "milp"):
        used = {tuple(name[:4]) for name in imports(f"solvers/over_time/{one}")}
        assert ("forestall", "solvers", "over_time", other) not in used


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_go_one_way(package):
    used = {name[1] for name in imports(package) if name[0] == "forestall"}
    assert used - {package, "__version__"} <= MAY_IMPORT[package]


@pytest.mark.parametrize("package", sorted(MAY_IMPORT.keys() - {"solvers"}))
def test_the_solvers_are_used_by_their_public_names(package):
    used = [name for name in imports(package) if name[:2] == ["forestall", "solvers"]]
    assert {source_of(name).relative_to(ROOT).as_posix() for name in used} <= {
        "solvers/__init__.py",
        "solvers/parts.py",
    }


def test_models_use_no_solver_library_and_only_plots_use_matplotlib():
    libraries = {package: {name[0] for name in imports(package)} for package in MAY_IMPORT}
    assert not libraries["models"] & {"pyomo", "cvxpy", "highspy"}
    assert [package for package, used in libraries.items() if "matplotlib" in used] == ["plots"]


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_no_private_name_crosses_a_module(package):
    assert [
        name for name in imports(package) if name[0] == "forestall" and re.match("_[^_]", name[-1])
    ] == []


def test_the_wheel_holds_every_source_file(tmp_path):
    source = tmp_path / "source"
    for package in MAY_IMPORT:
        shutil.copytree(
            ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in "__init__.py", "py.typed":
        shutil.copy(ROOT / name, source)
    expected = {
        f"forestall/{p.relative_to(source).as_posix()}" for p in source.rglob("*") if p.is_file()
    }
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("forestall/")} == expected
