"""The parts of a program: its rows, and the variables that stand in for what is not linear."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from ...base.arrays import Flags, Floats, Ints
from ...base.errors import InputError
from .affine import Affine, Block
from .functions import true_value
from .relation import Relation

# A row that is switched off is left this share of its big-M as room, so that it never takes the
# price of the cap from which that came.
MARGIN = 1e-5


@dataclass(frozen=True, eq=False)
class Row:
    """`excess <= 0` or `excess == 0`, from the constraint titled `owner`.

    Attributes:
        name: Unique within its program.
        owner: The constraint's title.
        excess: A vector with an entry for each comparison.
        equality: Whether it must be 0.
        penalty: The cost of each unit by which it is broken. None if it is hard.
        defining: Whether it gives a variable its meaning, so that it is not reported.
        relation: What the user wrote, if the row is all of that.
        places: Where each of its entries stands in that relation, unless it has them all in order.
        statement: The name of the relation, if the row is one of several that make it linear.
    """

    name: str
    owner: str
    excess: Affine
    equality: bool = False
    penalty: float | None = None
    defining: bool = False
    relation: Relation | None = None
    places: Ints | None = None
    statement: str | None = None

    @property
    def price_range(self) -> tuple[float, float]:
        """Where a valid price lies: nobody pays more for a unit than breaking the rule costs."""
        most = np.inf if self.penalty is None else self.penalty
        return (-most if self.equality else 0.0), most

    @property
    def as_written(self) -> Affine:
        """The excess of its whole relation, with any entries that the row leaves out."""
        return self.excess if self.relation is None else self.relation.excess

    def taken(self, chosen: Flags | Ints) -> Row:
        """The row with only these entries."""
        places = np.arange(len(self.excess)) if self.places is None else self.places
        return replace(self, excess=self.excess[chosen], places=places[chosen])

    def in_full(self, entries: Floats, rest: Floats | float) -> Floats:
        """A figure for each of its `entries`, spread over its relation with `rest` in the gaps."""
        full = np.full(len(self.as_written), rest)
        full[slice(None) if self.places is None else self.places] = entries
        return full

    def where_decided(self) -> Row:
        """The row without its entries that no variable can change."""
        return self.taken(self.excess.holds_variables())

    def violation(self, values: Mapping[Block, Floats]) -> Floats:
        """By how much each entry is broken, in the row's own units."""
        excess = self.excess.value(values)
        return np.abs(excess) if self.equality else np.maximum(excess, 0)


@dataclass(frozen=True, eq=False)
class Switch:
    """A row that binaries switch on and off: `excess <= big_m * off`.

    Attributes:
        row: The name of that row in the program.
        excess: What must be at most 0 where the row is on.
        off: In binaries alone. It is 0 where the row is on, and at least 1 elsewhere.
        big_m: The most that each entry of `excess` can be.
    """

    row: str
    excess: Affine
    off: Affine
    big_m: Floats

    def is_off(self, values: Mapping[Block, Floats]) -> Flags:
        """The entries that need not hold, given the binaries."""
        return self.off.value(values) > 0.5

    @property
    def room(self) -> Affine:
        """What the program's row allows beyond that, which a search is faster without."""
        return self.off * (self.big_m * MARGIN)


@dataclass(frozen=True, eq=False, kw_only=True)
class Derived(Block):
    """Variables that nobody asked for by name, whose right values follow from the others'."""

    def at(self, values: dict[Block, Floats]) -> Floats:
        """Those values."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False, kw_only=True)
class StandIn(Derived):
    """Variables that take the place of an expression, `meaning`, in linear rows."""

    meaning: Affine

    def at(self, values: dict[Block, Floats]) -> Floats:
        return np.maximum(true_value(self.meaning, values), self.lower)


@dataclass(frozen=True, eq=False, kw_only=True)
class Choice(Derived):
    """Binaries that choose which one of each `count` entries of `options` is to be at most 0.

    There is one for each option, or just one for a pair that is always in force. `off` is as in a
    `Switch`: where it is above 0, no option need hold.
    """

    options: Affine
    count: int
    off: Affine | None

    def at(self, values: dict[Block, Floats]) -> Floats:
        closest = true_value(self.options, values).reshape(-1, self.count).argmin(axis=1)
        if self.size == len(closest):
            return np.asarray(closest, dtype=float)
        chosen = closest[:, None] == np.arange(self.count)
        if self.off is not None:
            chosen &= (self.off.value(values) < 0.5)[:, None]
        return np.asarray(chosen, dtype=float).ravel()


def speaking_of(owner: str) -> str:
    """What a message calls the constraint with this title."""
    return "objective" if owner == "objective" else f"constraint {owner!r}"


@contextmanager
def blaming(owner: str) -> Iterator[None]:
    """Name the constraint with this title in any error that is raised."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{speaking_of(owner)}: {error}") from error
    except Exception as error:
        error.add_note(f"This happened in the {speaking_of(owner)}.")
        raise
