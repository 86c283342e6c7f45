"""The budget, as the solvers that price it see it."""

from ....base.errors import Refusal
from ....models.over_time.problem import OverTimeAllocation
from ....models.over_time.theorem import beyond_the_budget


def require_budget_only(solver: str, problem: OverTimeAllocation) -> None:
    """Refuse, by name, whatever goes beyond total utility under one budget."""
    if beyond := beyond_the_budget(problem):
        raise Refusal(f"{solver} cannot honour {', '.join(map(repr, beyond))}. Use milp.")


def budget_left(problem: OverTimeAllocation) -> float:
    """The budget, less what earlier steps have spent."""
    return max(problem.budget - problem.spent_before, 0.0)


def negligible_mass(problem: OverTimeAllocation) -> float:
    """A number of people that is lost in rounding, beside all whom the budget could treat."""
    affordable = budget_left(problem) / problem.treatment_costs.max()
    return 1e-14 * float(min(affordable, problem.sizes.sum()))
