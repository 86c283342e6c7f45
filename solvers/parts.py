"""All that the other packages may use of the solvers, beyond what `forestall.solvers` offers users.

Studies and re-planning make many solves under one deadline, or work with prices directly. A name
that is not listed here can change without a look outside this folder.
"""

from .agreement import same_answer
from .certify.evaluation import Evaluation
from .choosing import solve_once
from .lp.highs import Highs, Solution
from .lp.program import LinearProgram
from .method import never
from .over_time.export import write_model
from .over_time.given import from_plan, planned_schedule
from .over_time.order import in_order_at_no_loss
from .over_time.paper.enumeration import MOST_STEPS, best_threshold_policy, require_theorem
from .over_time.pricing.dp import solve_dp
from .over_time.pricing.search import Cohort, PricedPolicy, best_at, narrow, treating_nobody
from .over_time.rare_states import LOST_IN_ROUNDING, without_rare_states
from .over_time.single_steps import SingleSteps
from .progress import progress_lines
from .registry import METHODS, methods_for, solver_names
from .solving import Series, solve_with
from .targeting.reach import most_utility
from .trial.hold_out import chance_that_keeps, hold_out
from .trial.prices import EnrolmentColumns, most_benefit

__all__ = [
    "LOST_IN_ROUNDING",
    "METHODS",
    "MOST_STEPS",
    "Cohort",
    "EnrolmentColumns",
    "Evaluation",
    "Highs",
    "LinearProgram",
    "PricedPolicy",
    "Series",
    "SingleSteps",
    "Solution",
    "best_at",
    "best_threshold_policy",
    "chance_that_keeps",
    "from_plan",
    "hold_out",
    "in_order_at_no_loss",
    "methods_for",
    "most_benefit",
    "most_utility",
    "narrow",
    "never",
    "planned_schedule",
    "progress_lines",
    "require_theorem",
    "same_answer",
    "solve_dp",
    "solve_once",
    "solve_with",
    "solver_names",
    "treating_nobody",
    "without_rare_states",
    "write_model",
]
