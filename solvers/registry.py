"""The list of the built-in solvers. To add one, write its `Method` and list it here."""

from ..models.problem import Problem
from .method import Method
from .over_time.branch.solver import BRANCH
from .over_time.columns.generation import COLUMNS
from .over_time.dates.solver import DATES
from .over_time.milp.solver import MILP
from .over_time.paper.enumeration import ENUMERATION
from .over_time.paper.milp_full import MILP_FULL
from .over_time.paper.schedules import SEARCH
from .over_time.pricing.dp import DP
from .over_time.whole.solver import WHOLE
from .targeting.conic.solver import CVXPY
from .targeting.dual.solver import DUAL
from .targeting.interior.solver import INTERIOR
from .trial.cone import CONE
from .trial.prices import PRICES

# `auto` goes through these in order, and stops at the first that settles the problem.
METHODS = [
    *(DP, ENUMERATION, COLUMNS, DATES, WHOLE, BRANCH, MILP, MILP_FULL, SEARCH),
    *(DUAL, INTERIOR, CVXPY),
    *(PRICES, CONE),
]


def methods_for(problem_type: type[Problem]) -> dict[str, Method]:
    """The methods for one class of problem, by name."""
    return {m.name: m for m in METHODS if issubclass(problem_type, m.problem_type)}


def solver_names() -> tuple[str, ...]:
    """Every name that `solve` takes."""
    return ("auto", *dict.fromkeys(method.name for method in METHODS))
