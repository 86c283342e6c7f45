"""Program (1): the probabilities that estimate the average effect best, for a given targeting."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from ...base import fields
from ...base.arrays import Flags
from ...base.errors import InputError
from ...tables.table import Table
from ..language.constraint import Constraint, Rule, as_constraints
from ..language.program import Program
from ..language.relation import Relation
from ..language.writing import write_program
from ..problem import Problem, derived
from . import columns
from .clusters import Clusters
from .limits import hard_limits, interval
from .need import need_based_utility
from .numbers_view import NumbersView
from .people import read_only
from .response import Values
from .shape import SameInCluster
from .variance import GivenVariances, VarianceBound
from .view import TargetingView

MOST_PEOPLE = 50_000_000


@dataclass(frozen=True, kw_only=True)
class LearningTargeting(Problem):
    """Choose each person's probability of treatment p, so as to learn while helping the neediest.

    With E the weighted mean over the table, this is Wilder and Welle's program (1):

        minimise    E[a1/p + a0/(1 − p)]
        subject to  E[u p] ≥ c,    E[p] ≤ budget,    γ ≤ p ≤ 1 − γ.

    The objective, divided by the number of people, bounds the variance of an efficient estimate of
    the average effect.

    Args:
        data: The people, one row each: a pandas, Polars or Arrow frame, a mapping from names to
            arrays, or a `Table`. It is copied.
        utility: u, how much it is worth to treat each person: a column's name, or a number.
        budget: The share of people that can be treated, from 0 to 1. With `cost`, it is a share of
            the cost of treating everyone.
        budget_people: The number of people that can be treated, in place of `budget`.
        utility_share: The target c, as a share of the utility of giving the whole budget to the
            neediest. Default: no target.
        min_utility: The target c itself, in place of `utility_share`.
        a0: The outcome's variance without treatment: a column's name, or a number. The default,
            0.25, is the worst case for an outcome that is 0 or 1.
        a1: The same with treatment.
        variance: An assumption such as `BaselineRisk("risk")`, in place of `a0` and `a1`.
        gamma: γ, the least chance of either arm, from 0 to below 0.5. Default: 0.01.
        weight: A column that says how many people each row stands for. Default: one each.
        cost: A column of the cost of treating each person. Default: equal costs.
        cluster: A column of clusters, such as classes, that are randomized whole. Everyone in a
            cluster gets one probability. Default: people are randomized one by one.
        icc: The intracluster correlation of the outcome, from 0 to 1. `cluster` needs it.
        budget_penalty: Makes the budget soft, at this cost in objective for each unit over it.
        utility_penalty: Makes the target soft, at this cost for each unit short of it.
        constraints: Built-in constraints such as `RateParity`, or functions of a `TargetingView`.
        objective: A function of the view that returns what to minimise, in place of
            `view.variance()`. It may first yield relations on variables of its own.

    Raises:
        InputError: A field is out of range, or a column is missing or holds a bad value.

    Example:
        >>> from forestall.solvers import solve
        >>> people = {"risk": [0.1, 0.2, 0.6, 0.9]}
        >>> trial = LearningTargeting(data=people, utility="risk", budget=0.5, utility_share=0.8)
        >>> solve(trial).probabilities.round(2).tolist()
        [0.25, 0.29, 0.68, 0.79]
    """

    noun: ClassVar[str] = "a learning-targeting instance"

    data: Any
    utility: float | str
    budget: float | None = None
    budget_people: float | None = None
    utility_share: float | None = None
    min_utility: float | None = None
    a0: float | str = 0.25
    a1: float | str = 0.25
    variance: VarianceBound | None = None
    gamma: float = 0.01
    weight: str | None = None
    cost: str | None = None
    cluster: str | None = None
    icc: float | None = None
    budget_penalty: float | None = None
    utility_penalty: float | None = None
    constraints: Any = ()
    objective: Callable[[TargetingView], Any] | None = None

    # The rows, if `with_program` gave them
    given_program: Program[TargetingView] | None = derived()  # noqa: RUF009

    def __post_init__(self) -> None:
        given = GivenVariances(self.a0, self.a1)
        reserved = ["budget", "utility", "gamma"]
        reserved += [name for name in ("cluster", "objective") if getattr(self, name) is not None]
        fields.store(
            self,
            data=Table.of(self.data),
            utility=columns.number_or_column("utility", self.utility),
            a0=given.a0,
            a1=given.a1,
            gamma=fields.number("gamma", self.gamma, least=0, below=0.5),
            constraints=as_constraints(self.constraints, reserved),
        )
        for name, check in _OPTIONAL_FIELDS.items():
            if getattr(self, name) is not None:
                fields.store(self, **{name: check(name, getattr(self, name))})
        self._check_combinations()
        self._check_data()

    @property
    def table(self) -> Table:
        """`data`, as a `Table`."""
        return Table.of(self.data)

    @property
    def variance_bound(self) -> VarianceBound:
        """Where a0 and a1 come from, however they were given."""
        return self.variance or GivenVariances(self.a0, self.a1)

    @cached_property
    def variances(self) -> tuple[Values, Values]:
        """a0 and a1 for each person, before any effect of clusters."""
        a0, a1 = self.variance_bound.bounds(self.table)
        return read_only(a0), read_only(a1)

    @cached_property
    def utilities(self) -> Values:
        """u for each person."""
        return columns.read(self.table, self.utility)

    @cached_property
    def counts(self) -> Values:
        """How many people each row stands for."""
        return columns.read(self.table, self.weight or 1.0, least=1 / fields.LARGEST)

    @cached_property
    def headcount(self) -> float:
        """How many people the table stands for."""
        return float(np.sum(self.counts) if self.weight else len(self.table))

    @cached_property
    def weights(self) -> Values:
        """Each row's share of everyone."""
        weights: Values = read_only(self.counts / self.headcount)
        return weights

    @cached_property
    def costs(self) -> Values:
        """What it costs to treat each person."""
        return columns.read(self.table, self.cost or 1.0, least=0)

    @cached_property
    def clusters(self) -> Clusters | None:
        """Who is randomized together, or None if people are randomized one by one."""
        if self.cluster is None or self.icc is None:
            return None
        return Clusters(self.table.groups(self.cluster, exact=True)[0], self.counts, self.icc)

    @property
    def budget_share(self) -> float:
        """The budget as a share, whether it was given as `budget` or as `budget_people`."""
        if self.budget_people is not None:
            return min(self.budget_people / self.headcount, 1.0)
        return self.budget or 0.0

    @cached_property
    def need_based_utility(self) -> float:
        """E[u p] if the budget goes to the neediest, with no randomization and no constraint."""
        size = len(self.table)
        return need_based_utility(size, self.weights, self.utilities, self.costs, self.budget_share)

    @property
    def target(self) -> float | None:
        """c, the least utility allowed, or None if there is no target."""
        if self.utility_share is None:
            return self.min_utility
        return self.utility_share * self.need_based_utility

    @cached_property
    def program(self) -> Program[TargetingView]:
        """The rows of the budget, the utility target and the constraints."""
        if self.given_program is not None:
            return self.given_program
        bounds = interval(self.table, self.gamma, hard_limits(self.constraints))
        in_trial = np.logical_and(bounds.lower < 1, np.greater(bounds.upper, 0))
        variances = self.trial_variances(in_trial)
        view = TargetingView(
            self.table,
            self.weights,
            variances,
            bounds,
            self.utility,
            self.cost or 1.0,
            self.clusters,
        )
        on_numbers = partial(NumbersView, view, variances)
        return write_program(view, self.rules, self.objective, on_numbers)

    @property
    def rules(self) -> tuple[Constraint, ...]:
        """Every constraint, beginning with those that the other fields imply."""
        implied: list[Constraint] = [
            Rule(self._within_budget, name="budget", penalty=self.budget_penalty)
        ]
        if self.target is not None:
            implied.append(Rule(self._meets_target, name="utility", penalty=self.utility_penalty))
        if self.cluster is not None:
            implied.append(SameInCluster(within=self.cluster, name="cluster"))
        return (*implied, *self.constraints)

    @property
    def constraint_names(self) -> tuple[str, ...]:
        """Every name that `without` takes."""
        present = {"budget": self.budget_share < 1, "utility": self.target is not None}
        own = (constraint.title for constraint in self.constraints)
        return (*(name for name, there in present.items() if there), *own)

    def without(self, *names: str) -> Self:
        """The same problem with these constraints dropped. The utility target does not move.

        Raises:
            InputError: A name is not in `constraint_names`.
        """
        self._require_constraints(names)
        kept: list[Constraint] = [c for c in self.constraints if c.title not in names]
        changes: dict[str, Any] = {"constraints": kept}
        if "budget" in names:
            changes |= {"budget": 1.0, "budget_people": None}
            changes |= {"utility_share": None, "min_utility": self.target}
        if "utility" in names:
            changes |= {"utility_share": None, "min_utility": None}
        return replace(self, **changes)

    def trial_variances(self, in_trial: Flags) -> tuple[Values, Values]:
        """a0 and a1 as they enter the objective: raised by clustering among those in the trial."""
        a0, a1 = self.variances
        if self.clusters is None:
            return a0, a1
        return self.clusters.inflated(a0, in_trial), self.clusters.inflated(a1, in_trial)

    def _as_written(self) -> tuple[Program[Any], dict[str, str]]:
        in_words = {"gamma": f"{self.gamma:g} <= p <= {1 - self.gamma:g}"}
        in_words |= {limit.title: limit.in_words for limit in hard_limits(self.constraints)}
        if self.cluster is not None:
            in_words["cluster"] = f"p is the same within each {self.cluster}"
        if self.objective is None:
            in_words["objective"] = "variance = mean(a1 / p + a0 / (1 - p))"
        return self.program, in_words

    def _within_budget(self, view: TargetingView) -> Relation:
        if self.budget_people is not None:
            return view.mean() * self.headcount <= self.budget_people
        if self.cost is None:
            return view.mean() <= self.budget_share
        return view.mean(self.cost) / view.average(self.cost) <= self.budget_share

    def _meets_target(self, view: TargetingView) -> Relation:
        return view.mean(self.utility) >= (self.target or 0.0)

    def _check_combinations(self) -> None:
        if self.budget is None and self.budget_people is None:
            raise InputError("budget is missing. Give it as a share, or give budget_people.")
        for one, other in (("budget", "budget_people"), ("utility_share", "min_utility")):
            if getattr(self, one) is not None and getattr(self, other) is not None:
                raise InputError(f"give {one} or {other}, not both.")
        if self.variance is not None and (self.a0, self.a1) != (0.25, 0.25):
            raise InputError("give variance, or a0 and a1, not both.")
        if self.budget_people is not None and self.cost is not None:
            raise InputError(
                "budget_people counts everyone alike, so cost would play no part. Drop cost, or "
                "give budget as a share of the cost of treating everyone."
            )
        if self.cluster is not None and self.icc is None:
            raise InputError(
                "cluster needs icc: the correlation, from 0 to 1, between the outcomes of two "
                "people in one cluster. Take it from past records or from a similar study."
            )
        if self.icc is not None and self.cluster is None:
            raise InputError("icc needs cluster: the column that says who is randomized together.")

    def _check_data(self) -> None:
        if not 0 < len(self.table) <= MOST_PEOPLE:
            raise InputError(
                f"data has {len(self.table):,} rows. It must have from 1 to {MOST_PEOPLE:,}: "
                "for more, solve on a sample and apply its policy to everyone."
            )
        _ = self.utilities, self.weights, self.clusters  # reading them checks them
        for name in ("budget_people", "cluster"):
            if getattr(self, name) is not None and np.min(self.counts) < 1:
                row = int(np.argmin(self.counts))
                reason = f"is below 1. With {name}, a weight must be a number of people"
                raise self.table.fault(str(self.weight), row, reason)
        if not any(np.any(bound) for bound in self.variances):
            raise InputError("a0 and a1 are 0 for everyone, so there is no variance to minimise.")
        if not np.any(self.costs):
            raise InputError(f"the cost column {self.cost!r} is 0 for everyone.")
        if self.utility_share is not None and self.budget_share > 0 >= self.need_based_utility:
            raise InputError(
                f"need-based targeting has a utility of {self.need_based_utility:g}, so "
                "utility_share has no meaning. Give min_utility."
            )


def _budget(field: str, value: object) -> float:
    try:
        return fields.share(field, value)
    except InputError as error:
        if isinstance(value, int | float) and 1 < value <= fields.LARGEST:
            raise InputError(f"{error} For a number of people, use budget_people.") from None
        raise


def _people(field: str, value: object) -> float:
    people = fields.number(field, value, least=0)
    if 0 < people < 1:
        raise InputError(f"{field} is a number of people, not {people:g}. For a share, use budget.")
    return people


def _variance_bound(field: str, value: object) -> VarianceBound:
    if not isinstance(value, VarianceBound):
        raise InputError(f"{field} must be a bound such as BaselineRisk('risk'), not {value!r}.")
    return value


def _penalty(field: str, value: object) -> float:
    return fields.number(field, value, least=0)


def _function(field: str, value: object) -> object:
    if not callable(value):
        raise InputError(f"{field} must be a Python function of the view, not {value!r}.")
    return value


_OPTIONAL_FIELDS: dict[str, Callable[[str, object], object]] = {
    "budget": _budget,
    "budget_people": _people,
    "utility_share": fields.share,
    "min_utility": fields.number,
    "variance": _variance_bound,
    "weight": fields.text,
    "cost": fields.text,
    "cluster": fields.text,
    "icc": fields.share,
    "budget_penalty": _penalty,
    "utility_penalty": _penalty,
    "objective": _function,
}
