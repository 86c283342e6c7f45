"""Checks that a table's rows are the trial that it is said to be."""

from collections.abc import Sequence

import numpy as np

from ...base.arrays import Flags, Floats, Ints
from ...base.errors import InputError
from ...models.targeting.columns import PROBABILITY
from ...tables.records import holds_a_draw
from ...tables.table import Table
from ..assignment.draw import Draw
from ..assignment.entrants import Entrants
from ..assignment.ids import check_distinct

CLUSTER_ADVICE = (
    "If classes, households or other clusters were drawn, and their members were then merged in, "
    "name the cluster's column as cluster (--cluster)."
)

_TYPING_ERROR = 5e-4  # of a probability that was saved to three decimals


def check_rows(
    table: Table,
    draws: Sequence[Draw],
    draw_of_row: Ints,
    cluster: str | None,
    subset_allowed: bool,
) -> None:
    """Refuse rows that were added to a recorded draw, or that were taken from it."""
    for place, draw in enumerate(draws):
        rows = draw_of_row == place
        count = int(rows.sum())
        if cluster and not draw.cluster and count > (draw.people or 0):
            # Its rows were clusters, which have since been merged with their members.
            count = len(np.unique(table.groups(cluster)[0][rows]))
        had = f"the draw with seed {draw.seed} had {draw.people:,} people, but the table has"
        if count > (draw.people or 0):
            raise InputError(
                f"{had} {count:,} of them. {CLUSTER_ADVICE} If several draws were stacked, each "
                "needs its own seed."
            )
        if count < (draw.people or 0) and not subset_allowed:
            raise InputError(
                f"{had} {count:,} of them. Keep one row for each, with a blank for a missing "
                "outcome. For a subgroup that was defined before the draw, name its column as "
                "subgroups, or set the lottery to independent."
            )


def check_totals(table: Table, draws: Sequence[Draw], draw_of_row: Ints, treated: Flags) -> None:
    """Refuse arms that were edited, where a recorded lottery fixed the number of people treated."""
    for place, draw in enumerate(draws if PROBABILITY in table else ()):
        rows = draw_of_row == place
        if draw.method != "hard-budget" or draw.costs or draw.cluster or rows.sum() != draw.people:
            continue
        count, expected = treated[rows].sum(), table.numbers(PROBABILITY)[rows].sum()
        if abs(count - expected) >= 1 + _TYPING_ERROR * rows.sum():
            raise InputError(
                f"the draw with seed {draw.seed} had {expected:,.0f} places, but {count:,} of its"
                " people are marked as treated. Restore each arm and probability as it was drawn."
                " Who had the treatment goes in a column of its own (--take-up)."
            )


def check_ids(table: Table, name: str, cluster: str | None, treated: Flags) -> None:
    """Refuse a repeated id, unless the ids are the clusters and each is in one arm."""
    if name != cluster:
        advice = (
            "Keep one row for each person, from the first draw that they were in, and leave "
            f"nobody in a later draw. {CLUSTER_ADVICE} For several rows of one person, that is "
            f"{name!r}."
        )
        check_distinct(table, name, advice)
        return
    row = Entrants.numbered(table.groups(name)[0]).first_split(treated.astype(np.intp))
    if row is not None:
        raise table.fault(
            name, row, "is in both arms. Someone who was drawn must stay in their arm"
        )


def check_clusters(table: Table, cluster: str, draws: Sequence[Draw]) -> None:
    """Refuse clusters that cut across those that were drawn."""
    for drawn in {draw.cluster for draw in draws if draw.cluster} - {cluster}:
        row = Entrants.numbered(table.groups(drawn)[0]).first_split(table.groups(cluster)[0])
        if row is not None:
            reason = f"splits a cluster that was drawn whole. Use {drawn!r} as the cluster"
            raise table.fault(cluster, row, reason)


def check_probabilities(table: Table, p: Floats, given: str | float, stratum: Ints) -> None:
    """Refuse probabilities that contradict those that the table records."""
    named = isinstance(given, str) and given in table
    if PROBABILITY not in table or (named and not holds_a_draw(table)):
        return
    recorded = table.numbers(PROBABILITY)
    if given == "equal" and not named:
        means = np.bincount(stratum, recorded)[stratum] / np.bincount(stratum)[stratum]
        agrees = np.allclose(recorded, means, rtol=0, atol=1e-6)
    else:  # the draw may have lowered them a little, to fit its budget
        agrees = np.allclose(p, recorded, rtol=0.03, atol=0)
    if not agrees:
        low, high = recorded.min(), recorded.max()
        held = f"chances from {low:.4g} to {high:.4g}" if low < high else f"a chance of {low:.4g}"
        raise InputError(
            f"the probability is given as {given!r}, but column {PROBABILITY!r} records {held}. "
            "Leave the probability out to use them, or rename that column if it means "
            "something else."
        )
