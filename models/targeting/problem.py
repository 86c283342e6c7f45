"""Program (1): the probabilities that estimate the average effect best, for a given targeting."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from .. import fields
from ..constraint import Constraint, Rule, as_constraints
from ..errors import InputError, unknown
from ..program import Program
from ..table import Table
from ..writing import write_program
from . import columns
from .limits import hard_limits, interval
from .need import need_based_utility
from .response import Values
from .variance import GivenVariances, VarianceBound
from .view import TargetingView

MOST_PEOPLE = 50_000_000


@dataclass(frozen=True, kw_only=True)
class LearningTargeting:
    """Minimise E[a1/p + a0/(1 − p)] with E[u p] ≥ c, E[p] ≤ budget and γ ≤ p ≤ 1 − γ.

    `utility`, `a0` and `a1` are columns of `data` or numbers; `variance` sets a0 and a1 from an
    assumption instead. The target c is `min_utility`, or `utility_share` of what need-based
    targeting achieves; with neither, there is none. `weight` is how many people a row stands for.
    With a `cost` column, the budget is a share of the cost of treating everyone. A penalty makes
    the budget or the target soft.
    """

    noun: ClassVar[str] = "a learning-targeting instance"

    data: Any
    utility: float | str
    budget: float
    utility_share: float | None = None
    min_utility: float | None = None
    a0: float | str = 0.25
    a1: float | str = 0.25
    variance: VarianceBound | None = None
    gamma: float = 0.01
    weight: str | None = None
    cost: str | None = None
    budget_penalty: float | None = None
    utility_penalty: float | None = None
    constraints: Any = ()

    def __post_init__(self) -> None:
        given = GivenVariances(self.a0, self.a1)
        fields.settle(
            self,
            data=Table.of(self.data),
            utility=columns.number_or_column("utility", self.utility),
            budget=fields.share("budget", self.budget),
            a0=given.a0,
            a1=given.a1,
            gamma=fields.number("gamma", self.gamma, least=0, below=0.5),
            constraints=as_constraints(self.constraints, reserved=("budget", "utility", "gamma")),
        )
        for name, check in _OPTIONAL.items():
            if getattr(self, name) is not None:
                fields.settle(self, **{name: check(name, getattr(self, name))})
        if self.utility_share is not None and self.min_utility is not None:
            raise InputError("give utility_share or min_utility, not both.")
        if self.variance is not None and (self.a0, self.a1) != (0.25, 0.25):
            raise InputError("give variance, or a0 and a1, not both.")
        self._check_data()

    @property
    def table(self) -> Table:
        """`data`, under its stored type."""
        return Table.of(self.data)

    @property
    def variance_bound(self) -> VarianceBound:
        """Where a0 and a1 come from, however they were given."""
        return self.variance or GivenVariances(self.a0, self.a1)

    @cached_property
    def variances(self) -> tuple[Values, Values]:
        """a0 and a1."""
        return self.variance_bound.bounds(self.table)

    @cached_property
    def utilities(self) -> Values:
        """u."""
        return columns.read(self.table, self.utility)

    @cached_property
    def weights(self) -> Values:
        """Each row's share of everyone."""
        if self.weight is None:
            return 1 / len(self.table)
        given = columns.read(self.table, self.weight, least=1 / fields.LARGEST)
        return given / np.sum(given)

    @cached_property
    def costs(self) -> Values:
        """What it costs to treat each person."""
        return columns.read(self.table, self.cost or 1.0, least=0)

    @cached_property
    def need_based_utility(self) -> float:
        """E[u p] if the budget goes to the neediest, with no randomization and no constraint."""
        size = len(self.table)
        return need_based_utility(size, self.weights, self.utilities, self.costs, self.budget)

    @property
    def target(self) -> float | None:
        """c, the least utility allowed."""
        if self.utility_share is None:
            return self.min_utility
        return self.utility_share * self.need_based_utility

    @cached_property
    def program(self) -> Program[TargetingView]:
        """The rows of the budget, the utility target and the constraints."""
        bounds = interval(self.table, self.gamma, hard_limits(self.constraints))
        view = TargetingView(
            self.table, self.weights, self.variances, bounds, self.utility, self.cost or 1.0
        )
        spend = view.mean(view.cost)
        spend = spend / view.average(view.cost) if self.cost else spend
        rules = [Rule(lambda _: spend <= self.budget, name="budget", penalty=self.budget_penalty)]
        if (target := self.target) is not None:
            gained = view.mean(self.utility)
            rules += [
                Rule(lambda _: gained >= target, name="utility", penalty=self.utility_penalty)
            ]
        return write_program(view, [*rules, *self.constraints])

    @property
    def constraint_names(self) -> tuple[str, ...]:
        """Every name that `without` takes."""
        present = {"budget": self.budget < 1, "utility": self.target is not None}
        own = (constraint.title for constraint in self.constraints)
        return (*(name for name, there in present.items() if there), *own)

    def without(self, *names: str) -> Self:
        """The same problem with these constraints dropped. The utility target does not move."""
        for name in names:
            if name not in self.constraint_names:
                raise unknown("constraint", name, self.constraint_names)
        kept: list[Constraint] = [c for c in self.constraints if c.title not in names]
        changes: dict[str, Any] = {"constraints": kept}
        if "budget" in names:
            changes |= {"budget": 1.0, "utility_share": None, "min_utility": self.target}
        if "utility" in names:
            changes |= {"utility_share": None, "min_utility": None}
        return replace(self, **changes)

    def _check_data(self) -> None:
        if not 0 < len(self.table) <= MOST_PEOPLE:
            raise InputError(
                f"data has {len(self.table):,} rows. It must have from 1 to {MOST_PEOPLE:,}: "
                "for more, solve on a sample and apply its policy to everyone."
            )
        _ = self.utilities, self.weights  # reading them checks them
        if not any(np.any(bound) for bound in self.variances):
            raise InputError("a0 and a1 are 0 for everyone, so there is no variance to minimise.")
        if not np.any(self.costs):
            raise InputError(f"the cost column {self.cost!r} is 0 for everyone.")
        if self.utility_share is not None and self.budget > 0 >= self.need_based_utility:
            raise InputError(
                f"need-based targeting has a utility of {self.need_based_utility:g}, so "
                "utility_share has no meaning. Give min_utility."
            )


def _variance_bound(field: str, value: object) -> VarianceBound:
    if not isinstance(value, VarianceBound):
        raise InputError(f"{field} must be a bound such as BaselineRisk('risk'), not {value!r}.")
    return value


def _penalty(field: str, value: object) -> float:
    return fields.number(field, value, least=0)


_OPTIONAL: dict[str, Any] = {
    "utility_share": fields.share,
    "min_utility": fields.number,
    "variance": _variance_bound,
    "weight": fields.text,
    "cost": fields.text,
    "budget_penalty": _penalty,
    "utility_penalty": _penalty,
}
