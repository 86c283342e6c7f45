"""The budget, as the solvers that price it see it."""

from ....models.over_time.problem import OverTimeAllocation


def budget_left(problem: OverTimeAllocation) -> float:
    """The budget, less what earlier steps have spent."""
    return max(problem.budget - problem.spent_before, 0.0)
