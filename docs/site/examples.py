"""A docstring's examples as programs that can be copied and run."""

import ast
import doctest
import re
import textwrap
from importlib import import_module

PACKAGES = ["models", "solvers", "instances", "studies", "fieldwork", "plots"]
EXAMPLE = re.compile(r"^Examples?:\n((?:    .*\n?|\n)+)", re.MULTILINE)


def public_names(package):
    """What a package offers, by name in alphabetical order."""
    module = import_module(f"forestall.{package}")
    return {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}


def with_programs(docstring):
    """Replace the docstring's section of examples with a fenced program."""
    return EXAMPLE.sub(lambda found: f"```python\n{program(found[1])}```\n\n", docstring)


def program(examples):
    """Doctests without prompts, with results as comments, and with the imports that they need."""
    steps = doctest.DocTestParser().get_examples(examples)
    code = "".join(step.source + textwrap.indent(step.want, "# ") for step in steps)
    source = "".join(step.source for step in steps)
    used = _names_read(source)
    imports = ["import numpy as np\n"] if "np" in used else []
    for package in PACKAGES:
        if names := [name for name in public_names(package) if name in used]:
            imports.append(f"from forestall.{package} import {', '.join(names)}\n")
    return "".join(imports) + code


def _names_read(source):
    """The names that some code uses and does not define."""
    read, defined = set(), set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Name):
            (read if isinstance(node.ctx, ast.Load) else defined).add(node.id)
        elif isinstance(node, ast.alias):
            defined.add(node.asname or node.name)
    return read - defined
