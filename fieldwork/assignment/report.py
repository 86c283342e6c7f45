"""What a draw reports."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from ...base.arrays import Floats, Ints, frozen
from ...base.report import Columns, Report
from ...models.targeting.columns import PROBABILITY, TREATED
from ...tables.table import Table
from ..ledger import Ledger
from .draw import Draw
from .recording import Draws


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Assignment(Report):
    """Who is treated, as `assign` drew it.

    Attributes:
        table: The input's rows, with the columns `probability`, `treated` and `lottery`.
        draw: How the lottery was run. The column `lottery` records it.
        series: The programme's draws, this one included.
        limit: The hard budget, in people or in units of cost, or None if there was none.
        trimmed: What was taken off the sum of the probabilities to keep the budget. It is
            negative where they were raised to use what earlier draws left.
        carried: What earlier draws left of their budgets, or None if none were given.
        pooled: How many people took their cluster's mean probability in place of their own.
        left_out: The input's columns that `table` does not hold.
    """

    table: Table
    draw: Draw
    series: Draws = field(default_factory=Draws)
    limit: float | None = None
    trimmed: float = 0.0
    carried: float | None = None
    pooled: int = 0
    left_out: tuple[str, ...] = ()

    @property
    def ledger(self) -> Ledger:
        """The programme's ledger with this draw in it. Give it to the next draw."""
        return self.series.ledger

    @property
    def probabilities(self) -> Floats:
        """The chance that each person had."""
        return self.table.numbers(PROBABILITY)

    @property
    def treated(self) -> Ints:
        """1 for each person who is treated, and 0 for the rest."""
        return frozen(self.table.flags(TREATED).astype(np.intp))

    @property
    def spent(self) -> float | None:
        """What the treatments cost, where costs differ."""
        costs = self.draw.costs
        return float(self.table.numbers(costs) @ self.treated) if costs else None

    @property
    def title(self) -> str:
        return f"Lottery for {len(self.table):,} people"

    def facts(self) -> Mapping[str, object]:
        remainder = round(self.draw.remainder + (self.carried or 0), 4)
        advice = ", which the next draw uses if it is given the ledger"
        return {
            "treated": self.treated.sum(),
            "clusters treated": self._clusters_treated(),
            "expected": self.probabilities.sum(),
            "trimmed to fit": round(max(self.trimmed, 0), 4) or None,
            "given their cluster's mean chance": self.pooled or None,
            "spent": self.spent,
            "budget": self.limit,
            "carried over": round(self.carried or 0, 4) or None,
            "budget left": f"{remainder:,}{advice}" if remainder > 0 else None,
            "lottery": str(self.draw),
            "seed": str(self.draw.seed),
            "columns left out": ", ".join(self.left_out) or None,
        }

    def tables(self) -> Mapping[str, Columns]:
        return {f"By {name}": self._by(name) for name in self.draw.strata}

    def fields(self) -> Mapping[str, object]:
        return asdict(self.draw) | {
            "treated": self.treated.sum(),
            "expected": self.probabilities.sum(),
            "spent": self.spent,
            "limit": self.limit,
            "trimmed": self.trimmed,
            "carried": self.carried,
            "pooled": self.pooled,
            "left_out": self.left_out,
        }

    def columns(self) -> Columns:
        return self.table.columns

    def _clusters_treated(self) -> str | None:
        if self.draw.cluster is None:
            return None
        codes, labels = self.table.groups(self.draw.cluster)
        return f"{np.count_nonzero(np.bincount(codes, self.treated)):,} of {len(labels):,}"

    def _by(self, name: str) -> Columns:
        codes, labels = self.table.groups(name)
        return {
            "stratum": labels,
            "people": np.bincount(codes),
            "expected": np.bincount(codes, self.probabilities),
            "treated": np.bincount(codes, self.treated).astype(int),
        }


def tables_of(given: Any) -> list[Table]:
    """None, one or a list of tables, draws, rosters or ledgers, each as its file would hold it."""

    def table_of(part: Any) -> Table:
        if isinstance(part, Assignment):
            return part.table
        return Table.of(part.columns() if isinstance(part, Report | Ledger) else part)

    if given is None:
        return []
    return list(map(table_of, given if isinstance(given, list | tuple) else [given]))
