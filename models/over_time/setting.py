"""The fields that an allocation over time and a trial over time share."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ...base import fields
from ...base.arrays import FrozenMapping
from ..language.constraint import Constraint
from ..problem import Problem
from .chain import Chain
from .group import Group
from .population import Population
from .priors import Prior
from .rates import Rates
from .scenario import Scenario
from .signal import Signal
from .treatment import Efficacy, Treatment
from .utilities import Prevention, Utility

NO_BUDGET = fields.LARGEST


@dataclass(frozen=True, kw_only=True)
class OverTimeSetting(Problem):
    """People, treatments, money and rules over some steps. `OverTimeAllocation` explains each."""

    horizon: int
    budget: float = NO_BUDGET
    prior: Prior | None = None
    size: float | None = None
    prior_step: int = 0
    signal: Signal = field(default_factory=Signal)
    utility: Utility | Callable[[int, Any], Any] = field(default_factory=Prevention)
    cost: float | Sequence[float] = 1.0
    discount: float = 1.0
    efficacy: Efficacy | None = None
    chain: Chain | None = None
    rates: Rates | None = field(default=None, repr=False)
    population: Population | None = None
    arrivals: Sequence[float] | None = None
    treatments: Sequence[Treatment] = ()
    groups: Sequence[Group] = ()
    scenarios: Sequence[Scenario] = ()
    objective: str | Callable[[Any], Any] = "total"
    ranked: bool | Literal["auto"] = "auto"
    constraints: Sequence[Constraint | Callable[[Any], Any]] = ()
    timing: str = field(default="replan", repr=False)
    columns: Mapping[str, str] = field(default_factory=FrozenMapping, repr=False)

    @property
    def has_budget(self) -> bool:
        """Whether a budget was given."""
        return self.budget < NO_BUDGET

    @property
    @abstractmethod
    def description(self) -> str:
        """The size and the kind of the problem in a few words, for titles."""

    @property
    def summary(self) -> str:
        """The horizon, the budget and the `description`."""
        budget = f"budget {self.budget:,.7g}" if self.has_budget else "no budget"
        return f"horizon {self.horizon}, {budget}, {self.description}"

    @property
    def rules(self) -> tuple[Constraint, ...]:
        """`constraints`, each as a `Constraint`."""
        return tuple(rule for rule in self.constraints if isinstance(rule, Constraint))
