"""The solver `interior`: any affine rows and objective, in time that grows with their entries."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from time import perf_counter

from ....base.arrays import Floats
from ....models.targeting.problem import LearningTargeting
from ...features import Feature
from ...interface import Answer, Settings
from ...method import Method, always
from ..blocks import decision_from
from ..standard_form import StandardForm
from .interior_point import find_saddle


def solve_interior(problem: LearningTargeting, settings: Settings) -> Answer:
    """Solve by an interior-point method. Any integers are chosen by HiGHS, through tangent cuts."""
    program = problem.program
    began = perf_counter()
    form = StandardForm.of(program)
    building = perf_counter() - began
    solve_continuous = partial(_solve_continuous, problem, form)
    if program.has_integers:
        from ..integers.outer_approximation import choose_integers

        answer = choose_integers(problem, solve_continuous, settings)
    else:
        answer = solve_continuous({}, settings)
    return replace(answer, build_seconds=building)


INTERIOR = Method(
    "interior",
    LearningTargeting,
    solve_interior,
    takes={Feature.OWN_VARIABLES, Feature.INTEGERS},
    worth_trying=always,
)


def _solve_continuous(
    problem: LearningTargeting, form: StandardForm, fixed: Mapping[str, Floats], settings: Settings
) -> Answer:
    """Solve with the named variables fixed, and with any other integers free to be fractions."""
    lower, upper = form.lower.copy(), form.upper.copy()
    for name, values in fixed.items():
        span, units = form.variables[name]
        lower[span] = upper[span] = values / units
    saddle = find_saddle(form, lower, upper, min(max(problem.budget_share, 1e-3), 0.5), settings)
    prices = form.named_prices(saddle.prices)
    if saddle.outcome == "infeasible":
        return Answer(None, prices, outcome="infeasible")
    lower[form.cells.curved :] = saddle.x
    decision = decision_from(problem, saddle.x[: form.people.size])
    return Answer(decision, prices, form.named_variables(lower), outcome=saddle.outcome)
