"""The columns by which a table is known as a record of who was treated."""

from pathlib import Path

from ..base.errors import InputError
from .table import Table

DRAW_MARK, ROSTER_MARK, LEDGER_MARK = "lottery", "treated_before", "ledger_version"


def holds_a_draw(table: Table) -> bool:
    """Whether it has a lottery's record, and not just a user's column of the same name."""
    if DRAW_MARK not in table:
        return False
    return any("version=" in text for text in table.take(slice(100)).texts(DRAW_MARK))


def check_replacement(path: Path, existing: Table, replacement: Table) -> None:
    """A record of who was treated may be replaced only by another of its kind."""
    for kind, found, column in (
        ("a lottery's draw", holds_a_draw(existing), DRAW_MARK),
        ("a roster", ROSTER_MARK in existing, ROSTER_MARK),
        ("a ledger", LEDGER_MARK in existing, LEDGER_MARK),
    ):
        if found and column not in replacement:
            raise InputError(f"cannot write {path}: it holds {kind}. Choose another name.")
