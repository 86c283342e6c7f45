"""`budget_curve`: optimal utility against budget, and what one more unit of budget is worth."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from time import time

import numpy as np

from ...base import fields
from ...base.arrays import Floats, frozen
from ...base.deadline import OutOfTime
from ...base.errors import InputError, require
from ...base.report import Columns, Report, records
from ...models.language.envelope import Infinite
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.theorem import beyond_the_budget
from ...models.result import Status
from ...solvers import Settings
from ...solvers.parts import solve_with
from ..jobs import run_jobs
from .corners import NotConcave, find_corners
from .tangents import ROUNDING, trace

MOST_POINTS = 10_000
FINEST = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class BudgetCurve(Report):
    """Optimal utility at rising budgets.

    If it is `traced`, the curve is straight between them, and flat after the last unless `up_to`
    cut it short. Otherwise they are only samples.

    Attributes:
        problem: The problem whose budget was varied.
        budgets: The budgets.
        utilities: The optimum at each. NaN where a sample has no plan.
        tolerance: How far the true curve may be above the straight lines, as a share of its height.
        up_to: The largest budget of interest.
        statuses: How each sample's solve ended.
        why_sampled: Why the curve could not be traced, if it could not.
    """

    problem: OverTimeAllocation
    budgets: Floats
    utilities: Floats
    tolerance: float | None = None
    up_to: float = np.inf
    statuses: tuple[Status, ...] = ()
    why_sampled: str = ""

    @property
    def traced(self) -> bool:
        """Whether the curve is known between its points."""
        return not self.why_sampled

    @property
    def exact(self) -> bool:
        """Whether its points are its breakpoints, but for rounding."""
        return self.tolerance is not None and self.tolerance <= ROUNDING

    @cached_property
    def marginals(self) -> Floats:
        """The marginal value of budget just above each breakpoint. NaN where it is not known."""
        if not self.traced:
            return frozen(np.full(len(self.budgets), np.nan))
        last = 0.0 if self.budgets[-1] < self.up_to else np.nan
        return frozen(np.append(np.diff(self.utilities) / np.diff(self.budgets), last))

    def utility(self, budget: float) -> float:
        """The optimum at this budget. NaN if it is infeasible, or not among those covered."""
        budget = fields.number("budget", budget, least=0)
        if not self.traced:
            return float(next(iter(self.utilities[self.budgets == budget]), np.nan))
        covered = self.budgets[0] * (1 - 1e-9) <= budget <= self.up_to
        return float(np.interp(budget, self.budgets, self.utilities)) if covered else np.nan

    def marginal(self, budget: float) -> float:
        """The utility of one more unit of budget, at this budget."""
        if np.isnan(self.utility(budget)):
            return np.nan
        return float(self.marginals[np.count_nonzero(self.budgets[1:] <= budget)])

    @property
    def succeeded(self) -> bool:
        settled = {*self.statuses} <= {Status.OPTIMAL, Status.INFEASIBLE}
        return settled and bool(np.isfinite(self.utilities).any())

    @property
    def title(self) -> str:
        problem = self.problem
        return f"Budget curve: horizon {problem.horizon}, {problem.description}"

    def facts(self) -> Mapping[str, object]:
        own = self.problem.budget
        at_own: dict[str, object] = {}
        if self.problem.has_budget:
            at_own[f"utility at {own:,.7g}"] = self.utility(own)
            at_own["marginal value there"] = self.marginal(own) if self.traced else None
        if not self.traced:
            return {"curve": f"sampled, not traced, since {self.why_sampled}", **at_own}
        points = f"{len(self.budgets):,} {'breakpoints' if self.exact else 'points'}"
        return {
            "curve": f"concave, and straight between {points} to within {self.tolerance:.1g}"
            " of its height",
            **at_own,
            "least feasible budget": self.budgets[0] or None,
            "more gains nothing from": self.budgets[-1] if self.marginals[-1] == 0 else None,
        }

    def tables(self) -> Mapping[str, Columns]:
        points = {"budget": self.budgets, "utility": self.utilities}
        if self.traced:
            return {
                "Breakpoints" if self.exact else "Points": {
                    **points,
                    "marginal_value": self.marginals,
                }
            }
        return {"Samples": {**points, "status": [str(status) for status in self.statuses]}}

    def fields(self) -> Mapping[str, object]:
        return {
            "traced": self.traced,
            "exact": self.exact,
            "tolerance": self.tolerance,
            "why_sampled": self.why_sampled or None,
            "prior_step": self.problem.prior_step,
            "budget": self.problem.budget if self.problem.has_budget else None,
            "objective": self.utility(self.problem.budget),
            "marginal_value": self.marginal(self.problem.budget),
            "points": records(self.columns()),
        }


def budget_curve(
    problem: OverTimeAllocation,
    *,
    up_to: float | None = None,
    tolerance: float = FINEST,
    points: int | None = None,
    time_limit: float | None = None,
) -> BudgetCurve:
    """Optimal utility against budget, from the least feasible budget up.

    Under the budget alone every breakpoint is found. Linear constraints keep the curve concave and
    piecewise linear, but each point takes a solve. With integers, logarithms, powers, native
    constraints, "worst-share" or a rule that reads `view.budget`, it is sampled at even budgets.

    Args:
        problem: An over-time allocation.
        up_to: The largest budget of interest. By default, where more gains nothing.
        tolerance: Leave out breakpoints that bend the curve by less than this share of its height.
        points: The most solves: by default 150 to trace the curve, or 21 to sample it.
        time_limit: Seconds for the whole call. By default there is no limit.

    Returns:
        A `BudgetCurve`, which gives `utility(budget)` and `marginal(budget)`.

    Raises:
        InputError: `up_to` is below the least feasible budget, or there are too many breakpoints
            to find at this tolerance, as at the default past about 316,000 states.
    """
    require(problem, OverTimeAllocation, "the budget curve", "For targeting, use frontier.")
    most = np.inf if up_to is None else fields.number("up_to", up_to, above=0)
    tolerance = fields.number("tolerance", tolerance, least=FINEST, most=0.1)
    if points is not None:
        points = fields.whole("points", points, least=2, most=MOST_POINTS)
    settings = Settings(time_limit)
    tracing = settings.with_share_of_time(0.7)  # the rest is for sampling, if that fails
    try:
        with tracing.giving_up_late():
            if beyond_the_budget(problem):
                corners, tolerance = trace(problem, most, tolerance, points or 150, tracing)
            else:
                corners = find_corners(problem, most, tolerance, tracing)
    except (NotConcave, OutOfTime) as reason:
        return _sampled(problem, most, points or 21, str(reason), settings)
    budgets, utilities = corners.T
    if budgets[0] > most:
        raise InputError(f"up_to is {most:g}, below the least feasible budget, {budgets[0]:.7g}.")
    if most < budgets[-1]:
        kept = budgets < most
        utilities = np.r_[utilities[kept], np.interp(most, budgets, utilities)]
        budgets = np.r_[budgets[kept], most]
    return BudgetCurve(problem, frozen(budgets), frozen(utilities), tolerance, most)


def _sampled(
    problem: OverTimeAllocation, most: float, points: int, why: str, settings: Settings
) -> BudgetCurve:
    if np.isinf(most):
        most = problem.budget if problem.has_budget else 0.0
        share = settings.with_share_of_time(1 / points)
        with suppress(OutOfTime), share.giving_up_late():  # its plan serves only to set the range
            ample = solve_with(problem.without("budget"), "auto", share)
            if ample.status == Status.INFEASIBLE:
                why = f"no budget is enough: {ample.message.removesuffix('.')}"
            most = max(most, 0.0 if ample.policy is None else ample.outlay)
    own = [problem.budget] if problem.budget <= most else []
    even = [float(f"{budget:.10g}") for budget in np.linspace(0, most, points)]  # as if typed
    budgets = np.unique(even + own)
    # Samples may run in other processes, whose only common clock is the time of day.
    seconds = settings.seconds_left
    job = partial(_solve_at, problem, seconds / len(budgets), time() + seconds)
    utilities, statuses = zip(*run_jobs(job, budgets.tolist(), label="budgets"), strict=True)
    return BudgetCurve(
        problem, frozen(budgets), frozen(np.array(utilities)), None, most, statuses, why
    )


def _solve_at(
    problem: OverTimeAllocation, seconds: float, end: float, budget: float
) -> tuple[float, Status]:
    if (seconds := min(seconds, end - time())) <= 0:
        return np.nan, Status.TIME_LIMIT
    settings = Settings(seconds if np.isfinite(seconds) else None)
    try:
        plan = solve_with(problem.with_changes(budget=budget), "auto", settings)
    except Infinite:  # as a logarithm of the benefit is with no budget
        return np.nan, Status.INFEASIBLE
    return np.nan if plan.objective is None else plan.objective, plan.status
