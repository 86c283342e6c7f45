"""Give new people probabilities from a saved policy, and see how its budget and utility hold."""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from ...base.report import Report
from ...fieldwork.policy import apply_policy
from ...instances.policy_files import load_policy
from ...tables.files import read_batches
from .. import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("policy", type=Path, metavar="POLICY", help="from solve --policy-out")
    parser.add_argument("people", type=Path, metavar="PEOPLE", help="a table, of any length")
    options.add_reading(parser)
    options.add_out(parser, "the rows with their probabilities")


def run(args: Namespace) -> Report:
    options.check_outputs(args, [args.policy, args.people])
    write = partial(options.write_out, args=args) if args.out else None
    people = read_batches(args.people, **options.reading(args, args.people))
    return apply_policy(load_policy(args.policy), people, write)
