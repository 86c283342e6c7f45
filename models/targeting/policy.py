"""A design's prices as a rule: Eq. (3) for people who were not in its table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ...base import fields
from ...base.arrays import Floats, frozen
from ...base.errors import InputError, Refusal
from ...tables.table import Table
from ..language.affine import Block
from ..language.program import Program
from . import columns
from .groups import Grouping, PerGroup, for_every_group, grouping, per_group
from .limits import PersonLimit, hard_limits, interval
from .people import MomentTerm, People, pick
from .problem import LearningTargeting
from .response import Values
from .variance import MOST, GivenVariances, VarianceBound
from .view import Moments, TargetingView


@dataclass(frozen=True, kw_only=True)
class Price:
    """What a person pays for each unit of their `p`, or of their `variance`: price · times.

    `times` is a column or a number. With a `group` column, there is a price for each group. A
    price on the variance of another outcome than the policy's own names its `a0` and `a1`.
    """

    price: PerGroup
    times: float | str = 1.0
    group: Grouping | None = None
    on: str = "p"
    a0: float | str | None = None
    a1: float | str | None = None

    def __post_init__(self) -> None:
        on = fields.choice("on", self.on, ("p", "variance"))
        least = 0 if on == "variance" else -fields.LARGEST
        price = per_group("price", self.price, least=least)
        if isinstance(price, Mapping):
            fields.store(self, group=grouping("with a price for each group, group", self.group))
        times = columns.number_or_column("times", self.times, least=least)
        fields.store(self, on=on, price=price, times=times)
        if (self.a0, self.a1) != (None, None):
            if on != "variance":
                raise InputError('a0 and a1 go only with on = "variance".')
            self._outcome()  # which checks them

    def term(self, table: Table, rows: Any) -> MomentTerm:
        """What each of these people pays."""
        price = self.price
        if isinstance(price, Mapping):
            each: Values = for_every_group("the policy", price, table, self.group or ())
        else:
            each = price
        least = 0 if self.on == "variance" else -fields.LARGEST
        paid = each * columns.read(table, self.times, least=least)
        term = MomentTerm(pick(paid, rows), of_variance=self.on == "variance")
        if self.a0 is None:
            return term
        a0, a1 = self._outcome().bounds(table)
        return replace(term, outcome=(pick(a0, rows), pick(a1, rows)))

    def _outcome(self) -> GivenVariances:
        return GivenVariances(self.a0, self.a1)  # type: ignore[arg-type]


@dataclass(frozen=True, kw_only=True)
class Policy:
    """Gives anyone a probability from their own columns. Make one with `design.policy()`.

    A person's p minimises (1 + v)·(a1/p + a0/(1 − p)) + s·p within their bounds, where s is what
    they pay on p and v what they pay on variance. Other outcomes' variances add to it, at a price.

    Attributes:
        prices: The parts of s and v.
        variance: Where a0 and a1 come from.
        typical_variance: E[a0 + a1] in the design. Anyone with less than 1e-9 of it is given that
            much more in each arm, so that their p is well defined.
        gamma: The least chance of either arm.
        limits: Hard bounds on each person, such as `Eligible`.
        utility: The design's utility. It and the next four only say what the policy should achieve.
        budget: The design's budget, as a share.
        min_utility: The design's target, if it had one.
        cost: The design's column of costs, if it had one.
        weight: The design's column of weights, if it had one.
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
        fields.store(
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
    def of(cls, problem: LearningTargeting, prices: Mapping[str, Floats]) -> Self:
        """The policy that follows from these prices on a problem's rows, which go by name."""
        program = problem.program
        _refuse_what_newcomers_lack(program)
        charges, people = _charges(program, prices), program.view.trial
        leading = _leading_variance(charges)
        outcome = leading.outcome
        return cls(
            prices=_prices(charges, leading),
            variance=GivenVariances(*outcome) if outcome else problem.variance_bound,
            typical_variance=sum(map(people.mean, people.outcome_of(leading.term))),
            gamma=problem.gamma,
            limits=hard_limits(problem.constraints),
            utility=problem.utility,
            budget=problem.budget_share,
            min_utility=problem.target,
            cost=problem.cost,
            weight=problem.weight,
        )

    def probabilities(self, people: Any) -> Floats:
        """Eq. (3) for each row of a table. No row's probability depends on another's.

        Args:
            people: A frame, a mapping of arrays or a `Table`, with the columns that the policy
                names.

        Returns:
            The probabilities, in the order of the rows.

        Raises:
            InputError: A column is missing or holds a bad value, or a group has no price.
        """
        table = Table.of(people)
        bounds = interval(table, self.gamma, self.limits)
        rows = bounds.rows
        size = len(table) if isinstance(rows, slice) else len(rows)
        if not size:
            return frozen(bounds.complete(np.empty(0)))
        traits = (*self.variance.bounds(table), bounds.lower, bounds.upper)
        a0, a1, lower, upper = (pick(trait, rows) for trait in traits)
        terms = tuple(price.term(table, rows) for price in self.prices)
        trial = People(size, 1 / size, a0, a1, lower, upper, terms)
        p = trial.smoothed(self.typical_variance).respond([np.ones(1)] * len(terms))
        return frozen(bounds.complete(p))


def _charges(
    program: Program[TargetingView], prices: Mapping[str, Floats]
) -> dict[Moments, Floats]:
    """What the objective and the prices come to on each moment."""
    rows = [row for row in program.rows if row.name in prices]
    priced = [(row.excess, np.clip(prices[row.name], *row.price_range)) for row in rows]
    priced.append((program.objective or program.view.variance().affine, np.ones(1)))
    charges: dict[Moments, Floats] = {}
    for expression, price in priced:
        for block, matrix in expression.terms.items():
            if isinstance(block, Moments):
                charges[block] = charges.get(block, 0.0) + matrix.T @ price
    return {block: charge for block, charge in charges.items() if charge.any()}


def _leading_variance(charges: Mapping[Moments, Floats]) -> Moments:
    """A variance for which everyone pays: the problem's own, unless that plays no part."""
    variances = [block for block in charges if block.term.of_variance]
    own = [block for block in variances if block.outcome is None]
    for block in own or variances:
        if charges[block].min() > 0:
            return block
    raise Refusal(
        "a policy cannot carry 'objective', which gives no weight to some people's variance, "
        "so that prices do not fix their probabilities. Add a little of view.variance() to it."
    )


def _prices(charges: Mapping[Moments, Floats], leading: Moments) -> tuple[Price, ...]:
    """The charges beyond what everyone pays for the leading variance, in units of that."""
    alike = (b for b in charges if b.term.of_variance and b.outcome == leading.outcome)
    shared = {block: charges[block].min() for block in alike}
    prices = []
    for block, charge in charges.items():
        beyond = (charge - shared.get(block, 0.0)) / sum(shared.values())
        a0, a1 = block.outcome if block.outcome and block not in shared else (None, None)
        if beyond.any():
            labels, each = block.labels, beyond.tolist()
            price = dict(zip(labels, each, strict=True)) if labels else each[0]
            on = "variance" if block.term.of_variance else "p"
            prices.append(
                Price(price=price, times=block.source or 0.0, group=block.by, on=on, a0=a0, a1=a1)
            )
    return tuple(prices)


def _refuse_what_newcomers_lack(program: Program[TargetingView]) -> None:
    def is_personal(block: Block) -> bool:
        given_by_person = isinstance(block, Moments) and block.source is None
        return given_by_person or block is program.view.individual

    expressions = [(row.owner, row.excess) for row in program.rows]
    expressions += [("objective", program.objective)] if program.objective else []
    names = [name for name, written in expressions if any(map(is_personal, written.terms))]
    names += [native.title for native in program.natives]
    if names:
        raise Refusal(
            f"a policy cannot carry {names[0]!r}, which is written on this table's own rows. "
            "Write it with view.mean on named columns, or solve again with the new people."
        )
