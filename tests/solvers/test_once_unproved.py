"""Instances of the differential test that a solver once left without a proof."""

import pytest

from forestall.solvers import solve
from forestall.studies import differential_case
from forestall.studies.differential.comparing import Grade, judge


@pytest.mark.parametrize(
    ("problem", "number", "solver"),
    [
        ("targeting", 144, "dual"),  # soft rows beside an objective of the user's own
        ("targeting", 177, "dual"),
        ("targeting", 229, "dual"),
        ("over-time", 6684, "auto"),  # a variable that is tied only to amounts in the past
        ("over-time", 3510, "auto"),  # soft rows hold spending to a billionth of the budget
    ],
)
def test_it_is_proved_and_agrees_with_the_second_model(problem, number, solver):
    case = differential_case(problem, number)
    optimum, result = case.optimum(), solve(case.problem, solver)
    assert judge(case, optimum, result).grade == Grade.OPTIMAL
    assert result.objective == pytest.approx(optimum, rel=2e-6, abs=0)
    assert result.proof == "prices"
