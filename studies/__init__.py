"""Questions that take many solves."""

from .bench import Benchmark, Contender, benchmark, export_instances, list_instances
from .budget.curve import BudgetCurve, budget_curve
from .differential.report import DifferentialTest
from .differential.running import differential_case, differential_test
from .exact import Proof, Verdict, prove, verify
from .exact.comparison import check_exactly
from .jobs import run_jobs
from .sweeping import Sweep, sweep
from .tradeoff.analysis import Analysis
from .tradeoff.discontinuity import discontinuity_design_effect
from .tradeoff.frontier import best_targeting, frontier
from .tradeoff.report import Frontier, TrialFrontier
from .tradeoff.root_n import root_n
from .validation.assumptions import validate_without_assumptions
from .validation.campaign import Campaign, validate
from .validation.form import threshold_shortfall
from .validation.printed import validate_as_printed
from .waiting.claims import claims
from .waiting.claims_report import Claims
from .waiting.ranking import Ranking, ranking
from .waiting.timing import Timing, timing

__all__ = [
    "Analysis",
    "Benchmark",
    "BudgetCurve",
    "Campaign",
    "Claims",
    "Contender",
    "DifferentialTest",
    "Frontier",
    "Proof",
    "Ranking",
    "Sweep",
    "Timing",
    "TrialFrontier",
    "Verdict",
    "benchmark",
    "best_targeting",
    "budget_curve",
    "check_exactly",
    "claims",
    "differential_case",
    "differential_test",
    "discontinuity_design_effect",
    "export_instances",
    "frontier",
    "list_instances",
    "prove",
    "ranking",
    "root_n",
    "run_jobs",
    "sweep",
    "threshold_shortfall",
    "timing",
    "validate",
    "validate_as_printed",
    "validate_without_assumptions",
    "verify",
]
