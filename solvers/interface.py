"""What a solver is: a function from a problem and settings to an unchecked answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ..models import fields
from ..models.arrays import Floats
from ..models.errors import Refusal

Outcome = Literal["finished", "infeasible", "time_limit", "failed"]


@dataclass(frozen=True)
class Settings:
    """How to solve. `backend` names the Pyomo or CVXPY solver, and `options` go to it."""

    time_limit: float | None = None
    backend: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.time_limit is not None:
            fields.number("time_limit", self.time_limit, above=0)

    def require_no_backend(self, solver: str) -> None:
        """Refuse settings that a solver with no backend would have to ignore."""
        if self.backend or self.options:
            raise Refusal(f"{solver} takes no backend and no options.")


@dataclass(frozen=True, eq=False)
class Answer:
    """What a solver claims. `solve` rechecks it before it becomes a result.

    `decision` is the fraction treated of those present in each state, or each person's probability.
    `prices` go by row name, in the convention of `RowReport`, and `auxiliaries` by variable name.
    `bound` is for what prices cannot prove, such as the outcome of a branch-and-bound search.
    """

    decision: Floats | None
    prices: Mapping[str, Floats] = field(default_factory=dict)
    auxiliaries: Mapping[str, Floats] = field(default_factory=dict)
    bound: float | None = None
    outcome: Outcome = "finished"
    integers_fixed: bool = False
    native_violations: Mapping[str, float] = field(default_factory=dict)  # relative, by title
    message: str = ""
    build_seconds: float = 0.0


Solver = Callable[[Any, Settings], Answer]  # raises `Refusal` if it cannot honour the problem
