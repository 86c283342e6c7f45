"""Ready ways to set a0 and a1, the bounds on the outcome's variance without and with treatment."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from .. import fields
from ..errors import InputError
from ..table import Table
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
    """a0 and a1 as they are: a number or a column each."""

    kind = "given"

    a0: float | str
    a1: float | str

    def __post_init__(self) -> None:
        a0 = columns.number_or_column("a0", self.a0, least=0, most=MOST)
        a1 = columns.number_or_column("a1", self.a1, least=0, most=MOST)
        fields.settle(self, a0=a0, a1=a1)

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
    """The worst case for an outcome from `low` to `high`: a0 = a1 = (high − low)²/4."""

    kind = "bounded"

    low: float
    high: float

    def __post_init__(self) -> None:
        low = fields.number("low", self.low)
        high = fields.number("high", self.high, above=low, most=low + MOST**0.5)
        fields.settle(self, low=low, high=high)

    def bounds(self, table: Table) -> tuple[Values, Values]:
        worst = (self.high - self.low) ** 2 / 4
        return worst, worst


@dataclass(frozen=True)
class BaselineRisk(VarianceBound):
    """A binary outcome whose chance without treatment is the calibrated score in `column`.

    So a0 = r(1 − r). Treatment is assumed to lower the chance by at most `max_decrease` and to
    raise it by at most `max_increase`; a1 is the largest variance in that range. The default
    assumes only that treatment does no harm.
    """

    kind = "baseline-risk"

    column: str
    max_decrease: float = 1.0
    max_increase: float = 0.0

    def __post_init__(self) -> None:
        fields.settle(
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
    """The variances seen in a pilot's two arms, overall or for each `group`."""

    kind = "pilot"

    control: PerGroup
    treated: PerGroup
    group: str | None = None

    def __post_init__(self) -> None:
        for arm in ("control", "treated"):
            given = per_group(arm, getattr(self, arm), least=0, most=MOST)
            if isinstance(given, Mapping):
                fields.text(f"with {arm} given for each group, group", self.group)
            fields.settle(self, **{arm: given})

    @classmethod
    def from_records(
        cls,
        pilot: Any,
        *,
        outcome: str,
        treated: str,
        group: str | None = None,
    ) -> Self:
        """The sample variances of a pilot's `outcome` column, split by its `treated` flag."""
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
