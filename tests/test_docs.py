"""Every example in the manual runs and prints what is shown, and every link leads somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from forestall.cli.main import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)(?: title=\"(.+?)\")?\n(.*?)^```$", re.M | re.S)


def words_of(output, title):
    """An output without its spacing, and without the figures that differ between runs."""
    output = re.sub(r"\d(\.\d+)?e-1\d|0\.0e\+00", "0", output)  # rounding error
    output = re.sub(r"built in \S+ s and solved in \S+ s", "timed", output)
    if "times vary" in title:
        output = re.sub(r"(?<= )\d[\d.,e-]*(?=\s)", "#", output)
    return " ".join(output.split())


def run_commands(lines, cli):
    printed = ""
    for line in lines.replace("\\\n", " ").splitlines():
        if line.startswith("forestall "):
            outcome = cli(*shlex.split(line, comments=True)[1:])
            assert outcome.status == 0, (line, outcome)
            printed += outcome.out
    return printed


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if re.search("```(python|sh)", page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_examples_run_and_print_what_is_shown(page, cli, capsys, tmp_path, monkeypatch):
    """A block titled "Output" is what the one before printed, and "..." stands for any text.

    A block with any other title is a file.
    """
    monkeypatch.chdir(tmp_path)
    names, printed = {"__name__": "__main__"}, ""
    for language, title, body in BLOCK.findall(page.read_text("utf-8")):
        if title.startswith("Output"):
            shown = ".*".join(map(re.escape, re.split(r" ?\.\.\. ?", words_of(body, title))))
            assert re.fullmatch(shown, words_of(printed, title)), printed
        elif title:
            Path(title).write_text(body, "utf-8")
        elif language == "python":
            exec(compile(body, str(page), "exec"), names)
            printed = capsys.readouterr().out
        elif language == "sh":
            printed = run_commands(body, cli)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_manual_lists_every_page_and_command():
    readme, commands = (
        (ROOT / "README.md").read_text("utf-8"),
        (ROOT / "docs/files.md").read_text("utf-8"),
    )
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
    assert [command for command in COMMANDS if f"`{command}" not in commands] == []
