"""Logarithms and powers, for any method that takes linear rows.

Each curve is replaced by some of its tangents, which can only flatter a decision. More are added
around each solution until its true objective meets the bound. The recheck never sees the tangents:
it takes the function's own value, and prices the curve itself.
"""

from dataclasses import replace

import numpy as np

from ..models.language.envelope import Tangents
from ..models.language.row import blaming
from ..models.problem import Problem
from ..models.result import FEASIBILITY, Result
from .certify.recheck import certify
from .interface import Answer, ProgressCallback, Settings, Solver

_GAP, _VIOLATION = 1e-7, 1e-9  # relative, and well inside what counts as optimal
_MOST_ROUNDS = 50
_PROGRESS = 0.9  # a round is idle unless it brings the least error down to this share
# Idle rounds in a row. Among equal optima, a solution can wander along a constraint for a while
# before it settles.
_PATIENCE, _PATIENCE_IF_BROKEN = 4, 15


def solve_by_tangents(solve: Solver, problem: Problem, settings: Settings) -> Answer:
    """The answer of a method to a problem that has curves.

    Raises:
        Infinite: A curve is infinite at every decision that was found.
    """
    program = problem.program
    tangents = [Tangents.first(envelope) for envelope in program.envelopes]
    best, least_error, idle, nodes = Answer(None), (np.inf, np.inf), 0, 0
    for _ in range(_MOST_ROUNDS):
        linear = problem.with_program(program.with_tangents(tangents))
        answer = solve(linear, replace(settings, progress=_bounds_only(settings)))
        nodes += answer.nodes or 0
        if answer.decision is None:
            if best.decision is None or answer.outcome == "infeasible":
                return answer
            best = replace(best, outcome=answer.outcome) if answer.stopped_early else best
            break
        result = certify(problem, answer)
        error = _error(result)
        idle = 0 if (error[0] / _PROGRESS, error[1] / _PROGRESS) < least_error else idle + 1
        if error <= least_error or best.decision is None:
            best, least_error = answer, error
        is_proved = settings.any_feasible or (result.gap is not None and result.gap <= _GAP)
        is_close = is_proved and result.violation <= _VIOLATION
        if is_close or answer.stopped_early:
            best = answer if is_close else replace(best, outcome=answer.outcome)
            break
        patience = _PATIENCE_IF_BROKEN if least_error[0] > FEASIBILITY else _PATIENCE
        if idle >= patience and np.isfinite(least_error[1]):
            break
        tangents = [own.refined(answer.auxiliaries[own.envelope.argument.name]) for own in tangents]
    if least_error[1] == np.inf and not (best.stopped_early or settings.any_feasible):
        for envelope in program.envelopes:
            with blaming(envelope.owner):
                envelope.require_finite(best.auxiliaries[envelope.argument.name])
    return replace(best, nodes=nodes if best.nodes is not None else None)


def _error(result: Result) -> tuple[float, float]:
    """By how much a result breaks its constraints, if that matters, and then its absolute gap."""
    breach = 0.0 if result.violation <= _VIOLATION else result.violation
    if result.objective is None or result.bound is None:
        return breach, np.inf
    return breach, abs(result.bound - result.objective)


def _bounds_only(settings: Settings) -> ProgressCallback:
    """Progress without the objectives, which are the tangents' and not the curves'."""
    return lambda _, bound: settings.progress(None, bound)
