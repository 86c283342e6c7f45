"""The record of a lottery, which travels in a column so that no copy of the table can lose it."""

import secrets
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Self
from urllib.parse import parse_qsl, urlencode

import numpy as np

from ...base import fields
from ...base.arrays import Ints
from ...base.errors import InputError
from ...models.targeting.columns import RECORD
from ...tables.table import Table
from .lottery import METHODS

VERSION = "2"
_READABLE = ("1", VERSION)  # version 1 lacks the fields from `id` on


@dataclass(frozen=True, kw_only=True)
class Draw:
    """How a lottery is run. `assign` follows one and records it, and `estimate` reads it.

    Make one yourself, as `Draw(strata=("site",))`, to describe a lottery that was run elsewhere or
    to give to `assign`. That reads `seed`, `method`, `strata`, `order`, `id`, `cluster` and a
    table's `costs`, and works out the rest.

    Attributes:
        seed: The seed that replays the draw. By default `assign` chooses one.
        method: `"hard-budget"` (the default) fixes the total, and never exceeds a budget.
            `"independent"` tosses a coin for each person or cluster.
        people: How many rows were drawn.
        strata: The columns within whose crossed labels the total is fixed too. By default `assign`
            takes the groups that a problem's constraints name.
        order: The column of numbers, such as risk, along which the arms are balanced.
        costs: The column of unequal costs, if spending was fixed and not the number treated.
        risk: The column that the probabilities came from, which is known to predate the draw.
        id: The column that tells people apart. By default `"id"`, if there is one.
        cluster: The column, such as class or household, whose labels are drawn whole. By default
            `assign` takes the problem's own. In a table, each cluster gets the mean of its members'
            probabilities, and members at 0 or 1 keep theirs.
        by_size: Whether the number of people was fixed, in clusters of unequal size, and not the
            number of clusters.
        earlier: How many steps of its programme came before this draw.
        remainder: This draw's own budget less what it spent, in people or in units of cost. It
            is negative if the draw rounded up.

    Raises:
        InputError: The method is unknown, or is `"independent"` with strata or an order.
    """

    seed: int | None = None
    method: str = "hard-budget"
    people: int | None = None
    strata: tuple[str, ...] = ()
    order: str | None = None
    costs: str | None = None
    risk: str | None = None
    id: str | None = None
    cluster: str | None = None
    by_size: bool = False
    earlier: int = 0
    remainder: float = 0.0

    def __post_init__(self) -> None:
        method = fields.choice("lottery", self.method, METHODS)
        fields.store(self, method=method, strata=column_names("strata", self.strata))
        check_column_names(order=self.order, costs=self.costs, id=self.id, cluster=self.cluster)
        if self.method == "independent" and (self.strata or self.order):
            raise InputError("an independent lottery has no strata or order. Use hard-budget.")

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that the draw used."""
        used = (self.id, self.cluster, *self.strata, self.order, self.costs, self.risk)
        return tuple(name for name in used if name)

    def record(self) -> str:
        """One line with nothing in it that a spreadsheet would change."""
        given = {name: value for name, value in asdict(self).items() if value or name == "seed"}
        return urlencode({"version": VERSION, **given}, doseq=True)

    @classmethod
    def from_record(cls, text: str) -> Self:
        """The draw that `record` described. Anything else raises `ValueError`."""
        pairs = parse_qsl(text, strict_parsing=True)
        given = dict(pairs)
        complete = {"seed", "method", "people"} <= given.keys()
        if given.get("version") not in _READABLE or not complete:
            raise ValueError(text)
        return cls(
            seed=int(given["seed"]),
            method=given["method"],
            people=int(given["people"]),
            strata=tuple(value for name, value in pairs if name == "strata"),
            order=given.get("order"),
            costs=given.get("costs"),
            risk=given.get("risk"),
            id=given.get("id"),
            cluster=given.get("cluster"),
            by_size="by_size" in given,
            earlier=int(given.get("earlier", 0)),
            remainder=fields.number("remainder", float(given.get("remainder", 0))),
        )

    def __str__(self) -> str:
        clusters = f", in clusters by {self.cluster}" if self.cluster else ""
        within = f", within {' and '.join(self.strata)}" if self.strata else ""
        ordered = f", ordered by {self.order}" if self.order else ""
        return self.method + clusters + within + ordered


def recorded_draws(table: Table) -> tuple[tuple[Draw, ...], Ints]:
    """The draws that a table records, and each row's place among them."""
    place_of_row, records = table.groups(RECORD, exact=True)
    draws = []
    for place, record in enumerate(records):
        try:
            draws.append(Draw.from_record(record))
        except ValueError:
            row = int((place_of_row == place).argmax())
            raise table.fault(RECORD, row, "is not a record that this version can read") from None
    return tuple(draws), place_of_row


def column_names(field: str, names: str | Iterable[str] | None) -> tuple[str, ...]:
    """None, one or several names of columns."""
    if names is None:
        return ()
    listed = fields.items(field, names) if fields.is_list(names) else [names]
    return tuple(fields.text(field, name) for name in listed)


def check_column_names(**names: object) -> None:
    """Refuse a column's values, or several names, where one name or None is wanted."""
    for field, name in names.items():
        if not isinstance(name, str | None):
            kind = type(name).__name__
            raise InputError(f"{field} must be the name of one of the table's columns, not {kind}.")


def strata_of(people: Table, names: Iterable[str]) -> Ints:
    """Each person's stratum, numbered from 0, where strata cross the named columns."""
    stratum = np.zeros(len(people), np.intp)
    for place, name in enumerate(names):
        codes, labels = people.groups(name)
        if place:
            stratum = np.unique(stratum * len(labels) + codes, return_inverse=True)[1]
        else:
            stratum = codes
    return stratum


def fresh_seed() -> int:
    """A seed that nobody could foresee, and that is short enough for a spreadsheet to keep."""
    return secrets.randbits(48)
