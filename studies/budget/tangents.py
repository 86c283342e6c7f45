"""The budget curve under linear constraints, where each point takes a solve.

The budget's price is a tangent above the curve, and a chord lies below it. The next solve goes
where two tangents meet furthest above their chord. If the curve is there, that is a breakpoint.
"""

from heapq import heappop, heappush
from itertools import pairwise, starmap
from time import perf_counter
from typing import NamedTuple

import numpy as np

from ...base.arrays import Floats
from ...models.language.constraint import Rule
from ...models.language.relation import Relation
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.view import OverTimeView
from ...models.result import Status
from ...solvers import Settings
from ...solvers.parts import Series, same_answer, solve_with
from .corners import NotConcave, only_corners

ROUNDING = 1e-9  # of a linear program's value, relative to its size


class _Tangent(NamedTuple):
    budget: float
    utility: float
    price: float
    error: float  # the solve's own relative gap


class _Gap(NamedTuple):
    closeness: float  # minus its relative height, so that the widest is first on a heap
    budget: float
    left: _Tangent
    right: _Tangent


def trace(
    problem: OverTimeAllocation, up_to: float, tolerance: float, solves: int, settings: Settings
) -> tuple[Floats, float]:
    """Rows of (budget, utility), and how far above their chords the curve can be."""
    from tqdm import tqdm

    if problem.objective == "worst-share":
        raise NotConcave("each scenario's own optimum changes with the budget")
    if natives := problem.program.natives:
        raise NotConcave(f"{natives[0].title!r} is a native constraint")
    if problem.program.has_integers:
        raise NotConcave("integer decisions can make it jump")
    if curves := problem.program.envelopes:
        raise NotConcave(f"{curves[0].text(0)} is not piecewise linear")
    if settings.out_of_time:
        raise NotConcave("time ran out")
    if readers := problem.program.budget_readers:  # the budget's price is then not the slope
        raise NotConcave(f"{readers[0]!r} changes with the budget")
    warm, slowest = Series(), 0.0

    def at(budget: float) -> _Tangent:
        nonlocal slowest
        began = perf_counter()
        tangent = _tangent(
            warm.solve(problem.with_changes(budget=budget), "auto", settings), settings
        )
        slowest = max(slowest, perf_counter() - began)
        return tangent

    ample = warm.solve(problem.without("budget"), "auto", settings)
    last = _tangent(ample, settings)._replace(budget=ample.outlay, price=0.0)
    first = at(_least_feasible(problem, settings))
    found = [first, at(up_to) if first.budget < up_to < last.budget else last]
    tolerance = max(tolerance, ROUNDING)
    if first.budget < problem.budget < found[1].budget:
        # Its own utility and marginal value come first, to be right even if the solves run out.
        found.insert(1, at(problem.budget))
        while len(found) < solves and -(gap := _gap(*found[1:3])).closeness > tolerance:
            found.insert(2, at(gap.budget))
    gaps = sorted(starmap(_gap, pairwise(found)))
    left = range(solves - len(found))
    for _ in tqdm(left, "budgets", unit="", disable=None, leave=False, delay=0.5):
        if -gaps[0].closeness <= tolerance or settings.seconds_left < 2 * slowest:
            break
        gap = heappop(gaps)
        found.append(at(gap.budget))
        heappush(gaps, _gap(gap.left, found[-1]))
        heappush(gaps, _gap(found[-1], gap.right))
    error = max(-gaps[0].closeness, tolerance, *(point.error for point in found))
    return only_corners(np.array(found)[:, :2], ROUNDING / 10), error


def _tangent(plan: Plan, settings: Settings) -> _Tangent:
    """The plan's point. Its price is a tangent only if the order of treatment costs nothing."""
    if plan.status != Status.OPTIMAL or plan.objective is None:
        raise NotConcave(f"a solve ended as {plan.status}")
    if plan.proof != "prices" and plan.problem.ranked:
        free = solve_with(plan.problem.without("ranked"), "auto", settings)
        if not same_answer(plan, free):
            raise NotConcave("treating higher ranks first costs utility")
        return _tangent(free, settings)
    return _Tangent(plan.problem.budget, plan.objective, plan.budget_price, plan.gap or 0.0)


def _gap(left: _Tangent, right: _Tangent) -> _Gap:
    width = right.budget - left.budget
    slope = (right.utility - left.utility) / width if width > 0 else np.inf
    if not left.price > slope > right.price + 1e-12 * abs(slope):
        return _Gap(0.0, left.budget, left, right)
    along = width * (slope - right.price) / (left.price - right.price)
    chord, tangent = left.utility + slope * along, left.utility + left.price * along
    size = max(abs(chord), abs(tangent), abs(left.utility))
    return _Gap((chord - tangent) / size, left.budget + along, left, right)


def _least_feasible(problem: OverTimeAllocation, settings: Settings) -> float:
    """The least spending that the hard constraints allow."""

    def status(budget: float) -> Status:
        return solve_with(problem.with_changes(budget=budget), "auto", settings).status

    if status(0) == Status.OPTIMAL:
        return 0.0

    # Charging for the budget finds it, once the charge is above the curve's first slope.
    def spending(view: OverTimeView) -> Relation:
        return view.spend.sum() <= 0

    lattice, free = problem.lattice, problem.without("budget")
    steepest = float(np.abs(lattice.gains / lattice.costs).max()) or 1.0
    for factor in (2, 1e2, 1e4):
        charged = (*free.constraints, Rule(spending, penalty=factor * steepest))
        plan = solve_with(free.with_changes(constraints=charged), "auto", settings)
        if plan.policy is not None and status(plan.outlay * (1 - 1e-5)) == Status.INFEASIBLE:
            return plan.outlay
    raise NotConcave("the least feasible budget could not be found")
