"""`help()` explains every public name and argument, and the examples in docstrings run."""

import dataclasses
import doctest
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ["models", "solvers", "instances", "studies", "fieldwork", "plots"]
PUBLIC = [
    (package, name)
    for package in PACKAGES
    for name in import_module(f"forestall.{package}").__all__
]
WITH_EXAMPLES = sorted(
    ".".join(["forestall", *path.relative_to(ROOT).with_suffix("").parts]).removesuffix(".__init__")
    for path in [ROOT / "__init__.py", *(p for top in PACKAGES for p in (ROOT / top).rglob("*.py"))]
    if ">>> " in path.read_text("utf-8")
)


def arguments(thing):
    if dataclasses.is_dataclass(thing):
        return [field.name for field in dataclasses.fields(thing) if field.init]
    return list(inspect.signature(thing).parameters) if inspect.isfunction(thing) else []


@pytest.mark.parametrize(("package", "name"), PUBLIC)
def test_help_explains_every_argument(package, name):
    thing = getattr(import_module(f"forestall.{package}"), name)
    if inspect.isclass(thing) or inspect.isfunction(thing):
        assert thing.__doc__ and not thing.__doc__.startswith(f"{name}(")
        text = " ".join(part.__doc__ or "" for part in getattr(thing, "__mro__", [thing]))
        described = re.findall(r"^\s*\**(\w+)(?:, \w+)*:|`(\w+)[`=(]", text, re.M)
        named = {word for pair in described for word in pair}
        assert [a for a in arguments(thing) if a not in named and a[0] != "_"] == []


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_examples_in_docstrings_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = doctest.testmod(import_module(module), optionflags=doctest.ELLIPSIS)
    assert outcome.attempted and not outcome.failed
