"""The solver `interior`: any affine rows and objective, in time that grows with their entries."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from math import isfinite
from time import perf_counter

from ....base.arrays import Floats
from ....models.language.program import Program
from ....models.targeting.problem import LearningTargeting
from ....models.targeting.view import TargetingView
from ...certify.targeting import DesignEvaluator
from ...features import Feature
from ...interface import Answer, Settings
from ...method import Method, always
from ..blocks import decision_from
from ..standard_form import StandardForm
from .interior_point import find_saddle
from .norms import with_tangents

_LEAST_FIRST_P, _MOST_FIRST_P = 1e-3, 0.5  # a start near 0 or 1 has too steep a variance


def solve_interior(problem: LearningTargeting, settings: Settings) -> Answer:
    """Solve by an interior-point method. Any integers are chosen by HiGHS, through tangent cuts."""
    program, began = problem.program, perf_counter()
    if program.natives:
        from .native_rows import with_natives_as_rows  # which imports CVXPY

        program = with_natives_as_rows(problem)
    form = StandardForm.of(program)
    building = perf_counter() - began
    solve_continuous = partial(_solve_continuous, problem, form)
    if program.has_integers:
        from ..integers.outer_approximation import choose_integers

        answer = choose_integers(problem, solve_continuous, settings)
    else:
        answer = solve_continuous({}, settings)
    if problem.program.natives:
        answer = _without_added_rows(problem, program, answer)
    return replace(answer, build_seconds=building)


INTERIOR = Method(
    "interior",
    LearningTargeting,
    solve_interior,
    takes={Feature.OWN_VARIABLES, Feature.INTEGERS, Feature.NATIVE},
    worth_trying=always,
)


def _without_added_rows(
    problem: LearningTargeting, program: Program[TargetingView], answer: Answer
) -> Answer:
    """The recheck does not know the rows that stand for natives, so their prices are tried here."""
    evaluator = DesignEvaluator(problem.with_program(with_tangents(program, answer.prices)))
    if answer.decision is None:
        is_proved = evaluator.is_disproved(answer.prices)
        return Answer(None, outcome="infeasible" if is_proved else "failed")
    values = {block: answer.auxiliaries[block.name] for block in program.variables}
    bound = evaluator.least_cost(answer.prices, values)
    return replace(answer, bound=bound if isfinite(bound) else None)


def _solve_continuous(
    problem: LearningTargeting, form: StandardForm, fixed: Mapping[str, Floats], settings: Settings
) -> Answer:
    """Solve with the named variables fixed, and with any other integers free to be fractions."""
    lower, upper = form.lower.copy(), form.upper.copy()
    for name, values in fixed.items():
        span, units = form.variables[name]
        lower[span] = upper[span] = values / units
    first_p = min(max(problem.budget_share, _LEAST_FIRST_P), _MOST_FIRST_P)
    saddle = find_saddle(form, lower, upper, first_p, settings)
    prices = form.named_prices(saddle.prices)
    if saddle.outcome == "infeasible":
        return Answer(None, prices, outcome="infeasible")
    lower[form.cells.curved :] = saddle.x
    decision = decision_from(problem, saddle.x[: form.people.size])
    return Answer(decision, prices, form.named_variables(lower), outcome=saddle.outcome)
