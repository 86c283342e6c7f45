"""Tables and pages that are made from the code.

Any page of the manual may hold a line `<!-- options COMMAND -->` or `<!-- names PACKAGE -->`, which
becomes the table of that command's options or of that package's public names.
"""

import argparse
import inspect
import re
from importlib import import_module

from examples import PACKAGES, public_names
from forestall.cli.main import COMMANDS


def with_tables(page):
    """Replace each such line with its table."""
    tables = {"options": options_table, "names": names_table}
    marker = re.compile(r"^<!-- (options|names) (\w+) -->$", re.MULTILINE)
    return marker.sub(lambda found: tables[found[1]](found[2]), page)


def with_links(page, every_name):
    """Link `help(name)` to the reference, and with `every_name` each public name that is code."""
    paths = {name: path for package in PACKAGES for name, path in _paths(package).items()}

    def linked(found):
        name = found[1] or (found[2] if every_name else None)
        return f"[{found[0]}][{paths[name]}]" if name in paths else found[0]

    return re.sub(r"(?<!\[)`(?:help\((\w+)\)|(\w+))`", linked, page)


def with_bars(page):
    """Unescape each bar in a table's code. GitHub needs the backslash, but the site shows it."""

    def mended(row):
        return re.sub(r"`[^`]*`", lambda code: code[0].replace("\\|", "|"), row[0])

    return re.sub(r"^\|.*", mended, page, flags=re.MULTILINE)


def options_table(command):
    """A command's arguments, as its --help explains them."""
    parser = argparse.ArgumentParser(add_help=False)
    _module(command).add_arguments(parser)
    rows = [
        (f"`{_usage(action)}`", (action.help or "") % vars(action))
        for action in parser._actions
        if action.help != argparse.SUPPRESS
    ]
    return _table(("Argument", "Meaning"), rows)


def names_table(package):
    """A package's public names, each with the first line of its docstring."""
    things = public_names(package)
    rows = [(f"[`{n}`][{path}]", _summary(things[n])) for n, path in _paths(package).items()]
    return _table(("Name", "What it is"), rows)


def commands_page():
    """The reference for the command line."""
    sections = (
        f"## forestall {name}\n\n{_module(name).__doc__}\n\n{options_table(name)}"
        for name in COMMANDS
    )
    return "\n\n".join(["# Every option", "Each command also takes `--json`.", *sections])


def package_page(package):
    """The reference for one package."""
    about = import_module(f"forestall.{package}").__doc__
    entries = (f"::: {path}" for path in _paths(package).values())
    return "\n\n".join([f"# forestall.{package}", about, names_table(package), *entries])


def _paths(package):
    """Where each public class and function is defined."""
    return {
        name: f"{thing.__module__}.{thing.__name__}"
        for name, thing in public_names(package).items()
        if getattr(thing, "__module__", "").startswith("forestall")
    }


def _module(command):
    return import_module(f"forestall.cli.commands.{command}")


def _summary(thing):
    return (inspect.getdoc(thing) or "").partition("\n\n")[0]


def _usage(action):
    value = action.metavar or "|".join(action.choices or ()) or action.dest.upper()
    several = " ..." if action.nargs in ("+", "*") else ""
    return " ".join([*action.option_strings, *([value + several] if action.nargs != 0 else [])])


def _table(header, rows):
    lines = [
        header,
        ("---", "---"),
        *((a, " ".join(b.split()).replace("|", "\\|")) for a, b in rows),
    ]
    return "\n".join(f"| {name} | {meaning} |" for name, meaning in lines)
