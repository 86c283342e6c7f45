"""What `make docs` adds to the pages: the README as the home page, its table as the navigation,
a reference built from the docstrings, and mathematics as MathML, which needs no script."""

import re
from importlib import import_module
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.structure.files import File

README = (Path(__file__).parents[1] / "README.md").read_text("utf-8")
PACKAGES = ["models", "solvers", "instances", "studies", "fieldwork", "plots"]


def on_config(config):
    rows = re.findall(r"^\| (.+?) \| (\[.+) \|$", README.partition("## Manual")[2], re.M)
    sections = [
        {job: [{title: page} for title, page in re.findall(r"\[(.+?)\]\(docs/(.+?)\)", pages)]}
        for job, pages in rows
    ]
    reference = [{f"forestall.{name}": f"reference-{name}.md"} for name in PACKAGES]
    config.nav = [{"Home": "index.md"}, *sections, {"Every name": reference}]


def on_files(files, config):
    home = re.sub(r"\[([^]]+)\]\((?!docs/|http)[^)]+\)", r"\1", README).replace("](docs/", "](")
    files.append(File.generated(config, "index.md", content=home))
    for name in PACKAGES:
        package = import_module(f"forestall.{name}")
        things = (getattr(package, public) for public in sorted(package.__all__, key=str.lower))
        entries = [
            f"::: {t.__module__}.{t.__name__}"
            for t in things
            if t.__module__.startswith("forestall")
        ]
        page = "\n\n".join([f"# forestall.{name}", package.__doc__, *entries])
        files.append(File.generated(config, f"reference-{name}.md", content=page))


def on_page_markdown(markdown, **_):
    def as_mathml(match):
        # The converter aligns only `align*`, and GitHub only `aligned`.
        formula = match[1].replace("{aligned}", "{align*}")
        return f"<div>{convert(formula, display='block')}</div>"

    return re.sub(r"^\$\$\n(.*?)\n\$\$$", as_mathml, markdown, flags=re.M | re.S)
