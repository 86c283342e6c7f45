"""The columns by which a table is known as a record of who was treated."""

from .table import Table

DRAW_MARK, ROSTER_MARK, LEDGER_MARK = "lottery", "treated_before", "ledger_version"


def holds_a_draw(table: Table) -> bool:
    """Whether it has a lottery's record, and not just a user's column of the same name."""
    if DRAW_MARK not in table:
        return False
    return any("version=" in text for text in table.take(slice(100)).texts(DRAW_MARK))
