"""The budget curve under linear constraints, where each point takes a solve.

The budget's price is a tangent above the curve, and a chord lies below it. The next solve goes
where two tangents meet furthest above their chord. If the curve is there, that is a breakpoint.
"""

from dataclasses import replace
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from ...models.affine import Relation
from ...models.arrays import Floats
from ...models.constraint import Rule
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.view import OverTimeView
from ...models.result import Status
from ...solvers.checking import same_answer
from ...solvers.solving import solve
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
    problem: OverTimeAllocation, up_to: float, tolerance: float, solves: int, seconds: float | None
) -> tuple[Floats, float]:
    """Rows of (budget, utility), and how far above their chords the curve can be."""
    from tqdm import tqdm

    if natives := problem.program.natives:
        raise NotConcave(f"{natives[0].title!r} is a native constraint")
    if any(block.integer for block in problem.program.variables):
        raise NotConcave("integer decisions can make it jump")

    def at(budget: float) -> _Tangent:
        return _tangent(solve(replace(problem, budget=budget), time_limit=seconds), seconds)

    ample = solve(problem.without("budget"), time_limit=seconds)
    last = _tangent(ample, seconds)._replace(budget=outlay(ample), price=0.0)
    first = at(_least_feasible(problem, seconds))
    found = [first, at(up_to) if first.budget < up_to < last.budget else last]
    gaps, tolerance = [_gap(*found)], max(tolerance, ROUNDING)
    for _ in tqdm(range(solves - 2), "budgets", unit="", disable=None, leave=False, delay=0.5):
        if -gaps[0].closeness <= tolerance:
            break
        gap = heappop(gaps)
        found.append(at(gap.budget))
        heappush(gaps, _gap(gap.left, found[-1]))
        heappush(gaps, _gap(found[-1], gap.right))
    error = max(-gaps[0].closeness, tolerance, *(point.error for point in found))
    return only_corners(np.array(found)[:, :2], ROUNDING / 10), error


def outlay(plan: Plan) -> float:
    """All that the plan takes from the budget."""
    past = plan.problem.program.view.past @ plan.problem.lattice.cost
    return float(plan.spend.sum() + past) + plan.fees


def _tangent(plan: Plan, seconds: float | None) -> _Tangent:
    """The plan's point. Its price is a tangent only if the order of treatment costs nothing."""
    if plan.status != Status.OPTIMAL or plan.objective is None:
        raise NotConcave(f"a solve ended as {plan.status}")
    if plan.proof != "prices" and plan.problem.ranked:
        free = solve(replace(plan.problem, ranked=False), time_limit=seconds)
        if not same_answer(plan, free):
            raise NotConcave("treating higher counts first costs utility")
        return _tangent(free, seconds)
    return _Tangent(
        plan.problem.budget, plan.objective, plan.prices.get("budget", 0.0), plan.gap or 0.0
    )


def _gap(left: _Tangent, right: _Tangent) -> _Gap:
    width = right.budget - left.budget
    slope = (right.utility - left.utility) / width if width > 0 else np.inf
    if not left.price > slope > right.price:
        return _Gap(0.0, left.budget, left, right)
    along = width * (slope - right.price) / (left.price - right.price)
    chord, tangent = left.utility + slope * along, left.utility + left.price * along
    size = max(abs(chord), abs(tangent), abs(left.utility))
    return _Gap((chord - tangent) / size, left.budget + along, left, right)


def _least_feasible(problem: OverTimeAllocation, seconds: float | None) -> float:
    """The least spending that the hard constraints allow."""
    if solve(replace(problem, budget=0), time_limit=seconds).status == Status.OPTIMAL:
        return 0.0

    def spending(view: OverTimeView) -> Relation:
        return view.spend.sum() + view.fees <= 0

    # Charging for spending finds it, once the charge is above the curve's first slope.
    lattice, free = problem.lattice, problem.without("budget")
    steepest = float(np.abs(lattice.gain / lattice.cost).max()) or 1.0
    for factor in (2, 1e2, 1e4):
        charged = (*free.constraints, Rule(spending, penalty=factor * steepest))
        plan = solve(replace(free, constraints=charged), time_limit=seconds)
        if plan.policy is not None:
            less = replace(problem, budget=outlay(plan) * (1 - 1e-5))
            if solve(less, time_limit=seconds).status == Status.INFEASIBLE:
                return outlay(plan)
    raise NotConcave("the least feasible budget could not be found")
