"""The one-time allocation problem of section 4."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from . import fields
from .arrays import Floats, frozen
from .errors import InputError, Refusal, require
from .over_time.group import Group
from .over_time.priors import Prior
from .over_time.problem import OverTimeAllocation
from .over_time.signal import Signal
from .over_time.utilities import Eligibility, Prevention, Utility

DEFAULT_THRESHOLD = 0.5
_OF_THE_GROUP = ("prior", "size", "signal", "cost")
_OF_THE_PROBLEM = ("horizon", "budget", "prior_step", "utility", "discount", "efficacy", "ranked")


@dataclass(frozen=True, kw_only=True)
class OneTimeAllocation:
    """Choose the one step at which to spend the budget, on those with the most warnings.

    The fields mean what they do in `OverTimeAllocation`. `threshold` is section 4.1's u*, the least
    Eq. (2) utility that makes a person eligible: by default an `Eligibility` utility's, or else ½.
    """

    horizon: int
    budget: float
    prior: Prior
    size: float = 1.0
    prior_step: int = 0
    signal: Signal = field(default_factory=Signal)
    utility: Utility | Callable[[int, Any], Any] = field(default_factory=Prevention)
    cost: float | Sequence[float] = 1.0
    discount: float = 1.0
    efficacy: float = 1.0
    ranked: bool = True
    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.prior is None:
            raise InputError("a one-time allocation needs a prior, such as BetaPrior(1, 8).")
        fields.settle(self, **_shared_fields(self.over_time, self.over_time.population[0]))
        if self.threshold is not None:
            fields.settle(self, threshold=Eligibility(self.threshold).threshold)

    @classmethod
    def of(
        cls, problem: OverTimeAllocation | OneTimeAllocation, threshold: float | None = None
    ) -> OneTimeAllocation:
        """The same people and budget, to be spent at once. What does not carry over is refused."""
        if isinstance(problem, OneTimeAllocation):
            threshold = problem.threshold if threshold is None else threshold
            problem = problem.over_time
        if beyond := beyond_one_time(problem):
            raise Refusal(
                f"section 4's model cannot honour {', '.join(map(repr, beyond))}: it has one prior"
                " and one budget."
            )
        return cls(**_shared_fields(problem, problem.population[0]), threshold=threshold)

    @cached_property
    def over_time(self) -> OverTimeAllocation:
        """The same problem, with the budget free to be spread over the steps."""
        names = (*_OF_THE_GROUP, *_OF_THE_PROBLEM)
        return OverTimeAllocation(**{name: getattr(self, name) for name in names})

    @property
    def eligibility(self) -> Eligibility:
        """Section 4.1's eligibility-based utility."""
        if self.threshold is None and isinstance(self.utility, Eligibility):
            return self.utility
        return Eligibility(self.threshold or DEFAULT_THRESHOLD)

    @cached_property
    def places(self) -> Floats:
        """How many people the budget treats, if it is spent at each step."""
        return frozen(self.budget / self.over_time.costs[:, 0])


def summary(problem: OverTimeAllocation) -> str:
    """The instance in a few words, for titles."""
    start = "fitted rates" if problem.grid.memory else f"prior at step {problem.prior_step}"
    size = problem.sizes.sum()
    return f"horizon {problem.horizon}, budget {problem.budget:,.7g}, size {size:,.7g}, {start}"


def beyond_one_time(problem: OverTimeAllocation) -> list[str]:
    """The names of whatever the problem has that section 4's model lacks."""
    require(problem, OverTimeAllocation, "this study")
    present = {
        "groups": len(problem.population) > 1,
        "rates": problem.grid.memory,
        "max-min": problem.objective != "total",
        "progress": problem.progress is not None,
    }
    return [rule.title for rule in problem.rules] + [name for name in present if present[name]]


def _shared_fields(problem: OverTimeAllocation, group: Group) -> dict[str, Any]:
    return {
        **{name: getattr(group, name) for name in _OF_THE_GROUP},
        **{name: getattr(problem, name) for name in _OF_THE_PROBLEM},
    }
