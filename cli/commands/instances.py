"""List the bundled instances and tables, or copy one out to edit."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...base.errors import InputError
from ...base.report import Report
from ...instances import bundled, copy_bundled


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="the one to copy")
    parser.add_argument("--out", type=Path, metavar="FILE", help="where to (default: this folder)")
    parser.add_argument("--force", action="store_true", help="replace a file that exists")


def run(args: Namespace) -> Report:
    if args.name is None and args.out:
        raise InputError("name the instance to copy: forestall instances NAME --out FILE.")
    return bundled() if args.name is None else copy_bundled(args.name, args.out, args.force)
