"""The one-time allocation problem of section 4."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from ..base import fields
from ..base.arrays import Floats, frozen
from ..base.errors import InputError, require
from .over_time.group import Group
from .over_time.priors import Prior
from .over_time.problem import OverTimeAllocation
from .over_time.signal import Signal
from .over_time.theorem import require_paper_model
from .over_time.utilities import Eligibility, Prevention, Utility

DEFAULT_THRESHOLD = 0.5
_OF_THE_GROUP = ("prior", "signal", "cost", "utility", "efficacy")
_OF_THE_PROBLEM = ("horizon", "budget", "prior_step", "discount", "ranked")


@dataclass(frozen=True, kw_only=True)
class OneTimeAllocation:
    """Choose the one step at which to spend the budget, on those with the most warnings.

    `studies.timing` solves it. The arguments `horizon`, `budget`, `prior`, `size`, `prior_step`,
    `signal`, `utility`, `cost`, `discount`, `efficacy` and `ranked` are those of
    `OverTimeAllocation`, with the same defaults.

    Args:
        threshold: Section 4.1's u*, the least Eq. (2) utility that makes a person eligible. By
            default an `Eligibility` utility's own, or else ½.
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
    ranked: bool | Literal["auto"] = "auto"
    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.prior is None:
            raise InputError("a one-time allocation needs a prior, such as BetaPrior(1, 8).")
        fields.store(self, **_shared_fields(self.over_time, self.over_time.all_groups[0]))
        if self.threshold is not None:
            fields.store(self, threshold=Eligibility(self.threshold).threshold)

    @classmethod
    def of(
        cls, problem: OverTimeAllocation | OneTimeAllocation, threshold: float | None = None
    ) -> OneTimeAllocation:
        """The same people and budget, to be spent at once. What does not carry over is refused."""
        if isinstance(problem, OneTimeAllocation):
            threshold = problem.threshold if threshold is None else threshold
            problem = problem.over_time
        require(problem, OverTimeAllocation, "this study")
        group = require_paper_model(problem, "section 4's model")
        return cls(**_shared_fields(problem, group), threshold=threshold)

    @cached_property
    def over_time(self) -> OverTimeAllocation:
        """The same problem, with the budget free to be spread over the steps."""
        names = ("size", *_OF_THE_GROUP, *_OF_THE_PROBLEM)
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


def _shared_fields(problem: OverTimeAllocation, group: Group) -> dict[str, Any]:
    return {
        "size": float(problem.sizes[0]),
        **{name: getattr(group, name) for name in _OF_THE_GROUP},
        **{name: getattr(problem, name) for name in _OF_THE_PROBLEM},
    }
