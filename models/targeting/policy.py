"""A design's prices as a rule: Eq. (3) for people who were not in its table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .. import fields
from ..arrays import Floats, frozen
from ..errors import InputError, Refusal
from ..table import Table
from . import columns
from .groups import PerGroup, for_every_group, per_group
from .limits import PersonLimit, hard_limits, interval
from .population import Population, Term, pick
from .problem import LearningTargeting
from .response import Values
from .variance import MOST, VarianceBound
from .view import Moments


@dataclass(frozen=True, kw_only=True)
class Price:
    """What a person pays for each unit of their `p`, or of their `variance`: price · times.

    `times` is a column or a number. With a `group` column, there is a price for each group.
    """

    price: PerGroup
    times: float | str = 1.0
    group: str | None = None
    on: str = "p"

    def __post_init__(self) -> None:
        on = fields.choice("on", self.on, ("p", "variance"))
        least = 0 if on == "variance" else -fields.LARGEST
        price = per_group("price", self.price, least=least)
        if isinstance(price, Mapping):
            fields.text("with a price for each group, group", self.group)
        times = columns.number_or_column("times", self.times, least=least)
        fields.settle(self, on=on, price=price, times=times)

    def term(self, table: Table, rows: Any) -> Term:
        """What each of these people pays."""
        price = self.price
        if isinstance(price, Mapping):
            each: Values = for_every_group("the policy", price, table, str(self.group))
        else:
            each = price
        least = 0 if self.on == "variance" else -fields.LARGEST
        paid = each * columns.read(table, self.times, least=least)
        return Term(pick(paid, rows), of_variance=self.on == "variance")


@dataclass(frozen=True, kw_only=True)
class Policy:
    """Gives anyone a probability from their own columns. Make one with `design.policy()`.

    The fields from `utility` on do not affect it: they say what it was meant to achieve.
    """

    prices: tuple[Price, ...]
    variance: VarianceBound
    typical_variance: float
    gamma: float
    limits: tuple[PersonLimit, ...] = ()
    utility: float | str
    budget: float
    min_utility: float | None = None
    cost: str | None = None
    weight: str | None = None

    def __post_init__(self) -> None:
        typical = fields.number("typical_variance", self.typical_variance, above=0, most=2 * MOST)
        fields.settle(
            self,
            prices=fields.items("prices", self.prices),
            typical_variance=typical,
            gamma=fields.number("gamma", self.gamma, least=0, below=0.5),
            limits=fields.items("limits", self.limits),
            utility=columns.number_or_column("utility", self.utility),
            budget=fields.share("budget", self.budget),
        )
        if hard_limits(self.limits) != self.limits:
            raise InputError("limits must be hard bounds on each person, such as eligible.")
        checks: dict[str, Any] = {
            "min_utility": fields.number,
            "cost": fields.text,
            "weight": fields.text,
        }
        for name, check in checks.items():
            if getattr(self, name) is not None:
                check(name, getattr(self, name))

    @classmethod
    def of(cls, problem: LearningTargeting, charges: Mapping[str, Floats]) -> Self:
        """The policy that puts these charges on a problem's moments."""
        _refuse_what_newcomers_lack(problem)
        view = problem.program.view
        return cls(
            prices=tuple(
                _price(moments, block.labels, charges[block.name])
                for block, moments in view.moments.items()
                if np.any(charges.get(block.name, 0.0))
            ),
            variance=problem.variance_bound,
            typical_variance=view.trial.typical_variance,
            gamma=problem.gamma,
            limits=hard_limits(problem.constraints),
            utility=problem.utility,
            budget=problem.budget,
            min_utility=problem.target,
            cost=problem.cost,
            weight=problem.weight,
        )

    def probabilities(self, people: Any) -> Floats:
        """Eq. (3) for each row of a table. No row's probability depends on another's."""
        table = Table.of(people)
        bounds = interval(table, self.gamma, self.limits)
        rows = bounds.rows
        size = len(table) if isinstance(rows, slice) else len(rows)
        if not size:
            return frozen(bounds.complete(np.empty(0)))
        traits = (*self.variance.bounds(table), bounds.lower, bounds.upper)
        a0, a1, lower, upper = (pick(trait, rows) for trait in traits)
        terms = tuple(price.term(table, rows) for price in self.prices)
        trial = Population(size, 1 / size, a0, a1, lower, upper, terms)
        p = trial.smoothed(self.typical_variance).respond([np.ones(1)] * len(terms))
        return frozen(bounds.complete(p))


def _price(moments: Moments, labels: tuple[str, ...] | None, charges: Floats) -> Price:
    return Price(
        price=dict(zip(labels, charges.tolist(), strict=True)) if labels else float(charges[0]),
        times=moments.source or 0.0,
        group=moments.by,
        on="variance" if moments.term.of_variance else "p",
    )


def _refuse_what_newcomers_lack(problem: LearningTargeting) -> None:
    program, view = problem.program, problem.program.view
    personal = {view.individual, *(b for b, m in view.moments.items() if m.source is None)}
    owners = [row.owner for row in program.rows if personal & row.excess.terms.keys()]
    for name in (*owners, *(native.title for native in program.natives)):
        raise Refusal(
            f"a policy cannot carry {name!r}, which is written on this table's own rows. "
            "Write it with view.mean on named columns, or solve again with the new people."
        )
