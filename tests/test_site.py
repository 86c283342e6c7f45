"""What the site makes from the code. Building it needs the extra `docs`, and is `make docs`."""

import inspect
import re
import sys
from importlib import import_module
from pathlib import Path

import pytest

from forestall.cli.main import COMMANDS


@pytest.fixture
def site(monkeypatch):
    """Import a module of docs/site."""
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "docs" / "site")
    monkeypatch.delitem(sys.modules, "examples", raising=False)
    yield import_module
    for name in "examples", "generated":
        sys.modules.pop(name, None)


def test_each_example_in_the_reference_runs_as_copied(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples, ran = site("examples"), 0
    for package in examples.PACKAGES:
        for name, thing in examples.public_names(package).items():
            for section in examples.EXAMPLE.findall(inspect.getdoc(thing) or ""):
                exec(compile(examples.program(section), name, "exec"), {"__name__": "__main__"})
                ran += 1
    assert ran > 20


def test_tables_of_options_and_names_come_from_the_code(site):
    generated = site("generated")
    page = generated.with_tables("<!-- options bench -->\n\n<!-- names solvers -->\n")
    assert "| `--repeats N` | how often" in page
    assert "| [`solve`][forestall.solvers." in page
    assert generated.commands_page().count("\n## forestall ") == len(COMMANDS)


def test_no_latex_is_left_in_a_formula(site):
    pytest.importorskip("latex2mathml")
    pages = (Path(__file__).parents[1] / "docs").glob("*.md")
    html = "\n".join(site("formulas").with_mathml(page.read_text("utf-8")) for page in pages)
    formulas = [line for line in html.splitlines() if line.startswith('<div class="formula">')]
    assert formulas
    assert [formula for formula in formulas if re.search(r"&(?!#x)|\\", formula)] == []


def test_a_call_for_help_leads_to_the_reference(site):
    page = site("generated").with_links("`help(solve)`, `solve`, `help(len)`", every_name=False)
    assert page == "[`help(solve)`][forestall.solvers.solving.solve], `solve`, `help(len)`"


def test_a_bar_in_a_tables_code_loses_its_backslash(site):
    assert site("generated").with_bars(r"| `a \| b` | \|p\| |") == r"| `a | b` | \|p\| |"
