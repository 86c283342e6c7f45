"""The options of `assign` that are for a table, and taking any options in groups or singly."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...base import fields
from ...base.arrays import Floats
from ...base.errors import InputError, unknown
from ...models.targeting.columns import PROBABILITY
from .draw import check_column_names


@dataclass(frozen=True, kw_only=True)
class TableBudget:
    """Where a table has its probabilities and costs, and what its lottery may spend.

    Args:
        probability: Its column of probabilities (default `"probability"`).
        budget: The share of its people, or of its total cost, never to exceed. With no budget, the
            probabilities' total is rounded down if that loses at most 3% of it, and otherwise the
            last place goes by lot.
        budget_people: The budget as a number of people, in place of `budget`.
        cost: Its column of costs, if spending is to be fixed and not the number treated.
    """

    probability: str | None = None
    budget: float | None = None
    budget_people: float | None = None
    cost: str | None = None

    def __post_init__(self) -> None:
        check_column_names(probability=self.probability, cost=self.cost)

    @property
    def column(self) -> str:
        """The column of probabilities."""
        return self.probability or PROBABILITY

    def amount(self, costs: Floats) -> float | None:
        """The budget in people or in units of cost, for people who have these `costs`."""
        if self.budget_people is None:
            share = self.budget
            return None if share is None else fields.share("budget", share) * costs.sum()
        if self.budget is not None or self.cost is not None:
            raise InputError("budget_people counts people, so it takes neither budget nor cost.")
        return fields.number("budget_people", self.budget_people, least=0)


def with_options(options: Mapping[str, Any], *groups: Any) -> list[Any]:
    """Some dataclasses, each with those of the `options` that name its fields."""
    known = [name for group in groups for name in vars(group)]
    for name in options.keys() - known:
        raise unknown("option", name, known)
    return [
        replace(group, **{name: options[name] for name in vars(group) if name in options})
        for group in groups
    ]
