"""What the solvers that know only a budget can take on."""

from ...models.errors import Refusal
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.theorem import beyond_the_budget


def require_budget_only(solver: str, problem: OverTimeAllocation) -> None:
    """Refuse, by name, whatever goes beyond total utility under one budget."""
    if beyond := beyond_the_budget(problem):
        raise Refusal(f"{solver} cannot honour {', '.join(map(repr, beyond))}. Use milp.")


def budget_left(problem: OverTimeAllocation) -> float:
    """The budget, less what earlier steps have spent."""
    return max(problem.budget - problem.spent_before, 0.0)
