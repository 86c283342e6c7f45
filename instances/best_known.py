"""The best known objective and bound of each library instance, and how they were obtained.

In best_known.csv, "agrees" is to 1e-8, relative. A price bound is recomputed from the problem's
data; the bound of a branch-and-bound search is the solver's own.
"""

import csv
from dataclasses import dataclass
from math import isclose
from pathlib import Path

from ..models.result import OPTIMALITY

TABLE = Path(__file__).with_suffix(".csv")


@dataclass(frozen=True)
class BestKnown:
    """The objective of a rechecked decision, and a value that no decision can beat."""

    objective: float
    bound: float
    source: str

    @property
    def proved(self) -> bool:
        """Whether the bound meets the objective."""
        return isclose(self.objective, self.bound, rel_tol=OPTIMALITY)


BEST_KNOWN = {
    row["name"]: BestKnown(float(row["objective"]), float(row["bound"]), row["source"])
    for row in csv.DictReader(TABLE.read_text("utf-8").splitlines())
}
