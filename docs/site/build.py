"""Build the manual into build/site with Zensical, from a copy of its pages in build/pages.

The README is the home page, and its table under "## Manual" is the navigation: a row is a section,
and its links are that section's pages, in order. The reference is made from the code.
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import tomli_w
from formulas import with_mathml
from generated import commands_page, package_page, with_bars, with_links, with_tables

from examples import PACKAGES

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = ROOT / "build"
LINKED_PAGES = {"files.md"}  # those whose names lead to the reference


def main():
    readme = (ROOT / "README.md").read_text("utf-8")
    reference = {
        f"forestall.{name}": (f"reference-{name}.md", package_page(name)) for name in PACKAGES
    }
    reference["Every option"] = "reference-commands.md", commands_page()
    reference["Changelog"] = "changelog.md", from_root((ROOT / "CHANGELOG.md").read_text("utf-8"))
    pages = {path.name: path.read_text("utf-8") for path in (ROOT / "docs").glob("*.md")}
    pages = {name: with_links(page, name in LINKED_PAGES) for name, page in pages.items()}
    write_pages({**pages, "index.md": from_root(readme), **dict(reference.values())})
    listed = [{title: name} for title, (name, _) in reference.items()]
    build([{"Home": "index.md"}, *sections(readme), {"Reference": listed}])


def from_root(page):
    """A page from outside docs/, without its links to files that are not on the site."""
    return re.sub(r"\[([^]]+)\]\((?!docs/|http|#)[^)]+\)", r"\1", page).replace("](docs/", "](")


def sections(readme):
    rows = re.findall(r"^\| (.+?) \| (\[.+) \|$", readme.partition("## Manual")[2], re.MULTILINE)
    return [
        {job: [{title: page} for title, page in re.findall(r"\[(.+?)\]\(docs/(.+?)\)", links)]}
        for job, links in rows
    ]


def write_pages(pages):
    folder = BUILD / "pages"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(ROOT / "docs", folder, ignore=shutil.ignore_patterns(HERE.name))
    shutil.copy(HERE / "style.css", folder)
    for name, page in pages.items():
        (folder / name).write_text(with_mathml(with_bars(with_tables(page))), "utf-8")


def build(navigation):
    settings = tomllib.loads((HERE / "zensical.toml").read_text("utf-8"))
    settings["project"]["nav"] = navigation
    (BUILD / "zensical.toml").write_text(tomli_w.dumps(settings), "utf-8")
    # The docstrings are read from a copy, since the checkout need not be named like the package.
    source = BUILD / "source" / "forestall"
    shutil.rmtree(source, ignore_errors=True)
    for package in ROOT.glob("*/__init__.py"):
        shutil.copytree(package.parent, source / package.parent.name)
    shutil.copy(ROOT / "__init__.py", source)
    paths = os.pathsep.join([str(HERE), str(source.parent)])
    command = [sys.executable, "-m", "zensical", "build", "--clean", "--strict"]
    sys.exit(subprocess.call(command, cwd=BUILD, env={**os.environ, "PYTHONPATH": paths}))


if __name__ == "__main__":
    main()
