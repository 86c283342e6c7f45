"""Applying a policy to new people, and seeing how well its budget and utility hold for them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base.arrays import Floats
from ..base.errors import InputError, require
from ..base.report import Columns, Report
from ..models.targeting import columns
from ..models.targeting.policy import Policy
from ..tables.table import Table


@dataclass(frozen=True)
class Ratio:
    """Σ top / Σ bottom over people, kept as sums so that batches can be added.

    The sums are those of top, bottom, top², top × bottom and bottom².
    """

    sums: tuple[float, ...] = (0.0,) * 5

    def plus(self, top: Floats, bottom: Floats) -> "Ratio":
        """The ratio with more people in it."""
        more = (top, bottom, top * top, top * bottom, bottom * bottom)
        return Ratio(tuple(a + float(b.sum()) for a, b in zip(self.sums, more, strict=True)))

    @property
    def value(self) -> float:
        """The ratio, or 0 if there is nothing to divide by."""
        return self.sums[0] / (self.sums[1] or np.inf)

    @property
    def standard_error(self) -> float:
        """How much it would vary between samples of as many people."""
        _, bottom, top_square, product, bottom_square = self.sums
        spread = top_square - 2 * self.value * product + self.value**2 * bottom_square
        return float(np.sqrt(max(spread, 0.0))) / (bottom or np.inf)


@dataclass(frozen=True, eq=False, repr=False)
class Application(Report):
    """What a policy spends and achieves on new people, beside what it was solved for.

    Attributes:
        policy: The policy that was applied.
        people: How many rows it was applied to.
        expected_treated: The sum of their probabilities, whatever their weights.
        spend: The share of the cost of treating everyone that it expects to spend, as a `value`
            with a `standard_error`.
        utility: The mean of utility × probability, likewise.
    """

    policy: Policy
    people: int
    expected_treated: float
    spend: Ratio
    utility: Ratio

    @property
    def title(self) -> str:
        return f"Policy applied to {self.people:,} people"

    def facts(self) -> Mapping[str, object]:
        excess = self.spend.value - self.policy.budget
        far_over = excess > 5 * self.spend.standard_error + 1e-6
        note = "it spends far over its budget: check that the columns mean what they did"
        return {
            "expected number treated": self.expected_treated,
            "note": note if far_over else None,
        }

    def tables(self) -> Mapping[str, Columns]:
        budget, target = self.policy.budget, self.policy.min_utility
        spend, utility = self.spend.value, self.utility.value
        return {
            "Out of sample (slack is negative where the limit is passed)": {
                "name": ["budget", "utility"],
                "limit": [budget, target],
                "achieved": [spend, utility],
                "slack": [
                    _slack(budget, spend),
                    None if target is None else _slack(utility, target),
                ],
                "standard error": [self.spend.standard_error, self.utility.standard_error],
            }
        }

    def fields(self) -> Mapping[str, object]:
        return {
            "people": self.people,
            "expected_treated": self.expected_treated,
            "budget": self.policy.budget,
            "spend": self.spend.value,
            "spend_standard_error": self.spend.standard_error,
            "min_utility": self.policy.min_utility,
            "utility": self.utility.value,
            "utility_standard_error": self.utility.standard_error,
        }


def apply_policy(
    policy: Policy, people: Any, write: Callable[[Iterable[Table]], object] | None = None
) -> Application:
    """Give new people probabilities from a policy, and see how its budget and utility hold.

    Args:
        policy: From `design.policy()` or `load_policy`.
        people: A table with the columns that the policy uses, or an iterator of such tables, of
            which one is in memory at a time.
        write: Is handed the tables, each with a `probability` column, and must go through them
            all. By default they are not kept: for an array, use `policy.probabilities`.

    Returns:
        An `Application`, with the spend and the utility among these people.

    Raises:
        InputError: There are no people, or a column is missing or holds a bad value.
    """
    require(policy, Policy, "apply_policy", "See load_policy and design.policy().")
    count, treated, spend, utility = 0, 0.0, Ratio(), Ratio()

    def scored() -> Iterator[Table]:
        nonlocal count, treated, spend, utility
        for table in map(Table.of, people if isinstance(people, Iterator) else [people]):
            p = policy.probabilities(table)
            weight = policy.weight if policy.weight and policy.weight in table else 1.0
            weights = np.broadcast_to(columns.read(table, weight, least=0), len(p))
            costs = weights * columns.read(table, policy.cost or 1.0, least=0)
            count, treated = count + len(p), treated + float(p.sum())
            spend = spend.plus(costs * p, costs)
            utility = utility.plus(weights * columns.read(table, policy.utility) * p, weights)
            yield columns.with_probabilities(table, p)
        if not count:
            raise InputError("there are no people to apply the policy to.")

    batches = scored()
    if write:
        write(batches)
    for _ in batches:  # adds up whatever `write` did not
        pass
    return Application(policy, count, treated, spend, utility)


def _slack(larger: float, smaller: float) -> float:
    return 0.0 if np.isclose(larger, smaller, rtol=1e-9, atol=0) else larger - smaller
