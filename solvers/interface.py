"""What a solver is: a function from a problem and settings to an unchecked answer."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any, ClassVar, Literal

from ..base import fields
from ..base.arrays import Floats, FrozenMapping
from ..base.deadline import GRACE, giving_up_at, seconds_left
from ..base.errors import InputError
from ..models.problem import Problem
from ..models.result import Result

Outcome = Literal["finished", "infeasible", "unbounded", "time_limit", "interrupted", "failed"]
ProgressCallback = Callable[[float | None, float | None], None]


def _ignore_progress(objective: float | None, bound: float | None) -> None:
    """The progress callback of a solve that nobody watches."""


@dataclass(frozen=True)
class Settings:
    """How to solve. The clock starts when the settings are made, and copies share it.

    Args:
        time_limit: Seconds for the whole call. By default there is no limit.
        backend: The name of the Pyomo or CVXPY solver to use.
        options: That solver's own options.
        progress: A solver calls `progress(objective, bound)` when either improves, with None for
            one that it does not have yet.
        any_feasible: Whether the first feasible decision will do, as when looking for a conflict.
        start: An earlier result to start from, if there is one. Its problem may be another.
        deadline: When time runs out, by `time.perf_counter`. It follows from `time_limit`.
    """

    time_limit: float | None = None
    backend: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    progress: ProgressCallback = field(default=_ignore_progress, repr=False)
    any_feasible: bool = False
    deadline: float = field(default=math.inf, repr=False, compare=False)
    start: Result | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.options or {}, Mapping):
            raise InputError(f"options must map names to values, not {self.options!r}.")
        fields.store(self, options=FrozenMapping(self.options or {}))
        if self.time_limit is not None:
            seconds = fields.number("time_limit", self.time_limit, above=0)
            fields.store(self, deadline=min(self.deadline, perf_counter() + seconds))

    @property
    def seconds_left(self) -> float:
        """The time until the deadline: infinite if there is none, 0 after it or after Ctrl-C."""
        return seconds_left(self.deadline)

    @property
    def out_of_time(self) -> bool:
        """Whether the deadline has passed."""
        return not self.seconds_left

    def with_share_of_time(self, share: float) -> Settings:
        """The settings for one part of the work, which may take this share of the time left."""
        return replace(self, deadline=perf_counter() + share * self.seconds_left)

    def ending_sooner(self, seconds: float) -> Settings:
        """The settings for work that must leave so many seconds for what follows it."""
        return replace(self, deadline=self.deadline - seconds)

    def giving_up_late(self) -> AbstractContextManager[None]:
        """A block in which building and sweeping raise `OutOfTime`, `GRACE` after the deadline."""
        return giving_up_at(self.deadline + GRACE)


@dataclass(frozen=True, eq=False)
class Answer:
    """What a solver claims. `solve` rechecks it before it becomes a result.

    Args:
        decision: The fraction treated of those present in each state, or each person's
            probability. None if the solver found none.
        prices: Each relation's prices, by its name, in the convention of `Result.prices`.
        auxiliaries: The values of the constraints' own variables, by name. The recheck
            chooses any that are missing.
        bound: A bound that prices cannot prove, such as that of a branch-and-bound search. Only
            a built-in solver's is believed.
        outcome: "finished", "infeasible", "unbounded", "time_limit", "interrupted" or "failed".
        integers_fixed: Whether the prices hold only for the chosen integers.
        native_violations: The relative breach of each native constraint, by its name.
        message: Words for the user about how the solve ended.
        build_seconds: The part of the solver's time that went on building its model.
        nodes: How many nodes its search visited, if it has one.
        tree: Over time, a search tree on dates, from which the recheck works out a bound.
        restart: What the solver leaves for a warm start on a similar problem.
    """

    decision: Floats | None
    prices: Mapping[str, Floats] = field(default_factory=dict)
    auxiliaries: Mapping[str, Floats] = field(default_factory=dict)
    bound: float | None = None
    outcome: Outcome = "finished"
    integers_fixed: bool = False
    native_violations: Mapping[str, float] = field(default_factory=dict)
    message: str = ""
    build_seconds: float = 0.0
    nodes: int | None = None
    tree: object | None = None
    restart: Restart | None = None

    @property
    def stopped_early(self) -> bool:
        """Whether the time limit or Ctrl-C ended the solve."""
        return self.outcome in ("time_limit", "interrupted")


class Restart(ABC):
    """What a solver leaves for a warm start. Using it never changes it, and pickling drops it.

    Attributes:
        solver: The name of the method that left it.
    """

    solver: ClassVar[str]

    @property
    @abstractmethod
    def gap(self) -> float:
        """The relative gap that a solve from nothing would not improve on."""

    @abstractmethod
    def fits(self, problem: Problem) -> bool:
        """Whether the solver can carry on from here for this problem."""

    @abstractmethod
    def resume(self, problem: Any, settings: Settings) -> Answer:
        """Solve a problem that fits. The answer is used only if its prices prove it."""

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        return type(None), ()


Solver = Callable[[Any, Settings], Answer]  # raises `Refusal` if it cannot honour the problem
