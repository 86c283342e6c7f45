"""`price_ranges`: how far each limit can move before its shadow price changes."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..base.errors import InputError, Refusal, require, unknown
from ..models.language.program import Program, Row
from ..models.over_time.plan import Plan
from ..models.over_time.problem import OverTimeAllocation
from ..models.result import OPTIMALITY, Result, Status
from .certify.over_time import feasible_objective
from .interface import Settings
from .lp.program import LinearProgram, Solved
from .over_time.milp.formulation import Formulation, formulate
from .over_time.milp.restart import solve_from_prices


class PriceRange(NamedTuple):
    """A relation's sensitivity range. Each field is a number, or an array in the relation's shape.

    An end is NaN if rank order would begin to bind before it. An entry with no limit, or in the
    past, has the price 0 and infinite ends.

    Attributes:
        price: The shadow price. Where several are valid, it may not be the plan's own.
        tighter: By how much the limit can be tightened at that price, in the relation's units.
        looser: By how much it can be loosened or, for an equality, its right side raised.
    """

    price: Any
    tighter: Any
    looser: Any


def price_ranges(plan: Plan, *names: str) -> dict[str, PriceRange]:
    """The sensitivity range of each shadow price, if one limit moves and all others stay.

    A range ends where the price has changed by a millionth, or no plan is left. It does not depend
    on the solver's basis. Each entry of a relation takes two short solves.

    Args:
        plan: An optimal plan for a problem with no integers, curves or native constraints.
        names: The relations, as `plan.prices` names them. By default all.

    Raises:
        Refusal: The problem is of another kind, or has no such ranges.

    Example:
        >>> from forestall.models import BetaPrior
        >>> from forestall.solvers import solve
        >>> plan = solve(OverTimeAllocation(prior=BetaPrior(1, 1), horizon=2, budget=0.1))
        >>> [round(figure, 4) for figure in price_ranges(plan)["budget"]]
        [0.5, 0.1, 0.2333]
    """
    _require_a_linear_optimum(plan)
    reports = {report.name: report for report in plan.constraints}
    formulation = formulate(plan.problem)
    solved = solve_from_prices(
        formulation, LinearProgram(formulation.program), plan.row_prices, Settings()
    )
    prices = solved.prices(plan.problem.program.rows)
    if not prices:
        raise Refusal(f"price ranges need an exact solve, and it failed. {solved.scaled.message}")
    if _loses_by_the_order(formulation, solved, plan.problem.program):
        raise Refusal("price ranges cannot honour 'ranked', which binds here. Set it to false.")
    program, ranges = plan.problem.program, {}
    written = {row.name: row for row in (*program.statements, *program.left_out)}
    prices = {**prices, **{row.name: np.zeros(0) for row in program.left_out}}
    for name in names or reports:
        if name not in reports:
            raise unknown("relation", name, reports)
        if name not in prices:
            raise Refusal(f"price ranges cannot honour {name!r}, which is not one linear relation.")
        entries = range(len(prices[name]))
        ends = [[_reach(formulation, solved, name, at, way) for at in entries] for way in (-1, 1)]
        figures = map(written[name].in_full, np.array([prices[name], *ends]), (0.0, np.inf, np.inf))
        ranges[name] = PriceRange(*map(reports[name].compact, figures))
    return ranges


def _require_a_linear_optimum(plan: Plan) -> None:
    if not isinstance(plan, Result):
        raise InputError("price_ranges needs a result, not a problem. Solve it first.")
    require(plan.problem, OverTimeAllocation, "price ranges")
    if not plan.problem.program.is_linear:
        raise Refusal("price ranges need a linear program, with no integers, curves or natives.")
    if plan.status != Status.OPTIMAL:
        raise Refusal(f"price ranges need an optimal plan, and this one is {plan.status}.")


def _reach(formulation: Formulation, solved: Solved, name: str, entry: int, way: int) -> float:
    """How far one limit can move at its price, up if `way` is 1 and down if it is −1."""
    distance, at_the_end = solved.reach_of_price(name, entry, way)
    if at_the_end.values is None or not formulation.problem.imposes_order:
        return distance + 0.0
    moved = _with_a_limit_moved(formulation.problem.program, name, entry, way * distance)
    return np.nan if _loses_by_the_order(formulation, at_the_end, moved) else distance + 0.0


def _with_a_limit_moved(program: Program[Any], name: str, entry: int, rise: float) -> Program[Any]:
    def moved(row: Row) -> Row:
        return replace(row, excess=row.excess - rise * (np.arange(len(row.excess)) == entry))

    rows = tuple(moved(row) if row.name == name else row for row in program.rows)
    return replace(program, rows=rows, on_numbers=None)  # the constraints would not write it so


def _loses_by_the_order(formulation: Formulation, point: Solved, program: Program[Any]) -> bool:
    """Whether an optimum of `program` loses anything, or breaks a row, once it is in rank order.

    The linear program knows nothing of rank, so its ranges hold only if it does not.
    """
    assert point.values is not None and point.scaled.values is not None
    ordered, disordered = formulation.policy(point.values)
    if not disordered:
        return False
    matrices = point.program
    columns = point.scaled.values[: len(matrices.lower)]  # without any that move a limit
    optimum = matrices.unit * (float((matrices.objective @ columns)[0]) + matrices.constant)
    in_order = point.answer(ordered, program)
    reached = feasible_objective(formulation.problem.with_program(program), in_order)
    return reached < optimum - OPTIMALITY * abs(optimum)
