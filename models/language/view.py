"""What the views of every problem have in common: reading variables, and making new ones."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from ...base import fields
from ...base.arrays import Floats
from ...base.errors import InputError
from .affine import Affine, Block
from .numbers import Numbers


@dataclass
class Record:
    """What one constraint did with its view, besides yielding relations."""

    taken_names: tuple[str, ...] = ()  # of the variables that exist already
    variables: list[Block] = field(default_factory=list)
    blocks_read: dict[Block, None] = field(default_factory=dict)
    fees: list[Affine] = field(default_factory=list)
    reads_scenario: bool = False  # whether it would come out differently in another scenario
    names_scenario: bool = False  # whether it picks out or compares scenarios


class View:
    """What a constraint sees of the decision. Each problem adds its own entries.

    Every constraint is handed a copy with a fresh `record`, so none can change what another sees.
    """

    maximises: ClassVar[bool] = False  # whether an objective written on it is maximised

    def __init__(self) -> None:
        self.record = Record()
        self.numbers: Mapping[Block, Floats] | None = None  # the decision, during a recheck

    def for_one_constraint(self, taken_names: Iterable[str]) -> Self:
        """A copy to hand to one constraint, whose new variables will avoid these names."""
        own = copy(self)
        own.record = Record(tuple(taken_names))
        return own

    def on_numbers(self, values: Mapping[Block, Floats]) -> Self:
        """A copy whose entries are plain numbers, given the value of every block."""
        twin = copy(self)
        twin.numbers = values
        return twin

    def read(self, block: Block) -> Affine:
        """A block of the problem's own variables, as an expression."""
        self.record.blocks_read[block] = None
        if self.numbers is None:
            return Affine.of(block)
        return Numbers.holding(self.numbers[block], block.labels)

    def variable(
        self,
        name: str,
        size: int = 1,
        *,
        lower: float = -np.inf,
        upper: float = np.inf,
        integer: bool = False,
    ) -> Affine:
        """New variables, for the solver to choose. Their values appear in `result.variables`.

        Args:
            name: What results and exports call them. A name that is taken gets a number.
            size: How many there are.
            lower: The least that each may be. By default there is no limit.
            upper: The most that each may be. By default there is no limit.
            integer: Whether each must be a whole number.
        """
        if np.ndim(lower) or np.ndim(upper):
            raise InputError("lower and upper are one number each. Yield any other limits.")
        if integer:
            lower, upper = np.ceil(lower), np.floor(upper)
        if not lower <= upper:
            raise InputError(f"the variable {name!r} has no value between its lower and upper.")
        taken = [*self.record.taken_names, *(block.name for block in self.record.variables)]
        name = unique(fields.text("name", name), taken)
        block = Block(name, fields.whole("size", size), float(lower), float(upper), integer)
        self.record.variables.append(block)
        if self.numbers is None:
            return Affine.of(block)
        for solved, value in self.numbers.items():
            if (solved.name, solved.size, solved.scale is None) == (name, block.size, True):
                return Numbers.holding(value)
        raise InputError(f"it made the variable {name!r} on one run and not on another.")

    def binary(self, name: str, size: int = 1) -> Affine:
        """`size` new variables that are each 0 or 1, under this `name`."""
        return self.variable(name, size, lower=0, upper=1, integer=True)


def unique(name: str, taken: Iterable[str]) -> str:
    """The name itself if it is free, or else "name 2", "name 3" and so on."""
    used, candidate, count = set(taken), name, 1
    while candidate in used:
        count += 1
        candidate = f"{name} {count}"
    return candidate
