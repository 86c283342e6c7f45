"""Whether two results for one problem say the same, or one disproves the other."""

from math import isclose

from ..models.result import OPTIMALITY, Result, Status
from .certify.recheck import evaluator_of


def same_answer(one: Result, other: Result) -> bool:
    """Whether two results have the same status and, to the solvers' tolerance, objective."""
    if one.objective is None or other.objective is None:
        return one.status == other.status
    return one.status == other.status and _is_close(one, one.objective, other.objective)


def disproves(one: Result, other: Result) -> bool:
    """Whether the first holds a decision that the other's bound or verdict rules out."""
    if one.objective is None or other.bound is None:
        return one.objective is not None and other.status == Status.INFEASIBLE
    is_beyond = one.objective > other.bound if one.maximises else one.objective < other.bound
    return is_beyond and not _is_close(one, one.objective, other.bound)


def _is_close(result: Result, first: float, second: float) -> bool:
    rounding = evaluator_of(result.problem).rounding(None, {})
    return isclose(first, second, rel_tol=OPTIMALITY, abs_tol=rounding)
