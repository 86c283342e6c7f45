"""Verify a certificate from `check --exact`, with a checker that shares no code with the solvers.

The exit status is 0 if it holds, 1 if a claim in it is false, and 2 if it is not a certificate.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...base.report import Report
from ...studies.exact import verify


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("certificate", type=Path, metavar="CERTIFICATE", help="a JSON file")


def run(args: Namespace) -> Report:
    return verify(args.certificate)
