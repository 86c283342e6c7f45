"""Methods that solve a problem, and the checks that every answer passes."""

from .checking import Comparison, check
from .evaluating import evaluate
from .explaining import ConstraintCosts, constraint_costs
from .interface import Answer, Settings, Solver
from .inverse import least_budget
from .over_time.export import to_pyomo
from .solving import solve
from .targeting.conic.solver import to_cvxpy

__all__ = [
    "Answer",
    "Comparison",
    "ConstraintCosts",
    "Settings",
    "Solver",
    "check",
    "constraint_costs",
    "evaluate",
    "least_budget",
    "solve",
    "to_cvxpy",
    "to_pyomo",
]
