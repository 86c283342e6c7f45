"""A mixed-integer program as the bare arrays that every backend takes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from scipy.sparse import csr_array

from ...base.arrays import Flags, Floats

if TYPE_CHECKING:
    from .highs import Highs


@dataclass(frozen=True, eq=False)
class Arrays:
    """Maximise `cost @ x + offset`, with `lower <= x <= upper` and limits on `matrix @ x`."""

    cost: Floats
    offset: float
    lower: Floats
    upper: Floats
    integer: Flags
    matrix: csr_array
    row_lower: Floats
    row_upper: Floats

    def without_objective(self) -> Self:
        """The program of finding any feasible point."""
        return replace(self, cost=0 * self.cost)

    def in_highs(self, options: Mapping[str, Any] | None = None, maximize: bool = True) -> "Highs":
        """The program, loaded into HiGHS with these `options`."""
        from .highs import Highs  # highspy takes a while to import

        return Highs(
            self.cost,
            self.lower,
            self.upper,
            self.matrix,
            self.row_lower,
            self.row_upper,
            integer=self.integer,
            maximize=maximize,
            offset=self.offset,
            options=options,
        )
