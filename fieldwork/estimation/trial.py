"""A finished trial, read from a table and checked."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...models import fields
from ...models.arrays import Flags, Floats, Ints
from ...models.errors import InputError
from ...models.table import Table
from ..assignment.draw import RECORD, Draw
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
        others = int(never.sum()), int(always.sum())
        return cls(people, p[rows], treated[rows], values, draws, cohort[rows], *others)


def with_outcomes(table: Table, outcomes: Table, key: str, outcome: str) -> Table:
    """The table with an outcome from another, matched by id. It is missing where there is none."""
    ids, later = _places(table, key), _places(outcomes, key)
    for label, row in later.items():
        if label not in ids:
            raise outcomes.fault(key, row, "is not among the people of the draw")
    values = np.full(len(table), np.nan)
    values[[ids[label] for label in later]] = outcomes.numbers(outcome, gaps=True)
    return table.with_columns({outcome: values})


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
    if given or RECORD not in table or not _has_record(table):
        return (given or Draw(method="independent"),), np.zeros(len(table), np.intp)
    cohort, records = table.groups(RECORD, exact=True)
    draws = []
    for place, count in enumerate(np.bincount(cohort).tolist()):
        try:
            draws.append(draw := Draw.from_record(records[place]))
        except ValueError:
            row = int((cohort == place).argmax())
            raise table.fault(RECORD, row, "is not a record that this version can read") from None
        if count != draw.people:
            raise InputError(
                f"the draw with seed {draw.seed} had {draw.people:,} people, but the table has "
                f"{count:,} of them. Keep one row for each, with a blank for a missing outcome. "
                "For a subgroup that was defined before the draw, set the lottery to independent."
            )
    return tuple(draws), cohort


def _has_record(table: Table) -> bool:
    """Whether the column is ours, and not one of the user's that has the same name."""
    return any("version=" in text for text in table.take(slice(100)).texts(RECORD))
