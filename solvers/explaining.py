"""`constraint_costs`: what each constraint costs in objective."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..base.arrays import FrozenMapping
from ..base.errors import InputError
from ..base.report import Columns, Report, records
from ..models.language.ranges import NoLimit
from ..models.over_time.plan import Plan
from ..models.result import Result, Status
from ..models.targeting.design import Design
from ..models.trial.design import TrialDesign
from .certify.recheck import evaluator_of
from .conflicts import droppable_names
from .interface import Settings, Solver
from .running import Unbounded
from .solving import solve_with


@dataclass(frozen=True, eq=False, repr=False)
class ConstraintCosts(Report):
    """What each constraint costs in objective.

    Attributes:
        result: The result with every constraint.
        without: The result without each one, by its name.
    """

    result: Result
    without: Mapping[str, Result]

    @property
    def costs(self) -> dict[str, float | None]:
        """How much better the objective is without each. None unless both solves are optimal."""
        return {name: _improvement(self.result, free) for name, free in self.without.items()}

    @property
    def succeeded(self) -> bool:
        return self.result.succeeded

    @property
    def title(self) -> str:
        return self.result.title

    def facts(self) -> Mapping[str, object]:
        return self.result.facts()

    def tables(self) -> Mapping[str, Columns]:
        return {**self.result.tables(), "What each constraint costs": self.columns()}

    def columns(self) -> Columns:
        return {
            "constraint": list(self.without),
            "status_without": [free.status for free in self.without.values()],
            "objective_without": [free.objective for free in self.without.values()],
            "cost": list(self.costs.values()),
        }

    def fields(self) -> Mapping[str, object]:
        return {**self.result.fields(), "costs": records(self.columns())}


def constraint_costs(
    result: Plan | Design | TrialDesign, solver: str | Solver = "auto", **settings: Any
) -> ConstraintCosts:
    """Solve a result's problem again without each constraint in turn.

    Args:
        result: A result of `solve`.
        solver: As in `solve`.
        settings: `time_limit`, `backend` and `options`, as in `solve`. The limit is for all the
            solves together.

    Returns:
        `ConstraintCosts`, whose `costs` gives the objective gained by dropping each constraint.
        Where a plan must treat in rank order, that counts as the constraint "ranked".
    """
    if not isinstance(result, Result):
        raise InputError("constraint_costs needs a result, not a problem. Solve it first.")
    problem, shared = result.problem, Settings(**{"start": result, **settings})
    names, without = droppable_names(problem), {}
    for done, name in enumerate(names):
        own = shared.with_share_of_time(1 / (len(names) - done))
        free = problem.without(name)
        try:
            without[name] = solve_with(free, solver, own)
        except (NoLimit, Unbounded) as error:  # it limits a big-M, or the objective
            unsolved = evaluator_of(free).result
            without[name] = unsolved(solver="none", status=Status.INACCURATE, message=str(error))
    return ConstraintCosts(result, FrozenMapping(without))


def _improvement(bound: Result, free: Result) -> float | None:
    if bound.objective is None or free.objective is None:
        return None
    solved = bound.status == free.status == Status.OPTIMAL
    return abs(free.objective - bound.objective) if solved else None
