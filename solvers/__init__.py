"""Methods that solve a problem, and the checks that every answer passes."""

from .checking import Comparison, check
from .evaluating import evaluate
from .explaining import ConstraintCosts, constraint_costs
from .interface import Answer, Settings, Solver
from .inverse import least_budget
from .over_time.export import to_pyomo
from .ranging import PriceRange, price_ranges
from .solving import solve
from .targeting.conic.solver import to_cvxpy

__all__ = [
    "Answer",
    "Comparison",
    "ConstraintCosts",
    "PriceRange",
    "Settings",
    "Solver",
    "check",
    "constraint_costs",
    "evaluate",
    "least_budget",
    "price_ranges",
    "solve",
    "to_cvxpy",
    "to_pyomo",
]
