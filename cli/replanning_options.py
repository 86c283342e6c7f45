"""The option that every command which re-plans shares."""

from argparse import ArgumentParser

from ..fieldwork.replanning.replanner import CAUTION


def add_caution(parser: ArgumentParser) -> None:
    """Add --caution."""
    parser.add_argument(
        "--caution",
        type=float,
        metavar="SHARE",
        help=f"mark later benefits down by this (default: {CAUTION} with rates, otherwise 0)",
    )
