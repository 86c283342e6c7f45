"""Draws that follow one another, such as one for each week's arrivals."""

from dataclasses import dataclass
from typing import Any, Self

from ...base.errors import InputError
from ...tables.records import holds_a_draw
from ...tables.table import Table
from .draw import Draw, recorded_draws
from .ids import rows_in
from .report import Assignment


@dataclass(frozen=True, eq=False)
class Series:
    """The earlier draws of a programme, and the tables that hold them."""

    tables: tuple[Table, ...]
    draws: tuple[Draw, ...]

    @classmethod
    def of(cls, earlier: Any) -> Self:
        """Read one `Assignment` or table of draws, or a list of them.

        Raises:
            InputError: A table holds no draw, or a draw is left out or is there twice.
        """
        given = earlier if isinstance(earlier, list | tuple) else [earlier]
        tables = [each.table if isinstance(each, Assignment) else Table.of(each) for each in given]
        draws: list[Draw] = []
        for table in tables:
            if not holds_a_draw(table):
                name = table.source or "an earlier table"
                raise InputError(f"{name} holds no draw. Give the tables that `assign` wrote.")
            draws += recorded_draws(table)[0]
        for place, draw in enumerate(draws):
            if draw in draws[:place]:
                raise InputError(f"the earlier draw with seed {draw.seed} is given twice.")
            if draw.earlier >= len(draws):
                raise InputError(
                    f"the earlier draw with seed {draw.seed} was number {draw.earlier + 1}, but "
                    f"only {len(draws)} are given. Give every earlier draw."
                )
        return cls(tuple(tables), tuple(draws))

    @property
    def remainder(self) -> float:
        """What the draws left of their budgets, in all."""
        return sum(draw.remainder for draw in self.draws)

    def refuse_returners(self, people: Table, name: str) -> None:
        """Refuse an id or a cluster, in the column `name`, that an earlier draw holds."""
        for table in self.tables:
            if (drawn := rows_in(table, people, name) >= 0).any():
                reason = "was in an earlier draw. Leave out those who were drawn, in either arm"
                raise people.fault(name, int(drawn.argmax()), reason)
