"""The built-in solvers of each problem, and the recheck that goes with them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..base.errors import InputError
from ..models.over_time.plan import Plan
from ..models.over_time.problem import OverTimeAllocation
from ..models.result import Result
from ..models.targeting.design import Design
from ..models.targeting.problem import LearningTargeting
from ..models.trial.design import TrialDesign
from ..models.trial.problem import OverTimeTrial
from .interface import Answer, Settings, Solver
from .over_time.certify import certify as certify_plan
from .over_time.columns import is_faster_than_milp, is_quick_enough_to_check, solve_columns
from .over_time.dates.solver import is_worth_branching, solve_dates
from .over_time.milp.solver import solve_full_milp, solve_milp
from .over_time.paper.enumeration import solve_enumeration
from .over_time.paper.search import solve_search
from .over_time.pricing.dp import solve_dp
from .over_time.whole.planning import is_worth_searching
from .over_time.whole.solver import solve_whole
from .targeting.conic.solver import solve_cvxpy
from .targeting.dual.solver import is_faster_than_interior, solve_dual
from .targeting.interior.solver import solve_interior
from .targeting.reach import why_infeasible
from .targeting.recheck import recheck as certify_design
from .trial.certify import certify as certify_trial
from .trial.cone import solve_cone
from .trial.prices import solve_prices, why_out_of_reach

Problem = OverTimeAllocation | LearningTargeting | OverTimeTrial


@dataclass(frozen=True)
class Family:
    """The methods for one kind of problem.

    Attributes:
        solvers: Every solver, by name.
        automatic: What `auto` tries in turn. The last takes every problem.
        witnesses: What `check` runs: solvers that are independent of each other.
        certify: The recheck, which turns a solver's answer into a result.
        result: The class of its results.
        decision_fields: The fields of a result that hold its decision.
        worth_trying: For some of `automatic`, a test of whether it is likely to be the fastest.
        worth_checking: For some of `witnesses`, a test of whether it is likely to end in time.
        explain: Words on why a problem is infeasible, beyond naming the constraints.
    """

    solvers: Mapping[str, Solver]
    automatic: tuple[str, ...]
    witnesses: tuple[str, ...]
    certify: Callable[[Any, Answer, str], Result]
    result: Callable[..., Result]
    decision_fields: tuple[str, ...]
    worth_trying: Mapping[str, Callable[[Any], bool]] = field(default_factory=dict)
    worth_checking: Mapping[str, Callable[[Any], bool]] = field(default_factory=dict)
    explain: Callable[[Any, Settings], str] = lambda _problem, _settings: ""


OVER_TIME = Family(
    {
        "dp": solve_dp,
        "columns": solve_columns,
        "dates": solve_dates,
        "whole": solve_whole,
        "enumeration": solve_enumeration,
        "milp": solve_milp,
        "milp-full": solve_full_milp,
        "search": solve_search,
    },
    automatic=("dp", "columns", "dates", "whole", "milp"),
    witnesses=("dp", "enumeration", "milp", "search", "columns", "dates", "whole"),
    certify=certify_plan,
    result=Plan,
    decision_fields=("policy", "present"),
    worth_trying={
        "columns": is_faster_than_milp,
        "dates": is_worth_branching,
        "whole": is_worth_searching,
    },
    worth_checking={
        "columns": is_quick_enough_to_check,
        "dates": is_worth_branching,
        "whole": is_worth_searching,
    },
)
TARGETING = Family(
    {"dual": solve_dual, "interior": solve_interior, "cvxpy": solve_cvxpy},
    automatic=("dual", "interior", "cvxpy"),
    witnesses=("dual", "interior", "cvxpy"),
    certify=certify_design,
    result=Design,
    decision_fields=("probabilities",),
    worth_trying={"dual": is_faster_than_interior},
    explain=why_infeasible,
)
OVER_TIME_TRIAL = Family(
    {"prices": solve_prices, "cvxpy": solve_cone},
    automatic=("prices", "cvxpy"),
    witnesses=("prices", "cvxpy"),
    certify=certify_trial,
    result=TrialDesign,
    decision_fields=("enrolment", "chances", "waiting"),
    explain=why_out_of_reach,
)
FAMILIES = (OVER_TIME, TARGETING, OVER_TIME_TRIAL)


def family_of(problem: object) -> Family:
    """The methods that take this kind of problem."""
    if isinstance(problem, OverTimeAllocation):
        return OVER_TIME
    if isinstance(problem, LearningTargeting):
        return TARGETING
    if isinstance(problem, OverTimeTrial):
        return OVER_TIME_TRIAL
    raise InputError(
        "expected an OverTimeAllocation, a LearningTargeting or an OverTimeTrial,"
        f" not {type(problem).__name__}. To read a file, use forestall.instances.load."
    )
