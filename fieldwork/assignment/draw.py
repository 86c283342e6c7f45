"""The record of a lottery, which travels in a column so that no copy of the table can lose it."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Self
from urllib.parse import parse_qsl, urlencode

import numpy as np

from ...models import fields
from ...models.arrays import Ints
from ...models.errors import InputError
from ...models.table import Table
from .lottery import METHODS

VERSION = "1"


@dataclass(frozen=True, kw_only=True)
class Draw:
    """How a lottery was run. `strata`, `order`, `costs` and `risk` name columns.

    `risk` is the score that the probabilities came from, which is known to predate the treatment.
    """

    seed: int | None = None
    method: str = "hard-budget"
    people: int | None = None
    strata: tuple[str, ...] = ()
    order: str | None = None
    costs: str | None = None
    risk: str | None = None

    def __post_init__(self) -> None:
        fields.settle(self, method=fields.choice("lottery", self.method, METHODS))
        if self.method == "independent" and (self.strata or self.order):
            raise InputError("an independent lottery has no strata or order. Use hard-budget.")

    def record(self) -> str:
        """One line with nothing in it that a spreadsheet would change."""
        given = {name: value for name, value in asdict(self).items() if value is not None}
        return urlencode({"version": VERSION, **given}, doseq=True)

    @classmethod
    def from_record(cls, text: str) -> Self:
        """The draw that `record` described. Anything else raises `ValueError`."""
        pairs = parse_qsl(text, strict_parsing=True)
        given = dict(pairs)
        if given.get("version") != VERSION or not {"seed", "method", "people"} <= given.keys():
            raise ValueError(text)
        return cls(
            seed=int(given["seed"]),
            method=given["method"],
            people=int(given["people"]),
            strata=tuple(value for name, value in pairs if name == "strata"),
            order=given.get("order"),
            costs=given.get("costs"),
            risk=given.get("risk"),
        )

    def __str__(self) -> str:
        within = f", within {' and '.join(self.strata)}" if self.strata else ""
        return self.method + within + (f", ordered by {self.order}" if self.order else "")


def column_names(field: str, names: str | Iterable[str] | None) -> tuple[str, ...]:
    """None, one or several names of columns."""
    listed = (
        () if names is None else fields.items(field, names) if fields.is_list(names) else [names]
    )
    return tuple(fields.text(field, name) for name in listed)


def strata_of(people: Table, names: Iterable[str]) -> Ints:
    """Each person's stratum, numbered from 0, where strata cross the named columns."""
    stratum = np.zeros(len(people), np.intp)
    for crossed, name in enumerate(names):
        codes, labels = people.groups(name)
        stratum = (
            np.unique(stratum * len(labels) + codes, return_inverse=True)[1] if crossed else codes
        )
    return stratum
