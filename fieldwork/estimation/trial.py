"""A finished trial, read from a table and checked."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ...base import fields
from ...base.arrays import Flags, Floats, Ints
from ...base.errors import InputError
from ...tables.records import holds_a_draw
from ...tables.table import Table
from ..assignment.draw import Draw, recorded_draws
from ..assignment.entrants import Entrants
from ..assignment.ids import id_column
from ..assignment.lottery import chances
from . import checks

LEAST_CHANCE = 1e-9  # a probability nearer than this to 0 or 1 is certainty


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Which columns hold what. The fields are the arguments of `estimate` of the same names."""

    outcome: str
    treated: str
    probability: str | float
    id: str | None
    cluster: str | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Trial:
    """The people whose treatment was left to chance, and how many others there were.

    Attributes:
        people: Their rows.
        p: Each one's probability of treatment.
        treated: Who was assigned to treatment.
        outcome: Each one's outcome, or NaN where it is missing.
        draws: The lotteries that the variance allows for.
        draw_of_row: Each person's place among `draws`.
        recorded: The draws that the table records, whether or not `draws` overrules them.
        cluster_column: The column of clusters, if there is one.
        never: How many others had a probability of 0.
        always: How many others had a probability of 1.
        too_certain: How many others were left out by `min_probability`.
    """

    people: Table
    p: Floats
    treated: Flags
    outcome: Floats
    draws: tuple[Draw, ...]
    draw_of_row: Ints
    recorded: tuple[Draw, ...]
    cluster_column: str | None
    never: int
    always: int
    too_certain: int

    @classmethod
    def of(cls, table: Table, layout: Layout, draw: Draw | None, min_probability: float) -> Self:
        """The trial in a table. `draw` takes the place of the table's own record."""
        treated = table.flags(layout.treated)
        if table.name_of(layout.outcome) == table.name_of(layout.treated):
            raise InputError(f"{layout.outcome!r} cannot be both the outcome and the treatment.")
        p = _probabilities(table, layout.probability, treated)
        if (impossible := np.where(treated, p == 0, p == 1)).any():
            row = int(impossible.argmax())
            raise table.fault(layout.treated, row, f"cannot be at a probability of {p[row]:g}")

        one_draw = np.zeros(len(table), np.intp)
        recorded, draw_of_row = recorded_draws(table) if holds_a_draw(table) else ((), one_draw)
        cluster = _cluster_column(table, layout.cluster, (*recorded, draw) if draw else recorded)
        if ids := id_column(table, layout.id or recorded_id(table, recorded)):
            checks.check_ids(table, ids, cluster, treated)
        checks.check_rows(table, recorded, draw_of_row, cluster, subset_allowed=draw is not None)
        draws = recorded
        if draw or not recorded:
            # With no record the draw counts as independent, which takes no credit for balance.
            draws, draw_of_row = (draw or Draw(method="independent"),), one_draw
        _check_columns(table, draws)

        nearest = np.minimum(p, 1 - p)
        certain = nearest < LEAST_CHANCE
        rows = ~certain & (nearest >= min_probability - LEAST_CHANCE)
        if not rows.any():
            raise InputError("nobody's probability is far enough from 0 and 1 to compare the arms.")
        people = table if rows.all() else table.take(rows)
        return cls(
            people=people,
            p=p[rows],
            treated=treated[rows],
            outcome=_outcomes(people, layout.outcome),
            draws=draws,
            draw_of_row=draw_of_row[rows],
            recorded=recorded,
            cluster_column=cluster,
            never=int(np.sum(certain & (p < 0.5))),
            always=int(np.sum(certain & (p > 0.5))),
            too_certain=int(np.sum(~certain & ~rows)),
        )

    @property
    def clustered(self) -> bool:
        """Whether people come in clusters."""
        return self.cluster_column is not None

    @cached_property
    def units(self) -> Entrants:
        """The clusters or, if there are none, the people."""
        return Entrants.of(self.people, self.p, self.cluster_column)

    @property
    def cluster(self) -> Ints | None:
        """Each person's cluster, numbered from 0, or None if there are no clusters."""
        return self.units.of_person if self.clustered else None

    @cached_property
    def drawn_whole(self) -> bool:
        """Whether each cluster was one entrant of one draw."""
        shared = (self.treated, self.p, self.draw_of_row)
        if any(self.units.first_split(values) is not None for values in shared):
            return False
        return all(draw.cluster in (None, self.cluster_column) for draw in self.draws)


def recorded_id(table: Table, draws: tuple[Draw, ...]) -> str | None:
    """The column of ids that the draws used, if the table still has it."""
    return next((draw.id for draw in draws if draw.id in table), None)


def _cluster_column(table: Table, named: str | None, draws: tuple[Draw, ...]) -> str | None:
    drawn = list(dict.fromkeys(draw.cluster for draw in draws if draw.cluster))
    for name in drawn:
        if name not in table:
            raise InputError(f"the lottery drew by {name!r}, but that column is gone. Put it back.")
    if not (named or drawn):
        return None
    cluster = table.name_of(named or drawn[0])
    checks.check_clusters(table, cluster, draws)
    return cluster


def _check_columns(table: Table, draws: tuple[Draw, ...]) -> None:
    for draw in draws:
        for name in filter(None, (*draw.strata, draw.order)):
            if name not in table:
                raise InputError(
                    f"the lottery was {draw}, but the table has no column {name!r}. Put it back, "
                    "or set the lottery to independent for a wider interval."
                )


def _outcomes(people: Table, name: str) -> Floats:
    values = people.numbers(name, gaps=True)
    if (huge := np.abs(values) > fields.LARGEST).any():
        raise people.fault(name, int(huge.argmax()), "is too large to work with")
    present = values[~np.isnan(values)]
    if len(present) and not np.ptp(present):
        raise InputError(
            f"{name!r} is {present[0]:g} for everyone in the trial, so its uncertainty cannot be "
            "estimated. Check that the outcomes have been filled in."
        )
    return values


def _probabilities(table: Table, probability: str | float, treated: Flags) -> Floats:
    if not isinstance(probability, str):
        p = np.full(len(table), fields.share("probability", probability))
    elif probability == "equal" and probability not in table:
        p = np.full(len(table), treated.sum() / max(len(table), 1))
    else:
        try:
            table.name_of(probability)
        except InputError as error:
            raise InputError(
                f"{error} If everyone had the same chance, give the probability as 'equal'."
            ) from None
        p = chances(table, probability)
    if len(table):
        checks.check_probabilities(table, p, probability)
    return p
