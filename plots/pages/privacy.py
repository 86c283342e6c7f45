"""Tables by group from which nobody can be recognised.

Every figure that is shown is exact. One that would single out a few people is withheld, and so is
any other from which, with the totals and the other tables, it could be worked out.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from ...base.arrays import Flags, Floats, Ints
from ...base.words import count, percent

SMALLEST = 10  # people
MOST_ROWS = 20
WITHHELD = "withheld"

Grouping = tuple[Ints, Sequence[str]]  # each person's place among some labels, and the labels


def can_show(part: Floats | float, whole: Floats | float) -> Flags:
    """Whether neither the part nor the rest of the whole is a handful of people."""
    return np.asarray(np.minimum(part, np.subtract(whole, part)) >= SMALLEST)


def tables_by_group(
    groupings: Mapping[str, Grouping], counts: Mapping[str, tuple[Floats, str]]
) -> list[list[list[str]]]:
    """A table for each grouping that has several rows to show, as a header and then its rows.

    Args:
        groupings: By the heading of their first column.
        counts: By heading, what each person adds to a count, and the heading of the count that it
            is a part of. That is "People" or an earlier count.
    """
    merged = {heading: _merged(*grouping) for heading, grouping in groupings.items()}
    merged = {heading: grouping for heading, grouping in merged.items() if len(grouping[1]) > 1}
    if not merged:
        return []
    # A cell holds the people who share their row in every table. A row is a set of cells.
    rows_of_person = np.array([codes for codes, _ in merged.values()])
    rows_of_cell, cell = np.unique(rows_of_person, axis=1, return_inverse=True)
    tables = [np.arange(own.max() + 1)[:, None] == own for own in rows_of_cell]
    rows = np.vstack(tables).astype(float)
    table_of_row = np.repeat(np.arange(len(tables)), list(map(len, tables)))

    totals: dict[str, Floats] = {"People": np.bincount(cell).astype(float)}
    shown = {"People": np.ones(len(rows), bool)}
    texts = {"People": list(map(count, rows @ totals["People"]))}
    for heading, (each, of) in counts.items():
        totals[heading] = np.asarray(np.bincount(cell, each), float)
        shown[heading] = _safe_rows(rows, table_of_row, totals[heading], totals[of], shown[of])
        figures = zip(rows @ totals[heading], rows @ totals[of], shown[heading], strict=True)
        texts[heading] = [
            f"{count(part)} ({percent(part / whole)})" if is_shown else WITHHELD
            for part, whole, is_shown in figures
        ]
    lines = iter(zip(*texts.values(), strict=True))
    return [
        [[heading, *texts], *([label, *next(lines)] for label in labels)]
        for heading, (_, labels) in merged.items()
    ]


def _merged(codes: Ints, labels: Sequence[str]) -> Grouping:
    """The grouping with its small groups put together, and with more if they are still too few."""
    sizes = np.bincount(codes, minlength=len(labels))
    largest = np.argsort(-sizes, kind="stable")[:MOST_ROWS]
    named, rest = [at for at in largest if sizes[at] >= SMALLEST], "Smaller groups together"
    if named and 0 < len(codes) - sizes[named].sum() < SMALLEST:
        rest = f"{labels[named.pop()] or '(blank)'}, with smaller groups"
    row = np.full(len(labels), len(named))
    row[sorted(named)] = np.arange(len(named))
    names = [labels[at] or "(blank)" for at in sorted(named)]
    return row[codes], [*names, rest] if sizes[named].sum() < len(codes) else names


def _safe_rows(rows: Floats, table: Ints, part: Floats, whole: Floats, allowed: Flags) -> Flags:
    """Which rows may show a count, taking the largest first. `part` and `whole` go by cell."""
    is_safe = can_show(rows @ part, rows @ whole) & allowed
    is_small_cell = ~can_show(part, whole) & (whole > 0)
    shown = np.zeros(len(rows), bool)
    for row in sorted(np.flatnonzero(is_safe), key=lambda row: -rows[row] @ whole):
        # Sums and differences of the figures give those sets of cells that lie in their span.
        known = np.vstack([np.ones(len(part)), rows[shown], rows[row]])
        inverse = np.linalg.pinv(known, rcond=1e-10)
        cells_given = np.isclose(np.einsum("ij,ji->i", inverse, known), 1)
        rows_given = np.asarray(np.isclose(rows @ inverse @ known, rows).all(axis=1))
        rests = [rows[~rows_given & (table == own)].sum(axis=0) for own in set(table[~rows_given])]
        leaves_enough = all(can_show(rest @ part, rest @ whole) for rest in rests)
        if leaves_enough and is_safe[rows_given].all() and not is_small_cell[cells_given].any():
            shown = rows_given
    return shown
