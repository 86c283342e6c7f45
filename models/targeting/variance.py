"""Ready ways to set a0 and a1, the bounds on the outcome's variance without and with treatment."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from ...base import fields
from ...base.errors import InputError
from ...tables.table import Table
from . import columns
from .groups import PerGroup, for_every_group, per_group
from .response import Values

MOST = 1e30  # so that the powers in Eq. (3)'s solution stay finite


class VarianceBound(ABC):
    """An assumption about the outcome, from which a0 and a1 follow."""

    kind: ClassVar[str]  # its name in instance and policy files

    @abstractmethod
    def bounds(self, table: Table) -> tuple[Values, Values]:
        """a0 and a1 for these people."""


@dataclass(frozen=True)
class GivenVariances(VarianceBound):
    """a0 and a1 as they are: a number or a column's name each.

    Args:
        a0: The outcome's variance without treatment.
        a1: The outcome's variance with treatment.
    """

    kind = "given"

    a0: float | str
    a1: float | str

    def __post_init__(self) -> None:
        a0 = columns.number_or_column("a0", self.a0, least=0, most=MOST)
        a1 = columns.number_or_column("a1", self.a1, least=0, most=MOST)
        fields.store(self, a0=a0, a1=a1)

    def bounds(self, table: Table) -> tuple[Values, Values]:
        def read(source: float | str) -> Values:
            values = np.atleast_1d(columns.read(table, source, least=0, most=MOST))
            alike = len(values) and (values == values[0]).all()
            return float(values[0]) if alike else values  # one number saves a pass at every step

        return read(self.a0), read(self.a1)


@dataclass(frozen=True)
class BinaryOutcome(VarianceBound):
    """The worst case for an outcome that is 0 or 1: a0 = a1 = 1/4."""

    kind = "binary"

    def bounds(self, table: Table) -> tuple[Values, Values]:
        return 0.25, 0.25


@dataclass(frozen=True)
class BoundedOutcome(VarianceBound):
    """The worst case for an outcome from `low` to `high`: a0 = a1 = (high − low)²/4.

    Args:
        low: The least that the outcome can be.
        high: The most that it can be.
    """

    kind = "bounded"

    low: float
    high: float

    def __post_init__(self) -> None:
        low = fields.number("low", self.low)
        high = fields.number("high", self.high, above=low, most=low + MOST**0.5)
        fields.store(self, low=low, high=high)

    def bounds(self, table: Table) -> tuple[Values, Values]:
        worst = (self.high - self.low) ** 2 / 4
        return worst, worst


@dataclass(frozen=True)
class BaselineRisk(VarianceBound):
    """A binary outcome whose chance without treatment is the calibrated score in `column`.

    So a0 = r(1 − r), and a1 is the largest variance that treatment could give. The defaults assume
    only that treatment does no harm.

    Args:
        column: The chance r of the outcome without treatment.
        max_decrease: The most by which treatment lowers the chance, from 0 to 1. Default: 1.
        max_increase: The most by which it raises the chance. Default: 0.
    """

    kind = "baseline-risk"

    column: str
    max_decrease: float = 1.0
    max_increase: float = 0.0

    def __post_init__(self) -> None:
        fields.store(
            self,
            column=fields.text("column", self.column),
            max_decrease=fields.share("max_decrease", self.max_decrease),
            max_increase=fields.share("max_increase", self.max_increase),
        )

    def bounds(self, table: Table) -> tuple[Values, Values]:
        risk = columns.read(table, self.column, least=0, most=1)
        worst = np.clip(0.5, risk - self.max_decrease, risk + self.max_increase)
        return risk * (1 - risk), worst * (1 - worst)


@dataclass(frozen=True)
class PilotVariances(VarianceBound):
    """The variances seen in a pilot's two arms, overall or for each `group`.

    Args:
        control: The variance without treatment: a number, or a mapping from every group to one.
        treated: The variance with treatment, in the same way.
        group: The column that holds the groups. A mapping needs it.
    """

    kind = "pilot"

    control: PerGroup
    treated: PerGroup
    group: str | None = None

    def __post_init__(self) -> None:
        for arm in ("control", "treated"):
            given = per_group(arm, getattr(self, arm), least=0, most=MOST)
            if isinstance(given, Mapping):
                fields.text(f"with {arm} given for each group, group", self.group)
            fields.store(self, **{arm: given})

    @classmethod
    def from_records(
        cls,
        pilot: Any,
        *,
        outcome: str,
        treated: str,
        group: str | None = None,
    ) -> Self:
        """The sample variances in a pilot's two arms.

        Args:
            pilot: The pilot's people, one row each.
            outcome: The column of outcomes.
            treated: The column that flags who was treated.
            group: A column of groups, each of which gets its own variances. Default: none.

        Raises:
            InputError: An arm of a group has fewer than two people.
        """
        table = Table.of(pilot)
        outcomes, arms = table.numbers(outcome), table.flags(treated)
        codes, labels = table.groups(group) if group else (np.zeros(len(table)), ("the pilot",))

        def variances(arm: bool) -> PerGroup:
            found = {}
            for code, label in enumerate(labels):
                if len(seen := outcomes[(codes == code) & (arms == arm)]) < 2:
                    who = "treated" if arm else "control"
                    raise InputError(f"a variance needs 2 {who} people; {label} has {len(seen)}.")
                found[label] = float(seen.var(ddof=1))
            return found if group else found[labels[0]]

        return cls(variances(False), variances(True), group)

    def bounds(self, table: Table) -> tuple[Values, Values]:
        def spread(arm: str, given: PerGroup) -> Values:
            if not isinstance(given, Mapping):
                return given
            return for_every_group(arm, given, table, str(self.group))

        return spread("control", self.control), spread("treated", self.treated)


VARIANCE_BOUNDS = (BinaryOutcome, BoundedOutcome, BaselineRisk, PilotVariances, GivenVariances)
