"""Who enters a lottery: people one by one, or whole clusters."""

from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from ...base.arrays import Floats, Ints
from ...tables.table import Table

Number = TypeVar("Number", bound=np.generic)


@dataclass(frozen=True, eq=False)
class Entrants:
    """The people or clusters that a lottery draws among.

    Attributes:
        of_person: Each person's entrant, numbered from 0.
        sizes: How many people each entrant holds.
    """

    of_person: Ints
    sizes: Ints

    @classmethod
    def of(cls, people: Table, p: Floats, cluster: str | None) -> Self:
        """One entrant for each person, or for each label in the column `cluster`.

        Members whose probability is 0 or 1 enter apart from their cluster, so that someone who is
        not eligible stays untreated.
        """
        if cluster is None:
            return cls(np.arange(len(p)), np.ones(len(p), np.intp))
        return cls.numbered(3 * people.groups(cluster)[0] + (p > 0) + (p >= 1))

    @classmethod
    def numbered(cls, keys: Ints) -> Self:
        """One entrant for each distinct key, in the keys' order."""
        _, of_person, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        return cls(of_person, sizes)

    def totals(self, values: Floats) -> Floats:
        """The sum of the members' values, for each entrant."""
        return np.asarray(np.bincount(self.of_person, values), float)

    def means(self, values: Floats) -> Floats:
        """The mean of the members' values, which is exact where they are all equal."""
        one = self.one_member(values)
        means: Floats = one + self.totals(values - one[self.of_person]) / self.sizes
        return means

    def one_member(self, values: NDArray[Number]) -> NDArray[Number]:
        """The value of one member of each entrant."""
        chosen = np.empty(len(self.sizes), values.dtype)
        chosen[self.of_person] = values
        return chosen

    def first_split(self, values: NDArray[Number]) -> int | None:
        """The row of a person whose value differs from another member's, if there is one."""
        differs = values != self.one_member(values)[self.of_person]
        return int(differs.argmax()) if differs.any() else None
