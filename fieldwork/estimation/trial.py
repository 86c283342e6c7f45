"""A finished trial, read from a table and checked."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...models import fields
from ...models.arrays import Flags, Floats, Ints
from ...models.errors import InputError
from ...models.table import Table
from ...models.targeting.columns import RECORD, holds_a_draw
from ..assignment.draw import Draw
from ..assignment.lottery import chances

LEAST_CHANCE = 1e-9  # a probability nearer than this to 0 or 1 is certainty


@dataclass(frozen=True, eq=False)
class Trial:
    """The people whose treatment was left to chance, and how many others there were.

    `outcome` is NaN where it is missing, and `cohort` is each person's place among `draws`.
    """

    people: Table
    p: Floats
    treated: Flags
    outcome: Floats
    draws: tuple[Draw, ...]
    cohort: Ints
    never: int
    always: int

    @classmethod
    def of(
        cls, table: Table, outcome: str, treatment: str, probability: str | float, draw: Draw | None
    ) -> Self:
        """The trial in a table. `draw` takes the place of the table's own record."""
        treated = table.flags(treatment)
        if table.name_of(outcome) == table.name_of(treatment):
            raise InputError(f"{outcome!r} cannot be both the outcome and the treatment.")
        p = _probabilities(table, probability, treated)
        if (impossible := np.where(treated, p == 0, p == 1)).any():
            row = int(impossible.argmax())
            raise table.fault(treatment, row, f"cannot be at a probability of {p[row]:g}")
        draws, cohort = _draws(table, draw)
        never, always = p < LEAST_CHANCE, p > 1 - LEAST_CHANCE
        rows = ~(never | always)
        people = table if rows.all() else table.take(rows)
        values = people.numbers(outcome, gaps=True)
        if (huge := np.abs(values) > fields.LARGEST).any():
            raise people.fault(outcome, int(huge.argmax()), "is too large to work with")
        counts = np.bincount(treated[rows][~np.isnan(values)], minlength=2)
        if counts.min() < 2:
            raise InputError(
                "an estimate needs two treated and two untreated people with an outcome and a "
                f"probability between 0 and 1, but there are {counts[1]:,} and {counts[0]:,}."
            )
        if np.nanmin(values) == np.nanmax(values):
            raise InputError(
                f"{outcome!r} is {np.nanmin(values):g} for everyone in the trial, so its "
                "uncertainty cannot be estimated. Check that the outcomes have been filled in."
            )
        _check_count(p, treated, treatment)
        others = int(never.sum()), int(always.sum())
        return cls(people, p[rows], treated[rows], values, draws, cohort[rows], *others)


def with_outcomes(table: Table, outcomes: Table, key: str, outcome: str) -> Table:
    """The table with an outcome from another, matched by id. It is missing where there is none.

    Other people's outcomes are ignored, unless they may be the missing ones under a changed id.
    """
    ids, later = _places(table, key), _places(outcomes, key)
    rows = np.array([later.get(label, -1) for label in ids], np.intp)
    found = rows >= 0
    if not found.all() and found.sum() < len(later):
        stranger = next(row for label, row in later.items() if label not in ids)
        lacking = table.texts(key)[found.argmin()]
        reason = f"is not among the people of the draw, while {lacking!r} has no row there"
        raise outcomes.fault(key, stranger, reason)
    values = np.full(len(table), np.nan)
    values[found] = outcomes.take(rows[found]).numbers(outcome, gaps=True)
    return table.with_columns({outcome: values})


def _check_count(p: Floats, treated: Flags, name: str) -> None:
    """By Bernstein's inequality, a true lottery fails this less than once in 10⁸."""
    off = abs(treated.sum() - p.sum())
    if off**2 > 40 * ((p * (1 - p)).sum() + off / 3):
        raise InputError(
            f"{treated.sum():,} people are treated, but their probabilities add up to "
            f"{p.sum():,.1f}, which is too far off for chance. {name!r} must say who was assigned, "
            "not who took part, and nobody may be left out because of what happened later."
        )


def _places(table: Table, key: str) -> dict[str, int]:
    places: dict[str, int] = {}
    for row, text in enumerate(table.texts(key).tolist()):
        if not (label := text.strip()) or places.setdefault(label, row) != row:
            raise table.fault(key, row, "is there twice")
    return places


def _probabilities(table: Table, probability: str | float, treated: Flags) -> Floats:
    if not isinstance(probability, str):
        return np.full(len(table), fields.share("probability", probability))
    if probability == "equal" and probability not in table:
        return np.full(len(table), treated.sum() / max(len(table), 1))
    try:
        table.name_of(probability)
    except InputError as error:
        raise InputError(
            f"{error} If everyone had the same chance, give the probability as 'equal'."
        ) from None
    return chances(table, probability)


def _draws(table: Table, given: Draw | None) -> tuple[tuple[Draw, ...], Ints]:
    """With no record, the draw counts as independent, which takes no credit for any balance."""
    if given or not holds_a_draw(table):
        return (given or Draw(method="independent"),), np.zeros(len(table), np.intp)
    cohort, records = table.groups(RECORD, exact=True)
    draws = []
    for place, count in enumerate(np.bincount(cohort).tolist()):
        try:
            draws.append(draw := Draw.from_record(records[place]))
        except ValueError:
            row = int((cohort == place).argmax())
            raise table.fault(RECORD, row, "is not a record that this version can read") from None
        for name in filter(None, (*draw.strata, draw.order)):
            if name not in table:
                raise InputError(
                    f"the lottery was {draw}, but the table has no column {name!r}. Put it back, "
                    "or set the lottery to independent for a wider interval."
                )
        if count != draw.people:
            raise InputError(
                f"the draw with seed {draw.seed} had {draw.people:,} people, but the table has "
                f"{count:,} of them. Keep one row for each, with a blank for a missing outcome. "
                "For a subgroup that was defined before the draw, set the lottery to independent."
            )
    return tuple(draws), cohort
